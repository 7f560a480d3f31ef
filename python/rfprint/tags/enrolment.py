# SPDX-License-Identifier: GPL-3.0-or-later
"""Adding placements of genuine tags to a store."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np
from scipy.special import chdtrc

from rfprint.errors import InputError
from rfprint.tags.audit import check_lot
from rfprint.tags.correction import Correction
from rfprint.tags.decode import why_no_epc
from rfprint.tags.evidence import Evidence
from rfprint.tags.measurements import CLOCK, by_trait
from rfprint.tags.measurements.tid import check_tid, is_shown, model_of, serial_end
from rfprint.tags.placement import Placement, Presentation
from rfprint.tags.store import Store, Tag
from rfprint.tags.verifier.accusation import obstacle
from rfprint.tags.verifier.catalogue import Catalogue
from rfprint.tags.verifier.decision import placement_shortfall
from rfprint.tags.verifier.knowledge import Knowledge, check_names, repeats_rn16s
from rfprint.tags.verifier.population import ASSUMED_VISITS
from rfprint.tags.verifier.profile import FEWEST_TAGS
from rfprint.tags.verifier.scoring import Difference
from rfprint.tags.verifier.wording import words
from rfprint.verdict import FAIL

# The chance that a call of honest placements is refused: for all of them together, so that even a
# weekly enrolment would meet it once in a century.
WRONGFUL_REFUSAL = 2e-4
ADVISED_PLACEMENTS = 3  # two show how visits differ, and a third which of them is the odd one
# The widest scatter that visits are thought to have, trusted as if from 30 of them, by when its
# tails are nearly a normal distribution's.
_TRUSTED_REVISITS = 12  # with fewer, the learned scatter is too uncertain to refuse much
_CROWD = 60  # among fewer tags, a stranger's placement would hide in the scatter that it causes
# Real tags' clocks wander by 40 ppm within one recording.
_WITHIN_PLACEMENT = by_trait({"clock_ppm": 60}) ** 2
# Lifting a tag changes the carrier, or the reply's dB or phase, by more than these.
_SAME_SPOT = 0.01, 0.3, 0.04
_MOVED_BY_CHANCE = 1e-4  # that an untouched tag's traits differ enough to count it twice


class Enrolment(TypedDict):
    """What became of one tag in one placement."""

    recording: str  # the placement's source
    name: str
    epc: str  # in hex
    tid: str | None  # in hex, if it was ever read
    station: str | None
    reads: int  # clean replies in this placement
    snr_db: float  # their Eb/N0
    placements: int  # that now count for this tag, with these link settings
    enough: bool  # whether the tag can now be judged
    status: str  # in words, with what would help


@dataclass(frozen=True)
class _Added:
    source: str
    tag: Tag
    seen: Presentation
    placement: Placement  # corrected
    number: int | None  # if it counts
    notes: list[str]


def enrol(
    store: Store,
    placements: Iterable[tuple[str, Evidence]],
    name: str | None = None,
    product: str | None = None,
    station: str | None = None,
    replaces: bool = False,
    lot: str | None = None,
) -> list[Enrolment]:
    """Adds placements of genuine tags to `store`, and returns a record for each tag in each. If any
    is refused, it raises InputError and the store stays as it was.

    placements: each a source's name and its evidence. Its replies' samples are stored if it was
        gathered with `keep_samples`.
    name: of the one tag in them. By default it is the recording's label, or else the EPC.
    product: the tags' product line, for a store that holds several.
    station: where they were read, which decides the calibration that applies.
    replaces: remove what was enrolled under each tag's name before this call.
    lot: for the audit log.
    """
    check_names(name, product)
    check_lot(lot)
    knowledge = Knowledge(store, station)
    replaced: set[str] | None = set() if replaces else None
    with store.transaction():
        knowledge.is_held = True  # or a reference tag would have them fitted for each placement
        added = [
            one
            for source, evidence in placements
            for one in _add_all(knowledge, source, evidence, name, product, replaced, lot)
        ]
        knowledge.is_held = False
        for one in reversed(added):
            _refuse_contradiction(knowledge, one, WRONGFUL_REFUSAL / len(added))
        return [_report(knowledge, one) for one in added]


def _add_all(
    knowledge: Knowledge,
    source: str,
    evidence: Evidence,
    name: str | None,
    product: str | None,
    replaced: set[str] | None,
    lot: str | None,
) -> Iterator[_Added]:
    field = knowledge.field(evidence.presentations())
    if not field.subjects:
        cause = words("unmeasured") if evidence.unmeasured else why_no_epc(evidence.failures)
        raise InputError(f"{source}: no tag to enrol ({cause})")
    if name is not None and len(field.subjects) > 1:
        raise InputError(
            f"{source} holds {len(field.subjects)} EPCs, so one name cannot be given to its tag"
        )
    windows = {sighting.epc: sighting.windows for sighting in evidence.sightings()}
    for seen in field.subjects:
        if seen.placement is None or seen.crowded or seen.two_tags:
            raise InputError(f"{source}, EPC {seen.epc}: {words('crowded')}")
        labels = (
            evidence.labels
            if len(field.subjects) == 1
            else {"product": evidence.labels.get("product")}
        )
        own_name, own_product = _names(knowledge.store, seen, name, product, labels)
        if replaced is not None and own_name not in replaced:
            replaced.add(own_name)
            for old in knowledge.store.tags(name=own_name):
                knowledge.store.remove_tag(old, lot, replaced=True)
                own_product = own_product or old.product
        settings = {"name": name, "product": product, "station": knowledge.station or None}
        more = {"replace": replaced is not None, "keep_samples": bool(windows[seen.epc])}
        with knowledge.store.logged_as("enrolment", lot, settings | more):
            tag = _tag_for(knowledge.store, source, seen, own_name, own_product)
            if tag.product in field.shifts and field.shifts[tag.product] is None:
                raise InputError(f"{source}: {words('reference-differs')}")
            correction = knowledge.correction(seen, tag.product, field.shifts.get(tag.product))
            added = _add(knowledge, source, tag, seen, windows[seen.epc], correction)
        yield added


def _names(
    store: Store,
    seen: Presentation,
    name: str | None,
    product: str | None,
    labels: Mapping[str, Any],
) -> tuple[str, str | None]:
    """What is not given comes from the recording's labels, unless the store knows the tag."""
    tag_label, product_label = (
        None if labels.get(key) is None else str(labels[key]) or None for key in ("tag", "product")
    )
    check_names(tag_label, product_label)
    name = name or (None if store.tags(name=seen.epc) else tag_label) or seen.epc
    return name, product or (None if store.tags(name=name) else product_label)


def _tag_for(store: Store, source: str, seen: Presentation, name: str, product: str | None) -> Tag:
    known = store.tags(name=name)
    tag = known[0] if known else store.add_tag(name, seen.epc, product or "")
    if tag.epc != seen.epc:
        raise InputError(
            f"{source} has the EPC {seen.epc}, but {tag.name!r} is enrolled with {tag.epc}"
        )
    if product not in (None, tag.product):
        raise InputError(
            f"{tag.name!r} is enrolled under the product {tag.product!r}, not {product!r}"
        )
    if check_tid(tag.tid, seen.tid) == FAIL:
        raise InputError(
            f"{source} has the TID {seen.tid}, but {tag.name!r} is enrolled with {tag.tid}. "
            "If it is another genuine tag, give it its own --name; if the first was wrong, add "
            "--replace"
        )
    if is_shown(seen.tid) and len(seen.tid.rstrip("0")) > len(tag.tid.rstrip("0")):
        store.change_tag(tag := replace(tag, tid=seen.tid[: serial_end(seen.tid)]))
    return tag


def same_spot(one: Placement, other: Placement) -> bool:
    """Whether the tag lay untouched between the two, as in two parts of one recording."""
    if one.spot is None or other.spot is None:
        return False
    (carrier, rssi_db, phase), (other_carrier, other_db, other_phase) = one.spot, other.spot
    turn = np.angle(np.exp(1j * (phase - other_phase)))
    apart = np.abs([np.log(carrier / other_carrier), rssi_db - other_db, turn])
    variance = one.variance + other.variance + _WITHIN_PLACEMENT
    rows = np.isfinite(variance)
    squares = ((one.mean - other.mean)[rows] ** 2 / (variance[rows] + 1e-12)).sum()  # never 0
    return bool((apart < _SAME_SPOT).all() and chdtrc(rows.sum(), squares) > _MOVED_BY_CHANCE)


def _add(
    knowledge: Knowledge,
    source: str,
    tag: Tag,
    seen: Presentation,
    windows: list[dict[str, Any]],
    correction: Correction,
) -> _Added:
    assert seen.placement is not None
    store, placement = knowledge.store, seen.placement.at(knowledge.station)
    rows, number, notes = store.enrolled(tag), None, []
    earlier = [row.measured() for row in rows]
    is_copy = any(np.array_equal(one.mean, placement.mean) for one in earlier)
    # A part too short to count must not keep the whole recording out.
    if is_copy or repeats_rn16s(seen, [row for row in rows if row.counted]):
        notes.append("already enrolled")
    else:
        if thin := placement_shortfall(placement):
            notes.append(f"stored but not counted: {thin.reason}")
        elif any(same_spot(placement, one) for one, row in zip(earlier, rows) if row.counted):
            notes.append(
                "stored but not counted: it lies as it did before; lift it and put it back"
            )
        stored = replace(seen, placement=placement)
        if (model := model_of(tag.tid)) and "slow_mean_us" in seen.silicon:
            store.set_signature(tag, model, seen.silicon)
        added = store.add_placement(tag, stored, source, windows, correction, counted=not notes)
        number = None if notes else added
    if serial_end(tag.tid):
        twins = [one.epc for one in store.tags(2, tid=tag.tid) if one.id != tag.id]
        notes += [f"its TID is also enrolled with the EPC {epc}" for epc in twins]
    return _Added(source, tag, seen, correction.apply(placement), number, notes)


def _catalogue(knowledge: Knowledge, added: _Added) -> Catalogue:
    return knowledge.catalogue(added.seen.link, added.tag.product, added.placement)


def _refuse_contradiction(knowledge: Knowledge, added: _Added, limit: float) -> None:
    """Unlike a verdict, this heeds the clock: a refusal accuses nobody, and a store that took
    placements from a drifted station would pass fewer of its tags."""
    if added.number is None or obstacle(added.placement):
        return
    rows = [row for row in knowledge.store.enrolled(added.tag) if row.id != added.number]
    others = [one for one in knowledge.counted(rows, added.seen.link) if not obstacle(one)]
    if not others:
        return
    catalogue = _catalogue(knowledge, added)
    *others, placement = catalogue.aligned([*others, added.placement])
    is_few = catalogue.visits.tags < _CROWD
    learned = catalogue.visit_without(added.tag.id) if is_few else catalogue.visit
    scatters = [learned] if learned else []
    if not learned or learned.freedom[CLOCK] < _TRUSTED_REVISITS:
        scatters.append(ASSUMED_VISITS)
    if any(Difference.of(scatter, others, placement).tail() < limit for scatter in scatters):
        raise InputError(
            f"{added.source} contradicts the other placements of {added.tag.name!r}: "
            "it looks like another chip. Nothing was enrolled. If it is another genuine tag, give "
            "it its own --name; if the earlier ones were wrong, add --replace; if the room or the "
            "station has changed, use `rfprint calibrate`"
        )


def _report(knowledge: Knowledge, added: _Added) -> Enrolment:
    link = knowledge.store.link_id(added.seen.link)
    count = sum(row.counted and row.link == link for row in knowledge.store.enrolled(added.tag))
    catalogue = _catalogue(knowledge, added)
    missing = catalogue.shortfall if count else "no-placement"
    advice = "" if count >= ADVISED_PLACEMENTS else f"; {ADVISED_PLACEMENTS} placements are better"
    state = words(missing, tags=catalogue.visits.tags) if missing else f"ready{advice}"
    notes = added.notes
    if knowledge.designs.decides(added.tag):
        chip_state = "; more placements add the chip check" if missing else ""
        missing, state = None, f"ready{chip_state}"
        if (odd := knowledge.designs.check(added.seen)).outcome == FAIL:
            notes = [*notes, f"its silicon is unlike its model's ({odd.trait}); is it genuine?"]
    elif missing and serial_end(added.tag.tid) and added.seen.silicon:
        probed = len(knowledge.store.signatures(model_of(added.tag.tid) or ""))
        state = (
            f"ready once {FEWEST_TAGS} of its model are enrolled"
            if probed < FEWEST_TAGS
            else f"its model shows no steady silicon, and {state}"
        )
    return {
        "recording": added.source,
        "name": added.tag.name,
        "epc": added.tag.epc,
        "tid": added.tag.tid or None,
        "station": knowledge.station or None,
        "reads": added.placement.reads,
        "snr_db": round(added.placement.snr_db, 1),
        "placements": count,
        "enough": missing is None,
        "status": "; ".join([*notes, state]),
    }
