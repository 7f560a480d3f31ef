# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import csv
import sys

from rfprint.cli import options
from rfprint.cli.output import Printer, ProgressBar, as_text, say
from rfprint.tags import batch


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recordings(parser)
    parser.add_argument(
        "--paper", type=int, choices=(7, 28, 104), default=0, help="add this set of the paper's"
    )
    options.add_workers(parser)
    options.add_json(parser)
    options.add_sample_options(parser)


def run(arguments: argparse.Namespace) -> int:
    parts = batch.pieces(options.recordings(arguments), options.opener(arguments), batch.MEASURED_S)
    columns = ["recording", "epc", *batch.MEASURES]
    if arguments.paper:
        from rfprint.tags.features import NAMES, SETS

        columns += [NAMES[k] for k in SETS[arguments.paper]]
    table, total = csv.writer(sys.stdout), sum(len(piece.samples) for piece in parts)
    is_quick = total < (2e7 if arguments.paper else 1.5e8)
    with (
        options.workers(arguments, is_quick) as workers,
        ProgressBar("Measuring", total) as progress,
    ):
        for piece, (epcs, values) in batch.measure(workers, parts, arguments.paper, say):
            rows = (
                [epc, *(v if v - v == 0 else None for v in row)]
                for epc, row in zip(epcs, values.tolist())
            )
            if arguments.json:
                Printer(True).add_many(dict(zip(columns, [piece.name, *row])) for row in rows)
            else:
                if piece is parts[0]:  # only now is it known that the file opens
                    table.writerow(columns)
                table.writerows([as_text(piece.name), *row] for row in rows)
            progress(len(piece.samples))
    return 0
