# SPDX-License-Identifier: GPL-3.0-or-later
"""From one placement and what is enrolled, to a verdict on the chip. It knows nothing of stores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rfprint.tags.measurements import BETWEEN_MODELS, CLOCK, LEAST_VISIT, TRAITS
from rfprint.tags.placement import FEWEST_READS, LOWEST_SNR_DB, Placement
from rfprint.tags.verifier import divider
from rfprint.tags.verifier.accusation import accusation, obstacle, visit_allowance
from rfprint.tags.verifier.catalogue import Catalogue, ChipModel
from rfprint.tags.verifier.population import SELF_SUFFICIENT_TAGS, Visits, typical
from rfprint.tags.verifier.scoring import Comparison, Difference
from rfprint.tags.verifier.wording import because, cure
from rfprint.verdict import Verdict

# A chip that matches in the telling traits must still not be far off in the others.
_IMPLAUSIBLE = 1e-4
_OUTSTANDING_SIGMAS = 3.5  # which one of nine traits reaches by chance in one visit of 250
_STRANGER = 1e-5  # an enrolled tag this far from every model is of none of them
_MODEL_EDGE = 0.02  # the share of a model's own chips that are left out, to keep other models out


def placement_shortfall(placement: Placement | None) -> Verdict | None:
    if placement is None or placement.reads < FEWEST_READS:
        return because("few-reads", reads=placement.reads if placement else 0)
    return because("noisy", snr_db=placement.snr_db) if placement.snr_db < LOWEST_SNR_DB else None


def most_like(own: Sequence[Placement], placement: Placement) -> Placement:
    """The newest of those taken most as this one was."""

    def unlikeness(one: Placement) -> tuple[float, bool]:
        spoiled = sum(1 + change.spoils.sum() for change in placement.changes_since(one))
        return spoiled, one.reply_bits != placement.reply_bits

    return min(reversed(own), key=unlikeness)


def _station_excuse(placement: Placement, like: Placement) -> Verdict | None:
    if changes := placement.changes_since(like):
        found = [change.what for change in changes]
        lasting = any(change.lasting for change in changes)
        verdict = because("station-changed", changes=", and ".join(found), cure=cure(lasting))
        return verdict.about(changes=found)
    flaw = obstacle(placement)
    return because("station-flawed", flaw=flaw) if flaw else None


def _unexplained(difference: Difference, covariance: np.ndarray | None = None) -> Verdict | None:
    """Names the trait that stands out, if one does."""
    sigmas = np.abs(difference.sigmas(covariance))
    if sigmas[worst := sigmas.argmax()] < _OUTSTANDING_SIGMAS:
        return None
    code = "clock-differs" if worst == CLOCK else "differs"
    return because(code, trait=TRAITS[worst], by=difference.in_units[worst])


class ChipCheck:
    """Is this placement the chip that was enrolled in `own`?"""

    def __init__(
        self, catalogue: Catalogue, own: Sequence[Placement], step: np.ndarray | None = None
    ) -> None:
        """`step` is the divider's, for when the catalogue does not know it."""
        self.catalogue, self.own = catalogue, catalogue.aligned(own)
        self._step = step if catalogue.step is None else catalogue.step_for(own)
        self.model, self._typicality, self._visit = None, 1.0, catalogue.visit
        if catalogue.models and self._visit:
            mean, variance = (part[0] for part in self._visit.pool(Visits.of([self.own])))
            self.model, self._typicality = catalogue.nearest(Placement(mean, variance, 0, 0))
            self._visit = self.model.population.visit

    def aligned(self, placement: Placement) -> Placement:
        placement = placement.comparable_to(self.catalogue.like)
        return divider.folded(placement, self.own[0].mean[CLOCK], self._step)

    def difference(self, placement: Placement) -> Difference | None:
        if self._visit is None:
            return None
        return Difference.of(self._visit, self.own, self.aligned(placement))

    def _accusation(self, placement: Placement) -> Verdict | None:
        own = [one for one in self.own if not (obstacle(one) or placement.changes_since(one))]
        if not own or obstacle(placement) or self._visit is None:
            return None
        difference = Difference.of(self._visit, own, self.aligned(placement))
        between = self.model.population.between if self.model else None
        found = accusation(difference, visit_allowance(difference, between), self.catalogue.link)
        return because("other-chip", trait=found[0], by=found[1]) if found else None

    def judge(self, placement: Placement, false_accept: float) -> Verdict:
        catalogue, model = self.catalogue, self.model
        difference = self.difference(placement)
        if model is None or difference is None:
            # Too few tags to pass one may still have enough revisits to refuse one.
            return self._accusation(placement) or because(
                catalogue.shortfall or "few-revisits", tags=catalogue.visits.tags
            )
        known = model.population.known
        comparison = Comparison.of_chips(
            difference, model.population.telling * np.outer(known, known)
        )
        chance = comparison.chance(comparison.distance(difference.value))
        level = model.level(false_accept, comparison.used)
        allowance = visit_allowance(difference, model.population.between)
        plausible = difference.tail(allowance) >= _IMPLAUSIBLE

        if accused := self._accusation(placement):
            verdict = accused
        elif self._typicality < _STRANGER:
            verdict = because("lone-model")
        elif placement.step is not None and not divider.agree(placement.step, self._step):
            # Its reads were moved onto one step, which could hide a second tag's.
            verdict = because("divider-step")
        elif chance <= level and plausible:
            verdict = because("same-chip")
        elif cause := _station_excuse(placement, catalogue.like) or _unexplained(difference):
            verdict = cause
        elif model.maybe_mixed:
            verdict = because("mixed-models")
        elif comparison.usual_chance() <= level or not plausible:
            verdict = because("near")
        else:
            usual = difference.visit.variance + typical(catalogue.visits.variance)
            is_noisy = (difference.error / usual)[comparison.used] > 1
            verdict = because("imprecise" if 2 * is_noisy.sum() > len(is_noisy) else "alike")
        scored = replace(verdict, score=comparison.score(difference.value))
        return scored.about(clone_probability=float(f"{chance:.3g}"))


def aligned_to_model(catalogue: Catalogue, placement: Placement) -> Placement:
    comparable = placement.comparable_to(catalogue.like)
    return divider.folded(comparable, catalogue.clock_ppm, catalogue.step)


def judge_model(catalogue: Catalogue, placement: Placement, false_accept: float) -> Verdict:
    """Is it a chip of the catalogue's type? `false_accept` is over other models that differ as the
    traits' `between_models` say."""
    if catalogue.shortfall:
        return because(catalogue.shortfall, tags=catalogue.visits.tags)
    aligned = aligned_to_model(catalogue, placement)
    model, fit = catalogue.nearest(aligned)
    difference, spread = model.difference(aligned)
    same, least = spread + difference.covariance(), difference.visit.covariance(difference.steady)
    comparison = Comparison(same, spread + least, np.diag(BETWEEN_MODELS))
    chance = comparison.chance(comparison.distance(difference.value))
    allowance = spread + difference.covariance(LEAST_VISIT)
    excuse = _station_excuse(placement, catalogue.like)

    def against(other: ChipModel) -> tuple[str, float] | None:
        apart, chips = other.difference(aligned)
        return accusation(apart, chips + apart.covariance(LEAST_VISIT), catalogue.link)

    found = None if excuse or obstacle(catalogue.like) else against(model)
    if found and all(map(against, catalogue.models)):
        verdict = because("other-model", trait=found[0])
    elif model.population.tags < SELF_SUFFICIENT_TAGS:
        verdict = because("few-of-product")
    # Each of the product's models gives a stranger another try.
    elif chance * len(catalogue.models) <= false_accept and fit >= _MODEL_EDGE:
        verdict = because("same-model")
    elif cause := excuse or _unexplained(difference, allowance):
        verdict = cause
    else:
        verdict = because("near" if comparison.usual_chance() <= false_accept else "imprecise")
    return replace(verdict, score=comparison.score(difference.value))
