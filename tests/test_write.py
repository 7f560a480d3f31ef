# SPDX-License-Identifier: GPL-3.0-or-later
"""Writing: to one tag only, read back, and honest about what changed."""

import pytest

from helpers import of_type, trace
from loops import Loop, some_tags
from rfprint import _core

NEW = "111122223333444455556666"


def epcs(loop, seconds=0.3):
    return {read["epc"] for read in loop.reads(seconds)}


@pytest.mark.parametrize("transport_us", [100, 800, 1250])
@pytest.mark.parametrize("epc", [NEW, "ABCD", "ABCD" * 8])
def test_an_epc_of_any_length(transport_us, epc):
    loop = Loop(tags := some_tags(1), transport_us / 1e6)
    result = loop.write(epc=epc)
    assert (result["ok"], result["epc"], result["was"]) == (True, epc, tags[0]["epc"])
    assert (1 in result["changed"]) == (len(epc) != 24)
    assert epcs(loop, 1.2) == {epc}


def test_it_sends_nothing_that_cannot_be_undone():
    loop = Loop(some_tags(1, user="0000" * 4, password=7, locked=True))
    loop.reader.write({"bank": "user", "address": 1, "data": "BEEF0000", "password": "00000007"})
    sent = of_type(trace(loop.record(0.5)), "command", "name")
    (result,) = loop.reader.take_writes()
    assert (result["data"], result["was"], list(result["changed"])) == ("BEEF0000", "00000000", [1])
    assert sent.count("Write") == 1
    assert set(sent) == {"Select", "Query", "ACK", "Req_RN", "Read", "Access", "Write"}


@pytest.mark.parametrize("transport_s", [100e-6, 800e-6])
@pytest.mark.parametrize(
    "other", [{}, {"channel": 0.003}, {"epc": "AAAA" * 6}, {"epc": "AAAA" * 6, "tid": "E2003412"}]
)
def test_with_two_tags_it_writes_nothing(transport_s, other):
    first, second = some_tags(2, channel=0.04)
    tags = [first | {"epc": "AAAA" * 6, "tid": "E2003412"}, second | other]
    loop = Loop(tags, transport_s)
    result = loop.write(epc=NEW)
    assert (result["ok"], result["changed"]) == (False, [])
    assert "more than one tag" in result["problem"]
    assert NEW not in epcs(loop)


def test_select_picks_one_even_among_tags_that_have_the_new_epc_already():
    tags = some_tags(4, tid="E2003412")
    tags[0]["epc"] = NEW
    loop = Loop(tags, 800e-6)
    assert loop.write(epc=NEW, select_epc=tags[2]["epc"][:6])["ok"]
    assert epcs(loop, 0.5) == {NEW, tags[1]["epc"], tags[3]["epc"]}


@pytest.mark.parametrize(
    "tags, request_, transport_s, problem",
    [
        ([], {"epc": NEW}, 100e-6, "no tag answers"),
        (some_tags(1, password=5, locked=True), {"epc": NEW}, 100e-6, "locked"),
        (some_tags(1, password=5), {"epc": NEW, "password": "00000006"}, 100e-6, "password"),
        (some_tags(1), {"epc": "ABCD" * 9}, 100e-6, "no memory there"),
        (some_tags(1), {"bank": "user", "data": "0001"}, 100e-6, "no memory there"),
        (some_tags(1), {"epc": NEW}, 5e-3, "round trip is 5.0 ms"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(tags, request_, transport_s, problem):
    loop = Loop(tags, transport_s)
    result = loop.write(**request_)
    assert (result["ok"], result["changed"], result["unsure"]) == (False, [], [])
    assert problem in result["problem"]
    assert epcs(loop, 0.8) == {tag["epc"] for tag in tags}


@pytest.mark.parametrize("how", ["leaves", "cancelled"])
@pytest.mark.parametrize("at_s", [0.23, 0.26, 0.3])
def test_cut_short_it_says_which_words_changed(how, at_s):
    loop = Loop(tags := some_tags(1))

    def cut():
        if loop.seconds > at_s:
            loop.reader.cancel_write() if how == "cancelled" else loop.show(
                [tags[0] | {"wake_amplitude": 9}]
            )

    result = loop.write(cut, epc=NEW)
    loop.show(tags)
    loop.reads(0.05)
    (now,) = epcs(loop)
    differing = {2 + k for k in range(6) if now[4 * k :][:4] != tags[0]["epc"][4 * k :][:4]}
    assert not result["ok"]
    assert 0 < len(differing) < 6
    assert set(result["changed"]) <= differing <= {*result["changed"], *result["unsure"]}
    assert len(result["unsure"]) <= 1


@pytest.mark.parametrize("seed", range(6))
def test_hiccups_only_delay_it_and_no_newcomer_is_written(seed):
    ours, newcomer = some_tags(2, seed)
    loop = Loop([ours], 800e-6, seed)
    loop.reads(0.1)

    def disturb():
        loop.radio.stall(0.008 * (loop.rng.random() < 0.05))
        if loop.seconds > 1:
            loop.show([ours, newcomer])

    result = loop.write(disturb, bank="reserved", address=2, data="12345678")
    assert (result["ok"], result["data"]) == (True, "12345678")
    loop.show([ours, newcomer])
    loop.reader.configure({"channels_hz": [915e6], "bank": "reserved", "address": 2})
    found = {read["epc"]: read["data"] for read in loop.reads(0.6) if read["data"]}
    assert found == {ours["epc"]: "12345678", newcomer["epc"]: "00000000"}


@pytest.mark.parametrize(
    "bad",
    [
        {},
        {"epc": "ABC"},
        {"epc": "XYZW"},
        {"epc": "ABCD" * 32},
        {"epc": NEW, "data": "0000"},
        {"epc": NEW, "password": "12"},
        {"epc": NEW, "selct": "AB"},
        {"bank": "tid", "data": "0000"},
        {"bank": "epc", "data": "0000"},
        {"bank": "attic", "data": "0000"},
    ],
)
def test_bad_requests(bad):
    with pytest.raises(ValueError):
        _core.check_write(bad)
