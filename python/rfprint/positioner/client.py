# SPDX-License-Identifier: GPL-3.0-or-later
import json
import threading
import time
import uuid
from typing import Any

import zmq

from rfprint.positioner.protocol import MOVE_TIMEOUT_S, VERSION, PositionerError, distance
from rfprint.sockets import open_socket

TOLERANCE_M = 0.01  # under half of the search's step


class Client:
    """Each request has its own socket, so a dead or restarted positioner leaves nothing behind:
    no late reply, and no queued move to be made at some later time."""

    def __init__(self, address: str, timeout_s: float = MOVE_TIMEOUT_S) -> None:
        self.address, self._timeout_s = address, timeout_s
        self.cancelled = threading.Event()

    def travel_m(self) -> tuple[float, float]:
        reply = self._ask({"op": "status"}, "ready", min(self._timeout_s, 3))
        return distance(reply, "min_m"), distance(reply, "max_m")

    def move_to(self, distance_m: float) -> float:
        reached = distance(
            self._ask({"op": "move", "distance_m": distance_m}, "arrived", self._timeout_s)
        )
        if abs(reached - distance_m) > TOLERANCE_M:
            raise PositionerError(f"it stopped at {reached:g} m instead of {distance_m:g} m")
        return reached

    def _ask(self, request: dict[str, Any], wanted: str, timeout_s: float) -> dict[str, Any]:
        request = {"version": VERSION, "id": uuid.uuid4().hex, **request}
        deadline = time.monotonic() + timeout_s
        try:
            with open_socket(zmq.REQ) as socket:
                socket.connect(self.address)
                socket.send_json(request, zmq.NOBLOCK)
                while not socket.poll(50):
                    if time.monotonic() > deadline or self.cancelled.is_set():
                        raise PositionerError(f"no answer from {self.address} in {timeout_s:g} s")
                reply = json.loads(socket.recv())
        except zmq.ZMQError as error:
            raise PositionerError(f"cannot reach {self.address}: {error}") from error
        except (ValueError, RecursionError) as error:
            raise PositionerError("its answer is not JSON") from error
        if not isinstance(reply, dict) or (reply.get("id"), reply.get("version")) != (
            request["id"],
            VERSION,
        ):
            raise PositionerError("its answer has the wrong id or version")
        if reply.get("status") != wanted:
            raise PositionerError(repr(reply.get("reason", reply.get("status")))[:200].strip("'"))
        return reply
