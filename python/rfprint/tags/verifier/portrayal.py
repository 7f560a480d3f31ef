# SPDX-License-Identifier: GPL-3.0-or-later
"""Setting what was measured beside what the store expects. Nothing here bears on a verdict."""

from collections.abc import Mapping

import numpy as np

from rfprint.tags.measurements import DECLARED, KNEES, LEAST_VISIT, TRAITS, in_units
from rfprint.tags.measurements.silicon import Signature
from rfprint.tags.measurements.tid import model_of
from rfprint.tags.placement import Placement
from rfprint.tags.portrait import Portrait, SiliconComparison, Staircase, TraitComparison
from rfprint.tags.store import Tag
from rfprint.tags.verifier.catalogue import Catalogue, ChipModel
from rfprint.tags.verifier.decision import ChipCheck, aligned_to_model
from rfprint.tags.verifier.knowledge import Knowledge
from rfprint.tags.verifier.population import ASSUMED_VISITS, FEWEST_TAGS
from rfprint.tags.verifier.scoring import Difference
from rfprint.tags.verifier.silicon import Designs

Spread = tuple[np.ndarray, np.ndarray]  # each trait's centre and standard deviation, or NaN
_NOTHING = np.full(len(TRAITS), np.nan)
_NO_SPREAD = _NOTHING, _NOTHING


def _numbers(values: np.ndarray, digits: int) -> list[float | None]:
    return [float(f"{x:.{digits}g}") if abs(x) < np.inf else None for x in values.tolist()]


def _traits(
    placement: Placement | None,
    enrolled: Spread = _NO_SPREAD,
    model: Spread = _NO_SPREAD,
    sigmas: np.ndarray = _NOTHING,
) -> dict[str, TraitComparison]:
    def shown(centre: np.ndarray, sd: np.ndarray) -> tuple[list[float | None], ...]:
        slope = np.where(KNEES > 0, np.hypot(KNEES, in_units(centre)), 1)
        return _numbers(in_units(centre), 6), _numbers(sd * slope, 3)

    values = np.where(placement.known, placement.mean, np.nan) if placement else _NOTHING
    rows = zip(
        _numbers(in_units(values), 6), *shown(*enrolled), *shown(*model), _numbers(sigmas, 3)
    )
    return {
        trait.name: {
            "unit": trait.unit,
            "value": value,
            "enrolled": own,
            "enrolled_sd": own_sd,
            "model": centre,
            "model_sd": sd,
            "sigmas": apart,
        }
        for trait, (value, own, own_sd, centre, sd, apart) in zip(DECLARED, rows)
    }


def _model_spread(
    catalogue: Catalogue, model: ChipModel | None, peers: np.ndarray | None
) -> Spread:
    if model:
        population = model.population
        variance = population.between.diagonal() + population.visit.variance
        centre, sd = np.where(population.known, [population.centre, np.sqrt(variance)], np.nan)
        return centre, sd
    # Without revisits chips and visits cannot be told apart, but their sum is there to see.
    means, errors = ASSUMED_VISITS.pool(catalogue.visits)
    counted = np.isfinite(errors)
    if peers is not None:
        counted &= peers[:, None]
    count = np.where(counted.sum(axis=0) < FEWEST_TAGS, np.nan, counted.sum(axis=0))
    centre = (means * counted).sum(axis=0) / count
    return centre, np.sqrt(((means - centre) ** 2 * counted).sum(axis=0) / (count - 1))


def alone(placement: Placement) -> Portrait:
    return {"traits": _traits(placement)}


def against_model(catalogue: Catalogue, placement: Placement) -> Portrait:
    aligned = aligned_to_model(catalogue, placement)
    model = catalogue.nearest(aligned)[0] if catalogue.models else None
    centre, sd = _model_spread(catalogue, model, None)
    sigmas = (aligned.mean - centre) / np.sqrt(sd**2 + aligned.variance + aligned.doubt)
    sigmas[~np.isfinite(aligned.variance)] = np.nan
    return {"traits": _traits(aligned, model=(centre, sd), sigmas=sigmas)}


def against_enrolment(
    check: ChipCheck, placement: Placement | None, peers: np.ndarray | None
) -> Portrait:
    """With no placement, the enrolment alone is set against its model."""
    learned = check.catalogue.visit is not None
    aligned = check.aligned(placement or check.own[-1])
    difference = check.difference(aligned) or Difference.of(ASSUMED_VISITS, check.own, aligned)
    sd = np.sqrt(difference.covariance(LEAST_VISIT).diagonal())
    centre, sd, sigmas = np.where(
        difference.known, [difference.base, sd, difference.sigmas()], np.nan
    )
    model = _model_spread(check.catalogue, check.model, peers)
    traits = (
        _traits(aligned, (centre, sd), model, sigmas)
        if placement
        else _traits(None, (centre, sd), model)
    )
    return {"traits": traits, "visits_assumed": not learned}


def of_probe(
    designs: Designs, tid: str, signature: Signature, sweeps: Mapping[str, np.ndarray]
) -> Portrait:
    model = model_of(tid)
    profile = designs.profile(model) if model and signature else None
    expected = profile.traits if profile else {}

    def compared(name: str, centre: float, allowance: float) -> SiliconComparison:
        value = signature.get(name)
        apart = round((value - centre) / allowance, 2) if allowance and value is not None else None
        return {
            "value": value,
            "model": round(centre, 4),
            "allowance": round(allowance, 4),
            "allowances": apart,
        }

    def centre_of(name: str) -> float | None:
        return round(expected[name][0], 4) if name in expected else None

    def staircase(name: str, asked_us: np.ndarray, own_us: np.ndarray) -> Staircase:
        return {
            "asked_us": asked_us.round(2).tolist(),
            "excess_us": (own_us - asked_us).round(3).tolist(),
            "model_mean_us": centre_of(f"{name}_mean_us"),
            "model_spread_us": centre_of(f"{name}_spread_us"),
        }

    found: Portrait = {}
    if expected:
        found["silicon"] = {
            name: compared(name, centre, allowance)
            for name, (centre, allowance) in expected.items()
            if allowance or signature.get(name) != centre
        }
        found["answers_agreeing"] = len(expected) - len(found["silicon"])
    if sweeps:
        found["staircase"] = {name: staircase(name, *rows) for name, rows in sweeps.items()}
    return found


def of_enrolment(knowledge: Knowledge, tag: Tag) -> Portrait:
    """An enrolled tag against its model, on the link of its newest placement that counts."""
    store = knowledge.store
    found = of_probe(knowledge.designs, tag.tid, store.signature(tag) or {}, {})
    if counted := [row for row in store.enrolled(tag) if row.counted]:
        link = store.links()[counted[-1].link]
        own = knowledge.counted(counted, link)
        check = ChipCheck(knowledge.catalogue(link, tag.product, own[-1]), own)
        found |= against_enrolment(check, None, knowledge.peers(tag, check.catalogue))
    return found
