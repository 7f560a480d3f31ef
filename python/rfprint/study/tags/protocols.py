# SPDX-License-Identifier: GPL-3.0-or-later
"""CrossVal I and II. Folds part visits, and in CrossVal I whole tags. The SNR map, the starting
distance and the threshold are learned from each fold's training visits."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rfprint.learning import FOLDS, dealt, split
from rfprint.report.statistics import Rate
from rfprint.study.tags.classifiers import NEIGHBOURS, Methods, one_method
from rfprint.study.tags.data import Sample, Survey
from rfprint.study.tags.moves import Arm, walk
from rfprint.tags.search import SnrMap
from rfprint.workers import Workers

FEWEST_IN_CLASS = 4  # so that two are left to train on when both an outer and an inner fold go
MOST_TASKS = 60  # tasks share their visits, so more would cost time and narrow no interval
# Thresholds are tried between these two shares of the readings, and of the visits' best readings.
# Lower ones would never move a tag, and with higher ones over a tenth of the searches would fail.
_LOWEST_QUANTILE, _HIGHEST_QUANTILE, _THRESHOLDS = 0.15, 0.1, 5


@dataclass(frozen=True)
class Protocol:
    name: str
    survey: Survey
    folds: dict[int, int]  # by the number of the visit
    tasks: list[dict[int, str]]  # each gives its visits' classes

    def splits(
        self, fold: int, without: int = -1
    ) -> Iterator[tuple[dict[int, str], dict[int, str]]]:
        for task in self.tasks:
            members, fold_of = list(task.items()), np.array([self.folds[n] for n in task])
            train, test = (dict(members[k] for k in rows) for rows in split(fold_of, fold, without))
            if test and len(train) >= NEIGHBOURS and len(set(train.values())) > 1:
                yield train, test


def by_type_and_tag(survey: Survey) -> dict[str, dict[str, list[int]]]:
    found: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, visit in enumerate(survey.visits):
        if visit.readable:
            found[visit.type][visit.tag].append(number)
    return found


def across_types(survey: Survey, all_at_once: bool = False) -> Protocol:
    """CrossVal I: each pair of types, with one visit of each tag."""
    firsts = {
        type: [visits[0] for visits in tags.values()]
        for type, tags in by_type_and_tag(survey).items()
        if len(tags) >= FEWEST_IN_CLASS
    }
    groups = [tuple(firsts)] if all_at_once else list(combinations(firsts, 2))
    tasks = [
        {number: type for type in group for number in firsts[type]}
        for group in groups
        if len(group) > 1
    ]
    types = {number: type for type, numbers in firsts.items() for number in numbers}
    folds = dict(zip(types, dealt(list(types.values())).tolist()))
    return Protocol("CrossVal I", survey, folds, tasks[:MOST_TASKS])


def within_types(survey: Survey) -> Protocol:
    """CrossVal II: a tag's visits, against as many other tags of its type with one visit each."""
    folds, tasks = dict[int, int](), []
    for tags in by_type_and_tag(survey).values():
        for offset, (tag, own) in enumerate(tags.items()):
            folds |= zip(own, dealt([tag] * len(own), first=offset).tolist())
            others = [visits[0] for other, visits in tags.items() if other != tag]
            if (count := min(len(own), len(others))) >= FEWEST_IN_CLASS:
                tasks.append(
                    dict.fromkeys(own[:count], "genuine")
                    | dict.fromkeys(others[:count], "counterfeit")
                )
    tasks = tasks[:: 1 + len(tasks) // MOST_TASKS]
    used = {number for task in tasks for number in task}
    return Protocol(
        "CrossVal II", survey, {n: fold for n, fold in folds.items() if n in used}, tasks
    )


def _samples(
    protocol: Protocol, arm: Arm, snr_map: SnrMap | None, threshold_db: float
) -> dict[int, Sample]:
    visits, chosen = protocol.survey.visits, {}
    for number in protocol.folds:
        sample = visits[number].samples[arm.projection][
            walk(arm, visits[number], number, snr_map, threshold_db).index
        ]
        assert sample is not None
        chosen[number] = sample
    return chosen


FilledSplit = tuple[list[Sample], np.ndarray, list[Sample], list[str]]
Outcomes = dict[str, Counter[tuple[str, str]]]  # by method, the count of each (truth, answer)


def _filled(
    protocol: Protocol, samples: dict[int, Sample], fold: int, without: int = -1
) -> list[FilledSplit]:
    return [
        (
            [samples[n] for n in train],
            np.array(list(train.values())),
            [samples[n] for n in test],
            list(test.values()),
        )
        for train, test in protocol.splits(fold, without)
    ]


def _outcomes(methods: Methods, splits: Sequence[FilledSplit]) -> Outcomes:
    outcomes: Outcomes = defaultdict(Counter)
    for train, labels, test, truths in splits:
        for method, answers in methods(train, labels, test).items():
            outcomes[method].update(zip(truths, answers.tolist()))
    return outcomes


def accuracy(counts: Counter[tuple[str, str]]) -> float:
    return sum(count for (truth, answer), count in counts.items() if truth == answer) / max(
        counts.total(), 1
    )


def learn(protocol: Protocol, arm: Arm, held_out: int = -1) -> tuple[SnrMap | None, float]:
    """The map, whose peak is Eq. 12's start, and Eq. 7's threshold: of those that nine visits in
    ten can reach, the lowest that classifies best."""
    if arm.search is None:
        return None, -np.inf
    visits = [protocol.survey.visits[n] for n, fold in protocol.folds.items() if fold != held_out]
    snr_map, snr_db = (
        arm.learn_map(protocol.survey, visits),
        np.array([arm.snr_db(visit) for visit in visits]),
    )
    candidates = np.unique(
        np.linspace(
            *np.sort(
                [
                    np.quantile(snr_db, _LOWEST_QUANTILE),
                    np.quantile(snr_db.max(axis=1), _HIGHEST_QUANTILE),
                ]
            ),
            _THRESHOLDS,
        ).round(1)
    )

    def inner_accuracy(threshold_db: float) -> float:
        samples = _samples(protocol, arm, snr_map, threshold_db)
        splits = [
            filled
            for fold in range(FOLDS)
            if fold != held_out
            for filled in _filled(protocol, samples, fold, held_out)
        ]
        return accuracy(sum(_outcomes(one_method("SVM", 104), splits).values(), Counter()))

    return snr_map, float(max(candidates, key=inner_accuracy))


class CrossValidation:
    """A protocol under one arm, with every fold's positions chosen."""

    def __init__(self, workers: Workers, protocol: Protocol, arm: Arm) -> None:
        self._workers, self.protocol, self.arm = workers, protocol, arm
        learned = workers.map(learn, [(protocol, arm, fold) for fold in range(FOLDS)])
        self.thresholds_db = [threshold for _, threshold in learned]
        self._folds = [
            _filled(protocol, _samples(protocol, arm, *plan), fold)
            for fold, plan in enumerate(learned)
        ]

    def outcomes(self, methods: Methods, every: int = 1) -> Outcomes:
        """`every` thins the tasks out, for a slow method."""
        jobs = [splits[::every][half::2] for splits in self._folds for half in (0, 1)]
        total: Outcomes = defaultdict(Counter)
        for part in self._workers.map(_outcomes, [(methods, job) for job in jobs]):
            for method, counts in part.items():
                total[method].update(counts)
        return total

    def accuracies(self, methods: Methods, every: int = 1) -> dict[str, Rate]:
        # Tasks share visits, so only distinct visits count as trials.
        trials = len({number for task in self.protocol.tasks[::every] for number in task})
        return {
            method: Rate(accuracy(counts), trials)
            for method, counts in self.outcomes(methods, every).items()
        }
