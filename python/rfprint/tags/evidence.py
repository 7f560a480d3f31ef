# SPDX-License-Identifier: GPL-3.0-or-later
"""From single reads to what a verdict rests on."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rfprint import _core
from rfprint.errors import InputError
from rfprint.tags import groups
from rfprint.tags.decode import Read
from rfprint.tags.measurements import CLOCK, TRAITS
from rfprint.tags.measurements.silicon import Probings
from rfprint.tags.measurements.station import (
    STUDIED_READS,
    Glance,
    command_timing,
    measure_station,
)
from rfprint.tags.measurements.tid import TidListener, check_tid
from rfprint.tags.placement import FEWEST_READS as FEWEST_READS
from rfprint.tags.placement import Link, Placement, Presentation
from rfprint.tags.portrait import ReplyStart, kept_reply
from rfprint.verdict import FAIL

READ_TRAITS: tuple[str, ...] = _core.TRAITS
MOST_EPCS = 10_000  # a minute of a busy inventory
MOST_RN16S = 8192  # an eighth of all there are; with more, any recording would seem to share them
# By then a mean's error is far below a visit's; and a window is 60 kB, where a row is 200 bytes.
_MOST_ROWS, _MOST_WINDOWS = 2048, 128
_MOST_TIDS = 4  # two already show two tags
_CROWDED_SHARE = 0.3  # of a tag's slots; noise alone spoils fewer
_CONTEXT = (
    "snr_db",
    "rssi_db",
    "phase_rad",
    "center_frequency",
    "carrier_offset_hz",
    "link_blf_hz",
    "carrier_level",
    "clipped",
)
_KEYS = (*TRAITS, *_CONTEXT)
_BIT_VALUES = 1 << np.arange(15, -1, -1)


def with_traits(read: Read) -> Read:
    return read if READ_TRAITS[0] in read else read | _core.measure_traits(read, read["baseband"])


def _rn16(read: Read) -> int:
    """The tag's own random number: the reply itself, or else what the ACK sent back."""
    bits = read["bits"] if len(read["bits"]) == 16 else read["command_bits"][-16:]
    return int(bits @ _BIT_VALUES[16 - len(bits) :])


class Sighting:
    """The like replies of one EPC on one link. A long run is thinned evenly, so memory stays
    flat."""

    def __init__(self, first: Read, keep_samples: bool) -> None:
        self.epc, self.link = first["epc"], Link.of(first)
        self._sample_rate, self._reply_bits = first["sample_rate"], len(first["bits"])
        self.seen = self.contested = 0
        self.windows: list[dict[str, Any]] = []
        self._rows: list[list[float]] = []
        self._glances: list[Glance] = []
        self._rn16s: set[int] = set()
        self._reply: ReplyStart | None = None
        self._keep_samples, self._stride = keep_samples, 1

    def takes(self, read: Read) -> bool:
        return len(read["bits"]) == self._reply_bits and self.link.matches(Link.of(read))

    def add(self, read: Read) -> None:
        self.seen += 1
        self.contested += read["contested"]
        if len(self._rn16s) < MOST_RN16S:
            self._rn16s.add(_rn16(read))
        if (self.seen - 1) % self._stride or read["contested"]:
            return
        read = with_traits(read)
        fields: Mapping[str, Any] = read
        row = [*(fields[key] for key in _KEYS), *command_timing(read)]
        if not np.isfinite(sum(row)):
            return
        self._rows.append(row)
        self._reply = self._reply or kept_reply(read)
        if len(self._glances) < STUDIED_READS:
            self._glances.append(Glance.of(read))
        if self._keep_samples:
            self.windows.append({key: fields[key] for key in (*_core.EXCHANGE_KEYS, "iq")})
        if len(self._rows) == (_MOST_WINDOWS if self._keep_samples else _MOST_ROWS):
            self._rows, self.windows = self._rows[::2], self.windows[::2]
            self._stride *= 2

    def placement(self) -> Placement | None:
        return self.presentation().placement

    def presentation(self) -> Presentation:
        rn16s = np.array(sorted(self._rn16s), np.uint16)
        if not self._rows:
            return Presentation(self.epc, self.link, None, rn16s=rn16s)
        traits, context, timings = np.hsplit(np.array(self._rows), [len(TRAITS), len(_KEYS)])
        snr_db, rssi_db, phase_rad, frequency, offset_hz, link_blf_hz, carrier, clipped = context.T
        path = 10 ** ((rssi_db - rssi_db.max()) / 20) * np.exp(1j * phase_rad)
        # Hopping changes the path, and a listener's own oscillator turns it.
        steady = np.ptp(frequency) == 0 and np.median(np.abs(offset_hz)) == 0
        columns = np.column_stack([traits, path.real, path.imag] if steady else [traits])
        # In hertz, the clock is free of how each Query's TRcal fell between samples.
        columns[:, CLOCK] += 1e6 * np.log(link_blf_hz / link_blf_hz[0])

        step = None
        if stepped := groups.divider_step(columns, self.link):
            slow, step = stepped
            # The rarer clock is moved onto the commoner.
            moved = np.outer(slow.astype(int) - (slow.mean() > 0.5), step)
            traits = traits + moved
            columns[:, : len(TRAITS)] += moved
        station = measure_station(self._sample_rate, self._glances, timings, offset_hz, clipped)
        phase = float(np.angle(path.mean())) if steady else 0.0
        spot = float(np.median(carrier)), float(np.median(rssi_db)), phase

        def placement(rows: np.ndarray | slice) -> Placement:
            measured = Placement.of(traits[rows], snr_db[rows], self._reply_bits)
            return replace(measured, station=station, step=step, spot=spot)

        other = groups.second_tag(columns)
        group = groups.stretch_apart(columns) if other is None else other
        parts = () if group is None else (placement(group), placement(~group))
        whole, two_tags = placement(slice(None)), other is not None
        return Presentation(
            self.epc, self.link, whole, parts, two_tags, rn16s=rn16s, reply=self._reply
        )


class Evidence:
    """Everything heard of the tags in one placement."""

    def __init__(self, reads: Iterable[Read] = (), keep_samples: bool = False) -> None:
        self._by_epc: dict[str, list[Sighting]] = {}
        self._keep_samples = keep_samples
        self._tids: dict[str, set[str]] = {}
        self._listener, self._probings = TidListener(), Probings(MOST_EPCS)
        self.labels: Mapping[str, Any] = {}  # the recording's own
        self.failures: Counter[str] = Counter()
        self.unmeasured: set[str] = set()  # EPCs read before any Query, or only after a repair
        for read in reads:
            self.add(read)

    def add(self, read: Read) -> None:
        if "probed" in read:
            self._probings.add(read)
            return
        if heard := self._listener.hear(read):
            self.add_tid(*heard)
        if read["type"] == "failure":
            self.failures[read["reason"]] += 1
        if read["type"] != "epc":
            return
        if len(self._by_epc) + len(self.unmeasured) > MOST_EPCS:
            raise InputError(f"one placement may hold at most {MOST_EPCS:,} EPCs")
        if read["repaired"] or not read["link_blf_hz"]:
            self.unmeasured.add(read["epc"])
            return
        known = self._by_epc.setdefault(read["epc"], [])
        sighting = next((sighting for sighting in known if sighting.takes(read)), None)
        if sighting is None:
            known.append(sighting := Sighting(read, self._keep_samples))
        sighting.add(read)
        if read.get("tid"):
            self.add_tid(read["epc"], read["tid"])

    def add_tid(self, epc: str, tid: str) -> None:
        """In upper-case hex, of a tag whose replies have been added."""
        if epc in self._by_epc and len(known := self._tids.setdefault(epc, set())) < _MOST_TIDS:
            known.add(tid)

    def sightings(self) -> list[Sighting]:
        """For each EPC, the kind of reply that it gave most."""
        return [max(known, key=lambda sighting: sighting.seen) for known in self._by_epc.values()]

    def presentations(self) -> list[Presentation]:
        """One for each of `sightings`."""
        return [self._presentation(sighting) for sighting in self.sightings()]

    def _presentation(self, sighting: Sighting) -> Presentation:
        found, probed = sighting.presentation(), filter(None, self._probings.tids(sighting.epc))
        tids = sorted({*self._tids.get(sighting.epc, ()), *probed})
        tid = max(tids, key=len, default="")
        several = any(check_tid(tid, other) == FAIL for other in tids)
        return replace(
            found,
            two_tags=found.two_tags or several,
            crowded=self.is_crowded(sighting),
            tid="" if several else tid,
            silicon=self._probings.signature(sighting.epc),
            sweeps=self._probings.sweeps(sighting.epc),
        )

    def unmeasured_epcs(self) -> list[str]:
        return sorted(self.unmeasured - set(self._by_epc))

    def is_crowded(self, sighting: Sighting) -> bool:
        """Whether a tag that was never read on its own keeps answering with this one."""
        if len(self._by_epc) > 1:
            return False  # in a tray, tags share slots by chance, and those reads are left out
        collisions, most = self.failures["collision"], _CROWDED_SHARE * sighting.seen
        return sighting.contested > max(1, most) or collisions > max(2, most)
