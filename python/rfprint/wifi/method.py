# SPDX-License-Identifier: GPL-3.0-or-later
"""What a way of fingerprinting CSI must offer."""

from typing import ClassVar, NamedTuple, Protocol

import numpy as np

WINDOW = 20  # the fewest packets that are judged or enrolled
NOISIEST = 0.1  # of a packet's power that may be left over; noise alone leaves half
# A long capture has thousands of stretches, and none may fail by chance: each is given this many
# standard errors, and this many times the noise that it shows.
STRETCH_SIGMAS, STRETCH_NOISE = 4, 1.5
FOREIGN_HELD = 0.35  # of the claimed ripple; its own packets hold about 1, and an unlike radio's 0
_NONE = np.zeros(0)


class DeviceCapture(NamedTuple):
    label: str
    csi: np.ndarray
    skew_ppm: float | None
    receiver: str = ""


class CsiSums(NamedTuple):
    sums: np.ndarray  # they add up, so that no capture is held in memory
    usable: int  # packets
    foreign: int = 0  # packets that are plainly from another radio than the one claimed
    blocks: np.ndarray = _NONE  # the sums of each `WINDOW` packets
    unchecked: np.ndarray = _NONE  # packets in each, sent in a way that the claimed one never did


class Likeness(NamedTuple):
    """To each fingerprint, up to 1."""

    seen: np.ndarray
    at_most: np.ndarray  # that noise could be hiding
    whole: np.ndarray  # as `seen`, with what the enrolled devices share left in


def energy(rows: np.ndarray) -> np.ndarray:
    """Along the last axis, of real or complex numbers in single precision."""
    return np.einsum("...k,...k->...", rows.view("f4"), rows.view("f4"))


def trust_in(left: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """The weight of a packet, from the energy that the slow shapes fit and that which they leave:
    0 if it is only noise. None counts as cleaner than 60 dB, so that one cannot outweigh all."""
    return (left < NOISIEST * fitted) / (left + 1e-6 * fitted + np.float32(1e-20))


def cosines(vector: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows @ vector / (np.linalg.norm(rows, axis=1) * np.linalg.norm(vector) + 1e-30)


def slow_shapes(tones: np.ndarray, delay_samples: float, count: int) -> np.ndarray:
    """Slepian's sequences: the columns that best hold every echo within that delay, either way."""
    apart = np.subtract.outer(tones, tones)
    # 64 subcarriers span 20 MHz, so a delay of one sample turns each by 1/64 of a cycle more.
    return np.linalg.eigh(np.sinc(apart * 2 * delay_samples / 64))[1][:, -count:]


def block_sums(rows: np.ndarray) -> np.ndarray:
    """For each `WINDOW` rows, the sums of the even and of the odd."""
    if short := -len(rows) % WINDOW:
        rows = np.concatenate([rows, np.zeros((short, *rows.shape[1:]), rows.dtype)])
    return rows.reshape(-1, WINDOW // 2, 2, *rows.shape[1:]).sum(axis=1)


def count_foreign(held: np.ndarray, doubt: np.ndarray) -> int:
    """Each packet's ripple holds about 1 times its own device's, give or take its noise."""
    # With three standard errors, noise alone condemns one packet in 700.
    return int(np.sum(held < np.minimum(FOREIGN_HELD, 1 - 3 * doubt)))


class CsiMethod(Protocol):
    # The range of the likeness under which a device is doubted. Its neighbours decide where.
    DOUBTED: ClassVar[tuple[float, float]]
    STEADY: ClassVar[bool]  # whether nearly all of a device's packets are alike

    def summary(
        self, csi: np.ndarray, skew_ppm: float | None, claimed: np.ndarray | None = None
    ) -> CsiSums:
        """`claimed` is the fingerprint that the packets should have."""

    def fingerprint(self, summary: np.ndarray) -> np.ndarray: ...

    def likeness(self, summary: np.ndarray, fingerprints: np.ndarray) -> Likeness: ...

    def at_most(self, stretches: np.ndarray, fingerprint: np.ndarray) -> np.ndarray:
        """The likeness that noise could be hiding in each of several summaries."""
