# SPDX-License-Identifier: GPL-3.0-or-later
"""Changes that all tags share: noticing them, and taking them out by a tag left in the field."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfprint.tags.correction import Correction
from rfprint.tags.measurements import CLOCK, LEAST_VISIT, MOST_VISIT, SHAPE, TRAITS, among
from rfprint.tags.placement import Placement
from rfprint.tags.verifier import divider
from rfprint.tags.verifier.accusation import accusation, obstacle
from rfprint.tags.verifier.catalogue import Catalogue
from rfprint.tags.verifier.population import MOST_FREEDOM, Scatter
from rfprint.tags.verifier.scoring import Difference

_WATCHED_TAGS = 6, 12  # the fewest that can show a drift, and the most that are remembered
_DRIFT_SIGMAS = 2.0  # of one visit; the middle of six tags is that far out once in 20,000
_AGREEING = 0.75, 2.5  # this share of the tags must lie within this many sigmas of their middle
# The reference has visits of its own, so a smaller shift in its timing is left alone.
_TIMING, _MOVED_SIGMAS = among("clock_ppm", "delay_us"), 2.0
_EDGES = SHAPE | among("asymmetry_ns")
_UNLIKE_CHIPS = 0.1  # assumed: the share of a shift by which one chip's differs from another's
_STEADY = Scatter.assumed(LEAST_VISIT, MOST_FREEDOM)


@dataclass(frozen=True)
class Drift:
    trait: str
    by: float
    tags: int


class DriftWatch:
    """It only reports. Were it to correct, a batch of clones could teach it their traits."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def note(self, tag: int, difference: Difference) -> Drift | None:
        self._latest.pop(tag, None)
        self._latest[tag] = difference.in_units, difference.sigmas()
        if len(self._latest) > _WATCHED_TAGS[1]:
            del self._latest[next(iter(self._latest))]
        if len(self._latest) < _WATCHED_TAGS[0]:
            return None
        values, sigmas = np.moveaxis(np.array(list(self._latest.values())), 1, 0)
        middle = np.median(sigmas, axis=0)
        agreed = (np.abs(sigmas - middle) < _AGREEING[1]).mean(axis=0) >= _AGREEING[0]
        worst = np.abs(middle * agreed).argmax()
        if not agreed[worst] or abs(middle[worst]) < _DRIFT_SIGMAS:
            return None
        return Drift(TRAITS[worst], float(np.median(values[:, worst])), len(values))


def reference_shift(
    catalogue: Catalogue, own: Sequence[Placement], placement: Placement
) -> Correction | None:
    """What takes a reference tag's placement back to its enrolment. None if it does not match."""
    step = catalogue.step_for(own)
    own = catalogue.aligned(own)
    placement = divider.folded(
        placement.comparable_to(catalogue.like),
        own[0].mean[CLOCK],
        placement.step if step is None else step,
    )
    difference = Difference.of(catalogue.visit or _STEADY, own, placement)
    allowance = difference.covariance(LEAST_VISIT if catalogue.visit else MOST_VISIT)
    if not obstacle(placement) and accusation(difference, allowance, catalogue.link):
        return None
    covariance = difference.covariance()
    trusted = (_TIMING & (np.abs(difference.sigmas(covariance)) > _MOVED_SIGMAS)).astype(float)
    if (rows := _EDGES & difference.known).any():
        # The edges' traits move together, so they are trusted together, as far as they have moved
        # beyond what a visit would (James and Stein's estimate).
        value = difference.value[rows]
        moved = value @ np.linalg.solve(covariance[np.ix_(rows, rows)], value)
        trusted[rows] = max(1 - rows.sum() / max(moved, 1e-9), 0)
    shift = difference.value * trusted
    return Correction(-shift, covariance.diagonal() * trusted + (_UNLIKE_CHIPS * shift) ** 2)
