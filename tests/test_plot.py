# SPDX-License-Identifier: GPL-3.0-or-later
"""Choosing replies, and what their pictures show."""

import os

import numpy as np
import pytest

from helpers import reads
from rfprint import InputError, open_recording
from rfprint.recording import Recording
from rfprint.report import reply_signals as signals
from rfprint.report.replies import reply_figure, save_replies
from rfprint.tags.decode import ADVICE
from rfprint.tags.picking import KINDS, pick_replies
from synth import (
    EPC,
    Air,
    as_received,
    epc_reply,
    fm0_chips,
    hopping_reader,
    legal_link,
    standard_recording,
)
from traffic import EXAMPLES, RATE, after_a_round, bad_crc, damaged_command, everything, no_reply


def picked(samples, *kinds, rate=RATE, **options):
    return pick_replies(Recording.from_array(samples, rate), kinds, **options)


def panel(figure, title):
    return next(plot for plot in figure.axes if plot.get_title("left").startswith(title))


def words(figure):
    texts = [*figure.texts, *(text for plot in figure.axes for text in plot.texts)]
    return " ".join(text.get_text() for text in texts).replace("\n", " ")


def test_every_kind_has_an_example():
    assert {*EXAMPLES, "failure"} == {*KINDS} >= {*ADVICE}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", EXAMPLES)
def test_each_kind_is_drawn_with_its_cause(kind):
    (one,) = picked(EXAMPLES[kind](), kind, count=1)
    figure = reply_figure(one)
    assert one["kind"] == kind and panel(figure, "IQ plane").lines
    shown = {
        "epc": " ".join(f"3000{EPC}"),
        "reply": "E 2 8 0 B E E F",
        "parted": " ".join(f"{0x1234:016b}{0xF0A5:016b}"),
        "late ACK": "1500 µs; T2 allows 500",
        "no carrier": "the carrier is off",
        "interrupted by the reader": "the reader transmits",
        "recording ends": "the recording ends",
    }
    assert shown.get(kind, one["title"]) in words(figure)


def test_a_collision_shows_four_clusters():
    (one,) = picked(EXAMPLES["parted"](), "collision")
    across, up = panel(reply_figure(one), "IQ plane").lines[0].get_data()
    for corner in (1 + 0.75j, 1 - 0.75j, -1 + 0.75j, -1 - 0.75j):  # the tags are 2 % and 1.5j %
        assert np.mean(np.abs(across + 1j * up - corner) < 0.3) > 0.08


def test_the_decisions_that_a_repair_overruled_are_few_and_weak():
    found = reads(standard_recording(30, 6)[0])
    assert {read["repaired"] for read in found} == {False, True}
    for read in found:
        cells = signals.decided_cells(read)
        assert read["repaired"] <= cells.overruled.sum() <= 4
        assert np.all(np.abs(cells.values[cells.overruled]) < abs(read["amplitude"]))


@pytest.mark.parametrize("clock", [-0.15, 0, 0.033])
def test_a_failed_replys_decisions_are_on_the_tags_own_clock(clock):
    air, bits = Air(), epc_reply("5A" * 12)[:-16] + "0" * 16
    air.command(air.link.query())
    air.wait(1e-3)
    air.command("01" + "0" * 16)
    air.reply(bits, clock=clock)
    air.command("11000000")
    (one,) = picked(air.render(14), "bad-crc")
    read = one["read"]
    cells = signals.guessed_cells(read, *(np.multiply(one["span_s"], RATE) - read["start_offset"]))
    assert np.diff(cells.chip_starts).mean() == pytest.approx(25 / (1 + clock), rel=1e-3)
    sent = 2 * fm0_chips(bits, False)[13:-1:2] - 1
    assert np.abs(np.correlate(cells.signs, sent)).max() == len(sent)


def test_a_damaged_commands_symbols_are_shown():
    (one,) = picked(after_a_round(damaged_command), "bad CRC")
    lengths_us = [bar.get_height() for bar in panel(reply_figure(one), "Decisions").patches]
    assert lengths_us == pytest.approx(24 * (1 + one["read"]["command_bits"]), abs=1)


def test_off_the_centre_the_envelope_is_the_channels_own():
    link = legal_link(250e3, 4)
    ours, (truth,) = hopping_reader(12e6, [3.25e6], 1, link)
    neighbour = np.exp(2j * np.pi * -2e6 / 12e6 * np.arange(len(ours))).astype("c8")
    (one,) = picked(as_received(ours + neighbour, 12e6, link, 25), "epc", rate=12e6)
    first = round(one["samples_start_s"] * 12e6)
    error = np.abs(one["samples"]) - np.abs(ours[first:][: len(one["samples"])])
    assert np.median(np.abs(error)) < 0.02 and one["read"]["sample_rate"] == 3e6
    assert truth["epc"] in words(reply_figure(one)) and "+3250 kHz" in one["title"]


def test_a_rare_failure_comes_before_many_empty_slots():
    air = Air()
    air.round()
    for _ in range(30):
        no_reply(air)
    bad_crc(air)
    found = picked(samples := air.render(25), count=6)
    assert [(one["kind"], one["alike"]) for one in found] == [
        ("bad CRC", 1), *[("no reply", 30)] * 3, ("epc", 1), ("rn16", 1),
    ]  # fmt: skip
    assert [one["kind"] for one in picked(samples, count=1)] == ["bad CRC"]
    assert {one["kind"] for one in picked(samples, "Failures")} == {"bad CRC", "no reply"}


def test_choosing_by_time():
    samples, truth = standard_recording(9, 25)
    times_s = [truth[k]["time_s"] + late_s for k, late_s in ((2, 0), (2, 2e-3), (7, -1e-4))]
    assert [one["read"]["epc"] for one in picked(samples, at_s=times_s)] == [
        truth[k]["epc"] for k in (2, 7)
    ]
    found = picked(samples, "epc", between_s=(truth[3]["time_s"], truth[5]["time_s"]))
    assert [one["read"]["epc"] for one in found] == [truth[k]["epc"] for k in (4, 5)]
    assert picked(samples, at_s=[5]) == []


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(6))
def test_any_cut_of_broken_traffic_is_drawn(seed):
    rng, samples = np.random.default_rng(seed), everything().render(12)
    samples[rng.integers(len(samples), size=20)] = rng.choice([np.nan, np.inf, 3e38, 0], 20)
    start = rng.integers(len(samples))
    samples = samples[start : start + int(10 ** rng.uniform(seed / 2, 4.5))]
    found = picked(np.abs(samples) if seed % 2 else samples, count=3)
    assert found and all(reply_figure(one).axes for one in found)


@pytest.mark.parametrize(
    ("ending", "mark"), [("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<svg"), ("html", b"<img")]
)
def test_each_format_keeps_a_name_as_text(tmp_path, ending, mark):
    (one,) = picked(EXAMPLES["no Gen2 commands"]())
    save_replies([one | {"recording": "<script>$\\x$\0"}], path := tmp_path / f"a.{ending}")
    assert mark in path.read_bytes()[:2000]
    assert ending != "html" or b"<script>" not in path.read_bytes()


def test_bad_choices_are_refused(tmp_path):
    for options, cause in (
        ({"kinds": ["colision"]}, "choose among"),
        ({"count": 201}, "from 1 to 200"),
        ({"between_s": (2, 1)}, "must rise"),
    ):
        with pytest.raises(InputError, match=cause):
            pick_replies(Recording.from_array(np.ones(9), RATE), **options)
    for count, name, cause in (
        (1, "a.cf32", "must end in"),
        (41, "a.png", "up to 40"),
        (1, "b/a.pdf", "no folder"),
    ):
        with pytest.raises(InputError, match=cause):
            save_replies([{}] * count, tmp_path / name)


def test_the_command_needs_no_display_and_keeps_its_json_pure(rfprint, tmp_path):
    everything().render(25).tofile(tmp_path / "a.cf32")
    decode = "decode", "a.cf32", "--rate=2M", "--json"
    bare = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
    done = rfprint(
        *decode, "--plot=a.html", "--pick=collision,late-ack", env=bare | {"MPLBACKEND": "TkAgg"}
    )
    assert (done.out, (tmp_path / "a.html").read_text().count("<img")) == (rfprint(*decode).out, 2)
    assert rfprint(*decode, "--at=1").refused("without --plot")
    assert rfprint(*decode, "--between", 5, 6).refused("no samples in that time")
    assert [line["xpc"] for line in rfprint(*decode, "--between", 0.02, 6).lines] == ["0001"]


@pytest.mark.parametrize(
    ("name", "rate", "kind", "shown"),
    [
        ("fm0-epc-a.f32", 2e6, "epc", "C 4 1 E"),
        ("miller2-rn16.cf32", 8e5, "rn16", " ".join(f"{0xFD74:016b}")),
        ("miller2-mistimed-ack.cf32", 4e5, "interrupted", "the reader transmits"),
    ],
)
def test_real_replies(data, name, rate, kind, shown):
    (one,) = pick_replies(open_recording(data / "gen2" / name, rate), [kind], count=1)
    assert shown in words(reply_figure(one))
