# SPDX-License-Identifier: GPL-3.0-or-later
"""From a line's request to its answer, on the simulated bench at the wall clock's pace"""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import zmq

import rfprint
from rfprint.sockets import connected
from rfprint.station.flowgraph import Station

ROUNDS = 40


def timed(name: str, prepare: Callable[[int], Any], ask: Callable[[], Any]) -> None:
    waits, answers = [], Counter[str]()
    for number in range(ROUNDS):
        prepare(number)
        began = time.perf_counter()
        answer = ask()
        waits.append(1e3 * (time.perf_counter() - began))
        answers[
            answer["verdict"] if answer.get("outcome", "done") == "done" else answer["outcome"]
        ] += 1
    median, p95 = np.quantile(waits, [0.5, 0.95])
    print(f"{name}: median {median:.1f} ms, p95 {p95:.1f} ms; {dict(answers)}", flush=True)


def run(folder: Path) -> None:
    with closing(rfprint.simulated_bench(0, visit=3, real_time=True)) as bench:
        bench.move_to(0.125)
        settings = [bench.new_setting() for _ in range(ROUNDS)]

        def station(trigger: str | None) -> Station:
            reader = {"region": "shielded", "amplitude": 1.0}
            verifier = {"store": bench.store}
            radio = rfprint.BenchRadio(bench)
            return Station(radio, reader, {"automatic": False}, verifier, trigger=trigger)

        def one_tag(number: int) -> None:
            bench.present(bench.stock(number % 20), setting=settings[number])

        def tray(number: int) -> None:
            bench.present(*(bench.stock((number + k) % 20) for k in range(5)))

        with station(None) as running:
            timed("one tag, by Station.inspect", one_tag, running.inspect)
        address = f"ipc://{folder}/trigger"
        with station(address), connected(zmq.REQ, address) as socket:

            def ask(**request: Any) -> Any:
                socket.send_json({"version": 1, **request})
                return socket.recv_json()

            timed("one tag, by the trigger", one_tag, ask)
            timed("a tray of five", tray, lambda: ask(tags=5))
            timed("no tag", lambda _: bench.present(), ask)
            timed("status", lambda _: None, lambda: ask(op="status"))
