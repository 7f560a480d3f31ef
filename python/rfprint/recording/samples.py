# SPDX-License-Identifier: GPL-3.0-or-later
"""A recording as a stream of complex64 chunks, in flat memory."""

import logging
import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.errors import InputError

log = logging.getLogger(__name__)

CHUNK_SAMPLES = 1 << 20  # 8 MB: few calls, and little resident memory
CONVERTED_SAMPLES = 1 << 15  # stays in the cache

LARGEST_LOADED_BYTES = 2 << 30  # for the formats that cannot be read in pieces

ByteSource = Callable[[int, int], Any]  # (offset, count) -> a buffer


@dataclass(frozen=True)
class SampleType:
    part: np.dtype
    is_complex: bool
    channels: int = 1

    @classmethod
    def named(cls, name: str, channels: int = 1) -> "SampleType":
        """From a SigMF datatype, such as `ci16_le`."""
        match = re.fullmatch(r"([cr])(f32|f64|[iu](?:8|16|32))(?:_([lb])e)?", name.lower())
        if not match:
            raise InputError(f"unknown sample type {name!r}")
        kind, part, order = match.groups()
        dtype = np.dtype(f"{'>' if order == 'b' else '<'}{part[0]}{int(part[1:]) // 8}")
        return cls(dtype, kind == "c", channels)

    @property
    def frame_bytes(self) -> int:
        return self.part.itemsize * (1 + self.is_complex) * self.channels

    def convert(self, buffer: Any, channel: int) -> Iterator[np.ndarray]:
        if self == SampleType(np.dtype("f4"), True):
            yield np.frombuffer(buffer, np.complex64)
            return
        parts = 1 + self.is_complex
        frames = np.frombuffer(buffer, self.part).reshape(-1, self.channels, parts)[:, channel]
        for start in range(0, len(frames), CONVERTED_SAMPLES):
            with np.errstate(over="ignore", invalid="ignore"):
                values = frames[start : start + CONVERTED_SAMPLES].astype(np.float32, order="C")
            if self.part.kind != "f":
                full_scale = 2 ** (8 * self.part.itemsize - 1)
                if self.part.kind == "u":
                    values -= np.float32(full_scale - 0.5)
                values *= np.float32(1 / full_scale)
            yield (values.view(np.complex64) if parts == 2 else values.astype(np.complex64))[:, 0]


@dataclass(frozen=True)
class Capture:
    """A run of samples at one frequency."""

    offset: int  # in bytes
    length: int  # in samples
    frequency_hz: float = 0.0
    follows_gap: bool = False


@dataclass
class Recording:
    name: str
    sample_rate: float
    sample_type: SampleType
    captures: list[Capture]
    source: ByteSource
    channel: int = 0
    labels: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what was inferred, and not stated by the file
    path: Path | None = None  # of the file that was opened
    metadata: Path | None = None  # the .sigmf-meta file that describes it, if one does

    def __len__(self) -> int:
        return sum(capture.length for capture in self.captures)

    @classmethod
    def from_array(
        cls, samples: np.ndarray, sample_rate: float, name: str = "samples"
    ) -> "Recording":
        data = np.ascontiguousarray(samples, np.complex64 if np.iscomplexobj(samples) else "f4")
        raw = data.reshape(-1).view(np.uint8)
        kind = SampleType(np.dtype("f4"), np.iscomplexobj(data))
        return cls(name, sample_rate, kind, [Capture(0, data.size)], lambda at, n: raw[at : at + n])

    @classmethod
    def from_parts(
        cls, name: str, array: Any, sample_rate: float, channels: int = 1
    ) -> "Recording":
        """A row for each sample. Real rows twice as wide as `channels` hold I and Q in turn."""
        is_complex = array.dtype.kind == "c" or array.shape[1:] == (2 * channels,)
        kind = SampleType(np.empty(0, array.dtype).real.dtype, is_complex, channels)
        size = kind.frame_bytes

        def source(at: int, count: int) -> memoryview:
            return np.ascontiguousarray(array[at // size : (at + count) // size]).data

        length = whole_samples(name, array.size * array.dtype.itemsize, kind)
        return cls(name, sample_rate, kind, [Capture(0, length)], source)

    def summary(self) -> str:
        kind, frequency_hz = self.sample_type, self.captures[0].frequency_hz
        facts = [f"{len(self):,} {'complex' if kind.is_complex else 'real'} samples"]
        facts[0] += f" at {self.sample_rate / 1e6:.7g} MS/s"
        facts += [f"tuned to {frequency_hz / 1e6:.9g} MHz"] * bool(frequency_hz)
        facts += [f"channel {self.channel} of {kind.channels}"] * (kind.channels > 1)
        return "; ".join([", ".join(facts), *self.notes])

    def chunks(self, capture: Capture | None = None) -> Iterator[np.ndarray]:
        size = self.sample_type.frame_bytes
        step = max(1, CHUNK_SAMPLES // self.sample_type.channels)
        for run in [capture] if capture else self.captures:
            for start in range(0, run.length, step):
                buffer = self.source(
                    run.offset + start * size, min(step, run.length - start) * size
                )
                yield from self.sample_type.convert(buffer, self.channel)

    @property
    def is_mapped(self) -> bool:
        """Otherwise, reading a part of it costs as much as reading all before that."""
        return isinstance(self.source, Mapped)

    def samples_between(self, times_s: tuple[float, float] | None) -> range:
        """The indices of the samples from one time to another, in seconds; or of all."""
        if times_s is None:
            return range(len(self))
        if not 0 <= times_s[0] < times_s[1]:
            raise InputError(
                f"the times must rise from 0 or more, not {times_s[0]:g} and {times_s[1]:g}"
            )
        return range(*(round(min(time_s * self.sample_rate, len(self))) for time_s in times_s))

    def part(self, start: int, stop: int) -> "Recording":
        captures = []
        for run in self.captures:
            if kept := range(run.length)[max(start, 0) : max(stop, 0)]:
                offset = run.offset + kept.start * self.sample_type.frame_bytes
                captures.append(replace(run, offset=offset, length=len(kept)))
            start, stop = start - run.length, stop - run.length
        return replace(self, captures=captures)

    def read(self) -> np.ndarray:
        """Every sample, as complex64."""
        return np.concatenate([np.empty(0, np.complex64), *self.chunks()])


@dataclass(frozen=True)
class Options:
    """What the user says of a file. Each that is given is obeyed, or the file is refused."""

    rate: float | None = None
    format: str | None = None
    channel: int | None = None
    channels: int | None = None
    columns: str | None = None  # a role for each, such as "time,i,q"

    def check_channels(self, path: str | Path, count: int) -> int:
        """Gives the chosen one."""
        if self.channels not in (None, count):
            raise InputError(f"{path} has {count} channels, but --channels says {self.channels}")
        if not 0 <= (channel := self.channel or 0) < count:
            hint = "; give --channels if several are interleaved" * (count == 1)
            raise InputError(f"{path} has no channel {channel}; it has {count}{hint}")
        return channel

    def with_channel(self, recording: Recording) -> Recording:
        if self.columns:
            raise InputError(f"{recording.name} has no columns; leave out --columns")
        recording.channel = self.check_channels(recording.name, recording.sample_type.channels)
        return recording

    def channels_among(self, path: Path, width: int) -> int:
        """In so many real numbers to a sample. Two are I and Q unless the user says otherwise."""
        if self.channels and width in (self.channels, 2 * self.channels):
            return self.channels
        if width > 2 and width % 2 == 0:
            raise InputError(
                f"{path} could hold {width} real signals, or {width // 2} of I and Q; give "
                f"--channels {width} or --channels {width // 2}"
            )
        return 1 if width == 2 else width


@dataclass(frozen=True)
class Mapped:
    """Maps one chunk at a time, so that resident memory stays small."""

    path: Path
    base: int = 0

    def __call__(self, offset: int, count: int) -> memoryview:
        start = self.base + offset
        lead, flags = start % mmap.ALLOCATIONGRANULARITY, getattr(mmap, "MAP_POPULATE", 0)
        with self.path.open("rb") as file:
            try:
                view = mmap.mmap(
                    file.fileno(),
                    lead + count,
                    mmap.MAP_SHARED | flags,
                    mmap.PROT_READ,
                    offset=start - lead,
                )
            except ValueError as error:
                raise InputError(f"{self.path} has become shorter since it was opened") from error
        return memoryview(view)[lead:]


@contextmanager
def quietly() -> Iterator[None]:
    """For opening a file again, when what is wrong with it has been said."""
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False


def check_loaded_size(path: Path, size: int) -> None:
    if size > LARGEST_LOADED_BYTES:
        raise InputError(
            f"{path} holds over 2 GB, which this format must fit in; convert it to SigMF"
        )


def whole_samples(name: str, size: int, sample_type: SampleType) -> int:
    count, spare = divmod(size, sample_type.frame_bytes)
    if count < 1:
        raise InputError(f"{name} holds no samples")
    if spare:
        log.warning("%s ends in the middle of a sample; its last %d bytes are ignored", name, spare)
    return count
