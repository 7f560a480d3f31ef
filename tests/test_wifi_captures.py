# SPDX-License-Identifier: GPL-3.0-or-later
"""Captures are written by dpkt here, so that our reader is checked against another's writer."""

import struct
import zlib

import csiread
import dpkt
import numpy as np
import pytest

from rfprint import InputError
from rfprint.wifi import Nexmon, skews_in
from rfprint.wifi.csi import SUBCARRIERS
from rfprint.wifi.sources import PacketCapture

BSSID = bytes.fromhex("02000000000a")


def write(path, link, packets, writer=dpkt.pcap.Writer):
    with path.open("wb") as file:
        out = writer(file, linktype=link)
        for time_s, data in packets:
            out.writepkt(data, 1.7e9 + time_s)
    return path


def beacon(sent_us, tsft_us=None, flags=0x10, spoil=False):
    frame = b"\x80\0\0\0" + b"\xff" * 6 + 2 * BSSID + struct.pack("<2xQ4x", int(sent_us))
    if tsft_us is None:
        return frame
    radiotap = struct.pack("<2xHII4xQB", 25, 0x80000003, 0, int(tsft_us), flags)
    return radiotap + frame + struct.pack("<I", zlib.crc32(frame) ^ spoil)


def clocks(seed, ppm, count=300):
    random = np.random.default_rng(seed)
    true_us = 102400 * np.arange(count) + random.exponential(500, count)
    return random, 5e10 + true_us * (1 + ppm / 1e6), 7e8 + true_us + random.normal(0, 1, count)


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
def test_skew_by_tsft_and_by_the_hosts_clock(tmp_path, writer):
    random, sent_us, arrived_us = clocks(0, 17.5)
    host_s = (arrived_us + random.exponential(100, len(sent_us))) / 1e6
    write(tmp_path / "a", 127, zip(host_s, map(beacon, sent_us, arrived_us)), writer)
    write(tmp_path / "b", 105, zip(host_s, map(beacon, sent_us)), writer)
    (by_tsft,), (by_host,) = skews_in(tmp_path / "a"), skews_in(tmp_path / "b")
    assert (by_tsft.clock, by_host.clock, by_host.beacons) == ("tsft", "host", 300)
    assert by_tsft.skew_ppm == pytest.approx(17.5, abs=0.03)
    assert by_host.skew_ppm == by_host.linear_program_ppm == pytest.approx(17.5, abs=0.2)


@pytest.mark.parametrize("seed", range(20))
def test_skew_survives_jumps_and_bad_frames_within_its_error_bar(tmp_path, seed):
    random, sent_us, arrived_us = clocks(seed, ppm := 10.0 * (seed - 10))
    sent_us[random.integers(20, 140) :] -= random.choice([4e10, 500, -80])
    arrived_us[random.integers(160, 280) :] += random.choice([-6e8, 3e4])
    sent_us[random.integers(300, size=5)] += 1e5
    frames = [beacon(*times) for times in zip(sent_us, arrived_us)]
    frames += [beacon(1, 1, 0x50), beacon(1, 1, spoil=True)]
    (skew,) = skews_in(write(tmp_path / "a", 127, enumerate(frames)))
    assert (skew.beacons, skew.jumps >= 2) == (300, True)
    assert abs(skew.skew_ppm - ppm) < 4 * skew.error_ppm < 0.4


def test_the_linear_program_is_scipys(tmp_path):
    from scipy.optimize import linprog

    from rfprint.wifi.skew import linear_program

    random, time_s = np.random.default_rng(0), np.linspace(-5, 5, 50)
    offset = 12 * time_s - random.exponential(30, 50)
    best = linprog([0, 1], -np.c_[time_s, np.ones(50)], -offset, bounds=(None, None))
    assert linear_program(time_s, offset, np.zeros(50, int)) == pytest.approx(best.x[0], abs=1e-3)


def test_real_beacons(rfprint, data):
    lines = rfprint("wifi", "skew", data / "wifi/beacons/five-aps.pcap", "--json").lines
    found = {line["bssid"][-2:]: line["skew_ppm"] for line in lines}
    stated = {"01": 3.98, "03": -0.14, "04": 1.48, "05": -2.27, "0a": 1.70, "06": 13.03}
    assert {key: found[key] for key in stated} == pytest.approx(stated, abs=0.15)
    bad = skews_in(data / "wifi/beacons/bad-host-clock.pcap")
    assert {skew.skew_ppm for skew in bad} == {None}


def nexmon_packet(mac, values, channel=0x1006, chip=0x65, stream=0):
    payload = (
        b"\x11\x11\xc0\x08" + bytes(5) + bytes([mac]) + struct.pack("<2x3H", stream, channel, chip)
    )
    udp = dpkt.udp.UDP(sport=5500, dport=5500, data=payload + values.astype("<i2").tobytes())
    return bytes(dpkt.ethernet.Ethernet(data=dpkt.ip.IP(p=17, data=udp)))


@pytest.mark.parametrize(
    ("channel", "count", "centre"), [(0x1006, 64, 0), (0xD926, 128, 32), (0xE12A, 256, -32)]
)
def test_the_primary_channel_of_each_sender_is_read(tmp_path, channel, count, centre):
    values = np.c_[np.fft.fftfreq(count, 1 / count), np.ones(count)]
    packets = [nexmon_packet(k % 2, values * [1, k], channel, stream=8 * (k > 5)) for k in range(9)]
    path = write(tmp_path / "a", 1, enumerate([*packets, bytes(60)]), dpkt.pcapng.Writer)
    batches = list(PacketCapture(path).batches())
    assert [(one.mac[-2:], len(one.csi)) for one in batches] == [("00", 3), ("01", 3)]
    np.testing.assert_array_equal(batches[0].csi, SUBCARRIERS + centre + np.c_[[0, 2j, 4j]])


@pytest.mark.parametrize(
    ("chip", "packets"), [("4339", 950), ("43455c0", 566), ("4358", 1), ("4366c0", 293)]
)
def test_the_four_chips(data, chip, packets):
    batches = list(PacketCapture(data / f"wifi/nexmon-chips/example_{chip}.pcap").batches())
    csi = np.concatenate([batch.csi for batch in batches])
    assert (len(csi), batches[0].receiver.split()[0]) == (packets, f"bcm{chip}")
    # Wrongly unpacked, or from an empty part of the band, neighbours would be unrelated.
    steps = np.abs((csi[:, 1:] * csi[:, :-1].conj()).sum(axis=1)) / (np.abs(csi) ** 2).sum(axis=1)
    assert np.median(steps) > 0.8


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
def test_a_cut_file_keeps_its_whole_packets(tmp_path, writer):
    path = write(tmp_path / "a", 1, enumerate([nexmon_packet(1, np.ones(128))] * 5), writer)
    whole = path.read_bytes()
    for cut in (1, 100, 320):
        path.write_bytes(whole[:-cut])
        assert [len(batch.csi) for batch in PacketCapture(path).batches()] == [4]


VALUES = np.c_[np.fft.fftfreq(64, 1 / 64), np.ones(64)].astype("<i2").tobytes()
SENDER, OTHER, SETTINGS = (
    bytes([2, 0, 0, 0, 0, 1]),
    bytes([2, 0, 0, 0, 0, 9]),
    b"\0\0\x24\xd0\x65\0",
)
USUAL = b"\x11\x11\xd0\x88" + SENDER + bytes(2) + SETTINGS


def with_header(path, header, after=b""):
    udp = dpkt.udp.UDP(dport=5500, ulen=8 + len(header + VALUES), data=header + VALUES)
    frame = bytes(dpkt.ethernet.Ethernet(data=dpkt.ip.IP(p=17, data=udp)))
    return write(path, 1, [(0, frame + after)] * 3)


@pytest.mark.parametrize(
    ("header", "after", "receiver"),
    [
        (USUAL, b"", "43455c0 core 0, 20 MHz at 5 GHz"),
        (USUAL, b"\1\2\3\4", "43455c0 core 0, 20 MHz at 5 GHz"),
        (USUAL[:16] + b"\xdc\xa6", b"", "43455c0 core 0, 20 MHz at 5 GHz"),
        (USUAL + bytes(range(52)), b"", "43455c0 core 0, 20 MHz at 5 GHz"),
        (
            b"\x11" * 4 + OTHER + SENDER + OTHER + bytes(16) + SETTINGS,
            b"",
            "43455c0 core 0, 20 MHz at 5 GHz",
        ),
        (b"\x11" * 4 + SENDER + b"\0\0\x13\x02", b"", "43455c0 core 0, 20 MHz"),
    ],
)
def test_each_of_nexmons_headers(tmp_path, header, after, receiver):
    nexmon = Nexmon("43455c0", 20) if len(header) == 14 else None
    (batch,) = PacketCapture(with_header(tmp_path / "a", header, after), nexmon).batches()
    assert (batch.mac, batch.receiver) == ("02:00:00:00:00:01", f"bcm{receiver}")
    np.testing.assert_array_equal(batch.csi, [SUBCARRIERS + 1j] * 3)


@pytest.mark.parametrize(("code", "chip"), [(b"\x03\0", "4358"), (b"\x34\xe8", "4366c0")])
def test_other_firmwares_codes_for_a_chip(tmp_path, code, chip):
    (batch,) = PacketCapture(with_header(tmp_path / "a", USUAL[:16] + code)).batches()
    assert batch.receiver.startswith(f"bcm{chip} ")


@pytest.mark.parametrize(
    ("header", "nexmon", "cause"),
    [
        (USUAL + b"\1" * 4, None, "header of 22 bytes"),
        (USUAL + b"\1" * 12, None, "header of 30 bytes"),
        (USUAL + b"\0" * 26, None, "no layout that is known"),  # as long as a fork's, but unlike it
        (USUAL[:14], None, "give --chip"),
        (USUAL, Nexmon("4358"), "--chip says 4358"),
        (USUAL, Nexmon(None, 40), "not --bandwidth 40"),
    ],
)
def test_a_header_that_is_not_known_is_never_guessed_at(tmp_path, header, nexmon, cause):
    with pytest.raises(InputError, match=cause):
        list(PacketCapture(with_header(tmp_path / "a", header), nexmon).batches())


def test_a_last_subcarrier_of_zero_is_no_trailer(tmp_path):
    values = np.r_[np.ones(126), 0, 0]
    (batch,) = PacketCapture(write(tmp_path / "a", 1, [(0, nexmon_packet(1, values))])).batches()
    np.testing.assert_array_equal(batch.csi[0], (1 + 1j) * (SUBCARRIERS != -1))


def test_a_real_file_is_read_as_csiread_reads_it(data):
    path = data / "wifi/nexmon-chips/example_43455c0.pcap"
    theirs = csiread.Nexmon(str(path), "43455c0", 80, if_report=False)
    theirs.read()
    ours = np.concatenate([batch.csi for batch in PacketCapture(path).batches()])
    np.testing.assert_array_equal(ours, theirs.csi[:, SUBCARRIERS - 96])


def test_other_captures_are_named(tmp_path):
    path = write(tmp_path / "a", 1, [(0, nexmon_packet(1, np.ones(128), chip=0x77))])
    with pytest.raises(InputError, match="no beacons: it holds 1 Nexmon CSI"):
        skews_in(path)
    with pytest.raises(InputError, match="give --chip"):
        list(PacketCapture(path).batches())
    assert len(list(PacketCapture(path, Nexmon("4339")).batches())) == 1
    with pytest.raises(InputError, match="too short for 80 MHz"):
        list(PacketCapture(write(path, 1, [(0, nexmon_packet(1, np.ones(128), 0xE02A))])).batches())
    with pytest.raises(InputError, match="1 other Bluetooth"):
        skews_in(write(path, 251, [(0, bytes(30))]))
    path.write_bytes(b"\x1f\x8b" + bytes(50))
    with pytest.raises(InputError, match="gzip"):
        skews_in(path)


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
@pytest.mark.filterwarnings("error")
def test_damage_gives_a_result_or_a_message(tmp_path, writer):
    random, sent_us, arrived_us = clocks(0, 3, 14)
    samples = [
        write(
            tmp_path / "a", 127, enumerate(beacon(*t, 0) for t in zip(sent_us, arrived_us)), writer
        ),
        write(tmp_path / "b", 1, enumerate([nexmon_packet(1, np.ones(128))] * 3), writer),
    ]
    outcomes = set()
    for whole in [np.fromfile(path, np.uint8) for path in samples] * 200:
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=12)] = random.integers(256, size=12)
        damaged.tofile(tmp_path / "c")
        try:
            list(PacketCapture(tmp_path / "c").batches())
            outcomes.add(all(abs(one.skew_ppm or 0) <= 200 for one in skews_in(tmp_path / "c")))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
