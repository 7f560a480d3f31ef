# SPDX-License-Identifier: GPL-3.0-or-later
"""Experts for logs that give each read's channel, and perhaps its phase."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfprint.locate.experts import TrainingSummary, bounded
from rfprint.locate.patterns import Patterns
from rfprint.packing import packable

STEPS = 64  # across the band
FINE_STEPS = 4096  # at which the steepest slope that is tried is 0.02 rad out
FEWEST_READS = 8  # fewer cannot show a curve across the band
# 0.06 of the band is three of the FCC's 50 channels. The floor gives a channel that was never read
# the mean of the rest.
_KERNEL = np.exp(-0.5 * (np.subtract.outer(*[np.arange(STEPS)] * 2) / (0.06 * STEPS)) ** 2) + 0.002


@packable
@dataclass
class Band:
    low: float
    width: float

    def position(self, channel: np.ndarray) -> np.ndarray:
        """From 0 to 1, and NaN outside the band that was trained on."""
        position = (channel - self.low) / self.width
        # A tenth beyond each end still counts, as a short survey may miss the outer channels.
        return np.where(np.abs(position - 0.5) <= 0.6, position, np.nan)


def band_of(patterns: Patterns) -> Band | None:
    if patterns.channel is None or not np.isfinite(patterns.channel).any():
        return None
    low, high = np.nanmin(patterns.channel), np.nanmax(patterns.channel)
    return Band(float(low), float(high - low) or 1e-6)


def _steps(position: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(np.nan_to_num(position), 0, 1) * (STEPS - 1)).astype(int)


def _groups(summary: TrainingSummary, heard: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each receiver and location with enough reads for a curve, and the rows of those reads."""
    order = np.argsort(summary.labels, kind="stable")
    for location, rows in enumerate(np.split(order, np.cumsum(summary.sizes)[:-1])):
        for receiver in np.flatnonzero(heard[rows].sum(axis=0) >= FEWEST_READS):
            yield receiver, location, rows[heard[rows, receiver]]


def _smoothed(position: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A curve across the band, and its value at each read when that read is left out."""
    steps, kernel = _steps(position), _KERNEL
    sums = np.zeros(STEPS, values.dtype)
    np.add.at(sums, steps, values)
    sums, weights = kernel @ sums, kernel @ np.bincount(steps, minlength=STEPS)
    others = (sums[steps] - kernel[0, 0] * values) / np.maximum(weights[steps] - kernel[0, 0], 1e-3)
    return sums / weights, others


@packable
@dataclass
class Fading:
    """Strength against frequency, which multipath makes different at every location."""

    band: Band
    means: np.ndarray  # (receivers, steps, locations)
    spreads: np.ndarray  # (receivers, locations)

    @classmethod
    def fit(cls, summary: TrainingSummary, band: Band) -> "Fading":
        rss, position = summary.patterns.rss, band.position(summary.patterns.channel)
        means, spreads = np.repeat(summary.means.T[:, None], STEPS, 1), summary.spreads.T.copy()
        for receiver, location, own in _groups(summary, np.isfinite(rss + position)):
            levels = rss[own, receiver]
            means[receiver, :, location], others = _smoothed(position[own, receiver], levels)
            misses = np.sum((levels - others) ** 2) + spreads[receiver, location] ** 2
            spreads[receiver, location] = np.sqrt(misses / len(own))
        return cls(band, means.astype("f4"), spreads.astype("f4"))

    def scores(self, patterns: Patterns) -> np.ndarray:
        """Student's t with 5 degrees of freedom, worked out in place."""
        total = np.zeros((len(patterns), self.spreads.shape[1]), "f4")
        positions = self.band.position(patterns.channel)
        heard = np.isfinite(positions + patterns.rss)
        steps, rss = _steps(positions), bounded(patterns.rss, 0)
        for k, spreads in enumerate(self.spreads):
            misses = self.means[k].take(steps[:, k], 0)
            misses -= rss[:, k, None]
            misses *= misses
            misses += 5 * spreads**2
            np.log(misses, out=misses)
            misses -= np.log(spreads) * (5 / 3)
            misses *= heard[:, k, None]
            total += misses
        return -3 * total


@packable
@dataclass
class Phases:
    """Phase against frequency: a line whose slope is the distance, bent by multipath. Readers
    cannot tell a phase from its opposite, so all are doubled."""

    band: Band
    slopes: np.ndarray  # (receivers, locations), in radians across the band
    bends: np.ndarray  # (receivers, steps, locations), in radians
    concentrations: np.ndarray  # (receivers, locations), of a von Mises distribution

    @classmethod
    def fit(cls, summary: TrainingSummary, band: Band) -> "Phases":
        position = band.position(summary.patterns.channel)
        turns = np.exp(2j * np.asarray(summary.patterns.phase))
        slopes, concentrations = np.zeros((2, *summary.means.T.shape), "f4")
        bends = np.zeros((len(slopes), STEPS, slopes.shape[1]), "f4")
        # Up to 25 turns across the band, beyond which 50 channels alias, in steps of 1/16 turn.
        tried = np.linspace(-50 * np.pi, 50 * np.pi, 801)
        channels, which = np.unique(
            np.rint(np.nan_to_num(position) * FINE_STEPS), return_inverse=True
        )
        ramps = np.exp(-1j * np.outer(channels / FINE_STEPS, tried)).astype("c8")
        which = which.reshape(position.shape)
        for receiver, location, own in _groups(summary, np.isfinite(position + turns)):
            at, values = position[own, receiver], turns[own, receiver]
            some = slice(None, None, 1 + len(own) // 100)  # 100 reads fix a slope
            fits = np.abs(values[some].astype("c8") @ ramps[which[own[some], receiver]])
            # The least of equal aliases.
            slope = tried[np.argmax(fits * (1 - 1e-6 * np.abs(tried)))]
            values = values * np.exp(-1j * slope * at)
            curve, others = _smoothed(at, values)
            # The two more reads keep a few from agreeing perfectly. The next line is Banerjee's
            # approximation.
            agreement = max(np.cos(np.angle(values * others.conj())).sum() / (len(own) + 2), 0)
            concentration = agreement * (2 - agreement**2) / (1 - agreement**2)
            # I0 overflows just past 700.
            concentrations[receiver, location] = min(concentration, 500)
            slopes[receiver, location], bends[receiver, :, location] = slope, np.angle(curve)
        return cls(band, slopes, bends, concentrations)

    @cached_property
    def _scales(self) -> np.ndarray:
        return np.log(np.i0(self.concentrations.astype(float))).astype("f4")

    def scores(self, patterns: Patterns) -> np.ndarray:
        total = np.zeros((len(patterns), self.slopes.shape[1]), "f4")
        positions, phases = self.band.position(patterns.channel), np.asarray(patterns.phase)
        heard, steps = np.isfinite(positions + phases), _steps(positions)
        positions, phases = bounded(positions, 0), bounded(2 * phases, 0)
        for k, slopes in enumerate(self.slopes):
            fit = self.bends[k].take(steps[:, k], 0)
            fit += positions[:, k, None] * slopes
            fit -= phases[:, k, None]
            np.cos(fit, out=fit)
            fit *= self.concentrations[k]
            fit -= self._scales[k]
            np.exp(np.maximum(fit, -30, out=fit), out=fit)
            fit += 0.05  # about one read in twenty may have any phase
            np.log(fit, out=fit)
            fit *= heard[:, k, None]
            total += fit
        return total
