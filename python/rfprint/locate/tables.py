"""Tables of signal strength as people have them: what each column is, and the patterns in them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rfprint.errors import InputError
from rfprint.labelled import natural_order, visible_files
from rfprint.locate.grid import EXTENSIONS, Column, Grid, number_in, read_grids
from rfprint.locate.patterns import Patterns, plain_name, rounds

# Matched against a heading's letters and digits, in lower case. Earlier names win.
ROLES = {
    "location": "location(name|id)? loc slot(id)? room position place cell zone point label class",
    "receiver": "antenna(id|port|number|no)? ant receiver(id)? reader(id)? port node beacon anchor",
    "rss": "(peak)?rssi?(dbm?|value)? signal(strength)?(dbm?)?",
    "tag": "epc(id|hex)? tag(id|name)? tid",
    "time": ".*timestamp.* datetime date time(s|ms|us|utc)? t",
    "channel": "(center|centre)?freq(uency)?([mk]?hz)? channel(index|id|number|mhz)?",
    "phase": "(rf)?phase(angle)?(rad(ians)?|deg(rees)?)?",
    "x": "(pos|coord)?x(m|cm|ft|pos|coord)?",
    "y": "(pos|coord)?y(m|cm|ft|pos|coord)?",
    "unused": "unnamed\\d* index id row no n number count seq(uence)? doppler.*",
}
_POINT = re.compile(r"\(?\s*(-?\d+(?:\.\d+)?)\s*[,;]\s*(-?\d+(?:\.\d+)?)\s*\)?")


def _role(heading: str) -> tuple[str, int] | None:
    for role, names in ROLES.items():
        for rank, name in enumerate(names.split()):
            if re.fullmatch(name, plain_name(heading)):
                return role, rank
    return None


def _is_heading(cell: str) -> bool:
    return (_role(cell) or ("",))[0] in ("location", "receiver", "rss")


def _is_dbm(column: Column) -> bool:
    values = column.numbers[np.isfinite(column.numbers)]
    return column.is_numeric and bool((values < -5).any())


def _by_heading(grid: Grid) -> tuple[dict[str, Column], list[Column]]:
    """The columns with a role, and the others that hold numbers."""
    found = [(_role(column.name), column) for column in grid.columns if column.name]
    # A receiver may be called X, T or Node.
    found = [
        (
            None
            if role and role[0] in ("time", "unused", "location") and role[1] > 2 and _is_dbm(one)
            else role,
            one,
        )
        for role, one in found
    ]
    roles = {
        role[0]: one
        for role, one in sorted(((r, c) for r, c in found if r), key=lambda p: -p[0][1])
    }
    others = [one for role, one in found if not role and one.is_numeric]
    if not ("receiver" in roles and "rss" in roles):
        others += [roles.pop(role) for role in ("rss",) if role in roles]
        if "x" in roles and np.nanmax(np.r_[roles["x"].numbers, -np.inf]) < -20:
            others += [roles.pop(role) for role in "xy" if role in roles]
    return roles, sorted(others, key=grid.columns.index)


def _by_content(grid: Grid, labelled: bool) -> tuple[dict[str, Column], list[Column]]:
    """Without a header, strengths are the negative columns, or else all that hold numbers."""
    columns = [one for one in grid.columns if any(text.strip() for text in one.texts)]
    roles, rest = {}, []
    for column in columns:
        sample = column.texts[column.codes[0]].strip()
        if re.search(r"\d:\d\d|\d[-/.]\d+[-/.]\d", sample):
            roles["time"] = column
        elif re.fullmatch(r"[0-9a-fA-F]{16,}", sample):
            roles["tag"] = column
        else:
            rest.append(column)
    strengths = [one for one in rest if _is_dbm(one) and np.nanmax(one.numbers) <= 255]
    rest = [one for one in rest if one not in strengths]

    def changes(column: Column) -> float:
        return float(np.mean(np.diff(column.codes) != 0)) if len(column.codes) > 1 else 0

    def is_antenna(column: Column) -> bool:
        return len(set(column.codes)) <= min(32, len(column.codes) / 2) and changes(column) > 0.05

    if len(strengths) == 1 and (antenna := next(filter(is_antenna, rest), None)):
        roles |= {"receiver": antenna, "rss": strengths[0]}
        rest = [one for one in rest if changes(one) <= 0.05 and len(set(one.codes)) > 1]
    names = [one for one in rest if not one.is_numeric]
    if strengths and not names:
        names = [one for one in rest if np.isfinite(one.numbers).any()]
        names = [one for one in names if len(names) == 1 or len(set(one.codes)) < len(one.codes)]
    if len(names) == 1:
        roles["location"] = names[0]
    elif labelled and (names or not strengths):
        raise InputError(
            f"{grid.name} has no header, and it is not clear which column is the location; add a "
            "header, or --location-column NUMBER"
        )
    # A receiver that heard nothing still has its place in the order.
    first, last = (
        (grid.columns.index(strengths[k]) for k in (0, -1)) if strengths else (0, len(grid.columns))
    )
    taken = roles.values()
    return roles, [
        one for one in grid.columns[first : last + 1] if one not in taken and one.is_numeric
    ]


def _numbers(grid: Grid, column: Column) -> np.ndarray:
    if column.is_text.any():
        at = int(column.is_text.argmax())
        raise InputError(
            f"{grid.name}, line {grid.lines[at]}: {column.texts[column.codes[at]][:40]!r} in the "
            f"column {column.name or 'of strengths'} is not a number; leave it blank if nothing "
            "was heard"
        )
    return column.numbers


def _radians(column: Column, values: np.ndarray) -> np.ndarray:
    """Readers give radians, degrees, or 4096 steps to the turn."""
    name, largest = plain_name(column.name), np.nanmax(np.r_[np.abs(values), 0])
    if largest > 360:  # whole steps, in which 3,236 has a thousands separator
        grouped = [bool(re.fullmatch(r"[1-4][.,]\d{3}", text.strip())) for text in column.texts]
        values = np.where(np.array(grouped)[column.codes], 1000 * values, values)
    if "rad" in name or (largest <= 6.3 and "deg" not in name):
        return values
    return values * 2 * np.pi / (360 if largest <= 360 else 4096)


def _antenna(cell: str) -> str:
    """A spreadsheet may write antenna 1 as 1.0."""
    if (number := number_in(cell)) is None or len(cell) > 8:
        return cell.strip()[:200]
    return f"{number:.8g}" if number == number else ""


def _from_log(grid: Grid, roles: dict[str, Column], extras: dict[str, np.ndarray]) -> Patterns:
    antennas = roles["receiver"]
    spelled = np.array(list(map(_antenna, antennas.texts)))[antennas.codes]
    names, receivers = np.unique(spelled, return_inverse=True)
    if "" in names:
        line = grid.lines[np.argmax(receivers == 0)]
        raise InputError(
            f"{grid.name}, line {line}: the read has no {roles['receiver'].name or 'antenna'}"
        )
    if len(names) * len(receivers) > 200_000_000:
        raise InputError(f"{grid.name} has too many antennas ({len(names)}) for its length")
    keys = [extras[key].tolist() for key in ("location", "tag") if key in extras]
    reads = rounds(list(zip(*keys)) or [()] * len(receivers), receivers.tolist(), len(names))
    values: dict[str, np.ndarray] = {
        key: _numbers(grid, roles[key]) for key in ("rss", "channel", "phase") if key in roles
    }
    if "phase" in values:
        values["phase"] = _radians(roles["phase"], values["phase"])
    table: dict[str, np.ndarray] = {
        key: np.where(reads < 0, np.nan, column[reads]) for key, column in values.items()
    }
    table |= {key: column[reads.max(axis=1)] for key, column in extras.items()}
    return Patterns(names.tolist(), is_log=True, **table)  # type: ignore[arg-type]


def _patterns(grid: Grid, labelled: bool, by_name: bool, location_column: str | None) -> Patterns:
    chosen = None
    if location_column:
        names = [plain_name(one.name) for one in grid.columns]
        numbers = [str(k + 1) for k in range(len(names))]
        if not (
            matches := [
                k
                for both in (names, numbers)
                for k, one in enumerate(both)
                if one == plain_name(location_column)
            ]
        ):
            raise InputError(f"{grid.name} has no column {location_column}")
        chosen = grid.columns.pop(matches[0])
    roles, strengths = (
        _by_heading(grid)
        if grid.has_header
        else _by_content(grid, labelled and not (chosen or by_name))
    )
    roles |= {"location": chosen} if chosen else {}
    extras: dict[str, np.ndarray] = {
        key: roles[key].strings for key in ("location", "tag", "time") if key in roles
    }
    points = np.c_[roles["x"].numbers, roles["y"].numbers] if roles.keys() >= {"x", "y"} else None
    if "location" not in extras and points is not None and np.isfinite(points).all():
        extras["location"] = np.array([f"({x:g},{y:g})" for x, y in points])
    if "location" not in extras and by_name:
        extras["location"] = np.full(len(grid.lines), grid.stem)
    if labelled and "location" not in extras:
        raise InputError(f"{grid.name} has no location column; name one with --location-column")
    if labelled and (blank := extras["location"] == "").any():
        raise InputError(f"{grid.name}, line {grid.lines[blank.argmax()]}: the location is blank")
    extras |= {"line": grid.lines}
    if roles.keys() >= {"receiver", "rss"}:
        patterns = _from_log(grid, roles, extras)
    elif strengths:
        names = [one.name or str(k) for k, one in enumerate(strengths, 1)]
        if len(set(map(plain_name, names))) < len(names):
            raise InputError(f"{grid.name} has two receivers of one name")
        rss = np.column_stack([_numbers(grid, one) for one in strengths])
        patterns = Patterns(names, rss, named=grid.has_header, **extras)  # type: ignore[arg-type]
    else:
        raise InputError(f"{grid.name} has no column of signal strengths")
    for name, first in zip(*np.unique(extras.get("location", []), return_index=True)):
        if points is not None and np.isfinite(points[first]).all():
            patterns.places[str(name)] = tuple(points[first].tolist())
        elif match := _POINT.fullmatch(name):
            patterns.places[str(name)] = tuple(map(float, match.groups()))
    return patterns


def read_patterns(
    paths: str | Path | Sequence[str | Path],
    labelled: bool = False,
    location_column: str | None = None,
) -> Patterns:
    """From tables, or folders of them. Where there are several, one without a location column is
    of the location that its file or sheet is named after."""
    files = []
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        inside = [
            one
            for one in visible_files(path)
            if one.suffix.lower() in EXTENSIONS and one.stem.lower() != "readme"
        ]
        if path.is_dir() and not inside:
            raise InputError(f"{path} holds no tables ({', '.join(EXTENSIONS)})")
        files += inside or [path]
    grids = [grid for file in files for grid in read_grids(file, _is_heading)]
    parts = [_patterns(grid, labelled, len(grids) > 1, location_column) for grid in grids]
    if len(parts) == 1:
        return parts[0]
    for grid, part in zip(grids, parts):
        part.file = np.full(len(part), grid.name)
        try:
            if not part.is_log:
                part.heard_by(parts[0].receivers, parts[0].named)
                parts[0].heard_by(part.receivers, part.named)
        except InputError as error:
            raise InputError(f"{grid.name} is unlike {grids[0].name}: {error}") from error
    return Patterns.joined(parts)


def read_places(path: str | Path) -> dict[str, tuple[float, ...]]:
    """A table of a name, x and y."""
    grid = read_grids(Path(path), _is_heading)[0]
    if len(grid.columns) < 3:
        raise InputError(f"{path} must have three columns: a name, x and y")
    points = np.column_stack([_numbers(grid, column) for column in grid.columns[1:3]])
    if not np.isfinite(points).all():
        raise InputError(
            f"{path}, line {grid.lines[np.isfinite(points).all(axis=1).argmin()]}: x or y is blank"
        )
    places = dict(zip(grid.columns[0].strings.tolist(), map(tuple, points.tolist())))
    return {name: places[name] for name in sorted(places, key=natural_order)}
