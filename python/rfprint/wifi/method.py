"""What a way of fingerprinting CSI must offer."""

from typing import NamedTuple, Protocol

import numpy as np

WINDOW = 20  # the fewest packets that are judged or enrolled


class Visit(NamedTuple):
    label: str
    csi: np.ndarray
    skew_ppm: float | None


class Likeness(NamedTuple):
    """To each fingerprint, up to 1."""

    seen: np.ndarray
    at_most: np.ndarray  # had there been no noise


def cosines(vector: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows @ vector / (np.linalg.norm(rows, axis=1) * np.linalg.norm(vector) + 1e-30)


class Method(Protocol):
    def summary(self, csi: np.ndarray, skew_ppm: float | None) -> tuple[np.ndarray, int]:
        """And how many packets were of use. Summaries add up, so no capture is held in memory."""

    def fingerprint(self, summary: np.ndarray) -> np.ndarray: ...

    def likeness(self, summary: np.ndarray, fingerprints: np.ndarray) -> Likeness: ...

    def foreign(self, csi: np.ndarray, fingerprint: np.ndarray) -> int:
        """How many packets are plainly from another radio."""
