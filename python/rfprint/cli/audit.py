# SPDX-License-Identifier: GPL-3.0-or-later
"""`tags audit`, and the filter options for whatever else reads the log."""

import argparse
import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TextIO

from rfprint.cli.output import Printer, Record, as_text, say
from rfprint.cli.spreadsheet import add_force, csv_file
from rfprint.errors import InputError
from rfprint.tags.audit import EVENTS, EVERYTHING, AuditFilter
from rfprint.tags.audit_check import AuditCheck, check_audit
from rfprint.tags.store import Store
from rfprint.verdict import COUNTERFEIT, GENUINE, INCONCLUSIVE, SAME_MODEL, UNKNOWN

_VERDICTS = (GENUINE, COUNTERFEIT, INCONCLUSIVE, UNKNOWN, SAME_MODEL)
_SPELLINGS = {"enrollment": "enrolment"}
_COLUMNS = (
    "entry", "at", "event", "lot", "epc", "tid", "name", "product", "station", "verdict", "code",
    "score", "reason", "recording", "request", "release", "chained_at_upgrade", "intact",
)  # fmt: skip
_CHECKS = ("tid", "silicon", "chip")
# Text that a spreadsheet would turn into a number and spoil. It keeps 15 digits.
_LOSSY_NUMBER = re.compile(r"0\d+|\d{16,}|\d+[eE]\d+")
# An entry's line ends with this, and then its two hashes.
_INTACT = '"intact": true, "previous": '
_TAIL = len(_INTACT) + len('"", "hash": ""}') + 2 * 64


def _add_choice(group: Any, option: str, known: tuple[str, ...]) -> None:
    def words(text: str) -> list[str]:
        given = [word.strip().lower().removesuffix("s") for word in text.split(",")]
        given = [_SPELLINGS.get(word, word) for word in given]
        if not set(given) <= set(known):
            raise argparse.ArgumentTypeError(f"must be among {', '.join(known)}, not {text!r}")
        return given

    summary = f"one or more of {', '.join(known)}"
    group.add_argument(option, type=words, action="extend", default=[], help=summary)


def add_filters(parser: argparse.ArgumentParser, events: bool = True) -> None:
    """`chosen_filter` reads these."""
    group = parser.add_argument_group(
        "which entries",
        "A date is like 2027-03-14, '14 March 2027 15:30', 2027-03, yesterday or 7d, in local time "
        "unless it gives a zone.",
    )
    group.add_argument("--since", "--from", metavar="DATE", help="from its start")
    group.add_argument("--until", "--to", metavar="DATE", help="up to its end")
    group.add_argument("--on", metavar="DATE", help="from its start to its end")
    _add_choice(group, "--verdict", _VERDICTS)
    parser.set_defaults(event=[])
    if events:
        _add_choice(group, "--event", EVENTS)
    group.add_argument(
        "--lot", type=str.strip, action="append", default=[], help="give it again for another"
    )


def chosen_filter(arguments: argparse.Namespace) -> AuditFilter:
    first, last, since, before = arguments.since, arguments.until, None, None
    if arguments.on is not None:
        if first or last:
            raise InputError("give either --on, or --since and --until")
        first = last = arguments.on
    if (first, last) != (None, None):
        from rfprint.tags.periods import period

        since = None if first is None else period(first)[0]
        before = None if last is None else period(last)[1]
    if since and before and since >= before:
        raise InputError(f"--since {first} is after --until {last}")
    return AuditFilter(
        since, before, *map(tuple, (arguments.event, arguments.verdict, arguments.lot))
    )


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check", action="store_true", help="look for entries that were edited or taken out"
    )
    parser.add_argument(
        "--kept", metavar="HASH", help="check that the log still leads to this earlier hash"
    )
    parser.add_argument(
        "--csv", nargs="?", const="-", metavar="FILE", help="write CSV (default: print it)"
    )
    add_force(parser)
    add_filters(parser)


def run(store: Store, arguments: argparse.Namespace) -> int:
    wanted = chosen_filter(arguments)
    if arguments.check or arguments.kept is not None:
        if wanted != EVERYTHING or arguments.csv:
            raise InputError("a check covers the whole log; leave out the filters and --csv")
        return _report(check_audit(store, arguments.kept), arguments.json)
    if arguments.csv and arguments.json:
        raise InputError("choose one of --csv and --json")
    tally = _Tally(store.audit_lines(wanted, evidence=arguments.json))
    if arguments.json:
        sys.stdout.writelines(f"{line}\n" for line in tally)
    elif arguments.csv:
        to_file = arguments.csv != "-"
        with (
            csv_file(Path(arguments.csv), arguments.force) if to_file else nullcontext(sys.stdout)
        ) as file:
            _write_csv(file, tally.entries())
    else:
        table = Printer(False, entry=5, at=25, event=11, lot=8, epc=24, verdict=12, score=8, what=0)
        table.add_all(entry | {"what": _what(entry)} for entry in tally.entries())
    sys.stdout.flush()
    if not tally.count:
        say("The log is empty." if wanted == EVERYTHING else "No entry matches.")
    if tally.altered:
        say(f"rfprint: {tally.altered} of these entries were altered; --check says which")
    return int(tally.altered > 0)


class _Tally:
    """Counts lines on their way out."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines, self.count, self.altered = lines, 0, 0

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            self.count += 1
            self.altered += not (line.startswith(_INTACT, -_TAIL) or _parsed(line)["intact"])
            yield line

    def entries(self) -> Iterator[Record]:
        return map(_parsed, self)


def _parsed(line: str) -> Record:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"rfprint did not write the entry that starts {line[:20]!r}") from error


def _what(entry: Record) -> str:
    recording = entry.get("recording") if entry["event"] == "verdict" else None
    marks = ["ALTERED" * (not entry["intact"]), "chained at upgrade" * entry["chained_at_upgrade"]]
    return "".join(f"({mark}) " for mark in marks if mark) + str(recording or entry["reason"])


def _guarded(text: str) -> str:
    return f"'{text}" if _LOSSY_NUMBER.fullmatch(text) else as_text(text)


def _write_csv(file: TextIO, entries: Iterable[Record]) -> None:
    writer = csv.writer(file)
    writer.writerow([*_COLUMNS, *(f"{name}_check" for name in _CHECKS), "settings", "hash"])
    for entry in entries:
        checks = entry["checks"] if isinstance(entry.get("checks"), dict) else {}
        settings = entry["settings"] and json.dumps(entry["settings"])
        cells = [*map(entry.get, _COLUMNS), *map(checks.get, _CHECKS), settings, entry["hash"]]
        writer.writerow(  # most text starts with a letter, which is safe
            [_guarded(one) if type(one) is str and not one[:1].isalpha() else one for one in cells]
        )


def _report(found: AuditCheck, as_json: bool) -> int:
    if as_json:
        print(json.dumps(found))
        return int(not found["intact"])
    if not found["intact"]:
        print("The log was ALTERED:")
        for problem in found["problems"]:
            print(f"  {problem['reason']}")
        if found["more_problems"]:
            print(f"  and {found['more_problems']:,} more")
        return 1
    print(f"The chain is whole, up to entry {found['last_entry']}.")
    if older := found["chained_at_upgrade"]:
        print(f"Entries up to {older} had no hash until the store was upgraded.")
    if found["kept_entry"] is not None:
        print(f"The kept hash is entry {found['kept_entry']}'s, so nothing up to it has changed.")
    print("Keep this hash elsewhere, and give it to the next check with --kept:")
    print(found["hash"])
    return 0
