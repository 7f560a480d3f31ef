"""Whether a placement is the enrolled chip or another of its model, at a chosen false-accept
rate."""

from functools import cached_property

import numpy as np
from scipy.special import expit, fdtrc

from rfprint.tags.evidence import TRAITS, Placement
from rfprint.tags.verifier.population import Population, Scatter, Visits

_DRAWS = np.random.default_rng(0).standard_normal((2, 1500, len(TRAITS)))
# One real tag's clock moved 750 ppm in two days. Placements enrolled in one sitting do not show
# that, so no tag is called counterfeit for less.
_LEAST_VISIT_VARIANCE = np.array([750**2 / 2 if name == "clock_ppm" else 0 for name in TRAITS])
# Chips crowd the centre somewhat more than a normal distribution says.
_SHAPE_MARGIN = 0.48


class Comparison:
    """Compares an enrolment with a later placement, given the variance of each."""

    def __init__(self, population: Population, enrolled: np.ndarray, placed: np.ndarray) -> None:
        between, visit = population.between, population.visit
        self._centre = population.centre
        enrolments, clones = (
            between + visit.covariance(enrolled),
            between + visit.covariance(placed),
        )
        self._gain = np.linalg.solve(enrolments, between)
        self._roots = [
            np.linalg.cholesky(c) for c in (enrolments, clones - between @ self._gain, clones)
        ]
        self._whiten_same, self._whiten_other = (np.linalg.inv(root).T for root in self._roots[1:])
        self._volume = np.log(self._roots[2].diagonal() / self._roots[1].diagonal()).sum()

    def score(self, enrolled: np.ndarray, placed: np.ndarray) -> np.ndarray:
        """The log-likelihood ratio of "the same chip" over "another of its model"."""
        return self._score((enrolled - self._centre) @ self._gain, placed - self._centre)

    def _score(self, expected: np.ndarray, placed: np.ndarray) -> np.ndarray:
        same, other = (placed - expected) @ self._whiten_same, placed @ self._whiten_other
        return self._volume + ((other**2).sum(axis=-1) - (same**2).sum(axis=-1)) / 2

    @cached_property
    def _simulated(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        enrolments, same, other = self._roots
        expected = _DRAWS[0] @ enrolments.T @ self._gain
        genuine = self._score(expected, expected + _DRAWS[1] @ same.T)
        # Genuine draws fill in the clones' far tail; the likelihood ratio is their weight there.
        scores = np.sort(np.r_[genuine, self._score(expected, _DRAWS[1] @ other.T)])
        return genuine, scores, np.cumsum(expit(-scores)[::-1])[::-1] / len(genuine)

    def clone_probability(self, score: np.ndarray) -> np.ndarray:
        """The share of this model's other chips that would score at least as high."""
        return np.minimum(np.interp(score, *self._simulated[1:]), 1)

    def pass_rate(self, level: float) -> float:
        """The share of genuine tags that would pass at this clone probability."""
        return float(np.mean(self.clone_probability(self._simulated[0]) <= level))


def tail_probability(difference: np.ndarray, covariance: np.ndarray, freedom: int) -> float:
    """Of a difference this large, where the covariance was itself estimated."""
    count = len(difference)
    return float(
        fdtrc(count, freedom, difference @ np.linalg.solve(covariance, difference) / count)
    )


def same_chip(
    visit: Scatter, own: Visits, placement: Placement
) -> tuple[float, np.ndarray, np.ndarray]:
    """How often one chip differs from its own enrolment as much as this placement does; then the
    difference, and its variance."""
    mean, variance = (part[0] for part in visit.pool(own))
    difference, variance = placement.mean - mean, variance + visit.variance + placement.variance
    unseen = np.maximum(_LEAST_VISIT_VARIANCE - visit.variance, 0) * (1 + 1 / len(own.tag))
    # Few degrees of freedom make heavy tails, which real visits will have.
    covariance, freedom = visit.covariance(variance) + np.diag(unseen), min(visit.freedom, 30)
    return tail_probability(difference, covariance, freedom), difference, variance


def honoured_level(population: Population, visits: Visits, false_accept: float) -> float:
    """The clone probability to demand so that `false_accept` holds although the population is only
    an estimate. Stores like this one are simulated and fitted, and met with fresh clones."""
    rng = np.random.default_rng(0)
    rows = visits.tag <= min(population.freedom, 150)
    tag, errors = visits.tag[rows], visits.variance[rows]
    if len(tag) - tag.max() < 3:  # the revisits were other tags'
        tag, errors = np.repeat(tag, 2), np.repeat(errors, 2, axis=0)
    tags, visit, traits = int(tag.max()) + 1, population.visit, len(TRAITS)
    chip_root, visit_root = (
        np.linalg.cholesky(population.between).T,
        np.linalg.cholesky(visit.correlation).T,
    )
    typical = np.median(errors, axis=0)
    probe = max(false_accept, 0.01)  # rarer events would need too many clones

    def placed(chips: np.ndarray, error: np.ndarray) -> np.ndarray:
        return chips + rng.standard_normal(chips.shape) @ visit_root * np.sqrt(
            visit.variance + error
        )

    levels = []
    for _ in range(24):
        store = Visits(
            placed((rng.standard_normal((tags, traits)) @ chip_root)[tag], errors), errors, tag
        )
        refit = Scatter.fit(store.mean, errors, tag)
        means, variances = refit.pool(store)
        fitted = Population.fit(store, refit, np.zeros(tags, int), 0)
        comparison = Comparison(fitted, np.median(variances, axis=0), refit.variance + typical)
        clones = placed(rng.standard_normal((4000, traits)) @ chip_root, typical)
        scores = comparison.score(means[np.arange(len(clones)) % tags], clones)
        levels.append(comparison.clone_probability(np.quantile(scores, 1 - probe)))
    level = min(float(np.quantile(levels, 0.25)), probe) * _SHAPE_MARGIN
    return level ** (np.log(false_accept) / np.log(probe))
