# SPDX-License-Identifier: GPL-3.0-or-later
"""Where to put the tag next, until its SNR is good enough."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.errors import InputError
from rfprint.packing import packable

DEFAULT_THRESHOLD_DB = 20.0  # above it, visits differ more than noise makes them
REFERENCE_AMPLITUDE = 0.5
STEP_M = 0.025  # a few steps to each fade
UNREAD_DB = 3.0  # stands for a position where nothing decodes
PLAN_VERSION = 1
# A map from further off in power than tags can be read over was made on another radio's scale, or
# without its gain. It is then taken as it is.
SAME_SCALE_DB = 20.0
_READING_VARIANCE = 0.3  # dB squared: a few reads give the SNR to about half a decibel
_HOPELESS = -3.0  # standard deviations below the threshold

Readings = Mapping[int, float]  # SNR by index of distance, in the order taken


def power_db(amplitude: float, tx_gain_db: float = 0.0) -> float:
    """Transmit power on this bench's own scale, where the default amplitude is 0 dB."""
    return round(float(20 * np.log10(amplitude / REFERENCE_AMPLITUDE)) + tx_gain_db, 1)


def grid(travel_m: tuple[float, float]) -> np.ndarray:
    near, far = travel_m
    if not 0 <= near <= far <= 100:
        raise InputError(
            f"the travel must run from near to far within 0 to 100 m, not {near:g} to {far:g}"
        )
    return (
        np.linspace(near, far, min(round((far - near) / STEP_M), 200) + 1).round(4).clip(near, far)
    )


def _assumed_covariance(distances_m: np.ndarray) -> np.ndarray:
    """A tag is strong or weak everywhere, and fades over about an eighth of a wavelength."""
    apart = distances_m[:, None] - distances_m
    # Assumed: 4 dB between tags, and fades of 3.5 dB over 4 cm.
    return 4**2 + 3.5**2 * np.exp(-0.5 * (apart / 0.04) ** 2)


@packable
@dataclass(frozen=True)
class SnrMap:
    """SNR against distance, as a normal distribution over tags and placements."""

    distances_m: np.ndarray
    mean_db: np.ndarray
    covariance: np.ndarray

    @classmethod
    def assumed(cls, travel_m: tuple[float, float], threshold_db: float) -> "SnrMap":
        """Before anything is learned, nearer is taken to be somewhat better."""
        distances = grid(travel_m)
        # Assumed: antennas 20 cm to the side of the rail.
        loss = 10 * np.log10(distances**2 + 0.04)
        return cls(distances, threshold_db - loss + loss.mean(), _assumed_covariance(distances))

    @classmethod
    def learn(cls, distances_m: np.ndarray, snr_db: np.ndarray) -> "SnrMap":
        """From a row of SNRs for each placement."""
        centred = snr_db - snr_db.mean(axis=0)
        covariance = (centred.T @ centred + 2 * _assumed_covariance(distances_m)) / (
            len(snr_db) + 1
        )
        return cls(np.asarray(distances_m), snr_db.mean(axis=0), covariance)

    def within(self, travel_m: tuple[float, float]) -> "SnrMap":
        inside = (self.distances_m >= travel_m[0]) & (self.distances_m <= travel_m[1])
        return SnrMap(
            self.distances_m[inside], self.mean_db[inside], self.covariance[inside][:, inside]
        )

    def guided_step(self, readings: Readings, threshold_db: float) -> int | None:
        """The untried distance most likely to reach the threshold, given the readings so far.
        None if none is at all likely."""
        tried = list(readings)
        if len(tried) == len(self.distances_m):
            return None
        across = self.covariance[:, tried]
        gain = np.linalg.solve(across[tried] + _READING_VARIANCE * np.eye(len(tried)), across.T).T
        mean = self.mean_db + gain @ (np.array(list(readings.values())) - self.mean_db[tried])
        variance = self.covariance.diagonal() - (gain * across).sum(axis=1) + _READING_VARIANCE
        promise = (mean - threshold_db) / np.sqrt(variance)
        promise[tried] = -np.inf
        return int(promise.argmax()) if promise.max() > _HOPELESS or not tried else None

    def paper_start(self) -> int:
        """Eq. 12."""
        return int(self.mean_db.argmax())

    def paper_step(self, readings: Readings, direction: int) -> int | None:
        """Eq. 11: on in one direction, and never back. It gives up at the end of the rail."""
        index = list(readings)[-1] + direction if readings else self.paper_start()
        return index if 0 <= index < len(self.distances_m) else None

    def search(
        self,
        measure: Callable[[int], float],
        threshold_db: float,
        most_moves: int,
        direction: int | None = None,
    ) -> Readings:
        """For a caller that can wait for each reading. With a `direction` it is the paper's."""
        readings: dict[int, float] = {}
        while max(readings.values(), default=-np.inf) < threshold_db:
            if (index := self.step(readings, threshold_db, most_moves, direction)) is None:
                break
            readings[index] = measure(index)
        return readings

    def step(
        self, readings: Readings, threshold_db: float, most_moves: int, direction: int | None
    ) -> int | None:
        if len(readings) > most_moves:
            return None
        if direction:
            return self.paper_step(readings, direction)
        return self.guided_step(readings, threshold_db)


@dataclass(frozen=True)
class Plan:
    """What a store has learned for the station: a threshold, and a map for each transmit power."""

    threshold_db: float
    maps: dict[float, SnrMap]

    def record(self) -> dict[str, Any]:
        maps = [
            {"power_db": power, "start_m": m.distances_m[m.paper_start()], **vars(m)}
            for power, m in self.maps.items()
        ]
        return {"version": PLAN_VERSION, "threshold_db": self.threshold_db, "maps": maps}

    @classmethod
    def from_record(cls, record: dict[str, Any] | None) -> "Plan":
        if record is None:
            return cls(DEFAULT_THRESHOLD_DB, {})
        try:
            if record["version"] > PLAN_VERSION:
                raise InputError(
                    "the store's search plan is from a newer rfprint; upgrade to use it"
                )
            keys = ("distances_m", "mean_db", "covariance")
            maps = {
                float(m["power_db"]): SnrMap(*(np.array(m[key], float) for key in keys))
                for m in record["maps"]
            }
            return cls(float(record["threshold_db"]), maps)
        except (KeyError, TypeError) as error:
            raise InputError(f"the store's search plan is damaged: {error!r}") from error

    def map_for(self, power_db: float, travel_m: tuple[float, float]) -> SnrMap:
        if self.maps:
            nearest = min(self.maps, key=lambda power: abs(power - power_db))
            known = self.maps[nearest].within(travel_m)
            if len(known.distances_m) >= 3:
                shift_db = power_db - nearest if abs(power_db - nearest) <= SAME_SCALE_DB else 0
                return SnrMap(known.distances_m, known.mean_db + shift_db, known.covariance)
        return SnrMap.assumed(travel_m, self.threshold_db)
