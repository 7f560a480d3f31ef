# SPDX-License-Identifier: GPL-3.0-or-later
"""A recording's Gen2 traffic as SigMF annotations."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import TypedDict

from rfprint.errors import InputError
from rfprint.recording import Recording
from rfprint.recording.annotations import Annotation, metadata_path, write_annotations
from rfprint.tags.decode import Decoding, Progress
from rfprint.tags.outcome import details_of, failure_of, label_of, reply_s, window_s
from rfprint.tags.records import Read

# Viewers go through all of them for each frame. These are 50 MB, and five minutes at 40 kHz.
MOST_ANNOTATIONS = 200_000
# Each draws the whole recording at one frequency: the last that a capture gives, or the first.
VIEWERS = {"inspectrum": -1, "iqengine": 0}
# Half a box's height. RTcal is up to three Taris and a pulse half of one, so a command's spectrum
# has its first null near this many times 1 / RTcal.
COMMAND_LOBE = 6
# Times the BLF: past the third harmonic, or the fifth. Three heights keep a round's labels apart.
REPLY_LOBE, EPC_LOBE = 4, 6
REACH = 0.9  # of the way from a carrier to the band's edge, so that the label above a box shows
SLOWEST_BLF_HZ = 40e3  # stands in for the link until a Query is heard


class Annotated(TypedDict):
    """What `annotate` did."""

    metadata: str | None  # the .sigmf-meta file to open; None if there was nothing to write
    annotations: int  # how many commands, replies and failures
    stopped_s: float | None  # where the limit on their number was reached; None if it was not
    widened: bool  # the recording retunes, and boxes were made taller so that viewers show them


def annotate(
    recording: Recording,
    magnitude: bool = False,
    between_s: tuple[float, float] | None = None,
    viewer: str | None = None,
    progress: Progress | None = None,
) -> Annotated:
    """Writes an annotation for each command, reply and failure, up to `MOST_ANNOTATIONS`.

    Those from an earlier call are replaced, and the user's own are kept. A file that is not SigMF
    is left as it is, and gets a SigMF pair beside it. Raises `InputError` if it is read-only.

    Args:
        recording: from `rfprint.open_recording`.
        magnitude: demodulate the envelope, as the paper does.
        between_s: annotate only from the first of these times to the second, in seconds.
        viewer: "inspectrum" or "iqengine", for a recording that retunes: put each box just where
            that viewer draws the signal, and not at its true frequency.
        progress: is called with the number of samples in each chunk, once that is decoded.
    """
    if viewer not in (None, *VIEWERS):
        raise InputError(f"the viewer must be {' or '.join(VIEWERS)}, not {viewer!r}")
    metadata_path(recording)  # to refuse before the work
    boxes = _Boxes(recording, viewer)
    decoding = Decoding(recording, magnitude, progress, recording.samples_between(between_s))
    every = (one for read in decoding.reads(all=True) for one in boxes.of(read))
    kept, left_out = list(islice(every, MOST_ANNOTATIONS)), next(every, None)
    if not left_out and not decoding.has_gen2:
        kept = []
    return {
        "metadata": str(write_annotations(recording, kept)) if kept else None,
        "annotations": len(kept),
        "stopped_s": left_out.start / recording.sample_rate if left_out else None,
        "widened": bool(kept) and any(low < high for low, high in boxes.centres_hz),
    }


class _Boxes:
    def __init__(self, recording: Recording, viewer: str | None) -> None:
        self._rate = recording.sample_rate
        self._ends = list(accumulate(capture.length for capture in recording.captures))
        tunings = [capture.frequency_hz for capture in recording.captures]
        known = list(filter(None, tunings)) or [0.0]
        drawn = [known[at] for name, at in VIEWERS.items() if viewer in (None, name)]
        # Unless one viewer is named, a box takes in the true frequency and both viewers' ideas.
        held = (drawn if viewer or not tuned else [tuned, *drawn] for tuned in tunings)
        self.centres_hz = [(min(centres), max(centres)) for centres in held]

    def of(self, read: Read) -> Iterator[Annotation]:
        offset_hz = read["channel_offset_hz"]
        command_s = read["command_start_s"], read["command_end_s"]
        if name := read["command"]:
            lobe_hz, bits = COMMAND_LOBE / read["rtcal_s"], read["command_bits"] + ord("0")
            yield self._box(*command_s, offset_hz, lobe_hz, name, bits.tobytes().decode())
        if (reason := failure_of(read)) or read["type"] != "none":
            failed_s = window_s(read) if read["command_crc_ok"] else command_s
            span_s = failed_s if reason else reply_s(read)
            lobe = EPC_LOBE if read["command"] == "ACK" else REPLY_LOBE
            lobe_hz = lobe * (read["link_blf_hz"] or read["blf_hz"] or SLOWEST_BLF_HZ)
            yield self._box(*span_s, offset_hz, lobe_hz, label_of(read), details_of(read))

    def _box(
        self, start_s: float, end_s: float, offset_hz: float, lobe_hz: float, *texts: str
    ) -> Annotation:
        rate, total = self._rate, self._ends[-1]
        start = min(max(round(start_s * rate), 0), total - 1)
        length = max(min(round(end_s * rate), total) - start, 1)  # IQEngine fails on a length of 0
        low_hz, high_hz = self.centres_hz[bisect_right(self._ends, start)]
        lower_hz = round(low_hz + offset_hz - min(lobe_hz, REACH * (rate / 2 + offset_hz)))
        upper_hz = round(high_hz + offset_hz + min(lobe_hz, REACH * (rate / 2 - offset_hz)))
        return Annotation(start, length, lower_hz, upper_hz, *texts)
