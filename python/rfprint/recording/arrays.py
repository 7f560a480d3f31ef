"""Samples saved by NumPy, MATLAB and audio tools, and as text."""

import re
import warnings
from pathlib import Path

import numpy as np

from rfprint.errors import InputError
from rfprint.files import check_unpacked_size
from rfprint.recording.samples import Capture, Mapped, Recording, SampleType, whole_samples

LARGEST_LOADED_BYTES = 2 << 30  # for the formats that cannot be read in pieces
TEXT_EXTENSIONS = ("txt", "csv", "tsv")
RATE_NAMES = {"fs", "rate", "samp_rate", "sample_rate", "samplerate", "sampling_rate"}


def named_arrays(path: Path) -> dict[str, np.ndarray]:
    """Those in an .npz file, or the one in an .npy file."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {path.stem: loaded}
        with loaded:
            check_unpacked_size(loaded.zip, LARGEST_LOADED_BYTES)
            return {name: np.asarray(loaded[name]) for name in loaded}
    except PermissionError:
        raise
    except Exception as error:  # NumPy, zipfile and zlib each have their own kinds
        raise InputError(f"{path} is not a whole NumPy array of numbers: {error}") from error


def open_npy(path: Path) -> Recording:
    arrays = named_arrays(path)
    if len(arrays) == 1:
        return _from_array(path, arrays.popitem()[1], 0)
    return _only_signal(path, arrays)


def open_text(path: Path) -> Recording:
    """A sample on each line, or I and Q, below any title or header."""
    _check_size(path)
    text = path.read_text(encoding="utf-8-sig", errors="replace").replace('"', "")
    text = text.replace("\N{MINUS SIGN}", "-")
    first = re.search(r"^[ \t]*[-+]?\.?\d[-+\d.eE,; \t]*$", text, re.M)
    if not first:
        raise InputError(f"{path} has no line that holds only numbers")
    body = text[first.start() :]
    has_zero_comma = "," in body and "." not in body and re.search(r"(^|\s)-?0,\d\d", body)
    if ";" in body or "\t" in body or has_zero_comma:
        body = body.replace(",", ".")
    try:
        array = np.loadtxt(re.sub("[,;]", " ", body).splitlines(), ndmin=2)
    except ValueError as error:
        raise InputError(f"{path} must hold a sample, or I and Q, on each line: {error}") from error
    if array.shape[1] == 2 and (np.diff(array[:, 0]) > 0).all():  # an oscilloscope's time column
        return _from_array(path, array[:, 1], (len(array) - 1) / np.ptp(array[:, 0]))
    if re.search(r"(?im)^\W*(q|imag\w*)\W+(i|real)\W*\Z", text[: first.start()]):
        array = array[:, ::-1]
    return _from_array(path, array, 0)


def open_wav(path: Path) -> Recording:
    from scipy.io import wavfile

    with path.open("rb") as file:
        header = file.read(4096)
    at = header.find(b"fmt ")
    # SciPy cannot map samples of three bytes, or a file shorter than its header says.
    mappable = (
        header[at + 22 : at + 24] != b"\x18\0" and path.stat().st_size > LARGEST_LOADED_BYTES >> 6
    )
    if not mappable:
        _check_size(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about chunks that hold no samples
            rate, array = wavfile.read(path, mmap=mappable)
    except Exception as error:  # SciPy raises many kinds on damaged files
        raise InputError(f"{path} is not a whole WAV file: {error}") from error
    return _from_array(path, array, rate)


def open_mat(path: Path) -> Recording:
    from scipy.io import loadmat

    _check_size(path)
    try:
        variables = loadmat(path)
    except NotImplementedError as error:
        raise InputError(f"{path} is a MATLAB 7.3 file; save it again with -v7") from error
    except Exception as error:  # SciPy raises many kinds on damaged files
        raise InputError(f"{path} is not a whole MATLAB file: {error}") from error
    return _only_signal(path, variables)


def _only_signal(path: Path, variables: dict[str, np.ndarray]) -> Recording:
    numeric = {
        name: value
        for name, value in variables.items()
        if isinstance(value, np.ndarray) and value.dtype.kind in "iufc"
    }
    rates = [
        abs(v.item()) for name, v in numeric.items() if name.lower() in RATE_NAMES and v.size == 1
    ]
    signals = {name: value for name, value in numeric.items() if value.size > 16}
    if sorted(name.lower() for name in signals) == ["i", "q"]:
        parts = [signals[name].ravel() for name in sorted(signals, key=str.lower)]
        signals = {"iq": np.column_stack(parts)} if len(parts[0]) == len(parts[1]) else signals
    if len(signals) != 1:
        raise InputError(
            f"{path} must hold one array of samples; it has {', '.join(signals) or 'none'}"
        )
    return _from_array(path, signals.popitem()[1], rates[0] if rates else 0)


def _check_size(path: Path) -> None:
    if path.stat().st_size > LARGEST_LOADED_BYTES:
        raise InputError(f"{path} is over 2 GB, which this format must fit in; convert it to SigMF")


def _from_array(path: Path, array: np.ndarray, rate: float) -> Recording:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "iufc":
        raise InputError(f"{path} does not hold an array of numbers")
    offset = getattr(array, "offset", None)
    array = np.atleast_1d(array.squeeze())
    if array.ndim == 2 and array.shape[0] == 2:
        array = array.T
    pairs = array.shape[1:] == (2,) and array.dtype.kind != "c"
    if array.ndim != 1 and not pairs:
        raise InputError(
            f"{path} holds an array of shape {array.shape}; one signal, or I and Q, is needed"
        )
    kind = SampleType(array.real.dtype, pairs or array.dtype.kind == "c")
    captures = [Capture(0, whole_samples(str(path), array.nbytes, kind))]
    if offset is not None and array.flags.c_contiguous:
        return Recording(str(path), rate, kind, captures, Mapped(path, offset))
    size = kind.frame_bytes
    return Recording(
        str(path),
        rate,
        kind,
        captures,
        lambda at, count: np.ascontiguousarray(array[at // size : (at + count) // size]).data,
    )
