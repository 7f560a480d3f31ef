# SPDX-License-Identifier: GPL-3.0-or-later
"""Samples saved by NumPy and MATLAB."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.errors import InputError
from rfprint.files import FREE_BYTES, check_unpacked_size, reading
from rfprint.recording.columns import MOST_NAMED, Series, from_columns, stated_rate
from rfprint.recording.samples import (
    LARGEST_LOADED_BYTES,
    Mapped,
    Options,
    Recording,
    check_loaded_size,
)

TEXT_EXTENSIONS = ("txt", "csv", "tsv")
FEWEST_SAMPLES = 17  # a smaller array is a setting
MOST_CHANNELS = 64  # a wider array is a set of bursts, or an image
PEEKED = 4096  # bytes that unpack to a variable's tag, or rows that show whether a column is time
MAT_HEADER_BYTES = 128  # they end in the mark of the byte order


def named_arrays(path: Path) -> dict[str, np.ndarray]:
    """Those in an .npz file, or the one in an .npy file."""
    with reading(path, "a NumPy array of numbers"):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {path.stem: loaded}
        with loaded:
            check_unpacked_size(loaded.zip, LARGEST_LOADED_BYTES)
            return {name: np.asarray(loaded[name]) for name in loaded}


def open_npy(path: Path, options: Options) -> Recording:
    return _from_variables(path, named_arrays(path), options)


class _Stored:
    """A MATLAB 7.3 array, read a stretch at a time."""

    def __init__(self, path: Path, dataset: Any) -> None:
        self._path, self._dataset, self.size = path, dataset, dataset.size
        self._axis = int(np.argmax(dataset.shape))
        self.dtype = self._converted(np.empty(0, dataset.dtype)).dtype
        length = dataset.shape[self._axis]
        self.shape = (length, self.size // max(length, 1))

    def _converted(self, values: np.ndarray) -> np.ndarray:
        return values["real"] + 1j * values["imag"] if values.dtype.names else values

    def __getitem__(self, rows: slice) -> np.ndarray:
        with reading(self._path, "a MATLAB file"):
            values = self._dataset[(slice(None),) * self._axis + (rows,)]
        return np.moveaxis(self._converted(values), self._axis, 0).reshape(-1, self.shape[1])


def _hdf5_variables(path: Path) -> dict[str, Any]:
    import h5py

    variables: dict[str, Any] = {}

    def take(name: str, one: Any) -> None:  # links, which may lead to other files, are not visited
        if not isinstance(one, h5py.Dataset) or name[0] == "#" or not one.shape:
            return
        if one.external or one.is_virtual:
            raise ValueError(f"{name} is kept in another file")
        if np.prod(one.chunks or 1, dtype=float) * one.dtype.itemsize > FREE_BYTES:
            raise ValueError(f"{name} is packed in pieces of over {FREE_BYTES >> 20} MB")
        if one.attrs.get("MATLAB_class") not in (b"char", b"logical"):
            variables[name] = _Stored(path, one)

    h5py.File(path, "r", locking=False).visititems(take)
    return variables


def _unpacked_sizes(path: Path) -> Iterator[int]:
    """Of each variable. SciPy tells their shapes, but not if they are complex or hold others."""
    with path.open("rb") as file:
        tag = struct.Struct("<II" if file.read(MAT_HEADER_BYTES).endswith(b"IM") else ">II")
        while len(start := file.read(tag.size)) == tag.size:
            (kind, size), at = tag.unpack(start), file.tell()
            if kind == 15:  # miCOMPRESSED
                start = zlib.decompressobj().decompress(file.read(min(size, PEEKED)), tag.size)
            yield tag.unpack(start)[1]
            file.seek(at + size)


def _flattened(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}/")
        elif isinstance(value, np.ndarray | int | float):
            yield prefix + name, np.asarray(value)


def open_mat(path: Path, options: Options) -> Recording:
    from scipy.io import loadmat, matlab

    with reading(path, "a MATLAB file"):
        version = matlab.matfile_version(path)[0]
        if version == 2:
            return _from_variables(path, _hdf5_variables(path), options)
        check_loaded_size(path, sum(_unpacked_sizes(path)) if version else path.stat().st_size)
        variables = dict(_flattened(loadmat(path, simplify_cells=True)))
    return _from_variables(path, variables, options)


def _from_variables(path: Path, variables: dict[str, Any], options: Options) -> Recording:
    numeric = {name: one for name, one in variables.items() if one.dtype.kind in "iufc"}
    scalars = {name: one for name, one in numeric.items() if one.size == 1}
    rate = stated_rate(
        "\n".join(
            f"{name.split('/')[-1]}={abs(np.ravel(one[:] if one.shape else one)[0])};"
            for name, one in scalars.items()
        )
    )
    signals = {name: one for name, one in numeric.items() if one.size >= FEWEST_SAMPLES}
    if len(signals or variables) == 1 and numeric:
        return _from_array(path, next(iter((signals or numeric).values())), rate, options)
    if len({(one.size, max(one.shape)) for one in signals.values()}) != 1 or any(
        one.size != max(one.shape) for one in signals.values()
    ):
        raise InputError(
            f"{path} must hold one array of samples, or several vectors of one length; it has "
            f"{', '.join(list(signals)[:MOST_NAMED]) or 'none'}"
        )
    check_loaded_size(path, sum(one.size * one.dtype.itemsize for one in signals.values()))
    columns = [Series(name.split("/")[-1], one[:].ravel()) for name, one in sorted(signals.items())]
    return from_columns(path, columns, rate, options, is_table=False)


def _from_array(path: Path, array: Any, rate: float, options: Options) -> Recording:
    offset = getattr(array, "offset", None)
    if isinstance(array, np.ndarray):
        array = np.atleast_1d(array.squeeze())
        array = array.T if array.ndim == 2 and 0 < len(array) < array.shape[1] else array
    width = array.shape[1] if array.shape[1:] else 1
    if len(array.shape) > 2 or width > MOST_CHANNELS:
        raise InputError(f"{path} holds an array of shape {array.shape}, and not one signal")
    if options.columns or (width > 1 and Series("", array[:PEEKED][:, 0]).is_ramp):
        check_loaded_size(path, array.size * array.dtype.itemsize)
        columns = [Series("", one) for one in array[:].reshape(-1, width).T]
        return from_columns(path, columns, rate, options)
    channels = width if array.dtype.kind == "c" else options.channels_among(path, width)
    recording = Recording.from_parts(str(path), array, rate, channels)
    if offset is not None and array.flags.c_contiguous:
        recording.source = Mapped(path, offset)
    return options.with_channel(recording)
