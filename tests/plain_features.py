# SPDX-License-Identifier: GPL-3.0-or-later
"""The paper's features written the plain way: the oracle, and the benchmark's baseline."""

import numpy as np
from scipy import signal, stats

from rfprint.tags.features import reply_segment


def statistics(x, rate, shortest_lag):
    centred = x - np.mean(x)
    rms, peak, mean_absolute = np.sqrt(np.mean(x**2)), np.max(np.abs(x)), np.mean(np.abs(x))
    lags = signal.correlate(centred, centred, method="fft")[len(x) - 1 :]
    spectrum, hertz = np.abs(np.fft.rfft(centred)), np.fft.rfftfreq(len(x), 1 / rate)
    centroid, mean_square = (np.average(hertz**k, weights=spectrum**2) for k in (1, 2))
    frames = np.abs(signal.stft(centred, window="hann", nperseg=64, noverlap=0, boundary=None)[2])
    by_bin = np.mean(frames**4, axis=1) / np.mean(frames**2, axis=1) ** 2 - 2
    return [
        np.mean(x),
        np.var(x, ddof=1),
        np.max(lags[shortest_lag:]) / lags[0],
        stats.skew(x),
        stats.kurtosis(x, fisher=False),
        stats.entropy(np.histogram(x, 32)[0], base=2),
        np.var(x),
        np.std(x, ddof=1),
        rms,
        rms / mean_absolute,
        peak / rms,
        peak / mean_absolute,
        peak / np.mean(np.sqrt(np.abs(x))) ** 2,
        np.max(x),
        np.min(x),
        np.ptp(x),
        mean_absolute,
        centroid,
        mean_square,
        np.sqrt(mean_square),
        mean_square - centroid**2,
        np.sqrt(mean_square - centroid**2),
        stats.kurtosis(spectrum, fisher=False),
        np.mean(by_bin),
        np.std(by_bin),
        stats.skew(by_bin),
    ]


def plain_features(read):
    segment = reply_segment(read).astype(float)
    baseband = (1 + segment) * read["carrier_level"]
    expected = segment * read["amplitude"] > 0
    v0, v1 = baseband[~expected].mean(), baseband[expected].mean()
    normalised = (baseband - v0) / (v1 - v0)
    lag = round(read["sample_rate"] / (2 * read["blf_hz"]))
    signals = (baseband, normalised, expected.astype(float), normalised - expected)
    return np.concatenate([statistics(x, read["sample_rate"], lag) for x in signals])
