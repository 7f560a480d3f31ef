from typing import Any

from rfprint.blocks.messages import MessageBlock, result_pdu, unpack
from rfprint.errors import InputError
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import MOST_EPCS, Evidence, Link
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier
from rfprint.verdict import INCONCLUSIVE, Verdict


class verifier(MessageBlock):
    """Gathers one placement's reads, then judges them or enrols them. A placement ends when risk
    control says so; without it, after `period_s` (when verifying) or at the end of the stream. Each
    result leaves on `out` as a PDU whose payload is a JSON object. It includes any TID that the
    reader's `reads` port gave to `tids`."""

    def __init__(
        self,
        store: str,
        false_accept: float = 0.01,
        enroll: bool = False,
        name: str | None = None,
        product: str | None = None,
        period_s: float = 1.0,
    ) -> None:
        self._store = Store(store, create=enroll)
        self._name, self._product, self._period_s = name or None, product or None, period_s
        self._verifier = (
            None if enroll else Verifier(self._store, false_accept, self._name, self._product)
        )
        super().__init__({"in": self._take, "tids": self._note_tid}, ["out"])
        self._concluded = False
        self._begin()

    def close(self) -> None:
        self._store.close()

    def _begin(self) -> None:
        self._evidence = Evidence(keep_samples=self._verifier is None)
        self._first_s: float | None = None
        self._tids: dict[str, str] = {}

    def _note_tid(self, message: Any) -> None:
        read = unpack(message)
        if read["tid"] and len(self._tids) < MOST_EPCS:
            self._tids[read["epc"]] = read["tid"]

    def _take(self, message: Any) -> None:
        read = unpack(message)
        if read["type"] == "end":
            self._conclude(read)
            return
        self._evidence.add(read)
        if read["type"] != "epc":
            return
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

    def _conclude(self, outcome: dict[str, Any]) -> None:
        evidence, tids, self._concluded = self._evidence, self._tids, True
        self._begin()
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
                records = [
                    record | details
                    for record in enrol(
                        self._store, [("the station", evidence)], self._name, self._product
                    )
                ]
            except InputError as error:
                records = [
                    details | {"epc": epc, "refused": True, "status": f"not enrolled: {error}"}
                ]
        for record in records:
            if record["epc"] in tids:
                record["tid"] = tids[record["epc"]]
            self.send(
                "out", result_pdu(record, epc=record["epc"], inspection=outcome.get("inspection"))
            )

    def _judge(
        self,
        judge: Verifier,
        evidence: Evidence,
        problem: str | None,
        epc: str | None,
        details: dict[str, Any],
    ) -> list[dict[str, Any]]:
        try:
            verdicts = (
                [Verdict(INCONCLUSIVE, problem, details={"epc": epc})]
                if problem
                else judge.judge(evidence)
            )
            verdicts = [verdict.about(**details) for verdict in verdicts]
            self._store.log(verdicts)
        except InputError as error:  # the store failed, and a verdict that is not on record is none
            verdicts = [Verdict(INCONCLUSIVE, str(error), details=details | {"epc": epc})]
        return [verdict.record() for verdict in verdicts]
