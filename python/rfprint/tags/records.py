# SPDX-License-Identifier: GPL-3.0-or-later
"""What the receiver gives: events, which are plain values, and reads, which hold the samples.

Times are in seconds from the recording's first sample, and hex text is in capitals. The keys come
from the C++ core, and tests/test_records.py holds these to them.
"""

from typing import Literal, TypedDict

import numpy as np


class _Payload(TypedDict, total=False):
    epc: str  # hex, in an EPC reply; as are the next three
    pc: str
    xpc: str  # only if the tag sent it
    crc: str
    rn16: str  # hex: a 16-bit reply, or in an ACK's event the number that it sends back
    tid: str  # hex, where Selects alone have read it
    handle: str  # hex, in a reply to an access command; as are the next two
    data: str
    error_code: str
    asked: str  # the answer to a question on one bit of memory
    probed: str  # the EPC of the tag that a silicon probe is questioning
    parted: str  # the RN16s recovered from a collision, with a space between them


class _Quality(TypedDict, total=False):
    """Only for a reply that was decoded."""

    snr_db: float  # Eb/N0
    band_snr_db: float  # the same against the noise in the tag's band, which may not be white
    paper_snr_db: float  # Eq. 5 of Wu et al.
    rssi_db: float  # power of half the difference of the tag's two states; 0 dB is full scale
    phase_rad: float  # of that difference, at the reply's start


class _EventDetails(_Payload, _Quality, total=False):
    name: str  # of a command, such as "Query"; or "unknown"
    bits: str  # 0s and 1s, of a command or of a reply to an access command
    crc_ok: bool  # of a command; true too for one that has no CRC
    link_blf_hz: float  # the backscatter link frequency that a Query asks for
    pilot: bool  # whether a Query asks for the long preamble
    q: int  # a Query opens 2 ** q slots
    miller: int  # subcarrier cycles per bit, asked for or sent; 1 is FM0
    reason: str  # for a failure: one of the keys of `decode.ADVICE`
    after: str  # the command before a failure, or before a reply other than an EPC
    blf_hz: float  # the tag's own clock, averaged over the reply
    repaired: bool  # the CRC chose these bits over the likeliest ones
    center_frequency: int  # Hz, of the reply's carrier, if the recording gives its tuning
    reader: int  # tells readers apart; this and the next are left out while both are 0
    channel_offset_hz: int  # of the carrier from the recording's centre


# The command whose own CRC is bad. The key is a keyword, so it cannot stand in a class.
_DamagedCommand = TypedDict("_DamagedCommand", {"in": str}, total=False)


class Event(_EventDetails, _DamagedCommand):
    """One line of `decode --json`. Only `type` and `time_s` are in every event."""

    type: Literal["command", "rn16", "epc", "reply", "failure"]
    time_s: float  # its start; for a failure, the end of the command before it


class _Traits(TypedDict, total=False):
    """Added to a decoded reply by `evidence.with_traits`, or by the features block."""

    clock_ppm: float  # the tag's clock against the BLF that the Query asked for
    drift_ppm: float  # of that clock, from the reply's start to its end
    delay_us: float  # beyond the nominal T1, as the tag's own clock counts it
    asymmetry_ns: float  # by how much the active state outlasts the idle one
    rise_sharpness: float  # 1 for an ideal step, as is the next
    fall_sharpness: float
    rise_overshoot: float  # as a share of the step, as is the next; negative while it settles
    fall_overshoot: float
    jitter_ns2: float  # variance of the edges' slow wander about a steady clock


class _Live(TypedDict, total=False):
    """Only in a flowgraph's PDUs."""

    host_time_s: float  # the monotonic clock when the window was cut
    newest_sample_s: float  # how far the stream had then come


class Read(_Payload, _Quality, _Traits, _Live):
    """One exchange: a command, the window of samples after it, and what was found there."""

    command: str  # its name; empty for the window before the first command
    command_bits: np.ndarray  # uint8, each 0 or 1
    command_crc_ok: bool  # true too for a command that has no CRC; PDUs lack this key
    command_start_s: float
    command_end_s: float
    command_edge: np.ndarray  # float32: the magnitude of the samples just before the window
    rtcal_s: float  # the length of a 0 and a 1 in the reader's code
    link_blf_hz: float  # as the last Query asked, like the next two; 0 before the first Query
    miller: int  # subcarrier cycles per bit; 1 is FM0
    pilot: bool  # the long preamble

    iq: np.ndarray  # complex64: the window, shifted to its carrier if that is off the centre
    sample_rate: float  # Hz, of `iq`; off the centre it may be a fraction of the recording's
    start_offset: int  # `iq` starts at start_offset / sample_rate seconds
    closed_by: str  # "command", "carrier off", "timeout" or "end of stream"
    clipped: bool  # the carrier sits on the receiver's rail
    center_frequency: float  # Hz, of the carrier; 0 if the recording does not give its tuning
    reader: int  # tells apart readers that are on the air at once
    channel_offset_hz: float  # of the carrier from the recording's centre; 0 if it is close

    baseband: np.ndarray  # float32, as long as `iq`: the tag's signal, in units of the carrier
    carrier_level: float  # the carrier's amplitude; 1 is full scale
    carrier_offset_hz: float  # how fast the carrier turns in `iq`
    axis_rad: float  # of the line through the tag's two states, at the first sample
    on_axis_power: float  # along that line, in the tag's band, over the carrier's power
    off_axis_power: float  # likewise, across it; 0 for real samples
    quiet_power: float  # likewise, before a reply can start

    type: Literal["rn16", "epc", "reply", "failure", "none"]  # "none" if no reply was due
    reason: str  # empty, except for a failure
    time_s: float  # the reply's start; without one, the command's end
    bits: np.ndarray  # uint8, without preamble and dummy bit; empty unless it was decoded
    repaired: bool  # the CRC chose these bits over the likeliest ones
    contested: bool  # another tag answered in the same slot
    blf_hz: float  # the tag's own clock, averaged over the reply
    cycles_per_bit: int  # the code that it was sent in; 1 is FM0
    amplitude: float  # chip 1 lies at +amplitude in `baseband`, and chip 0 at -amplitude
    chips: np.ndarray  # uint8: the state in each half cycle of the subcarrier
    chip_starts: np.ndarray  # float32 positions in `iq`; one more than there are chips
