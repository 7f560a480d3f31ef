# SPDX-License-Identifier: GPL-3.0-or-later
from collections import deque
from contextlib import suppress
from typing import Any

from rfprint.blocks.messages import MessageBlock, result_pdu, unpack
from rfprint.errors import InputError
from rfprint.tags.audit import check_lot, verdict_settings
from rfprint.tags.calibrating import Calibrating
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import MOST_EPCS, Evidence
from rfprint.tags.placement import Link
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier
from rfprint.tags.verifier.calibration import FEWEST_CALIBRATING_TAGS
from rfprint.tags.verifier.knowledge import check_names
from rfprint.tags.verifier.wording import because

Record = dict[str, Any]
_SOURCE = "the station"
_SAME_READ_S = 1e-4  # the reader and the receiver time one reply within this of each other


class verifier(MessageBlock):
    """Gathers one placement's reads, then judges them, enrols them, or with `calibrate` uses that
    many tags for a calibration of `station`. A placement ends when risk control says so; without
    it, after `period_s` (when verifying) or at the end of the stream. Each result leaves on `out`
    as a PDU whose payload is a JSON object. `tids` takes the reader's `reads`, for their TIDs."""

    def __init__(
        self,
        store: str,
        false_accept: float = 0.01,
        enroll: bool = False,
        name: str | None = None,
        product: str | None = None,
        period_s: float = 1.0,
        station: str | None = None,
        calibrate: int = 0,
        keep_samples: bool = False,
        model_only: bool = False,
        replaces: bool = False,
        lot: str | None = None,
    ) -> None:
        if enroll and calibrate:
            raise InputError("a verifier enrols or calibrates, not both")
        if 0 < calibrate < FEWEST_CALIBRATING_TAGS:
            raise InputError(f"a calibration takes at least {FEWEST_CALIBRATING_TAGS} tags")
        self._name, self._product, self._station = name or None, product or None, station or None
        check_names(self._station)
        self.set_lot(lot)
        self._settings = verdict_settings(
            false_accept, self._name, self._product, self._station, model_only
        )
        self._store = Store(store, create=enroll)
        self._period_s, self._keep_samples = period_s, keep_samples and enroll
        self._calibrating = Calibrating(self._store, self._station) if calibrate else None
        self._calibrating_tags, self._verifier = calibrate, None
        if not (enroll or calibrate):
            self._verifier = Verifier(
                self._store,
                false_accept,
                self._name,
                self._product,
                self._station,
                watch=True,
                model_only=model_only,
            )
        super().__init__({"in": self._take, "tids": self._note_tid}, ["out"])
        self._concluded, self._replaces = False, replaces
        self._tids: deque[tuple[float, str, str]] = deque(maxlen=MOST_EPCS)
        self._begin()

    def set_lot(self, lot: str | None) -> None:
        """For the results from now on."""
        check_lot(lot)
        self._lot = lot or None

    def close(self) -> None:
        self._store.close()

    def needs_few_reads(self, epc: str) -> bool:
        """For risk control, which may ask from its own thread."""
        with self.lock, suppress(InputError):  # the verdict will say what is wrong with the store
            return bool(self._verifier and self._verifier.needs_few_reads(epc))
        return False

    def _begin(self) -> None:
        self._evidence = Evidence(keep_samples=self._keep_samples)
        self._first_s: float | None = None
        self._last_s = 0.0

    def _note_tid(self, message: Any) -> None:
        read = unpack(message)
        if tid := read["tid"]:  # anything but hex is refused here, and not with the verdict
            self._tids.append((float(read["time_s"]), read["epc"], f"{int(tid, 16):0{len(tid)}X}"))

    def _take(self, message: Any) -> None:
        read = unpack(message)
        if read["type"] == "end":
            self._conclude(read)
            return
        self._evidence.add(read)
        if read["type"] != "epc":
            return
        self._last_s = read["time_s"]
        if self._first_s is None:
            self._first_s = read["time_s"]
            if self._verifier:
                self._verifier.prepare(read["epc"], Link.of(read))
        if (
            self._verifier
            and "inspection" not in read
            and read["time_s"] - self._first_s > self._period_s
        ):
            self._conclude({})

    def end_of_stream(self) -> None:
        if self._first_s is not None or not self._concluded:
            self._conclude({})

    def _gathered(self) -> Evidence:
        """With only the TIDs read during the placement: an earlier one may be another tag's."""
        evidence, first_s, last_s = self._evidence, self._first_s, self._last_s
        self._begin()
        while first_s is not None and self._tids and self._tids[0][0] <= last_s + _SAME_READ_S:
            time_s, epc, tid = self._tids.popleft()
            if time_s >= first_s - _SAME_READ_S:
                evidence.add_tid(epc, tid)
        return evidence

    def _conclude(self, outcome: Record) -> None:
        evidence, self._concluded = self._gathered(), True
        evidence.failures["collision"] += outcome.get("collisions", 0)
        details = {
            "recording": None,
            "moves": outcome.get("moves", 0),
            "distance_m": outcome.get("distance_m"),
        }
        problem, epc = outcome.get("problem"), outcome.get("epc")
        if self._verifier:
            records = self._judge(self._verifier, evidence, problem, epc, details)
        else:
            try:
                if problem:
                    raise InputError(problem)
                records = [record | details for record in self._learn(evidence)]
            except InputError as error:
                status = f"not {'used' if self._calibrating else 'enrolled'}: {error}"
                records = [details | {"epc": epc, "refused": True, "status": status}]
        for record in records:
            self.send(
                "out", result_pdu(record, epc=record["epc"], inspection=outcome.get("inspection"))
            )

    def _learn(self, evidence: Evidence) -> list[Record]:
        if self._calibrating is None:
            placements = [(_SOURCE, evidence)]
            return enrol(
                self._store,
                placements,
                self._name,
                self._product,
                self._station,
                self._replaces,
                self._lot,
            )
        records = self._calibrating.add(_SOURCE, evidence)
        if self._calibrating.tags >= self._calibrating_tags:
            records[-1]["calibrations"] = self._calibrating.finish(self._lot)
            self._calibrating = Calibrating(self._store, self._station)
        return records

    def _judge(
        self,
        judge: Verifier,
        evidence: Evidence,
        problem: str | None,
        epc: str | None,
        details: Record,
    ) -> list[Record]:
        def fault(cause: object) -> list[Any]:
            return [judge.stamped(because("fault", cause=cause), epc)]

        try:
            verdicts = fault(problem) if problem else judge.judge(evidence)
            verdicts = [verdict.about(**details) for verdict in verdicts]
            self._store.log(verdicts, self._lot, self._settings)
        except InputError as error:  # the store failed, and a verdict that is not on record is none
            verdicts = [verdict.about(**details) for verdict in fault(error)]
        return [verdict.record() for verdict in verdicts]
