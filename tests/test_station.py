# SPDX-License-Identifier: GPL-3.0-or-later
"""Live flowgraphs, with the simulated bench in the radio's place."""

import json
import signal
import subprocess
import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest
import zmq
from gnuradio import blocks

import rfprint as package
from conftest import RFPRINT
from helpers import well_placed
from rfprint.cli.live import simulated_radio
from rfprint.station.flowgraph import RadioFlowgraph, Station
from rfprint.station.meter import Gauge

SHIELDED = {"region": "shielded"}


@pytest.fixture
def bench():
    with closing(package.simulated_bench(0, visit=21)) as opened:
        well_placed(opened, opened.stock(2))
        yield opened


def station(bench, store_path, positioner, automatic=False, **options):
    risk = {"travel_m": positioner and bench.travel_m, "automatic": automatic, "threshold_db": 18}
    return Station(
        simulated_radio(bench), SHIELDED, risk, {"store": str(store_path)}, positioner, **options
    )


def test_the_demo(rfprint):
    done = rfprint("demo", "--json")
    assert (done.status, len(done.lines)) == (0, 16)
    assert sum(line["verdict"] == line["truth"] for line in done.lines) >= 12
    assert sum(line["verdict"] == "genuine" != line["truth"] for line in done.lines) <= 1
    assert any(line["moves"] for line in done.lines)
    assert "T2" in done.err


def test_the_station_enrols_then_verifies(rfprint):
    enrolled = rfprint(
        "station",
        "s.db",
        "--sim",
        "--visit",
        "3",
        "--enroll",
        "--count",
        "30",
        "--reads",
        "24",
        "--threshold",
        "20",
        "--json",
    )
    assert enrolled.lines[-1]["enough"]
    done = rfprint(
        "station",
        "s.db",
        "--sim",
        "--visit",
        "5",
        "--region",
        "fcc",
        "--reads",
        "24",
        "--tid-words",
        "6",
        "--json",
    )
    assert done.status == 1
    assert len({line.get("tid") for line in done.lines}) >= 6
    assert sum(line["verdict"] == line["truth"] for line in done.lines) >= 6
    assert not any(line["verdict"] == "genuine" != line["truth"] for line in done.lines)
    assert all(0.1 <= line["distance_m"] <= 0.4 for line in done.lines)
    assert len(rfprint("tags", "audit", "s.db", "--event", "verdict", "--json").lines) == 10


def test_it_publishes_verdicts_and_stops_on_a_signal(store_path, tmp_path):
    address = f"ipc://{tmp_path}/v"
    words = [*RFPRINT, "station", store_path, "--sim", "--count", "100000", "--publish", address]
    with (
        zmq.Context() as context,
        context.socket(zmq.SUB) as socket,
        subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process,
    ):
        socket.subscribe("")
        socket.connect(address)
        heard = socket.poll(60_000)
        process.send_signal(signal.SIGTERM)
        _, errors = process.communicate(timeout=20)
        assert heard
        assert {"version", "epc", "verdict", "moves"} <= socket.recv_json().keys()
    assert process.returncode in (0, 1)
    assert "Stopping" in errors


def test_tag_after_tag_without_being_told(bench, store_path):
    with station(bench, store_path, None, automatic=True) as running:
        first = running.results.get(timeout=60)
        bench.present(bench.stock(3), setting=bench.setting)
        second = running.results.get(timeout=60)
    assert [first["epc"], second["epc"]] == [bench.stock(2).epc, bench.stock(3).epc]


@contextmanager
def rogue_positioner(answer, address="tcp://127.0.0.1:*"):
    """`answer` gives the bytes to send for a request, or None to keep silent."""
    stopping = threading.Event()
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.linger = 0
        socket.bind(address)
        bound = socket.getsockopt_string(zmq.LAST_ENDPOINT)

        def serve():
            while not stopping.is_set():
                if socket.poll(20):
                    *envelope, request = socket.recv_multipart()
                    if (reply := answer(json.loads(request))) is not None:
                        socket.send_multipart([*envelope, reply])

        (thread := threading.Thread(target=serve)).start()
        try:
            yield bound
        finally:
            stopping.set()
            thread.join()


def _reply(**changes):
    return lambda request: json.dumps(request | {"status": "arrived"} | changes).encode()


@pytest.mark.parametrize(
    "answer",
    [
        lambda _: None,
        lambda _: b"\x00babble",
        lambda _: b"[]",
        _reply(id="old"),
        _reply(distance_m=7),
        _reply(distance_m=float("nan")),
        _reply(status="error", reason={"a": 1}),
    ],
)
def test_a_bad_positioner_ends_in_inconclusive(bench, store_path, answer):
    with (
        rogue_positioner(answer) as address,
        station(bench, store_path, address, move_timeout_s=0.3) as running,
    ):
        result = running.inspect()
    assert (result["verdict"], "positioner" in result["reason"]) == ("inconclusive", True)


def test_a_positioner_that_comes_back_is_used_again(bench, store_path, tmp_path):
    address = f"ipc://{tmp_path}/p"
    with station(bench, store_path, address, move_timeout_s=1) as running:
        assert "no answer" in running.inspect()["reason"]
        with rogue_positioner(_reply(), address):
            assert running.inspect()["reads"] >= 20


def test_reading_goes_on_after_overflows_and_underflows(bench):
    with Gauge(simulated_radio(bench), SHIELDED) as probe:
        for fault in (bench.radio.overflow, bench.radio.underflow):
            assert probe.measure(0.1).snr_db
            fault(0.004)
            probe.measure(0.3)
        assert len(probe.measure(0.1).snr_db) > 8
    status = probe.reader.status()
    assert status["gaps"] == 1
    assert status["latency_us"] < 400


def test_the_burst_is_ended_when_an_error_is_raised(bench):
    flowgraph, ended = RadioFlowgraph(simulated_radio(bench), SHIELDED), blocks.vector_sink_c()
    flowgraph.connect(flowgraph.loop, blocks.null_sink(8))
    flowgraph.loop.connect(flowgraph.reader, ended)
    with pytest.raises(ZeroDivisionError), flowgraph:
        raise ZeroDivisionError
    assert [str(tag.key) for tag in ended.tags()][-1] == "tx_eob"
    assert ended.data()[-1] == 0


@pytest.mark.parametrize("transport_us", ["700", "5000"])
def test_survey_works_on_a_slow_loop(rfprint, transport_us):
    words = "survey", "--sim", "--visit", "5", "--tags", "1", "--travel", "0.15", "0.25", "--json"
    prompt, slow = rfprint(*words).lines, rfprint(*words, "--transport-us", transport_us).lines
    assert [line["snr_db"] for line in slow] == pytest.approx(
        [line["snr_db"] for line in prompt], abs=2
    )


def test_a_map_from_another_scale_of_power_is_not_shifted():
    from rfprint.tags.search import Plan, SnrMap

    surveyed = SnrMap.assumed((0.1, 0.4), 20)
    plan = Plan(20, {0.0: surveyed})
    shifts = [
        (plan.map_for(power, (0.1, 0.4)).mean_db - surveyed.mean_db).mean() for power in (6, 85)
    ]
    assert shifts == pytest.approx([6, 0])


def test_record_writes_labels_and_channels(rfprint):
    assert (
        rfprint(
            "record",
            "r",
            "--sim",
            "--visit",
            "5",
            "--region",
            "fcc",
            "--seconds",
            "0.9",
            "--tag",
            "a",
            "--placement",
            "1",
            "--distance",
            "0.175",
        ).status
        == 0
    )
    assert (
        len(
            {line["center_frequency"] for line in rfprint("decode", "r.sigmf-meta", "--json").lines}
        )
        == 3
    )
    assert rfprint("record", "r", "--sim").refused("exists")


def test_survey_draws_a_map_and_stores_it(rfprint, store_path, tmp_path):
    done = rfprint(
        "survey",
        "--sim",
        "--visit",
        "5",
        "--tags",
        "2",
        "--output",
        "map.png",
        "--store",
        store_path,
        "--json",
    )
    assert len(done.lines) == 26
    assert np.ptp([line["snr_db"] for line in done.lines if line["snr_db"]]) > 3
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    learned = package.risk_control((0.1, 0.4), store=str(store_path)).policy.snr_map
    assert learned.mean_db == pytest.approx(
        np.mean([[line["snr_db"] or 3 for line in done.lines[k::13]] for k in range(13)], axis=1)
    )


@pytest.mark.parametrize(
    "words, ok, finding",
    [
        (["--amplitude", "1"], True, "tags read"),
        (["--transport-us", "700", "--amplitude", "1"], True, "(streaming)"),
        (["--transport-us", "7000", "--amplitude", "1"], True, "round trip is 7."),
        (["--amplitude", "0.05"], False, "no reply"),
    ],
)
def test_doctor(rfprint, words, ok, finding):
    done = rfprint("doctor", "--sim", "--visit", "5", "--json", *words)
    assert all(line["ok"] for line in done.lines if line["type"] == "install")
    assert (done.lines[-1]["ok"], done.status) == (ok, int(not ok))
    assert finding in done.lines[-1]["reason"]


def test_doctor_tells_clipping_from_leak():
    from rfprint.station.doctor import diagnose

    quiet = {"clipping": False, "reads": 0, "leak_dbfs": -20, "failures": {"no reply": 9}}
    loud = {"clipping": True, "reads": 3, "leak_dbfs": 1, "failures": {}}
    assert diagnose([quiet, loud])["reason"].startswith("clipping")
    assert diagnose([loud])["reason"].startswith("leak")


@pytest.mark.parametrize("clipping", [False, True])
@pytest.mark.parametrize("cause, lucky", [("late ACK", 1), ("late ACK", 16), ("bad CRC", 3)])
def test_doctor_does_not_take_lucky_reads_for_a_setting_that_works(cause, lucky, clipping):
    from rfprint.station.doctor import diagnose

    row = {"amplitude": 1, "rx_gain_db": 0, "leak_dbfs": -9, "clipping": False, "snr_db": 20}
    failing = row | {"reads": 0, "failures": {cause: 16, "no reply": 5}}
    stray = row | {"reads": lucky, "failures": {cause: 16 - lucky}, "clipping": clipping}
    found = diagnose([failing] * 4 + [stray])
    assert (found["ok"], found["reason"].split(":")[0]) == (False, cause)
    assert diagnose([row | {"reads": 15, "failures": {cause: 1, "no reply": 40}}] * 5)["ok"]
