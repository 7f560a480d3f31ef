# SPDX-License-Identifier: GPL-3.0-or-later
"""The one verdict type that every job gives."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

GENUINE = "genuine"
COUNTERFEIT = "counterfeit"
INCONCLUSIVE = "inconclusive"
UNKNOWN = "unknown"
SAME_MODEL = "same-model"  # from a check of the chip's type alone

# How each of the checks behind a verdict came out.
PASSES = (GENUINE, SAME_MODEL)
PASS, FAIL, NOT_MADE = "pass", "fail", "not made"
Kind = TypeVar("Kind", bound="Verdict")


@dataclass(frozen=True)
class Verdict:
    """One of the five words above, with its `reason` for people. `record` gives all of it as
    `--json` prints it."""

    verdict: str
    reason: str
    score: float | None = None  # higher is more like the enrolled radio
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def genuine(self) -> bool:
        return self.verdict == GENUINE

    @property
    def passed(self) -> bool:
        """Whether the claim holds, be it of one radio or of its model."""
        return self.verdict in PASSES

    def about(self: Kind, **details: Any) -> Kind:
        """The same verdict with more keys in its record."""
        return type(self)(
            self.verdict, self.reason, self.score, {**details, **self.details, **details}
        )

    def record(self) -> dict[str, Any]:
        score = None if self.score is None else round(self.score, 3)
        return {**self.details, "verdict": self.verdict, "score": score, "reason": self.reason}
