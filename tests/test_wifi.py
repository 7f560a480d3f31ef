# SPDX-License-Identifier: GPL-3.0-or-later
import json
import re
import socket
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from conftest import RFPRINT
from rfprint.cli import main
from rfprint.errors import InputError
from rfprint.sim.wifi import any_climate, like_radios, write_csi
from rfprint.study import wifi as study
from rfprint.wifi import Identifier, WifiModel, identify, read_devices, train
from rfprint.wifi.capture import packets_in
from rfprint.wifi.csi import Batch
from rfprint.wifi.identify import check_enrolment
from rfprint.wifi.nexmon import payload_of
from rfprint.wifi.paper import gramian_fields, hypergraphs
from rfprint.workers import Workers

RADIOS = like_radios(5, 1)


@pytest.fixture(scope="module")
def devices():
    random = np.random.default_rng(0)
    return {
        f"d{k}": [radio.visit(random, *any_climate(random), 200) for _ in range(5)]
        for k, radio in enumerate(RADIOS[:4])
    }


@pytest.fixture(scope="module")
def model(devices):
    return train(devices)


def judged(model, csi, mac=RADIOS[0].mac, skew=None, **asked):
    identifier = Identifier(model, skews=[replace(skew, bssid=mac)] if skew else [], **asked)
    list(identifier.take(Batch(mac, next(iter(model.fitted)), 0, csi)))
    (verdict,) = identifier.finish()
    return verdict.verdict, verdict.details["label"]


@pytest.mark.parametrize("seed", range(5))
def test_the_address_is_only_the_claim(model, seed):
    random = np.random.default_rng(seed)
    own, other, stranger = (RADIOS[k].csi(random, 28, 52, 300) for k in (0, 1, 4))
    assert judged(model, own) == ("genuine" if seed < 4 else "inconclusive", "d0")  # a deep fade
    assert judged(model, other) == ("counterfeit", "d1")
    assert judged(model, stranger)[0] == "counterfeit"
    assert judged(model, own, RADIOS[4].mac) == ("unknown", "d0")


@pytest.mark.filterwarnings("error")
def test_thin_or_broken_evidence_is_inconclusive(model):
    random = np.random.default_rng(0)
    csi = RADIOS[0].csi(random, 20, 60, 100)
    noise = random.normal(0, 1, (100, 104)).view(complex).astype("c8")
    for bad in (csi[:8], 0 * csi, np.nan * csi, csi + np.inf, 1000 * noise, csi + 100 * noise):
        assert judged(model, bad)[0] == "inconclusive"


def test_a_skew_that_no_weather_explains_outweighs_the_csi(model):
    visit = RADIOS[0].visit(np.random.default_rng(1), 20, 60, 300)
    (csi,), skew = visit.csi.values(), visit.skew
    assert judged(model, csi, skew=skew)[0] == "genuine"
    assert judged(model, csi, skew=replace(skew, skew_ppm=skew.skew_ppm + 15))[0] == "counterfeit"


@pytest.mark.parametrize("enrolled", [1, 2, 8])
@pytest.mark.parametrize("own_ripple", [0.0025, 0.004])
def test_spoofers_of_the_same_model_stay_within_the_rate(enrolled, own_ripple, monkeypatch):
    """The smaller ripple makes a model's devices about as alike as real ones."""
    monkeypatch.setattr("rfprint.sim.wifi.OWN_RIPPLE", own_ripple)
    passed = []
    for seed in range(6):
        random, radios = np.random.default_rng(seed), like_radios(enrolled + 20, seed)
        visits = {
            r.mac: [r.visit(random, 20, 60, 200) for _ in range(3)] for r in radios[:enrolled]
        }
        model = train(visits)
        for k, spoofer in enumerate(radios[enrolled:]):
            csi = spoofer.csi(random, 20, 60, (20, 200)[k % 2])
            passed.append(judged(model, csi, radios[k % enrolled].mac)[0] == "genuine")
    assert sum(passed) <= 2


@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_strangers_pass_on_their_skew_within_the_rate(rate):
    random, passed = np.random.default_rng(0), {True: [], False: []}
    for seed in range(40):
        radios = like_radios(6, seed)
        model = train({"a": [replace(radios[0].visit(random, 20, 60, 1), csi={}) for _ in "12"]})
        for radio in radios:
            skew = replace(radio.visit(random, 20, 60, 1).skew, bssid=radios[0].mac)
            (verdict,) = Identifier(model, false_accept=rate).finish([skew])
            passed[radio is radios[0]].append(verdict.genuine)
    assert np.mean(passed[False]) <= rate
    assert (np.mean(passed[True]) > 0.9) == (rate > 0.2)


@pytest.mark.parametrize("start", [0, 215, 430])
@pytest.mark.parametrize("at_once", [7, 500])
def test_a_stretch_from_another_radio_is_found_however_the_packets_come(campaigns, start, at_once):
    model, later = campaigns
    ((receiver, own),), (other,) = later["DFB"][0].csi.items(), later["WBL"][0].csi.values()
    own[start : start + 70], identifier = other[:70], Identifier(model)
    for k in range(0, len(own), at_once):
        list(identifier.take(Batch(later["DFB"][0].mac, receiver, 0, own[k : k + at_once])))
    (verdict,) = identifier.finish()
    first, last = map(int, re.findall(r"\d+", verdict.reason))
    assert (verdict.verdict, start - 20 < first < last < start + 90) == ("counterfeit", True)


@pytest.mark.parametrize("seed", range(5))
def test_a_long_capture_passes_unless_a_stretch_is_a_strangers(model, seed):
    random = np.random.default_rng(seed)
    csi = RADIOS[1].csi(random, 20, 60, 3000)
    assert judged(model, csi, RADIOS[1].mac)[0] == "genuine"
    csi[1000:1200] = RADIOS[4].csi(random, 20, 60, 200)
    assert judged(model, csi, RADIOS[1].mac)[0] != "genuine"


def test_fusion_under_drift():
    with Workers() as workers:
        records = study.evaluate(workers, study.simulated(6, 0), "", True).records
    rows = {(r["method"], r["evidence"]): r for r in records if r["type"] == "accuracy"}
    csi, skew, both = (rows["default", kind] for kind in ("csi", "skew", "both"))
    assert both["accuracy"] >= csi["accuracy"] > 0.9 > skew["accuracy"] > 1 / 6
    assert both["genuine_passed"] >= csi["genuine_passed"] > 0.3
    assert max(both["impostors_passed"], both["genuine_accused"]) < 0.01
    assert rows["direct CSI", "csi"]["accuracy"] < 0.5
    strangers = {
        (r["enrolled"], r["snr_db"]): r["strangers_passed"] for r in records if "enrolled" in r
    }
    assert set(strangers) == {(n, snr_db) for n in (1, 2, 4, 6) for snr_db in (None, 30, 20)}
    assert max(strangers.values()) <= 0.01


def test_each_section_that_is_left_out_says_why():
    rng = np.random.default_rng(0)
    own = [replace(RADIOS[0].visit(rng, 20, 50, 40), skew=None) for _ in range(2)]
    with Workers(1) as workers:
        records = study.evaluate(workers, study.by_capture({"one": own}), "", True).records
    sections = [one["section"].split(",")[0] for one in records if one["type"] == "left_out"]
    assert sections == [
        "The ROC of held-out captures",
        "Accuracy in each climate",
        "Clock skew",
        "The paper's network",
        "Strangers",
    ]


def test_gramian_fields_and_hyperedges():
    values = np.random.default_rng(0).random(6)
    angles = np.arccos(2 * values - 1)
    expected = np.cos(np.add.outer(angles, angles)), np.sin(np.subtract.outer(angles, angles))
    np.testing.assert_allclose(gramian_fields(values), expected, atol=1e-12)
    _, (operator, _) = hypergraphs(np.random.default_rng(0).random((45, 52)), 0.5)
    assert np.array_equal(operator > 0, np.abs(np.subtract.outer(range(5), range(5))) < 3)
    assert np.linalg.eigvalsh(operator).max() == pytest.approx(1)


def test_the_papers_network_learns_and_runs_without_pytorch(devices, tmp_path):
    pytest.importorskip("torch")
    (model := train(devices, "paper")).save(tmp_path / "m")
    for name, visits in devices.items():
        for one in visits:
            assert judged(model, *one.csi.values(), skew=one.skew)[1] == name
    script = (
        "import sys, rfprint.wifi as w; w.WifiModel.load('m'); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_another_campaign(data):
    folder = data / "wifi/nexmon-devices"
    sets = [read_devices(folder / name) for name in ("places", "conditions")]
    for known, tested in (sets, sets[::-1]):
        row = study.Outcome([study._run(known, tested, "default", "csi")]).row()
        assert row["captures_right"] in ("15 of 15", "30 of 30")
        assert min(row["accuracy"].value, row["passed_at_1_percent"]) >= 0.98
        assert row["genuine_passed"].value >= 0.9
        assert row["impostors_passed"].value <= 0.01


@pytest.mark.parametrize("names", [["oneplus"], ["oneplus", "Thinkpad"]])
def test_one_capture_in_a_deep_fade_is_enough_to_train_on(data, names):
    devices = read_devices(data / "wifi/nexmon-devices/places")
    known, tested = {n: devices[n][:1] for n in names}, {n: own[2::2] for n, own in devices.items()}
    row = study.Outcome([study._run(known, tested, "default", "csi")]).row()
    assert row["accuracy"].value > 0.98
    assert (row["genuine_accused"].value, row["impostors_passed"].value) == (0, 0)


@pytest.fixture
def campaigns(data):
    """A model of one real campaign, and the captures of the other."""
    folder = data / "wifi/nexmon-devices"
    return train(read_devices(folder / "places")), read_devices(folder / "conditions")


def test_a_spoofer_that_talks_between_the_genuine_packets(campaigns):
    model, later = campaigns
    (own,), (other,) = (later[name][0].csi.values() for name in ("DFB", "WBL"))
    own[::3] = other[::3]
    assert judged(model, own, later["DFB"][0].mac) == ("counterfeit", "DFB")


@pytest.fixture
def simulated(rfprint):
    rfprint("wifi", "simulate", "sim")
    assert len(rfprint("wifi", "train", "wifi.model", "sim/train", "--json").lines) == 4

    def verdicts(*words, **options):
        lines = rfprint("wifi", "identify", "wifi.model", *words, "--json", **options).lines
        return [(line["label"], line["verdict"]) for line in lines]

    return verdicts


def test_enrolling_changes_nothing_that_was_trained(rfprint, simulated, tmp_path):
    before = WifiModel.load(tmp_path / "wifi.model")
    assert simulated("sim/test/new.pcap")[0][1] == "unknown"
    assert rfprint("wifi", "enroll", "wifi.model", "sim/new").status == 0
    files = (f"sim/test/{name}.pcap" for name in ("new", "genuine", "spoofed"))
    assert simulated("sim/test/new.pcap") == [("new", "inconclusive")]  # it is in a deep fade
    assert simulated(*files, "--false-accept=10%") == [
        ("new", "genuine"),
        ("device1", "genuine"),
        ("device2", "counterfeit"),
    ]
    (old,), (new,) = before.fitted.values(), WifiModel.load(tmp_path / "wifi.model").fitted.values()
    np.testing.assert_array_equal(old.whitening, new.whitening)
    words = ["wifi", "enroll", "wifi.model", "sim/test/spoofed.pcap", "--name", "device1"]
    assert rfprint(*words).refused("unlike what is enrolled")
    assert rfprint("wifi", "train", "wifi.model", "sim/train").refused("would lose new")
    assert len(rfprint("wifi", "devices", "wifi.model", "--remove", "new", "--json").lines) == 4


@pytest.mark.parametrize("address_of", ["DFB", "CTD", "WBL"])
def test_more_captures_are_checked_against_the_named_device_whatever_the_address(
    campaigns, address_of
):
    model, later = campaigns
    visit = replace(later["DFB"][0], mac=later[address_of][0].mac)
    check_enrolment(model, "DFB", [visit])
    (own,), (other,) = visit.csi.values(), later["WBL"][0].csi.values()
    own[::3] = other[::3]
    with pytest.raises(InputError, match="unlike what is enrolled as DFB"):
        check_enrolment(model, "DFB", [visit])


def test_skew_alone_on_real_beacons(rfprint, data, tmp_path):
    whole = (data / "wifi/beacons/five-aps.pcap").read_bytes()
    middle = 24 + 94 * 236
    (tmp_path / "later.pcap").write_bytes(whole[:24] + whole[middle:])
    for end in ("01", "03", "05"):
        (tmp_path / "aps" / end).mkdir(parents=True)
        own = [whole[k : k + 94] for k in range(24, middle, 94) if whole[k + 73] == int(end)]
        (tmp_path / "aps" / end / "a.pcap").write_bytes(whole[:24] + b"".join(own))
    rfprint("wifi", "train", "m", "aps")
    words = "wifi", "identify", "m", "later.pcap", "--json"
    claimed = [line for line in rfprint(*words).lines if line["claim"]]
    assert [(line["label"], line["verdict"]) for line in claimed] == [
        (end, "inconclusive") for end in ("01", "03", "05")
    ]
    assert all("add CSI" in line["reason"] for line in claimed)
    lines = rfprint(*words, "--false-accept=0.2").lines
    passed = {line["mac"][-2:]: line["label"] for line in lines if line["verdict"] == "genuine"}
    assert passed == {"01": "01", "03": "03", "05": "05"}


def test_folders_and_a_claimed_name(rfprint, simulated, tmp_path):
    assert len(simulated("sim/test")) == 6
    assert len(rfprint("wifi", "skew", "sim/new", "--json").lines) == 4
    assert simulated("sim/test/spoofed.pcap", "--name=device2") == [("device2", "genuine")]
    (tmp_path / "empty").mkdir()
    words = "wifi", "identify", "wifi.model"
    assert rfprint(*words, "empty").refused("folder with no captures")
    assert rfprint(*words, "sim/test", "--name=nobody").refused("no device named")
    assert rfprint(*words, "sim/test", "--false-accept=1").refused("false-accept rate")


def test_a_capture_that_does_not_say_its_band_goes_with_the_only_one_enrolled(model):
    (receiver,), identifier = model.fitted, Identifier(model)
    csi = RADIOS[0].csi(np.random.default_rng(1), 20, 60, 300)
    list(identifier.take(Batch(RADIOS[0].mac, bare := receiver.split(" at ")[0], 0, csi)))
    assert [verdict.verdict for verdict in identifier.finish()] == ["genuine"]
    both = replace(model, fitted=model.fitted | {f"{bare} at 5 GHz": model.fitted[receiver]})
    assert both.enrolled_as(bare) == bare
    assert model.enrolled_as(f"{bare} at 5 GHz") != receiver


def test_several_senders_in_one_capture(rfprint, simulated, tmp_path):
    first, second = ((tmp_path / f"sim/train/device{k}/1.pcap").read_bytes() for k in (1, 2))
    (tmp_path / "both.pcap").write_bytes(first + second[24:])
    assert simulated("both.pcap") == [("device1", "genuine"), ("device2", "genuine")]
    assert rfprint("wifi", "enroll", "wifi.model", "both.pcap", "--name", "x").refused("--mac")


def test_the_live_stream_and_the_flowgraph_agree_with_the_file(simulated, run_flowgraph, tmp_path):
    expected = simulated("sim/test/spoofed.pcap", "--window=100")
    assert expected == [("device2", "counterfeit")] * 2
    with (tmp_path / "sim/test/spoofed.pcap").open() as pipe:
        assert simulated("-", stdin=pipe) == expected
    lines = run_flowgraph("wifi_monitor", "--capture=sim/test/spoofed.pcap")
    assert [(line["label"], line["verdict"]) for line in lines] == expected
    words = [*RFPRINT, "wifi", "identify", "wifi.model", "--udp=0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(words, cwd=tmp_path, **pipes) as process,
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):
        try:
            sender.connect(("127.0.0.1", int(process.stderr.readline().split(":")[-1])))
            payloads = list(map(payload_of, packets_in(tmp_path / "sim/test/spoofed.pcap")))
            for bad in (b"", b"\x11\x11", payloads[0][:100], bytes(3000)):
                sender.send(bad)
            for half in (payloads[:100], payloads[100:]):
                list(map(sender.send, half))
                line = json.loads(process.stdout.readline())
                assert (line["label"], line["verdict"]) == expected[0]
        finally:
            process.terminate()
        assert "Dropped 4 packets" in process.stderr.read()
        assert process.wait() == 1


def test_stopping_the_live_stream_while_a_verdict_is_printed(model, tmp_path, monkeypatch, capsys):
    csi = RADIOS[1].csi(np.random.default_rng(0), 20, 60, 100)
    spoofed = Batch(RADIOS[0].mac, next(iter(model.fitted)), 0, csi)
    model.save(tmp_path / "m")
    monkeypatch.setattr("rfprint.wifi.sources.Stream.batches", lambda _: [spoofed])
    monkeypatch.setattr("rfprint.cli.output.Printer.add", mock.Mock(side_effect=KeyboardInterrupt))
    assert main(["wifi", "identify", str(tmp_path / "m"), "--udp=0"]) == 1
    assert "Dropped 0 packets" in capsys.readouterr().err


def test_memory_is_flat(model, tmp_path):
    csi, peaks = RADIOS[0].csi(np.random.default_rng(0), 20, 60, 5000), []
    for copies in (1, 5):
        write_csi(tmp_path / f"{copies}.pcap", RADIOS[0].mac, np.tile(csi, (copies, 1)))
        tracemalloc.start()
        (verdict,) = identify(model, tmp_path / f"{copies}.pcap")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (verdict.verdict, verdict.details["packets"]) == ("genuine", 5000 * copies)
    assert peaks[1] < 1.2 * peaks[0]
