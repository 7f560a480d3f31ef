# SPDX-License-Identifier: GPL-3.0-or-later
"""The reader on a radio that keeps its own time: stalls, long loops, and the ways round T2."""

import numpy as np
import pytest

from helpers import of_type, reasons, trace
from loops import RATE, Loop, names, rough_field, some_tags
from rfprint.recording import Recording
from rfprint.regions import channel_plan
from rfprint.tags.decode import Decoding


@pytest.mark.parametrize("stall_s", [0, 4e-3, 15e-3])
@pytest.mark.parametrize("hiccups_per_s", [0, 5])
def test_reads_survive_stalls_at_each_hop_and_hiccups(stall_s, hiccups_per_s):
    loop = Loop(some_tags(1))
    loop.radio.retune_s = stall_s
    loop.reads(3, hiccups_per_s)
    assert len(loop.reads(3, hiccups_per_s)) >= 3 * 110
    assert loop.way != "no-ack"
    if not hiccups_per_s:
        assert loop.reader.status()["latency_us"] == 250


@pytest.mark.parametrize(
    "transport_us, way",
    [
        (100, "direct"),
        (500, "streaming"),
        (800, "streaming"),
        (1200, "no-ack"),
        (200_000, "no-ack"),
    ],
)
def test_it_measures_its_loop_and_picks_the_way(transport_us, way):
    loop = Loop(some_tags(1), transport_us / 1e6)
    loop.reads(2)
    assert len(loop.reads(1)) >= 100
    status = loop.reader.status()
    assert (status["way"], status["late_acks"]) == (way, 0)
    assert transport_us <= status["round_trip_us"] <= transport_us + 150


def test_it_changes_its_way_as_the_host_slows_and_recovers():
    loop, ways = Loop(tags := some_tags(2), tid_words=6), []
    for transport_s, seconds in [(100e-6, 0.5), (700e-6, 0.5), (8e-3, 3), (100e-6, 4)]:
        loop.radio.transport_s = transport_s
        loop.reads(seconds)
        assert names(loop.reads(0.5)) == names(tags)
        ways.append(loop.way)
    assert ways == ["direct", "streaming", "no-ack", "streaming"]


def test_without_acks_a_busy_host_does_not_drop_the_carrier():
    loop = Loop(some_tags(1), 5e-3)
    loop.reads(1)
    before = loop.radio.underflows
    for _ in range(20):
        loop.record(0.1)
        loop.radio.stall(0.012)
    assert loop.radio.underflows == before > 0


@pytest.mark.parametrize("link", [{}, {"miller": 4, "pilot": True}, {"miller": 2}])
def test_streamed_acks_read_many_tags_and_their_tids(link):
    loop = Loop(tags := some_tags(12), 800e-6, tid_words=6, **link)
    assert names(loop.reads(4)) == names(tags)
    assert loop.way == "streaming"


@pytest.mark.parametrize("transport_s", [100e-6, 800e-6, 5e-3])
@pytest.mark.parametrize("weaker", [0.4, 0.08])
def test_a_strong_tag_does_not_hide_a_weak_one(transport_s, weaker):
    strong, weak = some_tags(2, channel=0.1)
    loop = Loop([strong, weak | {"channel": 0.1 * weaker}], transport_s)
    assert {read["epc"] for read in loop.reads(2)} == {strong["epc"], weak["epc"]}


@pytest.mark.parametrize("words", [0, 1, 31])
def test_req_rn_is_timed_blind_for_any_epc(words):
    loop = Loop(tags := some_tags(1, epc="A5C3" * words), 800e-6, tid_words=6)
    assert names(loop.reads(0.3)) == names(tags)


@pytest.mark.parametrize("transport_s", [5e-3, 50e-3])
@pytest.mark.parametrize("count, within_s", [(1, 1.5), (10, 15)])
def test_without_acks_every_tag_is_found_in_time(transport_s, count, within_s):
    loop = Loop(tags := some_tags(count, 3), transport_s, tid_words=6)
    assert names(loop.reads(within_s)) == names(tags)
    assert loop.reader.status()["acks"] == 0


@pytest.mark.parametrize("way", ["ack", "no-ack"])
@pytest.mark.parametrize(
    "alike",
    [
        {"epc": "3034" + "0" * 20},
        {"epc": ""},
        {"epc": "F00D" * 31},
        {"tid": "E2003412"},
        {"tid": "E2000000" + "0" * 16},
    ],
)
def test_namesakes_odd_lengths_and_short_tids(way, alike):
    loop = Loop(tags := some_tags(2, **alike), way=way, tid_words=6)
    assert names(loop.reads(0.5 if way == "ack" else 3 + len(tags[0]["epc"]) / 25)) == names(tags)


@pytest.mark.parametrize("way", ["ack", "no-ack"])
@pytest.mark.parametrize(
    "asked, data, problem",
    [
        ({"bank": "user"}, "CAFE00000123", ""),
        ({"bank": "user", "address": 1, "words": 1}, "0000", ""),
        ({"bank": "user", "address": 2, "words": 4}, "0123", ""),
        ({"bank": "epc", "address": 1, "words": 1}, "3000", ""),
        ({"bank": "user", "address": 200}, "", "the tag has no memory there"),
    ],
)
def test_any_bank(way, asked, data, problem):
    loop = Loop(some_tags(1, user="CAFE00000123"), way=way, **asked)
    assert {(read["data"], read["problem"]) for read in loop.reads(1)} == {(data, problem)}


@pytest.mark.parametrize(
    "settings, data, problem",
    [
        ({"password": "12345678"}, "0000000012345678", ""),
        ({}, "", "locked"),
        ({"password": "12345679"}, "", "did not accept"),
        ({"way": "no-ack"}, "", "allows an ACK"),
    ],
)
def test_passwords_need_the_password(settings, data, problem):
    loop = Loop(some_tags(1, password=0x12345678, locked=True), bank="reserved", **settings)
    read = loop.reads(0.7)[0]
    assert (read["data"], problem in read["problem"]) == (data, True)


def test_without_acks_select_still_chooses():
    tags = some_tags(4)
    loop = Loop(tags, way="no-ack", select_epc=tags[2]["epc"][:3])
    assert {read["epc"] for read in loop.reads(1.5)} == {tags[2]["epc"]}


def test_a_clone_put_in_a_tags_place_shows_its_own_tid():
    genuine, clone = some_tags(2, epc="3034" * 6)
    loop = Loop([genuine], 5e-3, tid_words=6)
    assert names(loop.reads(1.2)) == names([genuine])
    loop.show([clone])
    loop.reads(0.03)
    assert names(loop.reads(1.5)) == names([clone])


def test_a_tag_too_weak_for_the_quick_link_is_asked_on_the_slow_one():
    loop = Loop(tags := some_tags(1, channel=0.0032), 5e-3)
    assert {read["epc"] for read in loop.reads(6)} == {tags[0]["epc"]}


@pytest.mark.parametrize("seed", range(3))
def test_fades_and_tags_that_come_and_go_make_no_wrong_number(seed):
    loop, stock, pieces = Loop([], 5e-3, seed, tid_words=6), some_tags(5, seed), []
    for first in range(4):
        pieces += rough_field(loop, stock[first : first + 2], 1.6)
    live = loop.reader.take_reads()
    decoded = list(Decoding(Recording.from_array(np.concatenate(pieces), RATE)).events())
    assert names(live) == names(decoded) <= names(stock)
    assert len(names(live)) >= 3


def test_a_recording_without_acks_gives_the_live_reads_and_their_measures():
    loop = Loop(some_tags(1, channel=0.02j), 5e-3, tid_words=6)
    events, live = trace(loop.record(1.1)), loop.reader.take_reads()
    decoded = [event for event in events if event["type"] == "epc"]
    assert abs(len(decoded) - len(live)) <= 1 < len(live)
    for key in ("time_s", "rssi_db", "phase_rad"):
        assert decoded[0][key] == pytest.approx(live[0][key], abs=0.01)
    assert live[0]["rssi_db"] == pytest.approx(20 * np.log10(0.5 * 0.02 / 2), abs=0.5)
    assert "ACK" not in of_type(events, "command", "name")
    assert "epc bit 18 is 1" in [event.get("asked") for event in events]
    assert reasons(events).keys() <= {"no reply", "no carrier", "recording ends"}


@pytest.mark.parametrize("transport_s", [100e-6, 50e-3])
def test_hops_keep_to_the_fcc_rule_and_tags_get_time_to_wake(transport_s):
    loop = Loop(some_tags(1), transport_s)
    loop.reads(0.5)
    samples = loop.record(3)
    on = np.abs(samples[: len(samples) // 200 * 200]).reshape(-1, 200).max(axis=1) > 0.1
    starts, ends = (np.flatnonzero(np.diff(1 * on) == sign) / 1e4 for sign in (1, -1))
    assert len(starts) >= 5
    assert (ends[ends > starts[0]] - starts[: sum(ends > starts[0])]).max() <= 0.4
    assert len(channel_plan("fcc")["channels_hz"]) * np.diff(starts).min() >= 20
    commands_s = np.array(of_type(trace(samples), "command", "time_s"))
    assert min(commands_s[commands_s > start][0] - start for start in starts[:-1]) >= 2.6e-3
