# SPDX-License-Identifier: GPL-3.0-or-later
"""Tables as people and instruments save them: where the rows start, and what each column holds.

Signal strengths and text recordings both come through here. The first lines settle the layout, and
libraries read the rest.
"""

import csv
import json
import math
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, TextIO
from unicodedata import normalize
from zipfile import ZipFile

import numpy as np

from rfprint.errors import InputError
from rfprint.files import check_unpacked_size, inflated_at_most, reading

SEPARATORS = "\t;|, "
LARGEST_BYTES, MOST_CELLS, MOST_COLUMNS, LONGEST_LINE = 1 << 30, 100_000_000, 2000, 1 << 20
LOOKED_AT = 400  # lines; an oscilloscope's settings take up to a hundred
PANDAS_FROM_BYTES = 2 << 20  # below this, `csv` is done before pandas has loaded
BLANKS = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "\\n", "\N{INFINITY}", "-\N{INFINITY}"}
BLANKS |= {"na", "n/a", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"'?([-+]?(?:\d+\.?|\d*[.,]\d+)(?:e[-+]?\d+)?)(?:db[m]?)?", re.ASCII)
_COMPLEX = re.compile(r"\(?[-+]?\.?\d[-+\d.e]*[ij]\)?")
_UNIT = re.compile(r"[\[(]\D+[\])]|dbm?|[^\d\s]?[sva]|sec(onds?)?|volts?|sequence|counter|-*")
_KIND = "a table (CSV in UTF-8, .xlsx or JSON lines)"
Row = list[str]
IsHeading = Callable[[str], bool]


def number_in(cell: str) -> float | None:
    """NaN for a blank, and None for text. A comma is a decimal point: no strength has thousands."""
    try:
        value = float(cell) if "_" not in cell else None
        return value if value is None or math.isfinite(value) else math.nan
    except ValueError:
        text = "".join(normalize("NFKC", cell).split()).lower().replace("\N{MINUS SIGN}", "-")
    if text in BLANKS:
        return math.nan
    signed = text if "," in text else re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text)
    match = _NUMBER.fullmatch(signed)
    return float(match[1].replace(",", ".")) if match else None


def is_complex(cell: str) -> bool:
    return bool(_COMPLEX.fullmatch(cell.replace(" ", "").lower()))


@dataclass(eq=False)
class Column:
    name: str
    texts: list[str]  # each different cell once
    codes: np.ndarray

    def each(self, function: Callable[[str], object], kind: type | None = None) -> np.ndarray:
        return np.array([function(text.strip()) for text in self.texts], kind)[self.codes]

    @cached_property
    def _parsed(self) -> list[float | None]:
        return list(map(number_in, self.texts))

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.array(self._parsed, float)[self.codes]

    @cached_property
    def is_text(self) -> np.ndarray:
        return np.array([value is None for value in self._parsed], bool)[self.codes]

    @property
    def is_numeric(self) -> bool:
        return bool(self.is_text.sum() <= np.isfinite(self.numbers).sum())


def _kinds(row: Row) -> str:
    """A letter for each cell: `n` for a number, `t` for text, and a space for a blank."""
    values = (0.0 if is_complex(cell) else number_in(cell) for cell in row)
    return "".join("t" if value is None else "n" if value == value else " " for value in values)


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")


def _separator(lines: Sequence[str], candidates: str) -> str:
    """The one that leaves the most numbers between its cuts, and then the least text."""
    filled = [line for line in lines if line.strip()]
    sample = filled[len(filled) // 2 :][:: 1 + len(filled) // 40]

    def merit(separator: str) -> tuple[int, int]:
        rows = [next(_split([line], separator)) for line in sample]
        kinds = "".join(map(_kinds, rows))
        return kinds.count("n"), -kinds.count("t")

    return max(candidates, key=merit)


class Table:
    """`head` is its first rows. `cells` gives all from a row on, in so many columns."""

    def __init__(
        self,
        name: str,
        head: list[Row],
        cells: Callable[[int, int], list[Column]],
        is_heading: IsHeading,
    ) -> None:
        self.name, self.head, self._cells = name, head, cells
        if max(map(len, head), default=0) > MOST_COLUMNS:
            raise InputError(f"{name} has over {MOST_COLUMNS} columns")
        # The later rows show what a row of data looks like.
        later = [row for row in head if any(map(str.strip, row))]
        later = later[len(later) // 2 :]
        sample = list(map(_kinds, later[:: 1 + len(later) // 40]))
        down = list(zip_longest(*(one for one in sample if "n" in one), fillvalue=" "))
        self.numeric = [k for k, one in enumerate(down) if one.count("n") >= max(one.count("t"), 1)]
        self.used = [k for k, one in enumerate(down) if 2 * one.count(" ") <= len(one)]
        self.header: Row = []
        self.units: Row = []
        self.start = self._find_start(is_heading)
        self.width = max(1, len(down), *map(len, [self.header, *head[self.start :]]))

    def _is_data(self, row: Row) -> bool:
        kinds = _kinds(row)
        # A setting's name stands in the first column, where rows of data have a number or nothing.
        is_setting = self.numeric[:1] == [0] or (self.numeric[:1] == [1] and 0 not in self.used)
        has_number = any(kinds[k : k + 1] == "n" for k in self.numeric)
        is_numbered = row[:1] == [""] and row[1:] == list(map(str, range(len(row) - 1)))
        return has_number and not (
            (is_setting and kinds[0] == "t") or is_numbered or row[0].startswith("//")
        )

    def _is_units(self, row: Row) -> bool:
        cells = [row[k] for k in {*self.used, *self.numeric} if k < len(row)]
        return all(_UNIT.fullmatch(cell.strip().lower()) for cell in cells)

    def _as_header(self, row: Row) -> Row:
        """It may be written as a comment, and with another separator than the rows."""
        row = [re.sub(r"^\s*(//|[#%]+(?=\s*[^\s#%]))", "", row[0]), *row[1:]] if row else row
        if len(self.used) > 1 and len(row) == 1:
            row = max((next(_split(row, one), []) for one in SEPARATORS[:-1]), key=len)
        row = row[1:] if row[:1] in (["#"], ["%"]) and len(row) > len(self.head[-1]) else row
        return [cell.strip() for cell in row]

    def _find_start(self, is_heading: IsHeading) -> int:
        head, usual = self.head, len(self.used)
        full: list[int] = []
        for at, row in enumerate(head):
            header = self._as_header(row)
            # Receivers may be called 1, 2 and 3, but no row of strengths looks like that.
            numbers = [one for one in map(number_in, header) if one is not None and one == one]
            is_wide = sum(map(bool, header)) >= max(usual - (header[:1] == [""]), 1)
            if is_wide and any(map(is_heading, header)) and min(numbers, default=0) >= 0:
                self.header, start = header, at + 1
                if start < len(head) and self._is_units(head[start]):
                    self.units, start = head[start], start + 1
                return start
            filled = len(_kinds(row).replace(" ", ""))
            if self._is_data(row) and filled >= max(0.6 * usual, min(usual, 3)):
                full.append(at)
            if full[2:]:  # a title or two may look like data
                break
        start = full[0] if full else len(head)
        while start and self._is_data(head[start - 1]) and len(head[start - 1]) >= min(usual, 3):
            start -= 1
        self._take_header([row for row in head[:start] if any(map(str.strip, row))])
        return start

    def _take_header(self, above: list[Row]) -> None:
        """From the last two rows above the data: names, or names and then units."""
        for row in map(self._as_header, above[:-3:-1]):
            row += [""] * (max(self.used + self.numeric, default=0) + 1 - len(row))
            filled = sum(bool(row[k]) for k in self.used)
            if filled < len(self.used) - (not row[0] or len(self.used) > 2) or not filled:
                return
            if self._is_units(row) and not self.units:
                self.header = self.units = row
                continue
            if not any(number_in(row[k]) and row[k] and not row[k].isdigit() for k in self.numeric):
                self.header = row
            return

    def columns(self) -> list[Column]:
        """Every row from `start` on. The last column has the cells past `width`."""
        with reading(self.name, _KIND):
            return self._cells(self.start, self.width)


def _gathered(name: str, rows: Iterator[Row], start: int, width: int) -> list[Column]:
    """With one column more, for the cells past the last."""
    books: list[dict[str, int]] = [{} for _ in range(width + 1)]
    codes = [[np.empty(0, np.int32)] for _ in books]
    rows, total = islice(rows, start, None), 0
    while chunk := list(islice(rows, 1 + 200_000 // len(books))):
        if (total := total + len(chunk) * width) > MOST_CELLS:
            raise InputError(f"{name} has over {MOST_CELLS:,} cells")
        if max(map(len, chunk)) > len(books):
            chunk = [[*row[:width], "".join(row[width:])] if row[width:] else row for row in chunk]
        for book, parts, cells in zip(
            books, codes, zip_longest([""] * len(books), *chunk, fillvalue="")
        ):
            for text in dict.fromkeys(cells[1:]):
                book.setdefault(text, len(book))
            parts.append(np.fromiter(map(book.__getitem__, cells[1:]), np.int32, len(chunk)))
    return [Column("", list(book), np.concatenate(parts)) for book, parts in zip(books, codes)]


class TextTable(Table):
    def __init__(
        self,
        path: Path,
        is_heading: IsHeading = lambda _: False,
        separators: str = SEPARATORS,
        errors: str = "strict",
    ) -> None:
        self._path, self._errors = path, errors
        with self._opened() as file:
            lines = list(islice(iter(lambda: file.readline(LONGEST_LINE), ""), LOOKED_AT))
        if any(len(line) >= LONGEST_LINE for line in lines):
            raise InputError(f"{path} has a line of over 1 MB; give each row a line of its own")
        self.separator = _separator(lines, separators)
        super().__init__(str(path), list(_split(lines, self.separator)), self._read, is_heading)

    def _opened(self) -> TextIO:
        return self._path.open(encoding="utf-8-sig", errors=self._errors)

    def _from(self, start: int) -> TextIO:
        file = self._opened()
        deque(islice(_split(file, self.separator), start), 0)
        return file

    def _frame(self, **settings: Any) -> Any:
        import pandas

        with self._from(self.start) as file:
            frame = pandas.read_csv(
                file,
                sep=self.separator,
                names=range(self.width + 1),
                skipinitialspace=self.separator != "\t",
                nrows=MOST_CELLS // self.width + 1,
                **settings,
            )
        if len(frame) * self.width > MOST_CELLS:
            raise InputError(f"{self.name} has over {MOST_CELLS:,} cells")
        return frame

    @property
    def _is_large(self) -> bool:
        return self._path.stat().st_size >= PANDAS_FROM_BYTES and self.separator != " "

    def _read(self, start: int, width: int) -> list[Column]:
        if self._is_large:
            from pandas.errors import ParserError

            with suppress(ParserError):  # at a row that is much too long, which `csv` can name
                frame = self._frame(dtype="category", na_filter=False, skip_blank_lines=False)
                parts = (frame[k].cat for k in frame)
                return [Column("", list(one.categories), one.codes.to_numpy()) for one in parts]
        with self._opened() as file:
            return _gathered(self.name, _split(file, self.separator), start, width)

    def numbers(self, columns: Sequence[int], kind: type) -> np.ndarray:
        """Raises ValueError unless the cells are plain numbers, or in a large file blank."""
        try:
            return self._plain_numbers(columns, kind)
        except ValueError:
            if not self._is_large or kind is complex:
                raise
        has_commas = any("," in cell for cell in self.head[-1])
        frame = self._frame(dtype=dict.fromkeys(columns, float), decimal=".,"[has_commas])
        if frame[self.width].notna().any():
            raise ValueError("a row is too long")
        return frame[list(columns)].dropna(how="all").to_numpy()

    def _plain_numbers(self, columns: Sequence[int], kind: type) -> np.ndarray:
        """NumPy's reader is as fast as pandas', and is already loaded."""
        changes = {'"': "", "\N{MINUS SIGN}": "-"} | ({} if self.separator == "," else {",": "."})
        if kind is complex:
            changes |= {"i": "j", " + ": "+", " - ": "-"}

        def lines(file: TextIO) -> list[str]:
            text = file.read(1 << 20) + file.readline()
            for old, new in changes.items():
                text = text.replace(old, new)
            return text.splitlines()

        with self._from(self.start) as file:
            whole = len(columns) == self.width  # then NumPy checks that no row is longer
            return np.loadtxt(
                chain.from_iterable(iter(lambda: lines(file), [])),
                kind,
                comments=None,
                delimiter=self.separator.strip(" ") or None,
                usecols=None if whole else columns,
                ndmin=2,
            )


def _from_rows(name: str, rows: Iterator[Row], is_heading: IsHeading) -> Table:
    head = list(islice(rows, LOOKED_AT))
    return Table(name, head, lambda *at: _gathered(name, chain(head, rows), *at), is_heading)


def _json_rows(path: Path) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig") as lines:
        records = (json.loads(line) for line in lines if line.strip())
        records = (one for one in records if one.get("type", "epc") == "epc")
        head = list(islice(records, LOOKED_AT))
        yield (keys := list(dict.fromkeys(key for record in head for key in record)))
        for record in chain(head, records):
            yield [str(record.get(key, "")) for key in keys]


def _sheets(path: Path) -> Iterator[tuple[str, Iterator[Row]]]:
    import openpyxl

    def text(value: object) -> str:
        is_whole = isinstance(value, float) and value.is_integer()
        return "" if value is None else f"{value:.0f}" if is_whole else str(value)

    with ZipFile(path) as bundle:
        check_unpacked_size(bundle, inflated_at_most(path.stat().st_size, LARGEST_BYTES, 16 << 20))
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()
                rows = sheet.iter_rows(values_only=True)
                yield sheet.title, (list(map(text, row)) for row in rows)


def read_tables(path: Path, is_heading: IsHeading) -> Iterator[tuple[str, Table]]:
    """Each sheet of a workbook with its title, or a file's one table. Read each before the next."""
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > LARGEST_BYTES:
        raise InputError(f"{path} is over 1 GB; split it")
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods"):
        raise InputError(f"{path}: save it as .xlsx or .csv")
    with reading(path, _KIND):
        if suffix in (".xlsx", ".xlsm"):
            for title, rows in _sheets(path):
                yield title, _from_rows(f"{path}, sheet {title}", rows, is_heading)
        elif suffix == ".jsonl":
            yield path.stem, _from_rows(str(path), _json_rows(path), is_heading)
        else:
            yield path.stem, TextTable(path, is_heading)
