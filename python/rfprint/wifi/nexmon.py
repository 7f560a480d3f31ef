"""Nexmon's CSI packets, as batches from one sender.

Only the 52 subcarriers of the primary 20 MHz are kept, since every OFDM frame fills those, however
wide the channel is.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from rfprint.errors import InputError
from rfprint.wifi.capture import Packet

CHIPS = {0x0001: "4339", 0x0065: "43455c0", 0xDEAD: "4358", 0x006A: "4366c0"}
BANDWIDTHS = {2: 20, 3: 40, 4: 80}  # by bits 11 to 13 of the channel specification
SUBCARRIERS = np.r_[-26:0, 1:27]
MAGIC, HEADER = b"\x11\x11", 18
_BEFORE_IP = {1: 14, 12: 0, 101: 0, 228: 0, 113: 16, 276: 20}  # by link type


@dataclass
class Batch:
    mac: str
    receiver: str  # CSI can be compared only with that from a receiver of the same description
    time_s: float  # of the last packet
    csi: np.ndarray  # a row for each packet


def payload_of(packet: Packet) -> bytes | None:
    """What Nexmon sent, if this is one of its UDP packets."""
    at, data = _BEFORE_IP.get(packet[0]), packet[3]
    if at is None or not data.startswith(MAGIC, at + 28) or data[at] != 0x45 or data[at + 9] != 17:
        return None
    return data[at + 28 :]


def _place(payload: bytes) -> int:
    """The spatial stream times 8, plus the core. Firmware differs in which byte holds it."""
    return payload[12] | payload[13]


def _unpacker(chip: str, bandwidth: int) -> Any:
    try:
        import csiread
    except ImportError as error:  # Debian has no package of it
        raise InputError("reading CSI needs the Python package csiread; pip install it") from error

    return csiread.Nexmon(None, chip, bandwidth, if_report=False)


@dataclass(frozen=True)
class Nexmon:
    """What to assume where the packets do not say."""

    chip: str | None = None
    bandwidth: int | None = None

    def __post_init__(self) -> None:
        if self.chip not in (None, *CHIPS.values()):
            raise InputError(f"the chip must be one of {', '.join(CHIPS.values())}")
        if self.bandwidth not in (None, *BANDWIDTHS.values()):
            raise InputError("the bandwidth must be 20, 40 or 80")

    def batch(self, mac: bytes, payloads: list[bytes], time_s: float) -> Batch:
        """Of packets that share their sender, core, channel, chip and length."""
        first = payloads[0]
        channel, version = (int.from_bytes(first[at : at + 2], "little") for at in (14, 16))
        if not (chip := CHIPS.get(version) or self.chip):
            raise InputError(f"the packets name no chip that is known ({version:#x}); give --chip")
        # Each subcarrier takes 4 bytes, and some firmware adds 4 more at the end.
        by_length = {64: 20, 128: 40, 256: 80}.get((len(first) - HEADER) // 8 * 2)
        stated = BANDWIDTHS.get(channel >> 11 & 7)
        if not (bandwidth := stated or by_length or self.bandwidth):
            raise InputError("the packets do not say how wide the channel is; give --bandwidth")
        count = bandwidth * 16 // 5
        if len(first) < HEADER + 4 * count:  # csiread would read past the end
            raise InputError(
                f"packets of {len(first)} bytes are too short for {bandwidth} MHz; capture them "
                "whole, with tcpdump -s 0"
            )
        primary = (channel >> 8 & 7) % (bandwidth // 20) if stated else 0
        unpacker, magic = _unpacker(chip, bandwidth), 2 * MAGIC
        unpack, rows = unpacker.pmsg, bytearray()
        unpack(magic + first[4:])
        unpacked = unpacker.csi[0].data  # it uses the same array every time
        for payload in payloads:
            unpack(magic + payload[4:])  # newer firmware keeps the RSSI there
            rows += unpacked
        receiver = f"bcm{chip} core {_place(first) & 7}, {bandwidth} MHz"
        receiver += f" (part {primary + 1})" * (bandwidth > 20)
        receiver += f" at {5 if channel >> 14 else 2.4} GHz"
        kept = SUBCARRIERS + 64 * primary + 32 - count // 2
        csi = np.frombuffer(rows, complex).reshape(-1, count).astype("c8").take(kept, axis=1)
        return Batch(mac.hex(":"), receiver, time_s, csi)


@dataclass
class Collector:
    """Gathers packets into batches. It takes the first spatial stream, from the lowest core of the
    first batch."""

    nexmon: Nexmon
    waiting: int = 0
    taken: int = 0
    refused: int = 0
    why_refused: str = ""
    _core: int | None = None
    _time_s: float = 0
    _groups: dict[tuple[bytes, bytes, int], list[bytes]] = field(
        default_factory=partial(defaultdict, list)
    )

    def add(self, payload: bytes, time_s: float) -> None:
        if (size := len(payload) - HEADER) > 0 and payload.startswith(MAGIC):
            self._groups[payload[4:10], payload[12:18], size >> 3].append(payload)
            self.waiting += 1
            self._time_s = time_s
        else:
            self.refused, self.why_refused = self.refused + 1, "they are not Nexmon's"

    def batches(self) -> Iterator[Batch]:
        groups = {key: own for key, own in self._groups.items() if not _place(own[0]) & 0x38}
        self._groups.clear()
        self.waiting, cores = 0, [_place(own[0]) & 7 for own in groups.values()]
        if self._core is None and cores:
            self._core = min(cores)
        for ((mac, _, _), payloads), core in zip(groups.items(), cores):
            if core == self._core:
                try:
                    yield self.nexmon.batch(mac, payloads, self._time_s)
                    self.taken += len(payloads)
                except InputError as error:
                    self.refused, self.why_refused = self.refused + len(payloads), str(error)
