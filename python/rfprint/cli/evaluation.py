# SPDX-License-Identifier: GPL-3.0-or-later
"""What every `evaluate` command does around its study."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rfprint.cli import options
from rfprint.cli.output import Printer, printable, say

if TYPE_CHECKING:
    from rfprint.report.findings import Findings
    from rfprint.workers import Workers


def add_options(parser: argparse.ArgumentParser, report: str) -> None:
    parser.add_argument(
        "--report", type=Path, default=Path(report), metavar="HTML", help="default %(default)s"
    )
    options.add_workers(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace, study: "Callable[[Workers], Findings]") -> int:
    from rfprint.report.page import check_report

    check_report(arguments.report)
    with options.workers(arguments) as workers:
        findings = study(workers)
        findings.page.save(arguments.report)
    if arguments.json:
        Printer(True).add_all(findings.records)
    else:
        print("\n".join(map(printable, findings.text)))
    say(f"Wrote {arguments.report}")
    return 0
