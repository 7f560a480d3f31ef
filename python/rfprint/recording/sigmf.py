# SPDX-License-Identifier: GPL-3.0-or-later
"""SigMF recordings and archives, read and written.

The `sigmf` package is not used: it cannot stream from a packed archive, and copies the samples that
are mapped here, which takes over twice as long (`./run benchmark reading`).
"""

import io
import itertools
import json
import math
import mmap
import os
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import IO, Any

import numpy as np

from rfprint.errors import InputError
from rfprint.files import FREE_JSON_BYTES, check_unpacked_size, read_json, reading, replacing
from rfprint.recording.samples import (
    ByteSource,
    Capture,
    Mapped,
    Recording,
    SampleType,
    whole_samples,
)

META, DATA = ".sigmf-meta", ".sigmf-data"
ARCHIVES = (".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")
MOST_MEMBERS, LARGEST_TAR_HEADER = 1000, 1 << 16  # one recording needs two, and a long name
EXTENSION = {"name": "rfprint", "version": "1.1.0", "optional": True}
COMPANION = "rfprint:companion"  # marks a pair that only shows another file's samples to viewers
PARSED_WHOLE_BYTES = 1 << 16  # this much takes under a millisecond
BEYOND_ANY_NUMBER = 1e19  # SigMF's integers have 63 bits


def beside(path: Path, suffix: str) -> Path:
    """The other file of a pair, in the letter case that `path` uses."""
    stem = path.name[: -len(META)] if path.name.lower().endswith((META, DATA)) else path.name
    return path.with_name(stem + (suffix.upper() if path.suffix.isupper() else suffix))


def read_metadata(path: Path) -> dict[str, Any]:
    with reading(path, "SigMF metadata"), path.open("rb") as file:
        return _parse(file, size := path.stat().st_size, size)


def _read_description(path: Path) -> dict[str, Any]:
    """The metadata, perhaps without its annotations. Those of a long recording would take longer
    to parse than its samples take to decode, and writers put them last."""
    if path.stat().st_size > PARSED_WHOLE_BYTES:
        with suppress(ValueError, OSError), path.open("rb") as file:
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text:
                end = max(text.find(b'"annotations"', 0, FREE_JSON_BYTES), 0)
                # This parses only if the key was at the top level, where it is what it seems.
                head = text[:end] + b'"annotations": []}'
            if "captures" in (meta := _parse(io.BytesIO(head), len(head), len(head))):
                return meta
    return read_metadata(path)


def is_companion(meta_path: Path) -> bool:
    """Whether this is the metadata that annotating put beside a file that is still there. That
    file stays the recording, and is read as it was before."""
    if meta_path.suffix != META or not meta_path.with_suffix("").is_file():
        return False
    try:
        return COMPANION in _read_description(meta_path)["global"]
    except (InputError, OSError):
        return False


def added_metadata(path: Path) -> Path | None:
    """Some tools add the metadata's ending to the samples' whole name."""
    added = path.with_name(path.name + META)
    return added if added.is_file() and not is_companion(added) else None


def open_pair(path: Path) -> Recording:
    meta_path = added_metadata(path) or beside(path, META)
    if not meta_path.is_file():
        raise InputError(f"{path}: its metadata, {meta_path.name}, is missing")
    meta, data_path = _read_description(meta_path), beside(meta_path, DATA)
    if dataset := meta["global"].get("core:dataset"):
        data_path = path.with_name(Path(str(dataset)).name)
    elif not data_path.is_file() and meta_path.with_suffix("").is_file():
        data_path = meta_path.with_suffix("")
    if not data_path.is_file():
        raise InputError(f"{path}: its samples, {data_path.name}, are missing")
    recording = _describe(str(path), meta, data_path.stat().st_size, Mapped(data_path))
    recording.metadata = meta_path
    return recording


class _Member(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, *arguments: Any) -> Any:
        """`tarfile` would load a long name or an extended header whole, whatever its size."""
        member = super().frombuf(*arguments)
        if not member.isfile() and member.size > LARGEST_TAR_HEADER:
            raise ValueError("a member's header is too long")
        return member


def open_archive(path: Path) -> Recording:
    members: Iterator[tuple[str, int, Any]]
    with reading(path, "a SigMF archive"):
        if path.suffix.lower() == ".zip":
            check_unpacked_size(bundle := zipfile.ZipFile(path), math.inf)
            members = ((one.filename, one.file_size, one) for one in bundle.infolist())
            extract: Any = bundle.open
        else:
            archive = tarfile.open(path, tarinfo=_Member)  # noqa: SIM115 (it is read from later)
            members = ((one.name, one.size, one) for one in archive if one.isfile())
            extract = archive.extractfile
        metas: list[tuple[str, dict[str, Any]]] = []
        datasets, counted = {}, itertools.count(1)
        for name, size, member in members:
            # macOS adds a shadow of each file, whose name starts with a dot.
            if name.endswith(META) and Path(name).name[0] != ".":
                if metas:
                    raise ValueError("it holds more than one recording")
                packed = getattr(member, "compress_size", path.stat().st_size)
                metas.append((name[: -len(META)], _parse(extract(member), size, packed)))
            datasets[name.removesuffix(DATA)] = size, member
            if next(counted) > MOST_MEMBERS:
                raise ValueError(f"it has over {MOST_MEMBERS} members")
        if not metas or metas[0][0] not in datasets:
            raise ValueError(f"it must hold a {META} file and its {DATA}")
        size, member = datasets[metas[0][0]]
        stream = extract(member)

    def source(offset: int, count: int) -> bytes:
        with reading(path, "a SigMF archive"):
            stream.seek(offset)
            return stream.read(count)

    return _describe(str(path), metas[0][1], size, source)


def _parse(file: IO[bytes], size: int, packed_bytes: int) -> dict[str, Any]:
    meta = read_json(file, size, packed_bytes)
    if not isinstance(meta, dict) or not isinstance(meta.get("global"), dict):
        raise ValueError('it has no "global" object')
    return meta


def _describe(name: str, meta: dict[str, Any], size: int, source: ByteSource) -> Recording:
    def number(section: Any, key: str, default: float = 0) -> float:
        value = section.get(key) if isinstance(section, dict) else section
        try:
            if 0 <= (result := float(default if value is None else value)) < BEYOND_ANY_NUMBER:
                return result
        except (TypeError, ValueError, OverflowError):
            pass
        raise InputError(f"{name}: {key} must be a number of 0 or more, not {value!r}")

    header = meta["global"]
    if "core:datatype" not in header:
        raise InputError(f"{name}: the metadata has no core:datatype")
    channels = max(1, int(number(header, "core:num_channels", 1)))
    kind = SampleType.named(str(header["core:datatype"]), channels)
    entries = meta.get("captures") or [{}]
    if not isinstance(entries, list):
        raise InputError(f"{name}: captures must be a list")
    if len(entries) > max(size, 1):
        raise InputError(f"{name} has more captures than samples")
    entries = sorted(entries, key=lambda entry: number(entry, "core:sample_start"))
    skipped = np.cumsum([int(number(entry, "core:header_bytes")) for entry in entries]).tolist()
    total = whole_samples(
        name, size - skipped[-1] - int(number(header, "core:trailing_bytes")), kind
    )

    first = int(number(header, "core:offset"))
    starts = [int(number(entry, "core:sample_start")) for entry in entries]
    bounds = [0, *(min(max(start - first, 0), total) for start in starts[1:]), total]
    lost = [
        number(entry, "core:global_index", start) - start for entry, start in zip(entries, starts)
    ]
    captures = [
        Capture(
            skipped[k] + bounds[k] * kind.frame_bytes,
            bounds[k + 1] - bounds[k],
            number(entry, "core:frequency"),
            follows_gap=k > 0 and lost[k] != lost[k - 1],
        )
        for k, entry in enumerate(entries)
    ]
    labels = {
        key.removeprefix("rfprint:"): value
        for key, value in header.items()
        if key.startswith("rfprint:") and key != COMPANION
    }
    return Recording(
        name, number(header, "core:sample_rate"), kind, captures, source, labels=labels
    )


def new_header(datatype: str, sample_rate: float, description: str, /, **labels: Any) -> dict:
    """The `global` object of a recording that is written here."""
    return {
        "core:datatype": datatype,
        "core:version": "1.2.0",
        "core:sample_rate": sample_rate,
        "core:recorder": "rfprint",
        "core:description": description,
        "core:extensions": [EXTENSION],
        **{f"rfprint:{key}": value for key, value in labels.items() if value is not None},
    }


class SigmfWriter:
    """Writes the metadata first, so that whatever samples reach the disk can be opened."""

    def __init__(
        self, stem: str | Path, sample_rate: float, description: str, **labels: Any
    ) -> None:
        self.meta_path, self.data_path = beside(Path(stem), META), beside(Path(stem), DATA)
        for path in (self.meta_path, self.data_path):
            if path.exists():
                raise InputError(f"{path} already exists; choose another name")
        self._header = new_header("cf32_le", sample_rate, description, **labels)
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        self._captures: list[dict[str, Any]] = [{"core:sample_start": 0, "core:datetime": now}]
        self.samples = 0
        self.meta_path.parent.mkdir(parents=True, exist_ok=True)
        self._data = self.data_path.open("xb")
        self._write_metadata()

    def begin_capture(self, frequency_hz: float, lost_samples: int = 0) -> None:
        """`lost_samples` counts from the start of the recording."""
        if self._captures[-1]["core:sample_start"] != self.samples:
            self._captures.append({"core:sample_start": self.samples})
        if frequency_hz:
            self._captures[-1]["core:frequency"] = frequency_hz
        self._captures[-1]["core:global_index"] = self.samples + lost_samples

    def write(self, samples: np.ndarray) -> None:
        self._data.write(np.ascontiguousarray(samples, "<c8").data)
        self.samples += len(samples)

    def close(self) -> None:
        with self._data:
            self._data.flush()
            os.fsync(self._data.fileno())
        self._write_metadata()

    def _write_metadata(self) -> None:
        meta = {"global": self._header, "captures": self._captures, "annotations": []}
        with replacing(self.meta_path) as file:
            file.write(json.dumps(meta, indent=1).encode())
