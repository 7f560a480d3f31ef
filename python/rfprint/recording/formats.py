# SPDX-License-Identifier: GPL-3.0-or-later
"""Choosing a reader by a file's name, and taking what the name itself tells."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rfprint.errors import InputError
from rfprint.recording import arrays, columns, headed, sigmf
from rfprint.recording.samples import (
    Capture,
    Mapped,
    Options,
    Recording,
    SampleType,
    log,
    whole_samples,
)

RAW_FORMATS = {"cf32": "cf32_le", "cf64": "cf64_le", "ci16": "ci16_le", "ci8": "ci8", "cu8": "cu8"}
RAW_FORMATS |= {"f32": "rf32_le"}
_EXTENSIONS = {name: name for name in RAW_FORMATS} | {
    extension: format
    for format, extensions in {
        "cf32": "cfile fc32 c64 complex",
        "cf64": "fc64",
        "ci16": "sc16 cs16 c16 complex32s",
        "ci8": "sc8 cs8 c8 complex16s",
        "cu8": "complex16u",
    }.items()
    for extension in extensions.split()
}
_CONTAINERS = {"npy": arrays.open_npy, "wav": headed.open_wav, "mat": arrays.open_mat}
# A folder's text files and archives are more often notes than samples.
_NAMED_ONLY = {"npz": arrays.open_npy} | dict.fromkeys(arrays.TEXT_EXTENSIONS, columns.open_text)
_GQRX = r"gqrx_\d{8}_\d{6}_(?P<frequency>\d+)_(?P<rate>\d+)_fc\.raw$"  # always cf32
_AMOUNT = r"\d+(?:[._]\d+)?[kMG]?"
_NAMES = (
    _GQRX,
    rf"-(?P<frequency>{_AMOUNT})Hz-(?P<rate>{_AMOUNT})Sps",  # Universal Radio Hacker
    r"_(?P<frequency>[\d.]+M)_(?P<rate>[\d.]+k)\.c[usf]\d+$",  # rtl_433
    r"_(?P<frequency>\d+[kM]?)Hz(?:_.*)?\.(?i:wav)$",  # SDR#, SDR++ and HDSDR
)
_PORTAPACK = (r"sample_rate=(?P<rate>\d+)", r"center_frequency=(?P<frequency>\d+)")
_PORTAPACK_BYTES = 4096  # its side file has two short lines
LOWEST_RATE, HIGHEST_RATE = 1e3, 100e9  # below is a slip of the unit, and above is no oscilloscope
SAME_RATE = 1e-6  # the share by which a rate typed to seven digits may be off
# For telling doubles from singles. The lower half of a double is random, so as a single it is over
# 2 ** 50 three times in ten, and seldom repeats; that of a widened single takes only eight values.
_PROBED_WORDS, _WILD_EXPONENT, _WILD_SHARE, _MANY_VALUES = 1024, 127 + 50, 0.1, 64
_said: set[tuple[object, ...]] = set()  # so that a thousand files of one kind get one line


def is_recording(path: Path) -> bool:
    """Whether a file in a folder is one to read. A SigMF pair counts once."""
    name = path.name.lower()
    known = (
        name.endswith((sigmf.META, *sigmf.ARCHIVES))
        or (path.suffix[1:].lower() in _EXTENSIONS | _CONTAINERS and not _has_metadata(path))
        or bool(re.search(_GQRX, name))
        or (path.suffix != ".hdr" and path.is_file() and bool(headed.meta_headers(path)))
    )
    return known and not name.startswith(".") and path.is_file() and not _is_for_viewers(path)


def recordings_among(files: list[Path], format: str | None = None) -> list[Path]:
    """Of a folder's files. Text and unknown names are taken only where there is nothing surer."""
    files = [one for one in files if not _is_for_viewers(one)]
    named = [one for one in files if one.suffix[1:].lower() in _NAMED_ONLY]
    others = [one for one in files if format and one.suffix[1:].lower() not in _NAMED_ONLY]
    named = [one for one in named if one.stem.lower() != "readme"]
    return list(filter(is_recording, files)) or others or named


def _is_for_viewers(path: Path) -> bool:
    is_half = path.suffix in (sigmf.META, sigmf.DATA)
    return is_half and sigmf.is_companion(path.with_suffix(sigmf.META))


def _has_metadata(path: Path) -> bool:
    return sigmf.added_metadata(path) is not None


@dataclass(frozen=True)
class Opener(Options):
    """`open_recording`, with the same options for every file."""

    verbosity: int = 0  # at 1 it logs what it inferred, and at 2 what it read in any case

    def __call__(self, path: str | Path) -> Recording:
        recording = _open(Path(path), self)
        recording.name, recording.path = str(path), Path(path)
        checked(recording)
        inferred = (recording.sample_rate, *recording.notes)
        if self.verbosity > 1 or (self.verbosity and recording.notes and inferred not in _said):
            log.warning("%s: %s", path, recording.summary())
            _said.add(inferred)
        return recording

    def reads_all_to_open(self, path: Path) -> bool:
        slow: tuple[str, ...] = (".mat", ".sigmf.gz", ".sigmf.xz")
        slow += () if self.format else tuple(f".{extension}" for extension in _NAMED_ONLY)
        return path.name.lower().endswith(slow) and path.is_file()


def open_recording(
    path: str | Path,
    rate: float | None = None,
    format: str | None = None,
    channel: int | None = None,
    channels: int | None = None,
    columns: str | None = None,
) -> Recording:
    """Opens a file in any format that the commands read, and raises `InputError` if it cannot.

    Args:
        path: the file; for a SigMF pair, either of the two, or their name without the ending.
        rate: the sample rate in Hz. It replaces any other than SigMF's or a File Meta Sink's.
        format: the type of raw samples, one of `RAW_FORMATS`.
        channel: which of several to read, from 0.
        channels: how many are interleaved.
        columns: a role for each column of a table, such as "time,i,q".

    An option that contradicts the file's own description is refused.
    """
    return Opener(rate, format, channel, channels, columns)(path)


def checked(recording: Recording) -> Recording:
    if not recording.sample_rate:
        raise InputError(f"{recording.name} does not give its sample rate; add --rate HZ")
    if not LOWEST_RATE <= recording.sample_rate <= HIGHEST_RATE:
        raise InputError(
            f"{recording.name}: a sample rate of {recording.sample_rate:g} Hz cannot be right; "
            "give it with --rate HZ"
        )
    return recording


def _told(path: Path) -> tuple[dict[str, float], str]:
    """The rate and frequency that a program put in the name or in a side file, and in which."""
    text, patterns, where = path.name, _NAMES, "its name"
    if path.suffix.lower() in (".c16", ".c8"):
        for side in filter(Path.is_file, map(path.with_suffix, (".TXT", ".txt"))):
            with side.open(errors="replace") as file:
                text, patterns, where = file.read(_PORTAPACK_BYTES), _PORTAPACK, side.name  # type: ignore[assignment]
    found = [match.groupdict() for one in patterns if (match := re.search(one, text))]
    return {
        key: round(
            float(value.rstrip("kMG").replace("_", ".")) * columns.PREFIXES.get(value[-1], 1)
        )
        for one in found
        for key, value in one.items()
    }, where


def _open_raw(path: Path, options: Options) -> Recording:
    format = options.format or _EXTENSIONS.get(path.suffix[1:].lower())
    format = format or ("cf32" if re.search(_GQRX, path.name) else None)
    if format not in RAW_FORMATS:
        raise InputError(
            f"{path}: its name does not tell the sample format; add --format "
            f"{'|'.join(RAW_FORMATS)}"
        )
    kind = SampleType.named(RAW_FORMATS[format], max(options.channels or 1, 1))
    captures = [Capture(0, whole_samples(str(path), path.stat().st_size, kind))]
    return options.with_channel(Recording(str(path), 0, kind, captures, Mapped(path)))


def _open_described(path: Path, options: Options) -> Recording | None:
    """The formats whose own rate is beyond doubt."""
    name = path.name.lower()
    if name.endswith(sigmf.ARCHIVES):
        return options.with_channel(sigmf.open_archive(path))
    has_metadata = _has_metadata(path) or (
        name.endswith(sigmf.DATA) and sigmf.beside(path, sigmf.META).exists()
    )
    if (
        has_metadata
        or name.endswith(sigmf.META)
        or (name.endswith(sigmf.DATA) and not options.format)
    ):
        return options.with_channel(sigmf.open_pair(path))
    return headed.open_meta(path, options) if headed.meta_headers(path) else None


def _check_precision(recording: Recording) -> None:
    """Read as singles, the lower halves of doubles are wild, and true singles are not."""
    kind, run = recording.sample_type, recording.captures[0]
    if kind.part.str not in ("<f4", "<f8") or run.length < _PROBED_WORDS:
        return
    words = np.frombuffer(recording.source(run.offset, 4 * _PROBED_WORDS), "<u4")
    exponents = (words >> 23 & 255).reshape(-1, 2)
    lower, upper = (exponents > _WILD_EXPONENT).mean(axis=0)
    if kind.part.itemsize == 4:
        other = "64" if lower > _WILD_SHARE and not upper else None
    else:
        other = "32" if not lower and len(set(words[::2].tolist())) > _MANY_VALUES else None
    if other:
        log.warning(
            "%s looks like %s-bit floats, but is read as %s; check its format",
            *(recording.name, other, kind.part.name),
        )


def _open(path: Path, options: Options) -> Recording:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name the recordings in it")
    if not path.exists() and sigmf.beside(path, sigmf.META).exists():
        path = sigmf.beside(path, sigmf.META)
    if not path.is_file():
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    rate, extension = options.rate, path.suffix[1:].lower()
    if (recording := _open_described(path, options)) is not None:
        if rate and recording.sample_rate and abs(recording.sample_rate / rate - 1) > SAME_RATE:
            raise InputError(
                f"{path} says that it has {recording.sample_rate:g} samples a second, not "
                f"{rate:g}; leave out --rate, or correct the file"
            )
    else:
        reader = _CONTAINERS.get(extension) or (not options.format and _NAMED_ONLY.get(extension))
        recording = (reader or _open_raw)(path, options)
        told, where = _told(path)
        if rate or recording.sample_rate:
            told.pop("rate", None)
        if told:
            recording.sample_rate = told.get("rate", recording.sample_rate)
            recording.captures = [
                replace(recording.captures[0], frequency_hz=told.get("frequency", 0))
            ]
            recording.notes.append(f"the {' and '.join(told)} from {where}")
    kind = replace(recording.sample_type, channels=1)
    if options.format and kind != SampleType.named(RAW_FORMATS.get(options.format, options.format)):
        raise InputError(
            f"{path} says that it holds {'complex ' * kind.is_complex}{kind.part.name}, not "
            f"{options.format}; leave out --format, or correct the file"
        )
    if isinstance(recording.source, Mapped) and extension not in _CONTAINERS:
        _check_precision(recording)
    recording.sample_rate = rate or recording.sample_rate
    return recording
