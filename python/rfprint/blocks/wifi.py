# SPDX-License-Identifier: GPL-3.0-or-later
"""CSI travels as a stream of vectors, so that a file cannot outrun the identifier. A `sender` tag
starts each run of one sender's packets, and an `end` tag is on a capture's last. A packet that
is not of 52 values takes as many vectors as it needs, with zeros after it."""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pmt
from gnuradio import gr

from rfprint import _blocks
from rfprint.blocks.messages import result_pdu
from rfprint.calibration import FALSE_ACCEPT
from rfprint.verdict import Verdict
from rfprint.wifi import Identifier, Nexmon, WifiModel, skews_in
from rfprint.wifi.csi import SUBCARRIERS, Batch, packet_shape
from rfprint.wifi.identify import LIVE_WINDOW
from rfprint.wifi.sources import BATCH, PacketCapture, Stream

_WIDTH = len(SUBCARRIERS)
_CSI = [(np.complex64, _WIDTH)]


def _as_vectors(csi: np.ndarray) -> np.ndarray:
    rows = csi.reshape(len(csi), -1)
    if short := -rows.shape[1] % _WIDTH:
        rows = np.pad(rows, [(0, 0), (0, short)])
    return rows.reshape(-1, _WIDTH)


class csi_source(gr.sync_block):
    """Plays a capture or log once or, with no `path`, listens to Nexmon on a local UDP port."""

    def __init__(
        self, path: str = "", port: int = 5500, chip: str = "", bandwidth: int = 0
    ) -> None:
        nexmon = Nexmon(chip or None, bandwidth or None)
        self.stream = None if path else Stream(port, nexmon)
        self._batches = self._received(self.stream) if self.stream else self._played(path, nexmon)
        gr.sync_block.__init__(self, "csi_source", None, _CSI)
        self.set_min_output_buffer(0, 2 * BATCH)  # or every batch is cut into a dozen calls
        self._rest, self._is_last = np.empty(0), False

    @staticmethod
    def _played(path: str, nexmon: Nexmon) -> Iterator[tuple[Batch | None, bool]]:
        capture = PacketCapture(path, nexmon)
        if (first := next(batches := capture.batches(), None)) is None:
            raise capture.lacks("CSI")
        return ((one, after is None) for one, after in pairwise(chain([first], batches, [None])))

    @staticmethod
    def _received(stream: Stream) -> Iterator[tuple[Batch | None, bool]]:
        while True:  # a turn with nothing lets the flowgraph stop
            yield from ((batch, False) for batch in [*stream.receive(), None])

    def work(self, _: Any, outputs: list[np.ndarray]) -> int:
        if not len(self._rest):
            batch, self._is_last = next(self._batches, (None, True))
            if batch is None:
                return -1 if self._is_last else 0
            sender = json.dumps([batch.mac, batch.receiver, batch.time_s]).encode()
            self._tag(0, "sender", pmt.init_u8vector(len(sender), list(sender)))
            self._rest = _as_vectors(batch.csi)
        count = min(len(outputs[0]), len(self._rest))
        outputs[0][:count], self._rest = self._rest[:count], self._rest[count:]
        if self._is_last and not len(self._rest):
            self._tag(count - 1, "end", pmt.PMT_T)
        return count

    def _tag(self, offset: int, key: str, value: Any) -> None:
        self.add_item_tag(0, self.nitems_written(0) + offset, pmt.intern(key), value)


class wifi_identifier(gr.sync_block):
    """Sends a verdict for each `window` packets of a sender; with 0, one at the capture's end.
    Packets with no sound `sender` tag before them are counted in `dropped`."""

    def __init__(
        self,
        model: str,
        window: int = LIVE_WINDOW,
        beacons: str = "",
        false_accept: float = FALSE_ACCEPT,
        name: str = "",
    ) -> None:
        skews = skews_in(beacons) if beacons else []
        self._identifier = Identifier(
            WifiModel.load(model), window or None, skews, false_accept, name or None
        )
        self._part = np.zeros((0, _WIDTH), "c8")  # of a packet whose rest is still to come
        gr.sync_block.__init__(self, "wifi_identifier", _CSI, None)
        self._out = _blocks.Outlet(self.to_basic_block(), "out")
        self._sender: tuple[str, str, float | None] | None = None
        self.dropped = 0

    def _send(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            self._out.send(result_pdu(verdict.record()))

    def _take(self, vectors: np.ndarray) -> None:
        if not self._sender:
            self.dropped += len(vectors)
            return
        size = math.prod(shape := packet_shape(self._sender[1]))
        each = -(-size // _WIDTH)
        if len(self._part):
            vectors = np.concatenate([self._part, vectors])
        count = len(vectors) // each
        self._part = vectors[count * each :].copy()
        if count:
            csi = vectors[: count * each].reshape(count, -1)[:, :size].reshape(count, *shape)
            self._send(self._identifier.take(Batch(*self._sender, csi)))

    def work(self, inputs: list[np.ndarray], _: Any) -> int:
        csi, done, first = inputs[0], 0, self.nitems_read(0)
        for tag in self.get_tags_in_window(0, 0, len(csi)):
            if (key := str(tag.key)) in ("sender", "end"):
                until = tag.offset - first + (key == "end")
                self._take(csi[done:until])
                done = max(done, until)
                self._sender, self._part = _sender_in(tag.value), self._part[:0]
                self._send(self._identifier.finish() if key == "end" else ())
        self._take(csi[done:])
        return len(csi)


def _sender_in(value: Any) -> tuple[str, str, float | None] | None:
    try:
        mac, receiver, time_s = json.loads(bytes(pmt.u8vector_elements(value)))
        return str(mac), str(receiver), None if time_s is None else float(time_s)
    except (TypeError, ValueError, RecursionError):
        return None
