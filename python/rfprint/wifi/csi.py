# SPDX-License-Identifier: GPL-3.0-or-later
"""Channel state information, whatever receiver measured it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.errors import InputError

SUBCARRIERS = np.r_[-26:0, 1:27]  # those that 802.11a and g fill
ESP32_SUBCARRIERS = SUBCARRIERS[SUBCARRIERS != 1]  # a fault of the chip spoils that one
ANTENNAS, STREAMS = 3, 2  # all that these cards have; and the streams that `Chains` parts
# The subcarriers of receivers that report every antenna, by how their description begins.
TONES = {
    "Intel 5300, 20 MHz": np.r_[-28:0:2, -1, 1:28:2, 28],
    "Intel 5300, 40 MHz": np.r_[-58:59:4],
    "Atheros, 20 MHz": np.r_[-28:0, 1:29],
    "Atheros, 40 MHz": np.r_[-58:-1, 2:59],
}
NO_ADDRESS = ""


@dataclass
class Batch:
    mac: str
    receiver: str  # CSI can be compared only with that from a receiver of the same description
    time_s: float | None  # of the last packet; ESP32 logs differ in where they keep it
    # A row of subcarriers for each packet. From the receivers in `TONES`, a packet has a row for
    # each of `ANTENNAS` and `STREAMS`, with zeros for those that it lacks.
    csi: np.ndarray


def without_band(receiver: str) -> str:
    return receiver.split(" at ")[0]


def packet_shape(receiver: str) -> tuple[int, ...]:
    if (tones := TONES.get(without_band(receiver))) is not None:
        return ANTENNAS, STREAMS, len(tones)
    return (len(ESP32_SUBCARRIERS if receiver.startswith("ESP32") else SUBCARRIERS),)


def csiread() -> Any:
    try:
        import csiread
    except ImportError as error:  # Debian has no package of it
        raise InputError("reading CSI needs the Python package csiread; pip install it") from error
    return csiread
