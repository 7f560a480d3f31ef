# SPDX-License-Identifier: GPL-3.0-or-later
"""Samples behind a header that a library reads: WAV, and GNU Radio's File Meta Sink."""

import io
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from rfprint.errors import InputError
from rfprint.files import reading
from rfprint.recording.samples import Capture, Mapped, Options, Recording, SampleType, whole_samples

_WAV_PARTS = {"PCM_U8": "u1", "PCM_16": "i2", "PCM_24": "V3", "PCM_32": "i4"}
_WAV_PARTS |= {"FLOAT": "f4", "DOUBLE": "f8"}
_META_PARTS = {"bytes": "i1", "short": "i2", "int": "i4", "float": "f4", "double": "f8"}
_META = re.compile(rb"[\x07\x09]\x07\x02.*rx_rate", re.S)  # a serialised dictionary with this key
# PMT takes minutes over a damaged length, so it is given only values of the expected types.
_META_FIELDS = re.compile(
    rb"(?:[\x07\x09]\x07\x02\0(?:(?:\x04strt|\x05bytes)\x0b.{8}|\x04cplx[\0\x01]"
    rb"|\x07rx_rate\x04.{8}|(?:\x04type|\x04size|\x07version)\x03.{4}"
    rb"|\x07rx_time\x0c\0\0\0\x02\x0b.{8}\x04.{8})){8}\x06",
    re.S,
)
LONGEST_TRAILER = 128  # an ID3 tag, which is no chunk
LONGEST_META_HEADER = 1 << 20  # its extras are a few stream tags, of tens of bytes each
PEEKED_BYTES = 160  # hold the fixed part of a header, which has 149
ON_TIME_SAMPLES, ON_TIME_S = 2, 1e-6  # a header's time is rounded, by whichever is more


def open_wav(path: Path, options: Options) -> Recording:
    import soundfile

    with reading(path, "a WAV file"), path.open("rb") as file, soundfile.SoundFile(file) as sound:
        if sound.subtype not in _WAV_PARTS or sound.format not in ("WAV", "WAVEX", "RF64"):
            raise ValueError(f"it holds {sound.format} {sound.subtype}, and not plain samples")
        sound.seek(0)
        start, endian = file.tell(), "BIG" if sound.endian == "BIG" else "LITTLE"
        part = np.dtype(_WAV_PARTS[sound.subtype]).newbyteorder(endian[0])
        frame, room = part.itemsize * sound.channels, path.stat().st_size - start
        size = sound.frames * frame
        file.seek(start + size + size % 2)
        after = file.read(8)
    # A program that was stopped leaves the length at 0, and past 4 GB the length wraps round.
    is_chunk = re.match(rb"[\w ]{4}", after) and int.from_bytes(after[4:], "little") <= room - size
    is_understated = room - size > LONGEST_TRAILER and not is_chunk
    channels = options.channels_among(path, sound.channels)
    kind = SampleType(part, channels < sound.channels, channels)
    captures = [Capture(0, whole_samples(str(path), room if is_understated else size, kind))]
    recording = Recording(
        str(path), sound.samplerate, kind, captures, mapped := Mapped(path, start)
    )

    def widened(offset: int, count: int) -> memoryview:
        packed = io.BytesIO(mapped(offset // 4 * 3, count // 4 * 3))
        settings = {"format": "RAW", "subtype": "PCM_24", "endian": endian, "samplerate": 1}
        return soundfile.read(packed, dtype="float32", channels=1, **settings)[0].data

    if sound.subtype == "PCM_24":  # which NumPy has no type for
        recording.sample_type, recording.source = replace(kind, part=np.dtype("f4")), widened
    if is_understated:
        recording.notes.append(f"its header counts only {sound.frames:,}, and all are read")
    return options.with_channel(recording)


def meta_headers(path: Path) -> Path | None:
    """The file that has a File Meta Sink's headers for these samples, if they are such."""
    for one in (path.with_name(f"{path.name}.hdr"), path):
        if one.is_file():
            with one.open("rb") as file:
                if _META.match(file.read(PEEKED_BYTES)):
                    return one
    return None


def open_meta(path: Path, options: Options) -> Recording:
    import pmt
    from gnuradio.blocks import parse_file_metadata as parser

    headers, size = meta_headers(path) or path, path.stat().st_size
    captures: list[Capture] = []
    forms, at, frequency_hz, due_s = set(), 0, 0.0, 0.0
    with reading(headers, "a File Meta Sink's headers"), headers.open("rb") as file:
        while len(fixed := file.read(parser.HEADER_LENGTH)) == parser.HEADER_LENGTH:
            if not _META_FIELDS.fullmatch(fixed):
                raise ValueError("one is damaged")
            try:
                info = parser.parse_header(pmt.deserialize_str(fixed))
            except SystemExit as error:
                raise ValueError("one lacks a field") from error
            if not 0 <= info["extra_len"] <= LONGEST_META_HEADER:
                raise ValueError("one has an impossible length")
            if tuned := re.search(rb"\x07rx_freq(\x04.{8})", file.read(info["extra_len"]), re.S):
                frequency_hz = pmt.to_double(pmt.deserialize_str(tuned[1]))
            kind = SampleType(np.dtype(_META_PARTS[info["type"]]), info["cplx"])
            kind, rate = replace(kind, channels=info["size"] // kind.frame_bytes), info["rx_rate"]
            at = file.tell() if headers == path else at
            # The last header's length is filled in only when the flowgraph stops.
            is_last = not info["nbytes"] and not _META.match(
                os.pread(file.fileno(), PEEKED_BYTES, file.tell())
            )
            count = max(size - at, 0) if is_last else min(info["nbytes"], max(size - at, 0))
            if length := count // kind.frame_bytes:
                late = abs(info["rx_time"] - due_s) > max(ON_TIME_SAMPLES / rate, ON_TIME_S)
                captures.append(Capture(at, length, frequency_hz, bool(captures) and late))
                forms.add((kind, rate))
                due_s = info["rx_time"] + length / rate
            at += count
            if headers == path:
                file.seek(at)
    if len(forms) != 1:
        raise InputError(f"{path} {'changes its rate or type' if forms else 'holds no samples'}")
    kind, rate = forms.pop()
    return options.with_channel(Recording(str(path), rate, kind, captures, Mapped(path)))
