# SPDX-License-Identifier: GPL-3.0-or-later
"""Running the receiver over a recording."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rfprint import _core
from rfprint.errors import InputError
from rfprint.recording import Recording
from rfprint.tags.rate import likely_rate

Read = dict[str, Any]
Progress = Callable[[int], None]
LEAD_S, TAIL_S = 2.0, 0.3  # around a piece: to hear the last Query, and the end of the last reply
RATE_DOUBT = 1.25  # a delimiter gives the rate no more surely than this factor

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
    # Empty slots and collisions are part of any inventory, so rarer causes count for more.
    routine = {"no reply": 0.1, "collision": 0.5, "recording ends": 0.01}
    reason = max(failures, key=lambda name: failures[name] * routine.get(name, 1))
    return f"{reason}: {ADVICE.get(reason, 'see the trace')}"


def events_in(lines: bytes) -> list[dict[str, Any]]:
    return json.loads(b"[" + lines[:-1].replace(b"\n", b",") + b"]")


class Decoding:
    """One pass over a recording. After it, `failures` counts what went wrong, by reason. With
    `samples`, only the reply windows that start in that range are given."""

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
        return bool(self.commands or self.epcs)

    def json_lines(self, all: bool = False) -> Iterator[bytes]:
        yield from self._run(_core.TraceReceiver, all)
        if all and not self.has_gen2 and self._samples.start == 0:
            for reason in self.failures:
                yield (
                    json.dumps({"type": "failure", "reason": reason, "time_s": 0}).encode() + b"\n"
                )

    def events(self, all: bool = False) -> Iterator[dict[str, Any]]:
        """What `decode --json` prints."""
        for lines in self.json_lines(all):
            yield from events_in(lines)

    def reads(self, all: bool = False) -> Iterator[Read]:
        """Each EPC reply, or each exchange, with every PDU key and its samples."""
        for reads in self._run(_core.ReadReceiver, all):
            yield from reads

    def _run(self, receiver_type: Any, all: bool) -> Iterator[Any]:
        try:
            receiver = receiver_type(self.recording.sample_rate, self._magnitude, all)
        except ValueError as error:
            raise InputError(f"{self.recording.name}: {error}") from error
        rate, start, stop = self.recording.sample_rate, self._samples.start, self._samples.stop
        receiver.origin = max(start - round(LEAD_S * rate), 0)
        receiver.kept = start, stop if stop < len(self.recording) else 1 << 62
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
