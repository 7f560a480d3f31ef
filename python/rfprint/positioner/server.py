# SPDX-License-Identifier: GPL-3.0-or-later
import json
import threading
from typing import Any

import zmq

from rfprint.positioner.protocol import VERSION, PositionerError, Stage, distance
from rfprint.sockets import bound


class PositionerServer:
    """Serves a stage, one request at a time, and keeps it inside its travel."""

    def __init__(self, stage: Stage, address: str) -> None:
        self._stage, self._socket = stage, bound(zmq.REP, address)
        self.address = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self.serve, daemon=True)

    def serve(self) -> None:
        with self._socket as socket:
            while not self._stopping.is_set():
                if socket.poll(50):
                    socket.send_json(self.answer(b"".join(socket.recv_multipart())))

    def start(self) -> "PositionerServer":
        self._thread.start()
        return self

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def answer(self, message: bytes) -> dict[str, Any]:
        reply: dict[str, Any] = {"version": VERSION, "id": None}
        try:
            request = json.loads(message)
            if not isinstance(request, dict):
                raise PositionerError("a request is a JSON object")
            reply["id"] = request.get("id") if isinstance(request.get("id"), str | int) else None
            return reply | self._carry_out(request)
        except (PositionerError, ValueError, RecursionError) as error:
            return reply | {"status": "error", "reason": str(error)}

    def _carry_out(self, request: dict[str, Any]) -> dict[str, Any]:
        near, far = self._stage.travel_m
        if request.get("version") != VERSION:
            raise PositionerError(f"this positioner speaks version {VERSION} of the protocol")
        if request.get("op") == "status":
            return {
                "status": "ready",
                "distance_m": self._stage.position(),
                "min_m": near,
                "max_m": far,
            }
        if request.get("op") != "move":
            raise PositionerError('op must be "move" or "status"')
        if not near <= (target := distance(request)) <= far:
            raise PositionerError(f"{target:g} m is outside the travel, {near:g} to {far:g} m")
        return {"status": "arrived", "distance_m": self._stage.move_to(target)}
