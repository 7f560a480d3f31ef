# SPDX-License-Identifier: GPL-3.0-or-later
"""Nexmon's CSI packets, as batches from one sender.

Only the 52 subcarriers of the primary 20 MHz are kept, since every OFDM frame fills those, however
wide the channel is.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from rfprint.errors import InputError
from rfprint.wifi.capture import Packet
from rfprint.wifi.csi import SUBCARRIERS, Batch, csiread

CHIPS = {0x0001: "4339", 0x0065: "43455c0", 0xDEAD: "4358", 0x006A: "4366c0"}
_OTHER_CODES = {0xA6DC: "43455c0", 0x0003: "4358", 0xE834: "4366c0"}  # in other firmware
BANDWIDTHS = {2: 20, 3: 40, 4: 80}  # by bits 11 to 13 of the channel specification
MAGIC = b"\x11\x11"
_BEFORE_IP = {1: 14, 12: 0, 101: 0, 228: 0, 113: 16, 276: 20}  # by link type
_BYTES_IN_20_MHZ = 4 * 64  # 64 subcarriers of 4 bytes


class Layout(NamedTuple):
    sender: slice
    settings: slice  # the core and stream, the channel and the chip; the first extractor has none


# By the length of the header, which is all that tells them apart.
LAYOUTS = {
    14: Layout(slice(4, 10), slice(0)),  # the first extractor's
    18: Layout(slice(4, 10), slice(12, 18)),
    44: Layout(slice(10, 16), slice(38, 44)),  # a fork's, with the frame's three addresses
    70: Layout(slice(4, 10), slice(12, 18)),  # a fork's, with the receiver's gains
}
# Some firmware adds four bytes after the datagram.
_WITH_TRAILER = {header + 4 for header in LAYOUTS} - LAYOUTS.keys()
_UNKNOWN = Layout(slice(0), slice(0))


def payload_of(packet: Packet) -> bytes | None:
    """What Nexmon sent, if this is one of its UDP packets."""
    at, data = _BEFORE_IP.get(packet[0]), packet[3]
    # IPv4 with no options (0x45) and UDP (17), whose headers take 28 bytes.
    if at is None or not data.startswith(MAGIC, at + 28) or data[at] != 0x45 or data[at + 9] != 17:
        return None
    payload = data[at + 28 :]
    if len(payload) % _BYTES_IN_20_MHZ in _WITH_TRAILER and (
        payload.endswith(bytes(4)) or data[at + 24] << 8 | data[at + 25] == len(payload) + 4
    ):
        return payload[:-4]
    return payload


def _place(settings: bytes) -> int:
    """The spatial stream times 8, plus the core. Firmware differs in which byte holds it."""
    return settings[0] | settings[1] if settings else 0


def _unpacked(chip: str, bandwidth: int, payloads: list[bytes]) -> np.ndarray:
    size = _BYTES_IN_20_MHZ * bandwidth // 20
    unpacker, header = (
        csiread().Nexmon(None, chip, bandwidth, if_report=False),
        2 * MAGIC + bytes(14),
    )
    unpack, values = unpacker.pmsg, bytearray()
    unpack(header + payloads[0][-size:])
    unpacked = unpacker.csi[0].data  # it uses the same array every time
    for payload in payloads:
        unpack(header + payload[-size:])
        values += unpacked
    return np.frombuffer(values, complex).reshape(len(payloads), -1).astype("c8")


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

    def _chip(self, settings: bytes) -> str:
        code = int.from_bytes(settings[4:], "little")
        stated = CHIPS.get(code) or _OTHER_CODES.get(code)
        if stated and self.chip not in (None, stated):
            raise InputError(f"the packets are from a bcm{stated}, but --chip says {self.chip}")
        if not (chip := stated or self.chip):
            which = f" that is known ({code:#x})" if settings else ""
            raise InputError(f"the packets name no chip{which}; give --chip")
        return chip

    def _bandwidth(self, size: int, stated: int | None) -> int:
        parts, header = divmod(size, _BYTES_IN_20_MHZ)
        if stated and 20 * parts < stated:
            raise InputError(
                f"packets of {size} bytes are too short for {stated} MHz; capture them whole, "
                "with tcpdump -s 0"
            )
        # A fork is known only by its length, so its channel must bear that out.
        agrees = stated == 20 * parts if stated else header in (14, 18)
        if header not in LAYOUTS or 20 * parts not in BANDWIDTHS.values() or not agrees:
            raise InputError(
                f"packets of {size} bytes are in no layout that is known: a header of "
                f"{', '.join(map(str, LAYOUTS))} bytes, then the CSI of the channel that it names. "
                f"These would have a header of {header} bytes, unless they were cut short"
            )
        if self.bandwidth not in (None, 20 * parts):
            raise InputError(
                f"the packets are of {20 * parts} MHz, not --bandwidth {self.bandwidth}"
            )
        return 20 * parts

    def batch(self, mac: bytes, settings: bytes, payloads: list[bytes], time_s: float) -> Batch:
        """Of packets that share their sender, settings and length."""
        channel, size = int.from_bytes(settings[2:4], "little"), len(payloads[0])
        stated = BANDWIDTHS.get(channel >> 11 & 7)
        bandwidth, chip = self._bandwidth(size, stated), self._chip(settings)
        # Broadcom's channel specification has the primary 20 MHz in bits 8 to 10, and the band in
        # the top two.
        primary = (channel >> 8 & 7) % (bandwidth // 20) if stated else 0
        count = bandwidth * 16 // 5  # 64 subcarriers in each 20 MHz
        receiver = f"bcm{chip} core {_place(settings) & 7}, {bandwidth} MHz"
        receiver += f" (part {primary + 1})" * (bandwidth > 20)
        receiver += f" at {5 if channel >> 14 else 2.4} GHz" * bool(settings)
        kept = SUBCARRIERS + 64 * primary + 32 - count // 2
        csi = _unpacked(chip, bandwidth, payloads).take(kept, axis=1)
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
        if payload.startswith(MAGIC):
            size = len(payload)
            sender, settings = LAYOUTS.get(size % _BYTES_IN_20_MHZ, _UNKNOWN)
            self._groups[payload[sender], payload[settings], size].append(payload)
            self.waiting += 1
            self._time_s = time_s
        else:
            self.refuse("they are not Nexmon's")

    def refuse(self, why: str, count: int = 1) -> None:
        self.refused, self.why_refused = self.refused + count, why

    def batches(self) -> Iterator[Batch]:
        groups = {key: own for key, own in self._groups.items() if not _place(key[1]) & 0x38}
        self._groups.clear()
        self.waiting, cores = 0, [_place(key[1]) & 7 for key in groups]
        if self._core is None and cores:
            self._core = min(cores)
        for ((mac, settings, _), payloads), core in zip(groups.items(), cores):
            if core == self._core:
                try:
                    yield self.nexmon.batch(mac, settings, payloads, self._time_s)
                    self.taken += len(payloads)
                except InputError as error:
                    self.refuse(str(error), len(payloads))
