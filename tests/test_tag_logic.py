# SPDX-License-Identifier: GPL-3.0-or-later
"""The simulated tag and the codec against the standard's tables, with commands built elsewhere."""

import numpy as np
import pytest

from helpers import of_type, trace
from loops import CONDITIONS
from rfprint import _core
from synth import Air, bits_of, hex_bits, with_crc5, with_crc16

SL = 4


def select(target, action, mask="1110", pointer="00000000", bank=2):
    head = "1010" + bits_of(target, 3) + bits_of(action, 3) + bits_of(bank, 2)
    return with_crc16(head + pointer + bits_of(len(mask), 8) + mask + "0")


def query(target):
    """For tags whose flag is set: SL asserted, or A."""
    return with_crc5("10000000" + ("1100" if target == SL else "00" + bits_of(target, 2)) + "00000")


def answers(*script, user=""):
    """Whether the last command is answered. A number is a pause, without carrier if negative."""
    script_air, bench = Air(1e6), _core.Air(1e6, 0)
    bench.set_scene(CONDITIONS, [{"epc": "ABCD", "tid": "E200", "user": user, "channel": 0.03}])
    script_air.wait(3e-3)
    for item in script:
        if isinstance(item, str):
            script_air.command(item)
        else:
            script_air.wait(item) if item > 0 else script_air.carrier_gap(-item)
        script_air.wait(1.6e-3)
    return trace(bench.process(script_air.render()), 1e6)[-1]["type"] in ("rn16", "epc")


# Table 6.30, for tags that match and for the others: assert, deassert, nothing or negate.
@pytest.mark.parametrize(
    "action, effects", enumerate(["ad", "a.", ".d", "n.", "da", "d.", ".a", ".n"])
)
@pytest.mark.parametrize("target", [0, 1, 2, 3, SL])
def test_every_select_action(target, action, effects):
    for mask, effect in zip(["1110", "1111"], effects):
        for was in (True, False):
            wanted = {"a": True, "d": False, ".": was, "n": not was}[effect]
            assert (
                answers(
                    select(target, 0 if was else 4), select(target, action, mask), query(target)
                )
                == wanted
            )


def test_a_long_pointer():
    at_200 = {"pointer": "10000001" + "01001000", "bank": 3}
    user = "0000" * 12 + "00F0"
    assert answers(select(SL, 0, "11110", **at_200), query(SL), user=user)
    assert not answers(select(SL, 0, "11111", **at_200), query(SL), user=user)
    assert not answers(select(SL, 0, "000000000", **at_200), query(SL), user="0000" * 13)


@pytest.mark.parametrize(
    "target, pause_s, reverts",
    [
        (0, 0.7, False),
        (0, -2e-3, True),
        (1, -0.3, False),
        (1, 0.7, True),
        (2, -1.9, False),
        (3, -2.2, True),
    ],
)
def test_flags_decay(target, pause_s, reverts):
    assert answers(select(target, 4), pause_s, query(target)) == reverts


@pytest.mark.parametrize("t2, read", [(19, True), (21, False)])
def test_a_tag_ignores_an_ack_after_t2(t2, read):
    def heard(rn16):
        air, bench = Air(), _core.Air(2e6, 0)
        bench.set_scene(CONDITIONS, [{"epc": "ABCD", "channel": 0.03}])
        air.wait(3e-3)
        air.command(query(0))
        air.now = air.command_end + (10 + 23 + t2) / 40e3
        air.command("01" + hex_bits(rn16))
        air.wait(3e-3)
        return trace(bench.process(air.render()))

    events = heard(*of_type(heard("0000"), "rn16", "rn16"))
    assert events[-1].get("epc", events[-1].get("reason")) == ("ABCD" if read else "late ACK")


def test_the_trace_names_the_commands_of_version_2():
    handle, message = hex_bits("BEEF"), bits_of(10, 12) + "1011001110"
    data, done = with_crc16("0" + hex_bits("1234") + handle), with_crc16("0" + handle)
    script = [
        ("BlockPermalock", hex_bits("C900") + "0" + "11" + hex_bits("0001") + handle, data, {}),
        (
            "BlockPermalock",
            hex_bits("C900") + "1" + "11" + hex_bits("0001F000") + handle,
            done,
            {"delay": 5e-3, "pilot": True},
        ),
        ("Authenticate", hex_bits("D5") + "0010" + hex_bits("01") + message + handle, None, {}),
        ("Challenge", hex_bits("D4") + "0001" + hex_bits("01") + message, None, {}),
        ("ReadBuffer", hex_bits("D2") + "00" + hex_bits("000010") + handle, data, {}),
        (
            "Untraceable",
            hex_bits("E200") + "00" + "1" + "000110" + "01" + "0" + "10" + handle,
            done,
            {"delay": 9e-3, "pilot": True},
        ),
    ]
    air = Air()
    air.round()
    for _, command, reply, timing in script:
        air.command(with_crc16(command))
        if reply:
            air.reply(reply, **timing)
    events = trace(air.render(20))
    assert of_type(events, "command", "name")[2:] == [name for name, *_ in script]
    assert np.all(of_type(events, "command", "crc_ok"))
    assert of_type(events, "reply", "bits") == [data, done, data, done]
