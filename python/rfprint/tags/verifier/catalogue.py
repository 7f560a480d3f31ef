# SPDX-License-Identifier: GPL-3.0-or-later
"""What a store's tags of one product, on one link, say about tags of their kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rfprint.tags.measurements import CLOCK, LEAST_VISIT, SHAPE, among
from rfprint.tags.placement import Link, Placement
from rfprint.tags.verifier import divider, margin
from rfprint.tags.verifier.clusters import tell_models_apart
from rfprint.tags.verifier.population import (
    FEWEST_REVISITS,
    FEWEST_TAGS,
    REAL_CLOCK_SPREAD_PPM,
    SELF_SUFFICIENT_TAGS,
    Population,
    Scatter,
    Visits,
    typical,
    visit_scatter,
)
from rfprint.tags.verifier.scoring import Comparison, Difference

_TAGS_THAT_SHOW_CLUMPS = 10  # fewer may well be one of each model
_NEIGHBOURS = 100  # the tags that are compared with each other
_CLUMPED = 0.03  # tags expected within the usual nearest neighbour's distance; one model has 0.7


@dataclass(frozen=True)
class ChipModel:
    population: Population
    freedom: np.ndarray  # that its margin may count on
    maybe_mixed: bool = False
    among_others: bool = False  # it was found by clustering

    def level(self, false_accept: float, used: np.ndarray) -> float:
        """The chance to demand of a match in these traits."""
        return margin.level(false_accept, self.freedom[used], self.among_others or self.maybe_mixed)

    def difference(self, placement: Placement) -> tuple[Difference, np.ndarray]:
        """From its centre; and the covariance of that for its own chips."""
        population = self.population
        unknown = np.where(population.known, 0, np.inf)
        found = Difference.between(population.visit, population.centre, unknown, 1, placement)
        spread = population.between * np.outer(found.known, found.known)
        scatter = replace(population.visit, freedom=population.freedom)
        return replace(found, visit=scatter), spread * (1 + 1 / population.tags)


def _is_clumped(population: Population, visits: Visits, labels: np.ndarray) -> bool:
    """Whether tags have far nearer neighbours than one model's would, as twos and threes of
    several models do."""
    means, errors = (part[:_NEIGHBOURS] for part in population.visit.pool(visits))
    labels, same = labels[:_NEIGHBOURS], population.visit.covariance(2 * typical(errors))
    comparison = Comparison(same, same, 2 * population.telling)
    peers = (labels[:, None] == labels) & ~np.eye(len(labels), dtype=bool)
    measured = np.isfinite(errors[:, comparison.used]).all(axis=1)
    peers &= np.outer(measured, measured)
    if not peers.any():
        return False
    nearest = np.where(peers, comparison.distance(means[:, None] - means), np.inf).min(axis=1)
    rows = peers.any(axis=1)
    return comparison.chance(np.median(nearest[rows])) * np.median(peers.sum(1)[rows]) < _CLUMPED


def fit_models(visits: Visits, visit: Scatter, one_product: bool) -> list[ChipModel]:
    """Tags of different models can look like one wide model, whose clones would seem rare."""
    labels = tell_models_apart(*visit.pool(visits))

    def model(label: int) -> ChipModel:
        own = visits.of_tags(labels == label)
        pool, groups, which, scatter = visits, labels, label, None
        if own.tags >= SELF_SUFFICIENT_TAGS:
            pool, groups, which = own, np.zeros(own.tags, int), 0
            scatter = visit_scatter(own) if own.revisits >= 2 * SELF_SUFFICIENT_TAGS else None
        population = Population.fit(pool, scatter or visit, groups, which)
        # Designs differ in their edges, and in their clocks by more than real chips of one do.
        is_wide = (
            not one_product
            and population.between[CLOCK, CLOCK] > (2 * REAL_CLOCK_SPREAD_PPM) ** 2
            and population.telling.diagonal()[SHAPE].any()
        )
        is_lost = (is_wide and own.tags < _TAGS_THAT_SHOW_CLUMPS) or _is_clumped(
            population, pool, groups
        )
        if is_lost:  # then only the clock is known to differ between chips of one model
            population = population.as_if_mixed(visit.variance * among("clock_ppm"))
        elif is_wide or (labels.any() and own.tags < SELF_SUFFICIENT_TAGS):
            population = population.as_if_mixed(visit.variance)
        # A borrowed spread is trusted no further than the model's own tags could check it.
        freedom = np.clip(population.freedom, 1, max(own.tags - 1, 1))
        return ChipModel(population, freedom, is_wide or is_lost, bool(labels.any()))

    return [model(label) for label in range(labels.max() + 1)]


class Catalogue:
    """Its traits are those measured as they were in the placement `like`."""

    def __init__(
        self,
        tags: Mapping[int, Sequence[Placement]],
        link: Link,
        like: Placement,
        one_product: bool,
    ) -> None:
        self.link, self.like, self._one_product = link, like, one_product
        self.ids = np.array(list(tags))
        everyone = [one for own in tags.values() for one in own]
        self.step = divider.middle_step(one.step for one in everyone)
        if self.step is None:
            self.step = divider.middle_step(divider.step_of(own, link) for own in tags.values())
        clocks = sorted(one.mean[CLOCK] for one in everyone)
        self.clock_ppm = clocks[len(clocks) // 2] if clocks else 0.0
        self.visits = Visits.of([self.aligned(own) for own in tags.values()])

    def step_for(self, own: Sequence[Placement]) -> np.ndarray | None:
        if self.step is None:
            return None
        step = divider.middle_step(one.step for one in own)
        return self.step if step is None else step

    def aligned(self, own: Sequence[Placement]) -> list[Placement]:
        """One tag's placements, comparable with each other and with the catalogue's."""
        step = self.step_for(own)
        clock_ppm = divider.folded(own[0], self.clock_ppm, step).mean[CLOCK]
        return [divider.folded(one.comparable_to(self.like), clock_ppm, step) for one in own]

    @property
    def shortfall(self) -> str | None:
        """The code of what must be enrolled before any of these tags can pass."""
        if self.visits.tags < FEWEST_TAGS:
            return "few-tags"
        return "few-revisits" if self.visits.revisits < FEWEST_REVISITS else None

    @cached_property
    def visit(self) -> Scatter | None:
        return visit_scatter(self.visits)

    def visit_without(self, tag: int) -> Scatter | None:
        return visit_scatter(self.visits.of_tags(self.ids != tag))

    @cached_property
    def models(self) -> list[ChipModel]:
        if self.shortfall or self.visit is None:
            return []
        return fit_models(self.visits, self.visit, self._one_product)

    def nearest(self, placement: Placement) -> tuple[ChipModel, float]:
        """The model that it fits best, and how often a tag of that lies further out."""

        def fit(model: ChipModel) -> float:
            difference, spread = model.difference(placement)
            return difference.tail(spread + difference.covariance(LEAST_VISIT))

        return max(((model, fit(model)) for model in self.models), key=lambda pair: pair[1])
