# SPDX-License-Identifier: GPL-3.0-or-later
"""Frame sizes and gains for families of radios. None has been tried on one.

The transmit gains aim at about +7 dBm with the reader's default amplitude, which leaves a tag at
25 cm with about -8 dBm. Chips need -16 to -25 dBm, and a fade can take 10 dB."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    driver: str  # the option that it goes with
    named_by: str  # the device argument that means this family
    rx_gain_db: float
    rx_gains_db: tuple[float, ...]  # for `doctor` to try
    tx_gain_db: float | None = None  # None: it cannot transmit while it receives
    tx_ceiling_db: float = 0.0
    # Small frames, since a whole one is waited for before any sample is seen.
    arguments: str = ""
    stream_arguments: str = ""


PRESETS = {
    "n210": Preset(
        "usrp",
        "type=usrp2",
        15,
        (0, 10, 20, 30),
        25,
        31.5,
        "recv_frame_size=256,send_frame_size=256",
    ),
    "b2xx": Preset(
        "usrp",
        "type=b200",
        25,
        (10, 25, 40, 55),
        85,
        89,
        "recv_frame_size=264,send_frame_size=264,num_recv_frames=512,num_send_frames=512",
    ),
    # Over Ethernet it refuses a device frame under 548 bytes, but takes one for a stream.
    "x3xx": Preset(
        "usrp",
        "type=x300",
        15,
        (0, 10, 20, 30),
        25,
        31.5,
        stream_arguments="recv_frame_size=272,spp=64",
    ),
    "lime": Preset("soapy", "driver=lime", 20, (5, 20, 35, 50), 52, 60),
    "bladerf": Preset("soapy", "driver=bladerf", 20, (5, 20, 35, 50), 63, 66),
    "pluto": Preset("soapy", "driver=plutosdr", 20, (5, 20, 35, 50), 87, 89),
    "rtlsdr": Preset("soapy", "driver=rtlsdr", 20, (0, 10, 20, 35)),
    "hackrf": Preset("soapy", "driver=hackrf", 32, (16, 32, 48, 64)),
}


def preset_named_by(driver: str, arguments: str) -> str | None:
    words = re.sub(r"\s", "", arguments).lower().split(",")
    return next(
        (name for name, one in PRESETS.items() if one.driver == driver and one.named_by in words),
        None,
    )
