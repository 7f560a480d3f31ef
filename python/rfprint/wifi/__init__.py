# SPDX-License-Identifier: GPL-3.0-or-later
"""Recognising Wi-Fi devices by their channel state information (CSI) and clock skew."""

from rfprint.wifi.dataset import SenderEvidence, read_device, read_devices
from rfprint.wifi.identify import Identifier, identify
from rfprint.wifi.model import METHODS, WifiModel, train
from rfprint.wifi.nexmon import Nexmon
from rfprint.wifi.skew import Skew, skews_in

__all__ = [
    "METHODS",
    "Identifier",
    "Nexmon",
    "SenderEvidence",
    "Skew",
    "WifiModel",
    "identify",
    "read_device",
    "read_devices",
    "skews_in",
    "train",
]
