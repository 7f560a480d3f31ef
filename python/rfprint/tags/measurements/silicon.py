# SPDX-License-Identifier: GPL-3.0-or-later
"""What a chip's design shows when it is probed, as lib/core/reader/silicon.cc does.

A chip counts TRcal with its own oscillator and divides that down, so the half cycle that it answers
with lies above or below the one asked for, in a sawtooth. The oscillator slides that sawtooth
along, with the temperature too. Its mean and its size stay, and are the design's. No formula is
assumed."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from rfprint.tags.decode import Read

VERSION = 1
Signature = dict[str, float]

SWEEPS = {"slow": 64, "fast": 28}  # the Queries in one round, at each divide ratio
T1_LINKS = ("miller", "rtcal")
EDGES = ("short_tari", "long_trcal", "high_ratio", "low_ratio")
BANK_ENDS = 10
_ENOUGH = 0.85  # of a sweep; with fewer, its mean is too unsure
_MOST_ANSWERS = 4096  # some thirty rounds
_ASTRAY = 0.12  # of the BLF asked for; three times what Gen2 allows there
_GARBLED = ("collision", "interrupted by the reader")
_FLAT = 0.3  # of the slope at which a chip with no steps would follow TRcal


@dataclass(frozen=True)
class _Point:
    asked_us: float  # half a cycle of the BLF
    own_us: float
    t1_excess_us: float
    nominal_t1_us: float

    @property
    def stretch_us(self) -> float:
        """What T1 would gain if the chip counted it in its own cycles."""
        return self.nominal_t1_us * (self.own_us / self.asked_us - 1)


def _purpose(read: Read) -> str:
    is_long_ratio = read["command_bits"][4]
    trcal_us = 1e6 * (64 / 3 if is_long_ratio else 8) / read["link_blf_hz"]
    rtcals = trcal_us / (1e6 * read["rtcal_s"])
    # Each limit lies between one of the probe's single links and its sweeps, where TRcal is 2.8
    # RTcal and at most 210 us.
    kinds = {
        "miller": read["miller"] > 1,
        "short_tari": read["rtcal_s"] < 24e-6,
        "long_trcal": trcal_us > 217,
        "high_ratio": rtcals > 3.02,
        "low_ratio": rtcals < 1.5,
        "rtcal": rtcals < 2.3,
        "fast": is_long_ratio,
    }
    return next((kind for kind, holds in kinds.items() if holds), "slow")


class Probing:
    """One tag's answers to any number of rounds, whole or in part."""

    def __init__(self) -> None:
        self._answered: dict[str, list[bool]] = defaultdict(list)
        self._points: dict[str, list[_Point]] = defaultdict(list)
        self._bits: dict[str, list[bool]] = defaultdict(list)
        self._count = self._garbled = 0

    def add(self, read: Read) -> None:
        """An exchange that has the key `probed`."""
        self._count += 1
        if self._count > _MOST_ANSWERS:
            return
        if asked := read.get("asked"):
            bank, _, address, *answer = asked.split()
            self._bits[f"{bank}_bit_{address}"].append(answer == ["exists"])
            return
        if not read["link_blf_hz"] or read["reason"] in ("no carrier", "recording ends"):
            return  # the fault was ours
        purpose = _purpose(read)
        self._answered[purpose].append(read["reason"] != "no reply")
        astray = read["type"] == "rn16" and abs(read["blf_hz"] / read["link_blf_hz"] - 1) > _ASTRAY
        self._garbled += purpose == "slow" and (astray or read["reason"] in _GARBLED)
        if read["type"] == "rn16":
            nominal_us = 1e6 * max(read["rtcal_s"], 10 / read["link_blf_hz"])
            t1_us = 1e6 * (read["time_s"] - read["command_end_s"])
            self._points[purpose].append(
                _Point(
                    5e5 / read["link_blf_hz"], 5e5 / read["blf_hz"], t1_us - nominal_us, nominal_us
                )
            )

    @property
    def is_whole(self) -> bool:
        """Whether a round has been asked, however it was answered; or else two rounds in part."""
        swept = all(len(self._answered[name]) >= count for name, count in SWEEPS.items())
        singles = all(len(self._answered[name]) >= 2 for name in (*T1_LINKS, *EDGES))
        whole = swept and singles and len(self._bits) >= BANK_ENDS
        return whole or len(self._answered["slow"]) >= 2 * SWEEPS["slow"]

    def signature(self) -> Signature:
        """It lacks whatever was asked or answered too little."""
        found = self._yes_or_no()
        for name, count in SWEEPS.items():
            asked, points = self._answered[name], self._points[name]
            if len(asked) >= _ENOUGH * count:
                found[f"{name}_answered"] = len(points) / len(asked)
            if len(points) >= _ENOUGH * count:
                found |= {
                    f"{name}_{key}": value for key, value in _staircase(points, count).items()
                }
        if "slow_answered" in found:
            found["slow_garbled"] = self._garbled / len(self._answered["slow"])
        found.pop("fast_step_us", None)  # too few steps to be sure of their size
        if "slow_mean_us" in found:
            found |= self._delays()
        return {name: round(value, 4) for name, value in found.items()}

    def sweeps(self) -> dict[str, np.ndarray]:
        """A round's worth of each: a row of half cycles as asked, and one as answered."""
        return {
            name: np.array(sorted((one.asked_us, one.own_us) for one in points[:count])).T
            for name, count in SWEEPS.items()
            if (points := self._points[name])
        }

    def _yes_or_no(self) -> Signature:
        votes = dict(self._bits)
        # Silence at an edge means something only from a tag that answers elsewhere.
        if len(self._points["fast"]) >= _ENOUGH * max(len(self._answered["fast"]), 1):
            asked = [name for name in EDGES if len(self._answered[name]) >= 2]
            votes |= {f"answers_{name}": self._answered[name] for name in asked}
        shares = {name: np.mean(some) for name, some in votes.items()}
        return {name: float(share > 0.5) for name, share in shares.items() if share != 0.5}

    def _delays(self) -> Signature:
        def columns(name: str) -> np.ndarray:
            return np.array([(one.stretch_us, one.t1_excess_us) for one in self._points[name]]).T

        stretch, excess = columns("slow")
        sound = (stretch == _tamed(stretch)) & (excess == _tamed(excess))
        stretch, excess = stretch[sound], excess[sound]
        # The 1e-3 gives 0 for a chip that has no steps, and so no stretch.
        follows = float(np.cov(stretch, excess)[0, 1] / (stretch.var(ddof=1) + 1e-3))
        base = float(np.median(excess - follows * stretch))
        found = {"t1_follows_blf": follows, "t1_us": base}
        for name in ("fast", *T1_LINKS):
            if len(self._points[name]) >= 2:
                stretch, excess = columns(name)
                found[f"t1_{name}_us"] = float(np.median(excess - follows * stretch)) - base
        return found


def _tamed(values: np.ndarray) -> np.ndarray:
    """A sawtooth reaches 2 median deviations, and one with two sizes of tooth 5. Beyond that lie
    misreadings."""
    centre = np.median(values)
    reach = 6 * np.median(np.abs(values - centre))
    return np.clip(values, centre - reach, centre + reach)


def _staircase(points: list[_Point], per_round: int) -> Signature:
    asked, own = np.array(sorted((point.asked_us, point.own_us) for point in points)).T
    error = _tamed(own - asked)
    apart = max(1, round(len(asked) / per_round))
    flat = np.abs(own[apart:] - own[:-apart]) < _FLAT * (asked[apart:] - asked[:-apart])
    return {
        "mean_us": float(error.mean()),
        "spread_us": float(error.std()),
        "flat": float(flat.mean()),
        # The largest size of step, past the two jumps that one misreading makes.
        "step_us": float(np.sort(np.abs(np.diff(own)))[-4]),
    }


class Probings:
    """Those of every tag in a placement."""

    def __init__(self, most_tags: int = 10_000) -> None:
        self._by_epc: dict[str, dict[str, Probing]] = {}
        self._room = most_tags

    def add(self, read: Read) -> None:
        epc, tid = read["probed"], read.get("tid", "")
        if tid not in self._by_epc.get(epc, ()):
            if not self._room:
                return
            self._room -= 1
            self._by_epc.setdefault(epc, {})[tid] = Probing()
        self._by_epc[epc][tid].add(read)

    def tids(self, epc: str) -> list[str]:
        return list(self._by_epc.get(epc, ()))

    def signature(self, epc: str) -> Signature:
        """Empty too if tags with different TIDs answered under this EPC."""
        return probing.signature() if (probing := self._only(epc)) else {}

    def sweeps(self, epc: str) -> dict[str, np.ndarray]:
        return probing.sweeps() if (probing := self._only(epc)) else {}

    def _only(self, epc: str) -> Probing | None:
        found = list(self._by_epc.get(epc, {}).values())
        return found[0] if len(found) == 1 else None

    def is_whole(self, epc: str) -> bool:
        return any(probing.is_whole for probing in self._by_epc.get(epc, {}).values())
