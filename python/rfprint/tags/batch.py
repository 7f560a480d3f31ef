# SPDX-License-Identifier: GPL-3.0-or-later
"""Decoding and measuring many recordings, or very long ones, in pieces.

Where a recording is cut depends on its length alone, so the results are the same on any number of
cores or machines.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rfprint.errors import InputError
from rfprint.recording import Opener, Recording
from rfprint.recording.samples import quietly
from rfprint.tags.decode import Decoding, Read
from rfprint.tags.evidence import READ_TRAITS, with_traits
from rfprint.workers import Workers

DECODED_S, MEASURED_S = 64.0, 8.0  # of a piece at USUAL_RATE or more; measuring is slower by far
USUAL_RATE = 2e6  # a piece has no fewer samples at a lower rate, or starting it would cost most
MEASURES = ("time_s", "snr_db", "blf_hz", "rssi_db", "phase_rad", *READ_TRAITS)
_measures = itemgetter(*MEASURES)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Piece:
    name: str
    source: Path | Recording  # a path can be sent to another process
    opener: Opener
    samples: range  # only a guess, for showing progress, unless `was_opened`
    was_opened: bool = True
    is_first: bool = True  # of its recording
    between_s: tuple[float, float] | None = None
    labels: dict[str, Any] = field(default_factory=dict)  # if `was_opened`

    def recording(self) -> Recording:
        """Whole, and with no warning repeated."""
        if isinstance(self.source, Recording):
            return self.source
        with quietly():
            return replace(self.opener(self.source), name=self.name)

    def decoding(self, magnitude: bool = False) -> Decoding:
        if self.was_opened or isinstance(self.source, Recording):
            return Decoding(self.recording(), magnitude, samples=self.samples)
        recording = self.opener(self.source)
        return Decoding(recording, magnitude, samples=_wanted(recording, self.between_s))


def _wanted(recording: Recording, between_s: tuple[float, float] | None) -> range:
    if not (samples := recording.samples_between(between_s)) and between_s:
        length_s = len(recording) / recording.sample_rate
        raise InputError(f"{recording.name} lasts {length_s:g} s, and has no samples in that time")
    return samples


def pieces(
    paths: Sequence[str | Path | Recording],
    opener: Opener,
    seconds: float,
    between_s: tuple[float, float] | None = None,
) -> list[Piece]:
    """Cuts recordings, or their parts between two times, into pieces of so many seconds."""
    found = []
    for path in paths:
        source = path if isinstance(path, Recording) else Path(path).absolute()
        if isinstance(source, Path) and opener.reads_all_to_open(source):
            guess = range(source.stat().st_size)
            found.append(Piece(str(path), source, opener, guess, False, between_s=between_s))
            continue
        recording = path if isinstance(path, Recording) else opener(path)
        whole = _wanted(recording, between_s)
        step = round(seconds * max(recording.sample_rate, USUAL_RATE))
        step = step if recording.is_mapped else max(len(whole), 1)
        for at in range(0, len(whole), step):
            samples, labels = whole[at : at + step], recording.labels
            found.append(
                Piece(recording.name, source, opener, samples, is_first=not at, labels=labels)
            )
    return found


def _decoded(piece: Piece, magnitude: bool, all: bool) -> tuple[np.ndarray, str | None]:
    decoding = piece.decoding(magnitude)
    lines = np.frombuffer(b"".join(decoding.json_lines(all)), np.uint8)
    return lines, None if decoding.epcs else decoding.why_no_epc()


def _measured(
    piece: Piece, count: int, keep: Callable[[Iterator[Read]], Any] | None
) -> tuple[tuple[Any, ...], str | None]:
    decoding, epcs, rows, papers = piece.decoding(), [], [], []
    if count:
        from rfprint.tags.features import paper_features

    def measured() -> Iterator[Read]:
        for read in map(with_traits, decoding.reads()):
            epcs.append(read["epc"])
            rows.append(_measures(read))
            if count:
                papers.append(paper_features(read, count))
            yield read

    kept = keep(measured()) if keep else sum(1 for _ in measured())
    values = np.hstack(
        [np.reshape(rows, (len(epcs), len(MEASURES))), np.reshape(papers, (len(epcs), count))]
    )
    result = (epcs, values, kept) if keep else (epcs, values)
    return result, None if decoding.epcs else decoding.why_no_epc()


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
        if after is None or after.is_first:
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
    keep: Callable[[Iterator[Read]], Any] | None = None,
) -> Iterator[tuple[Piece, tuple[Any, ...]]]:
    """Each piece's EPCs, and a row for each read: `MEASURES`, then the paper's 7, 28 or 104.
    `keep` goes through a piece's reads, and what it makes of them comes third."""
    return _each(workers, _measured, parts, announce, paper_features, keep)
