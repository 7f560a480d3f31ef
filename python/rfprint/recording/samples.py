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

CHUNK_SAMPLES = 1 << 20
CONVERTED_SAMPLES = 1 << 15  # stays in the cache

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

    def part(self, start: int, stop: int) -> "Recording":
        captures = []
        for run in self.captures:
            if kept := range(run.length)[max(start, 0) : max(stop, 0)]:
                offset = run.offset + kept.start * self.sample_type.frame_bytes
                captures.append(replace(run, offset=offset, length=len(kept)))
            start, stop = start - run.length, stop - run.length
        return replace(self, captures=captures)

    def read(self) -> np.ndarray:
        return np.concatenate(list(self.chunks()))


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


def whole_samples(name: str, size: int, sample_type: SampleType) -> int:
    count, spare = divmod(size, sample_type.frame_bytes)
    if count < 1:
        raise InputError(f"{name} holds no samples")
    if spare:
        log.warning("%s ends in the middle of a sample; its last %d bytes are ignored", name, spare)
    return count
