# SPDX-License-Identifier: GPL-3.0-or-later
"""The numbers that show why a tag got its verdict, as JSON holds them and pictures place them."""

import math
from typing import NamedTuple, TypedDict

import numpy as np

from rfprint.tags.decode import Read
from rfprint.tags.measurements import DECLARED

BAND_SDS = 2  # a band is drawn this far each way, and so holds 95 % of what it stands for
AXIS_SDS = 100  # what lies further out is drawn at the end of the axis
AXIS_TICKS = (-100, -30, -10, -4, -2, 0, 2, 4, 10, 30, 100)
_KNEES = {trait.name: trait.knee for trait in DECLARED}
_GREEN, _RED, _GREY = "#15803d", "#b91c1c", "#64748b"
COLOURS = {
    "genuine": _GREEN,
    "same-model": "#0f766e",
    "counterfeit": _RED,
    "inconclusive": "#b45309",
    "unknown": "#475569",
    "pass": _GREEN,
    "fail": _RED,
    "not made": _GREY,
}
# Enough for an FM0 preamble with its first bits, at a size that a log can keep for every verdict.
_KEPT_HALF_CYCLES, _KEPT_POINTS = 24, 200


class TraitComparison(TypedDict):
    """One trait, in its `unit`. A number that could not be had is None."""

    unit: str
    value: float | None  # now, after any calibration, and on the enrolment's step of the divider
    enrolled: float | None
    enrolled_sd: float | None  # how far a fresh placement of the enrolled chip lies from that
    model: float | None
    model_sd: float | None  # how far placements of the model's chips lie from that
    sigmas: float | None  # from `enrolled` in `enrolled_sd`, or else from `model` in `model_sd`


class SiliconComparison(TypedDict):
    """One trait of the probe against the profile of the model that the TID names."""

    value: float | None
    model: float
    allowance: float  # 0 for a yes (1) or a no (0)
    allowances: float | None  # from `model`; None for a yes or a no


class Staircase(TypedDict):
    """One sweep of the probe."""

    asked_us: list[float]  # the half cycle that each Query asked for
    excess_us: list[float]  # the half cycle of its answer, less that
    model_mean_us: float | None
    model_spread_us: float | None


class ReplyStart(TypedDict):
    """The first half cycles of one reply, along the line between its two states."""

    start_us: float  # of the first point, from the reply's first edge
    step_us: float
    percent: list[float]  # of the carrier


class Portrait(TypedDict, total=False):
    """Each part is there only if it was measured."""

    traits: dict[str, TraitComparison]
    visits_assumed: bool  # the store has too few revisits to learn `enrolled_sd` from
    silicon: dict[str, SiliconComparison]  # without the yes-or-no traits that are the model's
    answers_agreeing: int  # how many of those there are
    staircase: dict[str, Staircase]  # by sweep: `slow` at DR 8, `fast` at DR 64/3
    reply: ReplyStart


def reply_start(read: Read, half_cycles: int) -> tuple[np.ndarray, np.ndarray]:
    """Microseconds from the first edge and per cent of the carrier, from just before the reply."""
    starts = read["chip_starts"]
    first, last = int(starts[0]), int(starts[min(half_cycles, len(starts) - 1)])
    shown = np.arange(max(0, first - (last - first) // 12), min(last, len(read["baseband"])))
    level = np.sign(read["amplitude"]) * read["baseband"][shown]
    times_s = (read["start_offset"] + shown) / read["sample_rate"] - read["time_s"]
    return 1e6 * times_s, 100 * level.astype(float)


def kept_reply(read: Read) -> ReplyStart | None:
    times_us, percent = reply_start(read, _KEPT_HALF_CYCLES)
    if len(percent) < 2 or not np.isfinite(percent).all():
        return None
    run = math.ceil(len(percent) / _KEPT_POINTS)
    means = percent[: len(percent) // run * run].reshape(-1, run).mean(axis=1)
    # Three digits of the largest, however faint the tag is against the carrier.
    decimals = 2 - math.floor(math.log10(np.abs(means).max() + 1e-9))
    return {
        "start_us": round(float(times_us[:run].mean()), 2),
        "step_us": round(run * 1e6 / read["sample_rate"], 4),
        "percent": means.round(decimals).tolist(),
    }


class Lane(NamedTuple):
    """A trait's row in a picture. Places run from -1 to 1; see `place`."""

    tag: float | None
    enrolled: tuple[float, float] | None
    model: tuple[float, float] | None


def place(sds: float) -> float:
    """Even within a band and logarithmic beyond, since a model's spread can be many visits'."""
    reach = math.asinh(AXIS_SDS / BAND_SDS)
    return max(-1.0, min(math.asinh(sds / BAND_SDS) / reach, 1.0))


def lane(name: str, trait: TraitComparison) -> Lane:
    """On the scale on which that trait is compared."""

    def bent(centre: float | None, sd: float | None) -> tuple[float, float] | None:
        if centre is None or not sd:
            return None
        knee = _KNEES.get(name)
        return (math.asinh(centre / knee), sd / math.hypot(knee, centre)) if knee else (centre, sd)

    def band(spread: tuple[float, float] | None) -> tuple[float, float] | None:
        if spread is None:
            return None
        (centre, sd), (middle, unit) = spread, own or spread
        low, high = ((centre + way * BAND_SDS * sd - middle) / unit for way in (-1, 1))
        return place(low), place(high)

    own = bent(trait["enrolled"], trait["enrolled_sd"])
    tag = None if trait["sigmas"] is None else place(trait["sigmas"])
    return Lane(tag, band(own), band(bent(trait["model"], trait["model_sd"])))


def corridor(staircase: Staircase) -> tuple[float, float] | None:
    """Where an even sawtooth with the model's mean and spread runs, in microseconds. The teeth
    themselves slide along with the temperature."""
    mean, spread = staircase["model_mean_us"], staircase["model_spread_us"]
    if mean is None or spread is None:
        return None
    return mean - math.sqrt(3) * spread, mean + math.sqrt(3) * spread
