# SPDX-License-Identifier: GPL-3.0-or-later
"""Tag types, the chips of each, and how a chip drifts between visits. docs/simulator.md gives the
source of each figure."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfprint.errors import InputError
from rfprint.sim.designs import DESIGNS, design

TYPES = 7

# For each trait: its centre, the spread of the types' centres, and the spread of chips in a type.
# Those in LOG_TRAITS spread by these fractions.
SPREADS = {
    "clock_ppm": (0.0, 8000.0, 1750.0),
    "drift_ppm": (-140.0, 200.0, 40.0),
    "jitter_ns": (20.0, 0.3, 0.45),
    "delay_us": (0.0, 1.5, 0.8),
    "asymmetry_ns": (0.0, 200.0, 100.0),
    "rise_ns": (450.0, 0.3, 0.12),
    "fall_ns": (450.0, 0.3, 0.12),
    "rise_overshoot": (0.08, 0.05, 0.03),
    "fall_overshoot": (0.08, 0.05, 0.03),
}
LOG_TRAITS = {"jitter_ns", "rise_ns", "fall_ns"}
PER_DB_OF_POWER = {"clock_ppm": 20.0, "rise_ns": -0.005, "fall_ns": -0.005}
PER_DEGREE = {"delay_us": 0.005, "asymmetry_ns": 0.5, "rise_ns": 0.002, "fall_ns": 0.003}
# Nobody has published the clock's. Each type has its own, and each chip is within a tenth of that.
CLOCK_PPM_PER_DEGREE, PER_DEGREE_SPREAD = (100, 1000), 0.1
ROOM_C = 22.0
DELAY_JITTER_US = 0.3


@dataclass(frozen=True)
class Variation:
    """The assumptions on which the verifier's figures rest."""

    visit_ratio: float = 0.3  # a trait's spread between visits, over its spread between chips
    # Those in which chips of one type differ at all. Real tags have been seen to in these.
    traits: frozenset[str] = frozenset({"clock_ppm", "drift_ppm", "jitter_ns"})

    @classmethod
    def of(cls, population: "str | Variation") -> "Variation":
        if isinstance(population, Variation):
            return population
        if population not in POPULATIONS:
            raise InputError(f"the populations are {' and '.join(POPULATIONS)}, not {population!r}")
        return POPULATIONS[population]


MEASURED, OPTIMISTIC = "measured", "optimistic"
POPULATIONS = {MEASURED: Variation(), OPTIMISTIC: Variation(traits=frozenset(SPREADS))}


@dataclass(frozen=True)
class Chip:
    epc: str
    type: int
    serial: int
    offsets: dict[str, float]  # from the centres in SPREADS
    strength_db: float  # of its backscatter, against a typical tag's
    sensitivity_db: float  # more power than a typical tag needs
    clock_ppm_per_degree: float
    copied_tid: str = ""
    replays: bool = False  # recorded replies, whatever link is asked for

    @property
    def tid(self) -> str:
        """Of a made-up designer, with an extended header that announces a 48-bit serial."""
        return self.copied_tid or f"E29FF{self.type & 0xFFF:03X}2000{self.serial:012X}"

    def traits(
        self, drift: dict[str, float], power_db: float, temperature_c: float = ROOM_C
    ) -> dict[str, Any]:
        """As they are on one visit, with this much power above the tag's threshold."""
        traits: dict[str, Any] = {
            "delay_jitter_us": DELAY_JITTER_US,
            "replayed_blf_hz": 40e3 * self.replays,
            **design(self.type),
        }
        per_degree = PER_DEGREE | {"clock_ppm": self.clock_ppm_per_degree}
        for name, (centre, _, _) in SPREADS.items():
            offset = self.offsets[name] + drift[name] + PER_DB_OF_POWER.get(name, 0) * power_db
            offset += per_degree.get(name, 0) * (temperature_c - ROOM_C)
            traits[name] = centre * np.exp(offset) if name in LOG_TRAITS else centre + offset
        return traits


class Factory:
    """Makes chips. A type is the same whatever the seed, as a product is."""

    def __init__(self, rng: np.random.Generator, variation: Variation | None = None) -> None:
        self._rng, self._variation = rng, variation or Variation()

    def _spread(self, scale: float) -> dict[str, float]:
        draws = self._rng.standard_normal(len(SPREADS)) * scale
        return {
            name: spreads[2] * draw * (name in self._variation.traits)
            for (name, spreads), draw in zip(SPREADS.items(), draws)
        }

    def chip(self, type: int = 0, epc: str | None = None) -> Chip:
        maker, own = np.random.default_rng([2025, type]), self._spread(1)
        offsets = {
            name: maker.normal(0, spreads[1]) + own[name] for name, spreads in SPREADS.items()
        }
        strength_db, sensitivity_db = maker.normal(0, 2, 2) + self._rng.normal(0, 1, 2)
        serial = int(self._rng.integers(1 << 48))
        per_degree = np.exp(maker.uniform(*np.log(CLOCK_PPM_PER_DEGREE)))
        per_degree *= 1 + PER_DEGREE_SPREAD * np.random.default_rng(serial).uniform(-1, 1)
        epc = epc or f"3034F0C5A1B2{serial:012X}"
        return Chip(epc, type, serial, offsets, strength_db, sensitivity_db, per_degree)

    def clone(self, original: Chip, kind: str = "ordinary", type: int | None = None) -> Chip:
        """With the same EPC. An `ordinary` one is another chip of the same model. A `rewritable`
        one is of another design, `type` if that is given, and has the original's TID and clock. A
        `replay` has all of the original, but cannot change its link."""
        other = self.chip(original.type, original.epc)
        if kind == "ordinary":
            return other
        copy = replace(original, serial=other.serial, copied_tid=original.tid)
        if kind == "replay":
            return replace(copy, replays=True)
        if type is None:
            type = original.type + int(self._rng.integers(1, DESIGNS))
        return replace(copy, type=type)

    def visit_drift(self) -> dict[str, float]:
        return self._spread(self._variation.visit_ratio)
