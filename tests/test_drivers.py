# SPDX-License-Identifier: GPL-3.0-or-later
"""The commands and flowgraphs through gr-uhd and gr-soapy, on the simulated device."""

import csv
import math
import re
import subprocess
import sys
from contextlib import closing
from unittest import mock

import pytest

import rfprint as package
from conftest import ROOT
from drivers import ENVIRONMENT, ISOLATED, DriverRig, obstacle
from rfprint.cli.grc import compile_flowgraph
from rfprint.sim.bench import Bench
from rfprint.station.presets import PRESETS

NEW = "111122223333444455556666"


@pytest.fixture(params=["usrp", "soapy"])
def rig(request, tmp_path):
    if reason := obstacle(request.param):
        pytest.skip(reason)
    with closing(DriverRig(Bench(0, visit=5), tmp_path, request.param)) as opened:
        opened.bench.present(opened.bench.stock(0))
        opened.bench.move_to(0.175)
        yield opened


usrp_only = pytest.mark.parametrize("rig", ["usrp"], indirect=True)
soapy_only = pytest.mark.parametrize("rig", ["soapy"], indirect=True)


def test_record_hops_and_keeps_each_reads_channel(rig, rfprint):
    status, (line,), errors = rig.run("record", "r", "--region", "fcc", "--seconds", "1.5", slow=3)
    assert (status, line["power_db"], "round trip" in errors) == (0, 85, True)
    reads = rfprint("decode", "r.sigmf-meta", "--json").lines
    assert {read["epc"] for read in reads} == {rig.bench.stock(0).epc}
    channels = [read["center_frequency"] for read in reads]
    hops_s = [
        read["time_s"]
        for read, before in zip(reads[1:], channels)
        if read["center_frequency"] != before
    ]
    assert len(set(channels)) == len(hops_s) + 1 >= 2


def test_reading_over_a_slow_link_in_real_time(rig):
    words = "read", "--region", "fcc", "--tid-words", "6", "--count", "20", "--seconds", "30"
    _, reads, errors = rig.run(*words, transport_us=50_000)
    chip = rig.bench.stock(0)
    assert [(read["epc"], read["tid"]) for read in reads] == [(chip.epc, chip.tid)] * 20
    assert reads[0].keys() >= {"time_s", "rssi_db", "phase_rad", "center_frequency"}
    assert "(no-ack)" in errors


@soapy_only
def test_writing_with_a_round_trip_of_800_us(rig):
    status, (result,), _ = rig.run(
        "write", "--epc", NEW, "--region", "fcc", transport_us=800, slow=8
    )
    assert (status, result["epc"], result["was"]) == (0, NEW, rig.bench.stock(0).epc)


@usrp_only
def test_doctor_measures_a_long_loop_and_sweeps_the_gain_upwards(rig):
    # The device's gains are such that the default leaves the tag 2 dB short of power.
    (needed,) = re.findall(r"wake_amplitude (.*)", (rig.folder / "scene").read_text())
    device = {"transport_us": 7000, "tx_gain": 87 + 20 * math.log10(0.5 / float(needed))}
    status, lines, _ = rig.run("doctor", "--region", "fcc", "--preset", "b2xx", **device)
    sweep = [line for line in lines if line["type"] == "sweep"]
    assert {line["tx_gain_db"] for line in sweep if line["reads"]} == {89}
    assert (status, lines[-1]["way"], "--tx-gain 89" in lines[-1]["reason"]) == (0, "no-ack", True)
    assert lines[-1]["round_trip_us"] >= 7000


@soapy_only
def test_doctor_keeps_below_a_gain_that_was_given(rig):
    status, lines, _ = rig.run("doctor", "--region", "shielded", "--tx-gain", "65")
    assert {line["tx_gain_db"] for line in lines if line["type"] == "sweep"} == {65}
    assert (status, lines[-1]["reason"].startswith("no reply")) == (1, True)
    assert "from 0 to 89.75" in rig.run("doctor", "--region", "shielded", "--tx-gain", "95")[2]


@pytest.mark.parametrize(
    "rig, device", [("usrp", {"slow": 2}), ("soapy", {"transport_us": 5000})], indirect=["rig"]
)
def test_the_compiled_station_passes_a_tag_and_refuses_its_clone(rig, device, probed_store):
    program = compile_flowgraph(ROOT / "apps" / f"{rig.driver}_station.grc", rig.folder)
    assert ("station.arm()" in program.read_text()) == (rig.driver == "usrp")
    command = [sys.executable, program, "--store", probed_store, "--region", "fcc"]
    command += ["--address", rig.arguments(**device), "--positioner", rig.positioner]
    clone = rig.bench.factory.clone(rig.bench.stock(1), "rewritable", 3)
    with rig.running(command, 120) as results:
        first = next(results)
        rig.bench.present(clone)
        second = next(results)
    assert (first["verdict"], first["tid"]) == ("genuine", rig.bench.stock(0).tid)
    assert (second["verdict"], second["tid"]) == ("counterfeit", clone.tid)
    assert second["distance_m"] == rig.bench.distance_m


STALLED_JUDGE = """
import json, sys, threading
import numpy as np
from gnuradio import gr
import rfprint
from rfprint.station.flowgraph import RadioFlowgraph

class Stuck(gr.sync_block):
    def __init__(self):
        gr.sync_block.__init__(self, "stuck", [np.complex64], None)
    def work(self, inputs, _):
        released.wait()
        return len(inputs[0])

released, stuck = threading.Event(), Stuck()
with_judge = rfprint.TagReader(rfprint.Soapy(sys.argv[1]), region="shielded", way="no-ack")
with_judge.connect(with_judge.loop, stuck)
with with_judge as running:
    next(read for read in running.reads(30) if read["time_s"] > 2.5)
    released.set()
print(json.dumps(running.reader.status() | {"dropped_s": running.reader.dropped_s()}))
"""


@soapy_only
def test_the_reader_never_waits_for_the_judging_side(rig):
    with rig.running([sys.executable, "-c", STALLED_JUDGE, rig.arguments()], 60) as lines:
        status = next(lines)
    assert status["dropped_s"] > 0.5
    assert status["reads"] > 100


@soapy_only
def test_listening_opens_no_transmitter(rig):
    words = rig.command("read", "--listen", "--frequency", "915M", "--seconds", "0.2", "--csv")[:-1]
    done = subprocess.run(
        [*ISOLATED, *words], env=ENVIRONMENT, capture_output=True, text=True, timeout=60
    )
    assert [row[:2] for row in csv.reader(done.stdout.splitlines())] == [["epc", "tid"]]
    assert (done.returncode, "No tag was read" in done.stderr) == (0, True)


@pytest.mark.parametrize(
    "words, cause",
    [
        (["--usrp", "type=b200"], "region"),
        (["--soapy", "driver=lime"], "region"),
        (["--soapy", "driver=rtlsdr", "--region", "fcc"], "--listen"),
        (["--soapy", "driver=hackrf", "--region", "fcc"], "--listen"),
    ],
)
def test_no_device_is_opened_for_what_will_be_refused(words, cause, monkeypatch, capsys):
    from rfprint.cli import main

    for kind in (package.Usrp, package.Soapy):
        monkeypatch.setattr(kind, "_open_end", lambda *_: pytest.fail("the radio was opened"))
    assert main(["read", *words]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments, full_scale_dbm, highest_db",
    [("type=usrp2", 20, 31.5), ("type=b200", 17, 89.75), ("type=x300", 20, 31.5), ("", 17, 89.75)],
)
def test_usrp_defaults_power_a_tag_and_suit_the_driver(arguments, full_scale_dbm, highest_db):
    """No device is opened: the blocks are stand-ins with the real classes' methods."""
    uhd = pytest.importorskip("gnuradio.uhd")
    source, sink = mock.Mock(uhd.usrp_source), mock.Mock(uhd.usrp_sink)
    for block in (source, sink):
        block.get_samp_rate.return_value = 2e6
        block.get_gain_range.return_value = uhd.meta_range_t(0, highest_db, 0.25)
    source.get_time_now.return_value = uhd.time_spec(1.0)
    with (
        mock.patch.object(uhd, "usrp_source", return_value=source) as make_source,
        mock.patch.object(uhd, "usrp_sink", return_value=sink) as make_sink,
    ):
        package.Usrp(arguments).open(915e6, transmit=False)
        make_sink.assert_not_called()
        (radio := package.Usrp(arguments)).open(915e6, transmit=True)
    radio.arm()
    # The default amplitude costs 6 dB, and the path to a tag at 25 cm 15 dB.
    assert -12 < full_scale_dbm - highest_db + sink.set_gain.call_args.args[0] - 6 - 15 < -5
    assert ("frame_size" in make_source.call_args.args[0]) == (
        arguments in ("type=usrp2", "type=b200")
    )
    source.set_auto_iq_balance.assert_called_with(False, 0)
    assert sink.set_start_time.call_args == source.set_start_time.call_args is not None


def test_every_preset_that_transmits_starts_at_or_below_its_ceiling():
    assert all(one.tx_gain_db <= one.tx_ceiling_db for one in PRESETS.values() if one.tx_gain_db)
