# SPDX-License-Identifier: GPL-3.0-or-later
"""What a station makes of each placement: verdicts, an enrolment, or a step in a calibration."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rfprint.errors import InputError
from rfprint.tags import line_protocol as line
from rfprint.tags.audit import verdict_settings
from rfprint.tags.calibrating import Calibrating
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import Evidence
from rfprint.tags.line_protocol import LineRequest, Unmet
from rfprint.tags.store import Store
from rfprint.tags.verdict import TagVerdict
from rfprint.tags.verifier import Verifier
from rfprint.tags.verifier.wording import because

Record = dict[str, Any]
_SOURCE = "the station"


@dataclass(frozen=True)
class Occasion:
    """How a placement came about."""

    details: Record  # for each of its records
    lot: str | None = None
    unmet: Unmet | None = None  # why there is no evidence
    epc: str | None = None  # of the tag that was heard all the same
    settings: Record = field(default_factory=dict)  # risk control's, for the log
    request: LineRequest | None = None  # if a line asked for it
    until_s: float = math.inf  # when that request runs out, on the monotonic clock

    def keys(self, unmet: Unmet | None) -> Record:
        keys = self.details | {"lot": self.lot}
        if self.request:
            keys |= {"request": self.request.id, "outcome": unmet.outcome if unmet else line.DONE}
        return keys

    def check(self, store: Store, epcs: Sequence[str | None], named: str | None = None) -> None:
        """Raises `Unmet` unless these tags are what was asked for. Call it last before the commit,
        so that nothing passes or is enrolled after the line was told that time ran out."""
        if (request := self.request) is None:
            return
        if time.monotonic() > self.until_s:
            raise Unmet(line.TIMEOUT, line.OUT_OF_TIME)
        # A reference tag that answers alone is judged, and must not pass for an empty holder.
        subjects = [
            epc
            for epc in filter(None, epcs)
            if epc in (request.epc, named)
            or not any(tag.is_reference for tag in store.tags(1, epc=epc))
        ]
        request.check_tags(subjects, named)


Concluded = tuple[list[Record], Unmet | None]


def _as_unmet(error: Exception, outcome: str) -> Unmet:
    """Whatever goes wrong, each placement must have a result, or its asker would wait for ever."""
    if isinstance(error, Unmet):
        return error
    if isinstance(error, InputError):
        return Unmet(outcome, str(error))
    return Unmet(line.FAULT, f"rfprint failed: {error!r}")


class Judging:
    """The arguments are `Verifier`'s."""

    def __init__(
        self,
        store: Store,
        false_accept: float,
        name: str | None,
        product: str | None,
        station: str | None,
        model_only: bool,
    ) -> None:
        self.verifier = Verifier(store, false_accept, name, product, station, True, model_only)
        self._store, self._false_accept, self._station = store, false_accept, station
        self._settings = verdict_settings(false_accept, name, product, station, model_only)

    def conclude(self, evidence: Evidence, occasion: Occasion) -> Concluded:
        verdicts: list[TagVerdict] = []
        unmet, named_epc = occasion.unmet, None
        try:
            if not unmet:
                judge, named_epc = self._judge_for(occasion.request)
                verdicts = judge.judge(evidence)
        except Exception as error:
            unmet = _as_unmet(error, line.FAULT)
        try:
            with self._store.transaction():
                try:
                    if not unmet:
                        epcs = [one.details["epc"] for one in verdicts]
                        occasion.check(self._store, epcs, named_epc)
                except Unmet as error:
                    unmet = error
                verdicts = self._final(verdicts, occasion, unmet)
                self._store.log(verdicts, occasion.lot, self._settings_for(occasion))
        except Exception as error:  # a verdict that is not on record is none
            verdicts = self._final([], occasion, unmet := _as_unmet(error, line.FAULT))
        return [dict(verdict.record()) for verdict in verdicts], unmet

    def _judge_for(self, request: LineRequest | None) -> tuple[Verifier, str | None]:
        """Also the EPC of the tag that the request names."""
        if not (request and request.name):
            return self.verifier, None
        if not (named := self._store.tags(name=request.name)):
            raise Unmet(line.OTHER_TAG, f"no tag named {request.name!r} is enrolled")
        epc = named[0].epc
        # The usual verifier has the population fitted, and by this EPC can find no other tag.
        if self._settings["claim"] == "epc" and len(self._store.tags(2, epc=epc)) == 1:
            return self.verifier, epc
        return Verifier(self._store, self._false_accept, request.name, None, self._station), epc

    def _settings_for(self, occasion: Occasion) -> Record:
        settings = {**self._settings, **occasion.settings}
        if request := occasion.request:
            settings |= {"claim": "name", "claimed": request.name} if request.name else {}
            settings |= {"expected_epc": request.epc, "expected_tags": request.tags}
        return settings

    def _final(
        self, verdicts: list[TagVerdict], occasion: Occasion, unmet: Unmet | None
    ) -> list[TagVerdict]:
        """With anything unmet, no tag passes, but one that failed keeps its own reason."""

        def fault(epc: str | None, tid: str | None = None) -> TagVerdict:
            return self.verifier.stamped(because("fault", cause=unmet), epc, tid or "")

        if unmet:
            verdicts = [
                fault(one.details["epc"], one.details["tid"]) if one.passed else one
                for one in verdicts
            ] or [fault(occasion.epc)]
        return [verdict.about(**occasion.keys(unmet)) for verdict in verdicts]


class Enrolling:
    """The arguments are `enrol`'s."""

    _NOT_DONE = "not enrolled"

    def __init__(
        self,
        store: Store,
        name: str | None = None,
        product: str | None = None,
        station: str | None = None,
        replaces: bool = False,
    ) -> None:
        self._store, self._name, self._product = store, name, product
        self._station, self._replaces = station, replaces

    def conclude(self, evidence: Evidence, occasion: Occasion) -> Concluded:
        try:
            if occasion.unmet:
                raise occasion.unmet
            return [one | occasion.keys(None) for one in self._learn(evidence, occasion)], None
        except Exception as error:
            unmet = _as_unmet(error, line.REFUSED)
            refusal = {"epc": occasion.epc, "refused": True, "status": f"{self._NOT_DONE}: {unmet}"}
            return [occasion.keys(unmet) | refusal], unmet

    def _learn(self, evidence: Evidence, occasion: Occasion) -> list[Record]:
        name = (occasion.request and occasion.request.name) or self._name
        epcs = [sighting.epc for sighting in evidence.sightings()]
        with self._store.transaction():
            occasion.check(self._store, epcs)
            records = enrol(
                self._store,
                [(_SOURCE, evidence)],
                name,
                self._product,
                self._station,
                self._replaces,
                occasion.lot,
            )
            occasion.check(self._store, epcs)  # for the time that has passed
        return [dict(record) for record in records]


class CalibratingInTurn(Enrolling):
    """Stores a calibration each time that `tags` tags have been used."""

    _NOT_DONE = "not used"

    def __init__(self, store: Store, station: str | None, tags: int) -> None:
        super().__init__(store, station=station)
        self._calibrating, self._tags = Calibrating(store, station), tags

    def _learn(self, evidence: Evidence, occasion: Occasion) -> list[Record]:
        if occasion.request:
            raise InputError("a calibration takes no requests from a line")
        records: list[Record] = [dict(one) for one in self._calibrating.add(_SOURCE, evidence)]
        if self._calibrating.tags >= self._tags:
            records[-1]["calibrations"] = self._calibrating.finish(occasion.lot)
            self._calibrating = Calibrating(self._store, self._station)
        return records
