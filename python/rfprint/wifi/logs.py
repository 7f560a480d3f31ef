# SPDX-License-Identifier: GPL-3.0-or-later
"""The logs of the Intel 5300, Atheros and ESP32 CSI tools, as batches from one sender.

csiread unpacks each binary record. Its own file readers cannot stream, and trust a record's lengths
so far as to write past their buffers, so the records are cut out and checked here.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from io import BufferedReader
from typing import Any

import numpy as np

from rfprint.wifi.csi import (
    ANTENNAS,
    ESP32_SUBCARRIERS,
    NO_ADDRESS,
    STREAMS,
    Batch,
    csiread,
    packet_shape,
)

_CHUNK = 1 << 18  # about a thousand packets
_CSI_RECORD, _FRAME_RECORD = 0xBB, 0xC1
_IN_ORDER = bytes([0b100100])  # Intel's code for antennas A, B, C
_ATHEROS_HEADER = 25  # bytes before the CSI
# Both Espressif's examples and ESP32-CSI-Tool put the address third, and the CSI in brackets.
_ESP32_LINE = re.compile(
    rb"CSI_DATA\W+\w+\W+((?:[0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2})\W([^[]{0,400})\[([-\d ,]*)\]"
)
_LONGEST_LINE = 1 << 16  # a line of CSI has a few thousand bytes

# A packet's sender, receiver, time, and what its log's `unpack` takes.
Packet = tuple[str, str, float | None, Any]


class Unsound(ValueError):
    """A record that is left out, and why."""


def _chunks(file: BufferedReader) -> Iterator[bytes]:
    return iter(partial(file.read1, _CHUNK), b"")


def _records(file: BufferedReader, order: str) -> Iterator[list[bytes]]:
    """Each follows its length. They come as they can be read, so that a pipe is not held up."""
    size_at, block = struct.Struct(f"{order}H").unpack_from, b""
    for more in _chunks(file):
        block, at, records = block + more, 0, []
        while at + 2 <= len(block) and (end := at + 2 + size_at(block, at)[0]) <= len(block):
            records.append(block[at + 2 : end])
            at = end
        block = block[at:]
        yield records
    if block:
        yield [b""]  # cut off, and so counted as unsound


def _lines(file: BufferedReader) -> Iterator[list[bytes]]:
    rest = b""
    for more in _chunks(file):
        *lines, rest = re.split(rb"[\r\n]", rest[-_LONGEST_LINE:] + more)
        yield lines
    yield [rest]


def _by_shape(
    receiver: str, packets: list[tuple[int, int, bytes]], reader: Callable[[int, int], Any]
) -> np.ndarray:
    """`reader` gives csiread's unpacker for so many antennas and streams."""
    csi, groups = np.zeros((len(packets), *packet_shape(receiver)), "c8"), defaultdict(list)
    for number, (antennas, streams, _) in enumerate(packets):
        groups[antennas, streams].append(number)
    for (antennas, streams), numbers in groups.items():
        unpacker, unpack = reader(antennas, streams)
        unpack(packets[numbers[0]][2])
        rows, unpacked = bytearray(), unpacker.csi[0].data  # it uses the same array every time
        for number in numbers:
            unpack(packets[number][2])
            rows += unpacked
        values = np.frombuffer(rows, complex).reshape(len(numbers), -1, antennas, streams)
        csi[numbers, :antennas, :streams] = values[..., :STREAMS].transpose(0, 2, 3, 1)
    return csi


@dataclass
class Intel:
    """Its records carry no address. The card lists its antennas in order of strength, which
    changes from packet to packet; they are all used alike, so that order does not matter."""

    name = "Intel 5300"

    @staticmethod
    def _is_sound(record: bytes) -> bool:
        # After a header of 21 bytes, each of 30 subcarriers has 2 bytes for every antenna and
        # stream, and 3 bits besides.
        if len(record) < 21 or not (1 <= record[9] <= ANTENNAS and 1 <= record[10] <= 3):
            return False
        return record[17] | record[18] << 8 == 60 * record[9] * record[10] + 12 == len(record) - 21

    @classmethod
    def begins(cls, start: bytes) -> bool:
        """Whether the records chain up to a sound one of CSI."""
        while len(start) > 2 and start[2] in (_CSI_RECORD, _FRAME_RECORD):
            end = 2 + int.from_bytes(start[:2], "big")
            if start[2] == _CSI_RECORD and cls._is_sound(start[2:end]):
                return True
            start = start[end:]
        return False

    def records(self, file: BufferedReader) -> Iterator[list[bytes]]:
        return _records(file, ">")

    def packet(self, record: bytes) -> Packet | None:
        if record and record[0] == _FRAME_RECORD:
            return None
        if not self._is_sound(record) or record[0] != _CSI_RECORD:
            raise Unsound("they are cut off or damaged")
        # Bit 11 of the rate flags marks 40 MHz.
        receiver = "Intel 5300, 40 MHz" if record[20] & 8 else "Intel 5300, 20 MHz"
        # With under three antennas, csiread would follow the permutation out of its array.
        unpermuted = record[:16] + _IN_ORDER + record[17:]
        time_s = int.from_bytes(record[1:5], "little") / 1e6
        return NO_ADDRESS, receiver, time_s, (record[9], record[10], unpermuted)

    def unpack(self, receiver: str, packets: list[Any]) -> np.ndarray:
        def reader(antennas: int, streams: int) -> Any:
            unpacker = csiread().Intel(None, antennas, streams, if_report=False)
            return unpacker, unpacker.pmsg

        return _by_shape(receiver, packets, reader)


@dataclass
class Atheros:
    order: str  # of bytes, which is the logging machine's
    skipped: int  # later versions of the tool begin with a byte that names the order
    name = "Atheros"

    def _is_sound(self, record: bytes) -> bool:
        if len(record) < _ATHEROS_HEADER:
            return False
        size, megahertz, payload = struct.unpack_from(f"{self.order}8xHH11xH", record)
        # Wi-Fi's bands lie between these.
        return _ATHEROS_HEADER + size + payload == len(record) and 2000 < megahertz < 7200

    def begins(self, start: bytes) -> bool:
        start = start[self.skipped :].ljust(2)
        return self._is_sound(start[2:][: struct.unpack_from(f"{self.order}H", start)[0]])

    def records(self, file: BufferedReader) -> Iterator[list[bytes]]:
        file.read(self.skipped)
        return _records(file, self.order)

    def packet(self, record: bytes) -> Packet | None:
        if not self._is_sound(record):
            raise Unsound("they are cut off or damaged")
        time_us, size, megahertz, failed, tones, antennas, streams = struct.unpack_from(
            f"{self.order}QHHB3x3B", record
        )
        if not size or failed:  # a frame that was not sounded, or was received with an error
            return None
        # The subcarriers of 802.11n, at 20 and at 40 MHz.
        sound = tones in (56, 114) and 1 <= antennas <= ANTENNAS and 1 <= streams <= 3
        if not sound or 8 * size < 20 * tones * antennas * streams:  # ten bits for each part
            raise Unsound("their CSI is not of the size that their header gives")
        sender = record[_ATHEROS_HEADER + size :][10:16]  # the frame's second address
        receiver = (
            f"Atheros, {20 if tones == 56 else 40} MHz at {5 if megahertz > 3000 else 2.4} GHz"
        )
        mac = sender.hex(":") if len(sender) == 6 else NO_ADDRESS
        return mac, receiver, time_us / 1e6, (antennas, streams, record + bytes(2))

    def unpack(self, receiver: str, packets: list[Any]) -> np.ndarray:
        def reader(antennas: int, streams: int) -> Any:
            tones = packet_shape(receiver)[-1]
            unpacker = csiread().Atheros(None, antennas, streams, tones=tones, if_report=False)
            return unpacker, partial(unpacker.pmsg, endian="big" if self.order == ">" else "little")

        return _by_shape(receiver, packets, reader)


@dataclass
class Esp32:
    """The legacy training field, which comes first. csiread reads only ESP32-CSI-Tool's lines, not
    Espressif's, and leaves the subcarriers in the order of the log."""

    name = "ESP32"

    @staticmethod
    def begins(start: bytes) -> bool:
        return b"CSI_DATA" in start

    def records(self, file: BufferedReader) -> Iterator[list[bytes]]:
        return _lines(file)

    def packet(self, record: bytes) -> Packet | None:
        if b"CSI_DATA" not in record or b"rssi" in record:  # the console's other lines; a header
            return None
        if not (found := _ESP32_LINE.search(record)):
            raise Unsound("they are cut off, or lack an address or the CSI in brackets")
        try:
            values = np.array(found[3].replace(b",", b" ").split(), "f4")
        except ValueError:
            raise Unsound("their CSI holds something that is not a number") from None
        if len(values) < 128 or len(values) in (212, 228, 234, 490):  # newer chips' other layouts
            raise Unsound(f"their {len(values) // 2} subcarriers do not begin with the legacy 64")
        if len(values) not in (128, 256, 376, 380, 384, 612):  # as Espressif lists them
            raise Unsound("their CSI has lost some of its numbers")
        tones = values[127::-1].copy().view("c8")[::-1]  # each imaginary part comes first
        # Alone, a channel starts at its centre, and beside another at its edge: find the guards.
        sizes = np.abs(tones)
        # The guard band is at the ends or in the middle, by the order of the 64, and is 12 dB or
        # more down.
        ends, middle = sizes[2:5].sum() + sizes[-3:].sum(), sizes[28:31].sum() + sizes[34:37].sum()
        if not min(ends, middle) < 0.25 * max(ends, middle):
            raise Unsound("they have no guard band, and so no layout that is known")
        centre = 32 if ends < middle else 0
        receiver = "ESP32, 20 MHz" + " of 40" * bool(centre)
        return found[1].decode().lower(), receiver, None, tones[ESP32_SUBCARRIERS + centre]

    def unpack(self, receiver: str, packets: list[Any]) -> np.ndarray:
        return np.array(packets)


Log = Intel | Atheros | Esp32
_LOGS: list[Log] = [Intel(), *(Atheros(o, n) for o in "<>" for n in (0, 1)), Esp32()]


def log_that_begins(start: bytes) -> Log | None:
    return next((log for log in _LOGS if log.begins(start)), None)


def batches_in(file: BufferedReader, log: Log, refuse: Callable[[str], None]) -> Iterator[Batch]:
    """`refuse` is told why, for each record that is left out."""
    for records in log.records(file):
        groups, times_s = defaultdict(list), {}
        for record in records:
            try:
                packet = log.packet(record)
            except Unsound as error:
                refuse(str(error))
                continue
            if packet:
                groups[packet[:2]].append(packet[3])
                times_s[packet[:2]] = packet[2]
        for (mac, receiver), packets in groups.items():
            yield Batch(mac, receiver, times_s[mac, receiver], log.unpack(receiver, packets))
