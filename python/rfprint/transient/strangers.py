# SPDX-License-Identifier: GPL-3.0-or-later
"""How often a transmitter that was never enrolled would fit an enrolled one as well as a burst
does. Around each, strangers are taken to spread as its enrolled neighbours do.

All is in units in which a transmitter's own bursts have a variance of 1 in every direction.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import chdtrc, chdtri, gammaln, ndtr

from rfprint.learning import squared_distances
from rfprint.transient.method import Nearness

# The constants were fitted with `./run benchmark strangers`, to keep the false-accept rate on its
# five kinds of simulated transmitter, with other seeds than those that it reports.
NEIGHBOURS = 7  # further ones would only show how the population curves
OTHER_MAKE = 5  # times as far as the neighbour before it
# Two or three enrolled cannot show every way in which a make's transmitters differ. Each way that
# is unseen is taken to be this much smaller than the one before; simulators give 0.3 to 0.8.
NEXT_WAY = 0.33
CAUTION, CAUTION_A_WAY = 1.25, 1.13  # populations bunch more than a Gaussian fitted to so few
FAR_ALONG = 2  # times the squared distance along the ways of one own burst in a thousand
ASIDE = 0.015  # the share of a transmitter's own bursts that stray too far in the unseen ways
# The nearest few of many fill a ball, and a Gaussian fitted to them is too high at its centre.
FILLED = 0.75
# A burst's surprise is minus the logarithm of the share of its transmitter's that lie further out.
USUAL_SURPRISE, MOST_SURPRISE = 2.3, 10  # one in 10, and one in 22,000
_SURPRISES = np.geomspace(1e-4, MOST_SURPRISE, 48)  # a grid to interpolate on
# The last few own bursts in a thousand would let in many strangers, so they are counted dearer.
# A surprise of 5.5 is four in a thousand.
_THRIFT = np.r_[1, np.maximum(_SURPRISES / 5.5, 1) ** 4]
# Squared distances of 1,000 strangers in three unseen ways; a fourth would add 0.1 %.
_UNSEEN = np.random.default_rng(0).chisquare(1, (1000, 3)) @ NEXT_WAY ** np.array([2, 4, 6])


def _shrinkage(freedom: int, count: int) -> np.ndarray:
    """How much too small each spread of a sample is. Each is measured across the larger ones, with
    a degree of freedom fewer; the product of these is exact for the volume that they span."""
    left = freedom - np.arange(count)
    return np.sqrt(2 / freedom) * np.exp(gammaln((left + 1) / 2) - gammaln(left / 2))


def _within(mean: np.ndarray, variances: np.ndarray, squared: np.ndarray) -> np.ndarray:
    """The chance of a stranger in balls around `mean`: the volume, times the density within."""
    ways = len(variances)
    wider = variances + squared[:, None] / (ways + 2)
    volume = ways / 2 * np.log(math.pi * squared) - math.lgamma(ways / 2 + 1)
    density = -0.5 * (mean**2 / wider + np.log(2 * np.pi * wider)).sum(axis=1)
    return CAUTION * CAUTION_A_WAY**ways * np.exp(volume + density)


@cache
def _radii(ways: int) -> np.ndarray:
    """Squared: at the usual surprise, and then at each of `_SURPRISES`."""
    return chdtri(ways, np.exp(-np.r_[USUAL_SURPRISE, _SURPRISES]))


@dataclass
class _Surroundings:
    """Of one transmitter."""

    ways: np.ndarray  # a row for each direction in which its neighbours differ
    aside: float  # the squared distance across them that a burst may have
    chances: np.ndarray  # of a stranger within each of `_SURPRISES`
    crowding: float  # the logarithm of that at the usual surprise

    @classmethod
    def of(cls, group: np.ndarray, share: float, error: float, wider: float) -> "_Surroundings":
        """`group` has its mean, and then its neighbours', which are `share` of the population.
        `error` is the variance of a mean, and `wider` that of this one's bursts about it."""
        centred, freedom, size = group - group.mean(axis=0), len(group) - 1, group.shape[1]
        _, strengths, ways = np.linalg.svd(centred, full_matrices=False)
        seen = strengths[:freedom] ** 2 / freedom
        # The means' errors alone would look like spreads, up to Marchenko and Pastur's edge.
        seen = seen[seen > error * (1 + math.sqrt(size / freedom)) ** 2]
        if not len(seen):
            return cls(ways[:0], math.inf, np.full(len(_SURPRISES), share), 0)
        spreads = np.sqrt(seen - error * (1 + size / freedom)) / _shrinkage(freedom, len(seen))
        mean, variances = ways[: len(seen)] @ centred[0], spreads**2 + 1
        options = [
            share * _within(mean[:count], variances[:count], wider * _radii(count))
            for count in range(1, len(seen) + 1)
        ]
        used = 1 + int(np.argmin([chances[0] for chances in options]))
        chances, aside = options[used - 1] * _THRIFT, math.inf
        if used == freedom < size:
            rest, last = size - used, min(spreads[-1], spreads[0] * NEXT_WAY ** (used - 1))
            limit, away = chdtri(rest, ASIDE), last**2 / wider * _UNSEEN
            within = ndtr((limit - rest - away) / np.sqrt(2 * rest + 4 * away)).mean()
            if within < 0.5:  # or it is not worth the bursts that it costs
                chances, aside = chances * (within + 1 / len(away)), limit
        return cls(
            ways[:used], aside, np.maximum.accumulate(chances[1:]), math.log(chances[0] + 1e-300)
        )

    def chance(self, surprise: np.ndarray | float) -> np.ndarray:
        return np.interp(surprise, _SURPRISES, self.chances, left=0)


class Strangers:
    """At one strength of noise."""

    def __init__(self, means: np.ndarray, blur: np.ndarray, variance: np.ndarray) -> None:
        """`blur` is the variance of each mean's error, and `variance` that of a burst."""
        self._whiten = (variance + blur.mean(axis=0)) ** -0.5
        self._means = means * self._whiten
        errors = (blur * self._whiten**2).mean(axis=1)
        self._wider = 1 + errors - errors.mean()
        apart = squared_distances(self._means, self._means)
        np.fill_diagonal(apart, -1)
        self._around = []
        for number, row in enumerate(apart):
            group = row.argsort()[: NEIGHBOURS + 1]
            jumps = np.flatnonzero(row[group[2:]] > OTHER_MAKE**2 * row[group[1:-1]])
            group = group[: 2 + jumps[0]] if len(jumps) else group
            share, error = len(group) / len(means), float(errors[group].mean())
            share *= max(share, FILLED) if len(group) > NEIGHBOURS else 1
            self._around.append(
                _Surroundings.of(self._means[group], share, error, self._wider[number])
            )
        # Where strangers are thick, a burst must lie nearer to fit as well.
        crowding = [one.crowding for one in self._around]
        self._fits = np.unique(
            np.r_[
                np.linspace(min(crowding), max(crowding) + MOST_SURPRISE, 400),
                min(crowding) + _SURPRISES,
            ]
        )
        self._chances = sum(one.chance(self._fits - one.crowding) for one in self._around)

    def nearness(self, row: np.ndarray, number: int, is_claimed: bool, farthest: float) -> Nearness:
        """To the transmitter of that number. Unless it is claimed, a stranger may pass as any.
        `farthest` is the squared distance in all that is a misfit of 1."""
        around, gap = self._around[number], row * self._whiten - self._means[number]
        whole = float(gap @ gap) / self._wider[number]
        if not (ways := len(around.ways)):
            return Nearness(1, whole / farthest)
        along = float(np.sum((around.ways @ gap) ** 2)) / self._wider[number]
        across, misfit = (
            whole - along,
            max(whole / farthest, along / FAR_ALONG / chdtri(ways, 1e-3)),
        )
        surprise = -math.log(chdtrc(ways, along) + 1e-300)
        if across > around.aside or surprise > MOST_SURPRISE:
            return Nearness(1, misfit)
        chance = around.chance(max(surprise, _SURPRISES[0]))
        if not is_claimed:
            chance = max(chance, np.interp(surprise + around.crowding, self._fits, self._chances))
        return Nearness(min(float(chance), 1), misfit)
