# SPDX-License-Identifier: GPL-3.0-or-later
"""Model files, for every job that is trained. A model is named by its path, whatever it ends in."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from rfprint import packing
from rfprint.errors import InputError
from rfprint.files import replacing

FORMAT, FORMAT_VERSION = "rfprint model", 2
KNOWN_VERSIONS = range(1, FORMAT_VERSION + 1)
Kind = TypeVar("Kind", bound="Model")


def _header(path: Path) -> dict[str, Any] | None:
    try:
        header = packing.read_header(path)
    except PermissionError:
        raise
    except Exception:  # whatever else it is, it is not a model
        return None
    return header if header.get("format") == FORMAT else None


class Model:
    JOB: ClassVar[str]

    def rehearse(self) -> None:
        """Runs the model on made-up input, which raises if its parts do not fit together."""
        raise NotImplementedError

    @classmethod
    def check_writable(cls, path: str | Path) -> None:
        """Only a model of the same job may be replaced, so that a slip loses no other file."""
        path = Path(path)
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and (path.is_dir() or path.stat().st_size):
            header = _header(path) or {}
            if header.get("job") != cls.JOB or header.get("version") not in KNOWN_VERSIONS:
                raise InputError(
                    f"{path} exists and is not a {cls.JOB} model of this release; choose "
                    "another name, or remove it"
                )

    def save(self, path: str | Path) -> None:
        self.check_writable(path)
        with replacing(path) as file:
            header = {"format": FORMAT, "version": FORMAT_VERSION, "job": self.JOB}
            packing.pack(file, header, self, compress=True)

    @classmethod
    def load(cls: type[Kind], path: str | Path) -> Kind:
        path = Path(path)
        if not path.is_file():
            raise InputError(f"{path}: no such model; make one with `rfprint {cls.JOB} train`")
        if (header := _header(path)) is None:
            raise InputError(f"{path} is not an rfprint model, or is damaged")
        if header.get("version") not in KNOWN_VERSIONS:
            raise InputError(
                f"{path} is from a newer rfprint (format {header.get('version')}); upgrade to "
                "open it"
            )
        if header.get("job") != cls.JOB:
            raise InputError(f"{path} is a {header.get('job')} model, not a {cls.JOB} model")
        try:
            model = packing.unpack(path)
            if not isinstance(model, cls):
                raise TypeError(f"it holds a {type(model).__name__}")
            with np.errstate(all="ignore"):
                model.rehearse()
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"the model {path} is damaged: {error}") from error
        return model


@contextmanager
def locked(path: str | Path) -> Iterator[None]:
    """For loading, changing and saving a model that another process may be changing too. The
    folder is locked, because saving replaces the file."""
    folder = os.open(Path(path).resolve().parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
