# SPDX-License-Identifier: GPL-3.0-or-later
"""A car park of 8 slots in two rows, with 7 receivers around it, and the cars that come to it."""

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import zmq

from rfprint.locate import Patterns
from rfprint.locate.client import ask
from rfprint.sockets import connected

SLOTS = {
    f"{row}{k + 1}": (1.25 + 2.5 * k, y) for row, y in (("A", 2.5), ("B", 13.5)) for k in range(4)
}
RECEIVERS = {
    f"r{k}": at
    for k, at in enumerate(
        [(0.0, 0.0), (10.0, 16.0), (10.0, 0.0), (0.0, 16.0), (5.0, 8.0), (-1.0, 8.0), (11.0, 8.0)],
        1,
    )
}
AT_A_METRE_DBM, EXPONENT, WEAKEST_DBM = -45.0, 2.7, -80.0
SHADOWING_DB, CAR_DB, PARKING_DB, FADING_DB = 3.0, 1.5, 1.2, 2.0


class Site:
    """Shadowing belongs to the slot; power to the car; a little more to how it was parked."""

    def __init__(self, seed: int = 0) -> None:
        self.random = np.random.default_rng([seed, 7])
        self._shadowing = {slot: self._draw(SHADOWING_DB) for slot in SLOTS}

    def _draw(self, spread_db: float) -> np.ndarray:
        return self.random.normal(0, spread_db, len(RECEIVERS))

    def obstruct(self, slot: str, like: str) -> None:
        """Puts something in the way, so that one slot sounds more like another than like itself."""
        towards = self._usual(like) - self._usual(slot)
        self._shadowing[slot] += 0.9 * towards + self._draw(SHADOWING_DB)

    def shade(self, slot: str, losses_db: list[float]) -> None:
        self._shadowing[slot] -= losses_db

    def _usual(self, slot: str) -> np.ndarray:
        distances = np.linalg.norm(np.array(list(RECEIVERS.values())) - SLOTS[slot], axis=1)
        return AT_A_METRE_DBM - 10 * EXPONENT * np.log10(distances) + self._shadowing[slot]

    def park(self, slot: str) -> Callable[[], np.ndarray]:
        """Gives a function for what the receivers hear of each packet."""
        mean = self._usual(slot) + self.random.normal(0, CAR_DB) + self._draw(PARKING_DB)

        def packet() -> np.ndarray:
            rss = np.round(mean + self._draw(FADING_DB))
            return np.where(rss >= WEAKEST_DBM, rss, np.nan)

        return packet

    def survey(self, visits: int = 20, packets: int = 5) -> Patterns:
        stays = [(slot, self.park(slot)) for _ in range(visits) for slot in SLOTS]
        rss = np.array([packet() for _, packet in stays for _ in range(packets)])
        locations = np.repeat([slot for slot, _ in stays], packets)
        return Patterns(list(RECEIVERS), rss, locations, places=dict(SLOTS))


class Traffic:
    """Plays the sensors, tags and receivers against a server. One report in ten is lost, one in
    ten comes twice, and one in ten comes late."""

    def __init__(self, site: Site, address: str, events: str) -> None:
        self._site, self._address = site, address
        self._reports, self._events = connected(zmq.DEALER, address), connected(zmq.SUB, events)
        self._events.subscribe(b"")
        self._packets = 0

    def close(self) -> None:
        self._reports.close()
        self._events.close()

    def leave(self, slot: str) -> None:
        ask(self._address, type="presence", slot=slot, occupied=False)

    def arrive(self, cars: dict[str, str], stopping: threading.Event) -> None:
        """Parks each tag's car in its slot at once. Returns when all have been told to stop, or
        the server has given up asking."""
        sending = {tag: self._site.park(slot) for tag, slot in cars.items()}
        for slot in cars.values():
            ask(self._address, type="presence", slot=slot, occupied=True)
        late: list[dict[str, Any]] = []
        asked_s = time.monotonic()
        while sending and not stopping.is_set() and time.monotonic() < asked_s + 10:
            event = self._events.recv_json() if self._events.poll(100) else {}
            if event.get("type") == "stop":
                sending.pop(event["tag"], None)
            if event.get("type") == "send":
                due, late, asked_s = late, [], time.monotonic()
                for tag, packet in sending.items():
                    for report in (one for _ in range(3) for one in self._heard(tag, packet())):
                        fate = self._site.random.integers(10)
                        (late if fate == 0 else due).extend([report] * {1: 0, 2: 2}.get(fate, 1))
                for report in due:
                    self._reports.send_json(report)
            while self._reports.poll(0):
                self._reports.recv()

    def _heard(self, tag: str, rss: np.ndarray) -> list[dict[str, Any]]:
        self._packets += 1
        return [
            {"type": "rss", "tag": tag, "receiver": name, "rss": level, "packet": self._packets}
            for name, level in zip(RECEIVERS, rss.tolist())
            if level == level
        ]
