# SPDX-License-Identifier: GPL-3.0-or-later
import json
import math
from collections import deque
from contextlib import suppress
from typing import Any, cast

from rfprint.blocks.messages import MessageBlock, pdu, result_pdu, unpack
from rfprint.errors import InputError
from rfprint.tags import line_protocol as line
from rfprint.tags.attending import CalibratingInTurn, Enrolling, Judging, Occasion
from rfprint.tags.audit import check_lot
from rfprint.tags.decode import Read
from rfprint.tags.evidence import MOST_EPCS, Evidence
from rfprint.tags.placement import Link
from rfprint.tags.store import Store
from rfprint.tags.verifier.calibration import FEWEST_CALIBRATING_TAGS
from rfprint.tags.verifier.knowledge import check_names

Record = dict[str, Any]
_SAME_READ_S = 1e-4  # the reader and the receiver time one reply within this of each other


class verifier(MessageBlock):
    """Gathers one placement's reads, then judges them, enrols them, or with `calibrate` uses that
    many tags for a calibration of `station`. A placement ends when risk control says so; without
    it, after `period_s` (when verifying) or at the end of the stream. Each result leaves on `out`
    as a PDU whose payload is a JSON object. `tids` takes the reader's `reads`, for their TIDs.
    For a line trigger, `answer` has all the results of a request in one PDU. `lot` goes into the
    audit log, unless a request gives its own."""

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
        name, product, station = name or None, product or None, station or None
        check_names(name, product, station)
        self.set_lot(lot)
        self._store = Store(store, create=enroll)
        self._period_s, self._keep_samples = period_s, keep_samples and enroll
        self._work: Enrolling | Judging
        if enroll:
            self._work = Enrolling(self._store, name, product, station, replaces)
        elif calibrate:
            self._work = CalibratingInTurn(self._store, station, calibrate)
        else:
            self._work = Judging(self._store, false_accept, name, product, station, model_only)
        self._verifier = self._work.verifier if isinstance(self._work, Judging) else None
        super().__init__({"in": self._take, "tids": self._note_tid}, ["out", "answer"])
        self._concluded = False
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
        fields = unpack(message)
        if fields["type"] == "end":
            self._conclude(fields)
            return
        read = cast(Read, fields)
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

    def _occasion(self, end: Record) -> Occasion:
        details = {"moves": end.get("moves", 0), "distance_m": end.get("distance_m")}
        problem, request = end.get("problem"), None
        if "ticket" in end:
            request = line.LineRequest(**json.loads(end["baseband"].tobytes()))
        return Occasion(
            {"recording": None} | details,
            (request and request.lot) or self._lot,
            line.Unmet(end.get("outcome", line.FAULT), problem) if problem else None,
            end.get("epc"),
            {"threshold_db": end["threshold_db"]} if "threshold_db" in end else {},
            request,
            end.get("until_s", math.inf),
        )

    def _conclude(self, end: Record) -> None:
        evidence, self._concluded = self._gathered(), True
        evidence.failures["collision"] += end.get("collisions", 0)
        records, unmet = self._work.conclude(evidence, self._occasion(end))
        for record in records:
            self.send(
                "out", result_pdu(record, epc=record["epc"], inspection=end.get("inspection"))
            )
        if "ticket" in end:
            outcome, reason = (unmet.outcome, str(unmet)) if unmet else (line.DONE, "")
            result = {"outcome": outcome, "reason": reason, "results": records}
            self.send("answer", pdu({"ticket": end["ticket"]}, json.dumps(result).encode()))
