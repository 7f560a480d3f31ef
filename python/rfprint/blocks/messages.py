# SPDX-License-Identifier: GPL-3.0-or-later
"""PDUs as Python sees them, and a base for blocks that have only message ports."""

import json
import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pmt
from gnuradio import gr

from rfprint import _blocks

log = logging.getLogger(__name__)

# Symbols are never freed, so text that keeps changing travels as UTF-8 bytes.
TEXT_KEYS = frozenset(
    {"epc", "pc", "xpc", "crc", "rn16", "handle", "data", "error_code", "tid", "problem"}
    | {"asked", "probed", "parted", "was", "select_epc", "password"}
)

Handler = Callable[[Any], None]


_unpack = _blocks.Unpacker(TEXT_KEYS)


def unpack(message: Any, payload_key: str = "baseband") -> Any:
    """A PDU or a dict, as one Python dict."""
    return _unpack(message, payload_key)


def _to_pmt(key: str, value: Any) -> Any:
    if key in TEXT_KEYS:
        value = np.frombuffer(value.encode(), np.uint8)
    return pmt.to_pmt(value)


def pack(fields: Mapping[str, Any], base: Any = pmt.PMT_NIL) -> Any:
    """A PMT dict, which adds to `base`. Keys whose value is None are left out."""
    for key, value in fields.items():
        if value is not None:
            base = pmt.dict_add(base, pmt.intern(key), _to_pmt(key, value))
    return base


def pdu(fields: Mapping[str, Any], payload: bytes = b"") -> Any:
    return pmt.cons(pack(fields), pmt.init_u8vector(len(payload), list(payload)))


def result_pdu(record: Mapping[str, Any], **keys: Any) -> Any:
    """What a verdict sink takes: the record as JSON, with its verdict also in the metadata."""
    return pdu({"verdict": record.get("verdict"), **keys}, json.dumps(record).encode())


class MessageBlock(gr.basic_block):
    """Handlers run one at a time. A message that one cannot use is logged, counted and dropped.
    The stream ends when as many blocks upstream as `senders` have finished."""

    def __init__(
        self, inputs: Mapping[str, Handler], outputs: Iterable[str] = (), senders: int = 1
    ) -> None:
        gr.basic_block.__init__(self, type(self).__name__, None, None)
        self.dropped, self._senders = 0, senders
        self.lock = threading.RLock()
        self._inputs = {name: self._guarded(handler) for name, handler in inputs.items()}
        self._queues = [(pmt.intern(name), handler) for name, handler in self._inputs.items()]
        for port, handler in self._queues:
            self.message_port_register_in(port)
            self._bind(str(port), partial(self._on_message, handler))
        self._bind("system", self._on_system)
        self.outlets = {port: _blocks.Outlet(self.to_basic_block(), port) for port in outputs}

    def send(self, port: str, message: Any) -> None:
        self.outlets[port].send(message)

    def end_of_stream(self) -> None:
        """Called while the blocks downstream still run."""

    def note_drop(self, error: Exception) -> None:
        self.dropped += 1
        if self.dropped.bit_count() == 1:
            log.warning("%s dropped a message (%d so far): %r", self.name(), self.dropped, error)

    def _bind(self, port: str, handler: Handler) -> None:
        # GNU Radio finds a handler again by its name.
        setattr(self, f"_on_port_{port}", handler)
        self.gateway.set_msg_handler_pybind(pmt.intern(port), f"_on_port_{port}")

    def _guarded(self, handler: Handler) -> Handler:
        def guarded(message: Any) -> None:
            try:
                with self.lock:
                    handler(message)
            except Exception as error:  # one that escaped would end the block's thread
                self.note_drop(error)

        return guarded

    def _take_waiting(self) -> None:
        """From each port in turn: the scheduler would stay with one for as long as it is busy."""
        while waiting := [
            (handler, message)
            for port, handler in self._queues
            if (message := self.delete_head_nowait(port)) is not None
        ]:
            for handler, message in waiting:
                handler(message)

    def _on_message(self, handler: Handler, message: Any) -> None:
        handler(message)
        self._take_waiting()  # entering Python again for each would cost more than most handlers do

    def _on_system(self, message: Any) -> None:
        self._take_waiting()  # "done" can be delivered ahead of messages that were sent before it
        self._senders -= 1
        if self._senders <= 0:
            self._guarded(lambda _: self.end_of_stream())(message)
            self.system_handler(message)


class _Relay(MessageBlock):
    def __init__(self) -> None:
        super().__init__({"in": lambda message: self.send("out", message)}, ["out"])


class Confluence(gr.hier_block2):
    """Wraps a block whose inputs come from streams that end at different times. GNU Radio tells a
    block once for each connection that has ended, and never how many there are; behind a relay
    for each port, there is one for each. Build `block` with that many `senders`."""

    def __init__(self, block: MessageBlock, inputs: Iterable[str]) -> None:
        nothing = gr.io_signature(0, 0, 0)
        gr.hier_block2.__init__(self, type(self).__name__, nothing, nothing)
        self.block, self._relays = block, {port: _Relay() for port in inputs}
        for port, relay in self._relays.items():
            self.message_port_register_hier_in(port)
            self.msg_connect(self, port, relay, "in")
            self.msg_connect(relay, "out", block, port)
        self.message_port_register_hier_out("out")
        self.msg_connect(block, "out", self, "out")
