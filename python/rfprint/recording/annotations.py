# SPDX-License-Identifier: GPL-3.0-or-later
"""Writing SigMF annotations where viewers find them, and keeping whatever else is there.

inspectrum and IQEngine open NAME.sigmf-meta with NAME.sigmf-data and no other name, know few sample
types, and skip no headers. So a file that is not SigMF gets such a pair beside it, its companion.
"""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from json.encoder import encode_basestring_ascii as quoted
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from rfprint.errors import InputError
from rfprint.files import LARGEST_JSON_BYTES, replacing
from rfprint.recording import sigmf
from rfprint.recording.samples import Mapped, Recording, SampleType

SEAL = "rfprint:seal"
_FIELDS = (
    "core:sample_start",
    "core:sample_count",
    "core:freq_lower_edge",
    "core:freq_upper_edge",
    "core:label",
    "core:comment",
)
_KEYS = {*_FIELDS, "core:generator", SEAL}
_LINE = "  {" + "".join(f'"{key}":%s,' for key in (*_FIELDS, "core:generator")) + f'"{SEAL}":%s}}'
_VIEWED_TYPES = {
    SampleType.named(name): name for name in ("cf32_le", "ci16_le", "ci8", "cu8", "rf32_le")
}


class Annotation(NamedTuple):
    start: int  # in samples from the file's first
    length: int  # in samples
    lower_hz: int  # at RF where the tuning is known, or else from the centre; as is the next
    upper_hz: int
    label: str
    comment: str


def metadata_path(recording: Recording) -> Path:
    """Where the annotations would go. Raises `InputError` if they cannot go there."""
    if not (recording.path and (path := recording.metadata or _companion_of(recording.path))):
        raise InputError(f"{recording.name} is not a file, so it cannot be annotated")
    target = path.resolve()
    if not all(os.access(one, os.W_OK) for one in (target.parent, target) if one.exists()):
        raise InputError(f"cannot annotate {recording.name}: {path} or its folder is read-only")
    return path


def _companion_of(path: Path) -> Path:
    meta_path, data_path = (path.with_name(path.name + end) for end in (sigmf.META, sigmf.DATA))
    for one in (meta_path, data_path):
        if os.path.lexists(one) and not sigmf.is_companion(meta_path):
            raise InputError(f"cannot annotate {path}: {one.name} is in the way; move it")
    return meta_path


def write_annotations(recording: Recording, annotations: Iterable[Annotation]) -> Path:
    """They replace those that were written here before, except any that the user has changed.
    Gives the path of the metadata."""
    path = metadata_path(recording)
    meta = sigmf.read_metadata(path) if path.exists() else {"global": {}}
    earlier = meta.pop("annotations", None) or []
    if not isinstance(earlier, list) or not all(isinstance(one, dict) for one in earlier):
        raise InputError(f"{path}: annotations must be a list of objects")
    if not recording.metadata:
        _describe_companion(recording, meta)
    _declare_extension(path, meta["global"])
    meta.setdefault("captures", [])
    is_shared = recording.metadata and recording.sample_type.channels > 1
    generator = f"rfprint, channel {recording.channel}" if is_shared else "rfprint"
    first = int(float(meta["global"].get("core:offset") or 0))  # SigMF's indices count from it
    lines = _merged(earlier, annotations, generator, first)
    # The annotations go last, so that opening the recording need not parse them.
    head = json.dumps(meta, indent=1).removesuffix("\n}")
    text = f'{head},\n "annotations": [\n'.encode(), ",\n".join(lines).encode(), b"\n ]\n}\n"
    if sum(map(len, text)) > LARGEST_JSON_BYTES:
        raise InputError(f"{path} would grow past {LARGEST_JSON_BYTES >> 20} MB; annotate less")
    with replacing(path.resolve()) as file:
        if path.exists():
            shutil.copymode(path, file.name)
        file.writelines(text)
    _provide_samples(recording, sigmf.beside(path, sigmf.DATA))
    return path


def _seal(*fields: Any) -> int:
    return crc32(ascii(fields).encode())


def _merged(
    earlier: list[dict[str, Any]], annotations: Iterable[Annotation], generator: str, first: int
) -> list[str]:
    """A line for each, in the order of their starts, as SigMF asks."""
    lines, edited = [], set()
    for one in earlier:
        if one.get("core:generator") == generator and isinstance(seal := one.get(SEAL), int):
            if one.keys() == _KEYS and seal == _seal(*map(one.get, _FIELDS)):
                continue
            edited.add(seal)
        start = one.get("core:sample_start")
        lines.append((start if isinstance(start, int | float) else 0, f"  {json.dumps(one)}"))
    generator = quoted(generator)
    for start, length, lower_hz, upper_hz, label, comment in annotations:
        box = first + start, length, lower_hz, upper_hz
        if (seal := _seal(*box, label, comment)) not in edited:
            lines.append((box[0], _LINE % (*box, quoted(label), quoted(comment), generator, seal)))
    return [line for _, line in sorted(lines, key=itemgetter(0))]


def _declare_extension(path: Path, header: dict[str, Any]) -> None:
    declared = header["core:extensions"] = header.get("core:extensions") or []
    if not isinstance(declared, list):
        raise InputError(f"{path}: core:extensions must be a list")
    ours = [one for one in declared if isinstance(one, dict) and one.get("name") == "rfprint"]
    if not ours:
        declared.append(sigmf.EXTENSION)
    elif ours[0].get("version") == "1.0.0":  # which had no seals
        ours[0]["version"] = sigmf.EXTENSION["version"]


def _plain_file(recording: Recording) -> Path | None:
    """The file that holds these samples and nothing else, if there is one."""
    source, size = recording.source, recording.sample_type.frame_bytes
    if not isinstance(source, Mapped) or source.base:
        return None
    return source.path if source.path.stat().st_size // size == len(recording) else None


def _can_be_linked(recording: Recording) -> bool:
    return recording.sample_type in _VIEWED_TYPES and _plain_file(recording) is not None


def _describe_companion(recording: Recording, meta: dict[str, Any]) -> None:
    """What the file itself decides is renewed, and what the user has added stays."""
    datatype = _VIEWED_TYPES[recording.sample_type] if _can_be_linked(recording) else "cf32_le"
    description = f"The samples of {Path(recording.name).name}, for viewers"
    header = sigmf.new_header(datatype, recording.sample_rate, description, **recording.labels)
    renewed = {key: header[key] for key in ("core:datatype", "core:sample_rate")}
    meta["global"] = header | meta["global"] | renewed | {sigmf.COMPANION: True}
    earlier = meta.get("captures") if isinstance(meta.get("captures"), list) else []
    by_start = {one.get("core:sample_start"): one for one in earlier or [] if isinstance(one, dict)}
    start = lost = 0
    for capture in recording.captures:
        entry = by_start.setdefault(start, {"core:sample_start": start})
        if capture.frequency_hz:
            entry["core:frequency"] = capture.frequency_hz
        # How many samples a gap lost is not kept, and any number marks it as one.
        if lost := lost + capture.follows_gap:
            entry["core:global_index"] = start + lost
        start += capture.length
    meta["captures"] = list(by_start.values())


def _provide_samples(recording: Recording, data_path: Path) -> None:
    source = _plain_file(recording)
    if recording.metadata:
        # The user's own metadata names another file. A symbolic link follows it if it is replaced.
        if source and not os.path.lexists(data_path):
            with suppress(OSError):
                data_path.symlink_to(source.name)
    elif not (source and _can_be_linked(recording)):
        with replacing(data_path) as file:
            for chunk in recording.chunks():
                file.write(chunk.astype("<c8", order="C", copy=False).data)
    elif not (data_path.exists() and data_path.samefile(source)):
        _link(source, data_path)


def _link(source: Path, path: Path) -> None:
    """A hard link is a plain file to any program. Some file systems have neither kind."""
    path.unlink(missing_ok=True)
    if not source.is_symlink():  # or the samples are kept elsewhere, and may be someone else's
        with suppress(OSError):
            return os.link(source, path)
    with suppress(OSError):
        return path.symlink_to(source.name)
    with replacing(path) as file, source.open("rb") as samples:
        shutil.copyfileobj(samples, file)
