# SPDX-License-Identifier: GPL-3.0-or-later
"""Reading and writing tags from Python."""

import math
import queue
from collections.abc import Iterator
from typing import Any

from gnuradio import blocks, gr

import rfprint
from rfprint.blocks.messages import MessageBlock, unpack
from rfprint.errors import InputError
from rfprint.station.flowgraph import RadioFlowgraph, Record
from rfprint.station.radios import Radio

MEASURES = ("time_s", "rssi_db", "phase_rad", "snr_db", "center_frequency")
MOST_WAITING = 100_000  # reads that nobody has taken; the oldest then go
POLL_S = 0.05  # how soon a radio that has stopped is noticed


class _Inbox(MessageBlock):
    def __init__(self) -> None:
        super().__init__({"reads": self._keep_read, "results": self._keep_result})
        self.reads: queue.Queue[Record] = queue.Queue()
        self.results: queue.Queue[Record] = queue.Queue()

    def _keep_read(self, message: Any) -> None:
        fields = unpack(message)
        if fields.get("type", "epc") != "epc":
            return
        read = {"epc": fields["epc"], "tid": fields.get("tid") or None, "pc": fields["pc"]}
        read |= {key: fields[key] for key in MEASURES}
        if fields.get("data") or fields.get("problem"):
            read |= {key: fields[key] or None for key in ("data", "problem")}
        if self.reads.qsize() >= MOST_WAITING:
            self.reads.get_nowait()
        self.reads.put(read)

    def _keep_result(self, message: Any) -> None:
        result = {
            key: None if isinstance(value, str) and not value else value
            for key, value in reversed(unpack(message).items())
        }
        self.results.put(result)


class TagReader(RadioFlowgraph):
    """Reads tags for as long as its `with` block lasts. `settings` are the reader block's, and
    must name a `region`. With `listen_hz`, it only hears another reader's reads."""

    def __init__(self, radio: Radio, listen_hz: float = 0.0, **settings: Any) -> None:
        super().__init__(radio, None if listen_hz else {"region": None, **settings}, listen_hz)
        self._inbox = _Inbox()
        if self.reader:
            self.connect(self.loop, blocks.null_sink(gr.sizeof_gr_complex))
            for port in ("reads", "results"):
                self.msg_connect(self.loop, port, self._inbox, port)
        else:
            receiver = rfprint.tag_receiver(radio.sample_rate, epcs_only=True)
            self.connect(self.loop, receiver)
            self.msg_connect(receiver, "ok", self._inbox, "reads")
        self._until_s = 0.0

    def reads(self, seconds: float = math.inf) -> Iterator[Record]:
        """Each read in the next `seconds` of the radio's time, counted from its start or from the
        end of the last call. A read has `epc`, `tid`, `pc`, `time_s`, `rssi_db`, `phase_rad`,
        `snr_db` and `center_frequency`; and with a `bank` set, `data` and `problem`."""
        self._until_s += seconds
        for read in self._arrivals(self._inbox.reads):
            if (read["time_s"] if read else self.received_s()) > self._until_s:
                return
            if read:
                yield read

    def write(self, **request: Any) -> Record:
        """Writes `epc`, or `data` to `bank` from word `address` on, to the one tag in the field or
        the one whose EPC starts with `select_epc`. All is hex, as is `password`. The result has
        `ok` and `problem`, `epc` and `data` as read back, `was`, and the word addresses that were
        `changed` or are `unsure`. An interrupt stops it, and still gives the result."""
        if self.reader is None:
            raise InputError("a radio that only listens cannot write")
        self.reader.write(**request)
        try:
            result = next(filter(None, self._arrivals(self._inbox.results)))
        except (KeyboardInterrupt, InputError):
            self.reader.cancel_write()
            result = self._inbox.results.get()
        # Reads from before the write would show what is no longer there.
        self._inbox.reads, self._until_s = queue.Queue(), self.received_s()
        return result

    def _arrivals(self, inbox: queue.Queue[Record]) -> Iterator[Record | None]:
        """None now and then while nothing comes, for as long as the radio streams."""
        while True:
            try:
                yield inbox.get(timeout=POLL_S)
            except queue.Empty:
                self.check_streaming()
                yield None
