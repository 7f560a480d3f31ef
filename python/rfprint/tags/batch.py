# SPDX-License-Identifier: GPL-3.0-or-later
"""Decoding and measuring many recordings, or very long ones, in pieces.

Where a recording is cut depends on its length alone, so the results are the same on any number of
cores or machines.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rfprint.recording import Opener
from rfprint.recording.samples import quietly
from rfprint.tags.decode import Decoding
from rfprint.tags.evidence import READ_TRAITS, with_traits
from rfprint.workers import Workers

DECODED_S, MEASURED_S = 64.0, 8.0  # of a piece at 2 MS/s or more; measuring is slower by far
MEASURES = ("time_s", "snr_db", "blf_hz", "rssi_db", "phase_rad", *READ_TRAITS)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Piece:
    name: str
    path: Path
    opener: Opener
    samples: range  # only a guess, for showing progress, unless `was_opened`
    was_opened: bool = True

    def decoding(self, magnitude: bool = False) -> Decoding:
        if not self.was_opened:
            return Decoding(self.opener(self.path), magnitude)
        with quietly():
            return Decoding(self.opener(self.path), magnitude, samples=self.samples)


def pieces(paths: Sequence[str | Path], opener: Opener, seconds: float) -> list[Piece]:
    found = []
    for path in paths:
        if opener.reads_all_to_open(file := Path(path).absolute()):
            found.append(Piece(str(path), file, opener, range(file.stat().st_size), False))
            continue
        recording = opener(path)
        step, whole = round(seconds * max(recording.sample_rate, 2e6)), range(len(recording))
        step = step if recording.is_mapped else len(whole)
        found += [
            Piece(str(path), file, opener, whole[start : start + step]) for start in whole[::step]
        ]
    return found


def _decoded(piece: Piece, magnitude: bool, all: bool) -> tuple[np.ndarray, str | None]:
    decoding = piece.decoding(magnitude)
    lines = np.frombuffer(b"".join(decoding.json_lines(all)), np.uint8)
    return lines, None if decoding.epcs else decoding.why_no_epc()


def _measured(piece: Piece, count: int) -> tuple[tuple[list[str], np.ndarray], str | None]:
    decoding, epcs, rows = piece.decoding(), [], []
    if count:
        from rfprint.tags.features import paper_features
    for read in map(with_traits, decoding.reads()):
        epcs.append(read["epc"])
        rows.append(
            np.r_[[read[key] for key in MEASURES], paper_features(read, count) if count else []]
        )
    return (epcs, np.array(rows)), None if decoding.epcs else decoding.why_no_epc()


def _each(
    workers: Workers,
    task: Callable[..., tuple[Result, str | None]],
    parts: Sequence[Piece],
    announce: Callable[[str], None],
    *settings: Any,
) -> Iterator[tuple[Piece, Result]]:
    results, reasons = workers.each(task, ((piece, *settings) for piece in parts)), []
    for piece, after, (result, why) in zip(parts, [*parts[1:], None], results):
        yield piece, result
        reasons.append(why)
        if after is None or after.samples.start == 0:
            if all(reasons):
                announce(f"{piece.name}: no EPC was read ({max(reasons, key=reasons.count)})")
            reasons = []


def decode(
    workers: Workers,
    parts: Sequence[Piece],
    magnitude: bool = False,
    all: bool = False,
    announce: Callable[[str], None] = lambda _: None,
) -> Iterator[tuple[Piece, bytes]]:
    """Each piece's JSON lines. `announce` is told of each recording that holds no EPC."""
    for piece, lines in _each(workers, _decoded, parts, announce, magnitude, all):
        yield piece, lines.tobytes()


def measure(
    workers: Workers,
    parts: Sequence[Piece],
    paper_features: int = 0,
    announce: Callable[[str], None] = lambda _: None,
) -> Iterator[tuple[Piece, tuple[list[str], np.ndarray]]]:
    """Each piece's EPCs, and a row for each read: `MEASURES`, then the paper's 7, 28 or 104."""
    return _each(workers, _measured, parts, announce, paper_features)
