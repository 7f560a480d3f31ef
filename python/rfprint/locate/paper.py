# SPDX-License-Identifier: GPL-3.0-or-later
"""The methods of Mateo et al.: a perceptron, its two baselines, and lateration. To each, a receiver
that heard nothing heard a little less than the weakest signal."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rfprint.errors import InputError
from rfprint.learning import Perceptron, class_means, squared_distances
from rfprint.locate.patterns import Patterns, plain_name
from rfprint.packing import packable

Points = dict[str, tuple[float, ...]]


@packable
@dataclass
class NearestMean:
    means: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return -np.sqrt(squared_distances(rows, self.means))


@packable
@dataclass
class Lateration:
    """Strength falls by 10 n dB for each tenfold distance, so each receiver gives a range."""

    receivers: np.ndarray  # x and y of each
    at_one: np.ndarray  # each one's strength at a distance of 1
    exponent: float
    places: np.ndarray

    @classmethod
    def fit(cls, means: np.ndarray, places: np.ndarray, known: np.ndarray | None) -> "Lateration":
        """Receivers whose places are not `known` are put where the strengths say they are."""
        from scipy.optimize import least_squares

        size, count = float(np.ptp(places, axis=0).max()) or 1.0, means.shape[1]
        near = size / 20  # a receiver's height, as it were, which keeps the logarithm finite

        def unpacked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
            where = values[count + 1 :].reshape(-1, 2) if known is None else known
            return where, values[:count], float(values[count])

        guess = places[means.argmax(axis=0)] + near

        def misses(values: np.ndarray) -> np.ndarray:
            where, at_one, exponent = unpacked(values)
            expected = at_one - 5 * exponent * np.log10(squared_distances(places, where) + near**2)
            # Weak priors: 3 dB of misfit for a receiver moved across the site, or for an exponent 1
            # away from 2.5, which is usual indoors.
            pull = 3 * (where - guess).ravel() / size if known is None else []
            return np.r_[(expected - means).ravel(), 3 * (exponent - 2.5), pull]

        start = np.r_[
            means.mean(axis=0) + 25 * np.log10(size / 2),
            2.5,
            guess.ravel() if known is None else [],
        ]
        where, at_one, exponent = unpacked(least_squares(misses, start, max_nfev=50).x)
        # A lower exponent would make every range enormous.
        return cls(where, at_one, max(exponent, 0.5), places)

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Least squares on the logarithms of the ranges, where the errors are even."""
        ranges = np.log(10) * (self.at_one - rows) / (10 * self.exponent)
        low, high = self.places.min(axis=0), self.places.max(axis=0)
        # 24 points a side are about as fine as `near`.
        grid = np.stack(np.meshgrid(*np.linspace(low, high, 24).T), -1).reshape(-1, 2)
        near = np.max(high - low) / 20 + 1e-9
        expected = 0.5 * np.log(squared_distances(grid, self.receivers) + near**2)
        return grid[squared_distances(ranges, expected).argmin(axis=1)]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return -np.sqrt(squared_distances(self.points(rows), self.places))


@packable
@dataclass
class Classic:
    prior: ClassVar[float] = 0.0  # none is added to its scores

    method: str
    unheard: float
    classifier: Perceptron | NearestMean | Lateration

    @classmethod
    def fit(
        cls,
        method: str,
        patterns: Patterns,
        labels: np.ndarray,
        names: list[str],
        receivers: Points | None = None,
    ) -> "Classic":
        # A little below the weakest signal.
        unheard = float(np.nanmin(patterns.rss) - 0.5 * np.nanstd(patterns.rss))
        rows = np.nan_to_num(patterns.rss, nan=unheard)
        means = class_means(rows, labels, np.ones(len(rows)))
        if method == "nearest":
            return cls(method, unheard, NearestMean(means))
        if method != "lateration":
            # Midway between the inputs and the outputs, and enough to learn with few of each.
            hidden = max(16, (rows.shape[1] + len(means)) // 2) if method == "paper" else 0
            return cls(method, unheard, Perceptron.fit(rows, labels, hidden))
        if missing := [name for name in names if name not in patterns.places]:
            raise InputError(
                f"lateration needs x and y for every location, and {missing[0]} has none"
            )
        if len(patterns.receivers) < 3:
            raise InputError("lateration needs at least three receivers")
        known = None
        if receivers:
            given = {plain_name(name): at for name, at in receivers.items()}
            if missing := [name for name in patterns.receivers if plain_name(name) not in given]:
                raise InputError(f"the receiver {missing[0]} has no x and y")
            known = np.array([given[plain_name(name)] for name in patterns.receivers])
        places = np.array([patterns.places[name] for name in names])
        return cls(method, unheard, Lateration.fit(means, places, known))

    def scores(self, patterns: Patterns) -> np.ndarray:
        return self.classifier.scores(np.nan_to_num(patterns.rss, nan=self.unheard))
