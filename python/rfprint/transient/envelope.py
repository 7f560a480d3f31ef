# SPDX-License-Identifier: GPL-3.0-or-later
"""The onset and the envelopes of Zhao et al., in O(n) and O(n log n)."""

import numpy as np
from scipy import fft

from rfprint import _core
from rfprint.transient.alignment import carrier_offset, cut
from rfprint.transient.bursts import Burst, power

PHASE_WINDOW = 16  # in noise its variance is then near 0.8, far from a carrier's 0
MORLET_CYCLES = 7  # the paper's sigma, with its f0 = 1
POINTS = 1024  # a power of two, for the wavelets, and over four times the paper's measurements


def phase_variance(signal: np.ndarray, window: int = PHASE_WINDOW) -> np.ndarray:
    """The circular variance of the phase's steps, in a sliding window. It is near 1 in noise and
    near 0 on a carrier."""
    steps = signal[1:] * signal[:-1].conj()
    sums = np.cumsum(np.r_[0, steps / (np.abs(steps) + 1e-30)])
    return 1 - np.abs(sums[window:] - sums[:-window]) / window


def phase_onset(burst: Burst) -> int:
    """The mean change point of the phase variance. Where there is too little noise before the
    burst to have a variance, the amplitude's onset stands in."""
    onset = burst.onset or 0
    # A few windows of noise.
    if onset < 4 * PHASE_WINDOW:
        return onset
    variance = phase_variance(burst.signal[: 2 * onset + 256])
    found = _core.change_point(variance)
    return found + PHASE_WINDOW // 2 if variance[:found].mean() > variance[found:].mean() else onset


def morlet_envelope(signal: np.ndarray, widest: float) -> np.ndarray:
    """The magnitude of the Morlet transform at the carrier's scale, as a product of spectra.
    Baseband has no carrier to count cycles of, and is given a quarter of the sample rate."""
    carrier = carrier_offset(signal)
    cycle = 2 * np.pi / carrier if carrier > 0.2 else 4  # under 0.2 rad a sample is baseband
    width = min(MORLET_CYCLES * cycle, widest)
    length = fft.next_fast_len(len(signal) + round(4 * width))  # the wavelet is gone by 4 widths
    away = (2 * np.pi * fft.fftfreq(length).astype("f4") - carrier + np.pi) % (2 * np.pi) - np.pi
    # Stopping at exp(-50) keeps out denormal numbers, which are slow.
    wavelet = np.exp(-np.minimum(0.5 * (width * away) ** 2, 50)).astype("f4")
    return np.abs(fft.ifft(fft.fft(signal, length) * wavelet)[: len(signal)])


def spectrogram_envelope(signal: np.ndarray, widest: float) -> np.ndarray:
    """The height of the strongest line in each slice of a short-time Fourier transform."""
    # A slice spans the wavelet that it stands in for, and overlaps the next by three quarters.
    width = int(np.clip(4 * widest, 4, 64))
    padded, hop = cut(signal, -width // 2, len(signal) + width), max(1, width // 4)
    slices = np.lib.stride_tricks.sliding_window_view(padded, width)[::hop] * np.hamming(width)
    heights = np.sqrt(power(fft.fft(slices, 2 * width)).max(axis=1))
    return np.interp(np.arange(len(signal)), hop * np.arange(len(heights)), heights)


def transient(burst: Burst, start: int, length: int, by_wavelet: bool = True) -> np.ndarray:
    """The envelope from `start`, at `POINTS` points and scaled to a mean of 1."""
    margin = length // 16 + 4  # four of the widest wavelet, so that the ends are not seen
    extract = morlet_envelope if by_wavelet else spectrogram_envelope
    envelope = extract(cut(burst.signal, start - margin, length + 2 * margin), length / 64)
    points = np.interp(
        np.linspace(margin, margin + length - 1, POINTS), np.arange(len(envelope)), envelope
    )
    return points / (points.mean() + 1e-30)
