# SPDX-License-Identifier: GPL-3.0-or-later
"""The table that `features` prints, with the recordings' labels, and its replies' samples."""

import json
import math
import zipfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rfprint.errors import InputError
from rfprint.files import replacing
from rfprint.recording import Opener, Recording
from rfprint.recording.npz import NpzWriter
from rfprint.recording.sigmf import ARCHIVES
from rfprint.tags import batch
from rfprint.tags.outcome import reply_s
from rfprint.tags.records import Read
from rfprint.workers import Workers

FORMAT, VERSION = "rfprint replies", 1
USUAL_LABELS = (
    "tag",
    "product",
    "placement",
    "distance_m",
    "power_db",
    "simulated",
    "epc",
    "truth",
)
# Each is repeated in every row. These are far past what people write.
MOST_LABELS, LONGEST_LABEL = 1000, 1000
MARGIN_CYCLES = 2  # of plain carrier on each side; Gen2 leaves at least three after a reply
MARK_BYTES = 256  # hold the whole of the array `format`, with its header
LONGEST_IQ = 1 << 25  # samples: the longest reply at the highest sample rate
_IQ_COLUMNS = ("iq_time_s", "sample_rate", "center_frequency", "channel_offset_hz", "carrier_level")
_RESERVED = {"format", "version", "columns", "iq", "iq_start", "iq_length", *_IQ_COLUMNS}

Sink = Callable[[memoryview], Any]  # takes complex64 samples
Recordings = str | Path | Recording | Iterable[str | Path | Recording]


class Block(NamedTuple):
    """The rows from one piece of a recording."""

    piece: batch.Piece
    epcs: list[str]
    values: np.ndarray  # a column for each of `FeatureTable.measures`
    labels: list[Any]  # one for each of `FeatureTable.label_columns`, the same in every row
    cuts: tuple[np.ndarray, np.ndarray] | None  # the last two results of `_samples_of`


def _plain(value: Any) -> Any:
    """A label that is a list or an object becomes its JSON text."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return json.dumps(value) if isinstance(value, list | dict) else value


def _labels_of(piece: batch.Piece) -> dict[str, Any]:
    is_unread = not piece.was_opened and piece.name.lower().endswith(ARCHIVES)
    labels = piece.recording().labels if is_unread else piece.labels
    return {key: _plain(value) for key, value in labels.items()}


def _samples_of(
    reads: Iterator[Read], length: int | None, sink: Sink | None
) -> tuple[np.ndarray, ...]:
    """All the replies' samples in a row, unless they went to `sink`; how many each has, before
    padding; and `_IQ_COLUMNS`."""
    held, lengths, facts = bytearray(), [], []
    sink = sink or held.extend
    for read in reads:
        rate, offset = read["sample_rate"], read["start_offset"]
        (start_s, end_s), margin_s = reply_s(read), MARGIN_CYCLES / read["blf_hz"]
        first = max(round((start_s - margin_s) * rate) - offset, 0)
        iq = read["iq"][first : round((end_s + margin_s) * rate) - offset][:length]
        sink(iq.data)
        if length:
            sink(np.zeros(length - len(iq), np.complex64).data)
        lengths.append(len(iq))
        carrier = read["center_frequency"], read["channel_offset_hz"], read["carrier_level"]
        facts.append(((offset + first) / rate, rate, *carrier))
    columns = np.reshape(facts, (-1, len(_IQ_COLUMNS)))
    return np.frombuffer(held, np.complex64), np.array(lengths, np.int64), columns


@dataclass
class FeatureTable:
    """Its columns are known before any row is, so that rows can be printed as they come."""

    parts: Sequence[batch.Piece]
    paper_features: int = 0
    iq_length: int | None = None

    def __post_init__(self) -> None:
        self.measures = list(batch.MEASURES)
        if self.paper_features:
            from rfprint.tags.features import NAMES, SETS

            if self.paper_features not in SETS:
                raise InputError(
                    f"the paper's sets have 7, 28 or 104 features, not {self.paper_features}"
                )
            self.measures += [NAMES[k] for k in SETS[self.paper_features]]
        if self.iq_length is not None and not 1 <= self.iq_length <= LONGEST_IQ:
            raise InputError(f"a reply can be given from 1 to {LONGEST_IQ:,} samples")
        self._labels = [_labels_of(piece) for piece in self.parts]
        found = set().union(*self._labels)
        if len(found) > MOST_LABELS:
            raise InputError(f"the recordings have over {MOST_LABELS} different labels")
        self._keys = [key for key in USUAL_LABELS if key in found] + sorted(found - {*USUAL_LABELS})
        self.columns = ["recording", "epc", *self.measures]
        for key in self._keys:
            # A zip file would cut a name at a NUL, and take a slash for a folder.
            name = "".join(one if one.isprintable() and one not in "/\\" else "_" for one in key)
            while not name or name in self.columns or name in _RESERVED:
                name = f"label_{name}"
            self.columns.append(name)
        self.label_columns = self.columns[len(self.columns) - len(self._keys) :]

    def check_fits_arrays(self) -> None:
        """An array of text gives every row the room of the longest."""
        for piece, labels in zip(self.parts, self._labels):
            for key, value in labels.items():
                if max(len(key), len(str(value))) > LONGEST_LABEL:
                    raise InputError(
                        f"{piece.name}: the label {key!r:.40} has over {LONGEST_LABEL} letters"
                    )

    def blocks(
        self,
        workers: Workers | None = None,
        announce: Callable[[str], None] = lambda _: None,
        sink: Sink | None = None,
    ) -> Generator[Block, None, None]:
        """With `sink`, each reply's samples go there in turn. Without `workers` they go as soon as
        they are found, so that none is held."""
        direct = None if workers else sink
        keep = partial(_samples_of, length=self.iq_length, sink=direct) if sink else None
        measured = batch.measure(
            workers or Workers(1), self.parts, self.paper_features, announce, keep
        )
        for (piece, (epcs, values, *kept)), labels in zip(measured, self._labels):
            if sink:
                sink(kept[0][0].data)
            row = [labels.get(key) for key in self._keys]
            yield Block(piece, epcs, values, row, kept[0][1:] if sink else None)

    def saved_blocks(
        self,
        path: str | Path,
        workers: Workers | None = None,
        announce: Callable[[str], None] = lambda _: None,
    ) -> Generator[Block, None, None]:
        """As `blocks`. The .npz file takes its name after the last, and not at all if this is
        closed before."""
        _check_replaceable(Path(path))
        self.check_fits_arrays()
        with replacing(path) as file:
            writer, blocks = NpzWriter(file, "iq"), []
            for block in self.blocks(workers, announce, writer.extend):
                blocks.append(block)
                yield block
            described = {"format": FORMAT, "version": VERSION, "columns": self.columns}
            about = ((name, np.asarray(value)) for name, value in described.items())
            writer.finish(self.iq_shape(writer.samples), chain(about, self.arrays(blocks)))

    def arrays(self, blocks: Sequence[Block]) -> Iterator[tuple[str, np.ndarray]]:
        """Every array that has a value for each row, one at a time. `iq` is not among them."""
        counts = [len(block.epcs) for block in blocks]
        yield "recording", np.repeat(np.array([block.piece.name for block in blocks], str), counts)
        yield "epc", np.array([epc for block in blocks for epc in block.epcs], str)
        for k, name in enumerate(self.measures):
            yield name, np.concatenate([block.values[:, k] for block in blocks])
        for k, name in enumerate(self.label_columns):
            yield name, np.repeat(_label_array([block.labels[k] for block in blocks]), counts)
        if cuts := [block.cuts for block in blocks if block.cuts]:
            lengths = np.concatenate([one[0] for one in cuts])
            rooms = np.full_like(lengths, self.iq_length) if self.iq_length else lengths
            yield "iq_start", np.cumsum(rooms) - rooms
            yield "iq_length", lengths
            for k, name in enumerate(_IQ_COLUMNS):
                yield name, np.concatenate([one[1][:, k] for one in cuts])

    def iq_shape(self, count: int) -> tuple[int, ...]:
        return (count // self.iq_length, self.iq_length) if self.iq_length else (count,)


def _label_array(values: list[Any]) -> np.ndarray:
    """Numbers have NaN where a recording lacks the label, and text is empty there."""
    if all(isinstance(one, bool) for one in values):
        return np.array(values)
    # A float would round a serial number of over 53 bits.
    if all(
        one is None or isinstance(one, float) or (isinstance(one, int) and abs(one) < 2**53)
        for one in values
    ):
        return np.array(values, float)
    return np.array(["" if one is None else str(one) for one in values], str)


def _check_replaceable(path: Path) -> None:
    """An .npz file may as well be someone's recording."""
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path}: the name for the arrays must end in .npz")
    if path.exists():
        with suppress(Exception), zipfile.ZipFile(path) as bundle, bundle.open("format.npy") as one:
            if FORMAT.encode("utf-32-le") in one.read(MARK_BYTES):
                return
        raise InputError(f"{path} exists, and is not a file of replies; choose another name")


def _table(recordings: Recordings, *settings: Any) -> FeatureTable:
    several = [recordings] if isinstance(recordings, str | Path | Recording) else list(recordings)
    if not (parts := batch.pieces(several, Opener(), batch.MEASURED_S)):
        raise InputError("there is no recording to measure")
    return FeatureTable(parts, *settings)


def measure_replies(
    recordings: Recordings, paper_features: int = 0, iq: bool = False, iq_length: int | None = None
) -> dict[str, np.ndarray]:
    """The table that `features` prints, as an array for each column and a row for each EPC reply.
    Without `iq`, `pandas.DataFrame` takes it as it is.

    Args:
        recordings: one or several, each a `Recording`, or the path of a file that gives its rate.
        paper_features: add the paper's 7, 28 or 104.
        iq: add the replies' complex64 samples, as received, with `MARGIN_CYCLES` of carrier on each
            side. Row k's are `iq[iq_start[k]:][:iq_length[k]]`, at `sample_rate[k]` Hz, from
            `iq_time_s[k]` seconds into the recording.
        iq_length: make `iq` a matrix with so many samples in each row, cut or padded with zeros.
    """
    table, iq = _table(recordings, paper_features, iq_length), iq or iq_length is not None
    table.check_fits_arrays()
    held = bytearray()  # which grows in place, where joining would need twice the room
    arrays = dict(table.arrays(list(table.blocks(sink=held.extend if iq else None))))
    if iq:
        samples = np.frombuffer(held, np.complex64)
        arrays["iq"] = samples.reshape(table.iq_shape(len(samples)))
    return arrays


def export_replies(
    recordings: Recordings, path: str | Path, paper_features: int = 0, iq_length: int | None = None
) -> int:
    """Writes what `measure_replies` gives with `iq` to an .npz file, as `features --iq` does,
    however large it is. Gives the number of rows.

    Args:
        recordings, paper_features, iq_length: as for `measure_replies`.
        path: ends in .npz. An earlier export of that name is replaced, and no other file.
    """
    table = _table(recordings, paper_features, iq_length)
    return sum(len(block.epcs) for block in table.saved_blocks(path))
