# SPDX-License-Identifier: GPL-3.0-or-later
"""What the car park must remember across a restart: who is where, and what it has learned."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfprint.database import Database, now
from rfprint.errors import InputError
from rfprint.locate.patterns import PER_RECEIVER, Patterns

LESSONS_OF_A_SLOT = 20  # the newest are learned from; all are kept
_IN_USE = "FROM lessons WHERE slot = ? AND NOT retired ORDER BY id DESC LIMIT ?"


@dataclass(frozen=True)
class Slot:
    name: str
    occupied: bool = False
    tag: str | None = None
    confidence: float | None = None
    since: str | None = None
    sensor_time_s: float | None = None
    reported_by: str | None = None  # the other slot, if its sensor reported this slot's car


class Occupancy(Database):
    APPLICATION_ID, FORMAT_VERSION, KIND = 0x5246504C, 2, "car park's state"  # "RFPL"
    SCHEMA = """
    CREATE TABLE slots (name TEXT PRIMARY KEY, occupied INTEGER NOT NULL, tag TEXT UNIQUE,
        confidence REAL, since TEXT, sensor_time_s REAL, reported_by TEXT);
    CREATE TABLE lessons (id INTEGER PRIMARY KEY, at TEXT NOT NULL, slot TEXT NOT NULL,
        patterns TEXT NOT NULL, retired INTEGER NOT NULL DEFAULT 0)
    """

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        with self.transaction():
            if self._rows("PRAGMA user_version") == [(1,)]:
                self._rows("ALTER TABLE slots ADD reported_by TEXT")
                self._rows("ALTER TABLE lessons ADD retired INTEGER NOT NULL DEFAULT 0")
                self._rows("PRAGMA user_version = 2")

    def slots(self, names: list[str]) -> dict[str, Slot]:
        with self.transaction():
            rows = self._rows("SELECT * FROM slots")
        kept = {row[0]: Slot(row[0], bool(row[1]), *row[2:]) for row in rows}
        return {name: kept.get(name, Slot(name)) for name in names}

    def put(self, *slots: Slot) -> None:
        with self.transaction():
            for slot in slots:
                self._rows("REPLACE INTO slots VALUES (?, ?, ?, ?, ?, ?, ?)", *vars(slot).values())

    def add_lesson(self, slot: str, patterns: Patterns) -> None:
        arrays = {key: getattr(patterns, key).tolist() for key in PER_RECEIVER}
        with self.transaction():
            self._insert(
                "lessons", now(), slot, json.dumps({"receivers": patterns.receivers, **arrays}), 0
            )

    def retire_lesson(self, slot: str) -> None:
        """The oldest that is still learned from, and all before it."""
        if newest := self._rows(f"SELECT id {_IN_USE}", slot, LESSONS_OF_A_SLOT):
            with self.transaction():
                self._rows(
                    "UPDATE lessons SET retired = 1 WHERE slot = ? AND id <= ?", slot, *newest[-1]
                )

    def lessons(self, slot: str) -> list[Patterns]:
        query = f"SELECT patterns {_IN_USE}"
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
