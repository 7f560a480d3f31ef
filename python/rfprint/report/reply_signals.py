# SPDX-License-Identifier: GPL-3.0-or-later
"""The curves in a reply's picture, from a read. Positions count samples of the read's window."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint import _core

CLOCK_RANGE = 0.25  # Gen2 lets a tag's clock be off by up to 22 %
SEARCHED_CHIPS = 256  # enough to find a clock in a reply too noisy to read, and quick to search
FEWEST_CELLS = 4  # any clock fits fewer
CARRIER_CHIPS = 64  # averaged to follow the carrier: long beside a bit, short beside its wander
SHORTEST_PULSE = 0.265 / 3  # of RTcal, in Gen2
DIRECTIONS = 24  # the best of them leaves under half a per cent of the other tag's power
PARTED_DEPTH = (
    0.01  # of the made-up carrier that a parted tag is put on, as is usual for a real one
)


@dataclass(frozen=True)
class Cells:
    """What the decoder decides on: in FM0 the two chips around a bit's boundary, and in Miller
    half a bit. A cell's chips alternate, and its sign carries the data."""

    chip_starts: np.ndarray  # one more than there are chips
    values: np.ndarray  # of each cell, in units of the carrier
    signs: np.ndarray  # as decided; 0 for the violation in FM0's preamble

    @property
    def starts(self) -> np.ndarray:
        return self.chip_starts[:: (len(self.chip_starts) - 1) // len(self.values)]

    @property
    def overruled(self) -> np.ndarray:
        """Where the line code or the CRC decided against the cell's own sign."""
        return self.values * self.signs < 0


def means_between(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Along the last axis of `edges`, which may fall between samples."""
    sums = np.r_[0, np.cumsum(values, dtype=np.result_type(values, float))]
    return np.diff(np.interp(edges, np.arange(len(sums)), sums)) / np.diff(edges)


def smoothed(values: np.ndarray, length: float) -> np.ndarray:
    """A centred moving mean, which shortens at the ends."""
    sums = np.r_[0, np.cumsum(values, dtype=np.result_type(values, float))]
    length = max(round(length), 1)
    first = np.arange(len(values)) - length // 2
    low, high = np.maximum(first, 0), np.minimum(first + length, len(values))
    return (sums[high] - sums[low]) / (high - low)


def chip_samples(read: Mapping[str, Any]) -> float:
    """On the tag's clock, or else the nominal one; 0 if neither is known."""
    blf_hz = read["blf_hz"] or read["link_blf_hz"]
    return read["sample_rate"] / (2 * blf_hz) if blf_hz else 0


def _cell_values(chips: np.ndarray, cycles_per_bit: int) -> np.ndarray:
    size = max(cycles_per_bit, 2)
    return chips.reshape(*chips.shape[:-1], -1, size) @ np.resize([1 / size, -1 / size], size)


def decided_cells(read: Mapping[str, Any]) -> Cells:
    starts, cycles = read["chip_starts"].astype(float), read["cycles_per_bit"]
    levels = np.sign(read["amplitude"]) * (2.0 * read["chips"] - 1)
    values = _cell_values(means_between(read["baseband"], starts), cycles)
    return Cells(starts, values, _cell_values(levels, cycles))


def guessed_cells(read: Mapping[str, Any], first: float, last: float) -> Cells | None:
    """For a reply that was not decoded: on the steady clock that makes its cells strongest."""
    nominal, size = chip_samples(read), max(read["miller"], 2)
    whole = int((last - first) / nominal / size) * size if nominal >= 1 else 0
    if whole < FEWEST_CELLS * size:
        return None
    count, chip, start = min(whole, SEARCHED_CHIPS), nominal, first
    reach, shifts = CLOCK_RANGE, np.arange(0, size, 1 / 4)
    while True:
        # From one clock to the next, the last chip moves by half of itself.
        clocks = chip * (1 + np.arange(-reach, reach, 0.5 / count))
        starts = start + chip * shifts
        edges = starts[:, None, None] + clocks[:, None] * np.arange(count + 1)
        values = _cell_values(means_between(read["baseband"], edges), read["miller"])
        shift, clock = np.unravel_index((values**2).sum(axis=2).argmax(), values.shape[:2])
        chip, start = clocks[clock], starts[shift]
        if count == whole and reach < CLOCK_RANGE:
            break
        count, reach, shifts = min(2 * count, whole), 1 / count, np.arange(-4, 5) / 8
    edges = start + chip * np.arange(int((last - start) / chip / size) * size + 1)
    values = _cell_values(means_between(read["baseband"], edges), read["miller"])
    return Cells(edges, values, np.sign(values))


def plane(read: Mapping[str, Any], first: int, last: int) -> np.ndarray:
    """The window over its carrier, less 1: so the real part is along the carrier. The carrier is
    followed from `first` to `last`, where the tag's two states average out, and held outside."""
    steps = np.arange(len(read["iq"]))
    iq = read["iq"] * np.exp(-2j * np.pi * read["carrier_offset_hz"] / read["sample_rate"] * steps)
    carrier = smoothed(iq[first:last], CARRIER_CHIPS * chip_samples(read) or len(iq))
    carrier = np.pad(carrier, (first, len(iq) - last), "edge")
    return np.divide(iq, carrier, out=np.ones_like(iq), where=carrier != 0) - 1


def parted_reads(read: Mapping[str, Any], first: int, last: int) -> list[dict[str, Any]]:
    """A read for each RN16 that was parted, from the direction that shows that tag best."""
    points = plane(read, first, last)
    parts = np.stack([points.real, points.imag])
    slow = smoothed(points, chip_samples(read))[first:last]
    powers, axes = np.linalg.eigh(np.cov(slow.real, slow.imag))
    if not powers[0] > 0:
        return []
    square = (axes / np.sqrt(powers)).T @ parts  # with equal power both ways
    best: dict[str, dict[str, Any]] = {}
    for angle in np.arange(DIRECTIONS) * np.pi / DIRECTIONS:
        seen = np.array([np.cos(angle), np.sin(angle)]) @ square
        one = _core.read_window(dict(read), 1 + PARTED_DEPTH * seen)
        rn16 = one.get("rn16")
        if rn16 and (rn16 not in best or one["snr_db"] > best[rn16]["snr_db"]):
            best[rn16] = one
    return [best[rn16] for rn16 in read["parted"].split() if rn16 in best]


def bit_starts(read: Mapping[str, Any]) -> np.ndarray:
    """Of each of the reply's bits, and the end of the last."""
    per_bit = 2 * read["cycles_per_bit"]
    # The chips go on to the end of Miller's dummy bit, and to the middle of FM0's.
    end = len(read["chips"]) - (1 if per_bit == 2 else per_bit)
    return read["chip_starts"][end - per_bit * len(read["bits"]) : end + 1 : per_bit]


def symbol_edges(samples: np.ndarray, end: float, rtcal: float, count: int) -> np.ndarray:
    """The rising edges around a command's last `count` symbols. `end` is the last of them, and
    `rtcal` that symbol's length, both in samples."""
    envelope = smoothed(np.abs(samples), rtcal * SHORTEST_PULSE)[: round(end + rtcal / 4)]
    is_on = envelope > (envelope.max() + envelope.min()) / 2
    return np.flatnonzero(is_on[1:] & ~is_on[:-1])[-count - 1 :] + 1.0


def outline(values: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Positions, with the least and greatest value around each: all that so many pixels show."""
    starts = np.arange(0, len(values), -(-len(values) // most))
    middles = (starts + np.r_[starts[1:], len(values)]) / 2
    return middles, np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
