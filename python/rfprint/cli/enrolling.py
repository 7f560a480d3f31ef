# SPDX-License-Identifier: GPL-3.0-or-later
"""What `transient enroll` and `wifi enroll` share."""

from collections.abc import Sequence
from pathlib import Path

from rfprint.errors import InputError


def name_to_enrol(name: str | None, given: Sequence[str], files: Sequence[str]) -> str:
    """`name`, or else that of the one folder that was given, in which the files were found."""
    if name:
        return name
    if len(given) > 1 or not Path(given[0]).is_dir():
        raise InputError("give it a --name, or give one folder that is named after it")
    if len({Path(file).parent for file in files}) > 1:
        raise InputError(f"{given[0]} holds folders; enrol each, or give them all one --name")
    return Path(given[0]).resolve().name
