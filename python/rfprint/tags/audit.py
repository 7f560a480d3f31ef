# SPDX-License-Identifier: GPL-3.0-or-later
"""The audit log: every verdict, and every change to what verdicts rest on, in one hash chain.
docs/audit.md gives the recipe, which stored logs depend on."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cache
from typing import Any, TypedDict

from rfprint.database import Database, now
from rfprint.errors import InputError
from rfprint.tags.naming import LONGEST_NAME, is_name
from rfprint.verdict import Verdict

EVENTS = (
    "verdict", "enrolment", "removal", "tag", "calibration", "setting", "remeasurement", "upgrade",
)  # fmt: skip
NO_HASH = "0" * 64  # what the first entry follows
LOST = "lost"  # what an entry follows if the mark of the log's end was gone
PAGE = 500  # entries read at once: about a megabyte, and no writer waits longer than that takes

# The index is a slim copy of what can be filtered, so that a filter reads a fiftieth of the log.
AUDIT_SCHEMA = f"""
CREATE TABLE audit (id INTEGER PRIMARY KEY, at TEXT NOT NULL, event TEXT NOT NULL,
    verdict TEXT NOT NULL, lot TEXT NOT NULL, previous TEXT NOT NULL, hash TEXT NOT NULL,
    context TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX audit_for_filters ON audit (id, at, event, verdict, lot);
CREATE TABLE audit_end (entry INTEGER NOT NULL, hash TEXT NOT NULL);
INSERT INTO audit_end VALUES (0, '{NO_HASH}')
"""
_HASHED = ("previous", "id", "at", "event", "verdict", "lot", "context", "record")
# As bytes, since an edited entry need not be text any more.
HASHED_TEXT = "ifnull(CAST({} || x'0A' AS BLOB), x'')".format(
    " || x'0A' || ".join(f"audit.{column}" for column in _HASHED)
)
STORED_HASH = "ifnull(CAST(audit.hash AS BLOB), x'')"
UNCHAINED = '{"chained_at_upgrade": true'  # how the context of an older release's entry starts
# Nine tenths of a tag's verdict start so, after its reason. In text, the quotes would be escaped.
_EVIDENCE = ', "traits": {"clock_ppm": {"unit": '
_NO_VERDICT = {"epc": None, "verdict": None, "score": None}

Json = Mapping[str, Any]


class _EveryEntry(TypedDict):
    entry: int  # its number, from 1
    at: str  # when it was logged, in UTC as ISO 8601
    event: str  # one of EVENTS
    epc: str | None
    verdict: str | None  # None unless the event is "verdict"
    score: float | None
    reason: str  # the verdict's, or what was changed, in words
    lot: str | None
    chained_at_upgrade: bool  # an older release logged it, and it had no hash until the upgrade
    release: str | None  # of rfprint; None for those older entries
    settings: dict[str, Any] | None  # under which it was done
    intact: bool  # whether it matches its own hash; `check_audit` also finds missing entries
    previous: str  # the hash of the entry before, in hex
    hash: str  # SHA-256, in hex


class AuditEntry(_EveryEntry, total=False):
    """A verdict's entry also has every other key of the verdict's own record."""

    name: str  # of the tag
    tid: str | None  # in hex
    product: str | None
    station: str | None
    recording: str | None
    code: str  # a verdict's reason, for programs
    checks: dict[str, str]  # how each of a verdict's three checks came out
    reference: bool  # whether the tag is now a reference tag
    placement: int  # an enrolment's number, as `Store.placements` gives it
    counted: bool  # whether verdicts use that placement
    digest: str  # that placement's SHA-256, in hex
    placements: int  # how many were removed, or measured again
    tags: int  # how many a calibration used
    correction: dict[str, Any]  # that calibration's map, as the store holds it
    key: str  # of a setting
    value: Any  # what that setting became


class VerdictSettings(TypedDict):
    false_accept: float  # the share of same-model clones that may pass
    claim: str  # what the tag was checked against: "epc", "name", "product" or "model"
    claimed: str | None  # that name or product
    station: str | None


def verdict_settings(
    false_accept: float,
    name: str | None = None,
    product: str | None = None,
    station: str | None = None,
    model_only: bool = False,
) -> VerdictSettings:
    """What `Store.log` should record of a `Verifier` that was made with these arguments."""
    claim = "model" if model_only else "product" if product else "name" if name else "epc"
    claimed = None if model_only else product or name
    return {"false_accept": false_accept, "claim": claim, "claimed": claimed, "station": station}


def check_lot(lot: str | None) -> None:
    if lot and not is_name(lot):
        raise InputError(
            f"a lot has up to {LONGEST_NAME} printable characters, unlike {lot[:40]!r}"
        )


@dataclass(frozen=True)
class AuditFilter:
    """Entries must meet each condition that is given. Times with no zone are local."""

    since: datetime | None = None  # at this time or later
    before: datetime | None = None  # earlier than this
    events: Sequence[str] = ()  # any of these
    verdicts: Sequence[str] = ()  # any of these
    lots: Sequence[str] = ()  # any of these, in either case; "" stands for no lot

    def clause(self) -> tuple[str, list[str]]:
        """SQL that starts with AND, and the values for it."""
        clause, values = "", []
        for test, moment in (("at >= ?", self.since), ("at < ?", self.before)):
            if moment:
                clause += f" AND {test}"
                values.append(moment.astimezone(timezone.utc).isoformat())
        for column, given in (
            ("event", self.events),
            ("verdict", self.verdicts),
            ("lot COLLATE NOCASE", self.lots),
        ):
            if words := [given] if isinstance(given, str) else list(given):
                clause += f" AND {column} IN ({', '.join('?' * len(words))})"
                values += words
        return clause, values


EVERYTHING = AuditFilter()


@cache
def _release() -> str:
    from importlib.metadata import version  # slow to load, and only writers need it

    return version("rfprint")


def _context(settings: Json | None) -> str:
    return json.dumps({"chained_at_upgrade": False, "release": _release(), "settings": settings})


def _line(number: int, text: bytes, stored_hash: bytes, evidence: bool) -> str:
    """An entry as JSON. What matches its hash is as we wrote it, and is joined without parsing."""
    intact = hashlib.sha256(text).hexdigest().encode() == stored_hash
    fields = text.decode(errors="replace").split("\n", len(_HASHED) - 1)
    previous, _, at, event, _, lot, context, record = (fields + [""] * len(_HASHED))[: len(_HASHED)]
    digest = stored_hash.decode(errors="replace")
    if intact and not context.startswith(UNCHAINED):
        keys = record[1:-2]
        if not evidence and (head := keys.partition(_EVIDENCE)[0]).find('"reason": ') >= 0:
            keys = head
        return (
            f'{{"entry": {number}, "at": "{at}", "event": "{event}", {keys}, '
            f'"lot": {json.dumps(lot) if lot else "null"}, {context[1:-1]}, "intact": true, '
            f'"previous": "{previous}", "hash": "{digest}"}}'
        )
    known = {"chained_at_upgrade": False, "release": None, "settings": None} | _salvaged(context)
    return json.dumps(
        {"entry": number, "at": at, "event": event, **_NO_VERDICT, "reason": "unreadable"}
        | _salvaged(record)
        | known
        | {"entry": number, "lot": lot or None, "intact": intact and "damaged" not in known}
        | {"previous": previous, "hash": digest}
    )


def _salvaged(text: str) -> dict[str, Any]:
    try:
        return {**json.loads(text)}
    except (TypeError, ValueError, RecursionError):
        return {}


class AuditedDatabase(Database):
    """A database whose schema includes `AUDIT_SCHEMA`."""

    _gathered: dict[str, Any] | None = None  # the facts of the entry that `logged_as` is making

    def log(
        self, verdicts: Iterable[Verdict], lot: str | None = None, settings: Json | None = None
    ) -> None:
        """Adds an entry for each verdict, all of them or none. `lot` names the batch that the tags
        came in. `settings` says how they were judged; `verdict_settings` makes it."""
        records = (verdict.record() for verdict in verdicts)
        self._append("verdict", records, lot, settings)

    @contextmanager
    def logged_as(
        self, event: str, lot: str | None = None, settings: Json | None = None
    ) -> Iterator[None]:
        """A transaction whose changes make one entry, with this lot and these settings. Outside
        it, each change has an entry of its own. The last change gives the entry's `reason`."""
        check_lot(lot)
        with self.transaction():
            outer, self._gathered = self._gathered, {}
            try:
                yield
            finally:
                facts, self._gathered = self._gathered, outer
            if facts:
                self._append(event, [_NO_VERDICT | facts], lot, settings)

    def audit(
        self, wanted: AuditFilter = EVERYTHING, evidence: bool = True
    ) -> Iterator[AuditEntry]:
        """The entries that `wanted` lets through, oldest first. Memory stays flat, and others may
        write meanwhile. Without `evidence`, verdicts lack their traits, silicon, staircase and
        reply, and come several times as fast."""
        return map(self._json, self.audit_lines(wanted, evidence))

    def audit_entry(self, number: int) -> AuditEntry:
        """One entry, whole."""
        query = f"SELECT id, {HASHED_TEXT}, {STORED_HASH} FROM audit WHERE id = ?"
        if not (rows := self._rows(query, number)):
            raise InputError(f"the log has no entry {number}")
        return self._json(_line(rows[0][0], rows[0][1], rows[0][2], True))

    def audit_lines(self, wanted: AuditFilter = EVERYTHING, evidence: bool = True) -> Iterator[str]:
        """The same entries as lines of JSON, which is several times faster."""
        clause, values = wanted.clause()
        source = "audit INDEXED BY audit_for_filters" if clause else "audit"
        rows = self.paged(f"SELECT id, {HASHED_TEXT}, {STORED_HASH} FROM {source}", clause, values)
        return (_line(number, text, stored, evidence) for number, text, stored in rows)

    def paged(
        self, select: str, clause: str = "", values: Sequence[str] = (), last: int | None = None
    ) -> Iterator[Any]:
        """The rows of a query on `audit` that starts with their id, up to entry `last` or else
        today's last. No lock is held between pages."""
        if last is None:
            (last,) = self._rows("SELECT max(id) FROM audit")[0]
        (first,) = self._rows("SELECT min(id) FROM audit")[0]
        query = f"{select} WHERE audit.id BETWEEN ? AND ?{clause} ORDER BY audit.id LIMIT {PAGE}"
        while rows := self._rows(query, first, last, *values):
            yield from rows
            if len(rows) < PAGE or rows[-1][0] == last:
                return
            first = rows[-1][0] + 1

    def audit_end(self) -> tuple[int, tuple[int, str] | None]:
        """The last entry's number, and the number and hash that were marked as the end."""
        last, entry, digest = self._rows(
            "SELECT (SELECT ifnull(max(id), 0) FROM audit), CAST(entry AS INTEGER), "
            "CAST(hash AS BLOB) FROM (SELECT 1) LEFT JOIN audit_end"
        )[0]
        return last, None if None in (entry, digest) else (entry, digest.decode(errors="replace"))

    def _note(self, event: str, reason: str, **facts: Any) -> None:
        """Call it inside the transaction that makes the change."""
        assert self._db.in_transaction
        if self._gathered is not None:
            self._gathered |= {"reason": reason, **facts}
        elif not self.is_copy:  # whose hashes could not be found again
            self._append(event, [_NO_VERDICT | {"reason": reason, **facts}], None, None)

    def _append(
        self, event: str, records: Iterable[Json], lot: str | None, settings: Json | None
    ) -> None:
        check_lot(lot)
        context = _context(settings)
        with self.transaction():
            last, end = self.audit_end()
            # Going on from the mark, and not from the last row, keeps a cut showing for good.
            number, digest = end if end and end[0] >= last else (last, LOST)
            for record in records:
                number += 1
                text = json.dumps({key: record[key] for key in record if key != "lot"})
                verdict = record["verdict"] or ""
                digest = self._link(digest, number, now(), event, verdict, lot or "", context, text)
            self._mark_end(number, digest)

    def _link(self, *fields: str | int) -> str:
        """Stores an entry, given in the order of `_HASHED`, and returns its hash."""
        digest = hashlib.sha256("".join(f"{field}\n" for field in fields).encode()).hexdigest()
        marks = ", ?" * len(fields)
        self._rows(f"INSERT INTO audit (hash, {', '.join(_HASHED)}) VALUES (?{marks})",
                   digest, *fields)  # fmt: skip
        return digest

    def _mark_end(self, number: int, digest: str) -> None:
        self._rows("DELETE FROM audit_end")
        self._rows("INSERT INTO audit_end VALUES (?, ?)", number, digest)

    def _chain_older_entries(self, entries: Iterable[tuple[int, str, str, bool]]) -> int:
        """Each is a number, a time, a verdict's JSON, and whether those were found sound. What was
        already wrong with the log is written into the chain, or the upgrade would hide it."""
        count, last, digest = 0, 0, NO_HASH
        for number, at, record, is_sound in entries:
            context: dict[str, Any] = {"chained_at_upgrade": True, "release": None}
            context |= {"settings": None} | ({} if is_sound else {"damaged": True})
            context |= {"missing_before": number - last - 1} if number > last + 1 else {}
            verdict = str(_salvaged(record).get("verdict") or "") if is_sound else ""
            fields = at, "verdict", verdict, "", json.dumps(context), record
            count, last, digest = count + 1, number, self._link(digest, number, *fields)
        self._mark_end(last, digest)
        return count
