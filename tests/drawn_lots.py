# SPDX-License-Identifier: GPL-3.0-or-later
"""Stores of drawn numbers, whose tags come from lots that differ in their clocks alone."""

import tempfile
from pathlib import Path

import numpy as np

from rfprint.tags.measurements import by_trait
from rfprint.tags.placement import Link, Placement, Presentation
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier

LINK = Link(40e3, 1, False, 72e-6)
SPREAD = by_trait({"clock_ppm": 1750})
NOISE = by_trait(
    {"clock_ppm": 30, "drift_ppm": 40, "delay_us": 0.05, "jitter_ns2": 0.2, "asymmetry_ns": 5},
    0.002,
)


def clones_passed(lots, apart_sigmas, stores, tags=30, visit_ratio=0.1, clones=150):
    """The share that pass at 1 % false accepts, each from its victim's own lot."""
    rng, passed = np.random.default_rng(1), []

    def chip(number):
        return rng.normal(0, SPREAD) + apart_sigmas * SPREAD * (number % lots)

    def placed(number, chip):
        mean = chip + rng.normal(0, np.hypot(visit_ratio * SPREAD, NOISE))
        return Presentation(str(number), LINK, Placement(mean, NOISE**2, 24, 25.0))

    for _ in range(stores):
        with tempfile.TemporaryDirectory() as folder, Store(Path(folder, "s.db"), True) as store:
            with store.transaction():
                for number in range(tags):
                    tag, own = store.add_tag(str(number), str(number), ""), chip(number)
                    for _ in range(3):
                        store.add_placement(tag, placed(number, own))
            verifier = Verifier(store)
            for number in np.arange(clones) % tags:
                passed.append(verifier.judge_together([placed(number, chip(number))])[0].genuine)
    return np.mean(passed)
