# SPDX-License-Identifier: GPL-3.0-or-later
"""Choosing the replies that are worth a look, with all that a picture of each needs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypedDict

import numpy as np

from rfprint.errors import InputError
from rfprint.recording import Recording
from rfprint.tags import outcome
from rfprint.tags.decode import ADVICE, ROUTINE, Decoding, Progress
from rfprint.tags.records import Read

KINDS = ("failure", "repaired", "parted", "epc", "rn16", "reply", *ADVICE)
USUAL_COUNT = 8  # a few seconds' drawing, and room for each kind that one recording tends to hold
MOST_PICKED = 200  # a minute's drawing, and a page of 90 MB
NEAR_S = 0.25  # how far from a given time a reply is looked for; the longest lasts 0.15 s
LONGEST_WAIT_S = 0.05  # an RN16 longer before its ACK would leave no room for the rest
MARGIN = 0.06  # of the exchange's length, on each side, to show what came before and after
OVERVIEW_SAMPLES = 1 << 20  # of a recording that holds no Gen2: half a second at 2 MS/s
# Where the filter for an off-centre envelope ends, in units of 1 / RTcal: twice a command's main
# lobe. It never reaches the next of the FCC's channels.
ENVELOPE_BAND, CHANNEL_SPACING_HZ = 12, 500e3

Exchange = tuple[Read, Read | None]  # with the same reader's one before it


class Picked(TypedDict):
    """One reply, failure or, where no Gen2 was found, recording. Times count from its start."""

    recording: str  # the name
    kind: str  # the reason for a failure; or "repaired", "parted", "epc", "rn16" or "reply"
    failed: bool
    alike: int  # how many of that kind there were to choose from
    title: str
    explanation: str  # what to look for, and what would help
    read: Read | None  # None where no Gen2 was found
    span_s: tuple[float, float]  # of the reply, or of when it was due
    marks: list[
        tuple[float, float, str, str]
    ]  # start_s, end_s, "command", "reply" or "fault", text
    samples: np.ndarray  # complex64, around the exchange, with its carrier shifted to the centre
    samples_start_s: float
    sample_rate: float  # Hz, of `samples`
    is_real: bool  # the recording is a magnitude trace, with no phase


def kind_named(text: str) -> str:
    """One of `KINDS`, from any spelling of it, such as "bad-crc" or "interrupted"."""
    wanted = " ".join(text.lower().replace("-", " ").replace("_", " ").split())
    for kind in KINDS:
        if wanted in (kind.lower(), f"{kind}s", kind.removesuffix(" by the reader")):
            return kind
    raise InputError(f"no reply is of the kind {text!r}; choose among: {', '.join(KINDS)}")


def pick_replies(
    recordings: Recording | Iterable[Recording],
    kinds: Sequence[str] = (),
    at_s: Sequence[float] = (),
    between_s: tuple[float, float] | None = None,
    count: int = USUAL_COUNT,
    magnitude: bool = False,
    progress: Progress | None = None,
) -> list[Picked]:
    """Chooses replies for `rfprint.report.replies.save_replies` to draw.

    The first of each kind is taken before the second of any, so that a thousand empty slots do not
    hide one bad CRC. Failures have the first claim on `count`, and come first in the result.

    Args:
        recordings: one or several, from `rfprint.open_recording` or `Recording.from_array`.
        kinds: take only these, of `KINDS`: a type of event, a reason, "repaired" or "parted".
        at_s: take only the exchange nearest to each of these times, in seconds.
        between_s: look only from the first of these times to the second, in seconds.
        count: the most to take, up to `MOST_PICKED`.
        magnitude: demodulate the envelope, as the paper does.
        progress: is called with the number of samples in each chunk, once that is decoded.
    """
    if not 1 <= count <= MOST_PICKED:
        raise InputError(f"from 1 to {MOST_PICKED} replies can be drawn at once, not {count}")
    wanted = set(map(kind_named, [kinds] if isinstance(kinds, str) else kinds))
    by_kind: dict[str, list[Picked]] = defaultdict(list)
    seen: Counter[str] = Counter()
    for recording in [recordings] if isinstance(recordings, Recording) else recordings:
        decoding = Decoding(recording, magnitude, progress, recording.samples_between(between_s))
        found = _nearest(recording, magnitude, at_s, wanted) if at_s else _among(decoding, wanted)
        held = []
        for read, before in found:
            seen[kind := _kind(read)] += 1
            if seen[kind] <= count:
                held.append((read, before))
        if at_s or decoding.has_gen2:
            taken = [_picked(recording, *exchange) for exchange in held]
        else:  # the window that opens every recording is no exchange
            seen.subtract(_kind(read) for read, _ in held)
            taken = [_overview(decoding, between_s)]
            taken = [one for one in taken if not wanted or wanted & {"failure", one["kind"]}]
            seen.update(one["kind"] for one in taken)
        for one in taken:
            if len(by_kind[one["kind"]]) < count:
                by_kind[one["kind"]].append(one)
    for kind, alike in by_kind.items():
        for one in alike:
            one["alike"] = seen[kind]
    return _shared_out(by_kind, count)


def _shared_out(by_kind: dict[str, list[Picked]], count: int) -> list[Picked]:
    def interest(one: Picked) -> tuple[bool, float, int]:
        return not one["failed"], -ROUTINE.get(one["kind"], 1), KINDS.index(one["kind"])

    turns = [(turn, one) for alike in by_kind.values() for turn, one in enumerate(alike)]
    turns.sort(key=lambda pair: (pair[0] > 0, not pair[1]["failed"], pair[0], interest(pair[1])))
    return sorted((one for _, one in turns[:count]), key=interest)


def _kind(read: Read) -> str:
    if "parted" in read:
        return "parted"
    return outcome.failure_of(read) or ("repaired" if read["repaired"] else read["type"])


def _among(decoding: Decoding, wanted: set[str]) -> Iterator[Exchange]:
    latest: dict[int, Read] = {}
    for read in decoding.reads(all=True):
        before, latest[read["reader"]] = latest.get(read["reader"]), read
        reason = outcome.failure_of(read)
        if (reason or read["type"] != "none") and (
            not wanted or wanted & {_kind(read), reason, "failure" if reason else read["type"]}
        ):
            yield read, before


def _nearest(
    recording: Recording, magnitude: bool, at_s: Sequence[float], wanted: set[str]
) -> Iterator[Exchange]:
    taken = set()
    for time_s in at_s:

        def distance_s(exchange: Exchange, time_s: float = time_s) -> float:
            start_s, end_s = exchange[0]["command_start_s"], outcome.window_s(exchange[0])[1]
            return max(start_s - time_s, time_s - end_s)

        near = recording.samples_between((max(time_s - NEAR_S, 0), time_s + NEAR_S))
        exchanges = _among(Decoding(recording, magnitude, samples=near), wanted)
        if found := min(exchanges, key=distance_s, default=None):
            if (name := (found[0]["reader"], found[0]["start_offset"])) not in taken:
                yield found
            taken.add(name)


def _picked(recording: Recording, read: Read, before: Read | None) -> Picked:
    reason, start_s = outcome.failure_of(read), read["command_start_s"]
    span_s = outcome.due_s(read) if reason else outcome.reply_s(read)
    marks = _marks(read)
    is_answer = read["command"] == "ACK"
    if before and is_answer and start_s - before["command_end_s"] < LONGEST_WAIT_S:
        marks, start_s = _marks(before, is_context=True) + marks, before["command_start_s"]
        if reason == "late ACK" and len(before["bits"]):
            wait_s = outcome.reply_s(before)[1], read["command_start_s"]
            allowed_us = 1e6 * outcome.LONGEST_T2_CYCLES / before["blf_hz"]
            text = f"{1e6 * (wait_s[1] - wait_s[0]):.0f} µs; T2 allows {allowed_us:.0f}"
            marks.append((*wait_s, "fault", text))
    end_s, rate = max(span_s[1], read["command_end_s"]), recording.sample_rate
    margin_s = MARGIN * (end_s - start_s)
    near = recording.samples_between((max(start_s - margin_s, 0), end_s + margin_s + 1 / rate))
    samples = _finite(recording.part(near.start, near.stop).read())
    title = f"{outcome.label_of(read)} at {read['time_s']:.6f} s"
    facts = [outcome.details_of(read)]
    if offset_hz := read["channel_offset_hz"]:
        samples = _channel(samples, rate, offset_hz, read["rtcal_s"])
        facts.append(f"reader {read['reader']}, {offset_hz / 1e3:+.0f} kHz from the centre")
    return {
        "recording": recording.name,
        "kind": _kind(read),
        "failed": bool(reason),
        "alike": 1,
        "title": ", ".join(filter(None, [title, *facts])),
        "explanation": outcome.explanation_of(read),
        "read": read,
        "span_s": span_s,
        "marks": marks,
        "samples": samples,
        "samples_start_s": near.start / rate,
        "sample_rate": rate,
        "is_real": not recording.sample_type.is_complex,
    }


def _marks(read: Read, is_context: bool = False) -> list[tuple[float, float, str, str]]:
    marks = []
    if name := read["command"]:
        role, text = ("command", name) if read["command_crc_ok"] else ("fault", f"{name}: bad CRC")
        marks.append((read["command_start_s"], read["command_end_s"], role, text))
    if len(read["bits"]):
        marks.append((*outcome.reply_s(read), "reply", outcome.label_of(read).split()[0]))
    elif read["reason"] and read["command_crc_ok"]:
        start_s, end_s = outcome.due_s(read)
        end_s = min(end_s, max(outcome.window_s(read)[1], start_s)) if is_context else end_s
        text = read["reason"].removesuffix(" by the reader") if is_context else "a reply is due"
        marks.append((start_s, end_s, "fault", text))
    return marks


def _finite(samples: np.ndarray) -> np.ndarray:
    """As the receiver takes them."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(np.isfinite(np.abs(samples) ** 2), samples, 0)


def _channel(samples: np.ndarray, rate: float, offset_hz: float, rtcal_s: float) -> np.ndarray:
    """The receiver keeps only the reply window of a channel, and the picture needs the command."""
    turn = np.exp(-2j * np.pi * offset_hz / rate * np.arange(len(samples)))
    spectrum = np.fft.fft((samples - samples.mean()) * turn)  # the mean is the radio's DC spike
    edge_hz = min(ENVELOPE_BAND / rtcal_s if rtcal_s else math.inf, CHANNEL_SPACING_HZ)
    reach = np.minimum(np.abs(np.fft.fftfreq(len(samples), 1 / rate)) / edge_hz, 1)
    return np.fft.ifft(spectrum * np.cos(np.pi / 2 * reach) ** 2).astype(np.complex64)


def _overview(decoding: Decoding, between_s: tuple[float, float] | None) -> Picked:
    recording, (reason,) = decoding.recording, decoding.failures
    shown, rate = recording.samples_between(between_s)[:OVERVIEW_SAMPLES], recording.sample_rate
    why = decoding.why_no_epc().removeprefix(f"no Gen2 signal found: {reason}: ")
    return {
        "recording": recording.name,
        "kind": reason,
        "failed": True,
        "alike": 1,
        "title": reason,
        "explanation": f"{why[0].upper()}{why[1:]}. A reader's commands would show as short dips "
        "in a steady envelope.",
        "read": None,
        "span_s": (shown.start / rate, shown.stop / rate),
        "marks": [],
        "samples": _finite(recording.part(shown.start, shown.stop).read()),
        "samples_start_s": shown.start / rate,
        "sample_rate": rate,
        "is_real": not recording.sample_type.is_complex,
    }
