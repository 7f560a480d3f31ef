# SPDX-License-Identifier: GPL-3.0-or-later
"""A researcher's own features and estimator."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.errors import InputError
from rfprint.tags.decode import Read
from rfprint.tags.evidence import with_traits

MOST_FEATURES = 4096  # a rail's worth of placements must fit in memory; the paper has 104


@dataclass(frozen=True)
class OwnMethod:
    """A method of your own for `evaluate`. Give `features`, `estimator` or both.

    name: what the text, the JSON and the page call it.
    features: a function from one EPC reply to a number, or to a flat sequence of numbers that is
        as long for every reply. The reply is a dict of the PDU keys of docs/blocks.md, whose names
        end in their units. Among them are `iq` (complex samples, full scale 1), `baseband` (real
        samples, in units of the carrier), `sample_rate` (Hz), `chip_starts` (samples) and the
        traits, such as `clock_ppm`. It sees one reply at a time, so whatever is learned from many
        belongs in the estimator. Without it, the features are the paper's 104.
    estimator: a scikit-learn classifier or pipeline. It is cloned and fitted afresh in each
        training fold, on the features as they are, so put any scaling in a pipeline. A
        `random_state` left at None is set to 0. Without it, the paper's random forest is used.
    """

    name: str
    features: Callable[[Read], Any] | None = None
    estimator: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"a method's first argument is its name, not {self.name!r}")
        if self.features is None and self.estimator is None:
            raise InputError(f"give the method {self.name!r} features, an estimator or both")
        if self.features is not None and not callable(self.features):
            raise InputError(
                f"the features of {self.name!r} must be a function of one reply, not a "
                f"{type(self.features).__name__}; an estimator is given as estimator=..."
            )
        if self.estimator is not None:
            if not all(hasattr(self.estimator, call) for call in ("fit", "predict")):
                raise InputError(f"the estimator of {self.name!r} needs fit and predict methods")
            with self.blamed("cannot be cloned"):
                self._clone()

    @contextmanager
    def blamed(self, what: str = "failed in a training fold") -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the user's code may raise anything
            raise InputError(
                f"the method {self.name!r} {what}: {type(error).__name__}: {error}"
            ) from error

    def _clone(self) -> Any:
        from sklearn.base import clone

        fresh = clone(self.estimator)
        given = fresh.get_params()
        unseeded = [key for key in given if key.endswith("random_state") and given[key] is None]
        return fresh.set_params(**dict.fromkeys(unseeded, 0))

    def measure(self, read: Read, recording: str) -> np.ndarray:
        assert self.features
        # Copies, so that a function which works in place spoils nothing for the other methods.
        own: Any = {
            key: one.copy() if isinstance(one, np.ndarray) else one for key, one in read.items()
        }
        with self.blamed(f"failed on a reply in {recording}"):
            given = self.features(with_traits(own))
        about = f"the features of {self.name!r}, for a reply in {recording},"
        try:
            values = np.atleast_1d(given)
        except ValueError:
            values = np.array([None])
        if values.dtype.kind == "c":
            raise InputError(f"{about} are complex; return their real and imaginary parts")
        if values.dtype.kind not in "biuf":
            raise InputError(f"{about} must be a flat sequence of numbers, not {given!r:.80}")
        if values.ndim > 1 or not 0 < values.size <= MOST_FEATURES:
            raise InputError(
                f"{about} have the shape {values.shape}; return a flat sequence of 1 to "
                f"{MOST_FEATURES} numbers"
            )
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            raise InputError(f"{about} hold {values[bad[0]]} at index {bad[0]}; all must be finite")
        return values.astype(float)

    def votes(self, rows: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
        """For each new row, how likely each label is, in their sorted order."""
        from rfprint.study.tags.forest import forest_votes

        if self.estimator is None:
            return forest_votes(rows, labels, new)
        with self.blamed():
            fitted, classes = self._fitted(rows, labels)
            if hasattr(fitted, "predict_proba"):
                return fitted.predict_proba(new)
            if hasattr(fitted, "decision_function"):
                scores = fitted.decision_function(new)
                return np.c_[-scores, scores] if scores.ndim == 1 else scores
            return np.eye(len(classes))[_class_numbers(fitted, new, classes)]

    def answers(self, rows: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
        if self.estimator is None:
            return np.unique(labels)[self.votes(rows, labels, new).argmax(axis=1)]
        with self.blamed():
            fitted, classes = self._fitted(rows, labels)
            return classes[_class_numbers(fitted, new, classes)]

    def _fitted(self, rows: np.ndarray, labels: np.ndarray) -> tuple[Any, np.ndarray]:
        """Classes are numbered from 0, since some libraries' classifiers take nothing else."""
        classes, numbers = np.unique(labels, return_inverse=True)
        (fitted := self._clone()).fit(rows.copy(), numbers)
        return fitted, classes


def _class_numbers(fitted: Any, new: np.ndarray, classes: np.ndarray) -> np.ndarray:
    answers = np.asarray(fitted.predict(new))
    if answers.shape != (len(new),) or not np.isin(answers, range(len(classes))).all():
        raise ValueError("predict must give one of the training labels for each row")
    return answers.astype(int)


def measured(
    methods: Sequence[OwnMethod], reads: Sequence[Read], recording: str
) -> dict[str, np.ndarray]:
    """By the name of each method that has features, a row for each read."""
    found = {}
    for method in (one for one in methods if one.features and reads):
        rows = [method.measure(read, recording) for read in reads]
        check_lengths({method.name: row} for row in rows)
        found[method.name] = np.array(rows)
    return found


def check_lengths(everything: Iterable[Mapping[str, np.ndarray]]) -> None:
    lengths: dict[str, int] = {}
    for name, rows in (pair for one in everything for pair in one.items()):
        if (first := lengths.setdefault(name, rows.shape[-1])) != rows.shape[-1]:
            raise InputError(
                f"the features of {name!r} are {first} numbers for one reply and {rows.shape[-1]} "
                "for another; return as many for each, though replies differ in length"
            )
