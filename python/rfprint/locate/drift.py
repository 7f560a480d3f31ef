# SPDX-License-Identifier: GPL-3.0-or-later
"""When a sensor and the radio disagree, either the sensor is wrong or the slot has come to sound
different. Only the first gives a pattern that is typical of another slot."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfprint.learning import softmax
from rfprint.locate.experts import TrainingSummary
from rfprint.locate.model import LocationModel

# No real car park has been measured: these, and the shares below, are assumptions, tried only with
# `./run benchmark location`.
SENSOR_ERRORS = 0.05  # of reports
DRIFTS = 0.05  # of arrivals find that their slot has changed
DRIFT_DB = 6.0  # at each receiver; about what a van in the way costs
STAY_ROWS = 5  # of the survey, that are taken as one stay
SURVEY_DOUBT = 0.3  # of a slot's mean, against one stay's variance
MOST_REMEMBERED = 50  # stays
FREEDOM = 30  # of the Student's t that a stay follows


def stay_mean(rss: np.ndarray) -> np.ndarray:
    counts = np.isfinite(rss).sum(axis=0)
    return np.where(counts, np.nansum(rss, axis=0) / np.maximum(counts, 1), np.nan)


@dataclass(frozen=True)
class Finding:
    slot: int  # where the car most likely is
    confidence: float
    drifted: float  # the chance that it is in the reported slot, and unlike the survey of it


class Arbiter:
    """It compares with the survey alone, so that a wrong lesson can be found out."""

    def __init__(self, model: LocationModel) -> None:
        training = model.training
        names = {name: k for k, name in enumerate(model.locations)}
        labels = np.array([names[name] for name in np.asarray(training.location).tolist()])
        summary, order = TrainingSummary(training, labels), np.argsort(labels, kind="stable")
        misses = np.nan_to_num(training.rss - summary.means[labels])[order]
        stays = np.add.reduceat(misses, np.arange(0, len(misses), STAY_ROWS)) / STAY_ROWS
        self._means, self._unit = summary.means, np.eye(misses.shape[1])
        # A tenth of a row's variance is added, since few stays give a singular covariance.
        self._stay = stays.T @ stays / len(stays) + 0.1 * np.diag((summary.spreads**2).mean(axis=0))
        # On a scale that is not dBm, the rows' own spread is the only yardstick.
        drift = DRIFT_DB if model.scale.low > -1e3 else 2.5 * summary.spread
        self._drift = drift**2 * self._unit
        self._misses: deque[np.ndarray] = deque(maxlen=MOST_REMEMBERED)
        self._shift, self._excess = np.zeros(len(self._unit)), 0.0

    def confirm(self, stay: np.ndarray, slot: int) -> None:
        """Of a stay that sensor and radio agree on. These show what the survey could not: that a
        receiver has changed, or how stays differ, if there was only one visit."""
        self._misses.append(np.nan_to_num(stay - self._means[slot]))
        misses = np.array(self._misses)
        expected, middle = (1 + SURVEY_DOUBT) * np.diag(self._stay), np.median(misses, axis=0)
        is_clear = middle**2 > 14 * expected / len(misses)  # three standard errors of a median
        self._shift = middle * is_clear * len(misses) / (len(misses) + 1)
        excesses = ((misses - self._shift) ** 2 - expected).mean(axis=1)
        self._excess = max(float(np.median([0, *excesses])), 0)

    @property
    def is_survey_stale(self) -> bool:
        return self._excess + np.mean(self._shift**2) > np.diag(self._stay).mean()

    def _likelihoods(self, mean: np.ndarray, centres: np.ndarray, spread: np.ndarray) -> np.ndarray:
        heard = np.isfinite(mean)
        root = np.linalg.cholesky(spread[np.ix_(heard, heard)])
        squares = (np.linalg.solve(root, np.nan_to_num(mean - centres)[:, heard].T) ** 2).sum(
            axis=0
        )
        tail = -0.5 * (FREEDOM + heard.sum()) * np.log1p(squares / FREEDOM)
        return tail - np.log(np.diag(root)).sum()

    def judge(
        self,
        stays: Sequence[np.ndarray],
        reported: int,
        is_free: np.ndarray,
        learned: dict[int, np.ndarray],
    ) -> Finding:
        """`stays` are the means of the sensor's latest arrivals that were disputed alike, with the
        new one. `learned` is the mean of the lessons of each slot that has any."""
        mean = stay_mean(np.array(stays)) - self._shift
        # The excess is half the stay's, and half an error in the survey's mean. Part of it is the
        # tag's power, which all receivers share.
        excess = self._excess / 2 * (0.6 * self._unit + 0.4)
        spread = (self._stay + excess) / len(stays) + SURVEY_DOUBT * self._stay + excess
        same = self._likelihoods(mean, self._means, spread) + np.log(1 - DRIFTS)
        changed = self._likelihoods(mean, self._means, spread + self._drift)
        # The drift that matters leaves a slot sounding much like one that was not far from it.
        apart = ((self._means - self._means[reported]) ** 2 / np.diag(self._drift)).sum(axis=1)
        # Much like is within half a drift, and not far is within the square root of two drifts.
        alike = self._likelihoods(mean, self._means, spread + self._drift / 4)
        alike -= np.maximum(apart - 2 * len(mean), 0)
        changed[reported] = np.logaddexp(changed[reported], alike.max())
        changed += np.log(DRIFTS)
        for slot, centre in learned.items():
            known = self._likelihoods(mean, centre[None] - self._shift, spread + self._stay / 2)[0]
            changed[slot] = np.logaddexp(changed[slot], known + np.log(0.5))
        prior = np.where(is_free, SENSOR_ERRORS / max(is_free.sum(), 1), 1e-300)
        prior[reported] = 1 - SENSOR_ERRORS
        shares = softmax((np.stack([same, changed]) + np.log(prior)).ravel()).reshape(2, -1)
        slot = int(shares.sum(axis=0).argmax())
        return Finding(slot, float(shares[:, slot].sum()), float(shares[1, reported]))
