# SPDX-License-Identifier: GPL-3.0-or-later
from typing import Any

from rfprint.blocks.messages import MessageBlock, pack, unpack
from rfprint.positioner.client import Client
from rfprint.positioner.protocol import DEFAULT_ADDRESS, MOVE_TIMEOUT_S, PositionerError


class positioner_link(MessageBlock):
    """Takes risk control's moves to a positioner over ZeroMQ. Every move gets one answer on
    `position`, within `timeout_s`."""

    def __init__(self, address: str = DEFAULT_ADDRESS, timeout_s: float = MOVE_TIMEOUT_S) -> None:
        super().__init__({"move": self._move}, ["position"])
        self._client = Client(address, timeout_s)

    def cancel(self) -> None:
        """Gives up waiting, so that the flowgraph can stop at once."""
        self._client.cancelled.set()

    def _move(self, message: Any) -> None:
        request = unpack(message)
        try:
            answer: dict[str, Any] = {"distance_m": self._client.move_to(request["distance_m"])}
        except PositionerError as error:
            answer = {"problem": str(error)}
        self.send("position", pack({"id": request["id"], **answer}))
