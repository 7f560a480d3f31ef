# SPDX-License-Identifier: GPL-3.0-or-later
"""What a production line asks of a station, and what it is told. docs/zmq.md is the manual."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from rfprint.errors import InputError
from rfprint.tags.naming import LONGEST_NAME, is_name
from rfprint.verdict import COUNTERFEIT, GENUINE, INCONCLUSIVE, PASSES, SAME_MODEL, UNKNOWN

VERSION = 1
DEFAULT_ADDRESS = "tcp://127.0.0.1:5594"  # the next after the positioner's and the car park's
DEFAULT_TIMEOUT_S = 30.0  # enough for a tray of 15 tags, or a search with a brisk rail
TIMEOUTS_S = 0.1, 3600.0  # nothing can be read in less; more is milliseconds by mistake
MOST_TAGS = 1000  # the reader's highest Q gives as many slots

# The outcomes. Only DONE can pass.
DONE, NO_TAG, TOO_FEW_TAGS, SEVERAL_TAGS, OTHER_TAG = (
    "done", "no-tag", "too-few-tags", "several-tags", "other-tag",
)  # fmt: skip
REFUSED, TIMEOUT, FAULT, BUSY, BAD_REQUEST, STOPPING, READY = (
    "refused", "timeout", "fault", "busy", "bad-request", "stopping", "ready",
)  # fmt: skip
OUT_OF_TIME = "there was no result within the time limit"
_WORST_FIRST = (COUNTERFEIT, UNKNOWN, INCONCLUSIVE, SAME_MODEL, GENUINE)

RequestId = str | int | None


class Unmet(InputError):
    """Why a request cannot end as DONE."""

    def __init__(self, outcome: str, reason: str, request_id: RequestId = None) -> None:
        super().__init__(reason)
        self.outcome, self.request_id = outcome, request_id


def hex_digits(text: str) -> str | None:
    """As people copy them: in either case, after 0x, or in groups. None if they are not hex."""
    digits = re.sub(r"^0x|[\s:_-]", "", text.strip().lower())
    return digits.upper() if re.fullmatch("[0-9a-f]+", digits) else None


@dataclass(frozen=True)
class LineRequest:
    id: RequestId = None
    op: str = "inspect"
    epc: str | None = None
    name: str | None = None
    lot: str | None = None
    tags: int = 1
    timeout_s: float = DEFAULT_TIMEOUT_S

    @classmethod
    def parse(cls, message: bytes) -> "LineRequest":
        """Raises `Unmet` for a bad one."""
        try:
            given = json.loads(message)
        except (ValueError, RecursionError) as error:
            raise Unmet(BAD_REQUEST, f"the request is not JSON: {error}") from error
        if not isinstance(given, dict):
            raise Unmet(BAD_REQUEST, "a request is a JSON object")
        request_id = given.get("id")
        if not (request_id is None or type(request_id) is int or is_name(request_id)):
            raise Unmet(BAD_REQUEST, f"id is a whole number, or up to {LONGEST_NAME} characters")
        if problem := _problem(given):
            raise Unmet(BAD_REQUEST, problem, request_id)
        known = {key: value for key, value in given.items() if value is not None}
        del known["version"]
        for key, tidied in (("epc", hex_digits), ("lot", str.strip)):
            if key in known:
                known[key] = tidied(known[key])
        return cls(**known)

    def check_tags(self, epcs: Sequence[str], named_epc: str | None = None) -> None:
        """Raises `Unmet` unless these are the tags that it expects."""
        if not epcs:
            raise Unmet(NO_TAG, "no tag was read, other than any reference tag")
        if len(epcs) != self.tags:
            outcome = SEVERAL_TAGS if len(epcs) > self.tags else TOO_FEW_TAGS
            raise Unmet(outcome, f"tags read: {len(epcs)}; expected: {self.tags}")
        for expected in filter(None, (self.epc, named_epc)):
            if epcs[0] != expected:
                raise Unmet(OTHER_TAG, f"its EPC is {epcs[0]}, not the expected {expected}")


def _problem(given: dict[str, Any]) -> str | None:
    if type(given.get("version")) is not int or given["version"] != VERSION:
        return f'this station speaks version {VERSION}; send "version": {VERSION}'
    # A misspelt "epc" that was passed over would let any enrolled tag pass.
    keys = [field.name for field in fields(LineRequest)]
    if unknown := sorted(given.keys() - {"version", *keys}):
        return f"{unknown[0][:40]!r} is not among the keys {', '.join(keys)}"
    asked = vars(LineRequest()) | {key: value for key, value in given.items() if value is not None}
    if asked["op"] not in ("inspect", "status"):
        return 'op is "inspect" or "status"'
    for key in ("epc", "name", "lot"):
        # An empty EPC is a barcode that was not read, and not leave to pass any tag.
        if asked[key] is not None and not (is_name(asked[key]) and asked[key].strip()):
            return f"{key} is text of 1 to {LONGEST_NAME} printable characters, or null"
    if asked["epc"] and not hex_digits(asked["epc"]):
        return "epc is hex digits"
    if type(asked["tags"]) is not int or not 1 <= asked["tags"] <= MOST_TAGS:
        return f"tags is a whole number from 1 to {MOST_TAGS}"
    if asked["tags"] > 1 and (asked["epc"] or asked["name"]):
        return "epc and name are for one tag at a time"
    shortest, longest = TIMEOUTS_S
    if (
        type(asked["timeout_s"]) not in (int, float)
        or not shortest <= asked["timeout_s"] <= longest
    ):
        return f"timeout_s is a number of seconds from {shortest:g} to {longest:g}"
    return None


class LineAnswer(TypedDict):
    version: int
    id: RequestId  # the request's
    passed: bool  # the one key that a line has to act on
    outcome: str  # "done", or why not
    verdict: str | None  # the worst tag's; "inconclusive" unless done; None for an enrolment
    code: str | None  # that tag's reason, for programs; None unless done
    reason: str  # in words
    epc: str | None  # of that tag, or of the only one read
    results: list[dict[str, Any]]  # each tag's whole record


def answer(
    request_id: RequestId, outcome: str, reason: str = "", results: Sequence[dict[str, Any]] = ()
) -> LineAnswer:
    made: LineAnswer = {
        "version": VERSION,
        "id": request_id,
        "passed": False,
        "outcome": outcome,
        "verdict": INCONCLUSIVE,
        "code": None,
        "reason": reason,
        "epc": results[0]["epc"] if len(results) == 1 else None,
        "results": list(results),
    }
    if outcome != DONE:
        return made
    if "verdict" in results[0]:
        worst = min(results, key=lambda one: _WORST_FIRST.index(one["verdict"]))
        made["passed"], made["verdict"] = worst["verdict"] in PASSES, worst["verdict"]
        made["code"], made["reason"] = worst["code"], worst["reason"]
    else:
        worst = min(results, key=lambda one: one["placements"])
        made["passed"], made["verdict"] = worst["placements"] > 0, None
        made["reason"] = worst["status"]
    made["epc"] = worst["epc"]
    return made
