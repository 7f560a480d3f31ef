# SPDX-License-Identifier: GPL-3.0-or-later
"""The paper's random forest. The study fits thousands of them, to a dozen rows each, and
scikit-learn's own then spends most of its time copying and checking its trees' settings."""

from functools import lru_cache

import numpy as np
from sklearn.tree import DecisionTreeClassifier

TREES = 50  # as in the paper


class _Tree(DecisionTreeClassifier):
    def _validate_params(self) -> None:
        """They never change."""


@lru_cache(maxsize=32)
def _bootstraps(rows: int) -> list[tuple[int, np.ndarray]]:
    """Each tree's seed, and how often it draws each row."""
    seeds = np.random.RandomState(0).randint(np.iinfo(np.int32).max, size=TREES)
    draws = (np.random.RandomState(seed).randint(0, rows, rows) for seed in seeds)
    return [(seed, 1.0 * np.bincount(one, minlength=rows)) for seed, one in zip(seeds, draws)]


def forest_votes(rows: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    """What `RandomForestClassifier(TREES, random_state=0)` gives from `predict_proba`."""
    rows, new = (np.ascontiguousarray(one, np.float32) for one in (rows, new))
    numbers, random = np.unique(labels, return_inverse=True)[1], np.random.RandomState(0)
    tree = _Tree(max_features="sqrt", random_state=random)
    votes = np.zeros((len(new), numbers.max() + 1))
    for seed, weights in _bootstraps(len(rows)):
        random.seed(seed)
        tree.fit(rows, numbers, weights, check_input=False)
        votes += tree.predict_proba(new, check_input=False)
    return votes / TREES
