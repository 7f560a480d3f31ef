# SPDX-License-Identifier: GPL-3.0-or-later
"""Where and how long a reader may transmit. docs/bench.md has the sources; it is not legal
advice."""

import random
from typing import Any

from rfprint.errors import InputError

REGIONS = ("fcc", "etsi", "etsi-upper", "china", "shielded")

# The channels, the longest dwell and the pause between dwells. FCC allows a channel 0.4 s in any
# 20 s, so its 50 dwells and pauses must together take longer than that.
_PLANS = {
    "fcc": ([902.75e6 + 0.5e6 * k for k in range(50)], 0.39, 0.015),
    "etsi": ([865.7e6, 866.3e6, 866.9e6, 867.5e6], 4.0, 0.1),
    "etsi-upper": ([916.3e6, 917.5e6, 918.7e6], 4.0, 0.1),
    "china": ([920.625e6 + 0.25e6 * k for k in range(16)], 2.0, 0.015),
}
_POWERS = {
    "fcc": "1 W, and 4 W EIRP",
    "etsi": "2 W ERP",
    "etsi-upper": "4 W ERP",
    "china": "2 W ERP",
}


def limits_in_words(region: str, carrier_s: float) -> str:
    """What a region asks of someone who transmits for this long on one frequency."""
    if region == "shielded":
        return "no limit, where nothing radiates"
    channels, dwell_s, off_s = _PLANS[region]
    band = f"{len(channels)} channels from {channels[0] / 1e6:g} to {channels[-1] / 1e6:g} MHz"
    rule = f"then {1e3 * off_s:g} ms off" if region.startswith("etsi") else "then a hop"
    verdict = "; this file is too long" if carrier_s > dwell_s else ""
    return f"{band}, at most {_POWERS[region]}; {dwell_s:.1f} s, {rule}{verdict}"


def channel_plan(region: str | None, frequency_hz: float | None = None) -> dict[str, Any]:
    """The reader's settings for a region. ETSI and a shielded bench may stay on one frequency."""
    region = (region or "").lower()
    if region == "shielded":
        return {"channels_hz": [frequency_hz or 915e6], "dwell_s": 0.0, "off_s": 0.015}
    if region not in _PLANS:
        raise InputError(
            f"nothing is transmitted until a region is chosen: one of {', '.join(REGIONS)}"
        )
    channels, dwell_s, off_s = _PLANS[region]
    if frequency_hz:
        if not region.startswith("etsi"):
            raise InputError(f"the region {region} requires hopping, so no frequency can be fixed")
        if frequency_hz not in channels:
            raise InputError(
                f"the channels of {region} are {', '.join(f'{hz / 1e6:g}e6' for hz in channels)} Hz"
            )
        channels = [frequency_hz]
    return {
        "channels_hz": random.sample(channels, len(channels)),
        "dwell_s": dwell_s,
        "off_s": off_s,
    }
