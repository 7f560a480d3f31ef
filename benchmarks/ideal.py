# SPDX-License-Identifier: GPL-3.0-or-later
"""The best that a detector can do which knows a reply's clock, start and phase, and has no CRC."""

import numpy as np
from scipy.special import ndtr

BITS = 128  # PC, a 96-bit EPC and CRC


def fm0_share(ebn0_db: float) -> float:
    return float(ndtr(np.sqrt(2 * 10 ** (ebn0_db / 10))) ** BITS)


def _halves(bit: int, last_bit: int, last_sign: int) -> tuple[int, int]:
    first = -last_sign if bit == last_bit == 0 else last_sign
    return first, -first if bit else first


def miller_share(ebn0_db: float, frames: int = 20_000) -> float:
    """Of random frames in which no other sequence fits better than the one sent, by Viterbi's
    algorithm. It is the same for every subcarrier."""
    rng = np.random.default_rng(0)
    sigma = 10 ** (-ebn0_db / 20)  # of a half bit at level 1
    last_bit, last_sign, sent = np.ones(frames, int), np.ones(frames, int), np.zeros(frames)
    scores = {(1, 1): np.zeros(frames)}
    for k in range(BITS + 1):
        allowed = (0, 1) if k < BITS else (1,)  # the dummy bit
        bits = rng.choice(allowed, frames)
        first = np.where(bits + last_bit == 0, -last_sign, last_sign)
        last_bit, last_sign = bits, np.where(bits, -first, first)
        a, b = np.array([first, last_sign]) + sigma * rng.standard_normal((2, frames))
        sent = sent + (first * a + last_sign * b)
        before, scores = scores, {}
        for state, score in before.items():
            for bit in allowed:
                x, y = _halves(bit, *state)
                scores[bit, y] = np.maximum(scores.get((bit, y), -np.inf), score + (x * a + y * b))
    return float(np.mean(sent >= np.max(list(scores.values()), axis=0)))
