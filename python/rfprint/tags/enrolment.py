"""Adding placements of genuine tags to a store."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.errors import InputError
from rfprint.tags.decode import why_no_epc
from rfprint.tags.evidence import TRAITS, Evidence, Placement, Sighting
from rfprint.tags.store import Store, Tag
from rfprint.tags.verifier import (
    CROWDED,
    FEWEST_PLACEMENTS,
    UNMEASURED,
    placement_shortfall,
    population_shortfall,
)
from rfprint.tags.verifier.population import Scatter, Visits, visit_scatter
from rfprint.tags.verifier.scoring import same_chip

LONGEST_NAME = 200
WRONGFUL_REFUSAL = 2e-4  # for all the placements of one call together
# Until the store has revisits of its own, only these generous bounds can be held against a tag.
_ASSUMED_VISIT_SIGMA = {
    "clock_ppm": 600,
    "drift_ppm": 3000,
    "delay_us": 0.6,
    "asymmetry_ns": 60,
    "jitter": 1,
}
_ASSUMED = Scatter(
    np.array([_ASSUMED_VISIT_SIGMA.get(name, 0.04) ** 2 for name in TRAITS]),
    np.eye(len(TRAITS)),
    30,
    np.empty((0, len(TRAITS))),
)


@dataclass(frozen=True)
class _Added:
    source: str
    tag: Tag
    link: int
    placement: Placement
    number: int | None


def enrol(
    store: Store,
    placements: Iterable[tuple[str, Evidence]],
    name: str | None = None,
    product: str | None = None,
) -> list[dict[str, Any]]:
    """Each placement is a source's name and its evidence, gathered with `keep_samples`.
    If any is refused, the store stays as it was."""
    for label in (name, product):
        if label is not None and not (0 < len(label) <= LONGEST_NAME and label.isprintable()):
            raise InputError(
                f"a name has 1 to {LONGEST_NAME} printable characters, unlike {label[:40]!r}"
            )
    with store.transaction():
        added = [
            _add(store, source, sighting, evidence, name, product)
            for source, evidence in placements
            for sighting in _sightings(source, evidence, name)
        ]
        populations = {
            key: store.population(*key) for key in {(one.link, one.tag.product) for one in added}
        }
        scatters = {key: visit_scatter(visits) for key, visits in populations.items()}
        for one in reversed(added):
            key = one.link, one.tag.product
            # Among few tags, a stranger's placement would hide in the scatter that it causes.
            few = populations[key].tags < 60
            scatter = (
                visit_scatter(store.population(*key, without=one.tag)) if few else scatters[key]
            )
            _refuse_contradiction(store, one, scatter, WRONGFUL_REFUSAL / len(added))
        return [_report(store, one, populations[one.link, one.tag.product]) for one in added]


def _sightings(source: str, evidence: Evidence, name: str | None) -> list[Sighting]:
    sightings = evidence.sightings()
    if not sightings:
        cause = UNMEASURED if evidence.unmeasured else why_no_epc(evidence.failures)
        raise InputError(f"{source}: no tag to enrol ({cause})")
    if name is not None and len(sightings) > 1:
        raise InputError(
            f"{source} holds {len(sightings)} EPCs, so one name cannot be given to its tag"
        )
    return sightings


def _add(
    store: Store,
    source: str,
    sighting: Sighting,
    evidence: Evidence,
    name: str | None,
    product: str | None,
) -> _Added:
    placement = sighting.placement()
    if placement is None or evidence.is_crowded(sighting) or sighting.second_tag() is not None:
        raise InputError(f"{source}, EPC {sighting.epc}: {CROWDED}")
    known = store.tags(name=name or sighting.epc)
    tag = known[0] if known else store.add_tag(name or sighting.epc, sighting.epc, product or "")
    if tag.epc != sighting.epc:
        raise InputError(
            f"{source} has the EPC {sighting.epc}, but {tag.name!r} is enrolled with {tag.epc}"
        )
    if product not in (None, tag.product):
        raise InputError(
            f"{tag.name!r} is enrolled under the product {tag.product!r}, not {product!r}"
        )
    number = store.add_placement(tag, sighting.link, placement, sighting.windows, source)
    return _Added(source, tag, store.link_id(sighting.link) or 0, placement, number)


def _refuse_contradiction(
    store: Store, added: _Added, learned: Scatter | None, limit: float
) -> None:
    others = store.visits_of(added.tag, added.link, without=added.number or 0)
    if added.number is None or not added.placement.usable or not len(others.tag):
        return
    # With few revisits the learned scatter is too uncertain to refuse much.
    for scatter in ([learned] if learned else []) + [_ASSUMED] * (
        not learned or learned.freedom < 12
    ):
        if same_chip(scatter, others, added.placement)[0] < limit:
            raise InputError(
                f"{added.source} contradicts the other placements of {added.tag.name!r}: "
                "it looks like another chip. "
                "Nothing was enrolled. If it is another genuine tag, give it its own --name"
            )


def _report(store: Store, added: _Added, population: Visits) -> dict[str, Any]:
    count = len(store.visits_of(added.tag, added.link).tag)
    missing = population_shortfall(population)
    if count < FEWEST_PLACEMENTS:
        missing = f"{count} of {FEWEST_PLACEMENTS} placements; place it afresh and enrol it again"
    notes = [
        missing or ("ready" if count > FEWEST_PLACEMENTS else "ready; a third placement is better")
    ]
    if added.number is None:
        notes.insert(0, "already enrolled")
    elif thin := placement_shortfall(added.placement):
        notes.insert(0, f"stored but not counted: {thin}")
    return {
        "recording": added.source,
        "name": added.tag.name,
        "epc": added.tag.epc,
        "reads": added.placement.reads,
        "snr_db": round(added.placement.snr_db, 1),
        "placements": count,
        "enough": missing is None,
        "status": "; ".join(notes),
    }
