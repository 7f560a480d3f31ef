# SPDX-License-Identifier: GPL-3.0-or-later
"""Public recordings of real tags. The expected values are confirmed by a CRC or an ACK, except the
Miller RN16s, which are model-labelled."""

from collections import Counter

import pytest

from helpers import of_type, reasons

EPC_A, EPC_B = "300833B2DDD9014000000000", "300833B2DDD9014000000004"


@pytest.mark.parametrize(
    "name, commands, rn16, pc, epc, crc, blf_hz",
    [
        ("fm0-epc-a.f32", ["Select", "Query", "ACK"], "201F", "3400", EPC_A, "C41E", 40_040),
        ("fm0-epc-a.mat", ["Select", "Query", "ACK"], "201F", "3400", EPC_A, "C41E", 40_040),
        ("fm0-epc-b.f32", ["Query", "ACK"], "6756", "3000", EPC_B, "793F", 39_800),
    ],
)
def test_fm0(rfprint, data, name, commands, rn16, pc, epc, crc, blf_hz):
    events = rfprint("decode", data / "gen2" / name, "--rate", "2e6", "--all", "--json").lines
    assert of_type(events, "command", "name") == commands
    assert of_type(events, "command", "crc_ok") == [command != "Select" for command in commands]
    assert of_type(events, "rn16", "rn16") == [rn16]
    assert [events[-1][key] for key in ("pc", "epc", "crc", "repaired")] == [pc, epc, crc, False]
    assert events[-1]["blf_hz"] == pytest.approx(blf_hz, abs=30)
    assert epc in rfprint("decode", data / "gen2" / name, "--rate", "2M").out


@pytest.mark.parametrize("name", ["miller2-rn16.cf32", "miller2-rn16.mat"])
def test_miller(rfprint, data, name):
    done = rfprint("decode", data / "gen2" / name, "--rate", "800e3", "--all", "--json")
    assert [event["type"] for event in done.lines] == ["command", "rn16"] * 5
    assert of_type(done.lines, "rn16", "rn16") == ["FD74", "DBF2", "628C", "DD1D", "B8DB"]
    assert of_type(done.lines, "rn16", "blf_hz") == pytest.approx([39_700] * 5, abs=60)
    assert "never acknowledges" in done.err


def test_acks_that_land_on_the_rn16(rfprint, data):
    done = rfprint(
        "decode", data / "gen2/miller2-mistimed-ack.cf32", "--rate", "400k", "--all", "--json"
    )
    assert Counter(of_type(done.lines, "command", "name")) == {"Query": 108, "ACK": 108}
    assert reasons(done.lines) == {"interrupted by the reader": 216}
    assert len(done.lines) == 432


@pytest.mark.parametrize("name", ["dmr_call_48k", "sigmf_logo"])
def test_other_signals(rfprint, data, name):
    done = rfprint("decode", data / "sigmf" / f"{name}.sigmf-meta", "--json")
    assert (done.status, done.out) == (0, "")
    assert "no Gen2" in done.err


def test_both_go_through_features_to_a_verdict(rfprint, data):
    a, b = data / "gen2/fm0-epc-a.f32", data / "gen2/fm0-epc-b.f32"
    assert [
        line["enough"] for line in rfprint("enroll", "s.db", a, "--rate", "2e6", "--json").lines
    ] == [False]
    done = rfprint("verify", "s.db", a, b, "--rate", "2e6", "--json")
    assert [(line["epc"], line["verdict"], line["reads"]) for line in done.lines] == [
        (EPC_A, "inconclusive", 1),
        (EPC_B, "unknown", 1),
    ]
    assert done.status == 1
    rfprint("enroll", "s.db", b, "--rate", "2e6")
    clocks = [
        rfprint("tags", "show", "s.db", epc, "--json").lines[0]["clock_ppm"]
        for epc in (EPC_A, EPC_B)
    ]
    assert clocks == pytest.approx([1000, -5000], abs=400)
