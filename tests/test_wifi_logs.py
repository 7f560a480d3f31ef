# SPDX-License-Identifier: GPL-3.0-or-later
"""The logs of the Intel 5300, Atheros and ESP32 tools. Only Intel's are tried on real files."""

from collections import Counter

import csiread
import numpy as np
import pytest

from conftest import ROOT
from other_tools import MAC, atheros_log, esp32_log, intel_log, sent
from rfprint import InputError
from rfprint.wifi import Identifier, WifiModel, identify, read_devices, train
from rfprint.wifi.csi import ESP32_SUBCARRIERS, SUBCARRIERS, TONES, Batch
from rfprint.wifi.sources import PacketCapture


def read(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    batches = list(PacketCapture(tmp_path / "log").batches())
    return batches[0].mac, batches[0].receiver, np.concatenate([one.csi for one in batches])


def judged(model, evidence, **asked):
    identifier = Identifier(model, **asked)
    for receiver, csi in evidence.csi.items():
        list(identifier.take(Batch(evidence.mac, receiver, 0, csi)))
    (verdict,) = identifier.finish()
    return verdict


@pytest.mark.parametrize("antennas", [1, 2, 3])
def test_intel_records_of_every_shape_keep_their_order(tmp_path, antennas):
    random = np.random.default_rng(0)
    parts = [
        sent(0, random, way, packets=2, antennas=antennas) for way in ("paired", "alone", "paired")
    ]
    frame = b"\0\x05\xc1abcd"
    mac, receiver, csi = read(
        tmp_path, b"".join(frame + intel_log(one, (2, 0, 1)) for one in parts)
    )
    expected = np.zeros((3, 2, 3, 2, 30), complex)
    for rows, part in zip(expected, parts):
        rows[:, :antennas, : part.shape[3]] = part.transpose(0, 2, 3, 1)
    assert (mac, receiver) == ("", "Intel 5300, 20 MHz")
    np.testing.assert_array_equal(csi, expected.reshape(csi.shape))
    assert read(tmp_path, intel_log(parts[0], flags=0x900))[1] == "Intel 5300, 40 MHz"


@pytest.mark.parametrize(("order", "lead"), [("<", b""), (">", b""), ("<", b"\0"), (">", b"\xff")])
@pytest.mark.parametrize("width", [20, 40])
def test_atheros_logs_of_either_byte_order(tmp_path, order, lead, width):
    values = sent(0, np.random.default_rng(0), "paired", TONES[f"Atheros, {width} MHz"], 3)
    mac, receiver, csi = read(tmp_path, atheros_log(values, order, lead))
    assert (mac, receiver) == (MAC, f"Atheros, {width} MHz at 2.4 GHz")
    np.testing.assert_array_equal(csi, values.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("dialect", ["tool", "espressif"])
@pytest.mark.parametrize("centre", [0, 32])
def test_esp32_lines_of_both_dialects_and_orders(tmp_path, dialect, centre):
    values = sent(0, np.random.default_rng(0), "alone", SUBCARRIERS, 3)[:, :, 0, 0]
    mac, _, csi = read(tmp_path, esp32_log(values, dialect, centre) + b"\nCSI_DATA,AP,02:0")
    assert mac == MAC
    np.testing.assert_array_equal(csi, values[:, SUBCARRIERS != 1])
    if dialect == "tool":
        theirs = csiread.ESP32(None, if_report=False)
        theirs.pmsg(esp32_log(values, dialect, centre).decode().splitlines()[2])
        np.testing.assert_array_equal(csi[0], theirs.csi[0, ESP32_SUBCARRIERS + centre])


def test_an_esp32_layout_that_is_not_known_is_refused(tmp_path):
    for count, cause in ((106, "53 subcarriers"), (128, "no guard band"), (131, "lost some")):
        with pytest.raises(InputError, match=cause):
            read(tmp_path, f"CSI_DATA,7,{MAC},-60,[{'5,' * count}]".encode())


WRITERS = {
    "intel alone": lambda *given: intel_log(sent(*given, "alone")),
    "intel shifted": lambda *given: intel_log(sent(*given, "shifted")),
    "intel paired": lambda *given: intel_log(sent(*given, "paired")),
    "intel 40": lambda *given: intel_log(
        sent(*given, "alone", TONES["Intel 5300, 40 MHz"]), flags=0x900
    ),
    "atheros": lambda *given: atheros_log(sent(*given, "early", TONES["Atheros, 20 MHz"], 60)),
    "esp32": lambda *given: esp32_log(sent(*given, "alone", SUBCARRIERS)[:, :, 0, 0]),
}


def record(folder, kind):
    random = np.random.default_rng(1)
    for name in ("train/d0/a", "train/d0/b", "train/d1/a", "train/d1/b", "test/d1/a", "test/d2/a"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.log").write_bytes(WRITERS[kind](int(name[-3]), random))
    (folder / "train/d0/notes.txt").write_text("Taken on Monday")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_device_is_known_in_another_room_and_a_stranger_is_not(tmp_path, kind):
    record(tmp_path, kind)
    train(read_devices(tmp_path / "train")).save(tmp_path / "m")
    model = WifiModel.load(tmp_path / "m")
    (own,), (stranger,) = (identify(model, tmp_path / f"test/d{k}/a.log") for k in (1, 2))
    assert (own.verdict, own.details["label"]) == ("genuine", "d1")
    assert stranger.verdict == ("unknown" if "intel" in kind else "counterfeit")
    assert next(identify(model, tmp_path / "test/d1/a.log", name="d0")).verdict == "counterfeit"


@pytest.mark.parametrize(("way", "cause"), [("alone", "another radio"), ("paired", "streams")])
def test_a_log_whose_end_is_another_radios_does_not_pass(tmp_path, way, cause):
    record(tmp_path, "intel alone")
    model, random = train(read_devices(tmp_path / "train")), np.random.default_rng(2)
    parts = sent(1, random, "alone", packets=430), sent(2, random, way, packets=70)
    (tmp_path / "log").write_bytes(b"".join(map(intel_log, parts)))
    (verdict,) = identify(model, tmp_path / "log")
    assert (verdict.verdict, cause in verdict.reason) == ("inconclusive", True)


def test_the_commands_a_pipe_and_the_flowgraph_agree(rfprint, run_flowgraph, tmp_path):
    record(tmp_path, "intel paired")
    assert [
        one["macs"] for one in rfprint("wifi", "train", "wifi.model", "train", "--json").lines
    ] == [[], []]
    assert rfprint("wifi", "enroll", "wifi.model", "test/d2").status == 0
    words = "wifi", "identify", "wifi.model", "--json"
    with (tmp_path / "test/d1/a.log").open() as pipe:
        piped = rfprint(*words, "-", stdin=pipe).lines
    shown = run_flowgraph("wifi_monitor", "--capture=test/d1/a.log")
    for (line,) in (rfprint(*words, "test/d1").lines, piped, shown):
        assert (line["mac"], line["label"], line["verdict"], line["packets"]) == (
            None,
            "d1",
            "genuine",
            100,
        )
    assert rfprint("wifi", "train", "other", "train", "--method=direct").status == 0


def test_a_stored_model_of_several_antennas_answers_as_it_did(tmp_path):
    (tmp_path / "log").write_bytes(WRITERS["intel paired"](1, np.random.default_rng(3)))
    (verdict,) = identify(
        WifiModel.load(ROOT / "tests/fixtures/wifi-antennas-v2.model"), tmp_path / "log"
    )
    assert (verdict.verdict, verdict.details["label"]) == ("genuine", "d1")


@pytest.mark.parametrize("kind", ["intel paired", "atheros", "esp32"])
@pytest.mark.filterwarnings("error")
def test_damage_gives_a_verdict_or_a_message(tmp_path, kind):
    record(tmp_path, kind)
    model, random = train(read_devices(tmp_path / "train")), np.random.default_rng(4)
    whole, outcomes = np.fromfile(tmp_path / "test/d2/a.log", np.uint8), set()
    for _ in range(60):
        damaged = whole[: random.integers(1, len(whole) // random.choice([1, 100]))].copy()
        damaged[random.integers(len(damaged), size=30)] = random.integers(256, size=30)
        damaged.tofile(tmp_path / "log")
        try:
            outcomes |= {verdict.genuine for verdict in identify(model, tmp_path / "log")}
        except InputError:
            outcomes.add("refused")
    assert outcomes == {False, "refused"}


def test_thirty_real_devices_are_named_and_none_passes_as_another(data):
    devices = read_devices(data / "wifi/intel5300/thirty")
    model = train({name: [early] for name, (early, _) in devices.items()})
    verdicts = {name: judged(model, late) for name, (_, late) in devices.items()}
    assert sum(one.details["label"] == name for name, one in verdicts.items()) >= 29
    assert sum(one.genuine for one in verdicts.values()) >= 15
    for name, (_, late) in devices.items():
        assert not judged(model.without(name), late).genuine
        assert judged(model, late, name=name).verdict != "counterfeit"


def test_real_devices_in_a_place_that_was_held_out(data):
    devices, verdicts = read_devices(data / "wifi/intel5300/places"), Counter()
    for place in (f"location{k}.dat" for k in range(1, 11)):
        model = train({n: [e for e in own if place not in e.file] for n, own in devices.items()})
        for name, own in devices.items():
            for verdict in (judged(model, e, name=name) for e in own if place in e.file):
                verdicts[verdict.verdict if verdict.details["label"] == name else "misnamed"] += 1
    assert set(verdicts) == {"genuine", "inconclusive"}
    assert verdicts["genuine"] >= 20
