# SPDX-License-Identifier: GPL-3.0-or-later
"""How a placement differs from an enrolment, and how rare that is for the chip and for a clone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, ndtr

from rfprint.tags.measurements import LEAST_VISIT, in_units
from rfprint.tags.placement import Placement
from rfprint.tags.verifier.population import FEWEST_REVISITS, MOST_FREEDOM, Scatter, Visits


@dataclass(frozen=True)
class Difference:
    """A placement less an enrolment. Arrays are zero outside `known`."""

    value: np.ndarray
    known: np.ndarray  # the traits that both have
    visit: Scatter
    visits: float  # how many visits' worth of scatter it holds
    steady: np.ndarray  # the variance that it would have, were the placement measured exactly
    error: np.ndarray  # of the placement's measurement
    doubt: np.ndarray  # of its correction
    base: np.ndarray  # what was taken away

    @classmethod
    def of(cls, visit: Scatter, own: Sequence[Placement], placement: Placement) -> "Difference":
        mean, variance = (part[0] for part in visit.pool(Visits.of([own])))
        return cls.between(visit, mean, variance, 1 + 1 / len(own), placement)

    @classmethod
    def between(
        cls,
        visit: Scatter,
        mean: np.ndarray,
        variance: np.ndarray,
        visits: float,
        placement: Placement,
    ) -> "Difference":
        known = np.isfinite(variance + placement.variance) & (visit.freedom >= FEWEST_REVISITS)
        value, steady, error, doubt = np.where(
            known,
            [placement.mean - mean, variance + visit.variance, placement.variance, placement.doubt],
            0,
        )
        return cls(value, known, visit, visits, steady, error, doubt, mean)

    @property
    def in_units(self) -> np.ndarray:
        return in_units(self.base + self.value) - in_units(self.base)

    @property
    def freedom(self) -> float:
        return self.visit.freedom[self.known].min(initial=MOST_FREEDOM)

    def covariance(self, least_visit: np.ndarray | float = 0.0) -> np.ndarray:
        """For the same chip, whose visits are taken to vary by at least `least_visit`."""
        unseen = np.maximum(least_visit - self.visit.variance, 0) * self.visits
        learned = self.visit.covariance(self.steady + self.error + self.doubt)
        return learned + np.diag(unseen * self.known)

    def sigmas(self, covariance: np.ndarray | None = None) -> np.ndarray:
        covariance = self.covariance(LEAST_VISIT) if covariance is None else covariance
        return self.value / np.sqrt(covariance.diagonal() + ~self.known)

    def tail(self, covariance: np.ndarray | None = None) -> float:
        """How often the same chip differs this much, in all the traits together."""
        covariance = self.covariance(LEAST_VISIT) if covariance is None else covariance
        rows = self.known
        return tail_probability(self.value[rows], covariance[np.ix_(rows, rows)], self.freedom)


def tail_probability(difference: np.ndarray, covariance: np.ndarray, freedom: float) -> float:
    """Of a difference this large, where the covariance was itself estimated."""
    if not (count := len(difference)):
        return 1.0
    return float(
        fdtrc(count, freedom, difference @ np.linalg.solve(covariance, difference) / count)
    )


def share_within(weights: np.ndarray, limit: float) -> float:
    """The chance that a weighted sum of squared normal numbers is at most `limit`, by the
    saddlepoint approximation. It errs upwards, by at most a sixth, however far out the tail."""
    if not len(weights):
        return 1.0
    limit = max(limit, 1e-30 * weights.max())
    # Newton's method on the reciprocal of the tilted mean, which is nearly a straight line.
    tilt = (1 / weights.max() - 1 / limit) / 2
    for _ in range(30):
        tilted = weights / (1 - 2 * tilt * weights)
        mean, variance = tilted.sum(), 2 * tilted @ tilted
        if abs(mean - limit) < 1e-9 * limit:
            break
        tilt -= (mean / limit - 1) * mean / variance
    root = np.sign(tilt) * np.sqrt(max(2 * tilt * limit - np.log(tilted / weights).sum(), 0))
    if abs(root) < 1e-3:  # at the mean the formula is 0 / 0; this is its limit
        return float(ndtr(8 * (weights**3).sum() / variance**1.5 / 6))
    return float(ndtr(root + np.log(tilt * np.sqrt(variance) / root) / root))


class Comparison:
    """Weighs a difference as "the same" against "another", which adds `apart` to its covariance.

    Only the difference counts, and not where in its model the tag lies. So the region that passes
    is an ellipsoid about the enrolment, and by Anderson's inequality no shift of all the tags
    together, as by a warmer room, can bring more clones into it."""

    def __init__(self, same: np.ndarray, least_same: np.ndarray, apart: np.ndarray) -> None:
        """A clone is not credited with errors that are only estimates, hence `least_same`."""
        self.used = (apart.diagonal() > 0) & (same.diagonal() > 0)
        cells = np.ix_(self.used, self.used)
        scale = 1 / np.sqrt(np.outer(same.diagonal(), same.diagonal())[cells])
        same, least_same, apart = (part[cells] * scale for part in (same, least_same, apart))
        metric = np.linalg.inv(same) - np.linalg.inv(same + apart)
        self._metric = metric * scale
        self._volume = (np.linalg.slogdet(same + apart)[1] - np.linalg.slogdet(same)[1]) / 2
        self._same, self._other = (
            np.maximum(np.linalg.eigvals(metric @ spread).real, 1e-12)
            for spread in (same, least_same + apart)
        )

    @classmethod
    def of_chips(cls, difference: Difference, telling: np.ndarray) -> "Comparison":
        least = difference.visit.covariance(difference.steady)
        return cls(difference.covariance(), least, 2 * telling)

    def distance(self, difference: np.ndarray) -> np.ndarray:
        used = difference[..., self.used]
        return (used @ self._metric * used).sum(axis=-1)

    def score(self, difference: np.ndarray) -> float:
        """The log-likelihood ratio of "the same" over "another"."""
        return float(self._volume - self.distance(difference) / 2)

    def chance(self, distance: float) -> float:
        """The share of the others that come at least this near."""
        return share_within(self._other, float(distance))

    def usual_chance(self) -> float:
        """What the same chip reaches about four times in five: a sigma above its mean distance."""
        return self.chance(self._same.sum() + np.sqrt(2 * self._same @ self._same))
