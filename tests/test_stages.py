# SPDX-License-Identifier: GPL-3.0-or-later
"""What passes between the four receiving blocks, and to whoever listens to them."""

import threading

import numpy as np
import pmt
import pytest
from gnuradio import blocks, gr

import rfprint
from helpers import reads
from rfprint.blocks.messages import TEXT_KEYS, MessageBlock, pack, unpack
from synth import standard_recording

STAMPS = {"host_time_s", "newest_sample_s"}


class Chain:
    """The four blocks, with a block of the user's after any of the first three."""

    def __init__(self, samples, edit=None, after=None):
        self.top, self.sinks = gr.top_block(), []
        self.stages = [
            (rfprint.gate(2e6), "out"),
            (rfprint.iq_demod(), "out"),
            (rfprint.cluster_decoder(), "ok"),
            (rfprint.snr_estimator(), "out"),
        ]
        self.source = blocks.vector_source_c(samples)
        self.top.connect(self.source, self.stages[0][0])
        self._editor = MessageBlock(
            {"in": lambda pdu: self._editor.send("out", edit(pdu))}, ["out"]
        )
        for number, (output, (block, _)) in enumerate(zip(self.stages, self.stages[1:])):
            if number == after:
                self.top.msg_connect(output, (self._editor, "in"))
                output = self._editor, "out"
            self.top.msg_connect(output, (block, "in"))

    def listen(self, *outputs, keep=unpack):
        """A list that fills as the flowgraph runs."""
        found = []
        sink = MessageBlock({"in": lambda pdu: found.append(keep(pdu))}, senders=len(outputs))
        self.sinks.append(sink)
        for output in outputs:
            self.top.msg_connect(output, (sink, "in"))
        return found


def assert_same(found, expected):
    assert len(found) == len(expected) > 0
    for one, other in zip(found, expected):
        assert one.keys() - STAMPS == other.keys()
        for key, value in other.items():
            if isinstance(value, str):
                assert one[key] == value
            else:  # the last digit of a time depends on where the stream was cut
                np.testing.assert_allclose(1 * one[key], 1 * value, 1e-6, 1e-9, err_msg=key)


def decoded(samples):
    found = [read for read in reads(samples, all=True) if read["type"] in ("epc", "rn16")]
    return [{key: read[key] for key in read.keys() - {"command_crc_ok"}} for read in found]


def test_every_key_is_readable_by_pmts_own_calls():
    samples, _ = standard_recording(100, 7)

    def plainly(pdu):
        keys = pmt.to_python(pmt.car(pdu))
        assert keys["snr_db"] == pmt.to_double(
            pmt.dict_ref(pmt.car(pdu), pmt.intern("snr_db"), pmt.PMT_NIL)
        )
        texts = {key: bytes(keys[key]).decode() for key in TEXT_KEYS & keys.keys()}
        return keys | texts | {"baseband": pmt.to_python(pmt.cdr(pdu))}

    chain = Chain(samples)
    found = chain.listen(chain.stages[3], keep=plainly)
    chain.top.run()
    assert_same(found, decoded(samples))


@pytest.mark.parametrize("after", range(3))
def test_a_users_block_between_two_stages_has_its_key_passed_on(after):
    samples, _ = standard_recording(20, 9)
    chain = Chain(
        samples, lambda pdu: pmt.cons(pack({"antenna": 3}, pmt.car(pdu)), pmt.cdr(pdu)), after
    )
    found = chain.listen(chain.stages[3])
    chain.top.run()
    assert_same(found, [read | {"antenna": 3} for read in decoded(samples)])


def test_the_later_stages_obey_what_a_user_has_changed():
    samples, _ = standard_recording(5, 20)

    def doubled(pdu):
        level = unpack(pdu)["carrier_level"]
        return pmt.cons(pack({"carrier_level": 2 * level}, pmt.car(pdu)), pmt.cdr(pdu))

    chain = Chain(samples, doubled, after=1)
    found = chain.listen(chain.stages[3])
    chain.top.run()
    assert [read["rssi_db"] for read in found] == pytest.approx(
        [read["rssi_db"] + 6.02 for read in decoded(samples)], abs=0.01
    )


def test_each_stage_can_be_tapped_and_can_feed_two_blocks():
    samples, _ = standard_recording(20, 20)
    chain, magnitude = Chain(samples), rfprint.iq_demod(magnitude=True)
    chain.top.msg_connect(chain.stages[0], (magnitude, "in"))
    gated, projected, parsed, measured = (chain.listen(stage) for stage in chain.stages)
    envelopes = chain.listen((magnitude, "out"))
    chain.top.run()
    assert_same(measured, decoded(samples))
    assert len(gated) == len(projected) == len(envelopes) == len(parsed) + 1
    assert gated[1].keys() < projected[1].keys() < parsed[0].keys() < measured[0].keys()
    for window, coherent, envelope in list(zip(gated, projected, envelopes))[1:]:
        np.testing.assert_equal(window["baseband"], coherent["iq"])
        np.testing.assert_equal(window["baseband"], envelope["iq"])
        assert envelope["off_axis_power"] == 0 < coherent["off_axis_power"]
        assert not np.array_equal(envelope["baseband"], coherent["baseband"])


def test_reads_and_failures_arrive_in_the_order_of_the_air():
    chain = Chain(standard_recording(60, 5)[0])
    found = chain.listen(chain.stages[3], (chain.stages[2][0], "fail"))
    chain.top.run()
    assert {read["type"] for read in found} == {"epc", "rn16", "failure"}
    offsets = [read["start_offset"] for read in found]
    assert offsets == sorted(offsets)
    assert len(offsets) == 120


def entry_of(key):
    return lambda pdu: pmt.assq(pmt.intern(key), pmt.car(pdu))


@pytest.mark.parametrize(
    "part",
    [
        lambda pdu: pdu,
        pmt.car,
        lambda pdu: pmt.nthcdr(30, pmt.car(pdu)),
        entry_of("time_s"),
        lambda pdu: pmt.cdr(entry_of("bits")(pdu)),
    ],
    ids=["all", "dict", "tail", "entry", "vector"],
)
def test_no_part_of_a_pdu_changes_while_someone_holds_it(part):
    """Every third is held, and the stream comes in small pieces, so that the rest are reused."""
    chain, seen = Chain(standard_recording(150, 20)[0]), []

    def hold(pdu):
        seen.append(None)
        return (part(pdu), pmt.serialize_str(part(pdu))) if len(seen) % 3 == 0 else None

    found = chain.listen(chain.stages[3], keep=hold)
    chain.source.set_max_noutput_items(4096)
    chain.top.run()
    held = [one for one in found if one]
    assert len(held) == 100
    assert all(pmt.serialize_str(one) == was for one, was in held)


def test_a_listener_can_join_while_a_slow_one_holds_the_stream_back():
    samples, _ = standard_recording(600, 20)
    chain, behind = Chain(samples), threading.Event()

    def slowly(pdu):
        queue = chain.sinks[0].to_basic_block()
        while not behind.is_set() and queue.nmsgs(pmt.intern("in")) <= 256:
            behind.wait(0.001)
        behind.set()
        return unpack(pdu)["start_offset"]

    offsets = chain.listen(chain.stages[3], keep=slowly)
    chain.top.start()
    assert behind.wait(30)
    chain.top.lock()
    late = chain.listen(chain.stages[1])
    chain.top.unlock()
    chain.top.wait()
    # GNU Radio aligns its buffers again at an unlock, which can empty a full one of 20 rounds.
    assert 1150 <= len(offsets) <= 1200
    assert offsets == sorted(set(offsets))
    assert late[-1]["start_offset"] == offsets[-1]
