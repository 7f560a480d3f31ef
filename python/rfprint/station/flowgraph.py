"""The flowgraphs behind the live commands."""

import queue
import time
from collections import Counter
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from gnuradio import gr

import rfprint
from rfprint.blocks.messages import MessageBlock, unpack
from rfprint.station.radios import Radio
from rfprint.tags.inspection import SILENCE_S, Freshness

Record = dict[str, Any]


class RadioFlowgraph(gr.top_block):
    """A radio and, unless it only listens, our reader. Leaving the `with` block, for whatever
    reason, ends the burst and so turns the carrier off."""

    def __init__(self, radio: Radio, reader: dict[str, Any] | None) -> None:
        super().__init__("rfprint", catch_exceptions=True)
        self.radio = radio
        self.reader = None if reader is None else rfprint.reader(radio.sample_rate, **reader)
        if self.reader:
            self.connect(radio.source, self.reader, radio.sink)
            for end in (radio.source, radio.sink):
                self.msg_connect(self.reader, "command", end, "command")

    def receive_into(self, block: Any) -> Any:
        receiver = rfprint.tag_receiver(self.radio.sample_rate)
        self.connect(self.radio.source, receiver)
        for port in ("ok", "fail"):
            self.msg_connect(receiver, port, block, "in")
        return receiver

    def __enter__(self) -> Any:
        self.radio.arm()
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.reader:
            self.reader.shut_down()
        self.stop()
        self.wait()


class Station(RadioFlowgraph):
    """Inspects tag after tag. Each result arrives in `results`."""

    def __init__(
        self,
        radio: Radio,
        reader: dict[str, Any] | None,
        risk: dict[str, Any],
        verifier: dict[str, Any],
        positioner: str | None = None,
        move_timeout_s: float = 30.0,
        publish: str | None = None,
    ) -> None:
        super().__init__(radio, reader)
        self.results: queue.Queue[Record] = queue.Queue()
        self.risk = rfprint.risk_control(move_timeout_s=move_timeout_s + 2, **risk)
        self.sink = rfprint.verdict_sink(publish, self.results.put)
        self.features, self.verifier = rfprint.features(), rfprint.verifier(**verifier)
        self.receiver = self.receive_into(self.risk)
        self.msg_connect(self.risk, "out", self.features, "in")
        self.msg_connect(self.features, "out", self.verifier, "in")
        self.msg_connect(self.verifier, "out", self.sink, "in")
        if self.reader:
            self.msg_connect(self.reader, "reads", self.verifier, "tids")
        self.link = rfprint.positioner_link(positioner, move_timeout_s) if positioner else None
        if self.link:
            self.msg_connect(self.risk, "move", self.link, "move")
            self.msg_connect(self.link, "position", self.risk, "position")

    def inspect(self) -> Record:
        """Inspects the one tag that is there now."""
        self.risk.begin()
        return self.results.get()

    def __exit__(self, *_: object) -> None:
        if self.link:
            self.link.cancel()
        super().__exit__()
        self.verifier.close()
        self.sink.close()


@dataclass
class Measurement:
    snr_db: list[float] = field(default_factory=list)
    carrier_levels: list[float] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)
    clipped: int = 0

    @property
    def median_snr_db(self) -> float | None:
        return round(median(self.snr_db), 1) if self.snr_db else None


class _Meter(MessageBlock):
    def __init__(self) -> None:
        super().__init__({"in": self._note})
        self._job: tuple[Freshness, float, Measurement] | None = None
        self._done: queue.Queue[Measurement] = queue.Queue()
        self._heard_at = 0.0

    def measure(self, seconds: float) -> Measurement:
        measurement = Measurement()
        with self.lock:
            self._heard_at, self._done = time.monotonic(), queue.Queue()
            self._job = Freshness(self._heard_at, 0.03), seconds, measurement
        while time.monotonic() - self._heard_at < SILENCE_S:
            try:
                return self._done.get(timeout=0.2)
            except queue.Empty:
                continue
        measurement.failures["no carrier"] += 1
        return measurement

    def _note(self, message: Any) -> None:
        read, self._heard_at = unpack(message), time.monotonic()
        if self._job is None or (age_s := self._job[0].age_s(read)) is None:
            return
        _, seconds, measurement = self._job
        if age_s > seconds:
            self._job = None
            self._done.put(measurement)
            return
        measurement.carrier_levels.append(read["carrier_level"])
        measurement.clipped += read["clipped"]
        if read["type"] == "epc":
            measurement.snr_db.append(read["snr_db"])
        if read["type"] == "failure":
            measurement.failures[read["reason"]] += 1


class Probe(RadioFlowgraph):
    """Measures how well tags read, for `survey` and `doctor`."""

    def __init__(self, radio: Radio, reader: dict[str, Any] | None) -> None:
        super().__init__(radio, reader)
        self._meter = _Meter()
        self._receiver = self.receive_into(self._meter)

    def measure(self, seconds: float) -> Measurement:
        """Over this much of the radio's time, from now."""
        return self._meter.measure(seconds)
