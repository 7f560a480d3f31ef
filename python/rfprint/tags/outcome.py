# SPDX-License-Identifier: GPL-3.0-or-later
"""What came of a read, and when, in words for a picture or a viewer."""

import math

from rfprint.tags.decode import ADVICE
from rfprint.tags.records import Read

# From Gen2: the nominal wait before a reply, and the longest for the next command.
T1_CYCLES, LONGEST_T2_CYCLES = 10, 20
_PREAMBLE_BITS, _PILOT_BITS = (6, 10), 12  # in FM0 and in Miller; and what a pilot adds
_USUAL_BITS = {"Query": 16, "QueryRep": 16, "QueryAdjust": 16, "Req_RN": 32}
_USUAL_BITS |= {"ACK": 128}  # with a 96-bit EPC

_CUT_SHORT = ("interrupted by the reader", "no carrier", "recording ends")

_DECODED = (
    "The tag switches between two states, which make two clusters in the IQ plane. The further the "
    "decisions stand out of the noise, the surer they are."
)
_REPAIRED = (
    "The likeliest bits failed the CRC. Overruling the weakest decisions, which are ringed, gave "
    "bits that pass it."
)
_DAMAGED = (
    "The command's own CRC is bad, and tags ignore such a command. Look for a pulse that is "
    "missing, shallow or out of place; with none, the reader sent the CRC wrong."
)
_SIGNS = {
    "no carrier": "The envelope falls before a reply could end, and a tag has no other power.",
    "clipping": "The carrier sits on the receiver's rail, which flattens the tag's small signal.",
    "no reply": "Where a reply is due there is only noise, and one cluster in the IQ plane.",
    "too weak": "Something answers, too near the noise to be sure of an RN16, which has no CRC.",
    "collision": "One tag makes two clusters in the IQ plane, two make four, and more a cloud.",
    "late ACK": "The tag stopped waiting before the ACK came, so it does not answer.",
    "bad CRC": (
        "A tag answers, but no likely reading passes the CRC. Look for decisions inside the noise, "
        "or for a break in the signal; with neither, the bits were sent wrong."
    ),
    "interrupted by the reader": (
        "A command lands on this reply, or this ACK on the RN16 before it, so that neither side "
        "hears the other."
    ),
    "recording ends": "The samples stop before the reply does.",
    "sample rate too low": "There are too few samples in each chip to follow the tag.",
}
_BY_POWER = ("no reply", "too weak", "collision", "bad CRC")


def failure_of(read: Read) -> str:
    """The reason that `decode --all` gives, or nothing. Tags ignore a command whose own CRC is
    bad, so that explains the silence after it."""
    is_ignored = not read["command_crc_ok"] and not len(read["bits"])
    return "bad CRC" if is_ignored else read["reason"]


def window_s(read: Read) -> tuple[float, float]:
    """When the window of samples starts and ends."""
    first, rate = read["start_offset"], read["sample_rate"]
    return first / rate, (first + len(read["iq"])) / rate


def reply_s(read: Read) -> tuple[float, float]:
    """When a decoded reply starts and ends, from its pilot to its dummy bit."""
    end_s = (read["start_offset"] + float(read["chip_starts"][-1])) / read["sample_rate"]
    # FM0's last chip bears on no bit, so the decoder stops before it.
    return read["time_s"], end_s + (read["cycles_per_bit"] == 1) / (2 * read["blf_hz"])


def label_of(read: Read) -> str:
    """Such as "RN16 201F" or "collision"."""
    if reason := failure_of(read):
        return reason if read["command_crc_ok"] else f"{reason} in {read['command']}"
    if read["type"] == "epc":
        return f"EPC {read['epc']}"
    if read["type"] == "rn16":
        return f"RN16 {read['rn16']}"
    if "error_code" in read:
        return f"error {read['error_code']}"
    return f"data {read['data']}" if "data" in read else f"handle {read['handle']}"


def details_of(read: Read) -> str:
    """The measures of a decoded reply, or what little is known of a failed one."""
    facts = [f"after {read['command']}"] if read["command"] and read["command_crc_ok"] else []
    if "snr_db" in read:
        code = "FM0" if read["cycles_per_bit"] == 1 else f"Miller-{read['cycles_per_bit']}"
        facts += [f"{code} at {read['blf_hz'] / 1e3:.2f} kHz", f"Eb/N0 {read['snr_db']:.1f} dB"]
    if read["repaired"]:
        facts.append("repaired")
    if "parted" in read:
        facts.append(f"parted into {read['parted']}")
    return ", ".join(facts)


def due_s(read: Read) -> tuple[float, float]:
    """When a reply would start and end on the nominal clock. Where its length cannot be told, that
    is the whole window."""
    start_s, end_s = window_s(read)
    if blf_hz := read["link_blf_hz"]:
        start_s = read["command_end_s"] + max(read["rtcal_s"], T1_CYCLES / blf_hz)
        if bits := _USUAL_BITS.get(read["command"]):
            bits += _PREAMBLE_BITS[read["miller"] > 1] + _PILOT_BITS * read["pilot"] + 1
            end_s = start_s + bits * read["miller"] / blf_hz
    closed_s = window_s(read)[1]
    if read["reason"] == "bad CRC" and read["closed_by"] == "command":
        end_s = closed_s  # it may be longer than usual, and the reader waited for it
    elif read["reason"] not in _CUT_SHORT and closed_s > start_s:
        end_s = min(end_s, closed_s)
    return start_s, max(start_s, end_s)


def explanation_of(read: Read) -> str:
    """What a picture of it shows, and what would help."""
    if not (reason := failure_of(read)):
        return _REPAIRED if read["repaired"] else _DECODED
    if not read["command_crc_ok"]:
        return _DAMAGED
    sentences = [_SIGNS[reason]]
    if "parted" in read:
        sentences.append("Here the IQ plane told the tags apart.")
    if reason in _BY_POWER and min(read["quiet_power"], read["on_axis_power"]) > 0:
        over_db = 10 * math.log10(read["on_axis_power"] / read["quiet_power"])
        sentences.append(f"The tag's band holds {over_db:+.1f} dB against the noise before it.")
    if remedy := ADVICE[reason].partition("; ")[2]:
        sentences.append(f"If this is common, {remedy}.")
    return " ".join(sentences)
