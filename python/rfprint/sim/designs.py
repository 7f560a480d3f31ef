# SPDX-License-Identifier: GPL-3.0-or-later
"""Designs of chip, and the three kinds of clone. Every design is made up: no commercial chip has
been measured. The first divider is like that of an open one, wisp/rfid-verilog."""

from typing import Any

_USUAL = {
    "oscillator_hz": 1.92e6,
    "divider_rounding": 0.5,
    "t1_follows_blf": True,
    "user": "",
    "epc_bits": 128,
}
_STRICT = {"fewest_rtcals": 1.08, "most_rtcals": 3.08}
# By type, how each differs from the usual.
_CHANGES: list[dict[str, Any]] = [
    {},
    {"divider_rounding": 0.25},  # and in nothing else
    {"t1_follows_blf": False},
    {"divider_rounding": 0.25, "user": "0000" * 32, "epc_bits": 480, **_STRICT},
    {"user": "0000" * 2, "miller_delay_us": 6.0},
    {"divider_rounding": 0.25, "t1_follows_blf": False, "slowest_blf_hz": 37e3},
    {"user": "0000" * 8, "epc_bits": 96, "shortest_tari_s": 8e-6},
    {"oscillator_hz": 1.6e6},
    # These were left out while the silicon check was developed.
    {"divider_rounding": 0.75},
    {"oscillator_hz": 2.56e6, "divider_rounding": 0.375},
    {"miller_delay_us": 53.0},
    {"oscillator_hz": 0.0},  # trimmed, so that it follows TRcal with no steps
    {"oscillator_hz": 1.28e6, "t1_follows_blf": False, **_STRICT},
]
DESIGNS, HELD_OUT = len(_CHANGES), range(8, len(_CHANGES))
CLONES = ("ordinary", "rewritable", "replay")


def design(type: int) -> dict[str, Any]:
    return _USUAL | _CHANGES[type % DESIGNS]
