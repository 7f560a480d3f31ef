"""Tag types, the chips of each, and how a chip drifts between visits. docs/simulator.md gives the
source of each figure."""

from dataclasses import dataclass, field

import numpy as np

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
DELAY_JITTER_US = 0.3


@dataclass(frozen=True)
class Variation:
    """The assumptions on which the verifier's figures rest."""

    visit_ratio: float = 0.3  # a trait's spread between visits, over its spread between chips
    traits: frozenset[str] = field(default_factory=lambda: frozenset(SPREADS))  # that differ at all


@dataclass(frozen=True)
class Chip:
    epc: str
    type: int
    serial: int
    offsets: dict[str, float]  # from the centres in SPREADS
    strength_db: float  # of its backscatter, against a typical tag's
    sensitivity_db: float  # more power than a typical tag needs

    @property
    def tid(self) -> str:
        return f"E2{0x80 + self.type:03X}001{self.serial:016X}"

    def traits(self, drift: dict[str, float], power_db: float) -> dict[str, float]:
        """As they are on one visit, with this much power above the tag's threshold."""
        traits = {"delay_jitter_us": DELAY_JITTER_US}
        for name, (centre, _, _) in SPREADS.items():
            offset = self.offsets[name] + drift[name] + PER_DB_OF_POWER.get(name, 0) * power_db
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
        design, own = np.random.default_rng([2025, type]), self._spread(1)
        offsets = {
            name: design.normal(0, spreads[1]) + own[name] for name, spreads in SPREADS.items()
        }
        strength_db, sensitivity_db = design.normal(0, 2, 2) + self._rng.normal(0, 1, 2)
        serial = int(self._rng.integers(1 << 48))
        return Chip(
            epc or f"3034F0C5A1B2{serial:012X}", type, serial, offsets, strength_db, sensitivity_db
        )

    def clone(self, original: Chip) -> Chip:
        """Another chip of the same model, with the same EPC."""
        return self.chip(original.type, original.epc)

    def visit_drift(self) -> dict[str, float]:
        return self._spread(self._variation.visit_ratio)
