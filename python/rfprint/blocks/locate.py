# SPDX-License-Identifier: GPL-3.0-or-later
import logging
import math
import time
from collections import OrderedDict, defaultdict, deque
from functools import partial
from typing import Any

import pmt
import zmq

from rfprint.blocks.messages import Confluence, MessageBlock, result_pdu, unpack
from rfprint.errors import InputError
from rfprint.locate import LocationModel, Patterns
from rfprint.locate.client import ADDRESS
from rfprint.locate.extent import SilenceWatch
from rfprint.locate.patterns import Read
from rfprint.sockets import connected

log = logging.getLogger(__name__)

MOST_TAGS, MOST_READS = 10_000, 500_000  # waiting for a fix
SILENCE_S = 2.0  # after which a receiver is no longer waited for
SPAN_S = 2.0  # the longest that one fix covers; the tag may have been moved since


def _read(fields: dict[str, Any]) -> Read:
    if not math.isfinite(fields["rssi_db"]):
        raise ValueError("the strength is not a number")
    return (
        fields["rssi_db"],
        fields.get("center_frequency") or math.nan,
        fields.get("phase_rad", math.nan),
    )


class rss_locator(Confluence):
    """Locates each tag that the Gen2 receivers read. Ports `in0`, `in1`... are the model's
    receivers in order. A fix is sent once some receiver has `window` reads, or the first is 2 s
    old, and every receiver has had the time to give its own."""

    def __init__(
        self, model: str, receivers: int, window: int = 5, false_accept: float | None = None
    ) -> None:
        super().__init__(
            _Locator(model, receivers, window, false_accept), [f"in{k}" for k in range(receivers)]
        )


class _Locator(MessageBlock):
    def __init__(self, model: str, receivers: int, window: int, false_accept: float | None) -> None:
        self._model = LocationModel.load(model).accepting(false_accept)
        names = self._model.receivers
        self._watch = SilenceWatch(self._model.extent, names)
        self._silent: tuple[str, ...] = ()
        if receivers != len(names):
            raise InputError(
                f"{model} has {len(names)} receivers ({', '.join(names)}), not {receivers}"
            )
        if window < 1:
            raise InputError("the window must be of at least one read")
        ports = {f"in{k}": partial(self._take, name) for k, name in enumerate(names)}
        super().__init__(ports, ["out"], receivers)
        self._window = window
        self._reads: OrderedDict[str, dict[str, deque[tuple[float, Read]]]] = OrderedDict()
        self._held = 0
        self._reached_s = dict.fromkeys(names, -math.inf)
        self._heard_at: dict[str, float] = {}

    def _take(self, receiver: str, message: Any) -> None:
        fields, now = unpack(message), time.monotonic()
        time_s = float(fields["time_s" if "time_s" in fields else "command_end_s"])
        if not math.isfinite(time_s):
            raise ValueError("the time is not a number")
        self._reached_s[receiver] = max(self._reached_s[receiver], time_s)
        self._heard_at = self._heard_at or dict.fromkeys(self._reached_s, now)
        self._heard_at[receiver] = now
        if fields["type"] == "epc":
            entry, epc = (time_s, _read(fields)), str(fields["epc"])
            self._reads.setdefault(epc, defaultdict(deque))[receiver].append(entry)
            self._held += 1
            while len(self._reads) > MOST_TAGS or self._held > MOST_READS:
                self._held -= sum(map(len, self._reads.popitem(last=False)[1].values()))
                self.note_drop(OverflowError("too many reads are waiting for a fix"))
            self._send_ready(epc)
        if self._reads:  # the tag that has waited longest may have left
            self._send_ready(next(iter(self._reads)))

    def _is_awaited(self, time_s: float) -> bool:
        """Whether a receiver may still give a read from then. Each runs in a thread of its own, and
        can be any way behind the others; one that has stopped, or hears nothing, says nothing."""
        return any(
            reached_s < time_s
            and (
                time.monotonic() - self._heard_at[name] < SILENCE_S
                or self.to_basic_block().nmsgs(pmt.intern(f"in{k}"))
            )
            for k, (name, reached_s) in enumerate(self._reached_s.items())
        )

    def _send_ready(self, epc: str) -> None:
        while reads := self._reads.get(epc):
            full = [own[self._window - 1][0] for own in reads.values() if len(own) >= self._window]
            first_s = min(own[0][0] for own in reads.values() if own)
            until_s = max(first_s, min([*full, first_s + SPAN_S]))
            if max(self._reached_s.values()) < until_s or self._is_awaited(until_s - 1e-4):
                return
            self._send(epc, first_s, until_s + 1e-4)

    def _send(self, epc: str, first_s: float, until_s: float) -> None:
        reads, taken = self._reads[epc], defaultdict(list)
        for name, own in reads.items():
            while own and own[0][0] <= until_s:
                taken[name].append(own.popleft()[1])
                self._held -= 1
        if not any(reads.values()):
            del self._reads[epc]
        else:
            self._reads.move_to_end(epc)
        patterns = self._model.prepared(Patterns.from_reads(self._model.receivers, taken))
        before, self._silent = self._silent, self._watch.update(patterns.rss)
        for name in set(self._silent) - set(before):
            log.warning("the receiver %s has gone silent", name)
        record = {
            "tag": epc,
            "time_s": round(first_s, 6),
            **self._model.fix_of(patterns, self._silent),
        }
        self.send("out", result_pdu(record, epc=epc))

    def end_of_stream(self) -> None:
        self._reached_s = dict.fromkeys(self._reached_s, math.inf)
        for epc in list(self._reads):
            self._send_ready(epc)


class rss_reporter(MessageBlock):
    """Reports one Gen2 receiver's reads to `rfprint locate serve`. Those that it cannot take in
    time are counted in `dropped`."""

    def __init__(self, receiver: str, address: str = ADDRESS) -> None:
        self._socket, self._receiver = connected(zmq.DEALER, address), str(receiver)
        super().__init__({"in": self._report})

    def _report(self, message: Any) -> None:
        fields = unpack(message)
        if fields["type"] == "epc":
            numbers = {
                key: value
                for key, value in zip(("rss", "channel", "phase_rad"), _read(fields))
                if value == value
            }
            self._socket.send_json(
                {"type": "rss", "tag": fields["epc"], "receiver": self._receiver, **numbers},
                zmq.NOBLOCK,
            )
        while self._socket.poll(0):
            if not (reply := self._socket.recv_json())["ok"]:
                raise InputError(reply["error"])

    def end_of_stream(self) -> None:
        self._socket.close(linger=1000)
