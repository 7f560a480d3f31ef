# SPDX-License-Identifier: GPL-3.0-or-later
"""What the SQLite stores have in common: their version, transactions, and plain errors."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from rfprint.errors import InputError

WRITER_WAIT_S = 60  # for another writer, which may be enrolling a folder of recordings

Kind = TypeVar("Kind", bound="Database")


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def storable(value: Any) -> Any:
    """As SQLite will give it back. It takes only valid Unicode, which a file's name need not be."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return int(value) if isinstance(value, bool) else value


class Database:
    """Use it as a context manager. One thread at a time may call it."""

    APPLICATION_ID: ClassVar[int]
    FORMAT_VERSION: ClassVar[int]
    SCHEMA: ClassVar[str]
    KIND: ClassVar[str]

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._place = self.path.absolute()  # whatever the working folder becomes
        self._is_new, self._was_filled = not self._place.exists(), False
        self._known_columns: dict[str, list[str]] = {}
        self.is_copy = False  # of an older file that may not be written
        self._connect()

    def _connect(self) -> None:
        with self._explained():
            self._db = sqlite3.connect(
                self._place, timeout=WRITER_WAIT_S, isolation_level=None, check_same_thread=False
            )
            self._file = self._identity()
            self._db.execute("PRAGMA trusted_schema = OFF")
            self._db.execute("PRAGMA foreign_keys = ON")

    def _identity(self) -> int | None:
        try:
            return self._place.stat().st_ino
        except FileNotFoundError:
            return None

    def _is_in_place(self) -> bool:
        return self._file is not None and self._file == self._identity()

    def __enter__(self: Kind) -> Kind:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._is_new:
            self._is_new = False
            self._remove_if_unused()
        self._db.close()

    def _remove_if_unused(self) -> None:
        """Under the write lock, so never while another process is filling the file."""
        with suppress(sqlite3.Error):
            self._db.execute("PRAGMA busy_timeout = 0")
            self._db.execute("BEGIN IMMEDIATE")
            if self._is_in_place() and self._place.stat().st_size == 0:
                self._place.unlink()

    def _begin(self) -> None:
        """Takes the write lock. Whoever made an empty file may have removed it meanwhile, and
        SQLite would go on writing to the nameless one."""
        while True:
            try:
                self._rows("BEGIN IMMEDIATE")
            except InputError:
                if self._is_in_place():
                    raise
            if self._is_in_place():
                return
            if self._was_filled:
                self._db.rollback()
                raise InputError(f"the store {self.path} was removed or replaced while in use")
            self._db.close()
            self._is_new = not self._place.exists()
            self._connect()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:  # damage can reach its messages
            raise InputError(f"cannot use the store {self.path}: {error}") from error

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._explained():
            return self._db.execute(query, [storable(value) for value in values]).fetchall()

    def _columns(self, table: str) -> list[str]:
        if table not in self._known_columns:
            rows = self._rows("SELECT name FROM pragma_table_info(?)", table)
            self._known_columns[table] = [row[0] for row in rows]
        return self._known_columns[table]

    def tables_and_indexes(self) -> set[str]:
        query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'index')"
        return {name for (name,) in self._rows(query)}

    def _insert(self, table: str, *values: Any) -> int:
        self._rows(f"INSERT INTO {table} VALUES (NULL{', ?' * len(values)})", *values)
        return self._rows("SELECT last_insert_rowid()")[0][0]

    def _is_blank(self) -> bool:
        application, version, tables = self._rows(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, "
            "pragma_user_version"
        )[0]
        if application != self.APPLICATION_ID and (tables or application):
            raise InputError(f"{self.path} is a database, but not an rfprint {self.KIND}")
        if version > self.FORMAT_VERSION:
            raise InputError(
                f"{self.path} is from a newer rfprint (format {version}); upgrade to open it"
            )
        self._was_filled |= bool(tables) and not self._db.in_transaction
        return not tables

    def _version(self) -> int:
        return self._rows("PRAGMA user_version")[0][0]

    def _upgrade(self, change: Callable[[], object]) -> None:
        """A file that may not be written is read through an upgraded copy."""
        writable = all(os.access(path, os.W_OK) for path in (self._place, self._place.parent))
        if not writable:
            self.is_copy = True
            with self._explained(), closing(self._db) as original:
                self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
                self._db.execute("PRAGMA trusted_schema = OFF")
                original.backup(self._db)
        with self.transaction():
            change()
        self._rows(f"PRAGMA query_only = {int(not writable)}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the changes inside it are made, or none. It also makes a new store's tables."""
        if self._db.in_transaction:
            yield
            return
        self._begin()
        try:
            if self._is_blank():
                self._rows(f"PRAGMA application_id = {self.APPLICATION_ID}")
                self._rows(f"PRAGMA user_version = {self.FORMAT_VERSION}")
                for statement in self.SCHEMA.split(";"):
                    self._rows(statement)
            yield
            self._rows("COMMIT")
            self._was_filled = True
        finally:
            self._db.rollback()

    def _json(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (TypeError, ValueError) as error:
            raise InputError(f"the store {self.path} is damaged: {error}") from error
