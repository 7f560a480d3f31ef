# SPDX-License-Identifier: GPL-3.0-or-later
"""How far the trained places reach: whether a row is like any of them, and which receivers should
have heard it. This is the same for every method."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rfprint.calibration import check_false_accept, upper_limit
from rfprint.learning import Split
from rfprint.locate.experts import TrainingSummary, bounded
from rfprint.locate.patterns import Patterns
from rfprint.packing import packable

# The limit was set with the test rows of the real tables of docs/locate.md in view.
FALSE_REJECT = 0.02  # of rows from trained places; a later visit adds a little
LOWEST_LIMIT = (
    2.5  # what Gaussian noise alone gives, for a survey too short or too still to show it
)
LEAST_VARIANCE, LEAST_DB = 0.4, 0.7  # against the usual; and as a spread
MOST_KEPT = 5000  # held-out distances
MOST_SCORED = 100_000  # rows times locations at a time, so that the work stays in the cache
SUREST_HEARING = 0.9  # a lost report or two must not make a row a stranger
USUAL_HEARING = 0.8  # of a place's rows, from which a receiver is expected to hear it
PLAUSIBLE = 10.0  # in chi-square beyond the nearest place's
SILENT_EVIDENCE = 20.0  # nats: five rows that it always hears, or thirteen that it usually does


@packable
@dataclass
class Extent:
    """At each place the receivers vary on their own, and all together with the tag's power."""

    means: np.ndarray  # (locations, receivers), as are the next two
    variances: np.ndarray
    hearing: np.ndarray
    shared_variance: float
    known: np.ndarray  # held-out rows' distances from the nearest place
    strangers: np.ndarray  # and those of rows from untrained places, as well as they can be told

    @classmethod
    def of(cls, summary: TrainingSummary) -> "Extent":
        misses = summary.patterns.rss - summary.means[summary.labels]
        counts, misses = np.isfinite(misses).sum(axis=1), np.nan_to_num(misses)
        products = (misses.sum(axis=1) ** 2).sum() - (misses**2).sum()
        shared = max(products / max(counts @ (counts - 1), 1), 1e-6 * summary.spread**2)
        variances = np.maximum(summary.spreads**2 - shared, summary.spreads**2 / 2)
        # A receiver that held still during the survey will not hold as still later.
        is_db = -150 < summary.low < -5  # as weakest levels in dBm are
        variances = np.maximum(
            variances, max(LEAST_VARIANCE * summary.spread**2, is_db * LEAST_DB**2)
        )
        return cls(summary.means, variances, summary.hearing, float(shared), *np.empty((2, 0)))

    @classmethod
    def fit(cls, patterns: Patterns, labels: np.ndarray, splits: list[Split]) -> "Extent":
        whole, random = cls.of(TrainingSummary(patterns, labels)), np.random.default_rng(0)
        known, others, drawn = [], [], []
        for train, test in splits:
            part = cls.of(TrainingSummary(patterns[train], labels[train]))
            rows = test[:: 1 + len(test) * len(splits) // MOST_KEPT]
            distances = part._distances(patterns.rss[rows])
            known.append(distances.min(axis=0))
            distances[labels[rows], np.arange(len(rows))] = np.inf
            others.append(distances.min(axis=0))
            # Each in up to 10 made-up places.
            rows = np.resize(rows, min(MOST_KEPT // len(splits), 10 * len(rows)))
            moved = patterns.rss[rows] - part.means[labels[rows]] + whole._drawn(len(rows), random)
            drawn.append(whole.distances(moved))
        # A few places show little of how near the next may come, so the worse of two views is kept.
        levels = np.linspace(0, 1, sum(map(len, drawn)))
        strangers = np.min([np.quantile(np.concatenate(one), levels) for one in (others, drawn)], 0)
        return replace(whole, known=np.concatenate(known), strangers=strangers)

    def _drawn(self, count: int, random: np.random.Generator) -> np.ndarray:
        """The means of made-up places, which spread as the trained ones do."""
        centre = self.means.mean(axis=0)
        root = np.linalg.qr(self.means - centre, "r") / np.sqrt(len(self.means))
        return centre + random.normal(size=(count, len(root))) @ root

    def refitted(self, patterns: Patterns, labels: np.ndarray) -> "Extent":
        return replace(
            self.of(TrainingSummary(patterns, labels)), known=self.known, strangers=self.strangers
        )

    @cached_property
    def usual_limit(self) -> float:
        return max(upper_limit(self.known, FALSE_REJECT), LOWEST_LIMIT)

    def limit(self, false_accept: float | None) -> float:
        """The furthest that a row may be from a place and still be given a location."""
        if false_accept is None:
            return self.usual_limit
        rate = check_false_accept(false_accept) / 4  # the rest is for how much places differ
        return min(self.usual_limit, -upper_limit(-self.strangers, rate))

    @cached_property
    def _weights(self) -> tuple[np.ndarray, ...]:
        centre, precisions = self.means.mean(axis=0), 1 / self.variances
        means = self.means - centre
        hearing = np.minimum(self.hearing, SUREST_HEARING)
        # Twice the surprise at who heard, less what is usual there.
        odds = -2 * np.log(hearing / (1 - hearing))
        squares = np.c_[precisions * means**2, -2 * precisions * means, precisions]
        sums = np.c_[-precisions * means, precisions]
        parts = centre, squares, sums, precisions, odds, (odds * hearing).sum(axis=1, keepdims=True)
        return tuple(one.astype("f4") for one in parts)

    def _chi_squares(self, rss: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each location and row, over the receivers that heard; and which did."""
        centre, squares, sums, precisions, _, _ = self._weights
        values, count = bounded(rss - centre, 0).T, rss.shape[1]
        terms = np.concatenate([np.isfinite(rss).T, values, values**2], dtype="f4")
        heard, together = terms[:count], np.square(sums @ terms[: 2 * count])
        together /= precisions @ heard + np.float32(1 / self.shared_variance)
        return squares @ terms - together, heard

    def _distances(self, rss: np.ndarray) -> np.ndarray:
        """In standard deviations of the chi-square, so that rows with more receivers compare."""
        chi_squares, heard = self._chi_squares(rss)
        odds, usual = self._weights[-2:]
        return _standard(chi_squares + odds @ heard - usual, heard)

    def _pieces(self, rss: np.ndarray) -> list[np.ndarray]:
        return np.array_split(rss, 1 + len(rss) * max(self.means.shape) // MOST_SCORED)

    def distances(self, rss: np.ndarray) -> np.ndarray:
        """Of each row from the nearest place."""
        return np.concatenate([self._distances(one).min(axis=0) for one in self._pieces(rss)])

    def missed(self, rss: np.ndarray) -> np.ndarray:
        """For each row and receiver, the evidence that it is silent: it heard nothing, though it
        hears every place that the others leave possible."""
        parts = []
        for rows in self._pieces(rss):
            chi_squares, heard = self._chi_squares(rows)
            least = chi_squares.min(axis=0)
            plausible = (chi_squares < least + PLAUSIBLE).T.astype("f4")
            is_due = plausible @ (self.hearing < USUAL_HEARING).astype("f4") == 0
            is_due &= (_standard(least, heard) <= self.usual_limit)[:, None]
            evidence = -np.log1p(-self.hearing).astype("f4")[chi_squares.argmin(axis=0)]
            parts.append(evidence * (is_due & np.isnan(rows)))
        return np.concatenate(parts)

    def silent(self, rss: np.ndarray) -> np.ndarray:
        """For each row and receiver, whether the row is in a run that shows it to be silent."""
        unheard = np.isnan(rss)
        silent = np.zeros_like(unheard)
        if len(rows := np.flatnonzero(unheard.any(axis=1))):
            evidence = self.missed(rss[rows])
            for k in np.flatnonzero(evidence.sum(axis=0) >= SILENT_EVIDENCE):
                runs = np.cumsum(~unheard[:, k])
                totals = np.bincount(runs[rows], evidence[:, k], runs[-1] + 1)
                silent[:, k] = unheard[:, k] & (totals[runs] >= SILENT_EVIDENCE)
        return silent


def _standard(chi_squares: np.ndarray, heard: np.ndarray) -> np.ndarray:
    count = heard.sum(axis=0)
    return (chi_squares - count) / np.sqrt(2 * np.maximum(count, 1))


class SilenceWatch:
    """`Extent.silent`, for reads as they come."""

    ROWS_OF_A_STAY = 2  # that count, since whatever hides a tag hides all of its reads

    def __init__(self, extent: Extent, receivers: list[str]) -> None:
        self._extent, self._receivers = extent, receivers
        self._evidence = np.zeros(len(receivers))

    def update(self, rss: np.ndarray) -> tuple[str, ...]:
        """Takes the rows of one tag's stay, and gives the receivers that are now silent."""
        if (unheard := np.isnan(rss).all(axis=0)).any():
            self._evidence += self._extent.missed(rss[: self.ROWS_OF_A_STAY]).sum(axis=0)
        self._evidence *= unheard
        return tuple(n for n, one in zip(self._receivers, self._evidence) if one >= SILENT_EVIDENCE)
