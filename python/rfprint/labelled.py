# SPDX-License-Identifier: GPL-3.0-or-later
"""Folders that hold a folder of files for each radio."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rfprint.errors import InputError


@dataclass(frozen=True)
class LabelledFile:
    path: Path
    label: str
    place: str  # the folders between the radio's and the file; empty if there are none


def natural_order(name: object) -> list[tuple[int, str]]:
    """A sort key that puts 2 before 10, as files that were numbered in time need."""
    parts = re.split(r"([0-9]{1,30})", str(name))
    return [(int(part), "") if k % 2 else (0, part) for k, part in enumerate(parts)]


def visible_files(folder: Path) -> list[Path]:
    def is_hidden(path: Path) -> bool:
        return any(part.startswith((".", "__MACOSX", "~$")) for part in path.parts)

    found = [path for path in folder.rglob("*") if not is_hidden(path.relative_to(folder))]
    return sorted(filter(Path.is_file, found), key=natural_order)


def labelled_files(
    folder: Path, choose: Callable[[list[Path]], list[Path]], wanted: str
) -> list[LabelledFile]:
    """`choose` picks the files to read from those in one radio's folder; `wanted` names them."""
    if not folder.is_dir():
        raise InputError(f"{folder}: {'not a' if folder.exists() else 'no such'} folder")
    files = []
    for own in sorted(filter(Path.is_dir, folder.iterdir()), key=natural_order):
        if own.name.startswith((".", "__")):
            continue
        if not (chosen := choose(visible_files(own))):
            raise InputError(f"{own} holds no {wanted}")
        files += [
            LabelledFile(path, own.name, "/".join(path.relative_to(own).parts[:-1]))
            for path in chosen
        ]
    if not files:
        raise InputError(f"{folder} must hold a folder of {wanted} for each radio")
    return files
