# SPDX-License-Identifier: GPL-3.0-or-later
"""Running the receiver over a recording."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rfprint import _core
from rfprint.errors import InputError
from rfprint.recording import Recording
from rfprint.tags.rate import likely_rate
from rfprint.tags.records import Event
from rfprint.tags.records import Read as Read

Progress = Callable[[int], None]
LEAD_S, TAIL_S = 2.0, 0.3  # around a piece: to hear the last Query, and the end of the last reply
RATE_DOUBT = 1.25  # a delimiter gives the rate no more surely than this factor
NO_END = 1 << 62  # past any sample: the last window may start after the last of them
# What a failure counts for, beside 1. Empty slots are most of any inventory, collisions are a good
# part, and every recording ends, so these say little of why nothing was read.
ROUTINE = {"no reply": 0.1, "collision": 0.5, "recording ends": 0.01}

ADVICE = {
    "no carrier": "the carrier is off when the tag should answer",
    "no Gen2 commands": (
        "there is a carrier, but no Gen2 command on it; check the sample rate and format"
    ),
    "clipping": "the receiver is clipping; lower its gain or the transmit power",
    "no reply": "no tag answers; move it closer or raise the transmit power",
    "too weak": "a tag answers too weakly to read; move it closer or raise the receive gain",
    "collision": "tags answer at once; present one at a time or raise Q",
    "late ACK": "the ACK comes later than T2 allows; lower the reader's latency",
    "bad CRC": "the EPC is too noisy to read; move the tag",
    "interrupted by the reader": (
        "the reader transmits while the tag is still answering; check its link timing"
    ),
    "recording ends": "the recording ends before a reply does",
    "sample rate too low": "Gen2 needs at least 150 kS/s, and 2.3 times the BLF",
}


def why_no_epc(failures: Mapping[str, int]) -> str:
    """The failure that best explains why nothing was read, with what would help."""
    if not failures:
        return "the reader never acknowledges a tag"
    reason = max(failures, key=lambda name: failures[name] * ROUTINE.get(name, 1))
    return f"{reason}: {ADVICE.get(reason, 'see the trace')}"


def events_in(lines: bytes) -> list[Event]:
    """From the JSON lines that `Decoding.json_lines` and `batch.decode` give."""
    return json.loads(b"[" + lines[:-1].replace(b"\n", b",") + b"]")


class Decoding:
    """The Gen2 traffic in a recording, decoded as it is asked for, in flat memory.

    Args:
        recording: from `rfprint.open_recording` or `Recording.from_array`.
        magnitude: demodulate the envelope, as the paper does, and not the IQ plane.
        progress: is called with the number of samples in each chunk, once that is decoded.
        samples: give only the exchanges whose reply windows start in this range of the
            recording's samples. Times still count from the recording's first sample.

    Each of `events`, `reads` and `json_lines` makes a pass of its own, and raises `InputError` if
    the sample rate is beyond the receiver. When a pass has ended, `commands` and `epcs` count what
    it heard, and `failures` counts what went wrong, by reason. With `samples`, those counts take in
    up to `LEAD_S` seconds before the range and `TAIL_S` after it.
    """

    def __init__(
        self,
        recording: Recording,
        magnitude: bool = False,
        progress: Progress | None = None,
        samples: range | None = None,
    ) -> None:
        self._samples = range(len(recording)) if samples is None else samples
        self.recording, self._magnitude, self._progress = recording, magnitude, progress
        self.commands = self.epcs = self._queries = self._rn16s = self._acks = 0
        self.failures: dict[str, int] = {}

    @property
    def has_gen2(self) -> bool:
        """Whether the last pass heard a command or an EPC."""
        return bool(self.commands or self.epcs)

    def json_lines(self, all: bool = False) -> Iterator[bytes]:
        """`events` as the text that `decode --json` prints: any number of whole lines at a time."""
        yield from self._run(_core.TraceReceiver, all)
        if all and not self.has_gen2 and self._samples.start == 0:
            for reason in self.failures:
                yield (
                    json.dumps({"type": "failure", "reason": reason, "time_s": 0}).encode() + b"\n"
                )

    def events(self, all: bool = False) -> Iterator[Event]:
        """Each EPC reply, or with `all` each command, reply and failure, as plain values. Each
        reader's come in order of time."""
        for lines in self.json_lines(all):
            yield from events_in(lines)

    def reads(self, all: bool = False) -> Iterator[Read]:
        """Each EPC reply, or with `all` each command and whatever followed it, with the samples
        and the decisions as NumPy arrays."""
        for reads in self._run(_core.ReadReceiver, all):
            yield from reads

    def _run(self, receiver_type: Any, all: bool) -> Iterator[Any]:
        try:
            receiver = receiver_type(self.recording.sample_rate, self._magnitude, all)
        except ValueError as error:
            raise InputError(f"{self.recording.name}: {error}") from error
        rate, start, stop = self.recording.sample_rate, self._samples.start, self._samples.stop
        receiver.origin = max(start - round(LEAD_S * rate), 0)
        receiver.kept = start, stop if stop < len(self.recording) else NO_END
        part = self.recording.part(receiver.origin, stop + round(TAIL_S * rate))
        for capture in part.captures:
            if capture.follows_gap:
                yield receiver.flush()
            receiver.set_frequency(capture.frequency_hz)
            for chunk in part.chunks(capture):
                yield receiver.push(chunk)
                if self._progress:
                    self._progress(len(chunk))
        yield receiver.flush()
        self.commands, self.epcs, self.failures = (
            receiver.commands,
            receiver.epcs,
            receiver.failures,
        )
        self._queries, self._rn16s, self._acks = receiver.handshakes
        if self.recording.sample_rate < _core.LOWEST_SAMPLE_RATE and not self.has_gen2:
            self.failures = {"sample rate too low": 1}
        elif not self.has_gen2:
            self.failures = {"no Gen2 commands" if receiver.heard_carrier else "no carrier": 1}

    def why_no_epc(self) -> str:
        """After a pass that read no EPC: the likeliest cause, and what would help."""
        given = self.recording.sample_rate
        # Only the first piece of a long recording pays for the search.
        if not self._queries and self._samples.start == 0:
            likely = likely_rate(self.recording)
            if likely and not 1 / RATE_DOUBT < likely / given < RATE_DOUBT:
                return (
                    f"the sample rate seems wrong: the commands would fit about {likely / 1e6:.3g} "
                    f"MS/s, not {given / 1e6:g}"
                )
        if self._rn16s and not self._acks:
            return "tags answer, but the reader never acknowledges one: it sends no ACK"
        if "no carrier" in self.failures and not self.has_gen2:
            return "no Gen2 signal found, and no carrier; check the frequency, rate and format"
        return ("" if self.has_gen2 else "no Gen2 signal found: ") + why_no_epc(self.failures)
