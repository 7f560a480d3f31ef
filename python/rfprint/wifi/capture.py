# SPDX-License-Identifier: GPL-3.0-or-later
"""The packets of a pcap or pcapng file.

dpkt takes over twice as long for either (`./run benchmark jobs`), passes on half a packet at the
end of a cut file, and gives every interface of a pcapng file the first one's link type and clock.
csiread cannot stream, and reads neither pcapng nor beacons.
"""

import logging
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from rfprint.errors import InputError

log = logging.getLogger(__name__)

START_BYTES = 1 << 16  # that a file's kind is told from
LARGEST_BLOCK = 1 << 24  # no packet comes near it, so a longer one is damage
# Pcap's two magic numbers, for times in microseconds and in nanoseconds.
_PCAP = {
    struct.pack(f"{order}I", magic): (order, tick_s)
    for magic, tick_s in ((0xA1B2C3D4, 1e-6), (0xA1B23C4D, 1e-9))
    for order in "<>"
}
_SECTION = b"\n\r\r\n"
_CUT = "it ends inside a packet"
_OTHERS = {
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"PK": "a ZIP archive; unpack it first",
    b"MATLAB": "a MATLAB file",
    b"\x93NUMPY": "a NumPy array",
    b"\xff\xfe": "UTF-16 text; save it as UTF-8",
}
Reader = Callable[[int], bytes]
# Its link type, interface, time and bytes, and whether no snapshot length has shortened it.
Packet = tuple[int, int, float, bytes, bool]


def _check(size: int) -> None:
    if size > LARGEST_BLOCK:
        raise ValueError(f"a packet claims to have {size} bytes")


def _pcap(file: BufferedReader, read: Reader, order: str, tick_s: float) -> Iterator[Packet]:
    link = struct.unpack(f"{order}16xI", read(20))[0] & 0xFFFF
    header, block = struct.Struct(f"{order}4I").unpack_from, b""
    while more := file.read1(1 << 20):
        block, at = block + more, 0
        size = len(block)
        # The length of a record's header.
        while at + 16 <= size:
            seconds, ticks, kept, sent = header(block, at)
            if (end := at + 16 + kept) > size:
                _check(kept)
                break
            yield link, 0, seconds + ticks * tick_s, block[at + 16 : end], kept >= sent
            at = end
        block = block[at:]
    if block:
        raise ValueError(_CUT)


def _tick_s(options: bytes, order: str) -> float:
    at = 0
    while at + 5 <= len(options):
        code, length, value = struct.unpack_from(f"{order}HHB", options, at)
        # If_tsresol: a power of ten, or with the top bit set, of two.
        if code == 9:
            return 0.5 ** (value - 128) if value >= 128 else 10.0**-value
        at += 4 + (length + 3) // 4 * 4
    return 1e-6


def _pcapng(read: Reader) -> Iterator[Packet]:
    start, order = _SECTION + read(8), "<"
    interfaces: list[tuple[int, float]] = []
    while start:
        if start[:4] == _SECTION:
            order, interfaces = "<" if start[8] == 0x4D else ">", []
        kind, length = struct.unpack_from(f"{order}II", start)
        # Its type, and its length at both ends.
        if length < 12:
            raise ValueError("a block has no length")
        body = start[8:] + read(length - 12)
        if kind == 1:
            interfaces.append(
                (struct.unpack_from(f"{order}H", body)[0], _tick_s(body[8:-4], order))
            )
        # An Enhanced Packet Block.
        elif kind == 6:
            interface, high, low, kept, sent = struct.unpack_from(f"{order}5I", body)
            link, tick_s = interfaces[interface]
            time_s = (high << 32 | low) * tick_s
            yield link, interface, time_s, body[20:-4][:kept], kept >= sent
        start = read(-12)


@contextmanager
def opened(path: str | Path) -> Iterator[BufferedReader]:
    """`-` is standard input."""
    if str(path) != "-" and (Path(path).is_dir() or not Path(path).exists()):
        raise InputError(f"{path}: {'is a folder' if Path(path).is_dir() else 'no such file'}")
    source = sys.stdin.fileno() if path == "-" else path
    with open(source, "rb", START_BYTES, closefd=path != "-") as file:
        assert isinstance(file, BufferedReader)
        yield file


def is_capture(start: bytes) -> bool:
    return start[:4] == _SECTION or start[:4] in _PCAP


def packets_of(file: BufferedReader, name: str) -> Iterator[Packet]:
    """A file that is cut off or damaged gives what comes before that."""

    def read(size: int) -> bytes:
        """With a negative size, the file may end here."""
        _check(size)
        data = file.read(abs(size))
        if len(data) < abs(size) and (data or size > 0):
            raise ValueError(_CUT)
        return data

    if not is_capture(magic := file.read(4)):
        start = magic + file.read(12)
        kinds = (kind for sign, kind in _OTHERS.items() if start.startswith(sign))
        raise InputError(
            f"{name} is not a pcap or pcapng capture, or an Intel 5300, Atheros or ESP32 log of "
            f"CSI: it is {next(kinds, 'something else' if start else 'empty')}"
        )
    try:
        yield from _pcap(file, read, *_PCAP[magic]) if magic in _PCAP else _pcapng(read)
    except (ValueError, IndexError, struct.error) as error:
        log.warning("%s is cut off or damaged (%s); the packets before that are used", name, error)


def packets_in(path: str | Path) -> Iterator[Packet]:
    with opened(path) as file:
        yield from packets_of(file, str(path))
