"""The default's classifier: a Gaussian for each transmitter, all with one covariance, which widens
with each burst's own noise; and a wide one for all the transmitters that were never enrolled."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rfprint.learning import Split, calibration, class_means, log_losses
from rfprint.packing import packable
from rfprint.transient.method import WELL_INSIDE

COMPONENTS = (4, 6, 9, 13, 18, 26, 40, 64, 128, 256)  # of amplitude, and as many of phase
SHRINKAGES = (0.02, 0.2, 0.6)
REFUSED = 0.004  # the share of an enrolled transmitter's bursts that may be called unknown
DOUBTED = 0.03  # and the share that may fall short of `WELL_INSIDE`
# Strangers differ mostly in the ways that the enrolled do, but a few show only some of the ways.
WIDER, OTHER_WAYS = 2, 0.2
WILD = 1.3  # times the usual limit of distance; beyond it, a burst is not even of the same make


def _levelled(variances: np.ndarray, freedom: int) -> np.ndarray:
    """Few bursts make white noise look strong in some directions and absent in others. Those of the
    rising `variances` that Marchenko and Pastur's law explains so are given their mean."""
    size = len(variances)
    edge = (1 + np.sqrt(size / freedom)) ** 2
    for strong in range(min(freedom, size) // 2 + 1):
        weak = variances[: size - strong]
        level = weak.mean() * freedom / (freedom - strong)  # each strong one took noise with it
        if weak[-1] <= edge * level:
            break
    return np.r_[np.full(len(weak), level), variances[len(weak) :]]


class Judged(NamedTuple):
    scores: np.ndarray  # each mean's log-likelihood, less what they all share
    distance: np.ndarray  # to the nearest, squared
    deviance: np.ndarray  # of the nearest: minus twice its log-likelihood


@packable
@dataclass
class Gaussians:
    axes: np.ndarray  # the covariance's
    means: np.ndarray  # along them
    steady: np.ndarray  # the variance along each that is not from noise
    noisy: float  # the variance for each unit of a burst's noise
    blur: np.ndarray  # the variance of each mean's own error, along each axis

    @classmethod
    def fit(
        cls, rows: np.ndarray, noise: np.ndarray, labels: np.ndarray, shrinkage: float
    ) -> "Gaussians":
        weights = 1 / (noise + np.median(noise))
        means = class_means(rows, labels, weights)
        freedom = max(len(rows) - len(means), 1)
        scales = np.sqrt(weights / weights.sum() * len(rows) / freedom)
        residuals = (rows - means[labels]) * scales[:, None]
        variances, axes = np.linalg.eigh(residuals.T @ residuals)
        variances = _levelled(variances, freedom)
        usual_noise = weights @ noise / weights.sum()
        # White noise has the same variance in every direction, so it is at most the median one.
        floor = min(float(np.median(variances)), 2 * usual_noise)
        floor = max(floor, 1e-4 * variances.mean(), 1e-12)
        variances = (1 - shrinkage) * np.maximum(variances, floor) + shrinkage * max(
            np.median(variances), 0.1 * variances.mean(), floor
        )
        steady, noisy = variances - 0.9 * floor, 0.9 * floor / usual_noise
        squared_shares = (weights / np.bincount(labels, weights)[labels]) ** 2
        blur = np.outer(np.bincount(labels, squared_shares), steady)
        blur += noisy * np.bincount(labels, squared_shares * noise)[:, None]
        return cls(axes, means @ axes, steady, noisy, blur)

    @cached_property
    def strangers(self) -> "Gaussians":
        """Where the bursts of another transmitter of the same make may lie."""
        means = self.means @ self.axes.T
        between = np.cov(means, rowvar=False)
        within = self.axes * self.steady @ self.axes.T
        variances, axes = np.linalg.eigh(
            WIDER * between + OTHER_WAYS * np.diag(between.diagonal()) + within
        )
        centre = means.mean(axis=0)[None] @ axes
        return Gaussians(axes, centre, variances, self.noisy, np.zeros_like(centre))

    def judge(self, rows: np.ndarray, noise: np.ndarray) -> Judged:
        precision = 1 / (self.steady + self.noisy * noise[:, None])
        along = rows @ self.axes
        # A mean of noisier bursts seems farther from every burst, which would give the SNR away.
        lengths = self.means**2 - self.blur
        scores = (along * precision) @ self.means.T - 0.5 * precision @ lengths.T
        distance = ((along - self.means[scores.argmax(axis=1)]) ** 2 * precision).sum(axis=1)
        return Judged(scores, distance, distance - np.log(precision).sum(axis=1))


def _slowest(features: np.ndarray, components: int) -> np.ndarray:
    return features[:, :, :components].reshape(len(features), -1)


def _apart(
    enrolled: Gaussians, rows: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scores, the distance, and the strangeness: twice the log of how much likelier a burst is
    from a stranger. Most strangers are middling, so a middling transmitter is held to more."""
    scores, distance, deviance = enrolled.judge(rows, noise)
    return scores, distance, deviance - enrolled.strangers.judge(rows, noise).deviance


def _limits(values: np.ndarray) -> tuple[float, float]:
    """Where to begin doubting, and refusing. They are found mostly from the bulk: a few hundred
    bursts say little about a tail, and some are wild. The fewer, the wider the gap between them."""
    from scipy.special import ndtri

    middle, high, seen = np.quantile(values, [0.75, 0.95, 1 - REFUSED])
    spread = (high - middle) / (ndtri(0.95) - ndtri(0.75)) + 1e-9
    doubted, refused = ndtri([1 - DOUBTED - 2 / len(values), 1 - REFUSED]) - ndtri(0.75)
    refused *= 1 + 8 / len(values)
    bulk = middle + refused * spread
    return float(middle + doubted * spread), float(np.clip(seen, bulk, bulk + spread))


class _Trial(NamedTuple):
    loss: float
    losses: np.ndarray  # of each held-out burst
    sharpness: float

    def is_as_good_as(self, best: "_Trial") -> bool:
        error = np.std(self.losses - best.losses) / np.sqrt(len(self.losses))
        return self.loss <= best.loss + 0.002 + 2 * error


@packable
@dataclass
class Discriminant:
    components: int
    gaussians: Gaussians
    sharpness: float  # calibrates the scores
    farthest: float  # a greater distance is a transmitter that was not enrolled
    doubted: float  # the strangeness from which a burst no longer passes
    refused: float  # and that from which it is unknown

    @classmethod
    def fit(
        cls, features: np.ndarray, noise: np.ndarray, labels: np.ndarray, splits: list[Split]
    ) -> "Discriminant":
        def held_out(components: int, shrinkage: float) -> Iterator[tuple[Gaussians, Any]]:
            rows = _slowest(features, components)
            for train, test in splits:
                fitted = Gaussians.fit(rows[train], noise[train], labels[train], shrinkage)
                yield fitted, (rows[test], noise[test])

        truths = np.concatenate([labels[test] for _, test in splits])

        def validated(components: int, shrinkage: float) -> _Trial:
            scores = np.concatenate(
                [fitted.judge(*test).scores for fitted, test in held_out(components, shrinkage)]
            )
            sharpness = calibration(scores, truths)
            losses = log_losses(scores * sharpness, truths)
            return _Trial(losses.mean(), losses, sharpness)

        sizes = sorted({min(count, features.shape[2]) for count in COMPONENTS})
        trials: dict[tuple[int, float], _Trial] = {}
        for components in sizes:
            for shrinkage in SHRINKAGES:
                trials[components, shrinkage] = validated(components, shrinkage)
            best = min(trials, key=lambda one: trials[one].loss)
            if components >= max(40, 3 * best[0]):
                break  # more has long stopped helping
        # A middling size sees the most of what sets strangers apart, and little of what is luck.
        components, shrinkage = min(
            (choice for choice, trial in trials.items() if trial.is_as_good_as(trials[best])),
            key=lambda one: (abs(np.log(one[0] / 18)), trials[one].loss),
        )
        fitted = Gaussians.fit(_slowest(features, components), noise, labels, shrinkage)
        distance, strangeness = np.hstack(
            [_apart(one, *test)[1:] for one, test in held_out(components, shrinkage)]
        )
        farthest = WILD * _limits(np.cbrt(distance))[1] ** 3
        sharpness = trials[components, shrinkage].sharpness
        return cls(components, fitted, sharpness, farthest, *_limits(strangeness))

    def judge(self, features: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Calibrated scores, and misfits on a scale where the limit is 1."""
        scores, distance, strangeness = _apart(
            self.gaussians, _slowest(features, self.components), noise
        )
        margin = (self.refused - strangeness) / (self.refused - self.doubted)
        misfits = np.maximum(distance / self.farthest, WELL_INSIDE ** np.maximum(margin, -30))
        return scores * self.sharpness, misfits
