# SPDX-License-Identifier: GPL-3.0-or-later
"""The default's classifier: a Gaussian for each transmitter, all with one covariance, which widens
with each burst's own noise."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from rfprint.learning import Split, calibration, class_means, log_losses
from rfprint.packing import packable
from rfprint.transient.kernel import KernelRidge
from rfprint.transient.method import PARTS, Nearness, Reading, slowest
from rfprint.transient.strangers import Strangers

# Where no derivation is given, a number here was found by trial on simulated transmitters, with
# other seeds than those of the published figures. Validation chooses among the next two.
COMPONENTS = (4, 6, 9, 13, 18, 26, 40, 64, 128, 256)  # of amplitude, and as many of phase
SHRINKAGES = (0.02, 0.2, 0.6)
REFUSED = 0.004  # the share of an enrolled transmitter's bursts that may be called unknown
WILD = 1.3  # times the usual limit of distance; beyond it, a burst is not even of the same make
GOOD_ENOUGH = 0.85  # of held-out bursts named rightly; under it, a curved boundary is tried too
FEWEST_TO_GIVE_UP = 60  # bursts; fewer cannot show that nothing tells the transmitters apart
SHARED_BY_BURSTS = 0.03  # of a burst's variance, at least, is not averaged out by pooling
NOISE_STEPS = 10  # in a decade; strangers are worked out once for each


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


class Likelihoods(NamedTuple):
    scores: np.ndarray  # each mean's log-likelihood, less what they all share
    distance: np.ndarray  # to the nearest, squared


@packable
@dataclass
class Gaussians:
    axes: np.ndarray  # the covariance's
    means: np.ndarray  # along them
    steady: np.ndarray  # the variance along each that is not from noise
    noisy: float  # the variance for each unit of a burst's noise
    blur: np.ndarray  # the variance of each mean's own error, along each axis
    spread: float = 1  # held-out bursts lie this many times as far, squared, as the covariance says
    wander: np.ndarray | float = 0  # the variance that the bursts of one stretch or place share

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
        # No direction is trusted to be over 100 times as steady as the usual one.
        floor = max(floor, 1e-4 * variances.mean(), 1e-12)
        # Towards the median, or a tenth of the mean where a few directions hold nearly everything.
        variances = (1 - shrinkage) * np.maximum(variances, floor) + shrinkage * max(
            np.median(variances), 0.1 * variances.mean(), floor
        )
        # A tenth of the floor stays, so that no burst is ever taken to be exact.
        steady, noisy = variances - 0.9 * floor, 0.9 * floor / usual_noise
        return cls(axes, means @ axes, steady, noisy, _blur(steady, noisy, weights, noise, labels))

    def validated(
        self, held_out: Sequence[tuple["Gaussians", np.ndarray, np.ndarray, np.ndarray]]
    ) -> "Gaussians":
        """With what each fold's fit shows on its rows, noise and labels that were held out."""
        distances, excesses = [], []
        for fitted, rows, noise, labels in held_out:
            gaps, variance = rows @ fitted.axes - fitted.means[labels], fitted.variance(noise)
            distances += list((gaps**2 / (variance + fitted.blur[labels])).mean(axis=1))
            for label in np.unique(labels):
                own, gap = labels == label, gaps[labels == label].mean(axis=0)
                expected = variance[own].mean(axis=0) / own.sum() + fitted.blur[label]
                turn = fitted.axes.T @ self.axes
                excesses.append((gap @ turn) ** 2 - expected @ turn**2)
        # Only what is two standard errors above nothing.
        surely = np.mean(excesses, axis=0) - 2 * np.std(excesses, axis=0) / len(excesses) ** 0.5
        return replace(
            self, spread=max(float(np.median(distances)), 1), wander=np.maximum(surely, 0)
        )

    def variance(self, noise: np.ndarray) -> np.ndarray:
        return self.steady + self.noisy * noise[:, None]

    def with_bursts(self, number: int, rows: np.ndarray, noise: np.ndarray) -> "Gaussians":
        """Of a transmitter that is enrolled, or of the next."""
        weights, labels = 1 / (noise + np.median(noise)), np.zeros(len(rows), int)
        mean = class_means(rows @ self.axes, labels, weights)
        blur = _blur(self.steady, self.noisy, weights, noise, labels)
        if number < len(self.means):
            old = self.blur[number]
            share = old.sum() / (old.sum() + blur.sum())
            mean = share * mean + (1 - share) * self.means[number]
            blur = share**2 * blur + (1 - share) ** 2 * old
        return replace(
            self,
            means=np.r_[self.means[:number], mean, self.means[number + 1 :]],
            blur=np.r_[self.blur[:number], blur, self.blur[number + 1 :]],
        )

    def without(self, number: int) -> "Gaussians":
        return replace(
            self, means=np.delete(self.means, number, 0), blur=np.delete(self.blur, number, 0)
        )

    @cached_property
    def _strangers(self) -> Callable[[int, int], Strangers]:
        @lru_cache(256)
        def at(step: int, count: int) -> Strangers:
            (single,) = self.spread * self.variance(np.array([10 ** (step / NOISE_STEPS)]))
            shared = (1 - 1 / count) * (SHARED_BY_BURSTS * single + self.wander)
            return Strangers(self.means, self.spread * self.blur, single / count + shared)

        return at

    def nearness(
        self, readings: Sequence[Reading], number: int, is_claimed: bool, farthest: float = math.inf
    ) -> Nearness:
        row, noise = readings[0].row, readings[0].noise
        if len(readings) > 1:
            noises = np.array([one.noise for one in readings])
            weights = 1 / (noises + np.median(noises))
            row = np.average([one.row for one in readings], axis=0, weights=weights)
            noise = len(weights) * weights**2 @ noises / weights.sum() ** 2
        strangers = self._strangers(round(NOISE_STEPS * math.log10(noise)), len(readings))
        return strangers.nearness(row @ self.axes, number, is_claimed, farthest / self.spread)

    def judge(self, rows: np.ndarray, noise: np.ndarray) -> Likelihoods:
        precision = 1 / self.variance(noise)
        along = rows @ self.axes
        # A mean of noisier bursts seems farther from every burst, which would give the SNR away.
        lengths = self.means**2 - self.blur
        scores = (along * precision) @ self.means.T - 0.5 * precision @ lengths.T
        distance = ((along - self.means[scores.argmax(axis=1)]) ** 2 * precision).sum(axis=1)
        return Likelihoods(scores, distance)


def _blur(
    steady: np.ndarray, noisy: float, weights: np.ndarray, noise: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    squared_shares = (weights / np.bincount(labels, weights)[labels]) ** 2
    blur = np.outer(np.bincount(labels, squared_shares), steady)
    return blur + noisy * np.bincount(labels, squared_shares * noise)[:, None]


def _limit(values: np.ndarray) -> float:
    """Where to refuse. It is found mostly from the bulk: a few hundred bursts say little about a
    tail, and some are wild."""
    from scipy.special import ndtri

    middle, high, seen = np.quantile(values, [0.75, 0.95, 1 - REFUSED])
    spread = (high - middle) / (ndtri(0.95) - ndtri(0.75)) + 1e-9
    # A normal tail through the two quantiles, widened where few bursts gave them.
    bulk = middle + (ndtri(1 - REFUSED) - ndtri(0.75)) * (1 + 8 / len(values)) * spread
    return float(np.clip(seen, bulk, bulk + spread))


def _right_by_noise(noise: np.ndarray, labels: np.ndarray) -> float:
    """The share of bursts that the strength of their noise alone would name rightly."""
    # Up to 8 levels, of about 40 bursts or more, so that a level's commonest label is not luck.
    levels = noise.argsort().argsort() * min(8, 1 + len(noise) // 40) // len(noise)
    return sum(np.bincount(labels[levels == k]).max() for k in np.unique(levels)) / len(labels)


class _Trial(NamedTuple):
    loss: float
    losses: np.ndarray  # of each held-out burst
    sharpness: float
    right: float

    def is_as_good_as(self, best: "_Trial") -> bool:
        error = np.std(self.losses - best.losses) / np.sqrt(len(self.losses))
        # Within two standard errors; or within 0.002 nats, where hardly any burst is missed.
        return self.loss <= best.loss + 0.002 + 2 * error


@packable
@dataclass
class Discriminant:
    components: int
    gaussians: Gaussians
    sharpness: float  # calibrates the scores; 0 if they were no better than chance
    farthest: float  # a greater distance is a transmitter that was not enrolled
    parts: tuple[int, ...] = PARTS[0]
    kernel: KernelRidge | None = None  # names the transmitter, where it does so better

    @staticmethod
    def migrated(fields: dict[str, Any]) -> dict[str, Any]:
        """Format 1's two limits on strangers kept no rate; the means are all that is needed."""
        return {key: value for key, value in fields.items() if key not in ("doubted", "refused")}

    @classmethod
    def fit(
        cls, features: np.ndarray, noise: np.ndarray, labels: np.ndarray, splits: list[Split]
    ) -> "Discriminant":
        def held_out(parts: Sequence[int], components: int, shrinkage: float) -> list[Any]:
            rows = slowest(features, parts, components)
            return [
                (
                    Gaussians.fit(rows[train], noise[train], labels[train], shrinkage),
                    *(one[test] for one in (rows, noise, labels)),
                )
                for train, test in splits
            ]

        truths = np.concatenate([labels[test] for _, test in splits])

        def validated(*choice: Any) -> _Trial:
            scores = np.concatenate(
                [one.judge(*test).scores for one, *test, _ in held_out(*choice)]
            )
            sharpness = calibration(scores, truths)
            losses = log_losses(scores * sharpness, truths)
            return _Trial(
                losses.mean(), losses, sharpness, np.mean(scores.argmax(axis=1) == truths)
            )

        sizes = sorted({min(count, features.shape[2]) for count in COMPONENTS})
        trials: dict[tuple[int, float], _Trial] = {}
        for components in sizes:
            for shrinkage in SHRINKAGES:
                trials[components, shrinkage] = validated(PARTS[0], components, shrinkage)
            best = min(trials, key=lambda one: trials[one].loss)
            if components >= max(40, 3 * best[0]):
                break  # more has long stopped helping
        # A middling size sees the most of what sets strangers apart, and little of what is luck.
        components, shrinkage = min(
            (choice for choice, trial in trials.items() if trial.is_as_good_as(trials[best])),
            key=lambda one: (abs(np.log(one[0] / 18)), trials[one].loss),
        )
        parts, chosen = PARTS[0], trials[components, shrinkage]
        for alone in PARTS[1:]:
            if not chosen.is_as_good_as(trial := validated(alone, components, shrinkage)):
                parts, chosen = alone, trial
        folds = held_out(parts, components, shrinkage)
        fitted = Gaussians.fit(slowest(features, parts, components), noise, labels, shrinkage)
        distance = np.concatenate([one.judge(*test).distance for one, *test, _ in folds])
        # The cube root of a chi-square is nearly normal (Wilson and Hilferty).
        farthest, kernel = WILD * _limit(np.cbrt(distance)) ** 3, None
        sharpness, by_chance = chosen.sharpness, np.bincount(labels).max() / len(labels)
        error = math.sqrt(by_chance * (1 - by_chance) / len(labels))
        if chosen.right < GOOD_ENOUGH:
            curved, right = KernelRidge.fit(features, labels, splits)
            # A kernel can tell how noisy a burst is, which is the receiver's doing.
            by_noise = _right_by_noise(noise, labels)
            # Three standard errors here, and 2.5 below, allow for the best of several tries.
            leaks = by_noise > by_chance + 3 * error and right < by_noise + 3 * error
            if (
                len(labels) >= FEWEST_TO_GIVE_UP
                and max(right, chosen.right) < by_chance + 2.5 * error
            ):
                sharpness = 0
            elif right > chosen.right and not leaks:
                kernel = curved
        return cls(components, fitted.validated(folds), sharpness, farthest, parts, kernel)

    def read(self, features: np.ndarray, noise: float, start: float) -> Reading:
        rows = slowest(features[None], self.parts, self.components)
        scores, distance = self.gaussians.judge(rows, np.array([noise]))
        scores = self.kernel.scores(features[None]) if self.kernel else scores * self.sharpness
        if not self.sharpness:  # all that can be said is which was heard most
            # The 0.01 only breaks the tie, and gives no confidence.
            scores = -0.01 * np.log(self.gaussians.blur.sum(axis=1))[None]
        return Reading(scores[0], float(distance[0]) / self.farthest, start, rows[0], noise)

    def with_bursts(self, number: int, features: np.ndarray, noise: np.ndarray) -> "Discriminant":
        rows, kernel = slowest(features, self.parts, self.components), self.kernel
        gaussians = self.gaussians.with_bursts(number, rows, noise)
        if kernel:
            rows = np.r_[kernel.rows, slowest(features, kernel.parts)]
            labels = np.r_[kernel.labels, [number] * len(noise)]
            kernel = kernel.holding(rows, labels, len(gaussians.means))
        return replace(self, gaussians=gaussians, kernel=kernel)

    def without(self, number: int) -> "Discriminant":
        gaussians, kernel = self.gaussians.without(number), self.kernel
        if kernel:
            kept, labels = kernel.labels != number, kernel.labels - (kernel.labels > number)
            kernel = kernel.holding(kernel.rows[kept], labels[kept], len(gaussians.means))
        return replace(self, gaussians=gaussians, kernel=kernel)
