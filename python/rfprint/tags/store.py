"""The store: one SQLite file of enrolled tags, their replies' samples, and the audit log."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rfprint import _core
from rfprint.database import Database, now
from rfprint.errors import InputError
from rfprint.tags.decode import Read
from rfprint.tags.evidence import (
    FEWEST_READS,
    LOWEST_SNR_DB,
    TRAITS,
    TRAITS_VERSION,
    Evidence,
    Link,
    Placement,
)
from rfprint.tags.verifier.population import Visits
from rfprint.verdict import Verdict

POPULATION_TAGS = 1000  # the newest; more would add nothing to the estimates

_SCHEMA = f"""
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO settings VALUES ('traits_version', '{TRAITS_VERSION}');
CREATE TABLE links (id INTEGER PRIMARY KEY, sample_rate REAL NOT NULL, blf_hz REAL NOT NULL,
    miller INTEGER NOT NULL, pilot INTEGER NOT NULL, rtcal_s REAL NOT NULL,
    reply_bits INTEGER NOT NULL);
CREATE TABLE tags (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, epc TEXT NOT NULL,
    product TEXT NOT NULL);
CREATE INDEX tags_by_epc ON tags (epc);
CREATE INDEX tags_by_product ON tags (product);
CREATE TABLE placements (id INTEGER PRIMARY KEY,
    tag INTEGER NOT NULL REFERENCES tags ON DELETE CASCADE,
    link INTEGER NOT NULL REFERENCES links, source TEXT NOT NULL, digest TEXT NOT NULL,
    enrolled_at TEXT NOT NULL, reads INTEGER NOT NULL, snr_db REAL NOT NULL, traits BLOB NOT NULL,
    UNIQUE (tag, digest));
CREATE TABLE replies (id INTEGER PRIMARY KEY,
    placement INTEGER NOT NULL REFERENCES placements ON DELETE CASCADE,
    exchange TEXT NOT NULL, iq BLOB NOT NULL);
CREATE INDEX replies_by_placement ON replies (placement);
CREATE TABLE audit (id INTEGER PRIMARY KEY, at TEXT NOT NULL, record TEXT NOT NULL)
"""
_USABLE = f"reads >= {FEWEST_READS} AND snr_db >= {LOWEST_SNR_DB}"


@dataclass(frozen=True)
class Tag:
    id: int
    name: str
    epc: str
    product: str


def _json_ready(value: Any) -> Any:
    return value.tolist()


def _pack(placement: Placement) -> tuple[int, float, bytes]:
    return (
        placement.reads,
        placement.snr_db,
        np.r_[placement.mean, placement.variance].astype("<f8").tobytes(),
    )


class Store(Database):
    APPLICATION_ID, FORMAT_VERSION, SCHEMA, KIND = 0x52465054, 1, _SCHEMA, "tag store"  # "RFPT"

    def __init__(self, path: str | Path, create: bool = False) -> None:
        if not create and not Path(path).exists():
            raise InputError(f"{path}: no such store; make one with `enroll` or `station --enroll`")
        super().__init__(path)
        if self._is_blank():
            if not create:
                raise InputError(f"{path} is empty; enrol tags with `rfprint enroll`")
        elif self.setting("traits_version") != TRAITS_VERSION:
            self.measure_again()

    def revision(self) -> tuple[int, ...]:
        """Changes whenever a placement is added or removed, by this process or another."""
        return self._rows("SELECT coalesce(max(id), 0) FROM placements")[0][0], self.setting(
            "removals"
        ) or 0

    def setting(self, key: str) -> Any:
        rows = self._rows("SELECT value FROM settings WHERE key = ?", key)
        return self._json(rows[0][0]) if rows else None

    def set_setting(self, key: str, value: Any) -> None:
        with self.transaction():
            self._rows(
                "REPLACE INTO settings VALUES (?, ?)", key, json.dumps(value, default=_json_ready)
            )

    def tags(self, **wanted: str) -> list[Tag]:
        """All of them, or those with this `name`, `epc` or `product`."""
        if not wanted.keys() <= {"name", "epc", "product"}:
            raise TypeError(f"cannot look tags up by {list(wanted)}")
        condition = "".join(f" AND {column} = ?" for column in wanted)
        return [
            Tag(*row)
            for row in self._rows(
                f"SELECT * FROM tags WHERE 1{condition} ORDER BY id", *wanted.values()
            )
        ]

    def listing(self) -> list[dict[str, Any]]:
        count = f"SELECT count(*) FROM placements WHERE tag = tags.id AND {_USABLE}"
        rows = self._rows(f"SELECT name, epc, product, ({count}) FROM tags ORDER BY id")
        return [dict(zip(("name", "epc", "product", "placements"), row)) for row in rows]

    def add_tag(self, name: str, epc: str, product: str) -> Tag:
        return Tag(self._insert("tags", name, epc, product), name, epc, product)

    def remove_tag(self, tag: Tag) -> None:
        with self.transaction():
            self._rows("DELETE FROM tags WHERE id = ?", tag.id)
            self.set_setting("removals", (self.setting("removals") or 0) + 1)

    def links(self) -> dict[int, Link]:
        return {row[0]: Link(*row[1:]) for row in self._rows("SELECT * FROM links")}

    def link_id(self, link: Link) -> int | None:
        return next((number for number, known in self.links().items() if known.matches(link)), None)

    def add_placement(
        self, tag: Tag, link: Link, placement: Placement, windows: list[Read], source: str
    ) -> int | None:
        """None if these very replies are already enrolled for the tag."""
        samples = [window["iq"].astype("<c8").tobytes() for window in windows]
        digest = hashlib.sha256(b"".join(samples) or placement.mean.tobytes()).hexdigest()
        if self._rows("SELECT 1 FROM placements WHERE tag = ? AND digest = ?", tag.id, digest):
            return None
        link_id = self.link_id(link) or self._insert("links", *link.row())
        number = self._insert(
            "placements", tag.id, link_id, source, digest, now(), *_pack(placement)
        )
        for window, iq in zip(windows, samples):
            exchange = {key: window[key] for key in _core.EXCHANGE_KEYS}
            self._insert("replies", number, json.dumps(exchange, default=_json_ready), iq)
        return number

    def _unpack(self, blobs: list[bytes]) -> np.ndarray:
        if any(not isinstance(blob, bytes) or len(blob) != 16 * len(TRAITS) for blob in blobs):
            raise InputError(f"the store {self.path} is damaged; try `rfprint tags remeasure`")
        return np.frombuffer(b"".join(blobs), "<f8").reshape(-1, 2, len(TRAITS))

    def _visits(self, rows: list[Any]) -> Visits:
        table = self._unpack([row[1] for row in rows])
        if not np.isfinite(table).all() or (table[:, 1] < 0).any():
            raise InputError(f"the store {self.path} is damaged; try `rfprint tags remeasure`")
        owners = np.unique(np.array([row[0] for row in rows], int), return_inverse=True)[1]
        return Visits(table[:, 0], table[:, 1], owners)

    def visits_of(self, tag: Tag, link: int, without: int = 0) -> Visits:
        """A tag's usable placements on one link, but for the one numbered `without`."""
        query = (
            "SELECT tag, traits FROM placements WHERE tag = ? AND link = ? AND id "
            f"!= ? AND {_USABLE}"
        )
        return self._visits(self._rows(query, tag.id, link, without))

    def population(self, link: int, product: str, without: Tag | None = None) -> Visits:
        matching = f"link = ?1 AND {_USABLE}"
        query = f"""SELECT tag, traits FROM placements WHERE {matching} AND tag IN (
            SELECT id FROM tags WHERE product = ?2 AND id != ?3
            AND EXISTS (SELECT 1 FROM placements WHERE tag = tags.id AND {matching})
            ORDER BY id DESC LIMIT {POPULATION_TAGS})"""
        return self._visits(self._rows(query, link, product, without.id if without else 0))

    def placements(self, tag: Tag) -> list[dict[str, Any]]:
        links = self.links()
        rows = self._rows(
            (
                f"SELECT id, source, enrolled_at, link, reads, snr_db, {_USABLE}, traits "
                "FROM placements WHERE tag = ? ORDER BY id"
            ),
            tag.id,
        )
        return [
            {
                "placement": number,
                "source": source,
                "enrolled_at": at,
                "link": str(links.get(link)),
                "reads": reads,
                "snr_db": round(snr_db, 1),
                "usable": bool(usable),
                **dict(zip(TRAITS, self._unpack([traits])[0, 0].tolist())),
            }
            for number, source, at, link, reads, snr_db, usable, traits in rows
        ]

    def replies(self, placement: int) -> Iterator[Read]:
        """A placement's replies, decoded afresh from their samples."""
        for exchange, iq in self._rows(
            "SELECT exchange, iq FROM replies WHERE placement = ? ORDER BY id", placement
        ):
            try:
                yield _core.read_window(self._json(exchange), np.frombuffer(iq, "<c8"))
            except (TypeError, ValueError) as error:
                raise InputError(f"the store {self.path} is damaged: {error}") from error

    def measure_again(self) -> int:
        """Works every placement's traits out again from its samples. Returns how many there are."""
        nothing = Placement(np.zeros(len(TRAITS)), np.full(len(TRAITS), np.inf), 0, 0.0)
        with self.transaction():
            numbers = [row[0] for row in self._rows("SELECT id FROM placements")]
            for number in numbers:
                sightings = Evidence(self.replies(number)).sightings()
                placement = (sightings[0].placement() if sightings else None) or nothing
                self._rows(
                    "UPDATE placements SET reads = ?, snr_db = ?, traits = ? WHERE id = ?",
                    *_pack(placement),
                    number,
                )
            self.set_setting("traits_version", TRAITS_VERSION)
        return len(numbers)

    def log(self, verdicts: list[Verdict]) -> None:
        with self.transaction():
            for verdict in verdicts:
                self._insert("audit", now(), json.dumps(verdict.record()))

    def audit(self) -> Iterator[dict[str, Any]]:
        last = 0
        while rows := self._rows("SELECT * FROM audit WHERE id > ? ORDER BY id LIMIT 1000", last):
            yield from ({"at": at, **self._json(record)} for _, at, record in rows)
            last = rows[-1][0]
