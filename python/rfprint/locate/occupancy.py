"""What the car park must remember across a restart: who is where, and what it has learned."""

import json
from dataclasses import dataclass

import numpy as np

from rfprint.database import Database, now
from rfprint.errors import InputError
from rfprint.locate.patterns import PER_RECEIVER, Patterns

LESSONS_OF_A_SLOT = 20  # the newest are learned from; all are kept


@dataclass(frozen=True)
class Slot:
    name: str
    occupied: bool = False
    tag: str | None = None
    confidence: float | None = None
    since: str | None = None
    sensor_time_s: float | None = None


class Occupancy(Database):
    APPLICATION_ID, FORMAT_VERSION, KIND = 0x5246504C, 1, "car park's state"  # "RFPL"
    SCHEMA = """
    CREATE TABLE slots (name TEXT PRIMARY KEY, occupied INTEGER NOT NULL, tag TEXT UNIQUE,
        confidence REAL, since TEXT, sensor_time_s REAL);
    CREATE TABLE lessons (id INTEGER PRIMARY KEY, at TEXT NOT NULL, slot TEXT NOT NULL,
        patterns TEXT NOT NULL)
    """

    def slots(self, names: list[str]) -> dict[str, Slot]:
        with self.transaction():
            rows = self._rows("SELECT * FROM slots")
        kept = {row[0]: Slot(row[0], bool(row[1]), *row[2:]) for row in rows}
        return {name: kept.get(name, Slot(name)) for name in names}

    def put(self, *slots: Slot) -> None:
        with self.transaction():
            for slot in slots:
                self._rows("REPLACE INTO slots VALUES (?, ?, ?, ?, ?, ?)", *vars(slot).values())

    def add_lesson(self, slot: str, patterns: Patterns) -> None:
        arrays = {key: getattr(patterns, key).tolist() for key in PER_RECEIVER}
        with self.transaction():
            self._insert(
                "lessons", now(), slot, json.dumps({"receivers": patterns.receivers, **arrays})
            )

    def lessons(self, slot: str) -> list[Patterns]:
        query = "SELECT patterns FROM lessons WHERE slot = ? ORDER BY id DESC LIMIT ?"
        lessons = []
        for (text,) in self._rows(query, slot, LESSONS_OF_A_SLOT):
            kept = self._json(text)
            try:
                rss, channel, phase = (np.array(kept[key], float) for key in PER_RECEIVER)
                lessons.append(
                    Patterns(
                        kept["receivers"], rss, np.full(len(rss), slot), channel, phase, is_log=True
                    )
                )
            except (TypeError, ValueError, KeyError) as error:
                raise InputError(f"the store {self.path} is damaged: {error}") from error
        return lessons
