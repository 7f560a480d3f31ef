# SPDX-License-Identifier: GPL-3.0-or-later
import argparse

from rfprint.cli import options
from rfprint.cli.output import Printer, ProgressBar
from rfprint.tags.recorded import enrol_recordings
from rfprint.tags.store import Store


def add_placements(parser: argparse.ArgumentParser, nargs: str = "+") -> None:
    parser.add_argument(
        "recordings", nargs=nargs, metavar="recording", help="one placement each; or a folder"
    )
    parser.add_argument("--station", metavar="NAME", help="where the tags are read")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", help="an SQLite file, made if it is missing")
    add_placements(parser)
    parser.add_argument("--name", help="of the tag (default: the recording's label, or its EPC)")
    parser.add_argument("--product", help="its product line or model, when a store holds several")
    parser.add_argument(
        "--keep-samples",
        action="store_true",
        help="also store the replies, about 60 kB each, so that they can be measured again",
    )
    parser.add_argument(
        "--replace", action="store_true", help="drop what was enrolled for these tags before"
    )
    options.add_lot(parser)
    options.add_json(parser)
    options.add_sample_options(parser)


def results_table(as_json: bool) -> Printer:
    return Printer(as_json, name=24, reads=5, snr_db=6, placements=10, status=0)


def run(arguments: argparse.Namespace) -> int:
    recordings = list(map(options.opener(arguments), options.recordings(arguments)))
    with (
        Store(arguments.store, create=True) as store,
        ProgressBar("Enrolling", sum(map(len, recordings))) as progress,
    ):
        records = enrol_recordings(
            store,
            recordings,
            arguments.name,
            arguments.product,
            progress,
            arguments.station,
            arguments.keep_samples,
            arguments.replace,
            arguments.lot,
        )
    results_table(arguments.json).add_all(records)
    return 0
