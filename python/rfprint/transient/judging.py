# SPDX-License-Identifier: GPL-3.0-or-later
"""The verdict on one burst, or on several that are said to be from one transmitter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.learning import softmax
from rfprint.transient.method import Reading, TransientMethod
from rfprint.verdict import COUNTERFEIT, GENUINE, INCONCLUSIVE, UNKNOWN, Verdict

SURE = 0.9  # the probability, among the enrolled, that a genuine verdict needs
STRAY_SHARE = 0.1  # of a pool's bursts, that may be unusable or plainly another's
PLAINLY_ANOTHER = 9  # in log-probability, for a single burst
# Past a misfit of 1 nothing passes. Refusing takes more where the model is less sure of its limit:
# for a pool, in which small biases stand out, and by this many over the bursts that it has seen.
POOL_MARGIN, FEW_BURSTS = 2.5, 16


@dataclass
class HeardBurst:
    """One burst."""

    time_s: float
    reading: Reading | str  # or why there is none
    snr_db: float | None = None


@dataclass
class Judge:
    method: TransientMethod
    labels: Sequence[str]
    trained_on: int  # bursts
    false_accept: float
    claim: int | None

    def __call__(self, heard: Sequence[HeardBurst]) -> Verdict:
        readings = [one.reading for one in heard if isinstance(one.reading, Reading)]
        if not readings:
            nobody = {"label": None, "time_s": heard[0].time_s}
            return Verdict(INCONCLUSIVE, str(heard[0].reading), details=nobody)
        scores = np.array([one.scores for one in readings])
        # What bursts share, such as the day, does not average out, so each further one adds less.
        shares = softmax(scores.sum(axis=0) / math.sqrt(len(readings)))
        best = int(shares.argmax())
        target = best if self.claim is None else self.claim
        chance, misfit = self.method.nearness(readings, target, self.claim is not None)
        misfit = max(misfit, sorted(one.misfit for one in readings)[len(readings) // 2])
        sound = sum(
            one.misfit <= 1 and own[best] > own.max() - PLAINLY_ANOTHER
            for one, own in zip(readings, scores)
        )
        name, strays = self.labels[target], len(heard) - sound
        is_other = not misfit <= (1 + FEW_BURSTS / self.trained_on) * (
            POOL_MARGIN if len(readings) > 1 else 1
        )
        # With under a quarter sound, the pool is not mixed but simply another's.
        if 1 < len(heard) < strays / STRAY_SHARE and 4 * sound >= len(heard):
            verdict = INCONCLUSIVE
            reason = f"{strays} of the {len(heard)} bursts are unusable, or unlike the rest"
        elif is_other and self.claim is None:
            verdict, reason = UNKNOWN, "its transient is unlike that of every enrolled transmitter"
        elif is_other:
            verdict, reason = COUNTERFEIT, f"its transient is not that of {name}"
        elif misfit > 1:
            verdict = INCONCLUSIVE
            reason = f"its transient is only somewhat like that of {name}; try other bursts"
        elif strays > STRAY_SHARE * len(heard):
            verdict, reason = INCONCLUSIVE, f"only {sound} of the {len(heard)} bursts are usable"
        elif shares[target] < SURE:
            rival = max(set(range(len(shares))) - {target}, key=shares.__getitem__)
            verdict = INCONCLUSIVE
            reason = f"it may be {self.labels[rival]}; {self._help(len(heard))}"
        elif not chance <= self.false_accept:
            verdict = INCONCLUSIVE
            reason = (
                f"it is like {name}, but {_share(chance)} might be too; {self._help(len(heard))}"
            )
        else:
            verdict, reason = GENUINE, f"its transient is that of {name}"
        snrs_db = sorted(one.snr_db for one in heard if one.snr_db is not None)
        details: dict[str, Any] = {
            "label": UNKNOWN if verdict == UNKNOWN else self.labels[best],
            "nearest": self.labels[best],
            "claim": None if self.claim is None else name,
            "confidence": round(float(shares[best]), 4),
            "stranger_probability": float(f"{chance:.3g}"),
            "bursts": len(heard),
            "time_s": heard[0].time_s,
            "snr_db": round(snrs_db[len(snrs_db) // 2], 1) if snrs_db else None,
        }
        return Verdict(verdict, reason, -math.log(misfit + 1e-12), details)

    def _help(self, count: int) -> str:
        steps = ["use stronger bursts", "pool more" if count > 1 else "pool several with --pool"]
        steps += ["check one claim with --name"] * (self.claim is None)
        # With 8, each has all the neighbours that `Strangers` uses.
        steps += ["enrol more of this make"] * (len(self.labels) < 8)
        return f"{', '.join(steps[:-1])}, or {steps[-1]}"


def _share(chance: float) -> str:
    # Above 0.3 the estimate is too rough to quote.
    return "many a stranger" if chance > 0.3 else f"{100 * chance:.2g} % of strangers"
