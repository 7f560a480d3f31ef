# SPDX-License-Identifier: GPL-3.0-or-later
"""Talking to `locate serve`."""

from typing import Any

import zmq

from rfprint.errors import InputError
from rfprint.sockets import connected

ADDRESS, EVENTS = "tcp://127.0.0.1:5592", "tcp://127.0.0.1:5593"


def ask(address: str, timeout_s: float = 5, **message: Any) -> dict[str, Any]:
    with connected(zmq.REQ, address) as socket:
        socket.send_json(message)
        if not socket.poll(1000 * timeout_s):
            raise InputError(f"nothing answers at {address}; start `rfprint locate serve`")
        try:
            reply = dict(socket.recv_json())
        except (TypeError, ValueError) as error:
            raise InputError(f"what answers at {address} is not `rfprint locate serve`") from error
    if not reply.pop("ok", False):
        raise InputError(f"{address} refused it: {reply.get('error')}")
    reply.pop("version", None)
    return reply
