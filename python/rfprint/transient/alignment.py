# SPDX-License-Identifier: GPL-3.0-or-later
"""The complex envelope of a burst, with its delay, gain, phase and carrier offset taken out.

Each burst is laid on a template that all the transmitters share. What remains is how its amplitude
and phase depart from the template's, in bins that are narrowest where the ramp is.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from rfprint import _core
from rfprint.packing import packable
from rfprint.transient.bursts import Burst, mean_power, power

# The echoes reach further after the main path than before it. The range was chosen by trial, on
# real preambles from two positions.
ECHOES = range(-4, 9)  # delays, in samples
PHASE_STEPS = 48  # the slow phase is followed in this many steps


def _peak(values: np.ndarray) -> float:
    """Where the largest value is, between samples. The values wrap around."""
    at = int(values.argmax())
    left, middle, right = map(values.item, (at - 1, at, (at + 1) % len(values)))
    curvature = left - 2 * middle + right
    return at + (0.5 * (left - right) / curvature if curvature < 0 else 0)


def carrier_offset(samples: np.ndarray, padding: int = 2) -> float:
    """In radians a sample."""
    length = fft.next_fast_len(padding * len(samples))
    turns = _peak(_core.magnitudes(fft.fft(samples, length))) / length
    return 2 * np.pi * (turns - round(turns))


def _shifted(samples: np.ndarray, fraction: float) -> np.ndarray:
    """Taken that much later, by a windowed sinc."""
    # 13 taps, under a Hann window that ends one tap beyond them.
    away = np.arange(-6, 7) - fraction
    taps = np.sinc(away) * np.cos(away * (np.pi / 14)) ** 2
    return np.correlate(samples, (taps / taps.sum()).astype("c8"), "valid")


def cut(signal: np.ndarray, start: int, length: int) -> np.ndarray:
    """With zeros for what lies outside the signal."""
    if start >= 0 and start + length <= len(signal):
        return signal[start : start + length]
    piece, inside = np.zeros(length, signal.dtype), signal[max(start, 0) : max(start + length, 0)]
    piece[max(-start, 0) :][: len(inside)] = inside
    return piece


@dataclass
class Baseband:
    """As much of a burst as a template needs."""

    signal: np.ndarray
    onset: int | None

    @classmethod
    def narrowed(cls, burst: Burst, decimation: int, transient: int) -> "Baseband":
        """A slow transient needs little of the band, and the rest holds only noise. Its carrier is
        looked for in the `transient` samples after the onset."""
        if decimation == 1:
            return cls(burst.signal, burst.onset)
        onset = burst.onset or 0
        carrier = carrier_offset(burst.signal[onset:][:transient], 1)
        return cls(_core.mix_down(burst.signal, carrier, decimation), round(onset / decimation))


@dataclass
class Aligned:
    samples: np.ndarray  # on the template's time axis, at its scale and with its slow phase
    slow_phase: np.ndarray  # what was taken out to make that so, less a straight line
    start: float  # where the template's first sample fell in the burst


@packable
@dataclass
class Template:
    wave: np.ndarray  # complex64, from the foot of the ramp, of mean power 1
    onset: int  # where `Burst.onset` falls in it
    reach: int  # how far a burst's own onset may be from there
    bins: int

    def __len__(self) -> int:
        return len(self.wave)

    @cached_property
    def band(self) -> float:
        """The share of the sampled band that it fills."""
        spectrum = np.cumsum(power(fft.dct(self.wave, norm="ortho")), dtype=float)
        # What lies outside is then 33 dB down, under the noise of any usual burst.
        return float(1 + np.searchsorted(spectrum, 0.9995 * spectrum[-1])) / len(self)

    @property
    def _is_wide(self) -> bool:
        return mean_power(np.diff(self.wave)) > 0.6  # as OFDM is, sampled at up to twice its width

    @cached_property
    def _shape(self) -> tuple[int, int, np.ndarray]:
        """The power around the ramp, which fixes the delay whatever the phase does."""
        before = min(self.onset, self.reach)
        # Enough of the plateau after the ramp that every delay tried still overlaps it.
        span = min(len(self), self.onset + max(2 * self.onset, 8 * self.reach, 256))
        shape = np.r_[np.zeros(before, "f4"), power(self.wave[:span])]
        length = fft.next_fast_len(len(shape) + 2 * self.reach)
        return before, len(shape), fft.rfft(shape - shape.mean(), length).conj()

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The first sample, centre and energy of each step of the slow phase, and the matrix that
        takes a straight line out of it. Steps hold equal energy, so none is lost in noise."""
        energy = np.cumsum(power(self.wave), dtype=float)
        count = min(PHASE_STEPS, max(2, len(self) // 8))  # 8 samples or more to a step
        starts = np.unique(
            np.r_[0, np.searchsorted(energy, energy[-1] * np.arange(1, count) / count)]
        )
        weights = np.add.reduceat(power(self.wave), starts)
        centres = np.add.reduceat(power(self.wave) * np.arange(len(self)), starts) / weights
        line = np.c_[np.ones(len(starts)), centres / len(self)]
        return starts, centres, weights, np.linalg.pinv(line)

    @property
    def step_centres(self) -> np.ndarray:
        return self._steps[1]

    @cached_property
    def edges(self) -> np.ndarray:
        """Of the bins. Their width grows with the time since the ramp."""
        # Bins are about even up to here: through the ramp, and at least a sixteenth of the whole.
        soft = max(2 * self.onset, len(self) / 16)
        warped = np.expm1(np.linspace(0, np.log1p(len(self) / soft), self.bins + 1)) * soft
        if len(self) <= self.bins:
            warped = np.arange(len(self) + 1)
        return np.unique(np.round(warped).astype(int))

    @cached_property
    def _root_widths(self) -> np.ndarray:
        return np.sqrt(np.diff(self.edges))

    @cached_property
    def _unit(self) -> np.ndarray:
        """Undoes the template's phase. At the foot of the ramp it has none worth undoing."""
        wave = self.wave.copy()
        # Of the mean amplitude: 16 dB down, where noise sets the phase.
        foot = np.argmax(np.abs(wave) > 0.15)
        wave[:foot] = wave[foot]
        return np.exp(-1j * np.angle(wave)).astype("c8")

    @cached_property
    def _binned(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each bin's centre and height, and the directions in which features move with nothing
        but delay, gain, phase and carrier offset; and, for a wide signal, the room's echoes."""
        centres = (self.edges[:-1] + self.edges[1:] - 1) / 2
        height = self._bins(self.wave).real
        padded = fft.fft(np.r_[self.wave, self.wave[::-1]])
        slope = fft.ifft(padded * 2j * np.pi * fft.fftfreq(len(padded)))[: len(self)]
        echoes = [cut(self.wave, -delay, len(self)) for delay in ECHOES] if self._is_wide else []
        waves = [slope, *echoes, *(1j * echo for echo in echoes)]
        moves = np.array([*map(self._bins, waves), height, 1j * height, 1j * height * centres])
        axes, strengths, _ = np.linalg.svd(np.c_[moves.real, moves.imag].T, False)
        return centres, height, axes[:, strengths > 1e-6 * strengths[0]]

    def _bins(self, samples: np.ndarray) -> np.ndarray:
        """Scaled so that white noise is as strong in each."""
        return np.add.reduceat(samples * self._unit, self.edges[:-1]) / self._root_widths

    def _start(self, burst: Baseband | Burst) -> float:
        before, span, spectrum = self._shape
        first = (
            (burst.onset if self.onset and burst.onset else self.onset) - self.onset - self.reach
        )
        around = power(cut(burst.signal, first - before, span + 2 * self.reach))
        length = fft.next_fast_len(len(around))
        match = fft.irfft(fft.rfft(around, length) * spectrum, length)[: 2 * self.reach + 1]
        return first + min(max(_peak(match), 0), 2 * self.reach)

    def align(self, burst: Baseband | Burst) -> Aligned | None:
        """None if the burst ends before the template does."""
        start = self._start(burst)
        whole = round(start)
        # The last 2 % and two samples may be missing, since the start is only estimated.
        if whole + 0.98 * len(self) - 2 > len(burst.signal):
            return None
        # With the 6 on each side that `_shifted` uses up.
        samples = cut(burst.signal, whole - 6, len(self) + 12)
        samples = _core.mix_down(samples, carrier_offset(samples[6:-6] * self.wave.conj()))
        is_quick = self.reach <= 32  # a ramp in which a fraction of a sample matters
        samples = _shifted(samples, start - whole) if is_quick else samples[6:-6]
        starts, centres, weights, fit_line = self._steps
        products = np.add.reduceat(samples * self.wave.conj(), starts)
        turns = products.copy()
        turns[1:] *= products[:-1].conj()
        phase = np.arctan2(turns.imag, turns.real).cumsum()
        offset, slope = fit_line @ phase
        slow = phase - offset - slope * centres / len(self)
        time = np.arange(len(self), dtype="f4")
        angle = (np.interp(time, centres, slow) + offset + slope / len(self) * time).astype("f4")
        gain = max(float(np.abs(products).sum() / weights.sum()), 1e-20)
        return Aligned(samples * (np.cos(angle) - 1j * np.sin(angle)) / gain, slow, start)

    def features(self, aligned: Aligned) -> tuple[np.ndarray, float]:
        """Two rows, of amplitude and of phase, from their slowest component to their quickest;
        and the variance that noise gives each. They are linear in the samples, so the strength of
        the noise does not shift them."""
        centres, height, nuisance = self._binned
        bins = self._bins(aligned.samples)
        slow = np.interp(centres, self.step_centres, aligned.slow_phase)
        departure = np.concatenate([bins.real - height, bins.imag + height * slow])
        departure -= nuisance @ (nuisance.T @ departure)
        # A difference of two samples has twice their noise, and each feature takes one of two
        # parts.
        noise = mean_power(np.diff(aligned.samples - self.wave)) / 4
        return fft.dct(departure.reshape(2, -1), norm="ortho"), float(noise) + 1e-9

    def likeness(self, aligned: Aligned) -> float:
        """The share of the burst's energy that the template explains."""
        explained = abs(np.vdot(self.wave, aligned.samples)) ** 2 / len(self)
        return float(explained / (power(aligned.samples).sum() + 1e-30))
