# SPDX-License-Identifier: GPL-3.0-or-later
"""Replaying a search over the distances at which a visit was recorded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfprint.study.tags.data import COHERENT, MAGNITUDE, PlacementSweep, Survey
from rfprint.tags.inspection import Policy
from rfprint.tags.search import SnrMap


@dataclass(frozen=True)
class Arm:
    """A way to choose a position and to read the tag there."""

    name: str
    projection: str
    search: str | None  # "paper", "guided", or None for a distance at random
    measure: str = "snr_db"

    def learn_map(self, survey: Survey, visits: Sequence[PlacementSweep]) -> SnrMap:
        return SnrMap.learn(survey.distances_m, np.array([self.snr_db(visit) for visit in visits]))

    def snr_db(self, visit: PlacementSweep) -> np.ndarray:
        return visit.snr_db(self.projection, self.measure)


UNCONTROLLED = Arm("no risk control", MAGNITUDE, None)
PAPER = Arm("the paper's risk control", MAGNITUDE, "paper", "paper_snr_db")
OURS = Arm("our risk control", COHERENT, "guided")
# For counting moves, all must reach the same Eb/N0.
SEARCHES = (
    Arm("the paper's search, on the magnitude", MAGNITUDE, "paper"),
    Arm("the paper's search, coherent", COHERENT, "paper"),
    Arm("our search, coherent", COHERENT, "guided"),
)


@dataclass(frozen=True)
class Walk:
    index: int  # the best distance tried at which the tag was read, or failing that any
    moves: int
    gave_up: bool


def walk(
    arm: Arm, visit: PlacementSweep, number: int, snr_map: SnrMap | None, threshold_db: float
) -> Walk:
    """`number` seeds the visit's random choices, so that they are the same in every fold."""
    rng, snr_db = np.random.default_rng(number), arm.snr_db(visit)
    readable = np.flatnonzero([sample is not None for sample in visit.samples[arm.projection]])
    direction = int(rng.choice((-1, 1)))
    # The paper's search stops only at the end of the rail.
    limits = (len(snr_db), direction) if arm.search == "paper" else (Policy().most_moves, None)
    readings = snr_map.search(snr_db.__getitem__, threshold_db, *limits) if snr_map else {}
    tried = [index for index in readings if index in readable]
    gave_up = snr_map is not None and max(readings.values()) < threshold_db
    if tried or not len(readable):
        best = max(tried, key=readings.__getitem__, default=0)
    else:
        best = int(rng.choice(readable))
    return Walk(best, max(len(readings) - 1, 0), bool(gave_up))
