# SPDX-License-Identifier: GPL-3.0-or-later
"""Crashes, full disks, damage and slow consumers. The tag store's are in test_store.py."""

import json
import resource
import shutil
import sqlite3
import subprocess
import threading
import zipfile
from contextlib import closing

import numpy as np
import pmt
import pytest
from gnuradio import blocks, gr

import rfprint as package
from conftest import RFPRINT, ROOT
from helpers import well_placed
from rfprint import InputError
from rfprint.blocks.messages import MessageBlock, pack, pdu, unpack
from rfprint.locate import LocationModel, Patterns
from rfprint.locate.occupancy import Occupancy
from rfprint.sim.bench import Bench
from rfprint.sim.transmitters import like_transmitters
from rfprint.sim.wifi import like_radios, write_csi
from rfprint.transient import TransientModel
from rfprint.wifi import WifiModel, identify
from synth import standard_recording

FIXTURES = ROOT / "tests/fixtures"
KINDS = {"transient": TransientModel, "locate": LocationModel, "wifi": WifiModel}
MODELS = sorted(FIXTURES.glob("*-v1.model"))
DONE = pmt.cons(pmt.intern("done"), pmt.from_long(1))


def kind_of(path):
    return KINDS[path.name.split("-")[0]]


def with_room(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_models_of_format_1_open_and_answer_as_they_did(path, tmp_path):
    model, samples = kind_of(path).load(path), np.load(FIXTURES / "samples.npz")
    if isinstance(model, TransientModel):
        verdicts = model.identify(package.Recording.from_array(samples["burst"], 5e6))
        assert [verdict.details["nearest"] for verdict in verdicts] == ["tx2"]
    elif isinstance(model, LocationModel):
        fix = model.predict(
            Patterns(
                model.receivers,
                samples["rss"],
                **dict.fromkeys(("channel", "phase"), np.ones((2, 7))),
            )
        )
        assert fix.location.tolist() == ["A2" if "lateration" in path.name else "A1", "B4"]
    else:
        write_csi(tmp_path / "a", model.devices[1].macs[0], samples["csi"])
        assert [verdict.details["label"] for verdict in identify(model, tmp_path / "a")] == ["d2"]
        assert [len(device.skews) for device in model.devices] == [2, 2]


def test_every_stored_class_is_in_a_fixture():
    def names(path):
        return zipfile.ZipFile(path).read("content.json").decode()

    kept = "".join(map(names, MODELS))
    for name in ("AlignedEnvelope", "AmplitudeMethod", "Phases", "Fading", "Kernels", "Perceptron",
                 "Lateration", "NearestMean", "Ripple", "Hypergraph", "Direct"):  # fmt: skip
        assert f'"class": "{name}"' in kept


def test_a_car_park_state_of_format_1_opens_whole(tmp_path):
    with Occupancy(shutil.copy(FIXTURES / "state-v1.db", tmp_path)) as state:
        assert state.slots(["A1"])["A1"].tag == "car1"
        assert state.lessons("A1")[0].rss.shape == (1, 7)


@pytest.mark.parametrize("job", KINDS)
def test_a_damaged_foreign_or_newer_model_is_refused_and_left_alone(job, tmp_path):
    good, path, random = (
        FIXTURES / f"{job}-default-v1.model",
        tmp_path / "m",
        np.random.default_rng(0),
    )
    model, whole = KINDS[job].load(good), good.read_bytes()

    def rewritten(member, change):
        with zipfile.ZipFile(good) as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                new.writestr(name, change(old.read(name)) if name == member else old.read(name))
        return path.read_bytes()

    newer = rewritten("header.json", lambda text: text.replace(b'"version": 1', b'"version": 99'))
    code = rewritten("content.json", lambda _: b'{"class": "eval", "fields": {"source": "1"}}')
    other = next(one for one in MODELS if not one.name.startswith(job)).read_bytes()
    for content, cause in (
        (whole[: len(whole) // 2], "damaged"),
        (code, "damaged"),
        (b"\x80\x04cos\nsystem\n.", "not an rfprint model"),
        (other, f"not a {job} model"),
        (newer, "newer"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            KINDS[job].load(path)
    with pytest.raises(InputError, match="choose another name"):
        model.save(path)
    assert path.read_bytes() == newer
    for at in random.integers(len(whole), size=40):  # a flipped bit is noticed, or changed nothing
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        try:
            KINDS[job].load(path).save(tmp_path / "again")
        except InputError:
            continue
        model.save(tmp_path / "original")
        assert (tmp_path / "again").read_bytes() == (tmp_path / "original").read_bytes()


def test_a_foreign_or_newer_state_is_refused(rfprint, store_path, tmp_path):
    newer = shutil.copy(FIXTURES / "state-v1.db", tmp_path)
    with closing(sqlite3.connect(newer)) as database:
        database.execute("PRAGMA user_version = 99")
    words = [
        "locate",
        "serve",
        FIXTURES / "locate-default-v1.model",
        "--address=ipc://a",
        "--events=ipc://b",
    ]
    assert rfprint(*words, "--state", newer).refused("newer")
    assert rfprint(*words, "--state", store_path).refused("not an rfprint car park")


@pytest.fixture
def captures(tmp_path):
    shutil.copy(FIXTURES / "wifi-default-v1.model", tmp_path / "m")
    for number, radio in enumerate(like_radios(8, 5)[2:]):
        write_csi(
            tmp_path / f"{number}.pcap", radio.mac, radio.csi(np.random.default_rng(0), 20, 60, 40)
        )


def test_processes_enrol_into_one_model_at_once(captures, tmp_path):
    words = [[*RFPRINT, "wifi", "enroll", "m", f"{k}.pcap", f"--name=n{k}"] for k in range(6)]
    running = [subprocess.Popen(one, cwd=tmp_path, stdout=subprocess.DEVNULL) for one in words]
    assert [process.wait() for process in running] == [0] * 6
    assert len(WifiModel.load(tmp_path / "m").devices) == 8


def test_a_full_disk_leaves_the_model_whole(captures, rfprint, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = rfprint("wifi", "enroll", "m", "0.pcap", "--name=n", **with_room(20_000))
    assert done.refused("cannot write m")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_full_disk_keeps_what_was_recorded(rfprint):
    done = rfprint("record", "r", "--sim", "--seconds=5", **with_room(16_000_003))
    assert done.refused("cut short")
    assert rfprint("decode", "r", "--json").lines


def test_a_kill_while_recording_keeps_what_was_recorded(rfprint, tmp_path):
    words = [*RFPRINT, "record", "r", "--sim", "--seconds=1000", "--tag=mine"]
    with subprocess.Popen(words, cwd=tmp_path) as process:
        data = tmp_path / "r.sigmf-data"
        while process.poll() is None and not (data.exists() and data.stat().st_size > 8e6):
            threading.Event().wait(0.01)  # a file's growth raises no event
        process.kill()
    assert rfprint("decode", "r", "--json").lines
    assert package.open_recording(tmp_path / "r").labels["tag"] == "mine"


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_broken_samples_never_pass_a_clone(rfprint, store_path, tmp_path, value):
    bench, random = Bench(0, visit=3, population="optimistic"), np.random.default_rng(0)
    well_placed(bench, bench.factory.clone(bench.stock(0)))
    samples = bench.record(0.3)
    for count in (10, 1000, 10**7):
        samples[random.integers(len(samples), size=count)] = value
        (tmp_path / f"{count}.cf32").write_bytes(samples.tobytes()[:-3])
    names = [path.name for path in tmp_path.glob("*.cf32")]
    done = rfprint("verify", store_path, *names, "--rate=2M", "--json")
    assert (done.status, len(done.lines)) == (1, 3)
    assert "genuine" not in {line["verdict"] for line in done.lines}
    for words in (["decode", "--all"], ["features", "--paper=104"]):
        out = rfprint(*words, *names, "--rate=2M", "--json").out
        assert [json.loads(line, parse_constant=pytest.fail) for line in out.splitlines()]

    burst = like_transmitters(2, 0)[1].burst(20, random, real=False)
    burst[::50] = value
    burst.tofile(tmp_path / "burst")
    model = FIXTURES / "transient-default-v1.model"
    done = rfprint("transient", "identify", model, "burst", "--format=cf32", "--rate=5M", "--json")
    assert (done.status, done.lines[0]["verdict"], done.err.count("Warning")) == (
        1,
        "inconclusive",
        0,
    )


def nonsense():
    yield from (
        pmt.PMT_NIL,
        pmt.intern("x"),
        pmt.from_double(np.nan),
        pmt.make_vector(2, pmt.PMT_T),
    )
    yield from (pmt.cons(pmt.PMT_T, pmt.PMT_T), pdu({}, b"[1"), pdu({}, b"[1]"), pack({"id": 1}))
    for kind in ("epc", "end", "failure", 7):
        for value in (np.nan, -1, "text"):
            keys = ("time_s", "rssi_db", "inspection", "distance_m", "id", "trigger", "sample_rate")
            yield pdu({"type": kind, "epc": "E2", **dict.fromkeys(keys, value)}, bytes(8))


@pytest.mark.parametrize(
    "name",
    ["verifier", "risk_control", "positioner_link", "verdict_sink", "dashboard",
     "transient_identifier", "rss_locator", "rss_reporter", "bench_operator"],
)  # fmt: skip
def test_nonsense_at_every_port_is_counted_and_passes_nothing(name, store_path, tmp_path):
    if name == "dashboard":
        from PyQt5.QtWidgets import QApplication

        _application = QApplication.instance() or QApplication([])
    arguments = {
        "verifier": lambda: [str(store_path)],
        "positioner_link": lambda: [f"ipc://{tmp_path}/nobody", 0.01],
        "transient_identifier": lambda: [FIXTURES / "transient-default-v1.model", 5e6],
        "rss_locator": lambda: [FIXTURES / "locate-default-v1.model", 7],
        "rss_reporter": lambda: ["r1", f"ipc://{tmp_path}/nobody"],
        "bench_operator": lambda: [package.simulated_bench()],
    }
    made = getattr(package, name)(*arguments.get(name, list)())
    block, sent = getattr(made, "block", made), []
    block._take_waiting()  # the operator starts by presenting a genuine tag
    block.send = lambda _, message: sent.append(pmt.write_string(message))
    for port in block._inputs:
        for message in nonsense():
            getattr(block, f"_on_port_{port}")(message)
    block._guarded(lambda _: block.end_of_stream())(None)
    if name == "dashboard":
        block.draw()
    assert block.dropped >= 5
    assert not [text for text in sent if "genuine" in text]


def test_a_slow_consumer_holds_the_stream_back_and_loses_nothing(tmp_path):
    samples, longest, taken = standard_recording(1500, 20)[0], [], []

    def take(message):
        longest.append(sink.to_basic_block().nmsgs(pmt.intern("in")))
        taken.append(unpack(message)["epc"])
        np.linalg.eigh(np.ones((100, 100)))

    top, receiver, sink = (
        gr.top_block(),
        package.tag_receiver(2e6, epcs_only=True),
        MessageBlock({"in": take}),
    )
    samples.tofile(tmp_path / "samples")
    top.connect(blocks.file_source(8, str(tmp_path / "samples")), receiver)
    top.msg_connect(receiver, "ok", sink, "in")
    top.run()
    assert len(set(taken)) == 1500
    assert max(longest) <= 256 + 32


def test_a_busy_port_does_not_starve_another():
    taken = []
    block = MessageBlock({port: lambda _, port=port: taken.append(port) for port in "ab"})
    for port, message in [("a", pmt.PMT_T)] * 50 + [("b", pmt.PMT_T)] * 50:
        block.to_basic_block()._post(pmt.intern(port), message)
    block._on_port_a(pmt.PMT_T)
    assert "".join(taken) == "a" + "ab" * 50


def test_a_consumer_that_has_stopped_costs_bounded_memory_and_the_drops_are_counted():
    source, sink = MessageBlock({}, ["out"]), MessageBlock({"in": print})
    source.to_basic_block().message_port_sub(
        pmt.intern("out"), pmt.cons(pmt.intern(sink.alias()), pmt.intern("in"))
    )
    for _ in range(1280):  # as a minute of waiting would leave it
        sink.to_basic_block()._post(pmt.intern("in"), pmt.PMT_T)
    for _ in range(3200):
        source.send("out", pmt.PMT_T)
    assert (sink.to_basic_block().nmsgs(pmt.intern("in")), source.outlets["out"].dropped) == (
        1280,
        3200,
    )


NAMES = ["<script>alert(1)<", "=SUM(1) \"'$x^{$", "_under\x1b[31m"]


def test_names_stay_text_in_every_report(rfprint, tmp_path):
    rfprint("wifi", "simulate", "w", "--devices=3", "--packets=40")
    rfprint("transient", "simulate", "t", "--transmitters=3", "--bursts=10")
    for folder in (tmp_path / "w/train", tmp_path / "t/train"):
        for path, name in zip(sorted(folder.iterdir()), NAMES):
            path.rename(folder / name)
    rows = [{"location": NAMES[k % 3], "a": -40 - 9 * (k % 3), "b": -50 - k % 4} for k in range(60)]
    (tmp_path / "l.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for words in (
        ["wifi", "evaluate", "w/train"],
        ["transient", "evaluate", "t/train", "--rate=5M", "--quick"],
        ["locate", "evaluate", "l.jsonl", "--quick"],
    ):
        done = rfprint(*words, "--report=r.html")
        assert (done.status, "\x1b" in done.out + done.err) == (0, False), done.err
        assert "<script" not in (tmp_path / "r.html").read_text()
