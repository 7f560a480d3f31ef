# SPDX-License-Identifier: GPL-3.0-or-later
"""A verdict on a tag, and its record."""

from typing import Literal, TypedDict, cast

from rfprint.tags.portrait import Portrait
from rfprint.verdict import Verdict

Outcome = Literal["pass", "fail", "not made"]


class Checks(TypedDict):
    tid: Outcome  # is it the enrolled serial number?
    silicon: Outcome  # does it behave like the design that its TID names?
    chip: Outcome  # are its analogue traits the enrolled chip's?


class DriftReport(TypedDict):
    trait: str
    by: float  # in the trait's unit
    tags: int  # how many of the last show it


class _Always(TypedDict):
    verdict: Literal["genuine", "same-model", "counterfeit", "inconclusive", "unknown"]
    reason: str  # for people
    code: str  # for programs; it stays the same from release to release
    score: float | None  # the log-likelihood ratio of the same chip over another of its model
    epc: str | None  # None if no tag was read
    tid: str | None
    tid_model: str | None
    checks: Checks
    time: str  # ISO 8601, in UTC
    station: str | None


class VerdictRecord(_Always, Portrait, total=False):
    """What `verify --json` prints for one tag."""

    recording: str | None
    name: str  # of the enrolled tag that it was judged against
    product: str
    lot: str | None
    reads: int
    snr_db: float  # Eb/N0
    clone_probability: float  # the share of its model's other chips that would come as close
    changes: list[str]  # of the station, since enrolment
    drift: DriftReport
    moves: int  # of the positioner
    distance_m: float | None


class TagVerdict(Verdict):
    """A `Verdict` whose record is a `VerdictRecord`."""

    @property
    def epc(self) -> str | None:
        return self.details["epc"]

    @property
    def code(self) -> str:
        return self.details["code"]

    @property
    def checks(self) -> Checks:
        return self.details["checks"]

    def record(self) -> VerdictRecord:  # type: ignore[override]
        """The evidence goes last, where a person or the log can pass over it."""
        record = super().record()
        evidence = {key: record.pop(key) for key in Portrait.__annotations__ if key in record}
        return cast(VerdictRecord, record | evidence)
