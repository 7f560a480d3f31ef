# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
from contextlib import ExitStack

from rfprint import _core
from rfprint.cli import live, options
from rfprint.cli.output import Printer, Record, say
from rfprint.errors import InputError, refusing
from rfprint.station.reading import TagReader


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With more than one tag in the field, --select must leave just one."
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--epc", type=live.hex_digits, metavar="HEX", help="the new EPC")
    what.add_argument("--data", type=live.hex_digits, metavar="HEX", help="words for --bank")
    options.add_json(parser)
    live.add_memory_options(parser)
    live.add_radio_options(parser)


def _explain(result: Record) -> str:
    def words(key: str) -> str:
        return f"word{'s' * (len(result[key]) > 1)} {', '.join(map(str, result[key]))}"

    changed = (
        f"In the {result['bank']} bank, {words('changed')} changed"
        if result["changed"]
        else "No word changed"
    )
    unsure = f", and {words('unsure')} may have" if result["unsure"] else ""
    return f"The write failed: {result['problem']}. {changed}{unsure}."


def run(arguments: argparse.Namespace) -> int:
    if arguments.listen:
        raise InputError("a radio that only listens cannot write")
    given = {key: getattr(arguments, key) for key in ("epc", "data", "bank", "address", "password")}
    request = {key: value for key, value in given.items() if value is not None}
    request["select_epc"] = arguments.select or ""
    with refusing():
        _core.check_write(request)
    with ExitStack() as cleanup:
        setup = live.set_up(arguments, cleanup)
        with TagReader(setup.radio, **(setup.reader or {})) as running:
            result = running.write(**request)
    shown = (
        {"epc": 24}
        if arguments.epc
        else {"epc": 24, "bank": 8, "address": 0, "data": len(arguments.data)}
    )
    Printer(arguments.json, ok=3, **shown, was=0).add_all([result])
    if not result["ok"]:
        say(_explain(result))
    return 0 if result["ok"] else 1
