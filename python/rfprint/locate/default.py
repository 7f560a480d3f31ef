# SPDX-License-Identifier: GPL-3.0-or-later
"""The default method. Validation inside the training rows weighs the experts, which both chooses
among them and calibrates the confidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfprint.learning import Split, joined, softmax
from rfprint.locate.experts import Ellipsoids, Histograms, Kernels, NearRows, TrainingSummary
from rfprint.locate.hopping import Fading, Phases, band_of
from rfprint.locate.patterns import Patterns
from rfprint.packing import packable

# Validation chooses among the widths and the shares. The narrow kernel's constants were set with
# the real tables of docs/locate.md in view.
WIDTHS = (0.25, 0.5, 1.0)  # of the kernels, against the spread at a location
RIVALS = 24  # of each validated row; the other locations are too unlikely to sway the weights
MOST_NEIGHBOURS = 4000  # rows; each costs time for every row that is located
NEIGHBOUR_WIDTH = 0.25  # against the spread at a location
LEAST_GAIN = 0.002  # in the Brier score; about as much in accuracy
NEIGHBOUR_SHARES = (0.25, 0.5, 0.75)


def _experts(summary: TrainingSummary) -> dict[str, Any]:
    patterns = summary.patterns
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


def _weighed(scores: dict[str, np.ndarray]) -> tuple[float, dict[str, float]]:
    """The weights under which the first column is likeliest, and the loss that is left."""
    from scipy.optimize import minimize

    stack = np.array(list(scores.values()), float)
    rows = stack.shape[1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        shares = softmax(np.tensordot(weights, stack, 1))
        right = shares[:, 0] + 1e-12
        shares[:, 0] -= 1
        # The pull towards small weights keeps a set without one error from making them infinite.
        value = -np.log(right).sum() + weights @ weights
        return value / rows, (np.tensordot(stack, shares, 2) + 2 * weights) / rows

    start = np.full(len(stack), 1 / len(stack))
    # An honest expert deserves about 1, so 3 is ample, and so few weights settle in 40 steps.
    best = minimize(loss, start, jac=True, bounds=[(0, 3)] * len(stack), options={"maxiter": 40})
    return float(best.fun), dict(zip(scores, best.x.tolist()))


def _with_rivals(scores: dict[str, np.ndarray], labels: np.ndarray) -> dict[str, np.ndarray]:
    """The true location's scores in the first column, and then the likeliest others'."""
    merit = sum(scores.values(), np.float32(0))
    merit[np.arange(len(labels)), labels] = np.inf
    kept = np.argsort(-merit, axis=1)[:, : RIVALS + 1]
    return {name: np.take_along_axis(one, kept, 1) for name, one in scores.items()}


def _mixed(
    scores: np.ndarray, neighbours: np.ndarray, share: float, prior: np.ndarray
) -> np.ndarray:
    shares = (1 - share) * softmax(scores + prior) + share * neighbours
    return np.log(shares + 1e-20) - prior


def _neighbours(summary: TrainingSummary) -> NearRows:
    return NearRows.fit(summary, NEIGHBOUR_WIDTH * summary.spread)


def _best_share(scores: np.ndarray, neighbours: np.ndarray, labels: np.ndarray) -> float:
    """The one with the least Brier score, if that is worth the time. The logarithm's loss would
    hang on the few rows that have no neighbour."""
    own, losses = softmax(scores), {}
    for share in (0, *NEIGHBOUR_SHARES):
        misses = (1 - share) * own + share * neighbours
        misses[np.arange(len(labels)), labels] -= 1
        losses[share] = np.square(misses).sum() + bool(share) * LEAST_GAIN * len(labels)
    return min(losses, key=losses.__getitem__)


@packable
@dataclass
class Committee:
    experts: dict[str, Any]
    weights: dict[str, float]
    plain_weights: dict[str, float]  # for rows that do not give their channel
    prior: np.ndarray
    neighbours: NearRows | None = None  # mixed in, since a product would take on their certainty
    neighbours_share: float = 0

    @classmethod
    def fit(
        cls, patterns: Patterns, labels: np.ndarray, splits: list[Split]
    ) -> tuple["Committee", np.ndarray]:
        """Also gives the scores of the splits' test rows, one split after another."""
        summary, parts, near = TrainingSummary(patterns, labels), [], []
        experts, sizes = _experts(summary), summary.sizes
        for train, test in splits:
            own = TrainingSummary(patterns[train], labels[train])
            known = _experts(own)
            others = _neighbours(own) if len(labels) <= MOST_NEIGHBOURS else None
            # In pieces that stay in the cache.
            for rows in np.array_split(test, 1 + len(test) // 512):
                parts.append(
                    {
                        name: known[name].scores(patterns[rows])
                        if name in known
                        else np.zeros((len(rows), len(sizes)), "f4")
                        for name in experts
                    }
                )
                near += [others.shares(patterns[rows])] if others else []
        held_out, truths = joined(parts), labels[np.concatenate([test for _, test in splits])]
        prior = np.log(sizes / sizes.mean()).astype("f4")
        sample = _with_rivals(
            held_out | {"prior": np.broadcast_to(prior, (len(truths), len(sizes)))}, truths
        )

        def best(names: Sequence[str]) -> dict[str, float]:
            """With one width of kernel, since they take the most time."""
            choices = [
                [*names, "histograms", "ellipsoids", "prior", f"kernels {w}"] for w in WIDTHS
            ]
            trials = [_weighed({name: sample[name] for name in one}) for one in choices]
            weights = min(trials, key=lambda trial: trial[0])[1]
            # A lighter expert would cost time and change nothing.
            return {name: weight for name, weight in weights.items() if weight > 0.005}

        plain, hopping = best([]), [name for name in ("fading", "phases") if name in experts]
        weights = best(hopping) if hopping else plain
        kept = {name: one for name, one in experts.items() if name in weights | plain}
        scores = sum(weights.get(name, 0) * one for name, one in held_out.items())
        committee = cls(kept, weights, plain, prior * np.float32(weights.get("prior", 0)))
        if near and (share := _best_share(scores + committee.prior, np.concatenate(near), truths)):
            committee.neighbours, committee.neighbours_share = _neighbours(summary), share
            scores = _mixed(scores, np.concatenate(near), share, committee.prior)
        return committee, scores

    def refitted(self, patterns: Patterns, labels: np.ndarray) -> "Committee":
        experts = _experts(summary := TrainingSummary(patterns, labels))
        return replace(
            self,
            experts={name: experts[name] for name in self.experts if name in experts},
            neighbours=self.neighbours and _neighbours(summary),
        )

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
        if self.neighbours:
            return _mixed(
                total, self.neighbours.shares(patterns), self.neighbours_share, self.prior
            )
        return total
