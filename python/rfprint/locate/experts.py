# SPDX-License-Identifier: GPL-3.0-or-later
"""Several views of how likely a pattern is at each location. The default weighs them together.

Each takes labels that count from 0, and gives a log-likelihood for every row and location. None
needs a receiver to have heard the tag, and each learns how often it does.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.learning import class_means
from rfprint.locate.patterns import Patterns
from rfprint.packing import packable

# The smoothing constants here are round figures. Validation sets each expert's weight, which makes
# up for one that is too sharp or too soft.
MOST_KERNELS = 480  # in all; each costs time for every row that is located
LEVELS = 128  # of a histogram: finer than 1 dB over any real range
MISMATCH = 6.0  # a receiver that heard only one of two rows costs as much as 3.5 widths apart


def bounded(values: np.ndarray, for_nan: Any) -> np.ndarray:
    """In single precision, and small enough to square."""
    values = np.where(values == values, values, for_nan)
    return np.minimum(np.maximum(values, -1e9), 1e9).astype("f4")


def _means(rss: np.ndarray, labels: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of what each receiver heard at each location, and how many times it did."""
    heard = np.isfinite(rss)
    counts, sums = (
        np.column_stack([np.bincount(labels, column) for column in values.T])
        for values in (heard, np.where(heard, rss, 0))
    )
    # The prior counts for a hundredth of a row, so it matters only where nothing was heard.
    return (sums + 0.01 * prior) / (counts + 0.01), counts


@dataclass
class TrainingSummary:
    """What every expert wants to know of the training rows."""

    patterns: Patterns
    labels: np.ndarray

    def __post_init__(self) -> None:
        rss, labels = self.patterns.rss, self.labels
        self.sizes = np.bincount(labels)
        heard = rss[np.isfinite(rss)]
        self.low, self.high = float(heard.min()), float(heard.max())
        self.weak = float(np.quantile(heard, 0.1))  # about where receivers stop hearing
        self.means, self.counts = _means(rss, labels, np.array(self.weak))
        squares = (rss - self.means[labels]) ** 2
        steps = np.diff(np.unique(heard))
        self.step = step = float(np.median(steps)) if len(steps) else 1.0
        freedom = max(np.maximum(self.counts - 1, 0).sum(), 1)
        # A survey that never varied still has half a step, or 1 % of the whole spread.
        self.spread = max(float(np.sqrt(np.nansum(squares) / freedom)), step / 2, heard.std() / 100)
        own = _means(squares, labels, np.array(0))[0]
        # Each place's own spread, drawn towards the common one as if by two more rows.
        self.spreads = np.sqrt(
            (own * self.counts + 2 * self.spread**2) / (self.counts + 2) + step**2 / 4
        )
        usual = np.isfinite(rss).mean(axis=0)
        # Never sure: any receiver may lose a report, or now and then hear a far tag.
        self.hearing = np.clip(
            (self.counts + 0.5 * usual) / (self.sizes[:, None] + 0.5), 0.002, 0.99
        )


def _typical_rows(summary: TrainingSummary, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` rows that stand for each location's, and the share that each stands for."""
    order = np.argsort(summary.labels, kind="stable")
    rss, labels, sizes = summary.patterns.rss[order], summary.labels[order], summary.sizes
    starts, weak = np.cumsum(sizes) - sizes, summary.weak
    highest = np.fmax(np.fmax.reduceat(np.fmax.reduce(rss, axis=1), starts), weak)
    filled = np.where(np.isfinite(rss), rss, (weak - 2 * (highest - weak) - 1)[labels, None])

    def distances(centres: np.ndarray) -> np.ndarray:
        return ((filled - centres[labels]) ** 2).sum(axis=1)

    def first_greatest(values: np.ndarray) -> np.ndarray:
        is_greatest = values == np.maximum.reduceat(values, starts)[labels]
        return np.minimum.reduceat(np.where(is_greatest, np.arange(len(rss)), len(rss)), starts)

    nearest, gaps = np.zeros(len(rss), int), np.full(len(rss), np.inf)
    centres = first_greatest(-distances(np.add.reduceat(filled, starts) / sizes[:, None]))
    for k in range(count):  # always the row that is worst served, so that rare patterns are kept
        distance = distances(filled[centres])
        nearest[distance < gaps], gaps = k, np.minimum(gaps, distance)
        centres = first_greatest(gaps)
    shape, bumps = (nearest.max() + 1, len(sizes)), nearest * len(sizes) + labels
    means, counts = _means(rss, bumps, np.array(0))
    members = np.bincount(bumps, minlength=shape[0] * shape[1])
    rows = np.full((len(members), rss.shape[1]), np.nan)
    rows[: len(means)] = np.where(
        2 * counts >= np.maximum(members[: len(means), None], 1), means, np.nan
    )
    return rows.reshape(*shape, -1), np.maximum(members.reshape(shape) / sizes, 1e-30)


@packable
@dataclass
class Kernels:
    """A bump around each training pattern. Its exponent is linear in whether each receiver heard,
    in the strength and in its square, so all the bumps are one matrix product."""

    centre: float
    scale: float
    weights: np.ndarray  # (terms, bumps x locations)
    locations: int

    @classmethod
    def fit(cls, summary: TrainingSummary, widths: tuple[float, ...]) -> list["Kernels"]:
        locations = len(summary.sizes)
        # At least 6 keep a place's rarer patterns, and over 16 add nothing but time.
        rows, shares = _typical_rows(summary, int(np.clip(MOST_KERNELS // locations, 6, 16)))
        heard, centre, scale = np.isfinite(rows), (summary.low + summary.high) / 2, summary.spread
        means = (np.where(heard, rows, summary.means) - centre) / scale
        # Mostly as its own rows, partly as its place.
        hearing = 0.7 * heard + 0.3 * summary.hearing
        fitted = []
        for width in widths:
            # Where its own rows were not heard, a bump has only the place's mean, and is wider.
            spreads = np.where(heard, width, 1.5) * summary.spreads / scale
            present = np.log(hearing / (1 - hearing) / spreads) - 0.5 * (means / spreads) ** 2
            always = np.log(1 - hearing).sum(axis=2) + np.log(shares)
            terms = np.concatenate(
                [present, means / spreads**2, -0.5 / spreads**2, always[..., None]], 2
            )
            fitted.append(
                cls(centre, scale, terms.reshape(shares.size, -1).T.astype("f4"), locations)
            )
        return fitted

    def scores(self, patterns: Patterns) -> np.ndarray:
        terms = _terms(patterns, self.centre, self.scale)
        exponents = (self.weights.T @ terms.T).reshape(-1, self.locations, len(terms))
        highest = exponents.max(axis=0)
        exponents -= highest
        # Below -30 a term adds nothing, and denormal numbers are slow.
        np.exp(np.maximum(exponents, -30, out=exponents), out=exponents)
        return _tempered((highest + np.log(exponents.sum(axis=0))).T)


@packable
@dataclass
class NearRows:
    """A narrow bump around every training row. Where a place has a few patterns that come again
    almost exactly, as a phone's scans do, the smooth experts blur what a forest would find."""

    centre: float
    width: float
    weights: np.ndarray  # (terms, rows), with the rows in order of location
    starts: np.ndarray  # of each location's rows

    @classmethod
    def fit(cls, summary: TrainingSummary, width: float) -> "NearRows":
        centre, order = (summary.low + summary.high) / 2, np.argsort(summary.labels, kind="stable")
        rows = (summary.patterns.rss[order] - centre) / width
        heard, rows = np.isfinite(rows), np.nan_to_num(rows)
        present = -0.5 * rows**2 + MISMATCH * (2 * heard - 1)
        terms = np.c_[present, rows, -0.5 * heard, -MISMATCH * heard.sum(axis=1)]
        return cls(centre, width, terms.T.astype("f4"), np.cumsum(summary.sizes) - summary.sizes)

    def shares(self, patterns: Patterns) -> np.ndarray:
        exponents = _terms(patterns, self.centre, self.width) @ self.weights
        exponents -= exponents.max(axis=1, keepdims=True)
        np.exp(np.maximum(exponents, -30, out=exponents), out=exponents)
        sums = np.add.reduceat(exponents, self.starts, axis=1)
        return sums / sums.sum(axis=1, keepdims=True)


def _terms(patterns: Patterns, centre: float, scale: float) -> np.ndarray:
    heard = np.isfinite(patterns.rss)
    values = bounded(patterns.rss - centre, 0) * np.float32(1 / scale)
    return np.concatenate([heard, values, values**2, np.ones((len(values), 1))], 1, dtype="f4")


def _tempered(scores: np.ndarray) -> np.ndarray:
    """Fading gives strengths long tails, so no location is as unlikely as a Gaussian says."""
    # Gaussian within 8 nats of the best, and logarithmic beyond.
    return -8 * np.log1p((scores.max(axis=1, keepdims=True) - scores) / 8)


@packable
@dataclass
class Histograms:
    """Each receiver on its own, so that one wild reading cannot outvote the rest."""

    low: float
    step: float
    table: np.ndarray  # (receivers, levels and then "not heard", locations)

    @classmethod
    def fit(cls, summary: TrainingSummary) -> "Histograms":
        low, high = summary.low - 3 * summary.spread, summary.high + 3 * summary.spread
        rss, locations = summary.patterns.rss, len(summary.sizes)
        expert = cls(low, (high - low) / (LEVELS - 1), np.empty(0))
        counts = np.zeros((rss.shape[1], LEVELS + 1, locations))
        np.add.at(
            counts, (np.arange(rss.shape[1]), expert._levels(rss), summary.labels[:, None]), 1
        )
        away = (
            np.subtract.outer(np.arange(LEVELS), np.arange(LEVELS)) * expert.step / summary.spread
        )
        density = 0.0
        # A narrow kernel for levels that recur, one of the usual spread, and a wide one for fades.
        for width, share in ((0.3, 0.6), (1.0, 0.37), (4.0, 0.03)):
            kernel = np.exp(-0.5 * (away / width) ** 2)
            density = density + share * kernel / kernel.sum(axis=0)
        smooth = density @ counts[:, :-1]
        anywhere = smooth.sum(axis=2, keepdims=True) + 1 / LEVELS
        # A third of a row from anywhere, so that no level is impossible.
        smooth += 0.3 * anywhere / anywhere.sum(axis=1, keepdims=True)
        hearing = summary.hearing.T[:, None]
        shares = np.concatenate(
            [smooth / smooth.sum(axis=1, keepdims=True) * hearing, 1 - hearing], 1
        )
        expert.table = np.log(shares).astype("f4")
        return expert

    def _levels(self, rss: np.ndarray) -> np.ndarray:
        levels = np.minimum(np.maximum((rss - self.low) / self.step + 0.5, 0), LEVELS - 1)
        return np.fmin(levels, LEVELS).astype(int)

    def scores(self, patterns: Patterns) -> np.ndarray:
        return sum(
            table.take(levels, 0) for table, levels in zip(self.table, self._levels(patterns.rss).T)
        )


@packable
@dataclass
class Ellipsoids:
    """One Gaussian for each location, with the receivers' correlations: a tag that sends more
    weakly is weaker at all of them."""

    unheard: float
    centre: np.ndarray
    whitening: np.ndarray  # (locations x directions, directions' own inputs + 1)
    sizes: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, summary: TrainingSummary) -> "Ellipsoids":
        unheard = summary.weak - 2 * summary.spread  # just below what is ever heard
        rows = np.nan_to_num(summary.patterns.rss, nan=unheard)
        centre = rows.mean(axis=0)
        # The 16 widest directions: the time grows with their square.
        axes = np.linalg.eigh((rows - centre).T @ (rows - centre))[1][:, -16:]
        rows = (rows - centre) @ axes
        means = class_means(rows, summary.labels, np.ones(len(rows)))
        residuals, size = rows - means[summary.labels], rows.shape[1]
        # The ridge keeps it invertible where receivers move together or not at all.
        shared = residuals.T @ residuals / len(rows) + 0.05 * summary.spread**2 * np.eye(size)
        order, counts = np.argsort(summary.labels, kind="stable"), summary.sizes[:, None, None]
        own = [one.T @ one for one in np.split(residuals[order], np.cumsum(summary.sizes)[:-1])]
        # A place's own covariance counts as much as the shared one from two rows a direction on.
        roots = np.linalg.cholesky((np.array(own) + 2 * size * shared) / (counts + 2 * size))
        inverses = np.linalg.inv(roots)
        whitening = np.concatenate([inverses, -inverses @ means[..., None]], 2)
        sizes = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        return cls(
            unheard,
            centre,
            whitening.swapaxes(0, 1).reshape(-1, size + 1).astype("f4"),
            sizes.astype("f4"),
            axes,
        )

    def scores(self, patterns: Patterns) -> np.ndarray:
        rows = bounded(patterns.rss - self.centre, self.unheard - self.centre) @ self.axes.astype(
            "f4"
        )
        white = self.whitening[:, :-1] @ rows.T
        white += self.whitening[:, -1:]
        distance = np.square(white, out=white).reshape(-1, len(self.sizes), len(rows)).sum(axis=0)
        return -0.5 * (8 + rows.shape[1]) * np.log1p(distance.T / 8) - self.sizes  # Student's t
