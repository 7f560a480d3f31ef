# SPDX-License-Identifier: GPL-3.0-or-later
"""The reader on a radio that does not wait for it, in simulated time."""

import numpy as np

from rfprint import _core
from rfprint.regions import channel_plan

RATE = 2_000_000
CONDITIONS = {"leak": 0.5 + 0.2j, "noise_rms": 0.002}


def some_tags(count, seed=0, **alike):
    rng = np.random.default_rng(seed)
    return [
        {
            "id": 1000 * seed + k,
            "epc": rng.bytes(12).hex().upper(),
            "tid": "E2801160" + rng.bytes(8).hex().upper(),
            "clock_ppm": rng.uniform(-3e4, 3e4),
            "channel": 0.02 * rng.uniform(0.5, 1.5) * np.exp(7j * rng.random()),
            **alike,
        }
        for k in range(count)
    ]


def names(records):
    return {(one["epc"], one["tid"]) for one in records}


class Loop:
    """Hops on the FCC plan, with retunes that stall the stream for 4 ms."""

    def __init__(self, tags, transport_s=100e-6, seed=0, **settings):
        self.air, self.reader = _core.Air(RATE, seed), _core.Reader(channel_plan("fcc") | settings)
        self.radio, self.seconds = _core.TimedLoop(self.reader, self.air), 0.0
        self.radio.transport_s, self.radio.retune_s = transport_s, 4e-3
        self.rng = np.random.default_rng(seed)
        self.show(tags)

    def show(self, tags):
        self.air.set_scene(CONDITIONS, tags)

    def record(self, seconds):
        self.seconds += seconds
        return self.radio.run(seconds)

    def reads(self, seconds, hiccups_per_s=0, hiccup_s=2e-3):
        self.reader.take_reads()
        end_s = self.seconds + seconds
        while (left_s := end_s - self.seconds) > 1e-6:
            calm_s = self.rng.exponential(1 / hiccups_per_s) if hiccups_per_s else np.inf
            self.record(min(left_s, calm_s, 1))
            self.radio.stall(hiccup_s * (calm_s < min(left_s, 1)))
        return self.reader.take_reads()

    def write(self, meanwhile=lambda: None, **request):
        self.reader.write(request)
        while not (results := self.reader.take_writes()):
            self.record(0.01)
            meanwhile()
        (result,) = results
        return result | {key: list(result[key]) for key in ("changed", "unsure")}

    @property
    def way(self):
        return self.reader.status()["way"]


def rough_field(loop, tags, seconds):
    """Runs with these tags, each of which fades or drops out for 0.3 to 60 ms, twice a second, and
    mishears one command in 300. Gives what is received, piece by piece."""
    tags = [tag | {"mishearing": 0.003} for tag in tags]
    end_s = loop.seconds + seconds
    while loop.seconds < end_s:
        loop.show(tags)
        yield loop.record(loop.rng.exponential(0.5 / len(tags)))
        unlucky, faded = loop.rng.integers(len(tags)), list(tags)
        weaker = {"channel": tags[unlucky]["channel"] * loop.rng.uniform(0, 0.2)}
        faded[unlucky] = tags[unlucky] | (
            weaker if loop.rng.random() < 0.4 else {"wake_amplitude": 9}
        )
        loop.show(faded)
        yield loop.record(np.exp(loop.rng.uniform(np.log(3e-4), np.log(0.06))))
