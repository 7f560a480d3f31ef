# SPDX-License-Identifier: GPL-3.0-or-later
"""The store: one SQLite file of enrolled tags, their placements, and the audit log."""

import hashlib
import json
import logging
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np

from rfprint import _core
from rfprint.database import now, storable
from rfprint.errors import InputError
from rfprint.tags import store_rows
from rfprint.tags.audit import AUDIT_SCHEMA, PAGE, AuditedDatabase
from rfprint.tags.correction import UNCORRECTED, Correction
from rfprint.tags.decode import Read
from rfprint.tags.evidence import Evidence
from rfprint.tags.measurements import SHAPE, TRAITS, VERSIONS, by_trait, in_units, silicon
from rfprint.tags.measurements.station import StationState
from rfprint.tags.placement import Link, Placement, Presentation

POPULATION_TAGS = 1000  # the newest; more would add nothing to the estimates
PROFILE_TAGS = 200  # likewise

log = logging.getLogger(__name__)

_SINCE_VERSION_2 = """
CREATE INDEX tags_by_tid ON tags (tid) WHERE tid != '';
CREATE TABLE calibrations (id INTEGER PRIMARY KEY, at TEXT NOT NULL, station TEXT NOT NULL,
    link INTEGER NOT NULL REFERENCES links, product TEXT NOT NULL, tags INTEGER NOT NULL,
    correction TEXT NOT NULL, checksum INTEGER);
CREATE TABLE signatures (tag INTEGER PRIMARY KEY REFERENCES tags ON DELETE CASCADE,
    model TEXT NOT NULL, version INTEGER NOT NULL, traits TEXT NOT NULL, checksum INTEGER);
CREATE INDEX signatures_by_model ON signatures (model, version)
"""
_SCHEMA = f"""
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL, checksum INTEGER);
CREATE TABLE links (id INTEGER PRIMARY KEY, blf_hz REAL NOT NULL, miller INTEGER NOT NULL,
    pilot INTEGER NOT NULL, rtcal_s REAL NOT NULL, checksum INTEGER);
CREATE TABLE tags (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, epc TEXT NOT NULL,
    product TEXT NOT NULL, tid TEXT NOT NULL DEFAULT '', is_reference INTEGER NOT NULL DEFAULT 0,
    checksum INTEGER);
CREATE INDEX tags_by_epc ON tags (epc);
CREATE INDEX tags_by_product ON tags (product);
CREATE TABLE placements (id INTEGER PRIMARY KEY,
    tag INTEGER NOT NULL REFERENCES tags ON DELETE CASCADE,
    link INTEGER NOT NULL REFERENCES links, source TEXT NOT NULL, digest TEXT NOT NULL,
    enrolled_at TEXT NOT NULL, reads INTEGER NOT NULL, snr_db REAL NOT NULL, traits BLOB NOT NULL,
    counted INTEGER NOT NULL DEFAULT 0, rn16s BLOB, correction TEXT, checksum INTEGER,
    UNIQUE (tag, digest));
CREATE TABLE replies (id INTEGER PRIMARY KEY,
    placement INTEGER NOT NULL REFERENCES placements ON DELETE CASCADE,
    exchange TEXT NOT NULL, iq BLOB NOT NULL);
CREATE INDEX replies_by_placement ON replies (placement);
{_SINCE_VERSION_2};
{AUDIT_SCHEMA}
"""
_CHECKED_TABLES = ("settings", "links", "tags", "placements", "audit")
# Version 1 is altered where it lies, as its replies can take gigabytes.
_FROM_VERSION_1 = f"""
ALTER TABLE links DROP COLUMN sample_rate;
ALTER TABLE links DROP COLUMN reply_bits;
ALTER TABLE tags ADD COLUMN tid TEXT NOT NULL DEFAULT '';
ALTER TABLE tags ADD COLUMN is_reference INTEGER NOT NULL DEFAULT 0;
ALTER TABLE placements ADD COLUMN counted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE placements ADD COLUMN rn16s BLOB;
ALTER TABLE placements ADD COLUMN correction TEXT;
{"".join(f"ALTER TABLE {table} ADD COLUMN checksum INTEGER;" for table in _CHECKED_TABLES)}
DELETE FROM settings WHERE key IN ('traits_version', 'removals');
{_SINCE_VERSION_2}
"""
_VERSION_1_TRAITS = (
    "clock_ppm", "drift_ppm", "delay_us", "asymmetry_ns", "rise_sharpness", "fall_sharpness",
    "rise_overshoot", "fall_overshoot", "jitter_ns2",
)  # fmt: skip


@dataclass(frozen=True)
class Tag:
    """An enrolled tag. Its EPC and TID are in upper-case hex, and the TID is "" if never read."""

    id: int
    name: str
    epc: str
    product: str
    tid: str = ""
    is_reference: bool = False  # it stays in the field, to show how the station drifts


class TagListing(TypedDict):
    name: str
    epc: str  # in hex
    product: str  # "" if it was enrolled without one
    placements: int  # that count
    tid: str | None  # in hex, if it was ever read
    reference: bool  # whether it stays in the field


class PlacementListing(TypedDict):
    """The traits are as measured, before any calibration, and None where they were not."""

    placement: int  # its number in the store
    source: str  # the recording's name, or "the station"
    enrolled_at: str  # in UTC, as ISO 8601
    station: str  # "" if it had no name
    link: str  # the reader's settings, in words
    reads: int  # clean replies
    snr_db: float  # their Eb/N0
    usable: bool  # whether it counts
    clock_ppm: float | None  # the tag's clock against the one asked for
    drift_ppm: float | None  # how that changes within a reply
    delay_us: float | None  # of the reply's start
    jitter_ns2: float | None  # how far its edges wander about a steady clock
    asymmetry_ns: float | None  # how much later falling edges come than rising ones
    rise_sharpness: float | None  # these four are slopes of the edges, and have no unit
    fall_sharpness: float | None
    rise_overshoot: float | None
    fall_overshoot: float | None


@dataclass(frozen=True)
class Enrolled:
    """A row of `placements`."""

    id: int
    tag: int
    link: int
    source: str
    digest: str  # of its replies' samples, if they are kept
    enrolled_at: str
    reads: int
    snr_db: float
    traits: str
    counted: bool  # it is usable, and not an earlier placement over again
    rn16s: bytes
    correction: str | None

    def measured(self) -> Placement:
        return store_rows.placement_from(json.loads(self.traits), self.reads, self.snr_db)

    def corrected(self) -> Placement:
        if self.correction is None:
            return self.measured()
        return store_rows.correction_from(json.loads(self.correction)).apply(self.measured())

    def with_placement(self, placement: Placement, rn16s: np.ndarray) -> "Enrolled":
        return replace(
            self,
            reads=int(placement.reads),
            snr_db=float(placement.snr_db),
            traits=_dumps(store_rows.placement_record(placement)),
            rn16s=rn16s.astype("<u2").tobytes(),
        )


def _dumps(value: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist(), separators=(",", ":"))


def _checksum(values: Sequence[Any]) -> int:
    """CRC-32, which no single flipped bit gets past. It is no defence against an editor."""
    crc = 0
    for value in values:
        crc = zlib.crc32(value if isinstance(value, bytes) else f"{value}\0".encode(), crc)
    return crc


def _digest(samples: Sequence[bytes]) -> str:
    return hashlib.sha256(b"".join(samples)).hexdigest()


def _one_line(text: bytes) -> str:
    return text.decode(errors="replace").replace("\n", " ")


def _about(tag: Tag) -> dict[str, Any]:
    return {
        "epc": tag.epc,
        "name": tag.name,
        "tid": tag.tid or None,
        "product": tag.product or None,
    }


class Store(AuditedDatabase):
    """The tag store at `path`, as a context manager. With `create`, a missing one is made at the
    first change. An older one is upgraded. Each change is logged in its own transaction."""

    APPLICATION_ID, FORMAT_VERSION, SCHEMA, KIND = 0x52465054, 3, _SCHEMA, "tag store"  # "RFPT"

    def __init__(self, path: str | Path, create: bool = False) -> None:
        if not create and not Path(path).exists():
            raise InputError(f"{path}: no such store; make one with `enroll` or `station --enroll`")
        super().__init__(path)
        if self._is_blank():
            if not create:
                raise InputError(f"{path} is empty; enrol tags with `rfprint enroll`")
        elif self._version() < self.FORMAT_VERSION or self._was_measured_otherwise():
            self._upgrade(self._bring_up_to_date)

    # Rows, each with its checksum.

    def _put(self, table: str, key: Any, *values: Any) -> Any:
        """Adds a row, or with a `key` that is there, changes it."""
        if key is None:
            key = self._rows(f"SELECT coalesce(max(id), 0) + 1 FROM {table}")[0][0]
        row = [storable(value) for value in (key, *values)]
        row.append(_checksum(row))
        # REPLACE would delete the row first, and with it those that refer to it.
        marks, columns = ", ".join("?" * len(row)), self._columns(table)
        changed = ", ".join(f"{column} = excluded.{column}" for column in columns[1:])
        self._rows(
            f"INSERT INTO {table} VALUES ({marks}) ON CONFLICT ({columns[0]}) "
            f"DO UPDATE SET {changed}",
            *row,
        )
        return key

    def _get(self, table: str, clause: str = "", *values: Any, skip: bool = False) -> list[Any]:
        """With `skip`, a damaged row is reported and left out."""
        sound = []
        for *row, checksum in self._rows(f"SELECT * FROM {table} {clause}", *values):
            if _checksum(row) == checksum:
                sound.append(row)
                continue
            cure = "; remove that tag and enrol it again" if table == "placements" else ""
            problem = f"the store {self.path} is damaged in row {row[0]!r} of {table}{cure}"
            if not skip:
                raise InputError(problem)
            log.warning("%s", problem)
        return sound

    def revision(self) -> int:
        """Changes with the placements and calibrations, in this process or another."""
        return self.setting("revision") or 0

    def revise(self) -> None:
        if not (revision := self.revision()):
            self._put("settings", "measurements", _dumps(VERSIONS))
        self._put("settings", "revision", _dumps(revision + 1))

    def setting(self, key: str) -> Any:
        """None if it was never set."""
        rows = self._get("settings", "WHERE key = ?", key)
        return self._json(rows[0][1]) if rows else None

    def set_setting(self, key: str, value: Any) -> None:
        """Stores `value` as JSON, and logs it."""
        with self.transaction():
            self._put("settings", key, text := _dumps(value))
            self._note("setting", f"set {key}", key=key, value=json.loads(text))

    # Tags.

    def tags(self, most: int = -1, **wanted: str) -> list[Tag]:
        """All of them, or those with this `name`, `epc`, `product` or `tid`; oldest first, and no
        more than `most` if that is given."""
        if not wanted.keys() <= {"name", "epc", "product", "tid"}:
            raise TypeError(f"cannot look tags up by {list(wanted)}")
        condition = "".join(f" AND {column} = ?" for column in wanted)
        indexed = " AND tid != ''" * ("tid" in wanted)
        clause = f"WHERE 1{condition}{indexed} ORDER BY id LIMIT ?"
        return [Tag(*row) for row in self._get("tags", clause, *wanted.values(), most)]

    def tids(self, tags: Sequence[int]) -> list[tuple[int, str]]:
        """The TID of each tag with one of these ids."""
        query = "SELECT id, tid FROM tags WHERE id IN (SELECT value FROM json_each(?))"
        return self._rows(query, json.dumps(tags))

    def listing(self) -> list[TagListing]:
        """A record for each tag, oldest first."""
        counts = dict(self._rows("SELECT tag, sum(counted) FROM placements GROUP BY tag"))
        return [
            {
                "name": tag.name,
                "epc": tag.epc,
                "product": tag.product,
                "placements": counts.get(tag.id, 0),
                "tid": tag.tid or None,
                "reference": bool(tag.is_reference),
            }
            for tag in self.tags()
        ]

    def add_tag(self, name: str, epc: str, product: str) -> Tag:
        """A tag with no placements yet. `enrol` is the usual way to add one."""
        with self.transaction():
            tag = Tag(self._put("tags", None, name, epc, product, "", False), name, epc, product)
            self._note("tag", f"added the tag {name}", **_about(tag), reference=False)
        return tag

    def change_tag(self, tag: Tag) -> None:
        """Stores the fields of `tag` under its `id`."""
        with self.transaction():
            before = [Tag(*row) for row in self._get("tags", "WHERE id = ?", tag.id, skip=True)]
            if before == [tag]:
                return
            self._put("tags", *astuple(tag))
            old = vars(before[0]) if before else {}
            changes = ", ".join(
                f"{key} to {value!r}" for key, value in vars(tag).items() if old.get(key) != value
            )
            reason = f"changed {tag.name}: {changes}"
            self._note("tag", reason, **_about(tag), reference=bool(tag.is_reference))

    def remove_tag(self, tag: Tag, lot: str | None = None, replaced: bool = False) -> None:
        """Removes a tag with its placements. The log records the `lot`, and whether it is being
        `replaced` by a new enrolment. Its earlier entries stay."""
        with self.logged_as("removal", lot, {"replace": replaced}):
            (count,) = self._rows("SELECT count(*) FROM placements WHERE tag = ?", tag.id)[0]
            self._rows("DELETE FROM tags WHERE id = ?", tag.id)
            self.revise()
            reason = f"removed {tag.name}" + ", to enrol it afresh" * replaced
            self._note("removal", reason, **_about(tag), placements=count)

    # Placements.

    def links(self) -> dict[int, Link]:
        return {row[0]: Link(*row[1:]) for row in self._get("links")}

    def link_id(self, link: Link) -> int | None:
        return next((number for number, known in self.links().items() if known.matches(link)), None)

    def add_placement(
        self,
        tag: Tag,
        seen: Presentation,
        source: str = "",
        windows: Sequence[dict[str, Any]] = (),
        correction: Correction = UNCORRECTED,
        counted: bool = True,
    ) -> int:
        link, placement = seen.link, seen.placement
        assert placement is not None
        samples = [window["iq"].astype("<c8").tobytes() for window in windows]
        digest = _digest(samples or [placement.mean.tobytes(), seen.rn16s.tobytes()])
        record = store_rows.correction_record(correction)
        with self.transaction():
            link_id = self.link_id(link) or self._put(
                "links", None, float(link.blf_hz), link.miller, link.pilot, float(link.rtcal_s)
            )
            row = Enrolled(
                0, tag.id, link_id, source, digest, now(), 0, 0.0, "", counted and placement.usable,
                b"", None if correction is UNCORRECTED else _dumps(record),
            ).with_placement(placement, seen.rn16s)  # fmt: skip
            number = self._put("placements", None, *astuple(row)[1:])
            for window, iq in zip(windows, samples):
                self._insert(
                    "replies", number, _dumps({k: window[k] for k in _core.EXCHANGE_KEYS}), iq
                )
            self.revise()
            self._note(
                "enrolment",
                f"enrolled {tag.name}"
                + f" from {source}" * bool(source)
                + ", but it is not counted" * (not row.counted),
                **_about(tag),
                station=placement.station.name or None,
                recording=source or None,
                placement=number,
                counted=bool(row.counted),
                digest=digest,
            )
        return number

    def enrolled(self, tag: Tag) -> list[Enrolled]:
        """All of a tag's placements, oldest first."""
        rows = self._get("placements", "WHERE tag = ? ORDER BY id", tag.id)
        return [Enrolled(*row) for row in rows]

    def population(self, link: int, product: str) -> dict[int, list[Placement]]:
        """The placements that count, for each of a product's newest tags."""
        matching = "link = ?1 AND counted"
        clause = f"""WHERE {matching} AND tag IN (SELECT id FROM tags WHERE product = ?2
            AND EXISTS (SELECT 1 FROM placements WHERE tag = tags.id AND {matching})
            ORDER BY id DESC LIMIT {POPULATION_TAGS}) ORDER BY tag, id"""
        found: dict[int, list[Placement]] = {}
        for row in self._get("placements", clause, link, product, skip=True):
            found.setdefault(row[1], []).append(Enrolled(*row).corrected())
        return found

    def placements(self, tag: Tag) -> list[PlacementListing]:
        """A record for each placement of `tag`, oldest first, with its traits."""
        links, records = self.links(), []
        for row in self.enrolled(tag):
            placement = row.measured()
            values = np.where(placement.known, in_units(placement.mean), None).tolist()
            records.append(
                {
                    "placement": row.id,
                    "source": row.source,
                    "enrolled_at": row.enrolled_at,
                    "station": placement.station.name,
                    "link": f"{links.get(row.link)}, {placement.station.sample_rate / 1e6:g} "
                    f"MS/s, {placement.reply_bits}-bit replies",
                    "reads": row.reads,
                    "snr_db": round(row.snr_db, 1),
                    "usable": bool(row.counted),
                    **dict(zip(TRAITS, values)),
                }
            )
        return cast(list[PlacementListing], records)  # the traits come by name from their list

    def replies(self, placement: Enrolled) -> list[Read]:
        """Decoded afresh from their samples, if those were kept."""
        query = "SELECT exchange, iq FROM replies WHERE placement = ? ORDER BY id"
        rows = self._rows(query, placement.id)
        try:
            if rows and _digest([iq for _, iq in rows]) != placement.digest:
                raise ValueError("its samples have changed")
            return [
                _core.read_window(
                    {"command_edge": []} | json.loads(exchange), np.frombuffer(iq, "<c8")
                )
                for exchange, iq in rows
            ]
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the store {self.path} is damaged in placement {placement.id}: {error}"
            ) from error

    def _measured_again(self, row: Enrolled, station: str) -> Enrolled | None:
        # A tag that was addressed by Select gave only RN16s.
        reads = (
            read | {"type": "epc", "epc": ""} if read["type"] == "rn16" else read
            for read in self.replies(row)
        )
        for seen in Evidence(reads).presentations():
            if seen.placement:
                rn16s = np.union1d(seen.rn16s, np.frombuffer(row.rn16s, "<u2"))
                return row.with_placement(seen.placement.at(station), rn16s)
        return None

    def measure_again(self) -> int:
        """Works traits out again wherever samples were kept. Returns for how many placements."""
        count = 0
        with self.transaction():
            for (number,) in self._rows("SELECT DISTINCT placement FROM replies"):
                for row in self._get("placements", "WHERE id = ?", number):
                    old = Enrolled(*row)
                    if new := self._measured_again(old, old.measured().station.name):
                        self._put("placements", *astuple(new))
                        count += 1
            self._put("settings", "measurements", _dumps(VERSIONS))
            self.revise()
            reason = f"measured {count} placements again"
            self._note("remeasurement", reason, placements=count, measurements=VERSIONS)
        return count

    # Upgrades.

    def _was_measured_otherwise(self) -> bool:
        return self.setting("measurements") not in (None, VERSIONS)

    def _bring_up_to_date(self) -> None:
        """Under the write lock, so it finds out whether another process was first."""
        if (version := self._version()) == 1:
            self._from_version_1()
        if version < self.FORMAT_VERSION:
            older = self._from_version_2()
            self._rows(f"PRAGMA user_version = {self.FORMAT_VERSION}")
            reason = f"upgraded the store from format {version}; entries chained now: {older}"
            self._note("upgrade", reason, from_format=version, to_format=self.FORMAT_VERSION)
        if self._was_measured_otherwise():
            self.measure_again()

    def _from_version_2(self) -> int:
        """Returns how many entries the log had."""

        def entries() -> Iterator[tuple[int, str, str, bool]]:
            # As bytes, so that one damaged entry does not keep the store shut.
            query = f"""SELECT id, CAST(at AS BLOB), CAST(record AS BLOB), checksum FROM unchained
                ORDER BY id LIMIT {PAGE}"""
            while rows := self._rows(query):
                # Page by page, so that the new table takes the old one's room in the file.
                self._rows("DELETE FROM unchained WHERE id <= ?", rows[-1][0])
                for number, *texts, checksum in rows:
                    at, record = (_one_line(text or b"") for text in texts)
                    yield number, at, record, _checksum((number, at, record)) == checksum

        for statement in f"ALTER TABLE audit RENAME TO unchained; {AUDIT_SCHEMA}".split(";"):
            self._rows(statement)
        count = self._chain_older_entries(entries())
        self._rows("DROP TABLE unchained")
        return count

    def _from_version_1(self) -> None:
        old = {
            row[0]: row[1:] for row in self._rows("SELECT id, sample_rate, reply_bits FROM links")
        }
        for statement in _FROM_VERSION_1.split(";"):
            self._rows(statement)
        for table in set(_CHECKED_TABLES) - {"placements"}:
            for *row, _ in self._rows(f"SELECT * FROM {table}"):
                self._put(table, *row)
        # Links that differed only in the sample rate or the length of the reply are now one.
        links = {number: self.link_id(link) for number, link in self.links().items()}
        for *row, _ in self._rows("SELECT * FROM placements"):
            was = replace(Enrolled(*row), rn16s=b"")
            try:
                pairs = np.frombuffer(row[8], "<f8").reshape(2, len(_VERSION_1_TRAITS))
                mean, variance = (by_trait(dict(zip(_VERSION_1_TRAITS, part))) for part in pairs)
                rate, bits = old[was.link]
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(
                    f"the store {self.path} is damaged in placement {was.id}"
                ) from error
            variance[SHAPE] = np.inf  # these were measured another way
            stored = Placement(mean, variance, was.reads, was.snr_db, bits, StationState("", rate))
            try:
                new = self._measured_again(was, "")
            except InputError as error:
                log.warning("%s; its stored traits are kept", error)
                new = None
            new = new or was.with_placement(stored, np.empty(0))
            self._put(
                "placements",
                *astuple(replace(new, link=links[was.link] or 0, counted=new.measured().usable)),
            )
        self.revise()

    # Silicon signatures: the newest of each tag.

    def set_signature(self, tag: Tag, model: str, signature: silicon.Signature) -> None:
        with self.transaction():
            self._put("signatures", tag.id, model, silicon.VERSION, text := _dumps(signature))
            self.revise()
            reason = f"stored the silicon signature of {tag.name}"
            self._note("tag", reason, **_about(tag), signature=json.loads(text))

    def signature(self, tag: Tag) -> silicon.Signature | None:
        rows = self._get("signatures", "WHERE tag = ? AND version = ?", tag.id, silicon.VERSION)
        return self._json(rows[0][-1]) if rows else None

    def signatures(self, model: str) -> list[silicon.Signature]:
        clause = f"WHERE model = ? AND version = ? ORDER BY tag DESC LIMIT {PROFILE_TAGS}"
        rows = self._get("signatures", clause, model, silicon.VERSION, skip=True)
        return [self._json(row[-1]) for row in rows]

    def probed_models(self) -> list[str]:
        return [model for (model,) in self._rows("SELECT DISTINCT model FROM signatures")]

    # Calibrations.

    def add_calibration(
        self, station: str, link: int, product: str, tags: int, correction: Correction
    ) -> None:
        record = _dumps(store_rows.correction_record(correction))
        with self.transaction():
            self._put("calibrations", None, now(), station, link, product, tags, record)
            self.revise()
            self._note(
                "calibration",
                f"calibrated {station or 'the station'} from {tags} tags",
                station=station or None,
                product=product or None,
                tags=tags,
                correction=json.loads(record),
            )

    def calibrations(self, station: str, link: int, product: str) -> list[Correction]:
        """Newest first."""
        clause = "WHERE station = ? AND link = ? AND product = ? ORDER BY id DESC"
        rows = self._get("calibrations", clause, station, link, product)
        return [store_rows.correction_from(json.loads(row[-1])) for row in rows]
