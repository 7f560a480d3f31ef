# SPDX-License-Identifier: GPL-3.0-or-later
"""A probe file, played at tags that share no code with the product, and heard on another clock."""

from dataclasses import replace

import numpy as np
import pytest

from helpers import of_type, reasons, trace
from rfprint import _core
from synth import Air, Link, bits_of, epc_reply, hex_bits

EPC, TID = "3034F0C5A1B21BB9E6F4F5F2", "E2801160200074CF00000000"


def commands_in(waveform, rate):
    """Each command's start, Tari, RTcal, TRcal and bits."""
    low = np.abs(waveform) < np.abs(waveform).max() / 2
    rises = np.flatnonzero(low[:-1] & ~low[1:])[1:] / rate
    at = 0
    while at < len(rises):
        tari, rtcal, third = np.diff(rises[at : at + 4])
        first = end = at + 3 + (third > rtcal)
        while end < len(rises) and rises[end] - rises[end - 1] < rtcal:
            end += 1
        bits = "".join("01"[int(gap > rtcal / 2)] for gap in np.diff(rises[first - 1 : end]))
        yield rises[at] - 12.5e-6, tari, rtcal, third, bits
        at = end


def matches(select, epc, tid):
    frame, rest = epc_reply(epc), select[12:]
    bank = {"01": frame[-16:] + frame[:-16], "10": hex_bits(tid), "11": ""}[select[10:12]]
    pointer, rest = (
        (int(rest[1:8] + rest[9:16], 2), rest[16:])
        if rest[0] == "1"
        else (int(rest[:8], 2), rest[8:])
    )
    return bank[pointer:].startswith(rest[8 : 8 + int(rest[:8], 2)])


def played(waveform, tags, deaf=(), ppm=40, rate=2.4e6):
    air, at_b = Air(rate), [False] * len(tags)
    for number, (start_s, tari, rtcal, trcal, bits) in enumerate(commands_in(waveform, 4e6)):
        air.now, air.link = start_s * (1 + 1e-6 * ppm), Link(tari=tari, one=rtcal / tari - 1)
        if bits.startswith("1000"):
            divide = 64 / 3 if bits[4] == "1" else 8
            air.link = replace(
                air.link, blf=divide / trcal, divide=divide, miller=1 << int(bits[5:7], 2)
            )
        air.command(bits)
        for k, tag in enumerate(tags):
            if number in deaf:
                at_b[k] = False
            elif bits.startswith("1010000"):  # on session 0, with the action 000 or 001
                at_b[k] = not matches(bits, *tag) and (bits[9] == "0" or at_b[k])
            elif bits.startswith("1000") and bits[12] == "01"[at_b[k]]:
                rn16 = bits_of(air.rng.integers(1 << 16), 16)
                air.reply(rn16, clock=0.02 - 0.03 * k, channel=0.02 * 1j**k, t2=0)
    air.wait(2e-3)
    return air.render(24, offset_hz=9e3)


@pytest.fixture(scope="module")
def waveform():
    return _core.probe_waveform({"sample_rate": 4e6, "tid_words": 6, "seed": 1}, 8, 20)


@pytest.mark.parametrize("epc, tid", [(EPC, TID), ("ABCD" * 8, "E2003412"), ("0000" * 2, TID)])
def test_it_gives_the_epc_and_tid(waveform, epc, tid):
    events = trace(played(waveform, [(epc, tid)]), 2.4e6, all=False)
    assert [(event["epc"], event["tid"]) for event in events] == [(epc, tid)] * 20
    assert of_type(events, "epc", "blf_hz") == pytest.approx([40_800] * 20, rel=0.003)


def test_played_twice_it_names_each_tag_afresh(waveform):
    turns = [played(waveform, [(epc, TID)]) for epc in (EPC, EPC[::-1])]
    events = trace(np.concatenate(turns), 2.4e6, all=False)
    assert of_type(events, "epc", "epc") == [EPC] * 20 + [EPC[::-1]] * 20


@pytest.mark.parametrize("other", [(EPC[::-1], TID), (EPC, TID[:-1] + "1")])
def test_two_tags_give_no_read(waveform, other):
    events = trace(played(waveform, [(EPC, TID), other]), 2.4e6)
    assert not of_type(events, "epc", "epc")
    assert reasons(events)["collision"] >= 20


@pytest.mark.parametrize("seed", range(6))
def test_a_fade_loses_a_number_and_never_changes_it(waveform, seed):
    rng = np.random.default_rng(seed)
    first = rng.integers(3 * 352)
    samples = played(waveform, [(EPC, TID)], deaf=range(first, first + rng.choice([1, 3, 40])))
    found = {(event["epc"], event.get("tid")) for event in trace(samples, 2.4e6, all=False)}
    assert found <= {(EPC, TID), (EPC, None)}


def test_the_command_and_a_verdict_from_its_recording(rfprint, store_path, tmp_path):
    from helpers import well_placed
    from rfprint.sim.bench import Bench

    done = rfprint("probe", "p.cf32", "--rate", "2M", "--json")
    assert done.lines[0]["seconds"] <= 1.5
    assert "fcc" in done.err and "too long" in done.err
    assert rfprint("probe", "p.cf32", "--rate", "2M").refused("exists")
    bench = Bench(0, visit=4, population="optimistic")
    well_placed(bench, chip := bench.stock(2))
    bench.air.process(np.fromfile(tmp_path / "p.cf32", "c8")).tofile(tmp_path / "heard.cf32")
    lines = rfprint("decode", "heard.cf32", "--rate", "2M", "--json").lines
    assert {(line["epc"], line["tid"]) for line in lines} == {(chip.epc, chip.tid)}
    (verdict,) = rfprint("verify", store_path, "heard.cf32", "--rate", "2M", "--json").lines
    assert (verdict["epc"], verdict["verdict"]) == (chip.epc, "genuine")

    rfprint("probe", "p.cs8", "--rate", "2M")
    whole = np.fromfile(tmp_path / "p.cs8", "i1")
    assert (whole[::2].max(), whole[1::2].any()) == (64, False)
    assert len(whole) / 4e6 == pytest.approx(done.lines[0]["seconds"], abs=0.01)
