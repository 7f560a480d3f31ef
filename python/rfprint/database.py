"""What the SQLite stores have in common: their version, transactions, and plain errors."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from rfprint.errors import InputError

Kind = TypeVar("Kind", bound="Database")


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


class Database:
    """Use it as a context manager. One thread at a time may call it."""

    APPLICATION_ID: ClassVar[int]
    FORMAT_VERSION: ClassVar[int]
    SCHEMA: ClassVar[str]
    KIND: ClassVar[str]

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._is_new = not self.path.exists()
        with self._explained():
            self._db = sqlite3.connect(
                self.path.absolute(), timeout=60, isolation_level=None, check_same_thread=False
            )
            self._db.execute("PRAGMA trusted_schema = OFF")
            self._db.execute("PRAGMA foreign_keys = ON")

    def __enter__(self: Kind) -> Kind:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()
        if self._is_new and self.path.exists() and self.path.stat().st_size == 0:
            self.path.unlink()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(f"cannot use the store {self.path}: {error}") from error

    def _rows(self, query: str, *values: Any) -> list[Any]:
        # SQLite takes only valid Unicode, which a file's name need not be.
        clean = [v.encode(errors="replace").decode() if isinstance(v, str) else v for v in values]
        with self._explained():
            return self._db.execute(query, clean).fetchall()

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
        return not tables

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the changes inside it are made, or none. It also makes a new store's tables."""
        if self._db.in_transaction:
            yield
            return
        self._rows("BEGIN IMMEDIATE")
        try:
            if self._is_blank():
                self._rows(f"PRAGMA application_id = {self.APPLICATION_ID}")
                self._rows(f"PRAGMA user_version = {self.FORMAT_VERSION}")
                for statement in self.SCHEMA.split(";"):
                    self._rows(statement)
            yield
            self._rows("COMMIT")
        finally:
            self._db.rollback()

    def _json(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (TypeError, ValueError) as error:
            raise InputError(f"the store {self.path} is damaged: {error}") from error
