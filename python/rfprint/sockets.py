# SPDX-License-Identifier: GPL-3.0-or-later
"""ZeroMQ sockets. They carry no authentication, so they listen on this machine only."""

import re
from pathlib import Path

import zmq

from rfprint.errors import InputError

LARGEST_MESSAGE = 1 << 16  # bytes: far above any request, and too few to fill the memory
LAST_WORDS_MS = 500  # for a peer on this machine to take what is queued, without holding up an exit


def open_socket(kind: int, own_context: bool = False) -> zmq.Socket:
    socket = (zmq.Context() if own_context else zmq.Context.instance()).socket(kind)
    socket.linger, socket.maxmsgsize = 0, LARGEST_MESSAGE
    return socket


def connected(kind: int, address: str) -> zmq.Socket:
    socket = open_socket(kind)
    socket.maxmsgsize = 256 * LARGEST_MESSAGE  # an answer may list every slot of a car park
    try:
        socket.connect(address)
    except zmq.ZMQError as error:
        socket.close()
        raise InputError(f"cannot connect to {address}: {error}") from error
    return socket


def bound(kind: int, address: str, own_context: bool = False) -> zmq.Socket:
    """`close_once_sent` needs `own_context`."""
    address = address.replace("tcp://localhost:", "tcp://127.0.0.1:")
    if not re.fullmatch(r"ipc://.+|tcp://127(\.\d{1,3}){3}:(\d+|\*)", address):
        raise InputError(
            f"cannot listen on {address}: use ipc://PATH or tcp://127.0.0.1:PORT, and a "
            "tunnel to reach it from elsewhere"
        )
    path = Path(address.removeprefix("ipc://"))
    if address.startswith("ipc://") and path.exists() and not path.is_socket():
        raise InputError(f"cannot listen on {address}: that would replace a file")
    socket = open_socket(kind, own_context)
    try:
        socket.bind(address)
    except zmq.ZMQError as error:
        socket.close()
        raise InputError(f"cannot listen on {address}: {error}") from error
    return socket


def close_once_sent(socket: zmq.Socket) -> None:
    """Closing alone returns at once, and what is queued is lost if the program then ends."""
    context = socket.context
    socket.close(linger=LAST_WORDS_MS)
    context.term()
