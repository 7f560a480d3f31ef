"""The default's classifier: a Gaussian for each transmitter, all with one covariance, which widens
with each burst's own noise."""

from dataclasses import dataclass

import numpy as np

from rfprint.learning import Split, calibration, class_means, log_loss
from rfprint.packing import packable

COMPONENTS = (4, 6, 9, 13, 18, 26, 40, 64, 128, 256)  # of amplitude, and as many of phase
SHRINKAGES = (0.02, 0.2, 0.6)
REFUSED = 0.004  # the share of an enrolled transmitter's bursts that may be called unknown
# Transmitters that were not enrolled differ mostly in the ways that the enrolled ones do.
OTHER_DIRECTIONS = 0.25


@packable
@dataclass
class Gaussians:
    axes: np.ndarray  # the covariance's
    means: np.ndarray  # along them
    steady: np.ndarray  # the variance along each that is the transmitter's own
    noisy: float  # the variance for each unit of a burst's noise
    between: np.ndarray  # spans the differences between the means, once they are whitened

    @classmethod
    def fit(
        cls, rows: np.ndarray, noise: np.ndarray, labels: np.ndarray, shrinkage: float
    ) -> "Gaussians":
        weights = 1 / (noise + np.median(noise))
        means = class_means(rows, labels, weights)
        freedom = 1 - len(means) / max(len(rows), len(means) + 1)
        residuals = (rows - means[labels]) * np.sqrt(weights / weights.sum() / freedom)[:, None]
        variances, axes = np.linalg.eigh(residuals.T @ residuals)
        usual_noise = weights @ noise / weights.sum()
        # White noise has the same variance in every direction, so it is at most the median one.
        floor = min(float(np.median(variances)), 2 * usual_noise)
        floor = max(floor, 1e-4 * variances.mean(), 1e-12)
        variances = (1 - shrinkage) * np.maximum(variances, floor) + shrinkage * max(
            np.median(variances), 0.1 * variances.mean(), floor
        )
        means = means @ axes
        _, strengths, between = np.linalg.svd(
            (means - means.mean(axis=0)) / np.sqrt(variances), False
        )
        between = between[strengths > 1e-6 * strengths[0]]
        return cls(axes, means, variances - 0.9 * floor, 0.9 * floor / usual_noise, between)

    def judge(self, rows: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each transmitter's log-likelihood, and how badly even the best of them fits."""
        precision = 1 / (self.steady + self.noisy * noise[:, None])
        along = rows @ self.axes
        scores = (along * precision) @ self.means.T - 0.5 * precision @ self.means.T**2
        left = (along - self.means[scores.argmax(axis=1)]) * np.sqrt(precision)
        inside = ((left @ self.between.T) ** 2).sum(axis=1)
        return scores, inside + OTHER_DIRECTIONS * ((left**2).sum(axis=1) - inside)


def _slowest(features: np.ndarray, components: int) -> np.ndarray:
    return features[:, :, :components].reshape(len(features), -1)


def _limit(misfits: np.ndarray) -> float:
    """Mostly from the bulk: a few hundred bursts say little about a tail, and some are wild."""
    from scipy.special import ndtri

    middle, high = np.quantile(np.cbrt(misfits), [0.5, 0.95])
    spread = (high - middle) / ndtri(0.95) * (1 + 8 / len(misfits))
    bulk = float(middle + ndtri(1 - REFUSED) * spread) ** 3
    return float(np.clip(np.quantile(misfits, 1 - REFUSED), bulk, 1.5 * bulk))


@packable
@dataclass
class Discriminant:
    components: int
    gaussians: Gaussians
    sharpness: float  # calibrates the scores
    limit: float  # a greater misfit is a transmitter that was not enrolled

    @classmethod
    def fit(
        cls, features: np.ndarray, noise: np.ndarray, labels: np.ndarray, splits: list[Split]
    ) -> "Discriminant":
        def validated(components: int, shrinkage: float) -> tuple[float, float, float]:
            rows = _slowest(features, components)
            scores, misfits = np.zeros((len(rows), labels.max() + 1)), np.zeros(len(rows))
            for train, test in splits:
                fitted = Gaussians.fit(rows[train], noise[train], labels[train], shrinkage)
                scores[test], misfits[test] = fitted.judge(rows[test], noise[test])
            sharpness = calibration(scores, labels)
            return log_loss(scores * sharpness, labels), sharpness, _limit(misfits)

        sizes = sorted({min(count, features.shape[2]) for count in COMPONENTS})
        trials: dict[tuple[int, float], tuple[float, float, float]] = {}
        for components in sizes:
            for shrinkage in SHRINKAGES:
                trials[components, shrinkage] = validated(components, shrinkage)
            if components >= max(40, 3 * min(trials, key=trials.__getitem__)[0]):
                break  # more has long stopped helping
        best = min(loss for loss, _, _ in trials.values())
        # When all are nearly perfect, a middling size sees the most of what sets strangers apart.
        good = [choice for choice, trial in trials.items() if trial[0] <= 1.02 * best + 0.002]
        components, shrinkage = min(
            good, key=lambda one: (abs(np.log(one[0] / 18)), trials[one][0])
        )
        fitted = Gaussians.fit(_slowest(features, components), noise, labels, shrinkage)
        return cls(components, fitted, *trials[components, shrinkage][1:])

    def judge(self, features: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Calibrated scores, and misfits on a scale where the limit is 1."""
        scores, misfits = self.gaussians.judge(_slowest(features, self.components), noise)
        return scores * self.sharpness, misfits / self.limit
