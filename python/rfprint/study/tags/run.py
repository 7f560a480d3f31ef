# SPDX-License-Identifier: GPL-3.0-or-later
"""Running every part of the study that the recordings allow."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from rfprint.calibration import check_false_accept
from rfprint.errors import InputError
from rfprint.learning import FOLDS, dealt
from rfprint.report.statistics import Rate
from rfprint.study.tags.classifiers import (
    BUILT_IN,
    every_method,
    one_method,
    own_methods,
    standardised,
)
from rfprint.study.tags.data import StudiedTags, Survey
from rfprint.study.tags.moves import OURS, PAPER, SEARCHES, UNCONTROLLED, Arm, walk
from rfprint.study.tags.own import OwnMethod
from rfprint.study.tags.protocols import (
    CrossValidation,
    Protocol,
    across_types,
    learn,
    within_types,
)
from rfprint.study.tags.selection import relieff
from rfprint.study.tags.traits import LikeTags, study_traits
from rfprint.study.tags.verification import TrialVerdicts, judge
from rfprint.tags.search import DEFAULT_THRESHOLD_DB, Plan
from rfprint.workers import Workers

VGG_TASKS = 7  # one for each simulated type; each takes some seconds in every fold and arm
FEWEST_SEARCHED = 3  # tags: each is searched with the mean and the spread of the others
COHERENT_ONLY = Arm("coherent projection", OURS.projection, None)


@dataclass(frozen=True)
class SearchResult:
    moves: np.ndarray
    gave_up: Rate


@dataclass
class Results:
    studied: StudiedTags
    false_accept: float
    own: list[str]  # the names of the user's methods
    traits: list[LikeTags]
    accuracy: dict[str, dict[str, dict[str, Rate]]] = field(
        default_factory=dict
    )  # protocol, arm, method
    thresholds_db: dict[tuple[str, str], list[float]] = field(default_factory=dict)
    copper: dict[str, dict[str, Rate]] = field(default_factory=dict)
    searches: dict[float, dict[str, SearchResult]] = field(
        default_factory=dict
    )  # threshold, search
    verification: dict[str, TrialVerdicts] = field(default_factory=dict)
    type_confusion: Counter[tuple[str, str]] = field(default_factory=Counter)
    weights: np.ndarray | None = None
    plan: Plan | None = None


def compare_searches(survey: Survey, threshold_db: float) -> dict[str, SearchResult]:
    """Each tag is searched with a map learned from other tags."""
    tags = sorted({visit.tag for visit in survey.visits})
    fold_of = dict(zip(tags, dealt(np.zeros(len(tags)))))
    visits = list({visit.tag: visit for visit in reversed(survey.visits)}.values())
    results = {}
    for arm in SEARCHES:
        maps = [
            arm.learn_map(survey, [v for v in visits if fold_of[v.tag] != fold])
            for fold in range(FOLDS)
        ]
        walks = [
            walk(arm, visit, k, maps[fold_of[visit.tag]], threshold_db)
            for k, visit in enumerate(visits)
        ]
        results[arm.name] = SearchResult(
            np.array([one.moves for one in walks]), Rate.of([one.gave_up for one in walks])
        )
    return results


def _feature_weights(protocol: Protocol) -> np.ndarray:
    visits, weights = protocol.survey.visits, []
    for task in protocol.tasks:
        samples = [
            max(filter(None, visits[n].samples[PAPER.projection]), key=lambda s: s.snr_db)
            for n in task
        ]
        weights.append(relieff(standardised(samples, samples)[0], np.array(list(task.values()))))
    return np.mean(weights, axis=0)


def check_settings(false_accept: float, own: Sequence[OwnMethod] = ()) -> None:
    check_false_accept(false_accept)
    if wrong := [one for one in own if not isinstance(one, OwnMethod)]:
        raise InputError(
            f"each method must be OwnMethod(name, features, estimator), not {wrong[0]!r:.80}"
        )
    names = Counter([*BUILT_IN, *(one.name for one in own)])
    if taken := [name for name, count in names.items() if count > 1]:
        raise InputError(f"two methods are called {taken[0]!r}; give yours another name")


def run_study(
    workers: Workers,
    studied: StudiedTags,
    false_accept: float = 0.01,
    vgg: bool = False,
    vgg_weights: Path | None = None,
    announce: Callable[[str], None] = lambda _: None,
    own: Sequence[OwnMethod] = (),
) -> Results:
    results = Results(
        studied, false_accept, [one.name for one in own], study_traits(studied.placed)
    )
    survey = studied.main
    protocols = [
        protocol for protocol in (across_types(survey), within_types(survey)) if protocol.tasks
    ]
    for placed, challenges in studied.challenges.items():
        announce(f"Verifying, {placed}")
        results.verification[placed] = TrialVerdicts.joined(
            workers.map(judge, [(one, false_accept, own) for one in challenges])
        )

    arms = (UNCONTROLLED, PAPER, OURS) if survey.movable else (UNCONTROLLED, COHERENT_ONLY)
    for protocol in protocols:
        results.accuracy[protocol.name] = {}
        for arm in arms:
            announce(f"{protocol.name}, {arm.name}")
            trial = CrossValidation(workers, protocol, arm)
            rates = results.accuracy[protocol.name][arm.name] = trial.accuracies(every_method)
            results.thresholds_db[protocol.name, arm.name] = trial.thresholds_db
            if own:
                rates |= trial.accuracies(partial(own_methods, own))
            if vgg:
                from rfprint.study.tags.vgg import vgg_method

                rates |= trial.accuracies(
                    partial(vgg_method, weights=vgg_weights),
                    max(1, len(protocol.tasks) // VGG_TASKS),
                )
    if protocols:
        results.weights = _feature_weights(protocols[-1])
    if (types := across_types(survey, all_at_once=True)).tasks:
        results.type_confusion = sum(
            CrossValidation(workers, types, arms[-1]).outcomes(one_method("forest", 104)).values(),
            Counter(),
        )

    for place, disturbed in studied.copper.items():
        announce(f"Copper sheet at {place}")
        if (protocol := across_types(disturbed)).tasks:
            results.copper[place] = {
                arm.name: CrossValidation(workers, protocol, arm)
                .accuracies(one_method("SVM", 104))
                .popitem()[1]
                for arm in arms
            }

    if survey.movable and len({one.tag for one in survey.visits}) >= FEWEST_SEARCHED:
        threshold_db = learn(protocols[-1], OURS)[1] if protocols else DEFAULT_THRESHOLD_DB
        surveys = [one for one in (survey, *studied.other_powers) if one.movable]
        results.plan = Plan(
            threshold_db, {one.power_db: OURS.learn_map(one, one.visits) for one in surveys}
        )
        results.searches = {
            level: compare_searches(survey, level)
            for level in sorted({threshold_db, DEFAULT_THRESHOLD_DB})
        }
    return results
