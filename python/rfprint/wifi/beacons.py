# SPDX-License-Identifier: GPL-3.0-or-later
"""When each access point says that it sent its beacons, and when they arrived."""

import struct
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from rfprint.wifi.capture import Packet

PLAIN, PRISM, RADIOTAP, AVS, PPI = 105, 119, 127, 163, 192  # pcap's link types
LINKS = (PLAIN, PRISM, RADIOTAP, AVS, PPI)
_HAS_FCS, _BAD_FCS = 0x10, 0x40


def _unwrapped(link: int, data: bytes) -> tuple[bytes, int, int]:
    """The 802.11 frame, radiotap's flags, and its TSFT or 0."""
    if link != RADIOTAP:
        layout = {PRISM: "<4xI", AVS: ">4xI", PPI: "<2xH"}.get(link)
        return data[struct.unpack_from(layout, data)[0] if layout else 0 :], 0, 0
    length, present = struct.unpack_from("<2xHI", data)
    at, tsft = 8, 0  # after radiotap's version, length and first word of flags
    while data[at - 1] & 0x80:  # another word of flags follows
        at += 4
    # TSFT is the first field, of 8 bytes and aligned to 8.
    if present & 1:
        at = (at + 7) // 8 * 8 + 8
        tsft = struct.unpack_from("<q", data, at - 8)[0]
    return data[length:], data[at] if present & 2 else 0, tsft


class Beacons:
    def __init__(self) -> None:
        self._times: dict[tuple[bytes, int], array] = defaultdict(partial(array, "q"))

    def add(self, packet: Packet) -> None:
        link, interface, time_s, data, is_whole = packet
        try:
            frame, flags, tsft = _unwrapped(link, data)
        except (IndexError, struct.error):
            return
        # A beacon (0x80) has its BSSID at 16, and its 8-byte timestamp after the 24-byte header.
        if len(frame) >= 32 and frame[0] == 0x80 and not flags & _BAD_FCS:
            checked = flags & _HAS_FCS and is_whole
            sound = not checked or zlib.crc32(frame[:-4]) == int.from_bytes(frame[-4:], "little")
            sent_us = struct.unpack_from("<q", frame, 24)[0]
            host_ns = round(time_s * 1e9) % (1 << 63)
            self._times[frame[16:22], interface].extend((sent_us, tsft, host_ns, sound))

    def each(self) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        """A BSSID, and its beacons' times in microseconds: as sent, by TSFT, and by the host. Each
        interface has its own clock, so only the one that heard most is used."""
        most = {key[0]: one for key, one in sorted(self._times.items(), key=lambda p: len(p[1]))}
        for bssid in sorted(most):
            times = np.frombuffer(most[bssid], np.int64).reshape(-1, 4)
            # When every one of many fails its FCS, the file was edited, as to hide addresses.
            if times[:, 3].any() or len(times) < 10:
                times = times[times[:, 3] > 0]
            if len(times):
                sent_us, tsft_us, host_ns = (times[:, :3] - times[0, :3]).T.astype(float)
                yield bssid.hex(":"), sent_us, np.where(times[:, 1], tsft_us, np.nan), host_ns / 1e3
