"""SigMF recordings and archives, read and written."""

import json
import os
import tarfile
import zipfile
from datetime import datetime, timezone
from pathlib import Path
from typing import IO, Any

import numpy as np

from rfprint.errors import InputError
from rfprint.files import replacing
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
LARGEST_METADATA = 256 << 20
LABELS_VERSION = "1.0.0"


def beside(path: Path, suffix: str) -> Path:
    """The other file of a pair, in the letter case that `path` uses."""
    stem = path.name[: -len(META)] if path.name.lower().endswith((META, DATA)) else path.name
    return path.with_name(stem + (suffix.upper() if path.suffix.isupper() else suffix))


def open_pair(path: Path) -> Recording:
    meta_path = beside(path, META)
    if not meta_path.is_file():
        raise InputError(f"{path}: its metadata, {meta_path.name}, is missing")
    with meta_path.open("rb") as file:
        meta = _parse(str(meta_path), file)
    dataset = meta["global"].get("core:dataset")
    data_path = path.with_name(Path(str(dataset)).name) if dataset else beside(path, DATA)
    if not data_path.is_file():
        raise InputError(f"{path}: its samples, {data_path.name}, are missing")
    return _describe(str(path), meta, data_path.stat().st_size, Mapped(data_path))


def open_archive(path: Path) -> Recording:
    try:
        if path.suffix.lower() == ".zip":
            bundle = zipfile.ZipFile(path)
            sizes = {member.filename: member.file_size for member in bundle.infolist()}
            extract: Any = bundle.open
        else:
            archive = tarfile.open(path)  # noqa: SIM115 (the recording reads from it later)
            sizes = {member.name: member.size for member in archive if member.isfile()}
            extract = archive.extractfile
        # macOS adds a shadow of each file, whose name starts with a dot.
        metas = [name for name in sizes if name.endswith(META) and Path(name).name[0] != "."]
        data = metas[0][: -len(META)] + DATA if len(metas) == 1 else ""
        if data not in sizes:
            raise InputError(
                f"{path} must hold one SigMF recording; it has {len(metas)} {META} files"
            )
        meta, stream = _parse(str(path), extract(metas[0])), extract(data)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise InputError(f"{path} is not a whole SigMF archive: {error}") from error

    def source(offset: int, count: int) -> bytes:
        try:
            stream.seek(offset)
            return stream.read(count)
        except Exception as error:  # each decompressor has its own kinds
            raise InputError(f"{path} is damaged: {error}") from error

    return _describe(str(path), meta, sizes[data], source)


def _parse(name: str, file: IO[bytes]) -> dict[str, Any]:
    text = file.read(LARGEST_METADATA + 1)
    if len(text) > LARGEST_METADATA:
        raise InputError(f"{name}: the metadata is over {LARGEST_METADATA >> 20} MB")
    try:
        meta = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: the metadata is not valid JSON: {error}") from error
    if not isinstance(meta, dict) or not isinstance(meta.get("global"), dict):
        raise InputError(f'{name}: the metadata has no "global" object')
    return meta


def _describe(name: str, meta: dict[str, Any], size: int, source: ByteSource) -> Recording:
    def number(section: Any, key: str, default: float = 0) -> float:
        value = section.get(key) if isinstance(section, dict) else section
        try:
            if 0 <= (result := float(default if value is None else value)) < 1e19:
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
    labels = {key[8:]: value for key, value in header.items() if key.startswith("rfprint:")}
    return Recording(
        name, number(header, "core:sample_rate"), kind, captures, source, labels=labels
    )


class SigmfWriter:
    """Writes the metadata first, so that whatever samples reach the disk can be opened."""

    def __init__(
        self, stem: str | Path, sample_rate: float, description: str, **labels: Any
    ) -> None:
        self.meta_path, self.data_path = beside(Path(stem), META), beside(Path(stem), DATA)
        for path in (self.meta_path, self.data_path):
            if path.exists():
                raise InputError(f"{path} already exists; choose another name")
        self._header = {
            "core:datatype": "cf32_le",
            "core:version": "1.2.0",
            "core:sample_rate": sample_rate,
            "core:recorder": "rfprint",
            "core:description": description,
            "core:extensions": [{"name": "rfprint", "version": LABELS_VERSION, "optional": True}],
            **{f"rfprint:{key}": value for key, value in labels.items() if value is not None},
        }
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
