# SPDX-License-Identifier: GPL-3.0-or-later
"""Wi-Fi devices of one model, in rooms whose temperature and humidity change."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfprint.wifi import SenderEvidence
from rfprint.wifi.beacons import RADIOTAP
from rfprint.wifi.csi import SUBCARRIERS
from rfprint.wifi.nexmon import MAGIC
from rfprint.wifi.skew import estimate

CLIMATES = {
    "cold and dry": (10.0, 50.0),
    "cold and humid": (10.0, 70.0),
    "hot and dry": (30.0, 50.0),
    "hot and humid": (30.0, 70.0),
}
MODEL_RIPPLE, OWN_RIPPLE, RIPPLE_A_DEGREE, RIPPLE_A_VISIT = 0.005, 0.004, 0.0001, 0.001
CRYSTAL_PPM, PPM_A_DEGREE = 5.0, (-0.15, 0.05)
BEACON_S, PACKET_S = 0.1024, 0.005
_RECEIVER = "bcm43455c0 core 0, 20 MHz at 2.4 GHz"


def _noise(random: np.random.Generator, *shape: int) -> np.ndarray:
    return random.normal(0, 0.5**0.5, (*shape, 2)).view(complex)[..., 0]


@dataclass
class WifiRadio:
    mac: str
    ripple: np.ndarray
    ripple_a_degree: np.ndarray
    skew_ppm: float  # at 20 degrees
    ppm_a_degree: float

    def csi(
        self, random: np.random.Generator, celsius: float, humidity: float, packets: int
    ) -> np.ndarray:
        """In a new place. Humidity weakens the echoes, which drift slowly while it stands there."""
        delays = np.r_[0, random.exponential(1.0, 8)]  # in samples of 50 ns
        echoes = _noise(random, 9) * np.exp(-delays / 2) * 0.3 * (1 - 0.005 * (humidity - 60))
        turning = np.exp(1j * np.outer(np.arange(packets), random.normal(0, 0.002, 9)))
        paths = (echoes + np.eye(9)[0]) * turning
        late = np.outer(random.uniform(-1, 1, packets), SUBCARRIERS) / 64
        csi = paths @ np.exp(-2j * np.pi * np.outer(delays, SUBCARRIERS) / 64)
        csi *= np.exp(2j * np.pi * (random.random((packets, 1)) - late))
        ripple = self.ripple + (celsius - 20) * self.ripple_a_degree
        csi *= 1 + ripple + RIPPLE_A_VISIT * _noise(random, len(SUBCARRIERS))
        csi += _noise(random, *csi.shape) * 10 ** (-random.uniform(30, 38) / 20)
        return np.round(1000 * csi * SUBCARRIERS / (SUBCARRIERS - 1.5j)).astype("c8")

    def beacons(
        self, random: np.random.Generator, celsius: float, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """When each was sent and when it arrived, in microseconds of each side's clock."""
        true_us = 1e6 * (BEACON_S * np.arange(count) + random.exponential(3e-4, count))
        rate = 1 + 1e-6 * (self.skew_ppm + (celsius - 20) * self.ppm_a_degree)
        arrived_us = true_us + random.normal(1e9, 0.7, count)
        return np.floor(true_us * rate + random.uniform(0, 1e11)), np.floor(arrived_us)

    def visit(
        self, random: np.random.Generator, celsius: float, humidity: float, packets: int
    ) -> SenderEvidence:
        sent_us, arrived_us = self.beacons(random, celsius, 100)
        skew = estimate(self.mac, sent_us, arrived_us, arrived_us)
        return SenderEvidence(
            self.mac, "", {_RECEIVER: self.csi(random, celsius, humidity, packets)}, skew
        )


def like_radios(count: int, seed: int) -> list[WifiRadio]:
    random, size = np.random.default_rng([seed, 8]), len(SUBCARRIERS)
    shared = MODEL_RIPPLE * _noise(random, size)
    return [
        WifiRadio(
            f"02:00:00:00:{k >> 8:02x}:{k & 255:02x}",
            shared + OWN_RIPPLE * _noise(random, size),
            RIPPLE_A_DEGREE * _noise(random, size),
            random.normal(0, CRYSTAL_PPM),
            random.normal(*PPM_A_DEGREE),
        )
        for k in range(1, count + 1)
    ]


def any_climate(random: np.random.Generator) -> tuple[float, float]:
    return random.uniform(10, 30), random.uniform(50, 70)


def _write(path: Path, link: int, packets: Iterable[tuple[float, bytes]]) -> None:
    with path.open("xb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, link))
        for time_s, data in packets:
            file.write(struct.pack("<4I", *divmod(round(time_s * 1e6), 10**6), *2 * [len(data)]))
            file.write(data)


def write_csi(path: Path, mac: str, csi: np.ndarray) -> None:
    """As a Raspberry Pi with Nexmon would, on channel 6."""
    rows = np.zeros((len(csi), 64), "c8")
    rows[:, SUBCARRIERS] = csi
    size = 18 + 4 * 64
    before = b"\xff" * 6 + b"NEXMON\x08\x00" + struct.pack(">BxH4xBB2x", 0x45, size + 28, 1, 17)
    before += b"\n" * 4 + b"\xff" * 4 + struct.pack(">3H2x", 5500, 5500, size + 8)
    before += 2 * MAGIC + bytes.fromhex(mac.replace(":", "")) + struct.pack("<4xHH", 0x1006, 0x65)
    packets = (before + row.tobytes() for row in rows.view("f4").astype("<i2"))
    _write(path, 1, ((PACKET_S * k, data) for k, data in enumerate(packets)))


def write_beacons(path: Path, mac: str, sent_us: np.ndarray, arrived_us: np.ndarray) -> None:
    header = b"\x80\0\0\0" + b"\xff" * 6 + 2 * bytes.fromhex(mac.replace(":", "")) + b"\0\0"

    def packet(sent: int, arrived: int) -> tuple[float, bytes]:
        radiotap = struct.pack("<2xHIQ", 16, 1, arrived)
        return arrived / 1e6, radiotap + header + struct.pack("<QHH2x", sent, 100, 1)

    _write(path, RADIOTAP, map(packet, map(int, sent_us), map(int, arrived_us)))
