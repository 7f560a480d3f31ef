# SPDX-License-Identifier: GPL-3.0-or-later
"""What every way of telling transients apart has in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from rfprint.transient.bursts import Burst

# So that every validation fold leaves some to give a mean and a spread.
FEWEST_BURSTS = 4  # of each transmitter
PARTS: list[tuple[int, ...]] = [(0, 1), (0,), (1,)]  # of the features: both, amplitude, and phase


@dataclass
class Reading:
    scores: np.ndarray  # log-probabilities of the transmitters, but for a constant
    misfit: float  # over 1 for a transmitter that was not enrolled
    start: float  # where in the burst the ramp begins
    row: np.ndarray  # what the method measured
    noise: float = 1  # its variance from noise, in the method's own units


class Nearness(NamedTuple):
    chance: float  # the share of strangers that would fit as well
    misfit: float  # over 1 for another transmitter


class TransientMethod(Protocol):
    @property
    def samples_needed(self) -> int: ...

    def read(self, burst: Burst) -> Reading | None:
        """None if the burst is too short."""

    def nearness(self, readings: Sequence[Reading], number: int, is_claimed: bool) -> Nearness:
        """Of bursts together, to one transmitter."""


def slowest(
    features: np.ndarray, parts: Sequence[int], components: int | None = None
) -> np.ndarray:
    return features[:, list(parts), :components].reshape(len(features), -1)


def enough(labels: np.ndarray, count: int) -> bool:
    return bool(np.bincount(labels, minlength=count).min() >= FEWEST_BURSTS)
