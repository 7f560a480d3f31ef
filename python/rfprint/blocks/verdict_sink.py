# SPDX-License-Identifier: GPL-3.0-or-later
import itertools
import json
from collections.abc import Callable
from typing import Any

import zmq

from rfprint.blocks.messages import MessageBlock, unpack
from rfprint.sockets import bound, close_once_sent


def print_json(record: dict[str, Any]) -> None:
    print(json.dumps(record), flush=True)


class verdict_sink(MessageBlock):
    """Prints each result as a JSON line, or hands it to `on_record`, and with `address` publishes
    it on a ZeroMQ PUB socket."""

    def __init__(
        self, address: str | None = None, on_record: Callable[[dict[str, Any]], None] = print_json
    ) -> None:
        self._socket = bound(zmq.PUB, address, own_context=True) if address else None
        super().__init__({"in": self._deliver})
        self._on_record, self._numbers = on_record, itertools.count(1)

    def close(self) -> None:
        """Call it once the flowgraph has stopped. It delivers what was still on its way."""
        self._take_waiting()
        if self._socket and not self._socket.closed:
            close_once_sent(self._socket)

    def _deliver(self, message: Any) -> None:
        fields = unpack(message, "json")
        record = dict(json.loads(fields["json"].tobytes()))
        if self._socket:
            self._socket.send_json({"version": 1, "sequence": next(self._numbers), **record})
        self._on_record(record)
