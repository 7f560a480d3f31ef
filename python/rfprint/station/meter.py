# SPDX-License-Identifier: GPL-3.0-or-later
"""Measuring how well tags read, for `survey` and `doctor`."""

import math
import queue
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import rfprint
from rfprint.blocks.messages import MessageBlock, unpack
from rfprint.station.flowgraph import RadioFlowgraph, Record
from rfprint.station.radios import Radio
from rfprint.tags.inspection import LONGEST_STAY_S, QUESTION_GAP_S, SILENCE_S, Freshness

SETTLE_S = 0.03  # for samples from before a change of setting, which are still on their way
UNHEARD_S = 0.6  # longer than a dwell; by then our own commands should have been heard
SETTLING_TRIES = 8


@dataclass
class Levels:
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
        self._job: tuple[Freshness, float, Levels] | None = None
        self._done: queue.Queue[Levels] = queue.Queue()
        self._heard_at = self._until_s = 0.0

    def measure(self, seconds: float, settle_s: float, is_overdue: Callable[[], bool]) -> Levels:
        measurement = Levels()
        with self.lock:
            self._heard_at, self._done = time.monotonic(), queue.Queue()
            self._job = Freshness(self._heard_at, settle_s), seconds, measurement
            self._until_s, began = seconds, self._heard_at
        while time.monotonic() - self._heard_at < SILENCE_S and (
            self._heard_at > began or not is_overdue()
        ):
            try:
                return self._done.get(timeout=0.05)
            except queue.Empty:
                continue
        measurement.failures["no carrier"] += 1
        return measurement

    def _note(self, message: Any) -> None:
        read, self._heard_at = unpack(message), time.monotonic()
        if self._job is None or (age_s := self._job[0].age_s(read)) is None:
            return
        _, seconds, measurement = self._job
        if "asked" in read and not measurement.snr_db:  # a tag is still spelling out its EPC
            self._until_s = min(age_s + QUESTION_GAP_S + seconds, LONGEST_STAY_S + seconds)
        if age_s > self._until_s:
            self._job = None
            self._done.put(measurement)
            return
        measurement.carrier_levels.append(read["carrier_level"])
        measurement.clipped += read["clipped"]
        if read["type"] == "epc":
            measurement.snr_db.append(read["snr_db"])
        if read["type"] == "failure":
            measurement.failures[read["reason"]] += 1


class Gauge(RadioFlowgraph):
    def __init__(self, radio: Radio, reader: Record | None, listen_hz: float = 0.0) -> None:
        # Without ACKs, a TID would double the wait for the first read.
        super().__init__(radio, reader and reader | {"tid_words": 0}, listen_hz)
        self._meter, receiver = _Meter(), rfprint.tag_receiver(radio.sample_rate)
        self.connect(self.loop, receiver)
        for port in ("ok", "fail"):
            self.msg_connect(receiver, port, self._meter, "in")

    def __enter__(self) -> Any:
        super().__enter__()
        try:
            self._await_steady_loop()
        except BaseException:
            self.__exit__()
            raise
        return self

    def measure(self, seconds: float) -> Levels:
        """Over this much of the radio's time, from when a change made now can have come back."""
        loop_s = self.reader.status()["latency_us"] / 1e6 if self.reader else 0
        # Our own reader's commands, if they are heard at all, are heard soon.
        ours = self.reader and not self.radio.may_wait
        overdue_s = self.received_s() + 4 * loop_s + UNHEARD_S if ours else math.inf
        return self._meter.measure(
            seconds + 2 * loop_s, SETTLE_S + 2 * loop_s, lambda: self.received_s() > overdue_s
        )

    def _await_steady_loop(self) -> None:
        """Until the reader has found how long its loop is, nothing can be said of tags."""
        for _ in range(SETTLING_TRIES if self.reader else 0):
            before = self.reader.status()
            heard = self.measure(SETTLE_S).carrier_levels
            after = self.reader.status()
            steady = heard and all(
                before[key] == after[key] for key in ("latency_us", "missed_commands")
            )
            if steady or not after["round_trip_us"]:
                return
