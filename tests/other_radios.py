# SPDX-License-Identifier: GPL-3.0-or-later
"""Transients of other shapes than the simulator's, so that the methods are not tested on it alone:
an exponential rise, a decaying chirp, and perhaps data."""

import numpy as np

from rfprint import Recording
from rfprint.transient import Example, find_bursts

RATE = 5e6


def noise(random, count):
    return random.standard_normal(2 * count).view(complex) / 2**0.5


def burst(random, radio, rise=60, swing=3.0, real=False, snr_db=None, address=None, lead=None):
    """`radio` holds three relative differences. With `address`, its bits follow the transient."""
    time = np.maximum(np.arange(4000) - (lead or random.uniform(300, 900)), 0)
    amplitude = 1 - np.exp(-time / (rise * (1 + radio[0])))
    phase = swing * (1 + radio[1]) * np.exp(-time / (4 * rise * (1 + radio[2])))
    if address is not None:
        bits = np.r_[np.zeros(8 * rise), np.repeat(2 * np.resize(address, 1000) - 1, 4)]
        phase += np.cumsum(bits[time.astype(int)]) * np.pi / 8
    turns = (0.17 * real + random.uniform(-0.01, 0.01)) * np.arange(4000) + random.random()
    signal = amplitude * np.exp(1j * (phase + 2 * np.pi * turns))
    signal += noise(random, 4000) * 10 ** (-(snr_db or random.uniform(10, 20)) / 20)
    signal *= 10 ** random.uniform(-1, 1)
    return signal.real.astype("f4") if real else signal.astype("c8")


def examples_of(signals, label):
    recordings = (Recording.from_array(signal, RATE) for signal in signals)
    return [Example(found, str(label)) for one in recordings for found in find_bursts(one)]


def examples(random, radios, count, **settings):
    return [
        example
        for label, radio in enumerate(radios)
        for example in examples_of([burst(random, radio, **settings) for _ in range(count)], label)
    ]


def share_right(model, tested, key="label"):
    return np.mean([model.judge(one.burst).details.get(key) == one.label for one in tested])
