# SPDX-License-Identifier: GPL-3.0-or-later
import json
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from socket import socketpair
from typing import Any

import zmq

from rfprint.blocks.messages import MessageBlock, pdu, unpack
from rfprint.sockets import bound, close_once_sent
from rfprint.tags import line_protocol as line
from rfprint.tags.line_protocol import LineAnswer, LineRequest, Unmet

# An inspection is ended this long before its answer is due, so that the verifier can log that and
# answer by itself. It covers risk control's clock tick and a slow disk's commit.
WIND_UP_S, WIND_UP_SHARE = 0.25, 0.25
LAST_REQUESTS = 1000  # that are still answered when stopping: what ZeroMQ queues for a client


@dataclass
class _Pending:
    ticket: int  # a request's own id need not be unique
    envelope: list[bytes]
    request: LineRequest
    due: float  # on the monotonic clock


class line_trigger(MessageBlock):
    """Takes a production line's requests on a ZeroMQ ROUTER socket at `address`, one at a time, and
    answers each exactly once, within its time limit. Connect `start` to risk control, and `answer`
    to the verifier's. With `count`, it takes that many inspections and refuses further ones.
    `on_request` is called as each begins, and adds keys to its answer; `on_answer` gets that."""

    def __init__(
        self,
        address: str = line.DEFAULT_ADDRESS,
        count: int | None = None,
        on_request: Callable[[LineRequest], dict[str, Any]] = lambda _: {},
        on_answer: Callable[[dict[str, Any]], None] = lambda _: None,
    ) -> None:
        self._socket = bound(zmq.ROUTER, address, own_context=True)
        self.address = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        super().__init__({"answer": self._take_result}, ["start"])
        self._count, self._on_request, self._on_answer = count, on_request, on_answer
        self._results: queue.SimpleQueue[tuple[int, dict[str, Any]]] = queue.SimpleQueue()
        # Only one thread may use a ZeroMQ socket, so the others ring for it.
        self._bell, self._bell_push = socketpair()
        self._bell_push.setblocking(False)
        self._pending: _Pending | None = None
        self._tickets, self._added_keys = 0, dict[str, Any]()
        self._why_stopping: str | None = None
        self._thread: threading.Thread | None = None

    def start(self) -> bool:
        if self._socket.closed:  # the flowgraph was stopped before
            self._socket = bound(zmq.ROUTER, self.address, own_context=True)
        self._why_stopping = None
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return True

    def stop(self) -> bool:
        self.close()
        return True

    def close(self, reason: str = "the station is stopping") -> None:
        """Ends the inspection that is under way, answers whoever is waiting, and frees the address.
        Call it before the flowgraph stops, so that the log has that inspection too."""
        self._why_stopping = self._why_stopping or reason
        if self._thread:
            self._ring()
            self._thread.join()
        elif not self._socket.closed:
            close_once_sent(self._socket)

    def _ring(self) -> None:
        with suppress(BlockingIOError):  # it is ringing already
            self._bell_push.send(b"\0")

    def _take_result(self, message: Any) -> None:
        fields = unpack(message, "json")
        result = json.loads(fields["json"].tobytes())
        answer = line.answer(None, result["outcome"], result["reason"], result["results"])
        self._results.put((fields["ticket"], dict(answer)))
        self._ring()

    # The rest runs in the socket's thread.

    def _serve(self) -> None:
        poller = zmq.Poller()
        for source in (self._socket, self._bell.fileno()):
            poller.register(source, zmq.POLLIN)
        try:
            while not self._why_stopping:
                self._turn(poller)
            if self._pending:
                self.send("start", pdu({"cancel": self._pending.ticket}))
                self._pending.due = min(self._pending.due, time.monotonic() + WIND_UP_S)
            while self._pending:
                self._turn(poller)
            for _ in range(LAST_REQUESTS):
                if self._socket.poll(0):
                    self._receive()
        finally:
            close_once_sent(self._socket)

    def _turn(self, poller: zmq.Poller) -> None:
        wait_ms = max(1e3 * (self._pending.due - time.monotonic()), 1) if self._pending else None
        ready = dict(poller.poll(wait_ms))
        if self._bell.fileno() in ready:
            self._bell.recv(1)
        while not self._results.empty():
            ticket, answer = self._results.get()
            if self._pending and ticket == self._pending.ticket:  # or it came too late
                self._finish(self._pending, answer)
        if self._pending and time.monotonic() >= self._pending.due:
            outcome = line.STOPPING if self._why_stopping else line.TIMEOUT
            self._finish(self._pending, dict(line.answer(None, outcome, line.OUT_OF_TIME)))
        if self._socket in ready:
            self._receive()

    def _finish(self, pending: _Pending, answer: dict[str, Any]) -> None:
        answer |= {"id": pending.request.id} | self._added_keys
        if answer["outcome"] == line.STOPPING:
            answer["reason"] = self._why_stopping
        self._pending = None
        self._reply(pending.envelope, answer)
        self._on_answer(answer)

    def _receive(self) -> None:
        frames = self._socket.recv_multipart()
        # REQ puts an empty frame before the request. DEALER may, and is answered in kind.
        cut = frames.index(b"") + 1 if b"" in frames[:-1] else 1
        try:
            if len(frames) > cut + 1:
                raise Unmet(line.BAD_REQUEST, "a request is one frame")
            self._begin(frames[:cut], LineRequest.parse(frames[cut]))
        except Unmet as unmet:
            self._reply(frames[:cut], line.answer(unmet.request_id, unmet.outcome, str(unmet)))

    def _begin(self, envelope: list[bytes], request: LineRequest) -> None:
        if self._why_stopping:
            raise Unmet(line.STOPPING, self._why_stopping, request.id)
        if self._pending:
            raise Unmet(line.BUSY, "another request is being worked on", request.id)
        if self._tickets == self._count:
            raise Unmet(line.STOPPING, "the station has made all its inspections", request.id)
        if request.op == "status":
            self._reply(envelope, line.answer(request.id, line.READY, "the station is ready"))
            return
        self._tickets += 1
        due = time.monotonic() + request.timeout_s
        self._pending = _Pending(self._tickets, envelope, request, due)
        self._added_keys = self._on_request(request)
        until_s = due - min(WIND_UP_S, WIND_UP_SHARE * request.timeout_s)
        keys = {"ticket": self._tickets, "until_s": until_s, "tags": request.tags}
        self.send("start", pdu(keys, json.dumps(asdict(request)).encode()))

    def _reply(self, envelope: list[bytes], answer: LineAnswer | dict[str, Any]) -> None:
        self._socket.send_multipart([*envelope, json.dumps(answer).encode()])
