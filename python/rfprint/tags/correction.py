# SPDX-License-Identifier: GPL-3.0-or-later
"""A map from the traits as one station sees them now, to the traits as they were enrolled."""

from dataclasses import dataclass, field, replace

import numpy as np

from rfprint.tags.measurements import TRAITS
from rfprint.tags.measurements.station import StationState
from rfprint.tags.placement import Placement


@dataclass(frozen=True)
class Correction:
    offset: np.ndarray
    doubt: np.ndarray  # the variance that it leaves; infinite where it could not be learned
    gain: np.ndarray = field(default_factory=lambda: np.eye(len(TRAITS)))
    stations: tuple[StationState, StationState] | None = None  # from, and to
    step: np.ndarray | None = None  # of the divider, if the tags that it came from showed it

    def apply(self, placement: Placement) -> Placement:
        variance = placement.variance + np.where(np.isfinite(self.doubt), 0, np.inf)
        missing = ~np.isfinite(variance)
        variance = self.gain**2 @ np.where(missing, 0, variance)
        return replace(
            placement,
            mean=self.gain @ placement.mean + self.offset,
            variance=np.where((self.gain != 0) @ missing, np.inf, variance),
            doubt=placement.doubt + np.where(missing, 0, self.doubt),
            station=placement.station.as_if(*self.stations) if self.stations else placement.station,
        )

    def then(self, shift: "Correction") -> "Correction":
        """Followed by one that has only an offset."""
        return replace(self, offset=self.offset + shift.offset, doubt=self.doubt + shift.doubt)


UNCORRECTED = Correction(np.zeros(len(TRAITS)), np.zeros(len(TRAITS)))
