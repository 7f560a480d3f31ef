"""The cells of a text table, a workbook or a JSON log, below whatever title it has."""

import csv
import json
import math
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, islice, zip_longest
from pathlib import Path
from unicodedata import normalize

import numpy as np

from rfprint.errors import InputError
from rfprint.files import check_unpacked_size

EXTENSIONS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".jsonl")
LARGEST_BYTES, MOST_CELLS, MOST_COLUMNS = 1 << 30, 100_000_000, 2000
LOOKED_AT = 200  # rows, to find the separator and the header
BLANKS = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "\\n"}
BLANKS |= {"na", "n/a", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"'?([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)(?:db[m]?)?", re.ASCII)
_ASIDE = re.compile(r"# |```|(grand )?(totals?|sum|average|mean):?$", re.IGNORECASE)
_UNIT = re.compile(r"[\[(].+[\])]|dbm?", re.IGNORECASE)
Row = list[str]


def number_in(cell: str) -> float | None:
    """NaN for a blank, and None for text. A comma is a decimal point: no strength has thousands."""
    try:
        value = float(cell)
        return value if math.isfinite(value) else math.nan
    except ValueError:
        text = "".join(normalize("NFKC", cell).split()).lower().replace("\N{MINUS SIGN}", "-")
    if text in BLANKS:
        return math.nan
    match = _NUMBER.fullmatch(
        re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text) if "," not in text else text
    )
    return float(match[1].replace(",", ".")) if match else None


@dataclass(eq=False)
class Column:
    name: str
    texts: list[str]  # each different cell once
    codes: np.ndarray

    @cached_property
    def _parsed(self) -> list[float | None]:
        return list(map(number_in, self.texts))

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.array(self._parsed, float)[self.codes]

    @cached_property
    def is_text(self) -> np.ndarray:
        return np.array([value is None for value in self._parsed])[self.codes]

    @property
    def strings(self) -> np.ndarray:
        return np.array([text.strip()[:200] for text in self.texts])[self.codes]

    @property
    def is_numeric(self) -> bool:
        return bool(self.is_text.sum() <= np.isfinite(self.numbers).sum())


@dataclass
class Grid:
    name: str  # for messages
    stem: str  # of the file or sheet, which may be a location
    has_header: bool
    columns: list[Column]
    lines: np.ndarray


def _is_data(row: Row) -> bool:
    return any(value is not None and not math.isnan(value) for value in map(number_in, row))


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _find_start(
    rows: list[Row], is_heading: Callable[[str], bool]
) -> tuple[int | None, int] | None:
    """The header's row, if there is one, and the first row of data."""
    usual = np.median([_filled(row) for row in rows[len(rows) // 2 :] if _is_data(row)] or [0])
    wide = [k for k, row in enumerate(rows) if _filled(row) >= max(1, 0.6 * usual)]
    for k in wide:
        # Receivers may be called 1, 2 and 3, but no title or row of data looks like that.
        numbers = [one for one in map(number_in, rows[k]) if one is not None and one == one]
        if (
            any(map(is_heading, rows[k]))
            and min(numbers, default=0) >= 0
            and _filled(rows[k]) >= usual
        ):
            return k, k + 1
        if numbers and (_filled(rows[k]) > 2 or usual <= 2):
            above = [
                j for j in wide if j < k and _filled(rows[j]) >= usual - 1 and not _is_data(rows[j])
            ]
            above = [j for j in above if _filled(rows[j]) > 1 or usual == 1]
            if above:
                return above[-1], above[-1] + 1
            return None, min(
                j for j in range(k + 1) if j == k or all(map(_is_sparse_data, rows[j:k]))
            )
    return None


def _is_sparse_data(row: Row) -> bool:
    return _is_data(row) and len(row) > 2 and all(number_in(cell) is not None for cell in row[1:-1])


def _grid(
    name: str, stem: str, rows: Iterator[Row], is_heading: Callable[[str], bool]
) -> Grid | None:
    head = list(islice(rows, LOOKED_AT))
    if (start := _find_start(head, is_heading)) is None:
        return None
    header = [] if start[0] is None else [cell.strip() for cell in head[start[0]]]
    used = [
        max((k + 1 for k, cell in enumerate(row) if cell.strip()), default=0)
        for row in head[start[1] :]
    ]
    width = len(header) or max(map(len, head[start[1] :]))
    if width > MOST_COLUMNS:
        raise InputError(f"{name} has over {MOST_COLUMNS} columns")
    if header and Counter(filter(None, used)).most_common(1)[:1] == [(width + 1, len(used))]:
        header, width = ["", *header], width + 1  # as R writes row names
    books: list[dict[str, int]] = [defaultdict(count().__next__) for _ in range(width)]
    codes: list[list[np.ndarray]] = [[] for _ in books]
    rows, total = chain(head[start[1] :], rows), 0
    while chunk := list(islice(rows, 20_000)):
        if max(map(len, chunk)) > width:
            for k, row in enumerate(chunk):
                if _filled(row[width:]) and _is_data(row):
                    raise InputError(
                        f"{name}, line {start[1] + total + k + 1}: it has more cells than the "
                        f"{width} columns; put decimal commas in quotes, or use semicolons"
                    )
        total += len(chunk)
        if total * width > MOST_CELLS:
            raise InputError(f"{name} has over {MOST_CELLS:,} cells")
        for book, parts, cells in zip(
            books, codes, zip_longest([""] * width, *chunk, fillvalue="")
        ):
            parts.append(np.fromiter(map(book.__getitem__, cells[1:]), np.int32, len(chunk)))
    if not total:
        raise InputError(f"{name} has a header and no rows")
    columns = [
        Column(title, list(book), np.concatenate(parts))
        for title, book, parts in zip(header or [""] * width, books, codes)
    ]
    keep = _rows_of_data(columns)
    columns = [Column(one.name, one.texts, one.codes[keep]) for one in columns]
    if not keep.any():
        raise InputError(f"{name} has a header and no rows")
    return Grid(name, stem, bool(header), columns, start[1] + 1 + np.flatnonzero(keep))


def _rows_of_data(columns: list[Column]) -> np.ndarray:
    """Not empty rows, comments, notes, totals, units or the header over again."""

    def where(column: Column, test: Callable[[str], bool]) -> np.ndarray:
        return np.array([test(text.strip()) for text in column.texts])[column.codes]

    filled = sum(where(column, bool).astype(np.int16) for column in columns)
    repeated = np.all([where(one, one.name.__eq__) for one in columns], axis=0)
    aside = where(columns[0], lambda text: bool(_ASIDE.match(text)))
    aside |= (filled == 1) & where(columns[0], lambda text: " " in text and len(text) > 20)
    firsts = [one.texts[one.codes[0]].strip() for one in columns]
    is_nameless = any(not (first or one.is_numeric) for first, one in zip(firsts, columns))
    aside[0] |= (is_nameless or any(map(_UNIT.fullmatch, firsts))) and not _is_data(firsts)
    return (filled > 0) & ~(repeated | aside)


def _separated(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")


def _text_rows(lines: Iterator[str]) -> Iterator[Row]:
    head = list(islice(lines, LOOKED_AT))

    def merit(separator: str) -> tuple[bool, bool]:
        """It cuts most lines alike, and leaves numbers between the cuts."""
        rows = [row for row in _separated(head, separator) if _filled(row)]
        rows = rows[len(rows) // 2 :]
        cut = [row for row in rows if len(row) > 1]
        return 2 * sum(map(_is_data, cut)) > len(rows), 2 * len(cut) > len(rows)

    return _separated(chain(head, lines), max("\t;|, ", key=merit))


def _json_rows(lines: Iterator[str]) -> Iterator[Row]:
    records = (json.loads(line) for line in lines if line.strip())
    records = (one for one in records if one.get("type", "epc") == "epc")
    head = list(islice(records, LOOKED_AT))
    yield (keys := list(dict.fromkeys(key for record in head for key in record)))
    for record in chain(head, records):
        yield [str(record.get(key, "")) for key in keys]


def _sheets(path: Path) -> Iterator[tuple[str, Iterator[Row]]]:
    import zipfile

    import openpyxl

    def text(value: object) -> str:
        is_whole = isinstance(value, float) and value.is_integer()
        return "" if value is None else f"{value:.0f}" if is_whole else str(value)

    with zipfile.ZipFile(path) as bundle:
        check_unpacked_size(bundle, LARGEST_BYTES)
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()
                yield (
                    sheet.title,
                    (list(map(text, row)) for row in sheet.iter_rows(values_only=True)),
                )


def read_grids(path: Path, is_heading: Callable[[str], bool]) -> list[Grid]:
    """One for a text file, and one for each sheet of a workbook that holds numbers."""
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > LARGEST_BYTES:
        raise InputError(f"{path} is over 1 GB; split it")
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods"):
        raise InputError(f"{path}: save it as .xlsx or .csv")
    try:
        if suffix in (".xlsx", ".xlsm"):
            found = [
                _grid(f"{path}, sheet {title}", title, rows, is_heading)
                for title, rows in _sheets(path)
            ]
        else:
            with path.open(encoding="utf-8-sig", newline="") as file:
                rows = (_json_rows if suffix == ".jsonl" else _text_rows)(file)
                found = [_grid(str(path), path.stem, rows, is_heading)]
    except (InputError, OSError):
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8 or .xlsx") from error
    except Exception as error:  # csv, json and openpyxl raise many kinds on damaged files
        raise InputError(f"{path} is not a whole table: {error}") from error
    if not (grids := list(filter(None, found))):
        raise InputError(f"{path} holds no table of numbers")
    if len(grids) == 1:
        grids[0].stem = path.stem
    return grids
