# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether the reads of one EPC fall into two groups, and why.

`columns` has a row for each read, in order of time: its traits, and then, if the radio path can be
compared between reads, the two parts of that.
"""

import numpy as np

from rfprint.tags.measurements import CLOCK, DELAY, TRAITS, among
from rfprint.tags.placement import FEWEST_READS, Link

_FEWEST_IN_GROUP = 3  # fewer may each have met a spike
_FEWEST_TURNS = 4  # a path that changes less often is a tag being moved
_DIVIDED = among("clock_ppm", "delay_us")
# Splitting many normal values at the best place parts them by 2.7, and uniform ones by 3.5.
_BAR_OF_MANY = 2 * 3.5
# With few reads the scatter inside the groups can be small by chance. These two are no theory: they
# keep the bar over what 99 of 100 sets of normal reads reach, which is 35 for 5 reads, 20 for 6,
# 12 for 8 and 7 for 12. tests/test_groups.py measures that.
_BAR_OF_FEW, _BAR_FALLS_AS = 150, 1.5


def _bar(reads: int) -> float:
    """The separation that one tag's reads hardly ever show."""
    return _BAR_OF_MANY + _BAR_OF_FEW / (reads - 2) ** _BAR_FALLS_AS


def _best_split(values: np.ndarray) -> np.ndarray:
    """The lower of the two groups with the least scatter inside them."""
    order = np.argsort(values)
    sums = np.cumsum(values[order] - values.mean())[:-1]
    sizes = np.arange(1, len(values))
    group = np.zeros(len(values), bool)
    group[order[: np.argmax(sums**2 / (sizes * sizes[::-1])) + 1]] = True
    return group


def _separation(columns: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """How far each group lies from the other reads in each column, in units of the scatter inside
    the two."""
    count, centred = len(columns), columns - columns.mean(axis=0)
    sizes = groups.sum(axis=-1, keepdims=True)
    weight = sizes * (count - sizes) / count
    gap = groups @ centred / weight
    inside = np.maximum((centred**2).sum(axis=0) - weight * gap**2, 0) / (count - 2)
    return np.abs(gap) / np.sqrt(inside + 1e-6)


def _smaller(groups: np.ndarray) -> np.ndarray:
    return np.minimum(groups.sum(axis=-1), (~groups).sum(axis=-1))


def divider_step(columns: np.ndarray, link: Link) -> tuple[np.ndarray, np.ndarray] | None:
    """A chip whose count of TRcal sits on a step of its divider answers at either of two clocks,
    by chance, and is otherwise the same. Gives the slower reads, and the step in each trait."""
    least, most = link.steps_ppm
    if len(columns) < FEWEST_READS or np.ptp(columns[:, CLOCK]) < least:
        return None
    slow = _best_split(columns[:, CLOCK])
    step = (np.median(columns[~slow], axis=0) - np.median(columns[slow], axis=0))[: len(TRAITS)]
    apart = _separation(columns, slow)
    is_step = (
        least <= step[CLOCK] <= most
        and np.count_nonzero(np.diff(slow)) >= min(_smaller(slow), 2)
        and np.delete(apart, [CLOCK, DELAY]).max() < _bar(len(columns))
    )
    return (slow, step * _DIVIDED) if is_step else None


def second_tag(columns: np.ndarray) -> np.ndarray | None:
    """Which reads come from another tag with the same EPC, if any plainly do."""
    if len(columns) <= FEWEST_READS:
        return None
    groups = np.array([_best_split(values) for values in columns.T])
    apart, bar = _separation(columns, groups), _bar(len(columns))
    chip, by_path = apart[:, : len(TRAITS)], apart[:, len(TRAITS) :].max(axis=1, initial=0)
    # One tag's delay can have two values, a tick of its clock apart.
    by_steady_trait = np.delete(chip, DELAY, axis=1).max(axis=1)
    taking_turns = np.count_nonzero(np.diff(groups), axis=1) >= _FEWEST_TURNS
    plain = (by_steady_trait > bar) | ((by_path > 2 * bar) & taking_turns)
    found = (plain & (_smaller(groups) >= _FEWEST_IN_GROUP)) | (
        np.minimum(chip.max(axis=1), by_path) > bar
    )
    return groups[found.argmax()] if found.any() else None


def stretch_apart(columns: np.ndarray) -> np.ndarray | None:
    """A stretch of time whose reads differ from the rest, as when two recordings are joined or the
    tag is moved. That is no proof of two tags, but their mean must not stand for both."""
    count = len(columns)
    if count < 2 * _FEWEST_IN_GROUP:
        return None
    # The running sum of a column's departures turns where such a stretch begins and ends.
    sums = np.cumsum(columns - columns.mean(axis=0), axis=0)
    low, high, times = sums.argmin(axis=0)[:, None], sums.argmax(axis=0)[:, None], np.arange(count)
    groups = np.vstack([times <= low, times <= high, (times <= low) ^ (times <= high)])
    groups = groups[_smaller(groups) >= _FEWEST_IN_GROUP]
    if not len(groups):
        return None
    sizes, apart = groups.sum(axis=1), _separation(columns, groups).max(axis=1)
    student = apart * np.sqrt(sizes * (count - sizes) / count)
    best = student.argmax()
    # The best of some hundred tries stays under this by chance, Student's tails included. A slow
    # wander is significant in a long run too, but does not part the reads by their own scatter.
    is_apart = student[best] > 5 + 30 / (count - 3) and apart[best] > 1.5
    return groups[best] if is_apart else None
