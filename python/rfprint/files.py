"""Care with files that every job needs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from zipfile import ZipFile


def check_unpacked_size(bundle: ZipFile, largest_bytes: int) -> None:
    if sum(member.file_size for member in bundle.infolist()) > largest_bytes:
        raise ValueError(f"it unpacks to over {largest_bytes >> 30} GB")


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
