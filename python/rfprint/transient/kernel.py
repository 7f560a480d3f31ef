# SPDX-License-Identifier: GPL-3.0-or-later
"""For transmitters that no straight boundary parts, as when each was heard in several places: ridge
regression with a Gaussian kernel, on amplitude, phase or both."""

from dataclasses import dataclass, replace

import numpy as np

from rfprint.learning import Split, calibration, squared_distances
from rfprint.packing import packable
from rfprint.transient.method import PARTS, slowest
from rfprint.transient.template import spread_over

MOST_ROWS = 1200  # the time to fit grows as their cube
RIDGE, WIDTH = 0.1, 0.4  # the width is a share of the features' variance; both suit real preambles


def _fitted(likeness: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    from scipy.linalg import cho_factor, cho_solve

    return cho_solve(
        cho_factor(likeness + RIDGE * np.eye(len(labels), dtype="f4")), np.eye(count)[labels]
    )


def _likeness(rows: np.ndarray, others: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-squared_distances(rows, others) / np.float32(width))


@packable
@dataclass
class KernelRidge:
    parts: tuple[int, ...]
    width: float
    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    sharpness: float

    @classmethod
    def fit(
        cls, features: np.ndarray, labels: np.ndarray, splits: list[Split]
    ) -> tuple["KernelRidge", float]:
        """With the share of held-out bursts that it names rightly."""
        kept, count = np.array(spread_over(range(len(labels)), MOST_ROWS)), labels.max() + 1
        features, labels, trials = features[kept].astype("f4"), labels[kept], []
        tests = [np.isin(kept, test) for _, test in splits]
        for parts in PARTS:
            rows = slowest(features, parts)
            width = WIDTH * float(rows.var(axis=0).sum()) + 1e-20
            likeness, scores = _likeness(rows, rows, width), np.zeros((len(rows), count))
            for test in tests:
                weights = _fitted(likeness[~test][:, ~test], labels[~test], count)
                scores[test] = likeness[test][:, ~test] @ weights
            trials.append((np.mean(scores.argmax(axis=1) == labels), parts, width, scores))
        right, parts, width, scores = max(trials, key=lambda trial: trial[0])
        rows = slowest(features, parts)
        # Ridge scores lie between about 0 and 1, so a factor of 20 already allows near certainty.
        bare = cls(parts, width, rows, labels, np.zeros(0), calibration(scores, labels, 20))
        return bare.holding(rows, labels, count), float(right)

    def holding(self, rows: np.ndarray, labels: np.ndarray, count: int) -> "KernelRidge":
        """The same, but for other bursts, of `count` transmitters."""
        kept = np.array(spread_over(np.argsort(labels, kind="stable").tolist(), MOST_ROWS))
        rows, labels = rows[kept].astype("f4"), labels[kept]
        weights = _fitted(_likeness(rows, rows, self.width), labels, count)
        return replace(self, rows=rows, labels=labels, weights=weights)

    def scores(self, features: np.ndarray) -> np.ndarray:
        rows = slowest(features, self.parts).astype("f4")
        return self.sharpness * _likeness(rows, self.rows, self.width) @ self.weights
