# SPDX-License-Identifier: GPL-3.0-or-later
"""The car park over ZeroMQ: one JSON object a message. docs/zmq.md describes it."""

import json
import logging
import math
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import zmq

from rfprint.errors import InputError
from rfprint.locate.carpark import CarPark, Event, Timing
from rfprint.locate.model import LocationModel
from rfprint.locate.occupancy import Occupancy, Slot
from rfprint.sockets import bound

log = logging.getLogger(__name__)

VERSION = 1
LONGEST_NAME = 200


def _name(message: dict[str, Any], key: str) -> str:
    value = message.get(key)
    if (
        type(value) not in (str, int)
        or not 0 < len(str(value)) <= LONGEST_NAME
        or not str(value).isprintable()
    ):
        raise InputError(f"{key} must be a name of up to {LONGEST_NAME} printable characters")
    return str(value)


def _number(message: dict[str, Any], key: str, needed: bool = False) -> float | None:
    value = message.get(key)
    if value is None and not needed:
        return None
    if not isinstance(value, int | float) or isinstance(value, bool) or not abs(value) < 1e19:
        raise InputError(f"{key} must be a number")
    return float(value)


def _described(slot: Slot) -> dict[str, Any]:
    return {
        "slot": slot.name,
        "occupied": slot.occupied,
        "tag": slot.tag,
        "confidence": slot.confidence,
        "since": slot.since,
    }


def answer(park: CarPark, message: Any, now_s: float) -> dict[str, Any]:
    if not isinstance(message, dict) or message.get("version", VERSION) != VERSION:
        raise InputError(f"a message is a JSON object of version {VERSION}")
    match message.get("type"):
        case "presence":
            if not isinstance(occupied := message.get("occupied"), bool):
                raise InputError("occupied must be true or false")
            park.presence(_name(message, "slot"), occupied, now_s, _number(message, "time_s"))
            return {}
        case "rss":
            numbers = (
                _number(message, key, key == "rss") for key in ("rss", "channel", "phase_rad")
            )
            rss, channel, phase = (math.nan if one is None else one for one in numbers)
            packet = None if message.get("packet") is None else _name(message, "packet")
            park.report(
                _name(message, "tag"),
                _name(message, "receiver"),
                (rss, channel, phase),
                now_s,
                packet,
            )
            return {}
        case "where":
            slot = park.where(tag := _name(message, "tag"))
            return _described(slot) if slot else {"slot": None, "tag": tag}
        case "free":
            return {"free": park.free()}
        case "slots":
            return {
                "slots": list(map(_described, park.slots.values())),
                "silent": list(park.silent),
            }
    raise InputError("type must be presence, rss, where, free or slots")


class CarParkServer:
    """Reports and questions come to `address`; events go out on `events` and to `on_event`."""

    def __init__(
        self,
        model: LocationModel,
        state: str | Path,
        address: str,
        events: str,
        timing: Timing | None = None,
        on_event: Callable[[Event], None] = lambda _: None,
    ) -> None:
        self._on_event, self._timing = on_event, timing or Timing()
        self._requests, self._events = bound(zmq.ROUTER, address), bound(zmq.PUB, events)
        self.address, self.events = (
            one.last_endpoint.decode() for one in (self._requests, self._events)
        )
        self._state = Occupancy(state)
        self.park = CarPark(model, self._state, self._publish, self._timing)
        self.refused = 0
        self.stopping = threading.Event()

    def _publish(self, event: Event) -> None:
        self._events.send_json({"version": VERSION, **event})
        self._on_event(event)

    def _reply(self, body: bytes) -> dict[str, Any]:
        message = None
        try:
            message = json.loads(body)
            reply = {"ok": True, **answer(self.park, message, time.monotonic())}
        except (ValueError, RecursionError) as error:
            self.refused += 1
            if self.refused.bit_count() == 1:
                log.warning("refused a message (%d so far): %s", self.refused, error)
            reply = {"ok": False, "error": str(error)}
        if isinstance(message, dict) and type(message.get("id")) in (str, int):
            reply["id"] = message["id"]
        return {"version": VERSION, **reply}

    def run(self) -> None:
        """Until `stopping` is set."""
        # It notices a stop within 0.1 s.
        step_s, next_s = min(0.1, self._timing.repeat_s / 2), 0.0
        try:
            while not self.stopping.is_set():
                if self._requests.poll(1000 * step_s):
                    *envelope, body = self._requests.recv_multipart()
                    self._requests.send_multipart(
                        [*envelope, json.dumps(self._reply(body)).encode()]
                    )
                if time.monotonic() >= next_s:
                    self.park.tick(time.monotonic())
                    next_s = time.monotonic() + step_s
        finally:
            self.stopping.set()
            self._state.close()
            self._requests.close(linger=200)  # ms, for the last answers to leave
            self._events.close(linger=200)
