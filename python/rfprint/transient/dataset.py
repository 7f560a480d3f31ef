# SPDX-License-Identifier: GPL-3.0-or-later
"""Labelled bursts, from folders of recordings and from NumPy files with a burst in each row."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfprint.errors import InputError
from rfprint.labelled import labelled_files, visible_files
from rfprint.recording import Opener, Recording, is_recording
from rfprint.recording.arrays import TEXT_EXTENSIONS, named_arrays
from rfprint.recording.formats import checked
from rfprint.transient.bursts import FEWEST_SAMPLES, Burst, find_bursts

MOST_EXAMPLES = 50_000  # all are held in memory while training
WANTED = "recordings (raw files may need --format)"
LABEL_NAMES = ("device", "label", "labels", "transmitter", "y")


@dataclass
class Example:
    burst: Burst
    label: str
    position: str = ""
    file: str = ""


def _has_rows(array: np.ndarray) -> bool:
    """A burst in each row, and not one signal's I and Q."""
    is_pair = len(array.shape) == 2 and len(array) == 2 and array.dtype.kind != "c"
    is_table = array.ndim == 2 and array.dtype.kind in "iufc" and array.shape[1] >= FEWEST_SAMPLES
    return is_table and not is_pair


def _rows(path: str | Path, array: np.ndarray, opener: Opener) -> Iterator[Recording]:
    for option in ("format", "channel", "channels", "columns"):
        if getattr(opener, option):
            raise InputError(f"{path} holds a burst in each row; leave out --{option}")
    for row in array:
        yield checked(Recording.from_array(row, opener.rate or 0, str(path)))


def recordings_in(path: str | Path, opener: Opener) -> Iterator[Recording]:
    if str(path).lower().endswith((".npy", ".npz")) and Path(path).is_file():
        tables = [array for array in named_arrays(Path(path)).values() if _has_rows(array)]
        for array in tables:
            yield from _rows(path, array, opener)
        if tables:
            return
    yield opener(path)


def _from_archive(path: Path, opener: Opener) -> Iterator[tuple[Recording, str, str]]:
    arrays = named_arrays(path)
    tables = {name: array for name, array in arrays.items() if _has_rows(array)}
    labels = next((array for name, array in arrays.items() if name.lower() in LABEL_NAMES), None)
    if labels is not None and [len(table) for table in tables.values()] == [labels.size]:
        for recording, label in zip(_rows(path, tables.popitem()[1], opener), labels.ravel()):
            yield recording, str(label), ""
        return
    if len(tables) < 2:
        raise InputError(
            f"{path} must hold an array of bursts for each transmitter, or one array with "
            f"another called {' or '.join(LABEL_NAMES)}"
        )
    parts = [re.fullmatch(r"(.+)_([^_]+)", name) for name in tables]
    stems = {part[1] for part in parts if part}
    has_positions = all(parts) and 1 < len(stems) < len(parts)
    for (name, table), part in zip(tables.items(), parts):
        label, position = part.groups() if part and has_positions else (name, "")
        yield from ((recording, label, position) for recording in _rows(path, table, opener))


def _chosen(files: list[Path], opener: Opener) -> list[Path]:
    known = [one for one in files if is_recording(one) or one.suffix.lower() == ".npz"]
    texts = [one for one in files if one.suffix[1:].lower() in TEXT_EXTENSIONS]
    others = [one for one in files if one not in texts] if opener.format and not known else []
    return known or others or texts


def files_in(names: Iterable[str | Path], opener: Opener) -> list[str]:
    """With each folder's recordings in its place."""
    files: list[str] = []
    for name in names:
        found = _chosen(visible_files(Path(name)), opener) if Path(name).is_dir() else [name]
        if not found:
            raise InputError(f"{name} is a folder with no {WANTED} in it")
        files += map(str, found)
    return files


def read_examples(path: str | Path, opener: Opener) -> list[Example]:
    """From a folder with a folder for each transmitter, and perhaps one in that for each position;
    or from an .npz file."""
    path = Path(path)
    if path.suffix.lower() == ".npz" and path.is_file():
        sources = _from_archive(path, opener)
    else:
        sources = (
            (recording, file.label, file.place)
            for file in labelled_files(path, lambda files: _chosen(files, opener), WANTED)
            for recording in recordings_in(file.path, opener)
        )
    examples = []
    for recording, label, position in sources:
        for burst in find_bursts(recording):
            examples.append(Example(burst, label, position, recording.name))
            if len(examples) > MOST_EXAMPLES:
                raise InputError(f"{path} holds over {MOST_EXAMPLES:,} bursts; use fewer")
    return examples
