# SPDX-License-Identifier: GPL-3.0-or-later
"""How much faster an access point's clock runs than the receiver's."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rfprint.errors import InputError
from rfprint.packing import packable
from rfprint.wifi.beacons import Beacons
from rfprint.wifi.sources import PacketCapture

FITS = ("auto", "least-squares", "linear-program")
FEWEST_BEACONS = 10  # a second's worth, at the usual interval
LARGEST_PPM = 200  # 802.11 allows each of the two clocks 100
LARGEST_ERROR_PPM = 5  # real access points lie only a few ppm apart


@packable
@dataclass(frozen=True)
class Skew:
    bssid: str
    beacons: int
    clock: str  # the receiver's: "tsft" or "host"
    skew_ppm: float | None = None
    error_ppm: float | None = None  # one standard deviation
    least_squares_ppm: float | None = None
    linear_program_ppm: float | None = None
    jumps: int = 0
    reason: str | None = None  # why it cannot be told

    def record(self) -> dict[str, Any]:
        return {k: round(v, 4) if isinstance(v, float) else v for k, v in vars(self).items()}


def _spread(values: np.ndarray) -> float:
    return 1.48 * float(np.median(np.abs(values - np.median(values))))  # a normal sigma


def _stretches(time_s: np.ndarray, offset_us: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The beacons that are not wild, and which stretch between jumps of a clock each is in."""
    gaps_s = np.diff(time_s)
    slope = np.median(np.diff(offset_us) / np.where(gaps_s == 0, 1e-6, gaps_s))
    level = offset_us - slope * time_s
    # Six sigmas, which no sound beacon reaches, and at least ten ticks of the clocks.
    limit_us = max(6 * _spread(np.diff(level)), 10)
    # A median of 7 passes over three wild beacons in a row, and keeps a jump sharp.
    around = np.median(sliding_window_view(np.pad(level, 3, "reflect"), 7), axis=1)
    kept = np.flatnonzero(np.abs(level - around) <= limit_us)
    # Across a long silence the rough slope may be far out.
    gaps_s, usual_s = np.diff(time_s[kept]), max(float(np.median(gaps_s)), 1e-3)
    doubt_us = np.clip(gaps_s, 0, None) * min(limit_us / usual_s / len(level) ** 0.5, LARGEST_PPM)
    jumps = (np.abs(np.diff(level[kept])) > limit_us + doubt_us) | (gaps_s < 0)
    return kept, np.r_[0, np.cumsum(jumps)][: len(kept)]


def _centred(values: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    return values - (np.bincount(stretch, values) / np.bincount(stretch))[stretch]


def least_squares(time_s: np.ndarray, offset_us: np.ndarray) -> tuple[float, float]:
    """The slope through the origin, and its standard error. A host's clock wanders, so the error is
    the larger of what single beacons and whole runs of them suggest."""
    weight = time_s @ time_s
    slope = time_s @ offset_us / weight
    pulls = time_s * (offset_us - slope * time_s)
    runs = np.array([part.sum() for part in np.array_split(pulls, 8)])
    # Runs that wander together understate the error, since the slope is fitted to them; the 3 is an
    # allowance for that, not a derived factor.
    return float(slope), float(np.sqrt(max(pulls @ pulls, 3 * runs @ runs)) / weight)


def linear_program(time_s: np.ndarray, offset_us: np.ndarray, stretch: np.ndarray) -> float:
    """Delay only ever lowers the offset, so this is the slope of the lines that lie above each
    stretch and closest to it. The cost is convex in the slope alone."""
    starts, sizes = np.flatnonzero(np.diff(stretch, prepend=-1)), np.bincount(stretch)

    def cost(slope: float) -> float:
        return np.maximum.reduceat(offset_us - slope * time_s, starts) @ sizes

    low, high = -10.0 * LARGEST_PPM, 10.0 * LARGEST_PPM  # wide enough to see an impossible skew
    # Ppm, as printed.
    while high - low > 1e-4:
        middle = (low + high) / 2
        low, high = (low, middle) if cost(middle + 1e-5) > cost(middle) else (middle, high)
    return low


def estimate(
    bssid: str, sent_us: np.ndarray, tsft_us: np.ndarray, host_us: np.ndarray, fit: str = "auto"
) -> Skew:
    # Some drivers fill TSFT with a constant.
    has_tsft = 2 * np.sum(np.diff(tsft_us) > 0) >= len(tsft_us) - 1 > 0
    arrived_us, about = (tsft_us if has_tsft else host_us), (bssid, len(sent_us))
    clock, known = "tsft" if has_tsft else "host", np.isfinite(arrived_us)
    time_s, offset_us = arrived_us[known] / 1e6, (sent_us - arrived_us)[known]
    if len(time_s) < FEWEST_BEACONS:
        return Skew(*about, clock, reason=f"it needs at least {FEWEST_BEACONS} beacons")
    kept, stretch = _stretches(time_s, offset_us)
    unsteady = (
        f"the {'receiver' if has_tsft else 'host'}'s clock is too unsteady; capture for longer"
    )
    unsteady += "" if has_tsft else ", or with a driver that gives radiotap's TSFT"
    # Stretches of under four beacons, on average, hold no slope.
    if len(kept) < FEWEST_BEACONS or 4 * stretch[-1] > len(kept):
        return Skew(*about, clock, reason=unsteady)
    time_s, offset_us = _centred(time_s[kept], stretch), _centred(offset_us[kept], stretch)
    if not time_s.any():
        return Skew(*about, clock, reason="the beacons have no times of arrival")
    squares, error = least_squares(time_s, offset_us)
    program = linear_program(time_s, offset_us, stretch)
    if not has_tsft:  # the host's delays are one-sided, and what the two fits dispute is doubt
        error = max(error, abs(squares - program) / 2)
    jumps = int(stretch[-1])
    if error > LARGEST_ERROR_PPM:
        return Skew(*about, clock, jumps=jumps, reason=unsteady)
    if max(abs(squares), abs(program)) > LARGEST_PPM:
        return Skew(
            *about, clock, jumps=jumps, reason="no crystal is as far out as these times are"
        )
    by_program = fit == "linear-program" or (fit == "auto" and not has_tsft)
    return Skew(*about, clock, program if by_program else squares, error, squares, program, jumps)


def skews_of(beacons: Beacons, fit: str = "auto") -> list[Skew]:
    return [estimate(*times, fit) for times in beacons.each()]


def skews_in(path: str | Path, fit: str = "auto", may_lack: bool = False) -> list[Skew]:
    """`auto` is least squares against TSFT, and the linear program against the host's clock."""
    if fit not in FITS:
        raise InputError(f"there is no fit {fit!r}; choose from {', '.join(FITS)}")
    capture = PacketCapture(path)
    deque(capture.batches(unpack=False), 0)
    if not (skews := skews_of(capture.beacons, fit)) and not may_lack:
        raise capture.lacks("beacons")
    return skews
