# SPDX-License-Identifier: GPL-3.0-or-later
"""CSV files that a spreadsheet will open."""

import argparse
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from rfprint.errors import InputError
from rfprint.files import replacing


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")


@contextmanager
def csv_file(path: Path, force: bool) -> Iterator[TextIO]:
    if path.exists() and path.suffix.lower() != ".csv":
        raise InputError(f"{path} exists and is not a CSV file; choose another name")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another name, or add --force to replace it")
    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8-sig", newline="")  # Excel needs the mark
        yield text
        text.detach()
