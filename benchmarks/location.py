# SPDX-License-Identifier: GPL-3.0-or-later
"""Location: the car park's wrong sensors and drift, and the cost of training"""

import math
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import program
from rfprint.locate import Patterns, train
from rfprint.locate.carpark import CarPark
from rfprint.locate.occupancy import Occupancy
from rfprint.sim.carpark import RECEIVERS, SLOTS, Site

SITES = range(100, 120)  # none that the constants were chosen on


class Day:
    """Cars come one at a time. Each site's model is trained on `visits` to each slot, and
    has then seen one ordinary arrival in each."""

    def __init__(self, seed: int, folder: Path, visits: int = 20) -> None:
        self.site, self.random, self.now_s = Site(seed), np.random.default_rng(seed), 0.0
        self.trained = train(self.site.survey(visits, 100 // visits))
        state = Occupancy(Path(tempfile.mkdtemp(dir=folder), "state"))
        state._rows("PRAGMA synchronous = OFF")
        self.park = CarPark(self.trained, state, lambda _: None)
        for slot in SLOTS:
            self.arrive(slot)

    def arrive(self, slot: str, reported: str | None = None) -> bool:
        """Whether the car was recorded in its slot."""
        self.park.presence(reported or slot, True, self.now_s)
        packet = self.site.park(slot)
        for _ in range(6):
            for name, level in zip(RECEIVERS, packet()):
                if level == level:
                    self.park.report("car", name, (level, math.nan, math.nan), self.now_s)
        for step_s in (1.5, 4.5):
            self.park.tick(self.now_s + step_s)
        found, self.now_s = self.park.where("car"), self.now_s + 60
        self.park.presence(reported or slot, False, self.now_s)
        return found is not None and found.name == slot

    def before_and_after(self, slot: str | None = None) -> list[float]:
        rows = self.site.survey(40)
        rows = rows[rows.location == slot] if slot else rows
        models = self.trained, self.park.model
        return [float(np.mean(one.predict(rows).label == rows.location)) for one in models]


def neighbour(slot: str, random: np.random.Generator) -> str:
    beside = [one for one in SLOTS if 0 < math.dist(SLOTS[one], SLOTS[slot]) < 3]
    return str(random.choice(beside))


def with_wrong_sensors(day: Day, share: float, arrivals: int = 300) -> list[float]:
    right = []
    for slot in day.random.choice(list(SLOTS), arrivals).tolist():
        wrong = (
            neighbour(slot, day.random)
            if day.random.random() < 0.7
            else day.random.choice(list(SLOTS))
        )
        right.append(day.arrive(slot, str(wrong) if day.random.random() < share else None))
    return [*day.before_and_after(), float(np.mean(right))]


def with_a_stuck_sensor(day: Day) -> list[float]:
    right = [day.arrive("A3", "A4") for _ in range(10)]
    return [*day.before_and_after("A3"), float(np.mean(right))]


def with_drift(day: Day, arrivals: int) -> list[float]:
    day.site.obstruct("A4", like="A3")
    right = [day.arrive("A4") for _ in range(arrivals)]
    return [*day.before_and_after("A4"), float(np.mean(right))]


def large_survey(locations: int) -> Patterns:
    random = np.random.default_rng(0)
    places, receivers = random.uniform(0, 100, (locations, 1, 2)), random.uniform(0, 100, (8, 2))
    means = -40 - 22 * np.log10(1 + np.linalg.norm(places - receivers, axis=2))
    rows = np.repeat(means + random.normal(0, 3, means.shape), 20, axis=0)
    labels = np.repeat(np.arange(locations), 20).astype(str)
    return Patterns(list("abcdefgh"), np.round(rows + random.normal(0, 2, rows.shape)), labels)


def run(folder: Path) -> None:
    trials = {
        "no wrong reports": lambda day: with_wrong_sensors(day, 0),
        "5 % of reports wrong": lambda day: with_wrong_sensors(day, 0.05),
        "ten reports from a neighbour": with_a_stuck_sensor,
        "drift, 1 arrival": lambda day: with_drift(day, 1),
        "drift, 10 arrivals": lambda day: with_drift(day, 10),
    }
    for visits in (20, 1):
        print(f"Surveys of {visits} visits. Rows right before and after; cars recorded right")
        for name, trial in trials.items():
            results = 100 * np.array([trial(Day(seed, folder, visits)) for seed in SITES])
            worst = (results[:, 1] - results[:, 0]).min()
            print(f"  {name}: {results.mean(axis=0).round(1)}, worst change {worst:+.1f}")
    for count in (50, 500, 1500, 5000):
        script = f"from benchmarks.location import *; train(large_survey({count}))"
        cpu_s, _, megabytes = program(sys.executable, "-c", script)
        print(f"training {count} locations of 20 rows: {cpu_s:.2f} s, {megabytes:.0f} MB")
