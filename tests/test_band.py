# SPDX-License-Identifier: GPL-3.0-or-later
"""Readers anywhere in the band, against traffic from `synth`."""

import numpy as np
import pmt
import pytest
from gnuradio import blocks, gr

import rfprint
from helpers import of_type, reads, reasons, receiver_chain, trace
from rfprint import _core
from rfprint.blocks.messages import MessageBlock, unpack
from rfprint.recording import Recording
from rfprint.tags import decode
from synth import Link, as_received, hopping_reader, legal_link, standard_recording

DENSE = legal_link(250e3, 4)


def assert_heard(events, truth):
    """Every read once, in order, at its own time and frequency, and nothing else."""
    epcs = [event for event in events if event["type"] == "epc"]
    assert [event["epc"] for event in epcs] == [one["epc"] for one in truth]
    for event, one in zip(epcs, truth):
        assert event["time_s"] == pytest.approx(one["time_s"], abs=0.5 / one["blf_hz"])
        assert event.get("channel_offset_hz", 0) == pytest.approx(one["offset_hz"], abs=1e3)
    assert of_type(events, "command", "name") == ["Query", "ACK"] * len(truth)
    assert not reasons(events)


def two_readers(rate, first_hz, second_hz, second_level=1.0):
    a, truth_a = hopping_reader(rate, first_hz, 4, DENSE, 1, rise_s=1.5e-6)
    b, truth_b = hopping_reader(rate, second_hz, 4, DENSE, 2, rise_s=1.5e-6)
    samples, late = np.zeros(max(len(a), len(b)) + round(1e-3 * rate), "c8"), round(0.7e-3 * rate)
    samples[: len(a)] += a
    samples[late : late + len(b)] += second_level * b
    truth_b = [one | {"time_s": one["time_s"] + late / rate} for one in truth_b]
    return as_received(samples, rate, DENSE, 28), truth_a, truth_b


@pytest.mark.parametrize(
    "modulation", [{}, {"depth": 0.8}, {"phase_reversal": True}, {"gap_s": 0}, {"gap_s": 5e-3}]
)
def test_a_hopping_reader_is_followed(modulation):
    channels = [7.25e6, -11.75e6, 0.25e6, 0.75e6, -0.25e6, 0, 3.25e6, 12.25e6, -12.25e6]
    samples, truth = hopping_reader(25e6, channels, 2, DENSE, **modulation)
    events = trace(as_received(samples, 25e6, DENSE, 20, image=0.02), 25e6)
    assert_heard(events, truth)
    assert {event.get("reader", 0) for event in events} == {0}


@pytest.mark.parametrize(
    "rate, offset_hz, link",
    [
        (2e6, 100e3, Link()),
        (2e6, -40e3, Link()),
        (2e6, 15e3, Link()),
        (2e6, 1e6 - 5e3, Link()),
        (2.4e6, 250e3, DENSE),
        (1.024e6, -100e3, legal_link(100e3, 2)),
        (8e6, 1e6, legal_link(640e3)),
        (30.72e6, -9e6, legal_link(640e3, 8)),
    ],
)
def test_a_radio_that_is_tuned_beside_the_carrier(rate, offset_hz, link):
    samples, truth = hopping_reader(rate, [offset_hz], 6, link)
    truth = [one | {"offset_hz": offset_hz * (abs(offset_hz) > 20e3)} for one in truth]
    assert_heard(trace(as_received(samples, rate, link, 20), rate), truth)


def test_a_shifted_read_has_its_true_strength():
    samples, _ = hopping_reader(25e6, [250e3, 5e6], 3, DENSE)
    for event in trace(as_received(samples, 25e6, DENSE, 15), 25e6, all=False):
        assert event["rssi_db"] == pytest.approx(-40, abs=1)
        assert event["snr_db"] == pytest.approx(15, abs=1.5)


@pytest.mark.parametrize(
    "first_hz, second_hz, second_level",
    [([2e6], [-3e6], 1), ([2e6, -4e6], [5.125e6, 1e6], 0.5), ([0.6e6], [-1.8e6], 1)],
)
def test_two_readers_are_both_read_and_told_apart(first_hz, second_hz, second_level):
    samples, *truths = two_readers(12.5e6, first_hz, second_hz, second_level)
    events = trace(samples, 12.5e6)
    for reader, truth in enumerate(truths):
        assert_heard([event for event in events if event.get("reader", 0) == reader], truth)


def test_a_steady_interferer_leaves_the_centres_samples_untouched():
    samples, truth = standard_recording(5, 25, rate=8e6)
    samples += (0.03 * np.exp(2j * np.pi * 3 / 8 * np.arange(len(samples)))).astype("c8")
    found = reads(samples, 8e6)
    assert [read["epc"] for read in found] == [one["epc"] for one in truth]
    for read in found:
        assert np.array_equal(read["iq"], samples[read["start_offset"] :][: len(read["iq"])])


@pytest.mark.parametrize("seed", range(3))
def test_results_do_not_depend_on_how_the_stream_is_cut(seed):
    rng = np.random.default_rng(seed)
    samples = two_readers(8e6, [0, 2e6, 0.25e6], [-2e6, -3e6])[0]
    samples[rng.integers(len(samples), size=3)] = np.nan
    whole, pieces = (_core.TraceReceiver(8e6, all=True) for _ in range(2))
    cuts = np.cumsum(rng.geometric(1 / [20, 3000, 50_000][seed], len(samples)))
    lines = b"".join(pieces.push(piece) for piece in np.split(samples, cuts[cuts < len(samples)]))
    expected = whole.push(samples) + whole.flush()
    assert lines + pieces.flush() == expected
    assert expected.count(b'"type": "epc"') >= 12


def test_the_pieces_of_a_long_recording_give_each_read_once(monkeypatch):
    monkeypatch.setattr(decode, "LEAD_S", 5e-3)
    samples, truth = hopping_reader(12.5e6, [2e6, -3e6, 4e6], 3, DENSE)
    recording = Recording.from_array(as_received(samples, 12.5e6, DENSE, 20), 12.5e6)
    step, whole = 100_003, range(len(samples))
    pieces = [decode.Decoding(recording, samples=whole[at : at + step]) for at in whole[::step]]
    assert_heard([event for piece in pieces for event in piece.events(all=True)], truth)


@pytest.mark.parametrize("fused", [False, True])
def test_the_blocks_give_each_read_its_reader_and_frequency(fused):
    samples, *truths = two_readers(12.5e6, [2e6, -4e6], [5e6, 1e6])
    top, found = gr.top_block(), []
    tag = gr.tag_utils.python_to_tag((0, pmt.intern("rx_freq"), pmt.from_double(915e6), pmt.PMT_F))
    first, last = (rfprint.tag_receiver(12.5e6),) * 2 if fused else receiver_chain(top, 12.5e6)
    sink = MessageBlock({"in": lambda message: found.append(unpack(message))})
    top.connect(blocks.vector_source_c(samples, False, 1, [tag]), first)
    top.msg_connect(last, "ok" if fused else "out", sink, "in")
    top.run()
    assert {
        read["epc"]: (read["reader"], read["center_frequency"]) for read in found if "epc" in read
    } == {
        one["epc"]: (reader, 915e6 + one["offset_hz"])
        for reader, truth in enumerate(truths)
        for one in truth
    }
