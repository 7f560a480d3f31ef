# SPDX-License-Identifier: GPL-3.0-or-later
"""Finding entries of the audit log that were edited or taken out."""

import hashlib
import re
from collections.abc import Iterator
from typing import TypedDict

from rfprint.errors import InputError
from rfprint.tags.audit import (
    HASHED_TEXT,
    LOST,
    NO_HASH,
    STORED_HASH,
    UNCHAINED,
    AuditedDatabase,
)

MOST_PROBLEMS = 100  # that are listed; a log that was rewritten has one for every entry
_PARTS = {"audit", "audit_for_filters", "audit_end"}
# An entry can be hidden from the filters with its bytes unchanged: by making a column a BLOB,
# which sorts after all text, or by leaving it out of their index.
_ROWS = f"""SELECT audit.id, {HASHED_TEXT}, {STORED_HASH},
    typeof(max(audit.at, audit.event, audit.verdict, audit.lot)) = 'text' AND copy.id IS NOT NULL,
    CASE WHEN audit.context GLOB '{UNCHAINED}*' THEN CAST(audit.context AS BLOB) END
    FROM audit NOT INDEXED
    LEFT JOIN audit AS copy INDEXED BY audit_for_filters USING (id, at, event, verdict, lot)"""


class AuditProblem(TypedDict):
    entry: int | None  # the first that it concerns, if that can be told
    code: str  # "edited", "missing", "relinked", "end", "kept" or "layout"
    reason: str  # in words


class AuditCheck(TypedDict):
    intact: bool  # nothing was found
    entries: int  # how many the log holds
    last_entry: int  # the newest one's number; 0 if there is none
    hash: str | None  # of that entry, in hex, to keep elsewhere; None unless the log is intact
    chained_at_upgrade: int  # how many entries had no hash until the store was upgraded
    kept_entry: int | None  # the number of the entry that has the kept hash
    problems: list[AuditProblem]  # the first MOST_PROBLEMS
    more_problems: int  # how many are not listed


def _problem(entry: int | None, code: str, reason: str) -> AuditProblem:
    return {"entry": entry, "code": code, "reason": reason}


def _missing(first: int, last: int, when: str = "") -> AuditProblem:
    which = f"entry {first} was" if first == last else f"entries {first} to {last} were"
    return _problem(first, "missing", f"{which} taken out{when}")


def check_audit(store: AuditedDatabase, kept: str | None = None) -> AuditCheck:
    """Follows a store's chain from its first entry to its last, in flat memory, while others may
    write. `kept` is the `hash` of an earlier check, as 64 hex digits. Only with it can a log be
    told from one whose hashes were all worked out afresh."""
    if kept is not None:
        kept = "".join(kept.split()).lower()
        if not re.fullmatch("[0-9a-f]{64}", kept):
            raise InputError(f"a kept hash has 64 hex digits, unlike {kept[:70]!r}")
    found: AuditCheck = {
        "intact": True,
        "entries": 0,
        "last_entry": 0,
        "hash": None,
        "chained_at_upgrade": 0,
        "kept_entry": 0 if kept == NO_HASH else None,
        "problems": [],
        "more_problems": 0,
    }
    for problem in _problems(store, (kept or "").encode(), found):
        if len(found["problems"]) < MOST_PROBLEMS:
            found["problems"].append(problem)
        else:
            found["more_problems"] += 1
    if found["problems"]:
        found["intact"], found["hash"] = False, None
    return found


def _problems(store: AuditedDatabase, kept: bytes, found: AuditCheck) -> Iterator[AuditProblem]:
    """Fills in `found` as it goes."""
    if gone := _PARTS - store.tables_and_indexes():
        yield _problem(None, "layout", f"the store has lost {' and '.join(sorted(gone))}")
        return
    last, end = store.audit_end()
    before, previous, was_edited = 0, NO_HASH.encode(), False
    for number, text, stored, is_listed, older in store.paged(_ROWS, last=last):
        is_edited = not is_listed or hashlib.sha256(text).hexdigest().encode() != stored
        if not text.startswith(previous):
            if number > before + 1:
                yield _missing(before + 1, number - 1)
            elif not (is_edited or was_edited):
                yield _broken_link(before, number, text)
        if is_edited:
            yield _problem(number, "edited", f"entry {number} was edited")
        elif older:
            found["chained_at_upgrade"] += 1
            yield from _older_flaws(number, older)
        if stored == kept:
            found["kept_entry"] = number
        found["entries"] += 1
        before, previous, was_edited = number, stored, is_edited
    found["last_entry"], found["hash"] = before, previous.decode(errors="replace")
    if end is None:
        yield _problem(before + 1, "end", "the mark of the log's end is gone; it may be cut short")
    elif end[0] > before:
        yield _missing(before + 1, end[0])
    elif end[0] < before:
        yield _problem(end[0] + 1, "end", f"the entries after {end[0]} were not added by rfprint")
    elif end[1] != found["hash"] and not was_edited:
        yield _problem(before, "relinked", f"entry {before} was rewritten, and its hash with it")
    if kept and found["kept_entry"] is None:
        reason = "no entry has the kept hash: the log was cut short or rewritten, or is another's"
        yield _problem(None, "kept", reason)


def _broken_link(before: int, number: int, text: bytes) -> AuditProblem:
    if text.startswith(LOST.encode()):
        reason = f"the log's end had been tampered with when entry {number} was added"
        return _problem(number, "end", reason)
    entry = before or number
    reason = f"entry {entry} was rewritten, and its hash with it: the chain breaks at {number}"
    return _problem(entry, "relinked", reason)


def _older_flaws(number: int, context: bytes) -> Iterator[AuditProblem]:
    when = " before the store was upgraded"
    if gap := re.search(rb'"missing_before": (\d{1,18})', context):
        yield _missing(number - int(gap[1]), number - 1, when)
    if b'"damaged"' in context:
        yield _problem(number, "edited", f"entry {number} was edited or damaged{when}")
