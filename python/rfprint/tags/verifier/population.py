# SPDX-License-Identifier: GPL-3.0-or-later
"""How tags differ from each other, and how one tag differs between visits.

A placement's traits are the model's centre, plus the chip's own offset, plus the visit's, plus a
measuring error of known size. A trait that was not measured has an infinite error.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from rfprint.tags.measurements import MOST_VISIT, TRAITS
from rfprint.tags.placement import Placement

# Four degrees of freedom give a spread to a third, and six to 30 %. With fewer, it is a guess.
FEWEST_TAGS = 5
FEWEST_REVISITS = 6
MOST_FREEDOM = 30  # few degrees of freedom make heavy tails, which real visits will have
# From four real tags of one model: their clocks' spread, and how much of it one moved in two days.
REAL_CLOCK_SPREAD_PPM = 1750
REAL_VISIT_RATIO = 0.3
SELF_SUFFICIENT_TAGS = 12  # a model with this many does not borrow the others' spread
_IDLE_TRAIT = 0.003  # how often a trait in which chips do not differ may seem to tell them apart
_PAIRED_TAGS = 200  # whose 20,000 pairs are plenty
_LEAST_INDEPENDENCE = 0.01  # see _correlation
_TINY = 1e-12


@dataclass(frozen=True)
class Visits:
    """Placements of several tags, a row each. `tag` counts from 0."""

    mean: np.ndarray
    variance: np.ndarray
    tag: np.ndarray

    @classmethod
    def of(cls, tags: Sequence[Sequence[Placement]]) -> "Visits":
        rows = [(one.mean, one.variance + one.doubt) for own in tags for one in own]
        table = np.array(rows).reshape(-1, 2, len(TRAITS))
        return cls(table[:, 0], table[:, 1], np.repeat(np.arange(len(tags)), list(map(len, tags))))

    @property
    def tags(self) -> int:
        return int(self.tag.max(initial=-1)) + 1

    @property
    def revisits(self) -> int:
        return len(self.tag) - self.tags

    def of_tags(self, wanted: np.ndarray) -> "Visits":
        rows = wanted[self.tag]
        return Visits(self.mean[rows], self.variance[rows], (np.cumsum(wanted) - 1)[self.tag[rows]])


@dataclass(frozen=True)
class Scatter:
    """Variance about the means of groups, beyond the known errors, and the correlation of both."""

    variance: np.ndarray
    correlation: np.ndarray
    freedom: np.ndarray  # for each trait
    residuals: np.ndarray  # standardised

    @classmethod
    def fit(cls, values: np.ndarray, errors: np.ndarray, group: np.ndarray) -> "Scatter":
        counts = _sums(np.isfinite(errors), group)
        freedom = np.maximum(counts - 1, 0).sum(axis=0)
        divisor = np.maximum(freedom, 1)
        variance = values.var(axis=0) * len(group) / divisor + _TINY
        # Paule and Mandel's estimate: the variance at which the residuals are as large as expected.
        for _ in range(12):
            weights = 1 / (variance + errors)
            residuals = values - pooled(values, variance + errors, group)[0][group]
            squares = weights * residuals**2
            excess = squares.sum(axis=0) - freedom
            slope = (weights * squares).sum(axis=0) + 1e-200
            variance = np.maximum(variance + excess / slope * (1 + excess / divisor), _TINY)
        residuals = residuals * np.sqrt(weights)
        return cls(variance, shrunk_correlation(residuals, freedom.max()), freedom, residuals)

    @classmethod
    def assumed(cls, variance: np.ndarray, freedom: int) -> "Scatter":
        count = len(variance)
        return cls(variance, np.eye(count), np.full(count, freedom), np.empty((0, count)))

    def covariance(self, variance: np.ndarray) -> np.ndarray:
        """Zero for a trait that was not measured."""
        spread = np.sqrt(np.where(np.isfinite(variance), variance, 0))
        return self.correlation * np.outer(spread, spread)

    def pool(self, visits: Visits) -> tuple[np.ndarray, np.ndarray]:
        """Each tag's traits, and their variances."""
        return pooled(visits.mean, self.variance + visits.variance, visits.tag)


# For a store without revisits.
ASSUMED_VISITS = Scatter.assumed(MOST_VISIT, MOST_FREEDOM)


def visit_scatter(visits: Visits) -> Scatter | None:
    """None with too few revisits to learn it from."""
    enough = visits.revisits >= FEWEST_REVISITS
    return Scatter.fit(visits.mean, visits.variance, visits.tag) if enough else None


def _sums(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    columns = values.shape[1]
    cells = (group[:, None] * columns + np.arange(columns)).ravel()
    return np.bincount(cells, values.ravel()).reshape(-1, columns)


def pooled(
    values: np.ndarray, variances: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's weighted mean, and its variance."""
    weight, total = _sums(1 / variances, group), _sums(values / variances, group)
    variance = np.divide(1, weight, out=np.full_like(weight, np.inf), where=weight > 0)
    return total * np.where(weight > 0, variance, 0), variance


def typical(errors: np.ndarray) -> np.ndarray:
    """Each trait's median, over the rows in which it was measured."""
    middle = np.isfinite(errors).sum(axis=0) // 2
    return np.sort(errors, axis=0)[middle, np.arange(errors.shape[1])]


def _sample_correlation(residuals: np.ndarray) -> np.ndarray:
    unit = residuals / (np.linalg.norm(residuals, axis=0) + 1e-200)
    correlation = unit.T @ unit
    np.fill_diagonal(correlation, 1)
    return correlation


def shrunk_correlation(residuals: np.ndarray, freedom: float) -> np.ndarray:
    """Drawn towards none, the more the fewer rows there are for each trait. No combination of
    traits is ever trusted to be very exact: small non-linearities would break it."""
    count = residuals.shape[1]
    doubt = max(count**2 / (count**2 + freedom**2), _LEAST_INDEPENDENCE)
    return (1 - doubt) * _sample_correlation(residuals) + doubt * np.eye(count)


def _at_least(matrix: np.ndarray, floor: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, floor) @ vectors.T


def _neighbourly_variance(values: np.ndarray, model: np.ndarray) -> float:
    """The variance of a normal population in which as many pairs lie as close together: the Qn of
    Rousseeuw and Croux. Near neighbours are what a clone is among, whatever the tails do."""
    first, second = np.triu_indices(min(len(values), _PAIRED_TAGS), 1)
    gaps = np.abs(values[first] - values[second])[model[first] == model[second]]
    # Half of the gaps in a normal population are under 0.954 sigma.
    return float(np.median(gaps) / 0.954) ** 2 if len(gaps) else 0.0


@dataclass(frozen=True)
class Population:
    """One model of tag."""

    centre: np.ndarray
    between: np.ndarray  # covariance of the chips' own offsets
    telling: np.ndarray  # the part of it that can be relied on to tell a clone
    visit: Scatter
    freedom: np.ndarray  # of `between`, for each trait

    @property
    def tags(self) -> int:
        return int(self.freedom.max()) + 1

    @property
    def known(self) -> np.ndarray:
        return (self.freedom >= FEWEST_TAGS - 1) & (self.visit.freedom >= FEWEST_REVISITS)

    @classmethod
    def fit(cls, visits: Visits, visit: Scatter, model: np.ndarray, which: int) -> "Population":
        """`model` numbers each tag's model. All share one spread; the centre is that of `which`."""
        means, errors = visit.pool(visits)
        chips = Scatter.fit(means, errors, model)
        error = np.nan_to_num(typical(errors), posinf=1)
        total = chips.variance + error
        scale = np.sqrt(np.outer(total, total))
        # As it was seen: to draw it towards none would credit clones with more ways to differ.
        correlation = _sample_correlation(chips.residuals)
        between = _at_least(correlation - visit.covariance(error) / scale, 1e-6) * scale

        by_chance = fdtrc(np.maximum(chips.freedom, 1), np.maximum(visit.freedom, 1), total / error)
        near = np.zeros(len(TRAITS))
        for trait in np.flatnonzero(by_chance < _IDLE_TRAIT):
            rows = np.isfinite(errors[:, trait])
            near[trait] = _neighbourly_variance(means[rows, trait], model[rows]) - error[trait]
        kept = np.sqrt(np.clip(near / between.diagonal(), 0, 1))
        centre = pooled(means, chips.variance + errors, model)[0][which]
        return cls(centre, between, between * np.outer(kept, kept), visit, chips.freedom)

    def as_if_mixed(self, visit_variance: np.ndarray) -> "Population":
        """With chips no further apart, against their visits, than the measured real ones are."""
        widest = visit_variance / REAL_VISIT_RATIO**2
        shrink = np.sqrt(np.minimum(widest / (self.telling.diagonal() + _TINY), 1))
        return replace(self, telling=self.telling * np.outer(shrink, shrink))
