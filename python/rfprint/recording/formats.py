"""Choosing a reader by a file's name."""

from dataclasses import dataclass
from pathlib import Path

from rfprint.errors import InputError
from rfprint.recording import arrays, sigmf
from rfprint.recording.samples import Capture, Mapped, Recording, SampleType, whole_samples

RAW_FORMATS = {"cf32": "cf32_le", "ci16": "ci16_le", "ci8": "ci8", "cu8": "cu8", "f32": "rf32_le"}
_EXTENSIONS = {name: name for name in RAW_FORMATS} | {
    "cfile": "cf32",
    "fc32": "cf32",
    "c64": "cf32",
    "sc16": "ci16",
    "cs16": "ci16",
    "cs8": "ci8",
    "sc8": "ci8",
}
_CONTAINERS = {"npy": arrays.open_npy, "wav": arrays.open_wav, "mat": arrays.open_mat}
# A folder's text files and archives are more often notes than samples.
_NAMED_ONLY = {"npz": arrays.open_npy} | dict.fromkeys(arrays.TEXT_EXTENSIONS, arrays.open_text)
LOWEST_RATE, HIGHEST_RATE = 1e3, 100e9


def is_recording(path: Path) -> bool:
    """Whether a file in a folder is one to read. A SigMF pair counts once."""
    name = path.name.lower()
    known = (
        name.endswith((sigmf.META, *sigmf.ARCHIVES))
        or path.suffix[1:].lower() in _EXTENSIONS | _CONTAINERS
    )
    return known and not name.startswith(".") and path.is_file()


def open_recording(
    path: str | Path, rate: float | None = None, format: str | None = None, channel: int = 0
) -> Recording:
    """`rate` and `format` are for files that do not say; SigMF's own always hold."""
    recording = _open(Path(path), rate, format)
    recording.name, recording.channel = str(path), channel
    return checked(recording)


@dataclass(frozen=True)
class Opener:
    """`open_recording`, with the same options for every file."""

    rate: float | None = None
    format: str | None = None
    channel: int = 0

    def __call__(self, path: str | Path) -> Recording:
        return open_recording(path, self.rate, self.format, self.channel)

    def reads_all_to_open(self, path: Path) -> bool:
        slow: tuple[str, ...] = (".mat", ".sigmf.gz", ".sigmf.xz")
        slow += () if self.format else tuple(f".{extension}" for extension in _NAMED_ONLY)
        return path.name.lower().endswith(slow) and path.is_file()


def checked(recording: Recording) -> Recording:
    path, channel = recording.name, recording.channel
    if not recording.sample_rate:
        raise InputError(f"{path} does not give its sample rate; add --rate HZ")
    if not LOWEST_RATE <= recording.sample_rate <= HIGHEST_RATE:
        raise InputError(f"{path}: a sample rate of {recording.sample_rate:g} Hz cannot be right")
    if not 0 <= channel < recording.sample_type.channels:
        raise InputError(
            f"{path} has no channel {channel}; it has {recording.sample_type.channels}"
        )
    return recording


def _open(path: Path, rate: float | None, format: str | None) -> Recording:
    name, extension = path.name.lower(), path.suffix[1:].lower()
    if path.is_dir():
        raise InputError(f"{path} is a folder; name the recordings in it")
    is_stem = not path.exists() and sigmf.beside(path, sigmf.META).exists()
    if not path.is_file() and not is_stem:
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    lone_data = name.endswith(sigmf.DATA) and format and not sigmf.beside(path, sigmf.META).exists()
    if (is_stem or name.endswith((sigmf.META, sigmf.DATA, *sigmf.ARCHIVES))) and not lone_data:
        recording = (
            sigmf.open_archive(path) if name.endswith(sigmf.ARCHIVES) else sigmf.open_pair(path)
        )
        recording.sample_rate = recording.sample_rate or rate or 0
        return recording
    if opener := _CONTAINERS.get(extension) or (not format and _NAMED_ONLY.get(extension)):
        recording = opener(path)
        recording.sample_rate = rate or recording.sample_rate
        return recording
    format = format or _EXTENSIONS.get(extension)
    if format not in RAW_FORMATS:
        raise InputError(
            f"{path}: its name does not tell the sample format; add --format "
            f"{'|'.join(RAW_FORMATS)}"
        )
    kind = SampleType.named(RAW_FORMATS[format])
    captures = [Capture(0, whole_samples(str(path), path.stat().st_size, kind))]
    return Recording(str(path), rate or 0, kind, captures, Mapped(path))
