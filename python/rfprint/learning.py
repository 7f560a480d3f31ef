# SPDX-License-Identifier: GPL-3.0-or-later
"""What the trained jobs share. scikit-learn fits; using a model needs NumPy alone, so that it
starts quickly and gives the same answers under every later scikit-learn."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.packing import packable

Split = tuple[np.ndarray, np.ndarray]  # the rows to train on, and those to test
FOLDS = 5  # as in the papers that the studies repeat


def softmax(scores: np.ndarray) -> np.ndarray:
    shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True)


def _ranks(labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among its label's rows, and how many those are."""
    _, owners, counts = np.unique(labels, return_inverse=True, return_counts=True)
    rank = np.empty(len(labels), int)
    rank[np.argsort(owners, kind="stable")] = np.arange(len(labels))
    return rank - (np.cumsum(counts) - counts)[owners], counts[owners]


def progress_within(labels: np.ndarray) -> np.ndarray:
    """How far each row is through its label's rows, from 0 to 1."""
    rank, count = _ranks(labels)
    return (rank + 0.5) / count


def dealt(labels: Any, first: Any = 0) -> np.ndarray:
    """A fold for each row, where every row is a visit of its own: each label's rows are dealt out
    like cards, starting at the fold `first`."""
    return (_ranks(labels)[0] + first) % FOLDS


def split(fold_of: np.ndarray, tested: int, without: int = -1) -> Split:
    """`without` is kept from both sides, as the outer fold of a nested cross-validation is."""
    is_tested = fold_of == tested
    return np.flatnonzero(~is_tested & (fold_of != without)), np.flatnonzero(is_tested)


def folds(labels: np.ndarray, count: int = FOLDS, visits: np.ndarray | None = None) -> list[Split]:
    """Each fold tests one stretch of every label's rows, or whole visits if every label has
    several. Neighbouring rows are too much alike to be shuffled."""
    fold = (progress_within(labels) * count).astype(int)
    if visits is not None:
        owns = [labels == label for label in np.unique(labels)]
        numbers = [np.unique(visits[own], return_inverse=True)[1] for own in owns]
        if all(number.max() > 0 for number in numbers):
            for own, number in zip(owns, numbers):
                fold[own] = number * min(count, number.max() + 1) // (number.max() + 1)
    return [split(fold, k) for k in np.unique(fold)]


def joined(parts: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The folds' results, one after another."""
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def class_means(rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`labels` count from 0."""
    sums = np.zeros((labels.max() + 1, rows.shape[1]))
    np.add.at(sums, labels, rows * weights[:, None])
    return sums / np.maximum(np.bincount(labels, weights), 1e-300)[:, None]


def squared_distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    lengths = (rows**2).sum(axis=1)[:, None] + (centres**2).sum(axis=1)
    return np.maximum(lengths - 2 * rows @ centres.T, 0)


def log_losses(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    # The floor keeps one hopeless row from deciding a mean.
    return -np.log(softmax(scores)[np.arange(len(labels)), labels] + 1e-4)


def calibration(scores: np.ndarray, labels: np.ndarray, highest: float = 1) -> float:
    """The factor that turns held-out scores into honest log-probabilities."""
    from scipy.optimize import minimize_scalar

    def loss(log_factor: float) -> float:
        return float(log_losses(scores * np.exp(log_factor), labels).mean())

    # A factor of exp(-9) leaves any scores as good as equal.
    return float(np.exp(minimize_scalar(loss, bounds=(-9, np.log(highest)), method="bounded").x))


@contextmanager
def within_its_budget() -> Iterator[None]:
    """A fit that stops at its iteration limit is still the method as it was asked for."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


@packable
@dataclass
class Scaling:
    offset: np.ndarray
    factor: np.ndarray

    @classmethod
    def standard(cls, rows: np.ndarray) -> "Scaling":
        spread = rows.std(axis=0)
        return cls(rows.mean(axis=0), 1 / np.where(spread > 1e-12, spread, np.inf))

    @classmethod
    def unit_range(cls, rows: np.ndarray) -> "Scaling":
        span = np.ptp(rows, axis=0)
        return cls(rows.min(axis=0), 1 / np.where(span > 1e-12, span, np.inf))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.offset) * self.factor


@packable
@dataclass
class Perceptron:
    """Layers with a sigmoid between them. With one layer it is logistic regression."""

    scaling: Scaling
    weights: list[np.ndarray]
    biases: list[np.ndarray]

    @classmethod
    def fit(cls, rows: np.ndarray, labels: np.ndarray, hidden: int) -> "Perceptron":
        """Back-propagation, through one layer of `hidden` units or none."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.neural_network import MLPClassifier

        scaling = Scaling.standard(rows)
        with within_its_budget():
            if hidden:
                # Ten times Adam's usual rate, with which sigmoid units would need thousands of
                # steps.
                network = MLPClassifier(
                    (hidden,), "logistic", learning_rate_init=0.01, max_iter=400, random_state=0
                ).fit(scaling(rows), labels)
                weights, biases = network.coefs_, network.intercepts_
            else:
                # Hardly any penalty: just enough to stop where the classes part perfectly.
                line = LogisticRegression(C=100, max_iter=500).fit(scaling(rows), labels)
                weights, biases = [line.coef_.T], [line.intercept_]
        if len(biases[-1]) == 1:  # two classes share one output
            weights[-1], biases[-1] = weights[-1] * [-0.5, 0.5], biases[-1] * [-0.5, 0.5]
        return cls(scaling, weights, biases)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        values = self.scaling(rows)
        for weights, biases in zip(self.weights[:-1], self.biases):
            values = 0.5 + 0.5 * np.tanh(0.5 * (values @ weights + biases))
        return values @ self.weights[-1] + self.biases[-1]
