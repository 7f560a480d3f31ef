# SPDX-License-Identifier: GPL-3.0-or-later
"""Results on standard output; everything else on standard error."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

Record = dict[str, Any]
_COLOURS = {"genuine": 32, "same-model": 36, "counterfeit": 31, "inconclusive": 33, "unknown": 35}


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def sentence(summary: str) -> str:
    return f"{summary[0].upper()}{summary[1:]}."


def printable(text: str) -> str:
    """Users' names must not act on the terminal."""
    return text if text.isprintable() else ascii(text)[1:-1]


def as_text(value: Any) -> Any:
    """For a CSV file: a spreadsheet would run a cell that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return printable(text)


class Printer:
    """Prints records as they come: as JSON lines, or as the columns named with their widths."""

    def __init__(self, as_json: bool, **columns: int) -> None:
        self._as_json, self._started = as_json, False
        self._columns = {key: max(width, len(key)) for key, width in columns.items()}
        self._coloured = sys.stdout.isatty()

    def add(self, record: Mapping[str, Any]) -> None:
        if self._as_json:
            print(json.dumps(record))
            return
        if not self._started:
            self._started = True
            self._print(list(self._columns))
        self._print([_cell(record.get(key)) for key in self._columns])

    def add_all(self, records: Iterable[Mapping[str, Any]]) -> None:
        for record in records:
            self.add(record)
        sys.stdout.flush()

    def add_many(self, records: Iterator[Record]) -> None:
        """As `add_all`, for flat records that need not appear one by one."""
        while self._as_json and (some := list(islice(records, 4096))):
            # JSON's strings hold no line breaks, so these can only be separators.
            text = json.dumps(some, separators=("\n", ": "))[1:-1]
            print(text.replace('\n"', ', "'))
        self.add_all(records)

    def _print(self, cells: Sequence[str]) -> None:
        padded = [
            f"\x1b[1;{_COLOURS[cell]}m{cell:{width}}\x1b[0m"
            if self._coloured and cell in _COLOURS
            else f"{cell:{width}}"
            for cell, width in zip(cells, self._columns.values())
        ]
        print("  ".join(padded).rstrip())


class ProgressBar:
    """Appears on a terminal once the work has taken half a second. Call it with each amount
    done."""

    def __init__(self, label: str, total: int) -> None:
        self._label, self._total, self._done = label, total, 0
        self._from = time.monotonic() + 0.5 if sys.stderr.isatty() else float("inf")
        self._bar: Any = None

    def __enter__(self) -> "ProgressBar":
        return self

    def __call__(self, amount: int = 1) -> None:
        self._done += amount
        if self._bar is None and time.monotonic() > self._from:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=sys.stdout.isatty(),
                refresh_per_second=4,
            )
            self._task = self._bar.add_task(self._label, total=self._total)
            self._bar.start()
        if self._bar:
            self._bar.update(self._task, completed=self._done)

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
