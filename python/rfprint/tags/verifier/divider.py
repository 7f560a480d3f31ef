# SPDX-License-Identifier: GPL-3.0-or-later
"""A chip divides its oscillator by a whole number, so a small change can move its clock by a whole
step. Placements are compared as if taken on the same step."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from rfprint.tags.measurements import CLOCK, among
from rfprint.tags.placement import Link, Placement

_DIVIDED = among("clock_ppm", "delay_us")
# A jump between placements, with no turns taken within one, must be too large for any room.
_LEAST_JUMP_PPM = 28_000
_SAME_STEP = 0.15  # the next step of the same divider differs by less than this


def middle_step(steps: Iterable[np.ndarray | None]) -> np.ndarray | None:
    seen = sorted((step for step in steps if step is not None), key=lambda step: step[CLOCK])
    return seen[len(seen) // 2] if seen else None


def jump(means: np.ndarray, link: Link) -> np.ndarray | None:
    """The step across the widest gap between these rows' clocks, if it could be one."""
    if len(means) < 2:
        return None
    means = means[np.argsort(means[:, CLOCK])]
    cut = np.diff(means[:, CLOCK]).argmax() + 1
    if means[cut, CLOCK] - means[cut - 1, CLOCK] < _LEAST_JUMP_PPM:
        return None
    step = (np.median(means[cut:], axis=0) - np.median(means[:cut], axis=0)) * _DIVIDED
    return step if step[CLOCK] <= link.steps_ppm[1] else None


def step_of(own: Sequence[Placement], link: Link) -> np.ndarray | None:
    """As one tag's placements show it."""
    step = middle_step(one.step for one in own)
    return jump(np.array([one.mean for one in own]), link) if step is None else step


def agree(step: np.ndarray, known: np.ndarray | None) -> bool:
    return known is not None and abs(step[CLOCK] / known[CLOCK] - 1) < _SAME_STEP


def steps_from(clock_ppm: np.ndarray | float, step: np.ndarray) -> np.ndarray:
    """What to take from traits whose clock is this far off."""
    return np.multiply.outer(np.clip(np.round(clock_ppm / step[CLOCK]), -1, 1), step)


def folded(placement: Placement, clock_ppm: float, step: np.ndarray | None) -> Placement:
    """On the step nearest to this clock."""
    if step is None or abs(off := placement.mean[CLOCK] - clock_ppm) < step[CLOCK] / 2:
        return placement
    return replace(placement, mean=placement.mean - steps_from(off, step))
