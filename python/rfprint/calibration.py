# SPDX-License-Identifier: GPL-3.0-or-later
"""Limits that keep a stated rate of error, for every job that may meet a stranger."""

import math
from dataclasses import dataclass

import numpy as np

from rfprint.errors import InputError

FALSE_ACCEPT = 0.01
TAIL_VALUES = 10  # that a tail's slope is taken from, at least


def check_false_accept(rate: float) -> float:
    if not 1e-6 <= rate <= 0.5:
        raise InputError(
            f"the false-accept rate is a fraction from 1e-6 to 0.5, such as 0.01, not {rate:g}"
        )
    return rate


def upper_limit(held_out: np.ndarray, rate: float) -> float:
    """What a new value exceeds at most `rate` of the time, if it is like the held-out ones. Where
    they are too few to show so rare a value, an exponential tail is laid on the largest."""
    values = np.sort(held_out)
    rank = math.ceil((len(values) + 1) * (1 - rate))
    if rank <= len(values):
        return float(values[rank - 1])
    count = min(len(values) - 1, max(TAIL_VALUES, len(values) // 10))
    if count < 1:
        return math.inf
    foot, share = values[-count - 1], (count + 1) / (len(values) + 1)
    # Averaged over the slopes that so few values allow, the tail is Lomax's.
    beyond = (values[-count:] - foot).sum() * ((share / rate) ** (1 / count) - 1)
    return float(max(foot + beyond, values[-1]))


@dataclass(frozen=True)
class Crowd:
    """How near to an enrolled radio a stranger of its make may come. The chance falls as a power of
    the distance: the number of ways in which such radios differ."""

    foot: np.ndarray | float  # a distance that has been seen
    share: float  # of strangers that are nearer than that
    ways: float
    weight: float  # the number of distances that `ways` is worth

    def reach(self, chance: np.ndarray | float) -> np.ndarray:
        """The distance within which a stranger comes with that chance."""
        nearer = self.weight * (np.maximum(self.share / chance, 1) ** (1 / self.weight) - 1)
        return self.foot * np.exp(-nearer / self.ways)

    def chance_within(self, distance: np.ndarray | float) -> np.ndarray:
        """For one stranger and one enrolled radio. It allows for the doubt in `ways`."""
        nearer = np.log(self.foot / np.maximum(distance, 1e-300)) * self.ways
        inside = (1 + np.maximum(nearer, 0) / self.weight) ** -self.weight
        return np.minimum(self.share * inside * np.exp(np.clip(-nearer, 0, 50)), 1)
