# SPDX-License-Identifier: GPL-3.0-or-later
"""The TID: a chip's maker, model and serial number, locked when it is made."""

from typing import Any

import numpy as np

from rfprint.tags.decode import Read
from rfprint.verdict import FAIL, NOT_MADE, PASS

_MODEL_DIGITS = 8
# Past these, a chip with no extended header may keep settings, which can change.
_FIXED_DIGITS = 24
# Read's code, the TID bank, and word 0.
_READ_TID = np.array([*map(int, "11000010" + "10" + "00000000")])
# By the designer's number, and the model's. From the makers' data sheets, some at second hand.
_CHIPS: dict[int, tuple[str, dict[int, str]]] = {
    0x001: ("Impinj", {
        0x100: "Monza 4D", 0x105: "Monza 4QT", 0x10C: "Monza 4E", 0x130: "Monza 5",
        0x160: "Monza R6", 0x170: "Monza R6-P", 0x171: "Monza R6-A or R6-B", 0x190: "M750",
        0x191: "M730", 0x1A0: "M770", 0x1B0: "M830 or M850",
    }),
    0x003: ("Alien", {0x412: "Higgs-3", 0x414: "Higgs-4", 0x811: "Higgs-EC", 0x821: "Higgs-9"}),
    0x006: ("NXP", {
        0x003: "UCODE G2XM", 0x806: "UCODE G2iL", 0x810: "UCODE 7", 0x894: "UCODE 8",
        0x994: "UCODE 8m", 0x995: "UCODE 9", 0x915: "UCODE 9", 0xF92: "UCODE DNA",
    }),
    0x00B: ("EM", {
        **dict.fromkeys(range(0x040, 0x050), "EM4325"),
        **dict.fromkeys(range(0x0A0, 0x0A8), "EM4423"),
        **dict.fromkeys(range(0x110, 0x120), "EM4425"),
    }),
}  # fmt: skip


def is_shown(tid: str) -> bool:
    """A hidden TID reads as zeros, or not at all."""
    return len(tid) >= _MODEL_DIGITS and tid[:2] in ("E0", "E2")


def serial_end(tid: str) -> int | None:
    """How many of its digits it takes to name one chip, if they are all there."""
    end = None
    if tid.startswith("E0"):
        end = 16
    elif is_shown(tid) and len(tid) > _MODEL_DIGITS and int(tid[2], 16) & 8:
        # The extended header gives the serial's length: none, or 48 bits and 16 for each further.
        length = int(tid[_MODEL_DIGITS], 16) >> 1
        end = 20 + 4 * length if length else None
    return end if end and len(tid) >= end else None


def model_of(tid: str) -> str | None:
    return tid[:_MODEL_DIGITS] if is_shown(tid) and tid.startswith("E2") else None


def chip_name(tid: str) -> str | None:
    """The maker and model that it claims."""
    if model_of(tid) is None:
        return None
    designer, model = int(tid[2:5], 16) & 0x1FF, int(tid[5:_MODEL_DIGITS], 16)
    maker, models = _CHIPS.get(designer, (f"designer {designer:03X}", {}))
    return f"{maker} {models.get(model, f'model {model:03X}')}"


def check_tid(enrolled: str, read: str) -> str:
    if not (is_shown(enrolled) and is_shown(read)):
        return NOT_MADE
    end = serial_end(enrolled)
    shared = min(len(enrolled), len(read), end or _FIXED_DIGITS)
    if enrolled[:shared] != read[:shared]:
        # Untraceable can blank all but the model.
        blank = not all(one[_MODEL_DIGITS:shared].strip("0") for one in (enrolled, read))
        return NOT_MADE if blank and model_of(enrolled) == model_of(read) else FAIL
    return PASS if shared == end else NOT_MADE


class TidListener:
    """Finds TIDs in a reader's traffic: ACK, Req_RN with the same RN16, then a Read."""

    def __init__(self) -> None:
        self._epc = ""
        self._rn16: Any = None
        self._handle: Any = None

    def hear(self, read: Read) -> tuple[str, str] | None:
        """An EPC and its TID, when this read completes one."""
        command, bits = read.get("command"), read.get("command_bits", ())
        sound = read["type"] == "reply" and not read["repaired"]
        if read["type"] == "epc" and command == "ACK" and not read["repaired"]:
            self._epc, self._rn16, self._handle = read["epc"], bits[-16:], None
        elif sound and command == "Req_RN" and np.array_equal(bits[8:24], self._rn16):
            self._handle = read["handle"]
        elif sound and "data" in read and np.array_equal(bits[: len(_READ_TID)], _READ_TID):
            return (self._epc, read["data"]) if read["handle"] == self._handle else None
        return None
