# SPDX-License-Identifier: GPL-3.0-or-later
"""Mapping a station, a sample rate or a season onto a store, from a few of its tags."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.errors import InputError
from rfprint.tags.decode import why_no_epc
from rfprint.tags.evidence import Evidence
from rfprint.tags.measurements import TRAITS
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

Record = dict[str, Any]


@dataclass(frozen=True)
class _Witness:
    source: str
    tag: Tag
    link: Link
    own: list[Placement]
    placement: Placement


class Calibrating:
    """`add` placements of enrolled tags that are known to be genuine, and then `finish`."""

    def __init__(self, store: Store, station: str | None = None) -> None:
        self._store, self._knowledge = store, Knowledge(store, station)
        self._witnesses: list[_Witness] = []

    @property
    def tags(self) -> int:
        return len({witness.tag.id for witness in self._witnesses})

    def add(self, source: str, evidence: Evidence) -> list[Record]:
        """A record for each EPC, which says whether it is `used`."""
        if not (presentations := evidence.presentations()):
            cause = words("unmeasured") if evidence.unmeasured else why_no_epc(evidence.failures)
            return [self._record(source, None, words("no-tag", cause=cause))]
        return [self._record(source, seen.epc, self._take(source, seen)) for seen in presentations]

    def _record(self, source: str, epc: str | None, problem: str | None) -> Record:
        status = f"not used: {problem}" if problem else "used"
        keys = {"type": "placement", "recording": source, "epc": epc, "used": not problem}
        return keys | {"tags": self.tags, "status": status}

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

    def finish(self, lot: str | None = None) -> list[Record]:
        """Stores a calibration for each product and link that has enough tags."""
        groups: dict[tuple[int, str], list[_Witness]] = {}
        for witness in self._witnesses:
            key = self._store.link_id(witness.link) or 0, witness.tag.product
            groups.setdefault(key, []).append(witness)
        with self._store.transaction():
            records = [self._calibrate(*key, group, lot) for key, group in groups.items()]
        if not any(record["calibrated"] for record in records):
            raise InputError(records[0]["status"] if records else _too_few(0))
        return records

    def _calibrate(self, link: int, product: str, group: list[_Witness], lot: str | None) -> Record:
        station, first = self._knowledge.station, group[0]
        # The target is how the tags were first enrolled, whatever was added since.
        like = most_like([one.own[0] for one in group], first.own[0])
        catalogue = self._knowledge.catalogue(first.link, product, like)
        found = calibrate(catalogue, [(one.own, one.placement) for one in group])
        tags = len({one.tag.id for one, stray in zip(group, found.strays) if not stray})
        strays = [one.source for one, stray in zip(group, found.strays) if stray]
        record: Record = {"type": "calibration", "station": station or None, "product": product}
        record |= {"tags": tags, "left_out": strays}
        notes = [f"left out {source}, which is unlike the others" for source in strays]
        if tags < FEWEST_CALIBRATING_TAGS:
            return record | {"calibrated": False, "status": "; ".join([_too_few(tags), *notes])}
        used = [one for one, stray in zip(group, found.strays) if not stray]
        settings = {
            "station": station or None,
            "used": [{"name": one.tag.name, "recording": one.source} for one in used],
        }
        with self._store.logged_as("calibration", lot, settings):
            self._store.add_calibration(station, link, product, tags, found.correction)
        moved = [one.placement.mean - found.correction.apply(one.placement).mean for one in group]
        shifts = dict(zip(TRAITS, np.median(moved, axis=0).tolist()))
        changes = [change.what for change in first.placement.changes_since(catalogue.like)]
        notes = [f"clocks are {shifts['clock_ppm']:+.0f} ppm from enrolment", *changes, *notes]
        if tags < ADVISED_CALIBRATING_TAGS:
            notes.append(f"{ADVISED_CALIBRATING_TAGS} tags are better")
        status = "; ".join([f"calibrated from {tags} tags", *notes])
        return record | {"calibrated": True, "shifts": shifts, "changes": changes, "status": status}


def _too_few(tags: int) -> str:
    return (
        f"not calibrated: it takes {FEWEST_CALIBRATING_TAGS} enrolled tags of one product, and "
        f"{tags} could be used"
    )
