# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
from typing import Any

from rfprint.cli import options
from rfprint.cli.enroll import add_placements
from rfprint.cli.output import Printer, ProgressBar, printable, say
from rfprint.tags.audit import check_lot, verdict_settings
from rfprint.tags.recorded import verify_recording
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier


def add_model_only(group: Any) -> None:
    group.add_argument(
        "--model", action="store_true", help="check only that it is the chip that its TID names"
    )


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store")
    add_placements(parser)
    options.add_false_accept(parser)
    claim = parser.add_mutually_exclusive_group()
    claim.add_argument("--name", help="check against this enrolled tag alone")
    claim.add_argument("--product", help="check only that the chip is of this product line's type")
    add_model_only(claim)
    parser.add_argument(
        "--report", metavar="FILE", help="also write an HTML page with the evidence on each tag"
    )
    options.add_lot(parser)
    options.add_json(parser)
    options.add_sample_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.report is not None:
        from rfprint.report.page import check_report
        from rfprint.report.verdicts import write_report

        check_report(arguments.report)
    check_lot(arguments.lot)
    names = options.recordings(arguments)
    recordings = list(map(options.opener(arguments), names))
    with (
        Store(arguments.store) as store,
        ProgressBar("Verifying", sum(map(len, recordings))) as progress,
    ):
        claim = arguments.false_accept, arguments.name, arguments.product, arguments.station
        verifier = Verifier(store, *claim, model_only=arguments.model)
        verdicts = [
            verdict for one in recordings for verdict in verify_recording(verifier, one, progress)
        ]
        store.log(verdicts, arguments.lot, verdict_settings(*claim, arguments.model))
    records = [{**verdict.record(), "lot": arguments.lot or None} for verdict in verdicts]
    width = max(9, *map(len, names))
    table = Printer(arguments.json, recording=width, epc=24, verdict=12, score=8, reason=0)
    table.add_all(records)
    if arguments.report is not None:
        rate = f"{arguments.false_accept:g}"
        note = f"Judged against {arguments.store}, at a false-accept rate of {rate}."
        write_report(arguments.report, records, notes=[note])
        say(f"Wrote {printable(arguments.report)}")
    return 0 if all(verdict.passed for verdict in verdicts) else 1
