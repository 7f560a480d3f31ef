# SPDX-License-Identifier: GPL-3.0-or-later
"""The flowgraphs behind the live commands."""

import queue
from typing import Any

from gnuradio import gr

import rfprint
from rfprint.positioner.protocol import MOVE_TIMEOUT_S
from rfprint.station.blocks import RadioLoop
from rfprint.station.radios import Radio

Record = dict[str, Any]


class LiveFlowgraph(gr.top_block):
    """Leaving the `with` block, for whatever reason, turns the carrier off."""

    loop: RadioLoop

    def __init__(self) -> None:
        super().__init__("rfprint", catch_exceptions=True)

    @property
    def radio(self) -> Radio:
        return self.loop.radio

    @property
    def reader(self) -> Any:
        return self.loop.reader

    def received_s(self) -> float:
        """How far the radio's stream has come."""
        return self.radio.source.nitems_written(0) / self.radio.sample_rate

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
    """Inspects tag after tag. Each result arrives in `results`."""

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
    ) -> None:
        super().__init__()
        self.results: queue.Queue[Record] = queue.Queue()
        self.sink = rfprint.verdict_sink(publish, self.results.put)
        self.station = rfprint.tag_station(
            radio, reader, risk, verifier, positioner, move_timeout_s, listen_hz
        )
        self.loop, self.verifier = self.station.loop, self.station.verifier
        self.msg_connect(self.station, "verdict", self.sink, "in")

    def inspect(self) -> Record:
        """Inspects the one tag that is there now."""
        self.station.risk.begin()
        return self.results.get()

    def __exit__(self, *_: object) -> None:
        if self.station.link:
            self.station.link.cancel()
        super().__exit__()
        self.verifier.close()
        self.sink.close()
