# SPDX-License-Identifier: GPL-3.0-or-later
"""The link budget: two antennas, a tag on the line between them, and things that reflect."""

from dataclasses import dataclass

import numpy as np

LIGHT_M_S = 299_792_458.0
FREQUENCY_HZ = 915e6
WAVELENGTH_M = LIGHT_M_S / FREQUENCY_HZ
TRAVEL_M = (0.10, 0.40)

ANTENNAS = np.array([[0.0, -0.15, 0.0], [0.0, 0.15, 0.0]])  # transmit and receive; the rail is x
WALL_M, WALL_REFLECTION = 0.62, -0.6
TABLE_M, TABLE_REFLECTION = -0.22, -0.5
# People and equipment, which move between visits, and each one's radar cross-section.
CLUTTER, CLUTTER_AREA_M2 = 5, 0.4
DETUNING_M = 0.15  # an antenna this close takes half the tag's field
COPPER_AREA_M2 = 0.03
COPPER_COUPLING_M = 0.03  # a sheet this close takes half the tag's field
REFERENCE_M = 0.25


@dataclass(frozen=True)
class Setting:
    """How things lie on one visit: the tag in its holder, and the clutter around it."""

    shift_m: np.ndarray
    turn_rad: float
    phase_rad: float  # of cables and oscillators, which a restart changes
    leak_phase_rad: float
    scatterers: np.ndarray
    scatter_phases: np.ndarray
    copper_m: float | None = None

    @classmethod
    def draw(cls, rng: np.random.Generator, copper_m: float | None = None) -> "Setting":
        headings = rng.standard_normal((CLUTTER, 3))
        places = (
            headings
            / np.linalg.norm(headings, axis=1, keepdims=True)
            * rng.uniform(0.4, 1.0, (CLUTTER, 1))
        )
        phase, leak_phase, *phases = rng.uniform(0, 2 * np.pi, 2 + CLUTTER)
        return cls(
            rng.normal(0, 0.01, 3),
            rng.normal(0, 0.35),
            phase,
            leak_phase,
            places + np.array([REFERENCE_M, 0, 0]),
            np.array(phases),
            copper_m,
        )

    def paths(self, distance_m: float) -> np.ndarray:
        """The field from each antenna, relative to free space's at the reference distance."""
        tag = self.shift_m + np.array([distance_m, 0, 0])
        images = [
            (tag, 1.0),
            (tag * [-1, 1, 1] + [2 * WALL_M, 0, 0], WALL_REFLECTION),
            (tag * [1, 1, -1] + [0, 0, 2 * TABLE_M], TABLE_REFLECTION),
        ]
        field = sum(strength * _ray(ANTENNAS, place) for place, strength in images)
        objects = [
            (place, CLUTTER_AREA_M2, phase)
            for place, phase in zip(self.scatterers, self.scatter_phases)
        ]
        if self.copper_m is not None:
            objects.append((np.array([self.copper_m, 0, -0.03]), COPPER_AREA_M2, np.pi))
        for place, area, phase in objects:
            field = field + np.sqrt(area / (4 * np.pi)) * np.exp(1j * phase) * _ray(
                ANTENNAS, place
            ) * _ray(place, tag)
        if self.copper_m is not None:
            field = field / (1 + (COPPER_COUPLING_M / np.linalg.norm(tag - objects[-1][0])) ** 2)
        field = field / (1 + (DETUNING_M / np.linalg.norm(ANTENNAS - tag, axis=1)) ** 6)
        return field * np.cos(self.turn_rad) / np.abs(_ray(ANTENNAS, np.array([REFERENCE_M, 0, 0])))


def _ray(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(start - end, axis=-1)
    # The field stops growing inside the reactive zone.
    return np.exp(-2j * np.pi * length / WAVELENGTH_M) / np.hypot(
        length, WAVELENGTH_M / (2 * np.pi)
    )
