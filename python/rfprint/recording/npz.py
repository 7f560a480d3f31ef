# SPDX-License-Identifier: GPL-3.0-or-later
"""Writing an .npz file with one array of samples that is too large to hold."""

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import numpy as np

CHECKED_BYTES = 1 << 18  # read back at a time, which stays in the cache


class NpzWriter:
    """The samples go straight to their place in `file`, which is new and has a name. The headers
    before them give their length, so room is left for those, and they are written last."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._entry = file, zipfile.ZipInfo(f"{name}.npy")
        self._entry.header_offset = self._entry.CRC = self.samples = 0
        self._array_start = len(self._entry.FileHeader(zip64=True))
        file.seek(self._array_start + len(_array_header((0,))))

    def extend(self, samples: memoryview) -> None:
        """They are complex64."""
        self._file.write(samples)
        self.samples += len(samples)

    def finish(self, shape: tuple[int, ...], others: Iterable[tuple[str, np.ndarray]]) -> None:
        """Gives the samples their shape, and adds arrays by name."""
        file, entry, end = self._file, self._entry, self._file.tell()
        file.seek(self._array_start)
        file.write(_array_header(shape))
        file.flush()
        with Path(file.name).open("rb", buffering=0) as written:
            written.seek(self._array_start)
            while chunk := written.read(CHECKED_BYTES):
                entry.CRC = crc32(chunk, entry.CRC)
        entry.file_size = entry.compress_size = end - self._array_start
        file.seek(0)
        file.write(entry.FileHeader(zip64=True))
        file.seek(end)
        with zipfile.ZipFile(file, "w") as bundle:
            bundle.filelist.append(entry)
            for name, array in others:
                with bundle.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def _array_header(shape: tuple[int, ...]) -> bytes:
    """NumPy pads it to 128 bytes for any shape of one or two dimensions."""
    fields = {"descr": np.dtype(np.complex64).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), fields)
    return header.getvalue()
