# SPDX-License-Identifier: GPL-3.0-or-later
"""Transmitters of one make, as they turn on. The amplifier rises and rings, and pulls the
synthesiser, which rings back. docs/simulator.md lists the numbers."""

from dataclasses import dataclass

import numpy as np

SAMPLE_RATE, IF_HZ, SAMPLES = 5e6, 1e6, 4000
# Amplifier: natural frequency, damping, droop. Synthesiser: pull, natural frequency, damping.
# Then radians of phase at full amplitude.
NOMINAL = np.array([8e3, 0.55, 0.06, 4e3, 5e3, 0.5, 0.3])
SPREAD = 0.2  # between transmitters; set so that the paper's method scores as in the paper
JITTER = 0.01  # between bursts


@dataclass(frozen=True)
class Transmitter:
    traits: np.ndarray

    def envelope(self, time_s: np.ndarray, random: np.random.Generator) -> np.ndarray:
        traits = self.traits * (1 + JITTER * random.standard_normal(len(NOMINAL)))
        rise_hz, damping, droop, pull_hz, loop_hz, loop_damping, am_to_pm = traits
        time_s = np.maximum(time_s, 0)

        def pole(hertz: float, damping: float) -> complex:
            damping = min(damping, 0.95)
            return 2 * np.pi * hertz * complex(-damping, np.sqrt(1 - damping**2))

        amplifier, loop = pole(rise_hz, damping), pole(loop_hz, loop_damping)
        left = (np.exp(amplifier * time_s) * amplifier.conjugate()).imag / -amplifier.imag
        amplitude = (1 - left) * (1 + droop * np.exp(-time_s / 150e-6))
        pulled = 2 * np.pi * pull_hz * np.exp(loop * time_s).imag / loop.imag
        wander = np.cumsum(random.standard_normal(len(time_s))) * 1e-3
        return amplitude * np.exp(1j * (pulled + am_to_pm * amplitude**2 + wander))

    def burst(self, snr_db: float, random: np.random.Generator, real: bool = True) -> np.ndarray:
        """As real IF, like the paper's, or as IQ. The quiet before it, the gain, the phase and the
        carrier offset are all random."""
        time_s = (np.arange(SAMPLES) - random.uniform(800, 1200)) / SAMPLE_RATE
        carrier_hz = IF_HZ * real + random.uniform(-20e3, 20e3)
        signal = self.envelope(time_s, random) * np.exp(
            2j * np.pi * (carrier_hz * time_s + random.random())
        )
        noise = random.standard_normal(2 * SAMPLES).view(complex) * 10 ** (-snr_db / 20) / 2**0.5
        received = (signal + noise) * 10 ** random.uniform(-2, -1)
        return received.real.astype("f4") if real else received.astype("c8")


def like_transmitters(count: int, seed: int, same_phase: bool = False) -> list[Transmitter]:
    """With `same_phase` they differ in amplitude alone, which is all that the paper uses."""
    differences = SPREAD * np.random.default_rng([seed, 6]).standard_normal((count, len(NOMINAL)))
    if same_phase:
        differences[:, 3:] = 0
    return [Transmitter(NOMINAL * np.exp(row)) for row in differences]


def stream(bursts: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """The bursts one after another, scaled to one noise floor, with noise between them."""
    parts = []
    for burst in bursts:
        gap = random.standard_normal(2 * random.integers(1000, 6000))
        noise = gap.view(complex) / 2**0.5 if np.iscomplexobj(burst) else gap[::2]
        parts += [burst / burst[:700].std(), noise]
    return (1e-3 * np.concatenate(parts)).astype(bursts[0].dtype)
