# SPDX-License-Identifier: GPL-3.0-or-later
"""Feature selection and the classifiers of the paper and its baselines."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rfprint.learning import Scaling, squared_distances
from rfprint.packing import packable


def _information(one: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Mutual information of one-hot columns: (rows, a) against each of (rows, features, b)."""
    joint = np.tensordot(one, others, (0, 0)) / len(one)
    apart = joint.sum(axis=0, keepdims=True) * joint.sum(axis=2, keepdims=True)
    return (joint * np.log((joint + 1e-12) / (apart + 1e-12))).sum(axis=(0, 2))


def mrmr(rows: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Columns in order of relevance less redundancy, each cut into three states."""
    # Low, usual and high, cut half a standard deviation from the mean: about a third in each.
    states = np.digitize(Scaling.standard(rows)(rows), [-0.5, 0.5])
    states = np.eye(3, dtype="f4")[states]
    relevance = _information(np.eye(labels.max() + 1, dtype="f4")[labels], states)
    redundancy, chosen = np.zeros(rows.shape[1]), list[int]()
    while len(chosen) < min(count, rows.shape[1]):
        merit = relevance - redundancy / max(len(chosen), 1)
        merit[chosen] = -np.inf
        chosen.append(int(merit.argmax()))
        redundancy += _information(states[:, chosen[-1]], states)
    return np.array(chosen)


@packable
@dataclass
class SupportVectors:
    """One against one, with a Gaussian kernel, on features scaled from 0 to 1."""

    scaling: Scaling
    gamma: float
    vectors: np.ndarray
    weights: np.ndarray  # a column for each pair of classes
    biases: np.ndarray
    pairs: np.ndarray

    @classmethod
    def fit(cls, rows: np.ndarray, labels: np.ndarray, gamma: float) -> "SupportVectors":
        from sklearn.svm import SVC

        scaling = Scaling.unit_range(rows)
        # A nearly hard margin: features from 0 to 1 lie close together under these kernels.
        machine = SVC(C=1000, gamma=gamma).fit(scaling(rows), labels)
        owners = labels[machine.support_]
        pairs = np.array(list(combinations(range(labels.max() + 1), 2)))
        dual = machine.dual_coef_
        weights = np.array(
            [dual[b - 1] * (owners == a) + dual[a] * (owners == b) for a, b in pairs]
        )
        sign = -1 if len(pairs) == 1 else 1  # scikit-learn turns a lone pair round
        return cls(
            scaling,
            gamma,
            machine.support_vectors_,
            sign * weights.T,
            sign * machine.intercept_,
            pairs,
        )

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Votes, with ties broken by the margins."""
        kernel = np.exp(-self.gamma * squared_distances(self.scaling(rows), self.vectors))
        margins = kernel @ self.weights + self.biases
        one_hot = np.eye(self.pairs.max() + 1)
        sides = one_hot[self.pairs[:, 0]] - one_hot[self.pairs[:, 1]]
        # Two classes' tie-breaks differ by under 1.8, and one vote moves them 2 apart.
        return np.sign(margins) @ sides + 0.9 * np.tanh(margins @ sides / len(one_hot))


@packable
@dataclass
class Neighbours:
    scaling: Scaling
    rows: np.ndarray
    labels: np.ndarray

    @classmethod
    def fit(cls, rows: np.ndarray, labels: np.ndarray) -> "Neighbours":
        scaling = Scaling.standard(rows)
        return cls(scaling, scaling(rows), labels)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The votes of the nearest five; the nearer win a tie."""
        nearest = squared_distances(self.scaling(rows), self.rows).argsort(axis=1)[:, :5]
        votes = np.eye(self.labels.max() + 1)[self.labels[nearest]]
        return (1 - 0.01 * np.arange(nearest.shape[1])) @ votes
