# SPDX-License-Identifier: GPL-3.0-or-later
"""The patterns in tables of signal strength, and a line that says how they were read."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from rfprint.errors import InputError
from rfprint.labelled import natural_order, visible_files
from rfprint.locate.columns import Given, Sheet, is_heading
from rfprint.locate.patterns import Patterns, folded, plain_name, rounds
from rfprint.table import Column, number_in, read_tables

EXTENSIONS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".jsonl")
LONGEST_NAME, MOST_LOG_CELLS = 200, 200_000_000
# Steps to the turn, by what a heading says. Without that, the least that fits every file is taken.
TURNS = {"rad": 2 * np.pi, "deg": 360, "impinj": 4096}
_POINT = re.compile(r"\(?\s*(-?\d+(?:\.\d+)?)\s*[,;]\s*(-?\d+(?:\.\d+)?)\s*\)?")


def _receiver(cell: str) -> str:
    """A spreadsheet may write antenna 1 as 1.0."""
    if (number := number_in(cell)) is None or len(cell) > 8:
        return cell[:LONGEST_NAME]
    return f"{number:.8g}" if number == number else ""


def _listed(names: Iterable[str], most: int = 8) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


@dataclass
class _Reading:
    """Of several sheets, which must agree on spellings and units."""

    sheets: list[Sheet]
    roles: list[dict[str, list[Column]]]
    labelled: bool
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._spellings = {role: self._commonest(role) for role in ("location", "tag")}
        phases = [np.abs(one.numbers) for one in self._all("phase")]
        self._largest_phase = np.nanmax(np.concatenate([[0], *phases]))
        pairs = [own["receiver"] for own in self.roles if len(own.get("receiver", ())) > 1]
        readers = {name for own in pairs for name in np.unique(own[0].each(_receiver))}
        self.reader = str(readers.pop()) if len(readers) == 1 else None

    def _all(self, role: str) -> list[Column]:
        return [one for own in self.roles for one in own.get(role, ())]

    def _commonest(self, role: str) -> dict[str, str]:
        counts: Counter[str] = Counter()
        for one in self._all(role):
            for text, count in zip(one.texts, np.bincount(one.codes).tolist()):
                counts[text.strip()[:LONGEST_NAME]] += count
        spellings: dict[str, str] = {}
        for text, count in counts.most_common():
            if folded(text) in spellings and count and role == "location":
                self.notes.append(f"{text!a} is taken as {spellings[folded(text)]!a}")
            spellings.setdefault(folded(text), normalize("NFC", text))
        return spellings

    def _spelled(self, role: str, text: str) -> str:
        text = normalize("NFC", text[:LONGEST_NAME])
        return self._spellings[role].setdefault(folded(text), text)

    def _radians(self, sheet: Sheet, column: Column) -> np.ndarray:
        values, largest = sheet.numbers(column), self._largest_phase
        if largest > 360:  # whole steps, in which 3,236 has a thousands separator
            grouped = column.each(lambda text: bool(re.fullmatch(r"[1-4][.,]\d{3}", text)))
            values = np.where(grouped, 1000 * values, values)
        is_whole = not (values % 1 > 0).any()
        named = [
            n
            for word, n in TURNS.items()
            if word in plain_name(column.name) and (is_whole or n < 4096)
        ]
        # 6.3 is 2 pi, rounded up as a table may.
        turn = (named or [2 * np.pi if largest <= 6.3 else 360 if largest <= 360 else 4096])[0]
        self.notes.append(f"phase in {'radians' if turn < 7 else f'{turn}ths of a turn'}")
        return values * (2 * np.pi / turn)

    def _from_log(
        self, sheet: Sheet, roles: dict[str, list[Column]], extras: dict[str, Any]
    ) -> Patterns:
        keys = roles["receiver"][bool(self.reader) and len(roles["receiver"]) > 1 :]
        spelled = [one.each(_receiver) for one in keys]
        for one, own in zip(keys, spelled):
            if (blank := own == "").any():
                line = sheet.lines[blank.argmax()]
                raise InputError(
                    f"{sheet.name}, line {line}: the read has no {one.name or 'antenna'}"
                )
        joined = spelled[0] if len(keys) == 1 else list(map("/".join, zip(*spelled)))
        names, receivers = np.unique(joined, return_inverse=True)
        if len(names) * len(receivers) > MOST_LOG_CELLS:
            raise InputError(f"{sheet.name} has too many antennas ({len(names)}) for its length")
        streams = [extras[key].tolist() for key in ("location", "tag") if key in extras]
        reads = rounds(list(zip(*streams)) or [()] * len(receivers), receivers.tolist(), len(names))
        values: dict[str, np.ndarray] = {
            key: sheet.numbers(roles[key][0]) for key in ("rss", "channel") if key in roles
        }
        if "phase" in roles:
            values["phase"] = self._radians(sheet, roles["phase"][0])
        levels = values["rss"][values["rss"] < 0]
        # Hundredths of a dBm, from -150 to -10.
        if len(levels) and -15000 < levels.min() <= levels.max() <= -1000:
            values["rss"] = values["rss"] / 100
            self.notes.append("strengths in hundredths of a dBm")
        table = {key: np.where(reads < 0, np.nan, one[reads]) for key, one in values.items()}
        table |= {key: one[reads.max(axis=1)] for key, one in extras.items()}
        return Patterns(names.tolist(), is_log=True, **table)  # type: ignore[arg-type]

    def patterns(self, sheet: Sheet, roles: dict[str, list[Column]]) -> Patterns:
        extras = {"line": sheet.lines}
        for key in self._spellings.keys() & roles.keys():
            extras[key] = roles[key][0].each(partial(self._spelled, key))
        if "time" in roles:
            extras["time"] = roles["time"][0].each(lambda text: text[:LONGEST_NAME])
        points = (
            np.c_[roles["x"][0].numbers, roles["y"][0].numbers]
            if roles.keys() >= {"x", "y"}
            else None
        )
        if "location" not in extras and points is not None and np.isfinite(points).all():
            extras["location"] = np.array([f"({x:.10g},{y:.10g})" for x, y in points])
        if "location" not in extras and len(self.sheets) > 1:
            extras["location"] = np.full(len(sheet.lines), self._spelled("location", sheet.stem))
        if self.labelled and "location" not in extras:
            raise InputError(
                f"{sheet.name} has no location column; name one with --location-column"
            )
        if self.labelled and (blank := extras["location"] == "").any():
            raise InputError(
                f"{sheet.name}, line {sheet.lines[blank.argmax()]}: the location is blank"
            )
        if "receiver" in roles:
            patterns = self._from_log(sheet, roles, extras)
        else:
            names = [one.name or str(k) for k, one in enumerate(roles["rss"], 1)]
            if len(set(map(plain_name, names))) < len(names):
                raise InputError(f"{sheet.name} has two receivers of one name")
            rss = np.column_stack([sheet.numbers(one) for one in roles["rss"]])
            patterns = Patterns(names, rss, named=sheet.has_header, **extras)  # type: ignore[arg-type]
            for key in ("channel", "phase"):
                roles.pop(key, None)
        labels = extras.get("location", np.empty(0, str))
        for name in np.unique(labels).tolist():
            if match := _POINT.fullmatch(name):
                patterns.places[name] = tuple(map(float, match.groups()))
        if points is not None and len(labels):
            rows = np.flatnonzero(np.isfinite(points).all(axis=1))
            for name, first in zip(*np.unique(labels[rows], return_index=True)):
                patterns.places[str(name)] = tuple(points[rows[first]].tolist())
        return patterns

    def summary(self, patterns: Patterns) -> str:
        rows = sum(len(sheet.lines) for sheet in self.sheets)
        facts = [f"read {rows:,} rows" + f" into {len(patterns):,} patterns" * patterns.is_log]
        facts.append(f"receivers {_listed(patterns.receivers)}")
        pairs = list(zip(self.sheets, self.roles))
        for role in ("receiver", "rss", "location", "x", "y", "tag", "channel", "phase"):
            titles = [sheet.title(one) for sheet, own in pairs for one in own.get(role, ())]
            if role == "location" and not titles and not self._all("x") and self.sheets[1:]:
                titles = ["the names of the files or sheets"]
            if titles and (role != "rss" or patterns.is_log or not patterns.named):
                facts.append(f"{role} from {_listed(titles)}")
        unused = [
            sheet.title(one)
            for sheet, own in pairs
            for one in sheet.columns
            if not any(one in used for used in own.values()) and any(map(str.strip, one.texts))
        ]
        facts += [f"unused: {_listed(unused)}"] * bool(unused)
        if passed := sum(sheet.passed_over for sheet in self.sheets):
            facts.append(f"{passed} lines of titles, notes or totals passed over")
        return "; ".join(facts + list(dict.fromkeys(self.notes))[:8])


def _sheets(path: Path, notes: list[str]) -> list[Sheet]:
    sheets = []
    for stem, table in read_tables(path, is_heading):
        if table.start < len(table.head) or table.header:
            sheets.append(Sheet.of(stem, table))
        elif table.head:
            notes.append(f"no numbers in {table.name}")
    if not sheets:
        raise InputError(f"{path} holds no table of numbers, or one with no rows")
    return sheets if sheets[1:] else [replace(sheets[0], stem=path.stem)]


def read_patterns(
    paths: str | Path | Sequence[str | Path],
    labelled: bool = False,
    location_column: str | None = None,
    columns: Given | None = None,
    announce: Callable[[str], None] | None = None,
) -> Patterns:
    """From tables, or folders of them. Where there are several, one without a location column is
    of the location that its file or sheet is named after. `columns` names those of the roles
    `receiver`, `rss`, `tag` and `ignore`. `announce` is told in one line what was understood."""
    files, notes = [], []
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        every = visible_files(path)
        inside = [
            one
            for one in every
            if one.suffix.lower() in EXTENSIONS and one.stem.lower() != "readme"
        ]
        if path.is_dir() and not inside:
            raise InputError(f"{path} holds no tables ({', '.join(EXTENSIONS)})")
        if others := [one.name for one in every if one not in inside]:
            notes.append(f"not read: {_listed(others, 3)}")
        files += inside or [path]
    sheets = [sheet for file in files for sheet in _sheets(file, notes)]
    given = {**(columns or {}), "location": [location_column] if location_column else []}
    if len(given.get("tag", ())) > 1:
        raise InputError("give --tag-column once")
    roles = [sheet.roles(given, labelled and len(sheets) == 1, labelled) for sheet in sheets]
    reading = _Reading(sheets, roles, labelled, notes)
    parts = list(map(reading.patterns, sheets, roles))
    for sheet, part in zip(sheets, parts if parts[1:] else ()):
        part.file = np.full(len(part), sheet.name)
        try:
            if not part.is_log:
                part.heard_by(parts[0].receivers, parts[0].named)
                parts[0].heard_by(part.receivers, part.named)
        except InputError as error:
            raise InputError(f"{sheet.name} is unlike {sheets[0].name}: {error}") from error
    patterns = Patterns.joined(parts) if parts[1:] else parts[0]
    patterns.reader = reading.reader
    if announce:
        announce(reading.summary(patterns))
    return patterns


def read_places(path: str | Path) -> dict[str, tuple[float, ...]]:
    """A table of a name, x and y."""
    sheet = _sheets(Path(path), [])[0]
    if len(sheet.columns) < 3:
        raise InputError(f"{path} must have three columns: a name, x and y")
    named = {plain_name(one.name): one for one in sheet.columns}
    axes = [named["x"], named["y"]] if named.keys() >= {"x", "y"} else sheet.columns[1:3]
    points = np.column_stack([sheet.numbers(column) for column in axes])
    if not (given := np.isfinite(points).all(axis=1)).all():
        raise InputError(f"{path}, line {sheet.lines[given.argmin()]}: x or y is blank")
    names = next(one for one in sheet.columns if one not in axes).each(str).tolist()
    places = dict(zip(names, map(tuple, points.tolist())))
    return {name: places[name] for name in sorted(places, key=natural_order)}
