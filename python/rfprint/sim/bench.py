# SPDX-License-Identifier: GPL-3.0-or-later
"""The bench as a whole: tags on a rail, in a room, in front of a radio."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint import _core
from rfprint.sim import room
from rfprint.sim.chips import MEASURED, ROOM_C, Chip, Factory, Variation
from rfprint.sim.rig import Rig
from rfprint.tags.search import REFERENCE_AMPLITUDE

SAMPLE_RATE = 2e6
AMPLITUDE = REFERENCE_AMPLITUDE  # the reader's default, at which the next three figures hold
LEAK = 0.25  # of the receiver's full scale
STATE_DIFFERENCE = 0.04  # of the leak, for a typical tag in free space at the reference distance
SNR_DB = 26.0  # Eb/N0 of that tag with FM0 at 40 kHz
POWER_MARGIN_DB = 12.0  # above that tag's threshold
WANDER, WANDER_HZ = 0.003, 1e3
SPIKES_PER_S, SPIKE_SIZE = 200.0, 0.03


@dataclass(frozen=True)
class Presented:
    chip: Chip
    setting: room.Setting
    drift: dict[str, float]


class Bench:
    """Also the positioner's stage. Calls may come from any thread."""

    travel_m = room.TRAVEL_M

    def __init__(
        self,
        seed: int = 0,
        visit: int = 0,
        sample_rate: float = SAMPLE_RATE,
        population: str | Variation = MEASURED,
        copper_m: float | None = None,
    ) -> None:
        """`seed` decides the stock of tags. With another `visit`, they are met afresh."""
        self.rng = np.random.default_rng([seed, 0, visit])
        self._seed, self._variation = seed, Variation.of(population)
        self.factory = Factory(self.rng, self._variation)
        self.rig, self.temperature_c = Rig(), ROOM_C
        self.air = _core.Air(sample_rate, int(self.rng.integers(1 << 63)))
        self.sample_rate, self._copper_m = sample_rate, copper_m
        self.distance_m, self._gain_db = room.REFERENCE_M, 0.0
        self._lock = threading.RLock()
        self.present()

    def stock(self, number: int, type: int = 0, epc: str | None = None) -> Chip:
        """A genuine tag: the same chip whenever it is asked for."""
        return Factory(np.random.default_rng([self._seed, 1, type, number]), self._variation).chip(
            type, epc
        )

    def new_setting(self) -> room.Setting:
        return room.Setting.draw(self.rng, self._copper_m)

    def present(self, *chips: Chip, setting: room.Setting | None = None) -> room.Setting:
        """Begins a new visit with these tags. With `setting`, the first lies exactly as one did."""
        with self._lock:
            self.setting = setting or self.new_setting()
            self._tags = [
                Presented(
                    chip, self.new_setting() if k else self.setting, self.factory.visit_drift()
                )
                for k, chip in enumerate(chips)
            ]
            self._update()
            return self.setting

    def move_to(self, distance_m: float) -> float:
        with self._lock:
            self.distance_m = distance_m
            self._update()
            return distance_m

    def position(self) -> float:
        return self.distance_m

    def set_gain(self, gain_db: float) -> None:
        """Of the receiver."""
        with self._lock:
            self._gain_db = gain_db
            self._update()

    def set_station(self, rig: Rig, temperature_c: float = ROOM_C) -> None:
        with self._lock:
            self.rig, self.temperature_c = rig, temperature_c
            self._update()

    def record(self, seconds: float, **reader_settings: Any) -> np.ndarray:
        """What the receiver gets while our reader runs for this long."""
        defaults = {
            "sample_rate": self.sample_rate,
            "channels_hz": [room.FREQUENCY_HZ],
            "off_s": 1e-3,
        }
        samples = _core.Reader(defaults | reader_settings).run(
            self.air, round(seconds * self.sample_rate)
        )
        return self.rig.delivered(samples, self.rng)

    def _update(self) -> None:
        bit_energy = (LEAK * STATE_DIFFERENCE / 2) ** 2 * self.sample_rate / 40e3
        conditions = {
            "leak": LEAK / AMPLITUDE * np.exp(1j * self.setting.leak_phase_rad),
            "noise_rms": np.sqrt(bit_energy / 10 ** ((SNR_DB - self.rig.noise_db) / 10)),
            "wander": WANDER,
            "wander_hz": WANDER_HZ,
            "spikes_per_s": SPIKES_PER_S,
            "spike_size": SPIKE_SIZE,
            "gain": 10 ** (self._gain_db / 20),
            "frequency_hz": room.FREQUENCY_HZ,
            **self.rig.front_end(self.sample_rate),
        }
        self.air.set_scene(conditions, [self._spec(tag) for tag in self._tags])

    def _spec(self, tag: Presented) -> dict[str, Any]:
        chip, (out, back) = tag.chip, tag.setting.paths(self.distance_m)
        power_db = 20 * np.log10(abs(out)) - chip.sensitivity_db
        strength = LEAK / AMPLITUDE * STATE_DIFFERENCE * 10 ** (chip.strength_db / 20)
        traits = chip.traits(tag.drift, power_db, self.temperature_c)
        # Time here is the station's own, in which a fast crystal makes every tag slow.
        traits["clock_ppm"] -= self.rig.clock_ppm
        return traits | {
            "id": chip.serial,
            "epc": chip.epc,
            "tid": chip.tid,
            "channel": strength * out * back * np.exp(1j * tag.setting.phase_rad),
            "round_trip_s": 2 * np.hypot(self.distance_m, room.ANTENNAS[1, 1]) / room.LIGHT_M_S,
            "wake_amplitude": AMPLITUDE * 10 ** (-(POWER_MARGIN_DB + power_db) / 20),
        }
