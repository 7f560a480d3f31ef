# SPDX-License-Identifier: GPL-3.0-or-later
"""What has been gathered of one sender, in flat memory."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rfprint.wifi.method import WINDOW, CsiSums
from rfprint.wifi.model import Gallery, WifiModel
from rfprint.wifi.skew import Skew

STRETCHES = (1, 3, 8)  # in windows. A short one finds a plain stranger, and a long one a faint one


@dataclass
class Stretch:
    at_most: float  # its likeness to the device that it was held against
    first: int  # of the usable packets, from 0
    count: int


@dataclass
class Heard:
    """Through one receiver."""

    mac: str
    receiver: str | None = None
    claim: int | None = None  # the number of a device, if not of the one that owns the address
    summary: Any = 0
    packets: int = 0
    usable: int = 0
    foreign: int = 0
    unchecked: int = 0  # packets sent in a way that the device was not enrolled with
    has_unchecked_stretch: bool = False
    time_s: float | None = None
    skew: Skew | None = None
    worst: dict[bool, Stretch] = field(default_factory=dict)  # by whether it is long
    _against: int | None = None
    _latest: np.ndarray | None = None  # the last windows' sums, for stretches that run on

    @property
    def trait(self) -> str:
        return "signal" if self.packets else "clock"

    def claims(self, model: WifiModel) -> list[int]:
        return model.owners.get(self.mac, []) if self.claim is None else [self.claim]

    def absorb(self, model: WifiModel, csi: np.ndarray) -> None:
        self.packets += len(csi)
        gallery = model.galleries.get(self.receiver or "")
        if not gallery or not len(csi):
            return
        # Receivers give at most 16 bits, so a packet beyond these is damaged, and would overflow.
        if not abs(np.vdot(csi, csi)) < 1e20:  # which NaN is not, either
            csi = csi[np.abs(csi).reshape(len(csi), -1).max(axis=1) < 1e8]
        skew_ppm = self.skew.skew_ppm if self.skew else None

        def summarised() -> CsiSums:
            claimed = None if self._against is None else gallery.fingerprints[self._against]
            return gallery.method.summary(csi, skew_ppm, claimed)

        # Its packets are held against the device that it claims to be, or else the likeliest.
        claims = self.claims(model)
        choices = [k for k in claims if gallery.known[k]] if claims else gallery.known.nonzero()[0]
        if len(choices) == 1:
            self._against = int(choices[0])
        new = summarised()
        if len(choices) > 1 and new.usable:
            seen = gallery.method.likeness(self.summary + new.sums, gallery.fingerprints).seen
            if (best := int(choices[seen[choices].argmax()])) != self._against:
                if self._against is not None and self.usable >= WINDOW:
                    self._compare(gallery, best, self.summary[None], [0], self.usable)
                self._against = best
                new = summarised()
        if self._against is not None and len(new.blocks):
            self._follow(gallery, self._against, new)
        self.summary, self.usable = self.summary + new.sums, self.usable + new.usable
        self.foreign += new.foreign
        self.unchecked += int(new.unchecked.sum())
        # As many as could pass by themselves.
        self.has_unchecked_stretch |= bool((new.unchecked >= 0.75 * WINDOW).any())

    def _compare(
        self, gallery: Gallery, device: int, sums: np.ndarray, firsts: Any, count: int
    ) -> None:
        at_most = gallery.method.at_most(sums, gallery.fingerprints[device])
        k, is_long = at_most.argmin(), count > WINDOW
        if is_long not in self.worst or at_most[k] < self.worst[is_long].at_most:
            self.worst[is_long] = Stretch(float(at_most[k]), max(int(firsts[k]), 0), count)

    def _follow(self, gallery: Gallery, device: int, new: CsiSums) -> None:
        """Holds every stretch that ends in the new packets against the device."""
        earlier = new.blocks[:0] if self._latest is None else self._latest
        blocks = np.concatenate([earlier, new.blocks])
        self._latest = blocks[1 - max(STRETCHES) :].copy()
        running = np.concatenate([0 * blocks[:1], blocks]).cumsum(axis=0)
        for size in STRETCHES:
            ends = np.arange(max(size, len(earlier) + 1), len(running))
            # A last few packets are too few to be a stretch by themselves.
            # Long ones overlap so much that a step of a quarter misses nothing.
            ends = ends[:-1] if size == 1 and new.usable % WINDOW else ends[:: (size + 3) // 4]
            if len(ends):
                firsts = self.usable + WINDOW * (ends - size - len(earlier))
                sums = running[ends] - running[ends - size]
                self._compare(gallery, device, sums, firsts, WINDOW * size)
