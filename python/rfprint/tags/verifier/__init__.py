# SPDX-License-Identifier: GPL-3.0-or-later
"""Verdicts on tags, from a store of genuine ones alone."""

import logging
from dataclasses import asdict, replace

import numpy as np

from rfprint.database import now
from rfprint.errors import InputError
from rfprint.tags.correction import Correction
from rfprint.tags.decode import why_no_epc
from rfprint.tags.evidence import Evidence
from rfprint.tags.measurements.tid import check_tid, chip_name, model_of
from rfprint.tags.placement import Link, Placement, Presentation
from rfprint.tags.portrait import Portrait
from rfprint.tags.store import POPULATION_TAGS, Store, Tag
from rfprint.tags.verdict import TagVerdict
from rfprint.tags.verifier import portrayal
from rfprint.tags.verifier.catalogue import Catalogue
from rfprint.tags.verifier.decision import ChipCheck, judge_model, most_like, placement_shortfall
from rfprint.tags.verifier.drift import DriftWatch
from rfprint.tags.verifier.knowledge import Knowledge, repeats_rn16s
from rfprint.tags.verifier.scoring import Difference
from rfprint.tags.verifier.silicon import UNSOUND, joined, judge_design
from rfprint.tags.verifier.wording import because, words
from rfprint.verdict import COUNTERFEIT, FAIL, GENUINE, INCONCLUSIVE, NOT_MADE, PASS, Verdict

MOST_TAGS_PER_EPC = 500  # each is tried in turn, at a millisecond or so
_RECENT_TAGS = 50  # enough to find one that was enrolled as the station now is
_CHIP_CHECK = {"same-chip": PASS, "other-chip": FAIL, "other-model": FAIL, "clone-beside": FAIL}
_UNMATCHED = {"clock-differs", "differs", "near", "other-chip"}  # which a drift would explain
Shifts = dict[str, Correction | None]

log = logging.getLogger(__name__)


class Verifier:
    """Judges what was heard of tags against a store of genuine ones.

    Args:
        store: the enrolled tags.
        false_accept: the share of same-model clones that may pass the `chip` check: 1e-6 to 0.5.
        name: judge against this enrolled tag alone, and not all that have the EPC.
        product: ask only whether each tag is of this product line's type.
        station: where the tags are read, for its calibrations and for the record.
        watch: notice when tag after tag differs alike. A verdict then depends on those before it.
        model_only: ask only whether each tag is the chip that its TID names, as a store with
            profiles and no tags does.

    Raises:
        InputError: for a rate out of range, or a name or product that is not enrolled.
    """

    def __init__(
        self,
        store: Store,
        false_accept: float = 0.01,
        name: str | None = None,
        product: str | None = None,
        station: str | None = None,
        watch: bool = False,
        model_only: bool = False,
    ) -> None:
        if not 1e-6 <= false_accept <= 0.5:
            raise InputError(
                "the false-accept rate is a fraction from 1e-6 to 0.5, such as 0.01, "
                f"not {false_accept:g}"
            )
        if name is not None and not store.tags(name=name):
            raise InputError(f"no tag named {name!r} is enrolled")
        members = [] if product is None else store.tags(POPULATION_TAGS, product=product)
        if product is not None and not members:
            raise InputError(f"no tag of the product {product!r} is enrolled")
        self._store, self._knowledge = store, Knowledge(store, station)
        self._false_accept, self._name, self._product = false_accept, name, product
        self._tid_models = {model_of(tag.tid) for tag in members}
        self._watches: dict[str, DriftWatch] | None = {} if watch else None
        self._drifting: set[str] = set()
        self._model_only = model_only or (
            not store.tags(1) and bool(self._knowledge.designs.profiles())
        )

    def needs_few_reads(self, epc: str) -> bool:
        """Whether a TID and a silicon probe can settle this EPC's verdict."""
        tags = [] if self._product else self._candidates(epc)
        return self._model_only or (bool(tags) and all(map(self._knowledge.designs.decides, tags)))

    def prepare(self, epc: str, link: Link) -> None:
        """Does the slow part ahead of a verdict on this EPC."""
        for tag in {tag.product: tag for tag in self._candidates(epc)}.values():
            if own := self._knowledge.counted(self._store.enrolled(tag), link):
                ChipCheck(self._knowledge.catalogue(link, tag.product, own[-1]), own)

    def judge(self, evidence: Evidence, no_tag: str | None = None) -> list[TagVerdict]:
        """A verdict for each EPC, or one that says why there is none."""
        verdicts = self.judge_together(evidence.presentations())
        for epc in evidence.unmeasured_epcs():
            known = self._model_only or self._product is not None or self._candidates(epc)
            verdicts.append(self.stamped(because("unmeasured") if known else self._unknown(), epc))
        cause = no_tag or why_no_epc(evidence.failures)
        return verdicts or [self.stamped(because("no-tag", cause=cause), None)]

    def judge_together(self, presentations: list[Presentation]) -> list[TagVerdict]:
        """The tags of one placement. A reference tag among them corrects the others, and has no
        verdict of its own."""
        field = self._knowledge.field(presentations)
        return [self._judge(seen, field.shifts) for seen in field.subjects]

    def _judge(self, seen: Presentation, shifts: Shifts) -> TagVerdict:
        placement = seen.placement
        if self._model_only:
            verdict = judge_design(self._knowledge.designs, seen)
        elif self._product is not None:
            verdict = self._judge_product(self._product, seen, shifts)
        elif not (tags := self._candidates(seen.epc)):
            verdict = self._unknown()
        elif len(tags) > MOST_TAGS_PER_EPC:
            verdict = because("shared-epc", tags=f"over {MOST_TAGS_PER_EPC}")
        else:
            verdict = self._judge_among(tags, seen, shifts)
        if placement:
            verdict = verdict.about(reads=placement.reads, snr_db=round(placement.snr_db, 1))
        portrait = self._traits_of(seen, verdict.details.get("name"), shifts)
        portrait |= portrayal.of_probe(self._knowledge.designs, seen.tid, seen.silicon, seen.sweeps)
        if seen.reply:
            portrait["reply"] = seen.reply
        return self.stamped(verdict.about(**portrait), seen.epc, seen.tid)

    def _traits_of(self, seen: Presentation, name: str | None, shifts: Shifts) -> Portrait:
        """Against the enrolled tag or the product, whichever check settled the verdict."""
        if seen.placement is None:
            return {}
        for tag in self._store.tags(name=name) if name else []:
            if own := self._knowledge.counted(self._store.enrolled(tag), seen.link):
                check, whole, _ = self._beside_tag(tag, own, seen, shifts)
                peers = self._knowledge.peers(tag, check.catalogue)
                return portrayal.against_enrolment(check, whole, peers)
        if self._product is not None and (found := self._beside_type(self._product, seen, shifts)):
            return portrayal.against_model(found[0], found[1])
        return portrayal.alone(seen.placement)

    def stamped(self, verdict: Verdict, epc: str | None, tid: str = "") -> TagVerdict:
        """With the keys that every verdict on a tag has."""
        checks = dict.fromkeys(("tid", "silicon", "chip"), NOT_MADE)
        return TagVerdict(verdict.verdict, verdict.reason, verdict.score, verdict.details).about(
            epc=epc,
            tid=tid or None,
            tid_model=chip_name(tid),
            checks=checks | verdict.details.get("checks", {}),
            time=now(),
            station=self._knowledge.station or None,
        )

    def _candidates(self, epc: str) -> list[Tag]:
        claim = {} if self._name is None else {"name": self._name}
        return self._store.tags(MOST_TAGS_PER_EPC + 1, epc=epc, **claim)

    def _unknown(self) -> Verdict:
        return because("not-enrolled", name=f" as {self._name!r}" if self._name else "")

    def _judge_among(self, tags: list[Tag], seen: Presentation, shifts: Shifts) -> Verdict:
        checks = [(tag, check_tid(tag.tid, seen.tid)) for tag in tags]
        if not (possible := [(tag, tid) for tag, tid in checks if tid != FAIL]):
            verdict = because("other-tid", tid=seen.tid, enrolled=tags[0].tid)
            return verdict.about(name=tags[0].name, checks={"tid": FAIL})
        # A clone gets a try at each tag with its EPC, so they share the false-accept rate.
        verdicts = [
            joined(
                _with_chip_check(self._judge_tag(tag, seen, shifts, len(possible))),
                seen,
                tid,
                self._knowledge.designs.check(seen, tag),
            ).about(name=tag.name)
            for tag, tid in possible
        ]
        order = {GENUINE: 2, INCONCLUSIVE: 1, COUNTERFEIT: 0}
        return max(
            verdicts,
            key=lambda one: (
                one.details["code"] == "replay",
                order[one.verdict],
                -np.inf if one.score is None else one.score,
            ),
        )

    def _judge_tag(self, tag: Tag, seen: Presentation, shifts: Shifts, rivals: int) -> Verdict:
        knowledge, rows = self._knowledge, self._store.enrolled(tag)
        if repeats_rn16s(seen, rows):
            return because("replay")
        if not (own := knowledge.counted(rows, seen.link)):
            links = self._store.links()
            enrolled = sorted({str(links.get(row.link)) for row in rows if row.counted})
            if not enrolled:
                return because("no-placement")
            return because("other-link", enrolled=" and ".join(enrolled), link=seen.link)
        if thin := placement_shortfall(seen.placement):
            return _as_a_whole(seen, thin, [])
        check, whole, parts = self._beside_tag(tag, own, seen, shifts)
        verdict, *of_parts = (
            placement_shortfall(one) or check.judge(one, self._false_accept / rivals)
            for one in (whole, *parts)
        )
        verdict = _as_a_whole(seen, verdict, of_parts)
        if rivals == 1 and not seen.two_tags:
            verdict = self._watched(tag, check.difference(whole), verdict, tag.product in shifts)
        return _trusting(verdict, shifts, tag.product)

    def _beside_tag(
        self, tag: Tag, own: list[Placement], seen: Presentation, shifts: Shifts
    ) -> tuple[ChipCheck, Placement, list[Placement]]:
        """The check against it, and what was seen as that takes it: whole, and in any parts."""
        correction = self._knowledge.correction(seen, tag.product, shifts.get(tag.product))
        whole, *parts = self._corrected(seen, correction)
        catalogue = self._knowledge.catalogue(seen.link, tag.product, most_like(own, whole))
        return ChipCheck(catalogue, own, correction.step), whole, parts

    def _beside_type(
        self, product: str, seen: Presentation, shifts: Shifts
    ) -> tuple[Catalogue, Placement, list[Placement]] | None:
        """Likewise for a product; None if none of it was enrolled on this link."""
        knowledge = self._knowledge
        newest = [own[-1] for own in knowledge.population(seen.link, product).values()]
        if not newest:
            return None
        correction = knowledge.correction(seen, product, shifts.get(product))
        whole, *parts = self._corrected(seen, correction)
        like = most_like(newest[-_RECENT_TAGS:], whole)
        return knowledge.catalogue(seen.link, product, like), whole, parts

    def _corrected(self, seen: Presentation, correction: Correction) -> list[Placement]:
        everything = filter(None, (seen.placement, *seen.parts))
        return [correction.apply(one.at(self._knowledge.station)) for one in everything]

    def _watched(
        self, tag: Tag, difference: Difference | None, verdict: Verdict, has_reference: bool
    ) -> Verdict:
        if self._watches is None or difference is None:
            return verdict
        drift = self._watches.setdefault(tag.product, DriftWatch()).note(tag.id, difference)
        if drift is None:
            self._drifting.discard(tag.product)
            return verdict
        if tag.product not in self._drifting:
            self._drifting.add(tag.product)
            log.warning("%s", words("drift", **asdict(drift)))
        # A reference tag has already taken out whatever the station did.
        if verdict.details["code"] in _UNMATCHED and not has_reference:
            verdict = _instead(verdict, because("drift", **asdict(drift)))
        return verdict.about(drift=asdict(drift))

    def _judge_product(self, product: str, seen: Presentation, shifts: Shifts) -> Verdict:
        model, known = model_of(seen.tid), self._tid_models
        if model and None not in known and model not in known:
            verdict = because("other-tid-model", model=chip_name(seen.tid)).about(
                checks={"tid": FAIL}
            )
        else:
            verdict = _trusting(self._judge_type(product, seen, shifts), shifts, product)
            silicon = self._knowledge.designs.check(seen)
            # Where every tag of the product has a TID, its model is the product's type.
            if (
                silicon.outcome == PASS
                and None not in known
                and verdict.verdict == INCONCLUSIVE
                and verdict.details["code"] not in UNSOUND
            ):
                verdict = because("named-model", model=chip_name(seen.tid))
            verdict = joined(_with_chip_check(verdict), seen, NOT_MADE, silicon)
        return verdict.about(product=product)

    def _judge_type(self, product: str, seen: Presentation, shifts: Shifts) -> Verdict:
        for tag in self._store.tags(MOST_TAGS_PER_EPC, epc=seen.epc):
            if repeats_rn16s(seen, self._store.enrolled(tag)):
                return because("replay")
        if thin := placement_shortfall(seen.placement):
            return thin
        if not (found := self._beside_type(product, seen, shifts)):
            return because("other-link", enrolled="other settings", link=seen.link)
        catalogue, whole, parts = found
        verdict, *of_parts = (
            placement_shortfall(one) or judge_model(catalogue, one, self._false_accept)
            for one in (whole, *parts)
        )
        return _as_a_whole(seen, verdict, of_parts)


def _with_chip_check(verdict: Verdict) -> Verdict:
    return verdict.about(checks={"chip": _CHIP_CHECK.get(verdict.details["code"], NOT_MADE)})


def _instead(verdict: Verdict, reason: Verdict) -> Verdict:
    """Keeps the figures."""
    return replace(reason, score=verdict.score, details=verdict.details | reason.details)


def _as_a_whole(seen: Presentation, verdict: Verdict, of_parts: list[Verdict]) -> Verdict:
    """A mean of two tags' reads proves nothing either way."""
    accused = [part for part in of_parts if part.verdict == COUNTERFEIT]
    if seen.two_tags:
        return _instead(accused[0], because("clone-beside")) if accused else because("two-tags")
    if seen.crowded:
        return _instead(verdict, because("crowded"))
    if verdict.passed and not all(part.passed for part in of_parts):
        return _instead(verdict, because("unsteady"))
    if verdict.verdict == COUNTERFEIT and of_parts and not accused:
        return _instead(verdict, because("unsteady"))
    return verdict


def _trusting(verdict: Verdict, shifts: Shifts, product: str) -> Verdict:
    """A station that would accuse its own reference tag may accuse no other."""
    is_suspect = product in shifts and shifts[product] is None
    if is_suspect and (verdict.verdict == COUNTERFEIT or verdict.details["code"] in _UNMATCHED):
        return _instead(verdict, because("reference-differs"))
    return verdict
