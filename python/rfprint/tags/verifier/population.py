"""How tags differ from each other, and how one tag differs between visits.

A placement's traits are the model's centre, plus the chip's own offset, plus the visit's, plus a
measuring error of known size. All three are taken to be normal.
"""

from dataclasses import dataclass, replace

import numpy as np

FEWEST_TAGS = 5
FEWEST_REVISITS = 6
# From four real tags of one model: their clocks' spread, and how much of it one moved in two days.
REAL_CLOCK_SPREAD_PPM = 1750
REAL_VISIT_RATIO = 0.3
SELF_SUFFICIENT_TAGS = 12  # a model with this many does not borrow the others' spread


@dataclass(frozen=True)
class Visits:
    """Placements of several tags, a row each. `tag` counts from 0."""

    mean: np.ndarray
    variance: np.ndarray
    tag: np.ndarray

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
    freedom: int
    residuals: np.ndarray  # standardised

    @classmethod
    def fit(cls, values: np.ndarray, errors: np.ndarray, group: np.ndarray) -> "Scatter":
        freedom = len(group) - int(group.max()) - 1
        variance = values.var(axis=0) * len(group) / freedom + 1e-12
        # Paule and Mandel's estimate: the variance at which the residuals are as large as expected.
        for _ in range(12):
            weights = 1 / (variance + errors)
            residuals = values - pooled(values, variance + errors, group)[0][group]
            squares = weights * residuals**2
            excess = squares.sum(axis=0) - freedom
            slope = (weights * squares).sum(axis=0) + 1e-300
            variance = np.maximum(variance + excess / slope * (1 + excess / freedom), 1e-12)
        residuals = residuals * np.sqrt(weights)
        return cls(variance, _correlation(residuals, freedom), freedom, residuals)

    def sharing(self, other: "Scatter") -> "Scatter":
        """Traits are correlated mostly by how they are measured, which chips and visits share."""
        both = _correlation(
            np.vstack([self.residuals, other.residuals]), self.freedom + other.freedom
        )
        return replace(self, correlation=_correlation(self.residuals, self.freedom, both))

    def covariance(self, variance: np.ndarray) -> np.ndarray:
        return self.correlation * np.sqrt(np.outer(variance, variance))

    def pool(self, visits: Visits) -> tuple[np.ndarray, np.ndarray]:
        """Each tag's traits, and their variances."""
        return pooled(visits.mean, self.variance + visits.variance, visits.tag)


def visit_scatter(visits: Visits) -> Scatter | None:
    """None with too few revisits to learn it from."""
    enough = visits.revisits >= FEWEST_REVISITS
    return Scatter.fit(visits.mean, visits.variance, visits.tag) if enough else None


def pooled(
    values: np.ndarray, variances: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's weighted mean, and its variance."""
    columns = values.shape[1]
    cells = (group[:, None] * columns + np.arange(columns)).ravel()
    weight, total = (
        np.bincount(cells, part.ravel()).reshape(-1, columns)
        for part in (1 / variances, values / variances)
    )
    return total / weight, 1 / weight


def _correlation(
    residuals: np.ndarray, freedom: int, expected: np.ndarray | None = None
) -> np.ndarray:
    """Keeps only the departures from `expected` that stand out from chance."""
    unit = residuals / (np.linalg.norm(residuals, axis=0) + 1e-300)
    seen = np.arctanh(np.clip(unit.T @ unit, -0.995, 0.995))
    prior = 0 if expected is None else np.arctanh(np.clip(expected, -0.995, 0.995))
    chance = (1 if expected is None else 4) / (freedom - 2) if freedom > 2 else np.inf
    correlation = np.tanh(
        prior + (seen - prior) * np.maximum(1 - chance / ((seen - prior) ** 2 + 1e-12), 0)
    )
    np.fill_diagonal(correlation, 1)
    # No combination of traits is trusted to be very exact: small non-linearities would break it.
    correlation = _at_least(correlation, 0.1)
    return correlation / np.sqrt(np.outer(correlation.diagonal(), correlation.diagonal()))


def _at_least(matrix: np.ndarray, floor: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, floor) @ vectors.T


@dataclass(frozen=True)
class Population:
    """One model of tag."""

    centre: np.ndarray
    between: np.ndarray  # covariance of the chips' own offsets
    visit: Scatter
    freedom: int  # of `between`

    @classmethod
    def fit(cls, visits: Visits, visit: Scatter, model: np.ndarray, which: int) -> "Population":
        """`model` numbers each tag's model. All share one spread; the centre is that of `which`."""
        means, errors = visit.pool(visits)
        chips = Scatter.fit(means, errors, model)
        chips, visit = chips.sharing(visit), visit.sharing(chips)
        error = np.median(errors, axis=0)
        total = chips.variance + error
        scale = np.sqrt(np.outer(total, total))
        between = _at_least(chips.correlation - visit.covariance(error) / scale, 1e-6) * scale
        return cls(
            pooled(means, chips.variance + errors, model)[0][which], between, visit, chips.freedom
        )

    def as_if_mixed(self, error: np.ndarray) -> "Population":
        """With chips no further apart, against their visits, than the measured real ones are."""
        shrink = np.sqrt(np.minimum(error / REAL_VISIT_RATIO**2 / self.between.diagonal(), 1))
        return replace(self, between=self.between * np.outer(shrink, shrink))


def tell_models_apart(means: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Numbers the tags by cluster. A clone is judged against its own model's spread, which the
    spread of a mixed store would overstate."""
    from scipy.cluster.hierarchy import fcluster, ward

    count = len(means)
    best, best_score = np.zeros(count, int), -np.inf
    scale = means.std(axis=0) + 1e-9
    overall = 0.0
    floor = np.median(errors, axis=0)
    # The right scale is the spread inside a model, which each pass knows better than the last.
    for _ in range(3):
        tree = ward(means / scale)
        for models in range(1, min(count // 3, 16) + 1):
            labels = np.unique(fcluster(tree, models, "maxclust"), return_inverse=True)[1]
            sizes = np.bincount(labels)
            residuals = means - pooled(means, np.ones_like(means), labels)[0][labels]
            freedom = count - len(sizes)
            variance = np.maximum((residuals**2).sum(axis=0) / freedom, floor)
            volume = np.log(variance).sum() + np.linalg.slogdet(_correlation(residuals, freedom))[1]
            overall = volume if models == 1 else overall
            likelihood = (
                -freedom / 2 * volume
                - (len(sizes) - 1) / 2 * overall
                + sizes @ np.log(sizes / count)
            )
            score = likelihood - 0.6 * len(sizes) * means.shape[1] * np.log(count)
            if score > best_score:
                best, best_score, next_scale = labels, score, np.sqrt(variance)
        scale = next_scale
    return best
