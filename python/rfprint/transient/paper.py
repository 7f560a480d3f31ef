# SPDX-License-Identifier: GPL-3.0-or-later
"""The method of Zhao et al. and the two that they compare it with. All three use the amplitude
alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from rfprint.learning import Perceptron, Scaling, calibration, class_means, folds
from rfprint.packing import packable
from rfprint.transient import sensing
from rfprint.transient.bursts import Burst
from rfprint.transient.classifiers import Neighbours, SupportVectors, mrmr
from rfprint.transient.envelope import POINTS, phase_onset, transient
from rfprint.transient.gaussian import Gaussians
from rfprint.transient.method import FEWEST_BURSTS, Nearness, Reading
from rfprint.transient.template import learn_template, spread_over

# Inner cross-validation chooses among these counts of features, and these widths of kernel.
SELECTED = (18, 30, 50)
GAMMAS = (1.0, 0.1)
HIDDEN_UNITS = 32  # about as many as there are features
Classifier = SupportVectors | Perceptron | Neighbours


def envelope_statistics(envelope: np.ndarray) -> np.ndarray:
    """Area, duration, greatest slope, kurtosis, skewness and variance."""
    curve = envelope / (envelope.max() + 1e-30)
    spread = (curve - curve.mean()) / (curve.std() + 1e-12)
    duration = np.argmax(curve > 0.9) - np.argmax(curve > 0.1)  # the usual 10 to 90 % rise
    moments = [np.mean(spread**4), np.mean(spread**3), curve.var()]
    return np.array([curve.mean(), duration, np.diff(curve).max(), *moments])


def gaussian_coefficients(envelope: np.ndarray) -> np.ndarray:
    """The heights, centres and widths of three Gaussians whose sum is the envelope."""
    from scipy.optimize import leastsq

    # Nine parameters need no more than 128 points.
    time, curve = np.linspace(0, 1, 128), envelope.reshape(128, -1).mean(axis=1)
    # Three bells that add up to a ramp.
    guess = np.array([0.6, 0.8, 1.0, 0.25, 0.5, 1.0, 0.12, 0.25, 0.4])

    pull = 0.1 * np.eye(9)  # to the first guess, which keeps the three in their roles

    def misses(values: np.ndarray) -> np.ndarray:
        heights, centres, widths = values.reshape(3, 3, 1)
        fitted = (heights * np.exp(-(((time - centres) / widths) ** 2))).sum(axis=0)
        return np.concatenate([fitted - curve, pull @ (values - guess)])

    def slopes(values: np.ndarray) -> np.ndarray:
        heights, centres, widths = values.reshape(3, 3, 1)
        bells = np.exp(-((away := (time - centres) / widths) ** 2))
        by_centre = 2 * heights / widths * bells * away
        return np.concatenate([np.concatenate([bells, by_centre, by_centre * away]).T, pull])

    # It starts near the answer, so a short search will do.
    return leastsq(misses, guess, Dfun=slopes, ftol=1e-5, maxfev=40, full_output=True)[0]


@packable
@dataclass
class Describer:
    """From a burst to a row of features."""

    kind: str  # a sparse basis, "statistics" or "gaussian"
    before: int  # samples from the start of the window to the onset
    length: int
    matrix: np.ndarray | None

    def start(self, burst: Burst) -> int:
        return phase_onset(burst) - self.before if self.before else 0

    def __call__(self, burst: Burst, start: int) -> np.ndarray:
        envelope = transient(burst, start, self.length, self.kind != "statistics")
        if self.matrix is not None:
            return self.matrix @ sensing.coefficients(envelope, self.kind)
        return (envelope_statistics if self.kind == "statistics" else gaussian_coefficients)(
            envelope
        )


def transient_window(bursts: Sequence[Burst], has_onset: bool) -> tuple[int, int]:
    """The paper does not say how much of a burst it takes. This is the ramp and the ringing
    after it, and never the data."""
    template = learn_template(spread_over(bursts, 48), has_onset)  # enough to find its length
    if not has_onset:
        return 0, len(template)
    # Ringing is taken to last at most ten times as long as the way up to the onset.
    return template.onset // 2 + 1, min(
        len(template) - template.onset // 2, max(10 * template.onset, 64)
    )


@packable
@dataclass
class AmplitudeMethod:
    describer: Describer
    columns: np.ndarray
    classifier: Classifier
    sharpness: float
    scaling: Scaling
    means: np.ndarray
    limit: float
    gaussians: Gaussians  # only to say how near strangers come, which the paper does not ask

    @staticmethod
    def migrated(fields: dict[str, Any]) -> dict[str, Any]:
        """Format 1 kept only each feature's spread, and not how many bursts gave a mean."""
        means = fields["scaling"](fields["means"])
        size, blur = means.shape[1], np.full(means.shape, 1 / FEWEST_BURSTS)
        return {"gaussians": Gaussians(np.eye(size), means, np.ones(size), 0, blur), **fields}

    @property
    def samples_needed(self) -> int:
        return 2 * self.describer.length

    @classmethod
    def fit(
        cls,
        bursts: Sequence[Burst],
        labels: np.ndarray,
        positions: np.ndarray,
        has_onset: bool,
        kind: str = "dct",
        matrix: str = "sparse",
        classifier: str = "svm",
        selected: Sequence[int] = SELECTED,
    ) -> "AmplitudeMethod":
        measuring = (
            sensing.measurement_matrix(matrix, sensing.BASES[kind], POINTS)
            if kind in sensing.BASES
            else None
        )
        describer = Describer(kind, *transient_window(bursts, has_onset), measuring)
        rows = np.array([describer(burst, describer.start(burst)) for burst in bursts])

        def fitted(rows: np.ndarray, labels: np.ndarray, gamma: float) -> Classifier:
            if classifier == "svm":
                return SupportVectors.fit(rows, labels, gamma)
            if classifier == "knn":
                return Neighbours.fit(rows, labels)
            return Perceptron.fit(rows, labels, HIDDEN_UNITS)

        counts = sorted({min(count, rows.shape[1]) for count in selected})
        choices = list(product(counts, GAMMAS if classifier == "svm" else GAMMAS[:1]))
        held_out = np.zeros((len(choices), len(rows), labels.max() + 1))
        for train, test in folds(labels, 3, positions):
            order = mrmr(rows[train], labels[train], counts[-1])
            for scores, (count, gamma) in zip(held_out, choices):
                chosen = rows[:, order[:count]]
                scores[test] = fitted(chosen[train], labels[train], gamma).scores(chosen[test])
        best = int((held_out.argmax(axis=2) == labels).sum(axis=1).argmax())
        columns = mrmr(rows, labels, choices[best][0])
        rows = rows[:, columns]
        # The paper refuses nobody. This refuses only what is far from every training burst.
        means = class_means(rows, labels, np.ones(len(rows)))
        scaling = Scaling.standard(rows - means[labels])
        limit = 2 * (scaling(rows - means[labels]) ** 2).sum(axis=1).max()
        sharpness = calibration(held_out[best], labels, 5)  # scores are votes: at most 5 nats each
        classify = fitted(rows, labels, choices[best][1])
        # The middle one of the default method's shrinkages.
        gaussians = Gaussians.fit(scaling(rows), np.ones(len(rows)), labels, 0.2)
        limit = float(limit) + 1e-12
        return cls(describer, columns, classify, sharpness, scaling, means, limit, gaussians)

    def read(self, burst: Burst) -> Reading | None:
        start = self.describer.start(burst)
        # The last tenth is plateau, and may be missing.
        if start + 0.9 * self.describer.length > len(burst.signal):
            return None
        row = self.describer(burst, start)[self.columns]
        misfit = (self.scaling(row - self.means) ** 2).sum(axis=1).min() / self.limit
        scores = self.sharpness * self.classifier.scores(row[None])[0]
        return Reading(scores, float(misfit), start, self.scaling(row))

    def nearness(self, readings: Sequence[Reading], number: int, is_claimed: bool) -> Nearness:
        """These features shift with the SNR, so only the wide limit may refuse a burst."""
        mean = np.mean([one.row for one in readings], axis=0) - self.scaling(self.means[number])
        chance = self.gaussians.nearness(readings, number, is_claimed).chance
        return Nearness(chance, float(mean @ mean) / self.limit * is_claimed)
