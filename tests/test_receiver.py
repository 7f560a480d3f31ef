# SPDX-License-Identifier: GPL-3.0-or-later
"""The receiver against traffic from `synth`, which shares no code with it."""

import numpy as np
import pytest
from scipy import signal

import traffic
from helpers import of_type, reads, reasons, trace
from rfprint import _core
from synth import (
    EPC,
    Air,
    Link,
    bits_of,
    epc_reply,
    hex_bits,
    legal_link,
    standard_recording,
    with_crc5,
    with_crc16,
)


def rounds(air, count=10, **tag):
    for _ in range(count):
        air.round(air.rng.bytes(12).hex().upper(), **tag)
    return air


def assert_all_read(air, samples):
    events = trace(samples, air.rate)
    assert of_type(events, "epc", "epc") == [truth["epc"] for truth in air.truth]
    assert of_type(events, "rn16", "rn16") == [truth["rn16"] for truth in air.truth]
    return [event for event in events if event["type"] == "epc"]


def test_the_generator_matches_published_crcs():
    assert with_crc16(hex_bits("100011223344")).endswith(hex_bits("3658"))  # a real tag's memory
    assert with_crc5("1" + "0" * 16).endswith("10000")  # a recorded Query


@pytest.mark.parametrize("pilot", [False, True])
@pytest.mark.parametrize("miller", [1, 2, 4, 8])
@pytest.mark.parametrize(
    "blf, rate, tolerance",
    [
        (40e3, 2e6, 0.04),
        (100e3, 1e6, 0.07),
        (250e3, 2e6, 0.12),
        (400e3, 4e6, 0.22),
        (640e3, 4e6, 0.15),
    ],
)
def test_every_link_at_the_ends_of_its_tolerance(blf, rate, tolerance, miller, pilot):
    air = Air(rate, legal_link(blf, miller, pilot))
    for clock in (-tolerance, tolerance):
        for drift in (-0.025, 0.025):
            rounds(air, 1, clock=clock, drift=drift, t2=4)
    for event, truth in zip(assert_all_read(air, air.render(20)), air.truth):
        assert event["blf_hz"] == pytest.approx(truth["blf_hz"], rel=2e-3)
        assert event["time_s"] == pytest.approx(truth["time_s"], abs=(1 + miller / 2) / blf)
        assert event["miller"] == miller


@pytest.mark.parametrize("tag", [{"clock": -0.22}, {"clock": 0.22}, {"delay": 400e-6}])
def test_a_tag_outside_the_limits_of_its_link(tag):
    air = rounds(Air(), **tag)
    assert_all_read(air, air.render(18))


@pytest.mark.parametrize(
    "tari, one, pulse",
    [
        (6.25e-6, 1.5, 0.32),
        (6.25e-6, 2, 0.525),
        (12.5e-6, 1.75, 0.4),
        (25e-6, 1.5, 0.265),
        (25e-6, 2, 0.525),
    ],
)
def test_every_shape_of_command(tari, one, pulse):
    air = rounds(Air(link=Link(8 / (2.5 * tari * (1 + one)), 1, False, tari, one, pulse)))
    assert_all_read(air, air.render(18))


@pytest.mark.parametrize("words", [0, 1, 6, 8, 31])
def test_every_length_of_epc(words):
    air = Air()
    air.round(air.rng.bytes(2 * words).hex().upper())
    assert_all_read(air, air.render(15))


@pytest.mark.parametrize("xpc", ["0080", "8001ABCD"])
def test_xpc_words_are_not_part_of_the_epc(xpc):
    air = Air()
    air.round(xpc=xpc)
    assert assert_all_read(air, air.render(15))[0]["xpc"] == xpc


def _wander(samples, rng):
    noise = signal.lfilter(*signal.butter(2, 1e-3), rng.standard_normal((2, len(samples))))
    return samples * (1 + 0.01 * (noise[0] + 1j * noise[1]) / noise.std())


def _spikes(samples, rng):
    for at in rng.integers(0, len(samples), len(samples) // 4000):
        samples[at : at + 5] += 0.25 * np.exp(6j * rng.random())
    return samples


def _not_finite(samples, rng):
    samples[np.arange(4000, len(samples), 13_001)] = np.nan
    samples[100] = np.inf
    return samples


IMPAIRMENTS = {
    "tiny": lambda x, _: x * 1e-12,
    "huge": lambda x, _: x * 1e12,
    "8 bits": lambda x, _: np.round(x * 100),
    "filtered": lambda x, _: signal.lfilter(*signal.butter(2, 0.2), x),
    "wander": _wander,
    "spikes": _spikes,
    "not finite": _not_finite,
}


@pytest.mark.parametrize("name", IMPAIRMENTS)
def test_impairments(name):
    air = rounds(Air(seed=2), clock=0.03)
    epcs = of_type(trace(IMPAIRMENTS[name](air.render(15), air.rng)), "epc", "epc")
    assert epcs == [truth["epc"] for truth in air.truth]


@pytest.mark.parametrize("offset_hz", [-9000, 40, 3000])
def test_a_listener_with_its_own_oscillator_and_dc_offset(offset_hz):
    air = rounds(Air())
    samples = air.render(12, offset_hz=offset_hz)
    assert_all_read(air, samples + 0.02 + 0.01 * samples.conj())


@pytest.mark.parametrize("modulation", [{"depth": 0.25}, {"depth": 0.8}, {"phase_reversal": True}])
def test_shallow_and_phase_reversal_ask(modulation):
    air = rounds(Air(**modulation))
    assert_all_read(air, air.render(12))


@pytest.mark.parametrize("channel", [0.02, -0.02, 0.5, -0.6])
def test_magnitude_traces_of_weak_and_strong_tags(channel):
    air = rounds(Air(), channel=channel)
    assert_all_read(air, np.abs(air.render(14)))


def test_the_magnitude_has_a_null_that_the_projection_has_not():
    samples = rounds(Air(), channel=0.02j).render(20)
    assert len(trace(samples, all=False)) == 10
    assert trace(samples, all=False, magnitude=True) == []


@pytest.mark.parametrize(
    "miller, pilot", [(1, False), (1, True), (2, True), (4, False), (8, False)]
)
@pytest.mark.parametrize("blf, rate", [(40e3, 2e6), (320e3, 4e6)])
def test_the_link_is_inferred_without_a_query(blf, rate, miller, pilot):
    air = rounds(Air(rate, legal_link(blf, miller, pilot)), 2, query=False, clock=0.02)
    samples = air.render(18)
    assert_all_read(air, samples)
    after_the_ack = samples[int((air.truth[0]["time_s"] - 8 / blf) * rate) :]
    assert of_type(trace(after_the_ack, rate), "epc", "epc")[0] == air.truth[0]["epc"]


def test_the_trace_names_every_command_and_reads_its_reply():
    handle, word, pointer = hex_bits("BEEF"), hex_bits("1234"), "10000001" + "00000010"
    done = with_crc16("0" + handle)
    script = [
        ("Select", with_crc16("1010" + "10000001" + "00100000" + "00000100" + "1010" + "0"), None),
        ("Query", Link().query(2), word),
        ("QueryRep", "0000", word),
        ("QueryAdjust", "100100110", word),
        ("NAK", "11000000", None),
        ("ACK", "01" + word, epc_reply(EPC)),
        ("Req_RN", with_crc16(hex_bits("C1") + word), with_crc16(handle)),
        ("Access", with_crc16(hex_bits("C6") + word + handle), with_crc16(handle)),
        (
            "Read",
            with_crc16(hex_bits("C2") + "10" + pointer + bits_of(2, 8) + handle),
            with_crc16("0" + 2 * word + handle),
        ),
        (
            "Read",
            with_crc16(hex_bits("C2") + "10" + "0" * 16 + handle),
            with_crc16("0" + 5 * word + handle),
        ),
        (
            "Read",
            with_crc16(hex_bits("C2") + "10" + pointer + bits_of(9, 8) + handle),
            with_crc16("1" + bits_of(3, 8) + handle),
        ),
        ("Kill", with_crc16(hex_bits("C4") + word + "000" + handle), with_crc16(handle)),
        ("Write", with_crc16(hex_bits("C3") + "11" + "0" * 8 + word + handle), done),
        (
            "BlockWrite",
            with_crc16(hex_bits("C7") + "11" + pointer + bits_of(2, 8) + 2 * word + handle),
            done,
        ),
        (
            "Lock",
            with_crc16(hex_bits("C5") + "10" * 10 + handle),
            with_crc16("1" + bits_of(4, 8) + handle),
        ),
        ("Kill", with_crc16(hex_bits("C4") + word + "000" + handle), done),
    ]
    air = Air()
    for number, (_, command, reply) in enumerate(script):
        air.command(command)
        if reply:
            air.reply(
                reply,
                clock=0.01,
                **({"delay": (number - 11) * 4e-3, "pilot": True} if number > 11 else {}),
            )
    events = trace(air.render(18))
    assert of_type(events, "command", "name") == [name for name, _, _ in script]
    assert of_type(events, "command", "bits") == [bits for _, bits, _ in script]
    assert of_type(events, "reply", "bits") == [reply for _, _, reply in script[6:]]
    assert set(of_type(events, "reply", "handle")) == {"BEEF"}
    assert [e.get("data") or e.get("error_code") for e in events if e.get("after") == "Read"] == [
        "1234" * 2,
        "1234" * 5,
        "03",
    ]
    assert not reasons(events)


def _bad_crc(air):
    air.round()
    traffic.bad_crc(air)


@pytest.mark.parametrize(
    "script, reason",
    [
        (traffic.no_reply, "no reply"),
        (traffic.collision, "collision"),
        (traffic.late_ack, "late ACK"),
        (_bad_crc, "bad CRC"),
        (traffic.no_carrier, "no carrier"),
    ],
)
def test_each_failure_has_its_reason_and_the_next_round_is_read(script, reason):
    air = Air()
    script(air)
    air.round()
    events = trace(air.render(20))
    assert reasons(events) == {reason: 1}
    assert events[-1]["epc"] == EPC


def test_clipping_is_named():
    samples = rounds(Air(), 3).render(20, leak=3 + 3j)
    assert reasons(trace(np.clip(samples.view("f4"), -1, 1).view("c8"))) == {"clipping": 6}


def test_dropped_samples_cost_one_read():
    air = rounds(Air(), 5)
    at = int(air.truth[2]["time_s"] * air.rate) + 3000
    epcs = of_type(trace(np.delete(air.render(20), np.s_[at : at + 364])), "epc", "epc")
    assert epcs == [truth["epc"] for k, truth in enumerate(air.truth) if k != 2]


@pytest.mark.parametrize(
    "colour", [lambda x, _: x, lambda x, _: np.abs(x), IMPAIRMENTS["filtered"], _wander, _spikes]
)
def test_noise_is_never_a_reply(colour):
    air = Air(seed=5)
    for _ in range(300):
        traffic.no_reply(air)
        air.command("01" + "0" * 16)
        air.wait(1.6e-3)
    assert {event["type"] for event in trace(colour(air.render(8), air.rng))} == {
        "command",
        "failure",
    }


@pytest.mark.parametrize("carrier, reason", [(0, "no carrier"), (30, "no Gen2 commands")])
def test_a_recording_without_gen2_says_so(carrier, reason):
    noise = np.random.default_rng(0).standard_normal(2_000_000, dtype="f4").view("c8")
    assert trace(noise + carrier) == [{"type": "failure", "reason": reason, "time_s": 0}]


def test_nine_in_ten_are_read_at_6_db_and_repairs_are_marked():
    samples, truth = standard_recording(400, 6.0, seed=11)
    events = trace(samples, all=False)
    assert {event["epc"] for event in events} <= {one["epc"] for one in truth}
    assert len(events) >= 360
    assert 40 < sum(event["repaired"] for event in events) < 200


@pytest.mark.parametrize("ebn0_db", [6, 12, 25, 40])
def test_snr_rssi_and_phase(ebn0_db):
    air = rounds(Air(seed=ebn0_db), 40)
    truth = {one["epc"]: one["channel"] * 3j for one in air.truth}
    events = trace(air.render(ebn0_db, leak=3j), all=False)
    assert len(events) >= 34
    for event in events:
        assert event["snr_db"] == pytest.approx(ebn0_db, abs=1)
        assert event["rssi_db"] == pytest.approx(20 * np.log10(0.03), abs=1)
        assert abs(np.angle(np.exp(1j * event["phase_rad"]) / truth[event["epc"]])) < 0.35


def test_the_papers_snr_is_fooled_by_noise_and_right_when_strong():
    noise = np.random.default_rng(0).standard_normal(100_000)
    assert _core.paper_snr_db(noise) == pytest.approx(5.5, abs=0.2)
    square_wave = np.tile([1.0, -1.0], 50_000)
    assert _core.paper_snr_db(square_wave + 0.1 * noise) == pytest.approx(
        10 * np.log10(0.5 / 0.05**2), abs=0.1
    )


@pytest.mark.parametrize("seed", range(6))
def test_results_do_not_depend_on_how_the_stream_is_cut(seed):
    rng = np.random.default_rng(seed)
    air = Air(rng.choice([8e5, 2e6, 5e6]), seed=seed)
    for script in rng.permutation(
        [traffic.no_reply, traffic.collision, traffic.late_ack, traffic.no_carrier]
        + [Air.round] * 4
    ):
        script(air)
    samples = _not_finite(air.render(9), rng)
    whole, pieces = (_core.TraceReceiver(air.rate, all=True) for _ in range(2))
    cuts = np.cumsum(rng.geometric(1 / rng.choice([2, 50, 3000]), len(samples)))
    lines = (
        b"".join(pieces.push(piece) for piece in np.split(samples, cuts[cuts < len(samples)]))
        + pieces.flush()
    )
    assert lines == whole.push(samples) + whole.flush()
    assert lines.count(b'"type": "epc"') >= 3


def test_traits_measure_what_was_sent_whatever_the_gain_and_phase():
    air = rounds(Air(), 30, clock=0.012, drift=0.004, delay=250e-6 / 1.012 + 1.5e-6)
    for leak in (1, -40j):
        traits = [
            _core.measure_traits(read, read["baseband"]) for read in reads(air.render(28, leak))
        ]
        mean = {key: np.mean([one[key] for one in traits]) for key in traits[0]}
        assert mean["clock_ppm"] == pytest.approx(1e6 * np.log(1.012), abs=40)
        assert mean["drift_ppm"] == pytest.approx(4000, abs=150)
        assert mean["delay_us"] == pytest.approx(1.5, abs=0.1)
        assert mean["asymmetry_ns"] == pytest.approx(0, abs=15)


@pytest.mark.parametrize("bits", ["128", "256"])
def test_narrower_vectors_read_the_same(rfprint, tmp_path, monkeypatch, bits):
    """Each width has code of its own, and a processor runs only its widest unless told."""
    samples = np.concatenate(
        [
            standard_recording(30, ebn0_db, 3, drift=0.02, link=link)[0]
            for ebn0_db, link in ((20, Link()), (8, Link()), (11, legal_link(250e3, 4)))
        ]
    )
    samples.tofile(tmp_path / "mixed.cf32")
    expected = trace(samples, all=False)
    monkeypatch.setenv("RFPRINT_VECTOR_BITS", bits)
    found = rfprint("decode", "mixed.cf32", "--rate", "2e6", "--json").lines
    assert len(found) == len(expected) >= 88
    for event, other in zip(found, expected):
        assert event == pytest.approx(other, rel=1e-5, abs=0.02)
