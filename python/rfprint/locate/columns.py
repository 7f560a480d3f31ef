# SPDX-License-Identifier: GPL-3.0-or-later
"""Which rows of a table of signal strength are data, and what each of its columns is."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rfprint.errors import InputError
from rfprint.locate.patterns import plain_name
from rfprint.table import Column, Table

# Matched against a heading's letters and digits, in lower case. Earlier names win. They cover
# Impinj's ItemTest, LLRP's field names, sllurp and `locate reads`.
ROLES = {
    "location": "location(name|id)? loc slot(id)? room position place cell zone point label class",
    "receiver": "ant(enna)?(id|port|portnumber|name|num|number|no)? receiver(id|name)? port node "
    "beacon anchor gateway(id)? bssid",
    "reader": "reader(id|name|ip|host)? host(name)?",
    "rss": "(peak)?rssi?(dbm?|value)? (impinj)?(peak)?rssi(c?dbm)? signal(strength)?(dbm?)?",
    "tag": "epc(id|hex|96|data)? tag(id|name)? tid",
    "time": ".*timestamp.* datetime date time(s|ms|us|utc)? t",
    "channel": "(center|centre)?freq(uency)?([mk]?hz)? channel(index|id|number|mhz|inmhz)?",
    "phase": "(impinj)?(rf)?phase(angle)?(in)?(rad(ians)?|deg(rees)?)?",
    "x": "(pos|coord)?x(m|cm|ft|pos|coord)?",
    "y": "(pos|coord)?y(m|cm|ft|pos|coord)?",
    "ignore": ".*doppler.* lat(itude)? lon(g|gitude)? alt(itude)? temp(erature)?[cf]? noise.* "
    "snr.* (tx|transmit)power.* (acc|gyr|mag)[a-z]*[xyz] .*count crhandle unnamed\\d* index id "
    "row no n number seq(uence)? z",
}
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
Given = Mapping[str, Sequence[str]]  # a role's columns, by heading or by number from 1


def _role(heading: str) -> tuple[int, str] | None:
    for role, names in ROLES.items():
        for rank, name in enumerate(names.split()):
            if re.fullmatch(name, plain_name(heading)):
                return rank, role
    return None


def is_heading(cell: str) -> bool:
    return (_role(cell) or (0, ""))[1] in ("location", "receiver", "rss")


def _is_dbm(column: Column) -> bool:
    # Small negative numbers may be coordinates, or phases.
    return column.is_numeric and bool((column.numbers < -5).any())


@dataclass
class Sheet:
    name: str  # for messages
    stem: str  # of the file or sheet, which may be a location
    has_header: bool
    columns: list[Column]
    lines: np.ndarray
    passed_over: int  # lines that are neither empty, nor the header, nor data

    @classmethod
    def of(cls, stem: str, table: Table) -> "Sheet":
        *columns, beyond = table.columns()
        header, first = table.header, table.start + 1
        filled = np.array([one.each(bool, bool) for one in [*columns, beyond]])
        aside = _asides(columns, header, filled)
        keep = filled.any(axis=0) & ~aside
        if not keep.any():
            raise InputError(f"{table.name} has a header and no rows")
        is_short = header and header[-1] and len(header) == len(columns) - 1
        if is_short and filled[-2, keep].all() and len(set(columns[0].codes[keep])) == keep.sum():
            header = ["", *header]  # as R writes row names
        if (too_long := filled[len(header) or -1 :].any(axis=0) & keep).any():
            raise InputError(
                f"{table.name}, line {first + too_long.argmax()}: it has more cells than the "
                f"{len(header or columns)} columns; put decimal commas in quotes, or use semicolons"
            )
        names = header or [""] * len(columns)
        columns = [
            replace(one, name=name, codes=one.codes[keep]) for name, one in zip(names, columns)
        ]
        titles = sum(any(map(str.strip, row)) for row in table.head[: table.start])
        passed = titles - bool(header) - any(map(str.strip, table.units)) + int(aside.sum())
        return cls(table.name, stem, bool(header), columns, first + np.flatnonzero(keep), passed)

    def title(self, column: Column) -> str:
        return column.name or f"column {self.columns.index(column) + 1}"

    def numbers(self, column: Column) -> np.ndarray:
        if column.is_text.any():
            at = int(column.is_text.argmax())
            raise InputError(
                f"{self.name}, line {self.lines[at]}: {column.texts[column.codes[at]][:40]!r} in "
                f"the column {column.name or 'of strengths'} is not a number; leave it blank if "
                "nothing was heard"
            )
        return column.numbers

    def _named(self, wanted: str) -> Column:
        by_number = {str(k): one for k, one in enumerate(self.columns, 1)}
        by_name = {plain_name(one.name): one for one in self.columns[::-1] if one.name}
        if not (column := (by_number | by_name).get(plain_name(wanted))):
            raise InputError(f"{self.name} has no column {wanted}")
        return column

    def roles(self, given: Given, needs_location: bool, labelled: bool) -> dict[str, list[Column]]:
        """With a `receiver` it is a log, with a read in each row. Otherwise each `rss` column is a
        receiver."""
        chosen = {role: list(map(self._named, names)) for role, names in given.items() if names}
        taken = [one for own in chosen.values() for one in own]
        free = [one for one in self.columns if one not in taken and one.each(bool).any()]
        if self.has_header:
            empty = [one for one in self.columns if one not in taken + free and not _role(one.name)]
            roles = self._by_heading(sorted(free + empty, key=self.columns.index), chosen, labelled)
        else:
            roles = self._by_content(free, chosen, needs_location)
        if not roles.get("rss"):
            raise InputError(
                f"{self.name} has no column of signal strengths; name one with --rss-column"
            )
        if "receiver" in roles and len(roles["rss"]) > 1:
            raise InputError(
                f"{self.name} could be a log by {self.title(roles['receiver'][0])}, or have a "
                "column for each receiver; give one --rss-column, or --ignore-column"
            )
        roles.pop("ignore", None)
        return roles

    def _by_heading(
        self, free: list[Column], chosen: dict[str, list[Column]], labelled: bool
    ) -> dict[str, list[Column]]:
        ranked = {one: _role(one.name) for one in free if one.name}
        for one, role in ranked.items():
            is_short = len(plain_name(one.name)) <= 2
            if (
                role
                and (is_short or role[1] in ("location", "receiver", "reader"))
                and _is_dbm(one)
            ):
                # A receiver may be called T, Room or Gateway, and is known by its strengths.
                highest = np.nanmax(np.r_[one.numbers[one.numbers != 100], -np.inf])
                # Received strengths stay under -20 dBm, but for the 100 that means not heard.
                ranked[one] = ranked[one] if highest > -20 else None
        found = defaultdict(list)
        for one in sorted(filter(ranked.get, ranked), key=ranked.get):  # type: ignore[arg-type]
            found[ranked[one][1]].append(one)  # type: ignore[index]
        roles = {role: own[:1] for role, own in found.items()}
        receiver = roles.pop("reader", []) + roles.pop("receiver", [])
        others = [one for one, role in ranked.items() if not role and one.is_numeric]
        if receiver and "rss" in roles | chosen and len(chosen.get("rss", "1")) == 1:
            roles["receiver"] = receiver
        elif "receiver" not in chosen:
            levels = sorted(others + found["rss"], key=self.columns.index)
            signed = [
                one
                for one in levels
                if _is_dbm(one) or len(set(one.codes)) == 1 or not (one.numbers > 0).any()
            ]
            roles["rss"] = signed if labelled and any(map(_is_dbm, levels)) else levels
            doubtful = [
                one
                for one, role in ranked.items()
                if not role and _is_antenna(one) and not _is_dbm(one)
            ]
            if found["rss"] and doubtful and not any(map(_is_dbm, others)) and "rss" not in chosen:
                raise InputError(
                    f"{self.name}: {doubtful[0].name} could name the receiver of each read, or be "
                    "of no use; give it as --receiver-column or --ignore-column"
                )
        return roles | chosen

    def _by_content(
        self, free: list[Column], chosen: dict[str, list[Column]], needs_location: bool
    ) -> dict[str, list[Column]]:
        """Without a header, strengths are the negative columns, or else all that hold numbers."""
        roles, rest = {}, []
        for column in free:
            sample = column.texts[column.codes[0]].strip()
            if re.search(r"\d:\d\d\b|\d[-/]\d+[-/]\d|^\d+\.\d+\.\d+$", sample):
                roles["time"] = [column]
            elif re.fullmatch(r"(?!\d{16}$)[0-9a-fA-F]{16,}", sample):
                roles["tag"] = [column]
            else:
                rest.append(column)
        # Nothing that stands for not heard is above a byte.
        levels = chosen.get("rss") or [
            one for one in rest if _is_dbm(one) and np.nanmax(one.numbers) <= 255
        ]
        rest = [one for one in rest if one not in levels]
        if len(levels) == 1 and "receiver" not in chosen:
            antennas = list(filter(_is_antenna, rest))
            # In a file of one location, a column that seldom changes may be a dwelling antenna.
            # Seldom is at most one row in twenty, as for a location; antennas take turns more
            # often.
            slow = [one for one in rest if 0 < _changes(one) <= 0.05 and one.is_numeric]
            if len(doubtful := antennas + slow * (not needs_location)) > len(antennas[:1]):
                raise InputError(
                    f"{self.name} has no header; {' or '.join(map(self.title, doubtful))} "
                    "could name each read's receiver; give --receiver-column or --ignore-column"
                )
            roles |= {"receiver": antennas} if antennas else {}
        if "receiver" in roles | chosen:
            rest = [one for one in rest if 0 < _changes(one) <= 0.05]
        names = [one for one in rest if not one.is_numeric]
        if levels and not names:
            names = [one for one in rest if np.isfinite(one.numbers).any()]
            names = [
                one for one in names if len(names) == 1 or len(set(one.codes)) < len(one.codes)
            ]
        if len(names) == 1 and "location" not in chosen:
            roles["location"] = names
        elif needs_location and "location" not in chosen and (names or not levels):
            raise InputError(
                f"{self.name} has no header, and it is not clear which column is the location; "
                "add a header, or --location-column NUMBER"
            )
        # A receiver that heard nothing still has its place in the order.
        ends = [self.columns.index(one) for one in levels or free] or [0]
        taken = [one for own in (roles | chosen).values() for one in own]
        roles["rss"] = [
            one
            for one in self.columns[ends[0] : ends[-1] + 1]
            if one not in taken and one.is_numeric
        ]
        return roles | chosen


def _changes(column: Column) -> float:
    return float(np.mean(np.diff(column.codes) != 0)) if len(column.codes) > 1 else 0


def _is_antenna(column: Column) -> bool:
    """It takes a few values, in turn."""
    # No reader, even with its hubs, has more than 32 antennas.
    return (
        len(np.unique(column.codes)) <= min(32, len(column.codes) / 2) and _changes(column) > 0.05
    )


def _asides(columns: list[Column], header: list[str], filled: np.ndarray) -> np.ndarray:
    """Comments, notes, the header over again, and totals at the foot."""
    first, is_alone = columns[0], filled[0] & (filled.sum(axis=0) == 1)
    aside = first.each(lambda text: text.startswith(("//", "```")), bool)
    # A lone cell of several words, longer than a name, is a note.
    aside |= is_alone & first.each(lambda text: " " in text and len(text) > 20, bool)
    if (marked := first.each(lambda text: text.startswith("#"), bool)).any():  # or a slot "# 1"
        has_level = np.any([one.numbers < 0 for one in columns[1:]] or [marked], axis=0)
        # A slot's name recurs, and a comment does not.
        aside |= marked & ~has_level & (np.bincount(first.codes)[first.codes] < 3)
    if header:
        aside |= np.all([one.each(name.__eq__, bool) for name, one in zip(header, columns)], axis=0)
    is_total = first.each(lambda text: bool(_TOTAL.fullmatch(text)), bool)
    is_total &= np.bincount(first.codes)[first.codes] == 1
    last = np.flatnonzero(filled.any(axis=0) & ~aside & ~is_total).max(initial=-1)
    return aside | (is_total & (np.arange(len(aside)) > last))
