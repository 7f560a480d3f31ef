# SPDX-License-Identifier: GPL-3.0-or-later
"""The flowgraphs behind the live commands."""

import queue
import time
from collections.abc import Iterator
from typing import Any

from gnuradio import gr

import rfprint
from rfprint.errors import InputError
from rfprint.positioner.protocol import MOVE_TIMEOUT_S
from rfprint.station.blocks import RadioLoop
from rfprint.station.radios import Radio
from rfprint.tags.inspection import SILENCE_S

Record = dict[str, Any]
WATCH_S = 0.1  # between looks at whether the samples still flow
LONGEST_LOOK_S = 0.5  # any longer, and this process was itself held up, as by Ctrl-Z


class LiveFlowgraph(gr.top_block):
    """Leaving the `with` block, for whatever reason, turns the carrier off."""

    loop: RadioLoop

    def __init__(self) -> None:
        super().__init__("rfprint", catch_exceptions=True)
        self._position_s, self._moved_at = -1.0, 0.0

    @property
    def radio(self) -> Radio:
        return self.loop.radio

    @property
    def reader(self) -> Any:
        return self.loop.reader

    def received_s(self) -> float:
        """How far the radio's stream has come."""
        return self.radio.source.nitems_written(0) / self.radio.sample_rate

    def check_streaming(self) -> None:
        """For whoever waits on the stream, to call now and then."""
        if (position_s := self.received_s()) > self._position_s:
            self._position_s, self._moved_at = position_s, time.monotonic()
        elif time.monotonic() - self._moved_at > SILENCE_S:
            raise InputError(f"{self.radio.description} has stopped streaming")

    def __enter__(self) -> Any:
        self.radio.arm()
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.reader:
            self.reader.shut_down()
        self.stop()
        self.wait()


class RadioFlowgraph(LiveFlowgraph):
    """A radio and, unless it only listens, our reader. Connect something to `loop`."""

    def __init__(self, radio: Radio, reader: Record | None, listen_hz: float = 0.0) -> None:
        super().__init__()
        self.loop = RadioLoop(radio, reader, listen_hz)


class Station(LiveFlowgraph):
    """Inspects tag after tag. The arguments are `tag_station`'s, and `publish` is the verdict
    sink's address. Each result arrives in `results`; with a `trigger`, each answer does."""

    def __init__(
        self,
        radio: Radio,
        reader: Record | None,
        risk: Record,
        verifier: Record,
        positioner: str | None = None,
        move_timeout_s: float = MOVE_TIMEOUT_S,
        publish: str | None = None,
        listen_hz: float = 0.0,
        trigger: str | Record | None = None,
    ) -> None:
        super().__init__()
        self.results: queue.Queue[Record] = queue.Queue()
        if trigger:
            trigger = {"address": trigger} if isinstance(trigger, str) else trigger
            trigger = {"on_answer": self.results.put} | trigger
        self.sink = rfprint.verdict_sink(publish, (lambda _: None) if trigger else self.results.put)
        self.station = rfprint.tag_station(
            radio, reader, risk, verifier, positioner, move_timeout_s, listen_hz, trigger
        )
        self.loop, self.verifier = self.station.loop, self.station.verifier
        self.msg_connect(self.station, "verdict", self.sink, "in")
        self._progress, self._still_s = [0, 0], [0.0, 0.0]  # of the radio, and of the receiver

    def inspect(self) -> Record:
        """Inspects the one tag that is there now."""
        if self.station.trigger:
            raise InputError("this station inspects only when its trigger is asked to")
        self.station.risk.begin()
        return next(self.each_result())

    def each_result(self) -> Iterator[Record]:
        """Waits for each in turn. Raises InputError once the radio or the flowgraph has failed."""
        while True:
            began = time.monotonic()
            try:
                result = self.results.get(timeout=WATCH_S)
            except queue.Empty:
                result = None
            waited_s = min(time.monotonic() - began, LONGEST_LOOK_S)
            if result is not None:
                yield result
            self._watch(waited_s)

    def _watch(self, waited_s: float) -> None:
        """GNU Radio tells nobody when a block fails or a driver falls silent."""
        # A verifier that is waiting for the store can hold the stream back, and will go on.
        if not self.verifier.lock.acquire(blocking=False):
            return
        self.verifier.lock.release()
        progress = [self.radio.source.nitems_written(0), self.station.receiver.nitems_read(0)]
        self._still_s = [
            still_s + waited_s if now == before else 0.0
            for still_s, now, before in zip(self._still_s, progress, self._progress)
        ]
        self._progress = progress
        radio_s, receiver_s = self._still_s
        if receiver_s > SILENCE_S:
            raise InputError(
                f"{self.radio.description} has stopped streaming, or a block has failed"
                if radio_s > LONGEST_LOOK_S
                else "the flowgraph has failed: the receiver no longer takes the radio's samples"
            )

    def __exit__(self, *raised: object) -> None:
        if self.station.trigger:
            cause = "".join(f": {one}" for one in raised if isinstance(one, InputError))
            self.station.trigger.close(f"the station is stopping{cause}")
        if self.station.link:
            self.station.link.cancel()
        super().__exit__()
        self.verifier.close()
        self.sink.close()
