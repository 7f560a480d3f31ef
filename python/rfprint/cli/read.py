# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import csv
import itertools
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from rfprint.cli import live, options
from rfprint.cli.output import Printer, Record, say
from rfprint.errors import InputError
from rfprint.station.reading import MEASURES, TagReader

DECIMALS = {"time_s": 6, "rssi_db": 2, "phase_rad": 3, "snr_db": 1}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds",
        type=options.ranged(float, 0.01, 1e9),
        help="of the radio's time (default: until Ctrl-C, or with --sim 1)",
    )
    parser.add_argument(
        "--count", type=options.ranged(int, 1, 1e12), help="stop after this many reads"
    )
    parser.add_argument("--csv", action="store_true", help="print CSV")
    options.add_json(parser)
    memory = live.add_memory_options(parser)
    memory.add_argument(
        "--words", type=options.ranged(int, 1, 255), help="to read (default: to the bank's end)"
    )
    live.add_radio_options(parser)


def _print(reads: Iterator[Record], arguments: argparse.Namespace) -> int:
    memory = ["data", "problem"] if arguments.bank else []
    if arguments.csv:
        writer = csv.DictWriter(
            sys.stdout, ["epc", "tid", "pc", *MEASURES, *memory], lineterminator="\n"
        )
        writer.writeheader()
    tid = (
        {}
        if arguments.listen or arguments.tid_words == 0
        else {"tid": 4 * (arguments.tid_words or 6)}
    )
    table = Printer(
        arguments.json,
        time_s=9,
        epc=24,
        **tid,
        rssi_db=7,
        phase_rad=9,
        snr_db=6,
        mhz=7,
        **dict.fromkeys(memory, 4),
    )
    count = 0
    with suppress(KeyboardInterrupt):
        for read in reads:
            read |= {key: round(read[key], places) for key, places in DECIMALS.items()}
            if arguments.csv:
                writer.writerow(read)
                sys.stdout.flush()
            else:
                table.add_all(
                    [read if arguments.json else read | {"mhz": read["center_frequency"] / 1e6}]
                )
            count += 1
    return count


def run(arguments: argparse.Namespace) -> int:
    if arguments.csv and arguments.json:
        raise InputError("choose one of --csv and --json")
    memory = {
        key: value
        for key in ("bank", "address", "words", "password")
        if (value := getattr(arguments, key)) is not None
    }
    if memory and not arguments.bank:
        raise InputError(f"--{next(iter(memory))} needs --bank")
    if arguments.listen and (memory or arguments.tid_words):
        raise InputError("a radio that only listens cannot ask for memory")
    seconds = arguments.seconds or (1 if arguments.sim and not arguments.count else math.inf)
    with ExitStack() as cleanup:
        setup = live.set_up(arguments, cleanup)
        with TagReader(setup.radio, setup.listen_hz, **(setup.reader or {}), **memory) as running:
            count = _print(itertools.islice(running.reads(seconds), arguments.count), arguments)
    live.report_timing(running.reader)
    if not count:
        say("No tag was read. `rfprint doctor`, with the same options, can say why.")
    return 0
