"""What every way of telling transients apart has in common."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rfprint.transient.bursts import Burst

FEWEST_BURSTS = 4  # of each transmitter
WELL_INSIDE = 0.8  # the misfit that passes; just short of the limit, a stranger is about as likely


@dataclass
class Reading:
    scores: np.ndarray  # log-probabilities of the transmitters, but for a constant
    misfit: float  # over 1 for a transmitter that was not enrolled
    start: float  # where in the burst the ramp begins


class Method(Protocol):
    @property
    def samples_needed(self) -> int: ...

    def read(self, burst: Burst) -> Reading | None:
        """None if the burst is too short."""


def enough(labels: np.ndarray, count: int) -> bool:
    return bool(np.bincount(labels, minlength=count).min() >= FEWEST_BURSTS)
