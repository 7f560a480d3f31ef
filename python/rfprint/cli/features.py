# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import csv
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from rfprint.cli import options
from rfprint.cli.output import Printer, ProgressBar, as_text, say
from rfprint.errors import InputError
from rfprint.tags import batch
from rfprint.tags.feature_table import Block, FeatureTable

# These are measured in about the second that other processes take to start.
QUICK_SAMPLES, QUICK_PAPER_SAMPLES = 1.5e8, 2e7


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recordings(parser)
    parser.add_argument(
        "--paper", type=int, choices=(7, 28, 104), default=0, help="add this set of the paper's"
    )
    parser.add_argument(
        "--iq",
        type=Path,
        metavar="FILE.npz",
        help="also save each row's reply samples, and the table, as NumPy arrays",
    )
    parser.add_argument(
        "--iq-length",
        type=int,
        metavar="N",
        help="save the samples as a matrix, with each reply cut or padded to so many",
    )
    options.add_workers(parser)
    options.add_json(parser)
    options.add_sample_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.iq_length is not None and not arguments.iq:
        raise InputError("--iq-length does nothing without --iq")
    parts = batch.pieces(options.recordings(arguments), options.opener(arguments), batch.MEASURED_S)
    table = FeatureTable(parts, arguments.paper, arguments.iq_length)
    total = sum(len(piece.samples) for piece in parts)
    is_quick = total < (QUICK_PAPER_SAMPLES if arguments.paper else QUICK_SAMPLES)
    with ExitStack() as cleanup:
        progress = cleanup.enter_context(ProgressBar("Measuring", total))
        # Handing samples from one process to another takes longer than finding them.
        is_here = arguments.iq and arguments.jobs in (None, 1) and not arguments.scheduler
        workers = None if is_here else cleanup.enter_context(options.workers(arguments, is_quick))
        blocks = partial(table.saved_blocks, arguments.iq) if arguments.iq else table.blocks
        for block in cleanup.enter_context(closing(blocks(workers, say))):
            if not arguments.json and block.piece is parts[0]:  # only now is it known that it opens
                csv.writer(sys.stdout).writerow(map(as_text, table.columns))
            _print(table, block, arguments.json)
            progress(len(block.piece.samples))
    return 0


def _print(table: FeatureTable, block: Block, as_json: bool) -> None:
    texts = block.piece.name, *block.labels
    name, *labels = texts if as_json else map(as_text, texts)
    rows = (
        [name, epc, *(v if v - v == 0 else None for v in row), *labels]
        for epc, row in zip(block.epcs, block.values.tolist())
    )
    if as_json:
        Printer(True).add_many(dict(zip(table.columns, row)) for row in rows)
    else:
        csv.writer(sys.stdout).writerows(rows)
