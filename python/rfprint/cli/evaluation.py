# SPDX-License-Identifier: GPL-3.0-or-later
"""What every `evaluate` command does around its study."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rfprint.cli import options
from rfprint.cli.output import Printer, printable, say
from rfprint.errors import InputError

if TYPE_CHECKING:
    from rfprint.report.findings import Findings
    from rfprint.workers import Workers


def add_options(parser: argparse.ArgumentParser, report: str) -> None:
    parser.add_argument(
        "--report", type=Path, default=Path(report), metavar="HTML", help="default %(default)s"
    )
    options.add_workers(parser)
    options.add_json(parser)


def check_report(report: Path) -> None:
    if not report.parent.is_dir() or (
        report.exists() and report.suffix.lower() not in (".html", ".htm")
    ):
        raise InputError(
            f"cannot write the report to {report}: name an .html file in a folder that exists"
        )


def run(arguments: argparse.Namespace, study: "Callable[[Workers], Findings]") -> int:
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
