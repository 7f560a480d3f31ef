# SPDX-License-Identifier: GPL-3.0-or-later
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv

TAIL = 0.025  # beyond each end of a 95 % interval


@dataclass(frozen=True)
class Rate:
    """A share of `trials` independent ones."""

    value: float
    trials: int

    @classmethod
    def of(cls, outcomes: Any, trials: int | None = None) -> "Rate":
        """Give `trials` where the outcomes are not all independent."""
        return cls(
            float(np.mean(outcomes)) if len(outcomes) else float("nan"), trials or len(outcomes)
        )

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's, at 95 %."""
        hits, misses = self.value * self.trials, (1 - self.value) * self.trials
        low = betaincinv(hits, misses + 1, TAIL) if hits > 0 else 0.0
        return float(low), float(betaincinv(hits + 1, misses, 1 - TAIL) if misses > 0 else 1.0)

    def record(self, key: str) -> dict[str, Any]:
        if not self.trials:
            return {key: None}
        return {
            key: round(self.value, 4),
            f"{key}_interval": [round(end, 4) for end in self.interval],
            f"{key}_trials": self.trials,
        }

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"{100 * self.value:.1f} % ({100 * low:.1f} to {100 * high:.1f})"
            if self.trials
            else "-"
        )


class Share(float):
    """A fraction that has no interval. It is shown in per cent, as rates are."""

    def record(self, key: str) -> dict[str, Any]:
        return {key: float(self)}

    def __str__(self) -> str:
        return f"{100 * self:.3g} %"


@dataclass(frozen=True)
class Estimate:
    """A measured quantity and its 95 % interval. Without `decimals`, it shows three figures."""

    value: float
    interval: tuple[float, float] | None
    decimals: int | None = None

    def record(self, key: str) -> dict[str, Any]:
        value, *ends = (float(f"{one:.4g}") for one in (self.value, *(self.interval or ())))
        return {key: value, f"{key}_interval": ends or None}

    def __str__(self) -> str:
        numbers, decimals = (self.value, *(self.interval or ())), self.decimals
        if decimals is None:
            decimals = max(0, 2 - int(np.floor(np.log10(max(map(abs, numbers)) or 100))))
        value, *ends = (f"{one:.{decimals}f}" for one in numbers)
        return f"{value} ({' to '.join(ends)})" if ends else value


def crowd_sizes(most: int, fewest: int) -> list[int]:
    """The numbers enrolled at which strangers are tried."""
    # Doubling up to the 8 that the manual advises, and then one crowd.
    return [size for size in sorted({1, 2, 4, 8, 20, most}) if fewest <= size <= most]


def det_curve(genuine: np.ndarray, impostor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False-accept and false-reject rates at every threshold, from the strictest down."""
    thresholds = np.r_[np.inf, np.unique(np.r_[genuine, impostor])[::-1]]
    thresholds = thresholds[thresholds > -np.inf]

    def passed(scores: np.ndarray) -> np.ndarray:
        return 1 - np.searchsorted(np.sort(scores), thresholds) / len(scores)

    return passed(impostor), 1 - passed(genuine)


def rejected_at(genuine: np.ndarray, impostor: np.ndarray, false_accept: float) -> Rate:
    """With the threshold chosen in hindsight, on these very scores."""
    accepts, rejects = det_curve(genuine, impostor)
    return Rate(float(rejects[accepts <= false_accept + 1e-12].min()), len(genuine))
