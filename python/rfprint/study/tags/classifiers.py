# SPDX-License-Identifier: GPL-3.0-or-later
"""The paper's classifiers. Each is fitted, scaling and selection included, on the training rows
alone."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from rfprint.study.tags.data import Sample
from rfprint.study.tags.forest import forest_votes
from rfprint.study.tags.own import OwnMethod
from rfprint.study.tags.selection import SELECTORS
from rfprint.tags.features import SETS

SELECTED = (21, 41, 61, 81, 101)  # the paper's numbers of features kept
NEIGHBOURS = 3  # as in the paper


def _by_forest(known: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.unique(labels)[forest_votes(known, labels, new).argmax(axis=1)]


def _by_svm(known: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    return SVC().fit(known, labels).predict(new)


def _by_neighbours(known: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    return KNeighborsClassifier(NEIGHBOURS, algorithm="brute").fit(known, labels).predict(new)


CLASSIFIERS = {"SVM": _by_svm, "forest": _by_forest, "kNN": _by_neighbours}

BY_SELECTION = {f"{count} by {selector}, SVM" for count in SELECTED for selector in SELECTORS}
BUILT_IN = {
    *(f"{count} features, {classifier}" for count in SETS for classifier in CLASSIFIERS),
    *BY_SELECTION,
    "positive ReliefF weights, SVM",
}

# From training samples, their labels and test samples, to each method's answers.
Methods = Callable[[Sequence[Sample], np.ndarray, Sequence[Sample]], dict[str, np.ndarray]]


def standardised(train: Sequence[Sample], test: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
    known, new = (np.array([sample.features for sample in samples]) for samples in (train, test))
    centre, spread = known.mean(axis=0), known.std(axis=0)
    spread[spread <= 1e-6 * np.abs(centre) + 1e-12] = np.inf  # constant but for rounding
    return (known - centre) / spread, (new - centre) / spread


def _answered(
    classifier: str, count: int, train: Sequence[Sample], labels: np.ndarray, test: Sequence[Sample]
) -> dict[str, np.ndarray]:
    known, new = (rows[:, SETS[count]] for rows in standardised(train, test))
    answers = CLASSIFIERS[classifier](known, labels, new)
    return {f"{count} features, {classifier}": answers}


def one_method(classifier: str, count: int) -> Methods:
    return partial(_answered, classifier, count)


def own_methods(
    methods: Sequence[OwnMethod],
    train: Sequence[Sample],
    labels: np.ndarray,
    test: Sequence[Sample],
) -> dict[str, np.ndarray]:
    def rows(method: OwnMethod, samples: Sequence[Sample]) -> np.ndarray:
        return np.array([sample.own.get(method.name, sample.features) for sample in samples])

    return {one.name: one.answers(rows(one, train), labels, rows(one, test)) for one in methods}


def every_method(
    train: Sequence[Sample], labels: np.ndarray, test: Sequence[Sample]
) -> dict[str, np.ndarray]:
    answers: dict[str, np.ndarray] = {}
    for classifier in CLASSIFIERS:
        for count in SETS:
            answers |= one_method(classifier, count)(train, labels, test)
    known, new = standardised(train, test)
    for selector, weigh in SELECTORS.items():
        weights = weigh(known, labels)
        choices = {f"{count} by {selector}": count for count in SELECTED}
        if selector == "ReliefF":
            choices["positive ReliefF weights"] = max(1, np.count_nonzero(weights > 0))
        for name, count in choices.items():
            columns = np.argsort(-weights)[:count]
            answers[f"{name}, SVM"] = _by_svm(known[:, columns], labels, new[:, columns])
    return answers
