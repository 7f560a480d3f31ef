# SPDX-License-Identifier: GPL-3.0-or-later
"""The features of Wu et al. (2025), as a reconstruction: docs/methods.md says what was guessed."""

import numpy as np
from scipy import fft

from rfprint.tags.decode import Read

SIGNALS = ("baseband", "normalised", "expected", "noise")
STATISTICS = (
    "mean", "variance", "max_autocorrelation", "skewness", "kurtosis", "entropy",
    "second_central_moment",
    "std", "rms", "form_factor", "crest_factor", "pulse_factor", "margin_factor",
    "maximum", "minimum", "peak_to_peak", "mean_absolute",
    "spectral_centroid", "mean_square_frequency", "rms_frequency", "frequency_variance",
    "frequency_std", "spectrum_kurtosis",
    "spectral_kurtosis_mean", "spectral_kurtosis_std", "spectral_kurtosis_skewness",
)  # fmt: skip
NAMES = tuple(f"{signal}.{statistic}" for signal in SIGNALS for statistic in STATISTICS)
_grid = np.arange(len(NAMES)).reshape(len(SIGNALS), -1)
SETS = {7: _grid[0, :7], 28: _grid[:, :7].ravel(), 104: _grid.ravel()}

ENTROPY_BINS = 32  # the paper gives none; a reply of 1,000 samples still fills these
FRAME = 64  # samples in each frame of the spectral kurtosis, so that an EPC has about a hundred
KEPT_SHARE = 0.95  # of the nominal length: a tag 4 % fast, as Gen2 allows at 40 kHz, still fills it
_WINDOW = np.hanning(FRAME + 1)[:-1].astype(np.float32)
_TINY = 1e-30  # keeps a flat signal from dividing by zero, and fits a single-precision float


def reply_segment(read: Read) -> np.ndarray:
    """The reply's baseband. Its length depends on the link alone, as far as the tag's clock
    allows."""
    starts = read["chip_starts"]
    nominal = (
        KEPT_SHARE
        * len(read["chips"])
        * read["sample_rate"]
        / (2 * (read["link_blf_hz"] or read["blf_hz"]))
    )
    frames = max(1, int(min(nominal, starts[-1] - starts[0])) // FRAME)
    while fft.next_fast_len(frames, real=True) != frames:
        frames -= 1
    return read["baseband"][int(starts[0]) :][: frames * FRAME]


def four_signals(read: Read) -> np.ndarray:
    """Eqs. 1 to 4, with v0 in Eq. 3's numerator. Cluster 0 is the tag's idle state."""
    segment = reply_segment(read)
    active = segment * np.float32(np.sign(read["amplitude"])) > 0
    count = np.count_nonzero(active)
    v1 = segment @ active.astype(np.float32) / max(count, 1)
    v0 = (segment.sum() - v1 * count) / max(len(segment) - count, 1)
    signals = np.empty((4, len(segment)), np.float32)
    signals[0] = (1 + segment) * read["carrier_level"]
    signals[1] = (segment - v0) / (v1 - v0)
    signals[2] = active
    signals[3] = signals[1] - signals[2]
    return signals


def paper_features(read: Read, count: int = 104) -> np.ndarray:
    """The paper's 7, 28 or 104 features of a decoded reply, named by `NAMES[k] for k in
    SETS[count]`. Those of the spectrum are in Hz or its square."""
    chip = read["sample_rate"] / (2 * read["blf_hz"])
    return signal_statistics(four_signals(read), read["sample_rate"], round(chip)).ravel()[
        SETS[count]
    ]


def signal_statistics(signals: np.ndarray, sample_rate: float, shortest_lag: int) -> np.ndarray:
    """The 26 statistics of each row. The first row must be the second, scaled and shifted."""
    length = signals.shape[1]
    mean = signals.mean(axis=1, dtype=np.float64)
    centred = signals - mean[:, None].astype(np.float32)
    moment2, skewness, kurtosis = _moments(centred)
    magnitude = np.abs(signals)
    mean_absolute, root_mean = magnitude.mean(axis=1), np.sqrt(magnitude).mean(axis=1)
    highest, lowest = signals.max(axis=1), signals.min(axis=1)
    peak, rms = np.maximum(highest, -lowest), np.sqrt(moment2 + mean**2)
    variance = moment2 * length / (length - 1)

    scale = ENTROPY_BINS / (highest - lowest + _TINY)
    bins = ((signals - lowest[:, None]) * scale[:, None].astype(np.float32)).astype(np.intp)
    np.minimum(bins, ENTROPY_BINS - 1, out=bins)
    shares = np.array([np.bincount(row, minlength=ENTROPY_BINS) for row in bins]) / length
    entropy = -(shares * np.log2(shares + _TINY)).sum(axis=1)

    # Scale and shift change none of these, so the first two rows share them.
    autocorrelation, *spectral = _spectral(centred[1:], sample_rate, shortest_lag)[:, [0, 0, 1, 2]]
    return np.column_stack(
        [mean, variance, autocorrelation, skewness, kurtosis, entropy, moment2,
         np.sqrt(variance), rms, rms / (mean_absolute + _TINY), peak / (rms + _TINY),
         peak / (mean_absolute + _TINY), peak / (root_mean**2 + _TINY),
         highest, lowest, highest - lowest, mean_absolute, *spectral]
    )  # fmt: skip


def _moments(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Second central moment, skewness and kurtosis of each row."""
    count = centred.shape[1]
    moment2 = np.einsum("ij,ij->i", centred, centred).astype(float) / count
    standard = centred * (1 / np.sqrt(moment2 + _TINY))[:, None].astype(centred.dtype)
    squares = standard * standard
    third, fourth = (np.einsum("ij,ij->i", squares, other) / count for other in (standard, squares))
    return moment2, third, fourth


def _spectral(centred: np.ndarray, sample_rate: float, shortest_lag: int) -> np.ndarray:
    length = centred.shape[1]
    # Padded for the autocorrelation; every other bin is the plain spectrum's.
    padded = fft.rfft(centred, 2 * length)
    padded_power = padded.real**2 + padded.imag**2
    lags = fft.irfft(padded_power)[:, :length]
    autocorrelation = lags[:, min(max(shortest_lag, 1), length - 1) :].max(axis=1) / (
        lags[:, 0] + _TINY
    )

    power = padded_power[:, ::2]
    hertz = np.arange(power.shape[1]) * (sample_rate / length)
    total, first, second = np.stack([hertz**0, hertz, hertz**2]) @ power.T.astype(float)
    centroid, mean_square = first / (total + _TINY), second / (total + _TINY)
    spread = np.maximum(mean_square - centroid**2, 0)
    amplitude = np.sqrt(power)
    spectrum_kurtosis = _moments(amplitude - amplitude.mean(axis=1, keepdims=True))[2]

    frames = fft.rfft(centred.reshape(len(centred), -1, FRAME) * _WINDOW)
    frame_power = frames.real**2 + frames.imag**2
    squares = np.einsum("ijk,ijk->ik", frame_power, frame_power).astype(float)
    # Less 2, which is what Gaussian noise gives.
    by_bin = frames.shape[1] * squares / (frame_power.sum(axis=1).astype(float) ** 2 + _TINY) - 2
    average = by_bin.mean(axis=1)
    variance, skewness, _ = _moments(by_bin - average[:, None])
    return np.array(
        [autocorrelation, centroid, mean_square, np.sqrt(mean_square), spread, np.sqrt(spread),
         spectrum_kurtosis, average, np.sqrt(variance), skewness]
    )  # fmt: skip
