# SPDX-License-Identifier: GPL-3.0-or-later
"""What is measured of a tag. Arrays of traits are in the order of `TRAITS`; whatever is stored
goes by name."""

from collections.abc import Mapping, Sequence

import numpy as np

from rfprint.tags.measurements.edges import EDGES
from rfprint.tags.measurements.timing import TIMING

MEASUREMENTS = (TIMING, EDGES)
DECLARED = tuple(trait for measurement in MEASUREMENTS for trait in measurement.traits)
TRAITS = tuple(trait.name for trait in DECLARED)
UNITS = {trait.name: trait.unit for trait in DECLARED}
VERSIONS = {measurement.name: measurement.version for measurement in MEASUREMENTS}
KNEES = np.array([trait.knee for trait in DECLARED])
CLOCK, DELAY = TRAITS.index("clock_ppm"), TRAITS.index("delay_us")


def by_trait(
    values: Mapping[str, float], default: float = 0.0, names: Sequence[str] = TRAITS
) -> np.ndarray:
    return np.array([values.get(name, default) for name in names], float)


def in_units(values: np.ndarray) -> np.ndarray:
    """From the scale on which placements are compared, to each trait's own unit."""
    finite = np.clip(values, -100, 100)  # far past any reply, and short of overflow
    return np.where(KNEES > 0, KNEES * np.sinh(finite), values)


def among(*names: str) -> np.ndarray:
    return np.isin(TRAITS, names)


LEAST_VISIT, MOST_VISIT, BETWEEN_MODELS = (
    np.array([getattr(trait, spread) for trait in DECLARED], float) ** 2
    for spread in ("least_visit", "most_visit", "between_models")
)
SHAPE = among("rise_sharpness", "fall_sharpness", "rise_overshoot", "fall_overshoot")
WANDER = among("drift_ppm", "jitter_ns2")  # both grow with the length of the reply
