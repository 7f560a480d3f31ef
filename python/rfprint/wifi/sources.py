# SPDX-License-Identifier: GPL-3.0-or-later
"""Where CSI and beacons come from: a capture, a CSI tool's log, or Nexmon's live UDP stream."""

import logging
import socket
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path

from rfprint.errors import InputError
from rfprint.wifi.beacons import LINKS, Beacons
from rfprint.wifi.capture import START_BYTES, is_capture, opened, packets_of
from rfprint.wifi.csi import Batch
from rfprint.wifi.logs import Esp32, batches_in, log_that_begins
from rfprint.wifi.nexmon import Collector, Nexmon, payload_of

log = logging.getLogger(__name__)

EXTENSIONS = (".pcap", ".pcapng", ".cap", ".dat")
BATCH, LATEST_S = 2048, 0.1  # packets unpacked at once; and the longest that live ones wait
_SO_RXQ_OVFL = 40  # Linux then says how many datagrams it has had to drop
_LINK_NAMES = {0: "loopback", 1: "Ethernet", 101: "IP", 113: "Linux cooked", 276: "Linux cooked"}
_LINK_NAMES |= dict.fromkeys(LINKS, "802.11") | dict.fromkeys((187, 201, 251, 256), "Bluetooth")
_LINK_NAMES |= dict.fromkeys((195, 215, 230), "802.15.4") | dict.fromkeys((189, 220, 249), "USB")


def captures_among(files: Iterable[Path]) -> list[Path]:
    """The tools' logs have no extension of their own, so other files are looked into."""

    def holds_one(path: Path) -> bool:
        with opened(path) as file:
            return is_capture(start := file.peek(START_BYTES)) or bool(log_that_begins(start))

    return [file for file in files if file.suffix.lower() in EXTENSIONS or holds_one(file)]


class PacketCapture:
    """`beacons` fills as `batches` is read."""

    def __init__(self, path: str | Path, nexmon: Nexmon | None = None) -> None:
        self.name, self._path = str(path), path
        self.beacons, self._collector = Beacons(), Collector(nexmon or Nexmon())
        self._others: Counter[int] = Counter()
        self._csi_packets, self._kind = 0, "Nexmon"

    def batches(self, unpack: bool = True) -> Iterator[Batch]:
        collector = self._collector
        with opened(self._path) as file:
            start = file.peek(START_BYTES)
            tool = None if is_capture(start) else log_that_begins(start)
            # A console's first lines may arrive long before its CSI.
            if not tool and self._path == "-" and start[:4].strip() and start.isascii():
                tool = Esp32()
            if tool:
                self._kind = tool.name
                for batch in batches_in(file, tool, collector.refuse):
                    self._csi_packets = collector.taken = collector.taken + len(batch.csi)
                    yield batch
            else:
                yield from self._from_packets(file, unpack)
        if collector.refused and not collector.taken:
            raise InputError(
                f"{self.name}: no {self._kind} packet is usable: {collector.why_refused}"
            )
        if collector.refused:
            log.warning("%s: left out %d: %s", self.name, collector.refused, collector.why_refused)

    def _from_packets(self, file: BufferedReader, unpack: bool) -> Iterator[Batch]:
        collector, due_s = self._collector, 0.0 if self._path == "-" else None
        for packet in packets_of(file, self.name):
            link, _, time_s, _, _ = packet
            if (payload := payload_of(packet)) is None:
                self._others[link] += 1
                if link in LINKS:
                    self.beacons.add(packet)
                continue
            self._csi_packets += 1
            if unpack:
                collector.add(payload, time_s)
                if collector.waiting >= BATCH or (due_s is not None and time.monotonic() > due_s):
                    yield from collector.batches()
                    due_s = None if due_s is None else time.monotonic() + LATEST_S
        yield from collector.batches()

    def lacks(self, wanted: str) -> InputError:
        parts = [f"{self._csi_packets} {self._kind} CSI packets"] if self._csi_packets else []
        parts += [
            f"{count} other {_LINK_NAMES.get(link, f'link type {link}')} packets"
            for link, count in self._others.most_common(3)
        ]
        return InputError(f"{self.name} has no {wanted}: it holds {', '.join(parts) or 'nothing'}")


class Stream:
    """Anyone who can send to the port can forge CSI, so it listens on this machine only."""

    def __init__(self, port: int, nexmon: Nexmon | None = None) -> None:
        self._collector, self._overflowed = Collector(nexmon or Nexmon()), 0
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        # Room for thousands of datagrams while a batch is judged, if the system allows it.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RXQ_OVFL, 1)
        self._socket.settimeout(LATEST_S)
        try:
            self._socket.bind(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            self._socket.close()
            raise InputError(f"cannot listen on UDP port {port}: {error}") from error
        self.port = self._socket.getsockname()[1]

    @property
    def dropped(self) -> int:
        return self._overflowed + self._collector.refused

    def close(self) -> None:
        self._socket.close()

    def receive(self) -> list[Batch]:
        """What arrives within a tenth of a second or two."""
        collector, until_s, before = self._collector, time.monotonic() + LATEST_S, self.dropped
        while collector.waiting < BATCH and time.monotonic() < until_s:
            try:
                # The longest, at 80 MHz, has about 1,100 bytes.
                payload, notes, _, _ = self._socket.recvmsg(2048, 64)
            except TimeoutError:
                break
            collector.add(payload, time.time())
            if notes:
                self._overflowed = int.from_bytes(notes[0][2], sys.byteorder)
        batches = list(collector.batches())
        if self.dropped.bit_length() > before.bit_length():
            why = collector.why_refused or "they came too fast"
            log.warning("dropped %d packets so far: %s", self.dropped, why)
        return batches

    def batches(self) -> Iterator[Batch]:
        while True:
            yield from self.receive()
