# SPDX-License-Identifier: GPL-3.0-or-later
"""One station's radio, as far as it differs from a perfect one."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rig:
    filter_hz: float = 0.0  # the receive filter's corner; 0 is none
    clock_ppm: float = 0.0  # of the crystal that times both its commands and its samples
    offset_hz: float = 0.0  # of its receiver from the carrier, as when listening to another reader
    linewidth_hz: float = 0.0  # phase noise
    bits: int = 0  # of its converter; 0 gives floats
    noise_db: float = 0.0  # more than the usual
    drop_every: int = 0  # a recording loses one sample in this many; 0 is none

    @classmethod
    def numbered(cls, number: int) -> "Rig":
        """Station 0 is perfect. Each other number is always the same radio."""
        if not number:
            return cls()
        rng = np.random.default_rng([2026, number])
        listens = rng.random() < 0.5
        return cls(
            filter_hz=rng.uniform(300e3, 900e3),
            clock_ppm=rng.normal(0, 10),
            offset_hz=listens * rng.normal(0, 10e3),
            linewidth_hz=listens * rng.uniform(0, 0.2),
            bits=int(rng.choice((10, 12, 14))),
            noise_db=rng.uniform(-2, 4),
        )

    def front_end(self, sample_rate: float) -> dict[str, Any]:
        return {
            "corner": self.filter_hz / sample_rate,
            "offset": self.offset_hz / sample_rate,
            "linewidth": self.linewidth_hz / sample_rate,
            "bits": self.bits,
        }

    def delivered(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self.drop_every:
            return samples
        return np.delete(samples, slice(rng.integers(self.drop_every), None, self.drop_every))
