# SPDX-License-Identifier: GPL-3.0-or-later
"""How much of a trait's spread lies between chips, and how much between visits to one chip.

Every function takes `values`, with a row for each visit and a column for each trait, and NaN where
one was not measured. `tag` and `session` number each row's. Chips are compared only within a
session (Henderson's third method, for any pattern of visits), so that nothing which changes between
sessions counts as theirs. It counts against the visits of a tag that was met in several.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, fdtrc, fdtri, stdtrit

from rfprint.learning import class_means
from rfprint.report.statistics import TAIL

FEWEST_CHIPS = 3  # the gap between two says next to nothing of a spread
FEWEST_REPEATS = 3  # likewise
BY_CHANCE = 0.01  # how often chips that are all alike may be credited with any bits
_JACKKNIFE_GROUPS = 30  # enough for a standard error to within an eighth
_REPEATS_FOR_A_TRAIT = 3  # with fewer, some mixture of the traits seems steady by luck
_ROUNDING = 1e-12  # of a variance; single precision leaves less than this in a constant

Interval = tuple[float, float]


@dataclass(frozen=True)
class TraitSpread:
    """Spreads are standard deviations. `bits` is None if visits do not differ at all."""

    chips: float
    chips_interval: Interval
    visits: float
    visits_interval: Interval
    by_chance: float  # how often like chips seem to differ this much, in this trait alone
    bits: float | None
    bits_interval: Interval
    differs: bool = False  # beyond chance, allowing for the other traits tried

    def scaled(self, factor: float) -> "TraitSpread":
        (chips, *of_chips), (visits, *of_visits) = (
            np.multiply(factor, [one, *interval]).tolist()
            for one, interval in (
                (self.chips, self.chips_interval),
                (self.visits, self.visits_interval),
            )
        )
        return replace(
            self,
            chips=chips,
            chips_interval=tuple(of_chips),
            visits=visits,
            visits_interval=tuple(of_visits),
        )


@dataclass(frozen=True)
class JointBits:
    bits: float
    interval: Interval | None  # None if no trait differs
    columns: list[int]


@dataclass(frozen=True)
class _Squares:
    """Deviations, scaled so that their squares sum to mean squares."""

    between: np.ndarray  # of chips in a session
    left: np.ndarray  # by chips and sessions together
    within: np.ndarray  # a chip, its sessions included
    freedom: tuple[int, int, int]  # of those three
    repeats: float  # how many times a chip's variance counts in `between`

    @classmethod
    def of(cls, values: np.ndarray, tag: np.ndarray, session: np.ndarray) -> "_Squares | None":
        """None where chips or visits cannot be compared at all."""
        if not len(values):
            return None
        tag, session = (np.unique(one, return_inverse=True)[1] for one in (tag, session))
        tags, sessions = tag.max() + 1, session.max() + 1
        cells = np.zeros((tags, sessions))
        np.add.at(cells, (tag, session), 1)
        left = within = _about_means(values, tag)
        rank, shared = 0, np.flatnonzero(cells[np.count_nonzero(cells, axis=1) > 1].any(axis=0))
        if len(shared):
            design = _about_means((session[:, None] == shared).astype(float), tag)
            shifts, _, rank, _ = np.linalg.lstsq(design, within, rcond=_ROUNDING**0.5)
            left = within - design @ shifts
        freedom = tags + rank - sessions, len(tag) - tags - rank, len(tag) - tags
        if min(freedom) < 1:
            return None
        between, left, within = (
            part / np.sqrt(count)
            for part, count in zip((_about_means(values, session) - left, left, within), freedom)
        )
        repeats = (len(tag) - (cells**2 / cells.sum(axis=0)).sum()) / freedom[0]
        return cls(between, left, within, freedom, repeats)

    @property
    def suffices(self) -> bool:
        return self.freedom[0] >= FEWEST_CHIPS - 1 and self.freedom[1] >= FEWEST_REPEATS

    @property
    def means(self) -> np.ndarray:
        """The three mean squares of each trait."""
        return np.array([(part**2).sum(axis=0) for part in (self.between, self.left, self.within)])

    def by_chance(self) -> np.ndarray:
        between, left, _ = self.means + _ROUNDING
        return fdtrc(*self.freedom[:2], between / left)

    def bits(self, least_visit: np.ndarray) -> float:
        """Of all the traits together: the sum over mixtures of them that are uncorrelated both
        between chips and between visits."""
        between, left, visits = (part.T @ part for part in (self.between, self.left, self.within))
        visits += np.diag(np.maximum(least_visit - visits.diagonal(), 0))
        sizes, axes = np.linalg.eigh(visits)
        kept = sizes > _ROUNDING * sizes.max()  # a trait given twice leaves an empty axis
        whiten = axes[:, kept] / np.sqrt(sizes[kept])
        return float(
            _bits(np.linalg.eigvalsh(whiten.T @ (between - left) @ whiten / self.repeats)).sum()
        )


def _about_means(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    return values - class_means(values, group, np.ones(len(group)))[group]


def _bits(ratio: np.ndarray) -> np.ndarray:
    """What one visit tells of which chip it is, from the ratio of two normal variances."""
    return np.log2(1 + np.maximum(ratio, 0)) / 2


def _standard(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In units of each trait's whole spread; and those units."""
    unit = values.std(axis=0)
    varies = unit**2 > _ROUNDING * (values**2).mean(axis=0)
    return (values - values.mean(axis=0)) / np.where(varies, unit, np.inf), unit * varies


def _without_each(values: np.ndarray, tag: np.ndarray, session: np.ndarray) -> Iterator[_Squares]:
    """The jackknife's fits, each with some whole tags left out."""
    group = np.unique(tag, return_inverse=True)[1] % _JACKKNIFE_GROUPS
    for rows in (group != k for k in range(group.max() + 1)):
        if squares := _Squares.of(values[rows], tag[rows], session[rows]):
            yield squares


def _spreads(values: np.ndarray, tag: np.ndarray, session: np.ndarray) -> list[TraitSpread] | None:
    """Of traits that were all measured at every one of these visits."""
    from scipy.stats import rankdata

    if not is_enough(tag, session):
        return None
    values, unit = _standard(values)
    squares, ranked = (_Squares.of(one, tag, session) for one in (values, rankdata(values, axis=0)))
    assert squares and ranked
    # Ranks are not swayed by a few wild visits, nor by a noise that differs from tag to tag.
    by_chance = np.maximum(squares.by_chance(), ranked.by_chance())

    # The logarithm of a normal mean square has a variance of 2 / freedom. Where the jackknife finds
    # more, as with heavy tails or uneven visits, the intervals take the fewer degrees of freedom.
    logs = np.log([one.means + _ROUNDING for one in _without_each(values, tag, session)])
    doubt = (len(logs) - 1) * logs.var(axis=0) + _ROUNDING
    of_chips, of_left, of_visits = np.clip(2 / doubt, 1, np.array(squares.freedom)[:, None])

    between, left, within = squares.means
    ends = np.array([[1 - TAIL], [TAIL]])
    quantiles = fdtri(of_chips, of_left, ends)
    chips = np.maximum(between - left, 0) / squares.repeats
    # Williams's interval for the chips' variance, and Wald's for its ratio to the visits'.
    chips_ends = np.maximum(between - left * quantiles, 0) / squares.repeats
    chips_ends *= of_chips / chdtri(of_chips, 1 - ends)
    visits_ends = within * of_visits / chdtri(of_visits, 1 - ends)
    noise = np.maximum(within, _ROUNDING)
    bits, bits_ends = (
        _bits(one / noise) for one in (chips, (between / quantiles - left) / squares.repeats)
    )
    return [
        TraitSpread(
            float(np.sqrt(chips[k]) * unit[k]),
            tuple((np.sqrt(chips_ends[:, k]) * unit[k]).tolist()),
            float(np.sqrt(within[k]) * unit[k]),
            tuple((np.sqrt(visits_ends[:, k]) * unit[k]).tolist()),
            float(by_chance[k]) if unit[k] else 1.0,
            None if unit[k] and within[k] < _ROUNDING else float(bits[k]),
            tuple(bits_ends[:, k].tolist()),
        )
        for k in range(len(unit))
    ]


def is_enough(tag: np.ndarray, session: np.ndarray) -> bool:
    """Whether these visits can part the chips' spread from the visits' and the sessions'."""
    squares = _Squares.of(np.zeros((len(tag), 1)), tag, session)
    return bool(squares and squares.suffices)


def spreads(values: np.ndarray, tag: np.ndarray, session: np.ndarray) -> list[TraitSpread | None]:
    """None for a trait with too few visits. One that may differ by chance is given no bits."""
    found: dict[int, TraitSpread] = {}
    patterns, pattern_of = np.unique(np.isfinite(values).T, axis=0, return_inverse=True)
    for number, rows in enumerate(patterns):
        columns = np.flatnonzero(pattern_of.ravel() == number)
        found |= zip(columns, _spreads(values[rows][:, columns], tag[rows], session[rows]) or ())
    differs = True
    for rank, k in enumerate(sorted(found, key=lambda k: found[k].by_chance)):  # Holm's procedure
        one = found[k]
        if differs := differs and one.by_chance * (len(found) - rank) < BY_CHANCE:
            found[k] = replace(one, differs=True)
        else:
            found[k] = replace(one, bits=0.0, bits_interval=(0.0, one.bits_interval[1]))
    return [found.get(k) for k in range(values.shape[1])]


def together(
    values: np.ndarray,
    tag: np.ndarray,
    session: np.ndarray,
    each: Sequence[TraitSpread | None],
    least_visit: np.ndarray | None = None,
) -> JointBits:
    """The bits of the traits that differ, with what they share counted once. `each` is what
    `spreads` gave. With `least_visit`, visits are taken to have at least these variances."""
    telling = {k: one for k, one in enumerate(each) if one and one.differs and one.bits}
    if not telling:
        return JointBits(0.0, None, [])
    best_first = sorted(telling, key=lambda k: -(telling[k].bits or 0))
    # The best alone always has enough visits. Others join while those that all share are enough.
    columns, rows = best_first[:1], np.isfinite(values[:, best_first[0]])
    for k in best_first[1:]:
        shared = rows & np.isfinite(values[:, k])
        fit = _Squares.of(values[shared][:, [k]], tag[shared], session[shared])
        if fit and fit.suffices and fit.freedom[1] >= _REPEATS_FOR_A_TRAIT * (len(columns) + 1):
            columns, rows = [*columns, k], shared
    (values, unit), tag, session = _standard(values[rows][:, columns]), tag[rows], session[rows]
    floor = np.zeros(len(columns)) if least_visit is None else least_visit[columns] / unit**2
    squares = _Squares.of(values, tag, session)
    assert squares
    bits, best = squares.bits(floor), telling[columns[0]]
    unused = sum(one.bits_interval[1] for k, one in telling.items() if k not in columns)
    if len(columns) == 1 and least_visit is None:
        return JointBits(bits, (best.bits_interval[0], best.bits_interval[1] + unused), columns)
    others = np.array([one.bits(floor) for one in _without_each(values, tag, session)])
    count = len(others)
    unbiased = count * bits - (count - 1) * others.mean()
    reach = stdtrit(count - 1, 1 - TAIL) * np.sqrt((count - 1) * others.var())
    bits, highest = min(bits, unbiased), max(bits, unbiased) + reach
    lowest = bits - reach
    if least_visit is None:  # more traits never tell less
        bits, lowest = max(bits, best.bits or 0), max(lowest, best.bits_interval[0])
        highest = max(highest, best.bits_interval[1])
    return JointBits(
        max(float(bits), 0), (max(float(lowest), 0), float(highest + unused)), sorted(columns)
    )
