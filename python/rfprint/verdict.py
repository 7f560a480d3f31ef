"""The one verdict type that every job gives."""

from dataclasses import dataclass, field
from typing import Any

GENUINE = "genuine"
COUNTERFEIT = "counterfeit"
INCONCLUSIVE = "inconclusive"
UNKNOWN = "unknown"


@dataclass(frozen=True)
class Verdict:
    verdict: str
    reason: str
    score: float | None = None  # higher is more like the enrolled radio
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def genuine(self) -> bool:
        return self.verdict == GENUINE

    def about(self, **details: Any) -> "Verdict":
        return Verdict(
            self.verdict, self.reason, self.score, {**details, **self.details, **details}
        )

    def record(self) -> dict[str, Any]:
        score = None if self.score is None else round(self.score, 3)
        return {**self.details, "verdict": self.verdict, "score": score, "reason": self.reason}
