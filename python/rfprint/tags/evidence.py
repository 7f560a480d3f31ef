"""From single reads to what one placement shows of a tag."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from rfprint import _core
from rfprint.errors import InputError
from rfprint.packing import packable
from rfprint.tags.decode import Read

READ_TRAITS: tuple[str, ...] = _core.TRAITS
# Jitter spreads by ratios, so a placement has it on a scale that turns logarithmic above this.
_JITTER, _JITTER_KNEE_NS2 = READ_TRAITS.index("jitter_ns2"), 3000
TRAITS = tuple("jitter" if name == "jitter_ns2" else name for name in READ_TRAITS)
_CONTEXT = (
    "snr_db",
    "rssi_db",
    "phase_rad",
    "center_frequency",
    "carrier_offset_hz",
    "link_blf_hz",
)
TRAITS_VERSION = 1  # raise it when a trait changes; stores then measure their replies again
FEWEST_READS = 4
LOWEST_SNR_DB = 9.0  # below it, replies that happen to decode are not a fair sample
MOST_EPCS = 10_000


@packable
@dataclass(frozen=True)
class Link:
    """The settings on which traits depend."""

    sample_rate: float
    blf_hz: float
    miller: int
    pilot: bool
    rtcal_s: float
    reply_bits: int

    @classmethod
    def of(cls, read: Read) -> "Link":
        return cls(
            read["sample_rate"],
            read["link_blf_hz"],
            read["miller"],
            read["pilot"],
            read["rtcal_s"],
            len(read["bits"]),
        )

    def matches(self, other: "Link") -> bool:
        return (
            (self.miller, self.pilot, self.reply_bits)
            == (other.miller, other.pilot, other.reply_bits)
            and abs(self.sample_rate - other.sample_rate) < 1e-3 * self.sample_rate
            and abs(self.blf_hz - other.blf_hz) < 0.025 * self.blf_hz
            and abs(self.rtcal_s - other.rtcal_s) < 0.04 * self.rtcal_s + 1 / self.sample_rate
        )

    def row(self) -> tuple[Any, ...]:
        return astuple(self)

    def __str__(self) -> str:
        code = "FM0" if self.miller == 1 else f"Miller {self.miller}"
        return (
            f"{code} at {self.blf_hz / 1e3:.0f} kHz{' with pilot' if self.pilot else ''}, "
            f"RTcal {self.rtcal_s * 1e6:.0f} us, {self.sample_rate / 1e6:g} MS/s, "
            f"{self.reply_bits}-bit replies"
        )


@packable
@dataclass(frozen=True)
class Placement:
    """All the reads of one placement make one observation, with a known error."""

    mean: np.ndarray
    variance: np.ndarray  # of the mean; infinite with too few reads to tell
    reads: int
    snr_db: float

    @property
    def usable(self) -> bool:
        return self.reads >= FEWEST_READS and self.snr_db >= LOWEST_SNR_DB

    @classmethod
    def of(cls, traits: np.ndarray, snr_db: np.ndarray) -> "Placement":
        count = len(traits)
        # A spike can throw one read far off, so extremes are pulled in.
        centre = np.median(traits, axis=0)
        reach = 6 * np.median(np.abs(traits - centre), axis=0)
        kept = np.clip(traits, centre - reach, centre + reach) if count > 7 else traits
        # Student's factor allows for the scatter itself being estimated.
        variance = kept.var(axis=0) / (count - 3) if count > 3 else np.full(len(TRAITS), np.inf)
        mean = kept.mean(axis=0)
        variance[_JITTER] /= _JITTER_KNEE_NS2**2 + mean[_JITTER] ** 2
        mean[_JITTER] = np.arcsinh(mean[_JITTER] / _JITTER_KNEE_NS2)
        return cls(mean, variance, count, float(np.median(snr_db)))


def with_traits(read: Read) -> Read:
    return read if TRAITS[0] in read else read | _core.measure_traits(read, read["baseband"])


class Sighting:
    """The reads of one EPC on one link. A long run is thinned evenly, so memory stays flat."""

    def __init__(self, epc: str, link: Link, keep_samples: bool) -> None:
        self.epc, self.link = epc, link
        self.seen = self.contested = 0
        self.windows: list[Read] = []
        self._rows: list[list[float]] = []
        self._keep_samples, self._stride = keep_samples, 1

    def add(self, read: Read) -> None:
        self.seen += 1
        self.contested += read["contested"]
        if (self.seen - 1) % self._stride or read["contested"]:
            return
        read = with_traits(read)
        row = [read[key] for key in (*READ_TRAITS, *_CONTEXT)]
        if not np.isfinite(row).all():
            return
        self._rows.append(row)
        if self._keep_samples:
            self.windows.append({key: read[key] for key in (*_core.EXCHANGE_KEYS, "iq")})
        if len(self._rows) == (128 if self._keep_samples else 2048):
            self._rows, self.windows, self._stride = (
                self._rows[::2],
                self.windows[::2],
                2 * self._stride,
            )

    def _table(self) -> np.ndarray:
        return np.array(self._rows).reshape(-1, len(TRAITS) + len(_CONTEXT))

    def placement(self, rows: np.ndarray | slice = slice(None)) -> Placement | None:
        table = self._table()[rows]
        return Placement.of(table[:, : len(TRAITS)], table[:, len(TRAITS)]) if len(table) else None

    def second_tag(self) -> np.ndarray | None:
        """Which reads come from another tag with the same EPC, if any do."""
        table = self._table()
        if len(table) < FEWEST_READS + 1:
            return None
        _, rssi_db, phase_rad, frequency, offset_hz, link_blf_hz = table[:, len(TRAITS) :].T
        # In hertz, the clock is free of how each Query's TRcal fell between samples.
        table[:, TRAITS.index("clock_ppm")] += 1e6 * np.log(link_blf_hz)
        path = 10 ** ((rssi_db - rssi_db.max()) / 20) * np.exp(1j * phase_rad)
        # Hopping changes the path, and a listener's own oscillator turns it.
        steady = np.ptp(frequency) == 0 and np.median(np.abs(offset_hz)) == 0
        paths = np.column_stack([path.real, path.imag]) if steady else np.empty((len(path), 0))
        columns = np.column_stack([table[:, : len(TRAITS)], paths])
        for column in range(columns.shape[1]):
            group = _best_split(columns[:, column])
            apart = _separation(columns, group)
            by_chip, by_path = apart[: len(TRAITS)].max(), apart[len(TRAITS) :].max(initial=0)
            # One tag's delay can have two values, a tick of its clock apart.
            by_steady_trait = np.delete(apart[: len(TRAITS)], TRAITS.index("delay_us")).max()
            smaller = min(group.sum(), (~group).sum())
            # Few reads estimate their own scatter poorly, and a lone one may have met a spike.
            bar = 7 + 150 / (len(table) - 2) ** 1.5
            taking_turns = np.count_nonzero(np.diff(group)) >= 4
            if (
                smaller >= 3 and (by_steady_trait > bar or (by_path > 2 * bar and taking_turns))
            ) or min(by_chip, by_path) > bar:
                return group
        return None


def _best_split(values: np.ndarray) -> np.ndarray:
    """The two groups with the least scatter inside them."""
    order = np.argsort(values)
    sums = np.cumsum(values[order] - values.mean())[:-1]
    sizes = np.arange(1, len(values))
    group = np.zeros(len(values), bool)
    group[order[: np.argmax(sums**2 / (sizes * sizes[::-1])) + 1]] = True
    return group


def _separation(columns: np.ndarray, group: np.ndarray) -> np.ndarray:
    """How far apart the groups lie in each column, in units of the scatter inside them."""
    one, other = columns[group], columns[~group]
    scatter = (one.var(axis=0) * len(one) + other.var(axis=0) * len(other)) / (len(columns) - 2)
    return np.abs(one.mean(axis=0) - other.mean(axis=0)) / np.sqrt(scatter + 1e-6)


class Evidence:
    """Everything heard of the tags in one placement."""

    def __init__(self, reads: Iterable[Read] = (), keep_samples: bool = False) -> None:
        self._by_epc: dict[str, list[Sighting]] = {}
        self._keep_samples = keep_samples
        self.failures: Counter[str] = Counter()
        self.unmeasured: set[str] = set()  # EPCs read before any Query, or only after a repair
        for read in reads:
            self.add(read)

    def add(self, read: Read) -> None:
        if read["type"] == "failure":
            self.failures[read["reason"]] += 1
        if read["type"] != "epc":
            return
        if len(self._by_epc) + len(self.unmeasured) > MOST_EPCS:
            raise InputError(f"one placement may hold at most {MOST_EPCS:,} EPCs")
        if read["repaired"] or not read["link_blf_hz"]:
            self.unmeasured.add(read["epc"])
            return
        link, known = Link.of(read), self._by_epc.setdefault(read["epc"], [])
        sighting = next((sighting for sighting in known if sighting.link.matches(link)), None)
        if sighting is None:
            known.append(sighting := Sighting(read["epc"], link, self._keep_samples))
        sighting.add(read)

    def sightings(self) -> list[Sighting]:
        """For each EPC, its reads on the link that gave the most."""
        return [max(known, key=lambda sighting: sighting.seen) for known in self._by_epc.values()]

    def unmeasured_epcs(self) -> list[str]:
        return sorted(self.unmeasured - set(self._by_epc))

    def is_crowded(self, sighting: Sighting) -> bool:
        """Whether a tag that was never read on its own keeps answering with this one."""
        collisions = self.failures["collision"] if len(self._by_epc) == 1 else 0
        return sighting.contested > 0.3 * sighting.seen or collisions > max(2, 0.3 * sighting.seen)
