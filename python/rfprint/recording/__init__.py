# SPDX-License-Identifier: GPL-3.0-or-later
"""Recordings of samples, in any of the formats that people bring."""

from rfprint.recording.formats import (
    RAW_FORMATS,
    Opener,
    is_recording,
    open_recording,
    recordings_among,
)
from rfprint.recording.samples import Recording

__all__ = [
    "RAW_FORMATS",
    "Opener",
    "Recording",
    "is_recording",
    "open_recording",
    "recordings_among",
]
