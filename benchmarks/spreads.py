# SPDX-License-Identifier: GPL-3.0-or-later
"""The bits that `evaluate` gives, against known truth: on drawn numbers, and on the bench"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from known_spreads import RATIOS, scores
from rfprint.recording import Recording
from rfprint.sim.bench import Bench
from rfprint.sim.chips import POPULATIONS, ROOM_C, TYPES, Variation
from rfprint.sim.visits import place_anywhere
from rfprint.study.tags.data import Observation, PlacedTag
from rfprint.study.tags.simulated import EPC, STATION_S
from rfprint.study.tags.traits import FeatureSpreads, study_traits
from rfprint.tags.measurements import CLOCK, TRAITS

TAGS, ROUNDS = 20, 5  # the manual's protocol
UNEVEN = [1] * 8 + [2] * 6 + [4] * 4 + [20] * 2
DRAWN = {
    "20 tags, 5 visits": ([ROUNDS] * TAGS, {}),
    "5 tags, 3 visits": ([3] * 5, {}),
    "1 to 20 visits": (UNEVEN, {}),
    "heavy-tailed visits": ([ROUNDS] * TAGS, {"noise": "heavy"}),
    "1 to 20 visits, and noise that differs by tag": (UNEVEN, {"noise": "by tag"}),
    "nine traits that are nearly one": (
        [ROUNDS] * TAGS,
        {"ratios": np.full(9, RATIOS[0]), "likeness": 0.95},
    ),
    "chips all alike": ([ROUNDS] * TAGS, {"ratios": 0 * RATIOS}),
}
IN_ROUNDS = [tag for _ in range(ROUNDS) for tag in range(TAGS)]
WARMING_C = 3


def recorded(
    seed: int,
    population: str | Variation,
    types: Sequence[int],
    order: Sequence[int] = IN_ROUNDS,
    warming_c: float = 0,
    epc: str | None = EPC,
) -> FeatureSpreads:
    bench = Bench(seed, population=population)

    def placed() -> Iterator[PlacedTag]:
        for k, tag in enumerate(order):
            bench.set_station(bench.rig, ROOM_C + warming_c * k / len(order))
            place_anywhere(bench, bench.stock(tag, types[tag % len(types)], epc))
            recording = Recording.from_array(bench.record(STATION_S), bench.sample_rate)
            yield PlacedTag("one label", str(tag), Observation.take(recording), True)

    return study_traits(list(placed()))[0].spreads[None]


def summary(name: str, sets: list[FeatureSpreads]) -> None:
    bits = [one.joint.bits for one in sets]
    print(f"{name}: {np.mean(bits):.2f} bits together, {min(bits):.2f} to {max(bits):.2f}")
    for k, trait in enumerate(TRAITS):
        each = [one for one in (spreads.each[k] for spreads in sets) if one]
        chips, visits, bits = np.mean([(one.chips, one.visits, one.bits) for one in each], axis=0)
        print(
            f"  {trait}: chips {chips:.3g}, visits {visits:.3g}, {bits:.2f} bits; credited in "
            f"{sum(one.differs for one in each)} of {len(each)} sets",
            flush=True,
        )


def run(_: Path) -> None:
    for name, (counts, kind) in DRAWN.items():
        found = scores(1000, counts, **kind)
        print(f"{name}: {', '.join(f'{key} {value:.3f}' for key, value in found.items())}")
    for name in POPULATIONS:
        sets = [recorded(seed, name, [seed % TYPES]) for seed in range(2 * TYPES)]
        summary(name, sets)
        ends = [one.each[CLOCK].chips_interval for one in sets if one.each[CLOCK]]
        held = sum(low <= 1750 <= high for low, high in ends)
        print(f"  the clock's true 1,750 ppm is within {held} of {len(ends)} intervals")
    summary(
        "measured, two models under one label",
        [recorded(seed, "measured", [seed, (seed + 1) % TYPES]) for seed in range(TYPES)],
    )
    alike = Variation(traits=frozenset())
    summary(
        "chips all alike, each with its own EPC",
        [recorded(seed, alike, [seed], epc=None) for seed in range(TYPES)],
    )
    for name, order in (("in rounds", IN_ROUNDS), ("tag by tag", sorted(IN_ROUNDS))):
        sets = [recorded(seed, alike, [seed], order, WARMING_C) for seed in range(TYPES)]
        summary(f"chips all alike, {name}, as the room warms by {WARMING_C} C", sets)
