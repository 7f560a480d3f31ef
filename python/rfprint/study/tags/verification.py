# SPDX-License-Identifier: GPL-3.0-or-later
"""The test that a user faces: enrol genuine tags, then meet them again and meet clones never
seen."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rfprint.packing import packable
from rfprint.report.statistics import Rate, rejected_at
from rfprint.study.tags.data import Challenge, Observation
from rfprint.study.tags.forest import forest_votes
from rfprint.study.tags.own import OwnMethod
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier
from rfprint.verdict import COUNTERFEIT, GENUINE, INCONCLUSIVE, Verdict

VERDICTS = (GENUINE, INCONCLUSIVE, COUNTERFEIT)


@packable
@dataclass(frozen=True)
class TrialVerdicts:
    """A row for each trial."""

    is_genuine: np.ndarray
    verdict: np.ndarray
    score: np.ndarray  # ours
    forest_score: np.ndarray
    own_scores: np.ndarray  # a column for each of the user's methods

    @classmethod
    def joined(cls, parts: Sequence["TrialVerdicts"]) -> "TrialVerdicts":
        return cls(
            *(np.concatenate(columns) for columns in zip(*(vars(part).values() for part in parts)))
        )

    def share(self, genuine: bool, *verdicts: str) -> Rate:
        return Rate.of(np.isin(self.verdict[self.is_genuine == genuine], verdicts))

    def apart(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scores[self.is_genuine], scores[~self.is_genuine]

    def summary(self, false_accept: float) -> dict[str, Rate]:
        return {
            "clones_passed": self.share(False, GENUINE),
            "genuine_not_passed": self.share(True, INCONCLUSIVE, COUNTERFEIT),
            "genuine_accused": self.share(True, COUNTERFEIT),
            "not_passed_in_hindsight": rejected_at(*self.apart(self.score), false_accept),
            "forest_not_passed_in_hindsight": rejected_at(
                *self.apart(self.forest_score), false_accept
            ),
        }


def _our_verdicts(
    challenge: Challenge, trials: Sequence[tuple[str, Observation]], false_accept: float
) -> list[Verdict]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Store(Path(folder) / "tags.db", create=True) as store,
    ):
        with store.transaction():
            # Each tag's name stands in for its EPC, so that a trial claims exactly one.
            for name, observations in challenge.enrolment.items():
                tag = store.add_tag(name, name, "")
                for seen in (one.seen for one in observations):
                    if seen and seen.placement and not (seen.crowded or seen.two_tags):
                        store.add_placement(tag, seen)
        verifier = Verifier(store, false_accept)
        unread = Verdict(INCONCLUSIVE, "no tag was read")
        return [
            verifier.judge_together([replace(one.seen, epc=name)])[0] if one.seen else unread
            for name, one in trials
        ]


def _scores(
    challenge: Challenge,
    trials: Sequence[tuple[str, Observation]],
    vote: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    method: str = "",
) -> np.ndarray:
    """As the paper's best method would verify: by the share of a placement's votes that go to the
    claimed tag."""

    def features(seen: Observation) -> np.ndarray:
        return seen.own.get(method, seen.features)

    enrolled = [
        (name, row)
        for name, observations in challenge.enrolment.items()
        for seen in observations
        for row in features(seen)
    ]
    distinct = {id(seen): features(seen) for _, seen in trials if len(seen.features)}
    if len({name for name, _ in enrolled}) < 2 or not distinct:
        return np.full(len(trials), -np.inf)
    names, rows = map(np.array, zip(*enrolled))
    votes = np.split(
        vote(rows, names, np.concatenate(list(distinct.values()))),
        np.cumsum([len(one) for one in distinct.values()]),
    )
    classes = np.unique(names)
    shares = {key: dict(zip(classes, part.mean(axis=0))) for key, part in zip(distinct, votes)}
    return np.array([shares.get(id(seen), {}).get(name, -np.inf) for name, seen in trials])


def judge(
    challenge: Challenge, false_accept: float, own: Sequence[OwnMethod] = ()
) -> TrialVerdicts:
    trials = challenge.genuine + challenge.clones
    verdicts = _our_verdicts(challenge, trials, false_accept)
    chances = np.array([verdict.details.get("clone_probability", np.inf) for verdict in verdicts])
    return TrialVerdicts(
        np.arange(len(trials)) < len(challenge.genuine),
        np.array([verdict.verdict for verdict in verdicts]),
        -chances,
        _scores(challenge, trials, forest_votes),
        np.reshape(
            [_scores(challenge, trials, one.votes, one.name) for one in own], (-1, len(trials))
        ).T,
    )
