# SPDX-License-Identifier: GPL-3.0-or-later
"""Tags that answer in one slot."""

import numpy as np
import pmt
import pytest
from gnuradio import blocks, gr

import rfprint
from helpers import reads, trace
from rfprint.blocks.messages import MessageBlock
from synth import EPC, Air, bits_of, epc_reply, legal_link


def collide(air, tags):
    """One slot, with tags of any phase whose strengths differ by up to 6 dB."""
    air.command(air.link.query(4))
    sent = air.rng.choice(1 << 16, tags, replace=False)
    for rn16 in sent:
        channel = air.rng.uniform(0.014, 0.028) * np.exp(2j * np.pi * air.rng.random())
        air.reply(bits_of(rn16, 16), clock=air.rng.uniform(-0.02, 0.02), channel=channel)
    return {f"{rn16:04X}" for rn16 in sent}


@pytest.mark.parametrize("link", [legal_link(40e3), legal_link(160e3, 2), legal_link(250e3, 4)])
def test_two_rn16s_are_parted(link):
    air = Air(link=link)
    slots = [collide(air, 2) for _ in range(100)]
    answers = [event for event in trace(air.render(25)) if event["type"] != "command"]
    found = [set(event.get("parted", event.get("rn16", "")).split()) for event in answers]
    assert len(found) == 100
    assert sum(bool(one & sent) for one, sent in zip(found, slots)) >= 90
    assert sum(one == sent for one, sent in zip(found, slots)) >= 70
    assert sum(len(one - sent) for one, sent in zip(found, slots)) <= 2


def test_a_crowd_is_seldom_misread():
    air = Air()
    slots = [collide(air, 5) for _ in range(100)]
    answers = [event for event in trace(air.render(25)) if event["type"] != "command"]
    wrong = [set(event.get("parted", "").split()) - sent for event, sent in zip(answers, slots)]
    assert sum(map(len, wrong)) <= 10


def parted_round():
    air = Air()
    air.command(air.link.query(4))
    air.reply(bits_of(0x1234, 16), clock=0.01, channel=0.02)
    air.reply(bits_of(0xF0A5, 16), clock=-0.01, channel=0.015j)
    air.command("01" + bits_of(0x1234, 16))
    air.reply(epc_reply(EPC), clock=0.01, channel=0.02)
    return air.render(25)


def test_a_parted_slot_and_its_epc_are_contested():
    slot, epc = reads(parted_round(), all=True)[1:]
    assert (slot["reason"], slot["contested"]) == ("collision", True)
    assert sorted(slot["parted"].split()) == ["1234", "F0A5"]
    assert (epc["epc"], epc["contested"]) == (EPC, True)


def test_the_decoders_block_parts_them_too():
    top, found = gr.top_block(), []
    gate, demod, decoder = rfprint.gate(2e6), rfprint.iq_demod(), rfprint.cluster_decoder()
    sink = MessageBlock({"in": found.append})
    top.connect(blocks.vector_source_c(parted_round()), gate)
    top.msg_connect(gate, "out", demod, "in")
    top.msg_connect(demod, "out", decoder, "in")
    top.msg_connect(decoder, "fail", sink, "in")
    top.run()
    (parted,) = (pmt.dict_ref(pmt.car(one), pmt.intern("parted"), pmt.PMT_NIL) for one in found)
    assert sorted(bytes(pmt.u8vector_elements(parted)).split()) == [b"1234", b"F0A5"]
