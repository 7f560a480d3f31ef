# SPDX-License-Identifier: GPL-3.0-or-later
"""Care with files that every job needs."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from rfprint.errors import InputError

# Measurements pack by ten times or so, and filler by a thousand. Small files may do as they like.
MOST_INFLATION, FREE_BYTES = 100, 256 << 20
LARGEST_JSON_BYTES, FREE_JSON_BYTES = 256 << 20, 32 << 20
FREE_JSON_VALUES = 2_000_000  # each takes up to 100 bytes once it is parsed


def inflated_at_most(packed_bytes: int, largest_bytes: int, free_bytes: int = FREE_BYTES) -> int:
    return min(max(MOST_INFLATION * packed_bytes, free_bytes), largest_bytes)


def check_unpacked_size(bundle: ZipFile, largest_bytes: float) -> None:
    members = bundle.infolist()
    # The other methods unpack all that they are given, whatever size was declared.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise ValueError("it is not packed with Deflate")
    if (size := sum(member.file_size for member in members)) > largest_bytes:
        raise ValueError(
            f"it unpacks to {size >> 20:,} MB, over the limit of {int(largest_bytes) >> 20:,} MB"
        )


def read_json(file: IO[bytes], size: int, packed_bytes: int) -> Any:
    """Refuses text that would take far more memory than its room on the disk suggests."""
    if size > (largest := inflated_at_most(packed_bytes, LARGEST_JSON_BYTES, FREE_JSON_BYTES)):
        raise ValueError(f"it unpacks to {size >> 20:,} MB, over the limit of {largest >> 20} MB")
    text = file.read(size)
    if sum(map(text.count, b",[{")) > (most := max(FREE_JSON_VALUES, packed_bytes // 2)):
        raise ValueError(f"it holds over {most:,} values, the limit for its size")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from error


@contextmanager
def reading(path: str | Path, kind: str) -> Iterator[None]:
    """Around a library's reader, each of which has its own kinds of error for a damaged file."""
    try:
        yield
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"cannot read {path} as {kind}: {error}") from error


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A crash leaves the old file, or the new one, and never half of either."""
    path = Path(path)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)
