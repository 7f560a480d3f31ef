# SPDX-License-Identifier: GPL-3.0-or-later
"""Tags and stations that share no code with the bench, so that the verifier is not tested on it
alone. These chips differ only in clock, asymmetry and delay. Their edges are ideal, and their T1
does not follow their clock."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from rfprint.recording import Recording
from rfprint.tags.decode import Decoding
from rfprint.tags.recorded import gather
from synth import Air

SPREADS = np.array([4000e-6, 250e-9, 1.5e-6])
VISIT_RATIO = 0.1
STEP = 25 / 24  # of a divider


@dataclass(frozen=True)
class Trouble:
    """What has changed since enrolment."""

    filter_hz: float = 0
    noise_after_filter: bool = False
    clocks: float = 0  # all are faster by this fraction
    offset_hz: float = 0
    linewidth_hz: float = 0
    bits: int = 0  # with the carrier at a quarter of full scale
    drop_every: int = 0
    snr_db: tuple[float, float] | None = None
    rate: float = 2e6


def filtered(samples, corner_hz, rate):
    return signal.lfilter(signal.firwin(31, corner_hz, fs=rate), 1, samples).astype("c8")


def noise(rng, count, rms):
    return np.float32(rms / np.sqrt(2)) * rng.standard_normal(2 * count, dtype="f4").view("c8")


def evidence_of(samples, rate=2e6):
    return gather(Decoding(Recording.from_array(samples, rate)))


def as_rn16s(samples, epc):
    """As a reader that sends no ACK gives them."""
    found = Decoding(Recording.from_array(samples, 2e6)).reads(all=True)
    return [read | {"type": "epc", "epc": epc} for read in found if read["type"] == "rn16"]


def new_chip(rng):
    return rng.normal(0, SPREADS)


def record(rng, epc, chip, trouble=None, reads=16, slow_share=0.0):
    """One visit. `slow_share` of the replies come a step of the divider slower."""
    trouble = trouble or Trouble()
    air = Air(trouble.rate, seed=rng.integers(1 << 30))
    clock, asymmetry, delay = chip + rng.normal(0, VISIT_RATIO * SPREADS)
    clock += trouble.clocks + (STEP - 1) / 2 * (slow_share > 0)
    strength = rng.uniform(0.7, 1.4)
    channel = 0.02 * strength * np.exp(2j * np.pi * rng.random())
    for _ in range(reads):
        speed = (1 + clock + rng.normal(0, 5e-5)) / (STEP if rng.random() < slow_share else 1)
        late = 250e-6 + delay + rng.normal(0, 2e-7)
        air.round(epc, clock=speed - 1, delay=late, channel=channel, t2=rng.uniform(10, 14))
    for edges, chips, _ in air.replies:
        edges -= asymmetry / 2 * np.diff(np.r_[0, chips, 0])
    snr_db = rng.uniform(*trouble.snr_db) - 20 * np.log10(strength) if trouble.snr_db else 25
    samples = air.render(None, 0.25 * np.exp(2j * np.pi * rng.random()), trouble.offset_hz)
    if trouble.linewidth_hz:
        walk = rng.normal(0, np.sqrt(2 * np.pi * trouble.linewidth_hz / air.rate), len(samples))
        samples = samples * np.exp(1j * walk.cumsum()).astype("c8")
    hiss = noise(rng, len(samples), 0.0025 * np.sqrt(air.rate / 40e3 / 10 ** (snr_db / 10)))
    if not trouble.filter_hz:
        samples = samples + hiss
    elif trouble.noise_after_filter:
        samples = filtered(samples, trouble.filter_hz, air.rate) + hiss
    else:
        samples = filtered(samples + hiss, trouble.filter_hz, air.rate)
    if trouble.bits:
        samples = np.round(samples * 2 ** (trouble.bits - 1)) / 2 ** (trouble.bits - 1)
    if trouble.drop_every:
        samples = np.delete(
            samples, slice(rng.integers(trouble.drop_every), None, trouble.drop_every)
        )
    return samples.astype("c8")
