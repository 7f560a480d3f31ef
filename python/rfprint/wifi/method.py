"""What a way of fingerprinting CSI must offer."""

from typing import NamedTuple, Protocol

import numpy as np

WINDOW = 20  # the fewest packets that are judged or enrolled


class Visit(NamedTuple):
    label: str
    csi: np.ndarray
    skew_ppm: float | None


class Summary(NamedTuple):
    sums: np.ndarray  # they add up, so that no capture is held in memory
    usable: int  # packets
    foreign: int = 0  # packets that are plainly from another radio than the one claimed


class Likeness(NamedTuple):
    """To each fingerprint, up to 1."""

    seen: np.ndarray
    at_most: np.ndarray  # that noise could be hiding


def cosines(vector: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows @ vector / (np.linalg.norm(rows, axis=1) * np.linalg.norm(vector) + 1e-30)


class Method(Protocol):
    def summary(
        self, csi: np.ndarray, skew_ppm: float | None, claimed: np.ndarray | None = None
    ) -> Summary:
        """`claimed` is the fingerprint that the packets should have."""

    def fingerprint(self, summary: np.ndarray) -> np.ndarray: ...

    def likeness(self, summary: np.ndarray, fingerprints: np.ndarray) -> Likeness: ...
