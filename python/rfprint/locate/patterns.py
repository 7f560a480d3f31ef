# SPDX-License-Identifier: GPL-3.0-or-later
"""A pattern is what every receiver heard of one tag at one time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from unicodedata import normalize

import numpy as np

from rfprint.errors import InputError
from rfprint.packing import packable

Read = tuple[float, float, float]  # signal strength, channel and phase; the last two may be NaN
PER_RECEIVER = ("rss", "channel", "phase")
PER_PATTERN = ("location", "tag", "time", "file", "line")


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, spacing or Unicode form."""
    return " ".join(normalize("NFKC", name).casefold().split())


def plain_name(name: str) -> str:
    """Its letters and digits, and the marks that keep 10.0.1.11 apart from 10.0.11.1."""
    return re.sub(r"(?<!\d)[./]|[./](?!\d)|[^\w./]|_", "", folded(name))


@packable
@dataclass
class Patterns:
    """Only `receivers` and `rss` are needed. NaN is "not heard"."""

    receivers: list[str]
    rss: np.ndarray  # a row for each pattern, a column for each receiver
    location: np.ndarray | None = None
    channel: np.ndarray | None = None  # any number that rises evenly with frequency
    phase: np.ndarray | None = None  # radians
    tag: np.ndarray | None = None
    time: np.ndarray | None = None  # as it was written
    file: np.ndarray | None = None
    line: np.ndarray | None = None
    places: dict[str, tuple[float, ...]] = field(default_factory=dict)
    named: bool = True  # whether the receivers have names, or only an order
    is_log: bool = False  # then a receiver that is not listed heard nothing
    reader: str | None = None  # of a log with only one, whose receivers are then named by antenna

    def __post_init__(self) -> None:
        self.rss = np.asarray(self.rss, float)
        if self.rss.shape[1:] != (len(self.receivers),):
            raise InputError("the signal strengths need a row of one number for each receiver")
        if self.location is not None:
            self.location = np.asarray(self.location, str)
            if self.location.shape != (len(self.rss),):
                raise InputError("there must be one location for each row of signal strengths")

    def __len__(self) -> int:
        return len(self.rss)

    def _changed(self, keys: Sequence[str], change: Any, **others: Any) -> "Patterns":
        arrays = {key: getattr(self, key) for key in keys}
        return replace(self, **others, **{k: change(v) for k, v in arrays.items() if v is not None})

    def __getitem__(self, rows: Any) -> "Patterns":
        return self._changed(PER_RECEIVER + PER_PATTERN, lambda array: array[rows])

    def with_columns(self, columns: Sequence[int], names: Sequence[str]) -> "Patterns":
        """Column -1 is a receiver that heard nothing."""

        def chosen(array: np.ndarray) -> np.ndarray:
            return np.where(np.array(columns) < 0, np.nan, array[:, columns])

        return self._changed(PER_RECEIVER, chosen, receivers=list(names))

    def heard_by(self, receivers: Sequence[str], named: bool = True) -> "Patterns":
        """With just those receivers, in that order."""
        if list(receivers) == self.receivers:
            return self
        if not (named and self.named):
            if len(receivers) != len(self.receivers):
                raise InputError(
                    f"there are {len(self.receivers)} columns of signal strength, but "
                    f"{len(receivers)} receivers; without a header they must match one to one"
                )
            return replace(self, receivers=list(receivers))
        own = {plain_name(name): k for k, name in enumerate(self.receivers)}
        own |= {plain_name(f"{self.reader}/{name}"): k for k, name in enumerate(self.receivers)}
        columns = [own.get(plain_name(name), -1) for name in receivers]
        missing = [name for name, column in zip(receivers, columns) if column < 0]
        if len(missing) == len(receivers) or (missing and not self.is_log):
            raise InputError(
                f"nothing is given for the receivers {', '.join(missing[:10])}; the table has "
                f"{', '.join(self.receivers[:10])}"
            )
        return self.with_columns(columns, receivers)

    def unknown_to(self, receivers: Sequence[str]) -> list[str]:
        """Its receivers that are not among those."""
        known = set(map(plain_name, receivers))
        return [
            name
            for name in self.receivers
            if not known & {plain_name(name), plain_name(f"{self.reader}/{name}")}
        ]

    @classmethod
    def joined(cls, parts: Sequence["Patterns"]) -> "Patterns":
        first = parts[0]
        names = {plain_name(name): name for part in parts[::-1] for name in part.receivers}
        is_log = all(part.is_log for part in parts)
        receivers = sorted(names.values()) if is_log and len(parts) > 1 else first.receivers
        parts = [part.heard_by(receivers, first.named) for part in parts]
        arrays = {}
        for key in PER_RECEIVER + PER_PATTERN:
            values = [getattr(part, key) for part in parts]
            if key in PER_RECEIVER and any(one is not None for one in values):
                values = [
                    part.rss * np.nan if one is None else one for part, one in zip(parts, values)
                ]
            arrays[key] = None if any(one is None for one in values) else np.concatenate(values)
        places = {name: at for part in parts for name, at in part.places.items()}
        return cls(receivers, places=places, named=first.named, is_log=is_log, **arrays)  # type: ignore[arg-type]

    @classmethod
    def from_reads(
        cls, receivers: Sequence[str], reads: Mapping[str, Sequence[Read]]
    ) -> "Patterns":
        """Of one tag that has not moved."""
        count = max(map(len, reads.values()))
        values = np.full((3, count, len(receivers)), np.nan)
        for column, receiver in enumerate(receivers):
            if own := reads.get(receiver):
                values[:, :, column] = np.array(list(own))[stretched(len(own), count)].T
        return cls(list(receivers), values[0], channel=values[1], phase=values[2], is_log=True)


def stretched(count: int, length: int) -> list[int]:
    """Which of `count` reads goes in each of `length` patterns."""
    return [k * count // length for k in range(length)]


def rounds(streams: Sequence[Any], receivers: Sequence[int], count: int) -> np.ndarray:
    """Groups a reader's log into patterns: the number of the read for each receiver, or -1. A round
    of one stream (a tag in a place) ends when an antenna that it had left comes back. A reader
    that dwells on each antenna gives a pattern for each read of the longest dwell."""
    ended: list[dict[int, list[int]]] = []
    current: dict[Any, tuple[int, dict[int, list[int]]]] = {}
    for number, (stream, receiver) in enumerate(zip(streams, receivers)):
        last, reads = current.get(stream, (-1, {}))
        if not reads or (receiver != last and receiver in reads):
            ended.append(reads := {})
        reads.setdefault(receiver, []).append(number)
        current[stream] = receiver, reads
    rows = []
    for reads in ended:
        length = max(map(len, reads.values()))
        block = [[-1] * count for _ in range(length)]
        for receiver, numbers in reads.items():
            for row, k in zip(block, stretched(len(numbers), length)):
                row[receiver] = numbers[k]
        rows += block
    return np.array(rows)
