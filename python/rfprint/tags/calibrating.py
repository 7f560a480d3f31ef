# SPDX-License-Identifier: GPL-3.0-or-later
"""Mapping a station, a sample rate or a season onto a store, from a few of its tags."""

from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np

from rfprint.errors import InputError
from rfprint.tags.decode import why_no_epc
from rfprint.tags.evidence import Evidence
from rfprint.tags.measurements import TRAITS, in_units
from rfprint.tags.measurements.station import receiver_change
from rfprint.tags.measurements.tid import check_tid
from rfprint.tags.placement import Link, Placement, Presentation
from rfprint.tags.store import Store, Tag
from rfprint.tags.verifier.calibration import (
    ADVISED_CALIBRATING_TAGS,
    FEWEST_CALIBRATING_TAGS,
    calibrate,
)
from rfprint.tags.verifier.decision import most_like, placement_shortfall
from rfprint.tags.verifier.knowledge import Knowledge, repeats_rn16s
from rfprint.tags.verifier.wording import words
from rfprint.verdict import FAIL


class CalibrationPlacement(TypedDict):
    """What became of one tag in one placement."""

    type: Literal["placement"]
    recording: str  # the placement's source
    epc: str | None  # in hex; None if no tag was read
    used: bool
    tags: int  # different ones that have been used so far
    status: str  # in words


class _AnyCalibration(TypedDict):
    type: Literal["calibration"]
    station: str | None
    product: str  # "" for tags that were enrolled without one
    tags: int  # that it rests on
    left_out: list[str]  # the sources of placements that were unlike the others
    calibrated: bool  # whether it was stored
    status: str  # in words


class CalibrationResult(_AnyCalibration, total=False):
    """For one product and one set of link settings. These keys are there if it is `calibrated`."""

    shifts: dict[str, float]  # each trait's median shift since enrolment, in its own unit
    changes: list[str]  # how the station differs from that of the enrolment, in words


@dataclass(frozen=True)
class _Witness:
    source: str
    tag: Tag
    link: Link
    own: list[Placement]
    placement: Placement


class Calibrating:
    """`add` placements of enrolled tags that are known to be genuine, and then `finish`.
    `station` names the one that is being calibrated."""

    def __init__(self, store: Store, station: str | None = None) -> None:
        self._store, self._knowledge = store, Knowledge(store, station)
        self._witnesses: list[_Witness] = []

    @property
    def tags(self) -> int:
        """How many different tags have been used so far."""
        return len({witness.tag.id for witness in self._witnesses})

    def add(self, source: str, evidence: Evidence) -> list[CalibrationPlacement]:
        """Takes one placement's `evidence`, under the name `source`. Returns a record for each EPC,
        which says whether it is `used`. Nothing is stored yet."""
        if not (presentations := evidence.presentations()):
            cause = words("unmeasured") if evidence.unmeasured else why_no_epc(evidence.failures)
            return [self._record(source, None, words("no-tag", cause=cause))]
        return [self._record(source, seen.epc, self._take(source, seen)) for seen in presentations]

    def _record(self, source: str, epc: str | None, problem: str | None) -> CalibrationPlacement:
        return {
            "type": "placement",
            "recording": source,
            "epc": epc,
            "used": not problem,
            "tags": self.tags,
            "status": f"not used: {problem}" if problem else "used",
        }

    def _take(self, source: str, seen: Presentation) -> str | None:
        """Why it cannot be used, if not."""
        tags = self._store.tags(epc=seen.epc)
        if not tags:
            return words("not-enrolled", name="")
        if not (fitting := [tag for tag in tags if check_tid(tag.tid, seen.tid) != FAIL]):
            return words("other-tid", tid=seen.tid, enrolled=tags[0].tid)
        if len(fitting) > 1:
            return f"{len(fitting)} enrolled tags share this EPC, and no TID says which it is"
        rows = self._store.enrolled(tag := fitting[0])
        if thin := placement_shortfall(seen.placement):
            return thin.reason
        if seen.crowded or seen.two_tags:
            return words("crowded")
        if repeats_rn16s(seen, rows):
            return words("replay")
        if not (own := self._knowledge.counted(rows, seen.link)):
            return words("other-link", enrolled="other settings", link=seen.link)
        assert seen.placement is not None
        placement = seen.placement.at(self._knowledge.station)
        first = self._witnesses[0] if self._witnesses else None
        if first and (change := receiver_change(first.placement.station, placement.station)):
            return f"the station differs from that in {first.source}: {change.what}"
        self._witnesses.append(_Witness(source, tag, seen.link, own, placement))
        return None

    def finish(self, lot: str | None = None) -> list[CalibrationResult]:
        """Stores a calibration for each product and link that has enough tags, and logs it under
        `lot`. Raises InputError if none has."""
        groups: dict[tuple[int, str], list[_Witness]] = {}
        for witness in self._witnesses:
            key = self._store.link_id(witness.link) or 0, witness.tag.product
            groups.setdefault(key, []).append(witness)
        with self._store.transaction():
            records = [self._calibrate(*key, group, lot) for key, group in groups.items()]
        if not any(record["calibrated"] for record in records):
            raise InputError(records[0]["status"] if records else _too_few(0))
        return records

    def _calibrate(
        self, link: int, product: str, group: list[_Witness], lot: str | None
    ) -> CalibrationResult:
        station, first = self._knowledge.station, group[0]
        # The target is how the tags were first enrolled, whatever was added since.
        like = most_like([one.own[0] for one in group], first.own[0])
        catalogue = self._knowledge.catalogue(first.link, product, like)
        found = calibrate(catalogue, [(one.own, one.placement) for one in group])
        used = [one for one, stray in zip(group, found.strays) if not stray]
        tags = len({one.tag.id for one in used})
        strays = [one.source for one, stray in zip(group, found.strays) if stray]
        notes = [f"left out {source}, which is unlike the others" for source in strays]
        record: CalibrationResult = {
            "type": "calibration",
            "station": station or None,
            "product": product,
            "tags": tags,
            "left_out": strays,
            "calibrated": False,
            "status": "; ".join([_too_few(tags), *notes]),
        }
        if tags < FEWEST_CALIBRATING_TAGS:
            return record
        settings = {
            "station": station or None,
            "used": [{"name": one.tag.name, "recording": one.source} for one in used],
        }
        with self._store.logged_as("calibration", lot, settings):
            self._store.add_calibration(station, link, product, tags, found.correction)
        moved = [
            in_units(one.placement.mean) - in_units(found.correction.apply(one.placement).mean)
            for one in group
        ]
        shifts = dict(zip(TRAITS, np.median(moved, axis=0).tolist()))
        changes = [change.what for change in first.placement.changes_since(catalogue.like)]
        notes = [f"clocks are {shifts['clock_ppm']:+.0f} ppm from enrolment", *changes, *notes]
        if tags < ADVISED_CALIBRATING_TAGS:
            notes.append(f"{ADVISED_CALIBRATING_TAGS} tags are better")
        status = "; ".join([f"calibrated from {tags} tags", *notes])
        record.update({"calibrated": True, "shifts": shifts, "changes": changes, "status": status})
        return record


def _too_few(tags: int) -> str:
    return (
        f"not calibrated: it takes {FEWEST_CALIBRATING_TAGS} enrolled tags of one product, and "
        f"{tags} could be used"
    )
