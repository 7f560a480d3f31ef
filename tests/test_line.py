# SPDX-License-Identifier: GPL-3.0-or-later
"""A production line's trigger, and the ways in which a station stops."""

import json
import queue
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pmt
import pytest
import yaml
import zmq
from gnuradio import blocks

import rfprint as package
from conftest import RFPRINT, ROOT
from helpers import reads, well_placed
from rfprint import InputError
from rfprint.cli import main
from rfprint.cli import station as station_command
from rfprint.cli.grc import compile_flowgraph
from rfprint.positioner.server import PositionerServer
from rfprint.sim.bench import Bench
from rfprint.sim.visits import PROBED_S, probing
from rfprint.station import flowgraph
from rfprint.station.flowgraph import Station
from rfprint.tags import line_protocol
from rfprint.tags.attending import Enrolling, Judging, Occasion
from rfprint.tags.audit_check import check_audit
from rfprint.tags.evidence import Evidence
from rfprint.tags.line_protocol import LineAnswer, LineRequest, Unmet
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier

PATIENCE_MS = 60_000


class Client:
    def __init__(self, socket):
        self.socket = socket

    def send(self, **request):
        self.socket.send_json({"version": 1, **request})

    def receive(self):
        answer = self.socket.recv_json()
        assert answer.keys() >= LineAnswer.__annotations__.keys()
        if answer["outcome"] != "done":
            assert not answer["passed"] and "genuine" not in json.dumps(answer | {"truth": ""})
        return answer

    def ask(self, **request):
        self.send(**request)
        return self.receive()


@contextmanager
def client(address, kind=zmq.DEALER):
    with zmq.Context() as context, context.socket(kind) as socket:
        socket.linger, socket.rcvtimeo = 0, PATIENCE_MS
        socket.connect(address)
        yield Client(socket)


@pytest.fixture
def store(tmp_path):
    """The bench's first four tags with their model's silicon. The second is a reference tag."""
    with Store(shutil.copy(ROOT / "tests/fixtures/store-v3.db", tmp_path / "s.db")) as opened:
        yield opened


@pytest.fixture
def bench():
    with closing(package.simulated_bench(0, visit=3, real_time=True)) as opened:
        well_placed(opened, opened.stock(0))
        yield opened


@contextmanager
def line(bench, store, positioner=None, **verifier):
    risk = {"threshold_db": 15, "travel_m": positioner and bench.travel_m}
    with (
        Station(
            package.BenchRadio(bench),
            {"region": "shielded", "amplitude": 1.0},
            risk | ({"reads": 8} if verifier.get("enroll") else {}),
            {"store": str(store.path), **verifier},
            positioner,
            trigger="tcp://127.0.0.1:*",
        ) as station,
        client(station.station.trigger.address) as asking,
    ):
        yield station, asking


def put(bench, *chips):
    bench.present(*chips)
    bench.move_to(0.125)


def test_each_outcome_and_that_the_log_agrees(bench, store, monkeypatch):
    def asked(**request):
        answers.append(answer := asking.ask(id=len(answers), **request))
        assert answer["id"] == len(answers) - 1
        return answer["outcome"], answer["verdict"], answer["passed"]

    first, third = bench.stock(0), bench.stock(2)
    passed, before, answers = ("done", "genuine", True), len(list(store.audit())), []
    with line(bench, store, lot="shift 2") as (_, asking):
        assert asked(epc=first.epc.lower(), lot="A17") == asked(name="type1-tag01") == passed
        assert asked(epc=third.epc)[0] == asked(name="type1-tag03")[0] == "other-tag"
        assert asked(name="nobody")[0] == "other-tag"
        assert asked(timeout_s=0.1) == ("timeout", "inconclusive", False)
        put(bench)
        assert asked() == ("no-tag", "inconclusive", False)
        put(bench, first)
        monkeypatch.setattr(Verifier, "judge", lambda *_: 1 / 0)
        assert asked() == ("fault", "inconclusive", False)
    entries = list(store.audit())[before:]
    logged = [(one["request"], one["outcome"], one["verdict"]) for one in entries]
    told = [
        (one["id"], one["outcome"], tag["verdict"]) for one in answers for tag in one["results"]
    ]
    # On a busy host the time-out's entry may be too late for its answer.
    assert [one for one in logged if one[1] != "timeout"] == [t for t in told if t[1] != "timeout"]
    assert [one[2] for one in logged if one[0] == 5] == ["inconclusive"]
    assert [one["lot"] for one in entries[:2]] == ["A17", "shift 2"]
    assert entries[0]["settings"] == {
        "false_accept": 0.01, "claim": "epc", "claimed": None, "station": None,
        "threshold_db": 15, "expected_epc": first.epc, "expected_tags": 1,
    }  # fmt: skip
    assert (entries[1]["settings"]["claimed"], check_audit(store)["intact"]) == (
        "type1-tag01",
        True,
    )


def test_trays_and_reference_tags(store):
    def heard(chip):
        well_placed(bench, chip)
        return reads(bench.record(PROBED_S, **probing(bench)), all=True)

    def answered(work, tray, **request):
        occasion = Occasion({}, request=LineRequest(**request))
        records, unmet = work.conclude(Evidence(tray), occasion)
        told = line_protocol.answer(None, unmet.outcome if unmet else "done", "", records)
        return told["outcome"], told["verdict"], [one.get("verdict") for one in records]

    bench = Bench(0, visit=3)
    first, reference, third = map(heard, map(bench.stock, range(3)))
    clone = heard(bench.factory.clone(bench.stock(2)))
    judging, no, yes = Judging(store, 0.01, None, None, None, False), "inconclusive", "genuine"
    for tray, request, told in (
        (first + third, {}, ("several-tags", no, [no, no])),
        (first + clone, {}, ("several-tags", no, [no, "counterfeit"])),
        (first + third, {"tags": 2}, ("done", yes, [yes, yes])),
        (first + clone, {"tags": 2}, ("done", "counterfeit", [yes, "counterfeit"])),
        (first, {"tags": 2}, ("too-few-tags", no, [no])),
        (first + reference, {}, ("done", yes, [yes])),
        (reference, {}, ("no-tag", no, [no])),
        (reference, {"epc": bench.stock(1).epc}, ("done", yes, [yes])),
    ):
        assert answered(judging, tray, **request) == told
        assert [one["verdict"] for one in store.audit()][-len(told[2]) :] == told[2]
    before = store.listing()
    assert answered(Enrolling(store), first + third)[0] == "several-tags"
    assert answered(Enrolling(store), reference)[0] == "no-tag"
    assert store.listing() == before


def test_reads_from_before_the_trigger_are_never_used(bench, store):
    """The clone takes the genuine tag's place at the last moment, with its reads still queued."""
    chip = bench.stock(0)
    with line(bench, store) as (station, asking):
        for kind in ("ordinary", "rewritable"):
            bench.present(chip, setting=bench.setting)
            assert asking.ask()["passed"]
            with station.station.risk.lock:
                until_s = station.received_s() + 0.5
                while station.received_s() < until_s:
                    threading.Event().wait(0.01)  # the stream's progress raises no event
                bench.present(bench.factory.clone(chip, kind, 3), setting=bench.setting)
                asking.send()
                assert asking.ask(op="status")["outcome"] == "busy"
            assert asking.receive()["verdict"] == "counterfeit"


def test_a_name_picks_among_tags_with_one_epc(bench, store):
    tag = store.tags(name="type1-tag03")[0]
    store.change_tag(replace(tag, epc=bench.stock(0).epc))
    with line(bench, store) as (_, asking):
        verdicts = [asking.ask(name=name)["verdict"] for name in ("type1-tag01", "type1-tag03")]
    assert verdicts == ["genuine", "counterfeit"]


def test_only_the_tag_that_was_asked_for_is_enrolled(bench, tmp_path):
    with (
        Store(tmp_path / "new.db", create=True) as store,
        line(bench, store, enroll=True) as (_, asking),
    ):
        assert asking.ask(epc="E2")["outcome"] == "other-tag"
        answer = asking.ask(epc=bench.stock(0).epc, name="box 1", lot="PO 5")
        assert (answer["passed"], answer["verdict"], answer["outcome"]) == (True, None, "done")
        put(bench, bench.stock(2))
        assert asking.ask(name="box 1")["outcome"] == "refused"
        assert [(one["name"], one["lot"]) for one in store.audit()] == [("box 1", "PO 5")]


@pytest.mark.parametrize("enroll", [False, True])
def test_a_locked_store_gives_a_time_out_and_no_pass_afterwards(bench, store, enroll):
    before = len(list(store.audit()))
    with line(bench, store, enroll=enroll, product="inlay" if enroll else None) as (_, asking):
        with closing(sqlite3.connect(store.path)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert asking.ask(id="late", lot="late", timeout_s=0.8)["outcome"] == "timeout"
        answer = asking.ask(id="next")
    assert (answer["id"], answer["passed"]) == ("next", True)
    late = [one["verdict"] for one in list(store.audit())[before:] if one["lot"] == "late"]
    assert late == ([] if enroll else ["inconclusive"])


class SlowRail:
    travel_m = (0.1, 0.4)

    def __init__(self):
        self.moves, self.may_arrive = queue.Queue(), threading.Event()

    def move_to(self, distance_m):
        self.moves.put(distance_m)
        self.may_arrive.wait()
        return distance_m


def test_nothing_moves_unasked_and_every_request_has_one_answer(bench, store):
    server = PositionerServer(rail := SlowRail(), "tcp://127.0.0.1:*").start()
    try:
        with line(bench, store, server.address) as (station, asking):
            while station.received_s() < 0.3:  # a tag is being read all the while
                assert asking.ask(op="status")["outcome"] == "ready"
                threading.Event().wait(0.01)  # the stream's progress raises no event
            assert rail.moves.empty()
            assert [asking.ask(timeout_s=0.2)["outcome"] for _ in range(3)] == ["timeout"] * 3
            rail.moves.get(timeout=60)
            asking.send(id="waits")
            assert (
                asking.ask(id="meanwhile").items() >= {"id": "meanwhile", "outcome": "busy"}.items()
            )
            rail.may_arrive.set()
            assert asking.receive().items() >= {"id": "waits", "passed": True}.items()
            assert rail.moves.qsize() == 1  # none for the requests that had run out
            rail.moves.get()
            rail.may_arrive.clear()
            asking.send(id="last")
            rail.moves.get(timeout=60)
            station.station.trigger.close("closing time")
            answer = asking.receive()
            assert [answer[key] for key in ("id", "outcome", "reason")] == [
                "last", "stopping", "closing time",
            ]  # fmt: skip
            assert not asking.socket.poll(0)
    finally:
        rail.may_arrive.set()
        server.stop()


BAD_REQUESTS = {
    b"": "not JSON",
    b"\xff{": "not JSON",
    b"[" * 60_000: "not JSON",
    b"[]": "JSON object",
    b'{"id": 7}': "version 1",
    b'{"id": 7, "version": 2}': "version 1",
    b'{"id": 7, "version": true}': "version 1",
    b'{"id": [7], "version": 1}': "id is",
    b'{"id": 7, "version": 1, "EPC": "E2"}': "'EPC' is not among",
    b'{"id": 7, "version": 1, "op": "move"}': "op is",
    b'{"id": 7, "version": 1, "epc": ""}': "epc is text",
    b'{"id": 7, "version": 1, "epc": "xyz"}': "hex",
    b'{"id": 7, "version": 1, "lot": "\\ud800"}': "printable",
    b'{"id": 7, "version": 1, "tags": 2, "name": "a"}': "one tag at a time",
    b'{"id": 7, "version": 1, "timeout_s": NaN}': "timeout_s",
    b'{"id": 7, "version": 1, "timeout_s": 5000}': "timeout_s",
}


def test_bad_requests_are_answered_and_start_nothing():
    begun = []
    trigger = package.line_trigger("tcp://127.0.0.1:*", on_request=begun.append)
    for _ in range(2):  # a flowgraph may be stopped and started again
        trigger.start()
        with closing(trigger), client(trigger.address, zmq.REQ) as asking:
            for message, cause in BAD_REQUESTS.items():
                asking.socket.send(message)
                answer = asking.receive()
                assert (answer["outcome"], cause in answer["reason"]) == ("bad-request", True)
                assert answer["id"] == (7 if b'"id": 7' in message else None)
            asking.socket.send_multipart([b'{"version": 1}', b"more"])
            assert "one frame" in asking.receive()["reason"]
    assert not begun
    with pytest.raises(InputError, match="tunnel"):
        package.line_trigger("tcp://0.0.0.0:5594")


def test_any_values_make_a_request_or_a_refusal():
    rng, made = np.random.default_rng(0), 0
    values = [None, True, 1, 2, -1, 0.5, 10**400, "", "e2 00", "inspect", "\n", [], {}, "x" * 201]
    for _ in range(3000):
        keys = rng.choice(list(vars(LineRequest())), 2)
        request = {"version": 1} | {key: values[rng.integers(len(values))] for key in keys}
        try:
            parsed = LineRequest.parse(json.dumps(request).encode())
        except Unmet:
            continue
        made += 1
        assert parsed.epc in (None, "E200") and 0.1 <= parsed.timeout_s <= 3600
    assert made > 100


@contextmanager
def serving(*words):
    with subprocess.Popen(
        list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_manuals_client_against_the_command(store, tmp_path):
    (script,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/zmq.md").read_text(), re.S)
    assert len(script.splitlines()) <= 10
    address = f"ipc://{tmp_path}/t"
    words = "station", store.path, "--sim", "--visit=3", "--trigger", address, "--count=2", "--json"
    with serving(*RFPRINT, *words) as process:
        with client(address) as asking:
            assert asking.ask(op="status")["outcome"] == "ready"
        script = script.replace("tcp://127.0.0.1:5594", address)
        said = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in "12"]
        out, errors = process.communicate(timeout=60)
    assert [one.split()[0] for one in said] == ["accept", "reject"]
    assert [(one["truth"], one["verdict"]) for one in map(json.loads, out.splitlines())] == [
        ("genuine", "genuine"),
        ("counterfeit", "counterfeit"),
    ]
    assert (process.returncode, "Stopping: --count 2 was reached" in errors) == (1, True)


def test_a_signal_answers_the_request_that_is_waiting(store, tmp_path):
    address, nowhere = f"ipc://{tmp_path}/t", f"ipc://{tmp_path}/p"
    words = (
        "station",
        store.path,
        "--sim",
        "--enroll",
        "--trigger",
        address,
        "--positioner",
        nowhere,
    )
    with serving(*RFPRINT, *words) as process, client(address) as asking:
        assert "Waiting for requests" in process.stderr.readline()
        asking.send(id=1)
        assert asking.ask(id=2)["outcome"] == "busy"
        process.send_signal(signal.SIGTERM)
        assert "Stopping: it was interrupted" in process.communicate(timeout=60)[1]
        assert asking.receive().items() >= {"id": 1, "outcome": "stopping"}.items()


def test_the_trigger_in_companion(store, tmp_path):
    def block(name, kind, **parameters):
        states = graph["blocks"][0]["states"]
        return {"name": name, "id": f"rfprint_{kind}", "parameters": parameters, "states": states}

    graph = yaml.safe_load((ROOT / "apps/replay.grc").read_text())
    address = f"ipc://{tmp_path}/t"
    graph["blocks"] = [
        block("bench", "simulated_bench", sample_rate="2e6", real_time="True"),
        block(
            "station", "tag_station", radio="bench", bench="bench", sample_rate="2e6", lot="G1",
            region='"shielded"', amplitude="1", store=str(store.path), trigger=address,
            positioner="bench.positioner_address",
        ),
        block("sink", "verdict_sink"),
    ]  # fmt: skip
    graph["connections"] = [["station", "verdict", "sink", "in"]]
    (tmp_path / "replay.grc").write_text(yaml.safe_dump(graph))
    program = compile_flowgraph(tmp_path / "replay.grc", tmp_path)
    with serving(sys.executable, program) as process, client(address) as asking:
        answer = asking.ask(id="a")
        asking.send(id="b", tags=9)
        assert asking.ask(op="status")["outcome"] == "busy"
        process.terminate()
        assert asking.receive().items() >= {"id": "b", "outcome": "stopping"}.items()
    assert (answer["passed"], answer["results"][0]["lot"]) == (True, "G1")


def test_the_simulated_stock_lasts_as_long_as_count_asks(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(station_command, "DEMO_TAGS", 1)
    monkeypatch.setattr(station_command.simulated_enrolment, "__defaults__", (1, 3))
    words = ["station", str(tmp_path / "s.db"), "--sim", "--visit=3", "--enroll", "--reads=4"]
    for more, count, why in (([], 3, "unless --count"), (["--count=7"], 7, "--count 7 was")):
        main([*words, *more, "--lot=L", "--json"])
        out, errors = capsys.readouterr()
        assert [json.loads(one)["lot"] for one in out.splitlines()] == ["L"] * count
        assert why in errors


def test_a_closed_pipe_is_named(store):
    with serving(*RFPRINT, "station", store.path, "--sim", "--visit=3") as process:
        process.stdout.close()
        assert "closed the pipe" in process.stderr.read()


class FailingRadio(package.BenchRadio):
    def open(self, frequency_hz, transmit):
        super().open(frequency_hz, transmit)
        self.source = blocks.vector_source_c([0.1] * 100_000)
        self.source.message_port_register_in(pmt.intern("command"))


def test_a_radio_that_falls_silent_ends_the_command_with_its_cause(store, monkeypatch, capsys):
    monkeypatch.setattr(flowgraph, "SILENCE_S", 0.6)
    monkeypatch.setattr(package, "BenchRadio", FailingRadio, raising=False)
    assert main(["station", str(store.path), "--sim", "--count=99", "--json"]) == 2
    out, errors = capsys.readouterr()
    assert ("has stopped streaming" in errors, '"verdict": "genuine"' in out) == (True, False)


def test_and_ends_a_recording_with_what_it_has(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(flowgraph, "SILENCE_S", 0.6)
    monkeypatch.setattr(package, "BenchRadio", FailingRadio, raising=False)
    assert main(["record", str(tmp_path / "a"), "--sim", "--seconds=9"]) == 2
    assert "has stopped streaming" in capsys.readouterr().err
    assert len(package.open_recording(tmp_path / "a.sigmf-meta")) > 50_000


def test_a_receiver_that_takes_nothing_ends_the_wait(bench, store, monkeypatch):
    monkeypatch.setattr(flowgraph, "SILENCE_S", 0.6)
    with line(bench, store) as (station, _):
        monkeypatch.setattr(station.station, "receiver", SimpleNamespace(nitems_read=lambda _: 0))
        with pytest.raises(InputError, match="has failed"):
            next(station.each_result())
