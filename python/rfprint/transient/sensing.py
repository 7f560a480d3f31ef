# SPDX-License-Identifier: GPL-3.0-or-later
"""Compressed sensing: sparse bases, measurement matrices, and Bayesian reconstruction."""

import numpy as np
from scipy import fft

BASES = {"dct": 160, "dwt": 230}  # with the paper's number of measurements for each
MATRICES = ("sparse", "gaussian", "bernoulli", "toeplitz")
ONES_IN_A_COLUMN = 4  # few, so that it is sparse, but enough that no two columns are alike


def coefficients(envelopes: np.ndarray, basis: str) -> np.ndarray:
    """Both bases are orthonormal, so an error in these is the same error in the envelope."""
    if basis == "dct":
        return fft.dct(envelopes, norm="ortho")
    import pywt

    return np.concatenate(pywt.wavedec(envelopes, "db4", "periodization"), axis=-1)


def measurement_matrix(kind: str, rows: int, columns: int, seed: int = 0) -> np.ndarray:
    random = np.random.default_rng(seed)
    if kind == "sparse":
        ranks = random.random((rows, columns)).argsort(axis=0)
        return (ranks < ONES_IN_A_COLUMN) / np.sqrt(ONES_IN_A_COLUMN)
    if kind == "toeplitz":
        diagonals = random.choice([-1.0, 1.0], rows + columns - 1)
        matrix = diagonals[np.arange(rows)[:, None] - np.arange(columns) + columns - 1]
    elif kind == "bernoulli":
        matrix = random.choice([-1.0, 1.0], (rows, columns))
    else:
        matrix = random.standard_normal((rows, columns))
    return matrix / np.sqrt(rows)


def reconstruct(matrix: np.ndarray, measurements: np.ndarray, rounds: int = 60) -> np.ndarray:
    """Sparse Bayesian learning: each coefficient has a Gaussian prior, whose variance is fitted to
    the measurements and for most falls to nothing."""
    energy = float(np.mean(measurements**2)) + 1e-300
    active, variances = np.arange(matrix.shape[1]), np.full(matrix.shape[1], energy)
    noise = 1e-6 * energy * np.eye(len(measurements))  # 60 dB down: it only keeps the solve stable
    for _ in range(rounds):
        columns = matrix[:, active]
        solved = np.linalg.solve((columns * variances) @ columns.T + noise, columns)
        means = variances * (measurements @ solved)
        determined = variances * (columns * solved).sum(axis=0)
        variances = means**2 / np.maximum(determined, 1e-12)  # MacKay's update
        keep = variances > 1e-9 * energy  # far below that noise
        active, variances, means = active[keep], variances[keep], means[keep]
    result = np.zeros(matrix.shape[1])
    result[active] = means
    return result


def reconstruction_error(envelopes: np.ndarray, basis: str, kind: str, measurements: int) -> float:
    """The mean relative error of envelopes that are measured and then rebuilt."""
    matrix = measurement_matrix(kind, measurements, envelopes.shape[1])
    errors = [
        np.linalg.norm(reconstruct(matrix, matrix @ row) - row) / np.linalg.norm(row)
        for row in coefficients(envelopes, basis)
    ]
    return float(np.mean(errors))
