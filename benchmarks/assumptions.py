# SPDX-License-Identifier: GPL-3.0-or-later
"""The verifier at 1 % false accepts when the simulator's assumptions are changed: 4 stores of 30
tags each"""

from dataclasses import replace
from pathlib import Path

from rfprint.sim.chips import POPULATIONS, Variation
from rfprint.study.tags.simulated import challenge
from rfprint.study.tags.verification import TrialVerdicts, judge

OPTIMISTIC = POPULATIONS["optimistic"]
CASES = {
    "measured": POPULATIONS["measured"],
    "measured, and visits differ a third as much": Variation(0.1),
    "chips differ only in clock, delay and asymmetry": Variation(
        traits=frozenset({"clock_ppm", "delay_us", "asymmetry_ns"})
    ),
    "optimistic": OPTIMISTIC,
    "optimistic, and visits differ half as much": replace(OPTIMISTIC, visit_ratio=0.15),
    "optimistic, and visits differ twice as much": replace(OPTIMISTIC, visit_ratio=0.6),
}


def one_store(type: int, variation: Variation) -> TrialVerdicts:
    return judge(challenge(100, type, population=variation, tries=4), 0.01)


def run(_: Path) -> None:
    for name, variation in CASES.items():
        judged = TrialVerdicts.joined([one_store(type, variation) for type in range(4)])
        rates = ", ".join(f"{key} {rate}" for key, rate in judged.summary(0.01).items())
        print(f"{name}: {rates.replace('_', ' ')}", flush=True)
