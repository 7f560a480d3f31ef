# SPDX-License-Identifier: GPL-3.0-or-later
import math
import threading
import time
from collections.abc import Callable
from typing import Any, cast

import pmt

from rfprint.blocks.messages import MessageBlock, pack, pdu, unpack
from rfprint.tags.decode import Read
from rfprint.tags.inspection import (
    DEFAULT_MOVES,
    DEFAULT_READS,
    MOVE_WAIT_S,
    SETTLE_S,
    Inspection,
    Policy,
)
from rfprint.tags.line_protocol import STOPPING
from rfprint.tags.search import Plan
from rfprint.tags.store import Store

ABSENCE_S = 0.7  # unread for this long, a tag has been taken away; a hop or a probe is briefer
TICK_S = 0.05  # by which a time limit may be overrun


class _Heard(Read):
    message: Any  # the PDU, to pass on as it came


class risk_control(MessageBlock):
    """Lets a tag's reads through only from a position where their SNR is good, and then sends an
    `end` PDU. `in` takes the reads and the decoder's failures. An inspection begins with any
    message on `start` or, with `automatic`, when a new tag is read. A line trigger's request is
    handed on in that `end` PDU.

    Without `travel_m` nothing is moved. A `store` supplies the threshold and the map that were
    learned for `power_db`. `request` pauses the reader's silicon probe once that is whole."""

    def __init__(
        self,
        travel_m: tuple[float, float] | None = None,
        threshold_db: float | None = None,
        most_moves: int = DEFAULT_MOVES,
        reads: int = DEFAULT_READS,
        automatic: bool = True,
        store: str | None = None,
        power_db: float = 0.0,
        settle_s: float = SETTLE_S,
        move_timeout_s: float = MOVE_WAIT_S,
        paper_search: bool = False,
        needs_few_reads: Callable[[str], bool] = lambda _: False,
        lag_s: Callable[[], float] = lambda: 0.0,
    ) -> None:
        plan = Plan.from_record(None)
        if store:
            with Store(store) as opened:
                plan = Plan.from_record(opened.setting("search"))
        plan = plan if threshold_db is None else Plan(threshold_db, plan.maps)
        snr_map = plan.map_for(power_db, travel_m) if travel_m else None
        self.policy = Policy(
            snr_map,
            plan.threshold_db,
            most_moves,
            reads,
            settle_s,
            move_timeout_s,
            paper_search,
            needs_few_reads,
            lag_s,
        )
        super().__init__(
            {"in": self._hear, "start": self._start, "position": self._position},
            ["out", "move", "status", "request"],
        )
        self._automatic, self._probing = automatic, True
        self._inspection: Inspection | None = None
        self._number = self._request = 0
        self._asked: tuple[dict[str, Any], bytes] = {}, b""  # by a line trigger
        self._moving_until_s = -math.inf  # while a move has had no answer
        self._held_move_m: float | None = None
        self._last_seen_s: dict[str, float] = {}
        self._began_s = math.inf  # when the inspection first heard anything
        self._stopping = threading.Event()

    def begin(self) -> None:
        """Inspects the tag that is there now."""
        self.post(pmt.intern("start"), pmt.PMT_T)

    def start(self) -> bool:
        self._stopping.clear()
        threading.Thread(target=self._keep_time, daemon=True).start()
        return True

    def stop(self) -> bool:
        self._stopping.set()
        return True

    def _keep_time(self) -> None:
        while not self._stopping.wait(TICK_S):
            with self.lock:
                if running := self._running():
                    running.tick(time.monotonic())

    def _running(self) -> Inspection | None:
        return self._inspection if self._inspection and not self._inspection.done else None

    def _start(self, message: Any, from_s: float = math.inf) -> None:
        asked = {} if message is None else _triggers_keys(message)
        if "cancel" in asked:
            if (running := self._running()) and asked["cancel"] == self._asked[0].get("ticket"):
                running.fail("the station stopped first", STOPPING)
            return
        keys = {key: asked[key] for key in ("ticket", "until_s")} if asked else {}
        request = asked["json"].tobytes() if asked else b""
        until_s, tags = float(asked.get("until_s", math.inf)), int(asked.get("tags", 1))
        if running := self._running():
            running.tick(time.monotonic())  # one that has just run out is logged as that
        if running := self._running():
            running.fail("another tag was presented first")
        self._number += 1
        self._began_s, self._asked = math.inf, (keys, request)
        self.send(
            "status", pack({"inspection": self._number, "threshold_db": self.policy.threshold_db})
        )
        self._inspection = Inspection(self.policy, self, time.monotonic(), from_s, until_s, tags)

    def _hear(self, message: Any) -> None:
        read = cast(_Heard, unpack(message) | {"message": message})
        if read["type"] == "epc" and self._is_new(read) and self._automatic and not self._running():
            self._start(None, read["command_start_s"])
        if running := self._running():
            running.hear(read, time.monotonic())
            # A search may pass through places where its tags are not read; they have not left.
            # Earlier tags must still expire, or one's clone would be taken for it and not judged.
            self._began_s = min(self._began_s, read["time_s"])
            self._last_seen_s = {
                epc: read["time_s"] if at >= self._began_s else at
                for epc, at in self._last_seen_s.items()
            }

    def _is_new(self, read: Read) -> bool:
        if read["repaired"]:
            return False
        now_s = read["time_s"]
        self._last_seen_s = {
            epc: at for epc, at in self._last_seen_s.items() if now_s - at < ABSENCE_S
        }
        is_new = read["epc"] not in self._last_seen_s
        self._last_seen_s[read["epc"]] = now_s
        return is_new

    def _position(self, message: Any) -> None:
        reply = unpack(message)
        if reply["id"] != self._request:
            return
        self._request += 1
        self._moving_until_s = -math.inf
        if (running := self._running()) is None:
            return
        if self._held_move_m is not None:  # this answers an earlier inspection's move
            self.request_move(self._held_move_m)
        elif "problem" in reply:
            running.fail(f"the positioner failed: {reply['problem']}")
        else:
            running.arrived(reply["distance_m"], time.monotonic())

    def end_of_stream(self) -> None:
        if running := self._running():
            running.end_of_stream(time.monotonic())

    # What an inspection calls.

    def request_move(self, distance_m: float) -> None:
        """Moves do not queue behind a slow one, or they would be made after their inspections."""
        if time.monotonic() < self._moving_until_s:
            self._held_move_m = distance_m
            return
        self._held_move_m = None
        self._moving_until_s = time.monotonic() + self.policy.move_timeout_s
        self._request += 1
        self.send("move", pack({"id": self._request, "distance_m": distance_m}))

    def report_reading(self, distance_m: float | None, snr_db: float) -> None:
        self.send(
            "status", pack({"inspection": self._number, "distance_m": distance_m, "snr_db": snr_db})
        )

    def want_probing(self, wanted: bool) -> None:
        if wanted != self._probing:
            self._probing = wanted
            self.send("request", pack({"op": "read", "probe": wanted}))

    def release(self, read: Any) -> None:
        message = cast(_Heard, read)["message"]
        metadata, baseband = pmt.car(message), pmt.cdr(message)
        self.send("out", pmt.cons(pack({"inspection": self._number}, metadata), baseband))

    def conclude(self, outcome: dict[str, Any]) -> None:
        keys, request = self._asked
        self._held_move_m = None
        self.send("out", pdu({"type": "end", "inspection": self._number} | outcome | keys, request))


def _triggers_keys(message: Any) -> dict[str, Any]:
    """Any other message starts an inspection too, and gives none."""
    if not (pmt.is_pdu(message) and pmt.is_u8vector(pmt.cdr(message))):
        return {}
    fields = unpack(message, "json")
    return fields if fields.keys() & {"ticket", "cancel"} else {}
