# SPDX-License-Identifier: GPL-3.0-or-later
import json

import numpy as np
import pmt
import pytest
from gnuradio import blocks, gr

import rfprint
from helpers import receiver_chain, trace, well_placed
from rfprint import _core
from rfprint.blocks.messages import MessageBlock, pdu, unpack
from rfprint.sim.bench import Bench
from synth import Air, standard_recording


def run_chain(samples, *stages, most_items=None, tags=(), fused=True):
    top, sink = gr.top_block(), blocks.message_debug()
    source, receiver = (
        blocks.vector_source_c(samples, False, 1, list(tags)),
        rfprint.tag_receiver(2e6),
    )
    if most_items:
        source.set_max_noutput_items(most_items)
    gate, snr = (receiver, None) if fused else receiver_chain(top, 2e6)
    top.connect(source, gate)
    last = (receiver, "ok") if fused else (snr, "out")
    for stage in stages:
        top.msg_connect(last, (stage, "in"))
        last = stage, "out"
    top.msg_connect(last, (sink, "store"))
    top.run()
    # The stock sink can finish with messages still queued.
    while (waiting := sink.delete_head_nowait(pmt.intern("store"))) is not None:
        yield waiting
    yield from (sink.get_message(k) for k in range(sink.num_messages()))


def through(samples, *stages, payload_key="baseband", **options):
    found = [unpack(message, payload_key) for message in run_chain(samples, *stages, **options)]
    return sorted(found, key=lambda read: read.get("time_s", np.inf))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("most_items", [None, 7, 1000])
def test_the_blocks_give_what_the_command_gives_however_the_stream_is_cut(most_items, fused):
    samples, _ = standard_recording(20, 9)
    expected = [event for event in trace(samples) if event["type"] in ("epc", "rn16")]
    found = through(samples, most_items=most_items, fused=fused)
    assert len(found) == len(expected) >= 38
    for read, event in zip(found, expected):
        assert read[event["type"]] == event[event["type"]]
        for key in ("time_s", "snr_db", "paper_snr_db", "rssi_db", "phase_rad"):
            assert read[key] == pytest.approx(event[key], abs=1e-3)


def test_the_one_block_has_the_keys_of_the_four():
    samples, _ = standard_recording(1, 20)
    assert through(samples)[1].keys() == through(samples, fused=False)[1].keys()


def test_reads_carry_the_radios_channel():
    air = Air()
    air.round()
    tag = gr.tag_utils.python_to_tag(
        (0, pmt.intern("rx_freq"), pmt.from_double(866.3e6), pmt.PMT_F)
    )
    assert [read["center_frequency"] for read in through(air.render(20), tags=[tag])] == [
        866.3e6
    ] * 2


def test_features_are_added_to_epc_replies():
    samples = standard_recording(1, 25)[0]
    (rn16, epc), (_, with_papers) = (through(samples, rfprint.features(n)) for n in (0, 28))
    assert "clock_ppm" not in rn16
    assert all(epc[trait] == pytest.approx(with_papers[trait]) for trait in _core.TRAITS)
    assert epc["clock_ppm"] == pytest.approx(1e6 * np.log(epc["blf_hz"] / 40e3), abs=500)
    assert with_papers["paper_features"].shape == (28,)


@pytest.mark.parametrize("gated", [False, True])
def test_a_recording_goes_through_the_blocks_to_a_verdict(store_path, gated):
    bench, verdicts = Bench(0, visit=11, population="optimistic"), []
    for chip in (bench.stock(1), bench.factory.clone(bench.stock(1))):
        well_placed(bench, chip)
        stages = [rfprint.risk_control(threshold_db=15)] * gated + [
            rfprint.features(),
            rfprint.verifier(str(store_path)),
        ]
        verdicts += [
            json.loads(one["json"].tobytes())["verdict"]
            for one in through(bench.record(0.3), *stages, payload_key="json")
        ]
    assert verdicts == ["genuine", "counterfeit"]


def test_a_clone_is_inspected_however_quickly_the_tags_before_it_were_changed():
    bench = Bench(0, visit=11)
    chips = [*map(bench.stock, range(5)), bench.factory.clone(bench.stock(0))]
    parts = []
    for chip in chips:
        well_placed(bench, chip)
        parts.append(bench.record(0.3))
    sent = through(np.concatenate(parts), rfprint.risk_control(threshold_db=10, reads=8))
    assert sum(one["type"] == "end" for one in sent) == len(chips)


def _broken_pdus(good):
    metadata, vector = pmt.car(good), pmt.cdr(good)

    def changed(key, value):
        return pmt.cons(pmt.dict_add(metadata, pmt.intern(key), pmt.to_pmt(value)), vector)

    yield from (
        pmt.PMT_NIL,
        pmt.PMT_T,
        pmt.intern("x"),
        pmt.cons(pmt.PMT_T, pmt.PMT_T),
        pdu({}),
        pdu({"type": "epc"}),
    )
    yield pmt.cons(metadata, pmt.make_u8vector(9, 1))
    yield from (changed("sample_rate", value) for value in (float("nan"), -1.0, "fast"))
    yield changed("miller", 3)


@pytest.mark.parametrize("name", ["iq_demod", "cluster_decoder", "snr_estimator", "features"])
def test_malformed_pdus_are_dropped_and_the_block_goes_on(name):
    good = next(m for m in run_chain(standard_recording(1, 20)[0]) if unpack(m)["type"] == "epc")
    if name == "iq_demod":
        good = pmt.cons(pmt.car(good), pmt.dict_ref(pmt.car(good), pmt.intern("iq"), pmt.PMT_NIL))
    top, block, passed = gr.top_block(), getattr(rfprint, name)(), []
    sink = MessageBlock({"in": lambda message: passed.append(unpack(message))})
    top.msg_connect(block, "ok" if name == "cluster_decoder" else "out", sink, "in")
    for message in (*_broken_pdus(good), good):
        block.to_basic_block()._post(pmt.intern("in"), message)
    block.to_basic_block()._post(
        pmt.intern("system"), pmt.cons(pmt.intern("done"), pmt.from_long(1))
    )
    top.run()
    assert (len(passed), sink.dropped) == (1, 0)
