"""The default method. Validation inside the training rows weighs the experts, which both chooses
among them and calibrates the confidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfprint.learning import Split, softmax
from rfprint.locate.experts import Ellipsoids, Histograms, Kernels, Summary
from rfprint.locate.hopping import Fading, Phases, band_of
from rfprint.locate.patterns import Patterns
from rfprint.packing import packable

WIDTHS = (0.25, 0.5, 1.0)  # of the kernels, against the spread at a location
MOST_VALIDATED = 1_000_000  # rows times locations


def _experts(patterns: Patterns, labels: np.ndarray) -> dict[str, Any]:
    summary = Summary(patterns, labels)
    experts: dict[str, Any] = {
        "histograms": Histograms.fit(summary),
        "ellipsoids": Ellipsoids.fit(summary),
    }
    experts |= {f"kernels {width}": one for width, one in zip(WIDTHS, Kernels.fit(summary, WIDTHS))}
    if band := band_of(patterns):
        experts["fading"] = Fading.fit(summary, band)
        if patterns.phase is not None:
            experts["phases"] = Phases.fit(summary, band)
    return experts


def _weighed(scores: dict[str, np.ndarray], labels: np.ndarray) -> tuple[float, dict[str, float]]:
    """The weights under which the true locations are likeliest, and the loss that is left."""
    from scipy.optimize import minimize

    stack, rows = np.array(list(scores.values()), float), np.arange(len(labels))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        shares = softmax(np.tensordot(weights, stack, 1))
        right = shares[rows, labels] + 1e-12
        shares[rows, labels] -= 1
        # The pull towards small weights keeps a set without one error from making them infinite.
        value = -np.log(right).sum() + weights @ weights
        return value / len(rows), (np.tensordot(stack, shares, 2) + 2 * weights) / len(rows)

    start = np.full(len(stack), 1 / len(stack))
    best = minimize(loss, start, jac=True, bounds=[(0, 3)] * len(stack), options={"maxiter": 40})
    return float(best.fun), dict(zip(scores, best.x.tolist()))


@packable
@dataclass
class Committee:
    experts: dict[str, Any]
    weights: dict[str, float]
    plain_weights: dict[str, float]  # for rows that do not give their channel
    prior: np.ndarray

    @classmethod
    def fit(
        cls, patterns: Patterns, labels: np.ndarray, splits: list[Split]
    ) -> tuple["Committee", np.ndarray]:
        """Also gives each row's scores from the fold that left it out."""
        experts, sizes = _experts(patterns, labels), np.bincount(labels)
        held_out = {name: np.zeros((len(labels), len(sizes)), "f4") for name in experts}
        for train, test in splits:
            for name, expert in _experts(patterns[train], labels[train]).items():
                for rows in np.array_split(test, 1 + len(test) // 2048):
                    held_out[name][rows] = expert.scores(patterns[rows])
        tested = np.sort(np.concatenate([test for _, test in splits]))
        tested = tested[:: 1 + len(tested) * len(sizes) // MOST_VALIDATED]
        prior = np.log(sizes / sizes.mean())
        sample = {name: scores[tested] for name, scores in held_out.items()}
        sample["prior"] = np.broadcast_to(prior, (len(tested), len(sizes)))

        def best(names: Sequence[str]) -> dict[str, float]:
            """With one width of kernel, since they take the most time."""
            choices = [
                [*names, "histograms", "ellipsoids", "prior", f"kernels {w}"] for w in WIDTHS
            ]
            trials = [
                _weighed({name: sample[name] for name in one}, labels[tested]) for one in choices
            ]
            weights = min(trials, key=lambda trial: trial[0])[1]
            return {name: weight for name, weight in weights.items() if weight > 0.005}

        plain, hopping = best([]), [name for name in ("fading", "phases") if name in experts]
        weights = best(hopping) if hopping else plain
        kept = {name: one for name, one in experts.items() if name in weights | plain}
        scores = sum(weights.get(name, 0) * one for name, one in held_out.items())
        return cls(kept, weights, plain, prior * weights.get("prior", 0)), scores

    def refitted(self, patterns: Patterns, labels: np.ndarray) -> "Committee":
        experts = _experts(patterns, labels)
        return replace(self, experts={name: experts[name] for name in self.experts})

    def scores(self, patterns: Patterns) -> np.ndarray:
        weights = self.weights
        for name, given in (
            ("fading", patterns.channel),
            ("phases", patterns.phase),
            ("phases", patterns.channel),
        ):
            if name in weights and (given is None or not np.isfinite(given).any()):
                weights = self.plain_weights
        total = np.zeros((len(patterns), len(self.prior)), "f4")
        for name in sorted(weights.keys() & self.experts.keys()):
            total += weights[name] * self.experts[name].scores(patterns)
        return total
