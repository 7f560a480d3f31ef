# SPDX-License-Identifier: GPL-3.0-or-later
"""What one placement shows of a tag."""

from dataclasses import dataclass, field, replace

import numpy as np

from rfprint.packing import packable
from rfprint.tags.decode import Read
from rfprint.tags.measurements import KNEES, TRAITS, WANDER
from rfprint.tags.measurements.station import Change, StationState, changes
from rfprint.tags.portrait import ReplyStart

FEWEST_READS = 4  # the fewest for which Student's variance is finite
LOWEST_SNR_DB = 9.0  # below it, replies that happen to decode are not a fair sample
_SHORT_REPLY_BITS = 32  # too brief for a clock to show how it wanders


@packable
@dataclass(frozen=True)
class Link:
    """What the reader asks of a tag. Traits compare only on the same."""

    blf_hz: float
    miller: int
    pilot: bool
    rtcal_s: float

    @classmethod
    def of(cls, read: Read) -> "Link":
        return cls(read["link_blf_hz"], read["miller"], read["pilot"], read["rtcal_s"])

    def matches(self, other: "Link") -> bool:
        """Within what measuring TRcal and RTcal allows, at the lowest sample rates."""
        return (
            (self.miller, self.pilot) == (other.miller, other.pilot)
            and abs(self.blf_hz - other.blf_hz) < 0.025 * self.blf_hz
            and abs(self.rtcal_s - other.rtcal_s) < 0.04 * self.rtcal_s + 1e-6
        )

    @property
    def t1_us(self) -> float:
        return 1e6 * max(self.rtcal_s, 10 / self.blf_hz)

    @property
    def steps_ppm(self) -> tuple[float, float]:
        """The range in which one step of a chip's divider can move its clock: from half a tick of
        the fastest oscillator known, to a whole one of the slowest."""
        return 12_000, 1e6 * min(2 * self.blf_hz / 1.2e6, 0.5)

    def __str__(self) -> str:
        code = "FM0" if self.miller == 1 else f"Miller {self.miller}"
        return (
            f"{code} at {self.blf_hz / 1e3:.0f} kHz{' with pilot' if self.pilot else ''}, "
            f"RTcal {self.rtcal_s * 1e6:.0f} us"
        )


@packable
@dataclass(frozen=True)
class Placement:
    """All the reads of one placement make one observation, with a known error."""

    mean: np.ndarray
    variance: np.ndarray  # of the mean; infinite for a trait that was not measured
    reads: int
    snr_db: float
    reply_bits: int = 128  # a 96-bit EPC with its PC and CRC
    station: StationState = field(default_factory=StationState)
    # If its divider took turns between two values, how the traits move from the slower to the other
    step: np.ndarray | None = None
    spot: tuple[float, float, float] | None = None  # carrier level; the reply's dB and phase
    doubt: np.ndarray = field(default_factory=lambda: np.zeros(len(TRAITS)))  # left by a correction

    @property
    def usable(self) -> bool:
        return self.reads >= FEWEST_READS and self.snr_db >= LOWEST_SNR_DB

    @property
    def known(self) -> np.ndarray:
        """Which traits have a mean. From very few reads they have one, with no variance."""
        too_few = self.reads < FEWEST_READS
        return np.isfinite(self.mean) & (np.isfinite(self.variance) | (too_few & (self.mean != 0)))

    @classmethod
    def of(cls, traits: np.ndarray, snr_db: np.ndarray, reply_bits: int) -> "Placement":
        """`traits` has a row for each read."""
        count = len(traits)
        # A spike can throw one read far off, so those past four standard deviations are pulled in.
        centre = np.median(traits, axis=0)
        # 6 median deviations are 4 standard ones
        reach = 6 * np.median(np.abs(traits - centre), axis=0)
        # With fewer than eight, the median deviation is itself too unsure.
        kept = np.clip(traits, centre - reach, centre + reach) if count > 7 else traits
        # Student's factor allows for the scatter itself being estimated.
        variance = kept.var(axis=0) / (count - 3) if count > 3 else np.full(len(TRAITS), np.inf)
        mean, bent = kept.mean(axis=0), KNEES > 0
        variance[bent] /= KNEES[bent] ** 2 + mean[bent] ** 2
        mean[bent] = np.arcsinh(mean[bent] / KNEES[bent])
        if reply_bits < _SHORT_REPLY_BITS:
            mean[WANDER], variance[WANDER] = 0, np.inf
        return cls(mean, variance, count, float(np.median(snr_db)), reply_bits)

    def at(self, station: str) -> "Placement":
        return replace(self, station=replace(self.station, name=station))

    def changes_since(self, earlier: "Placement") -> list[Change]:
        return changes(earlier.station, self.station)

    def comparable_to(self, other: "Placement") -> "Placement":
        """With the traits left out that the two were not measured alike in."""
        spoiled = [change.spoils for change in self.changes_since(other)]
        if self.reply_bits != other.reply_bits:
            spoiled.append(WANDER)
        if not spoiled:
            return self
        return replace(self, variance=np.where(np.any(spoiled, axis=0), np.inf, self.variance))


@packable
@dataclass(frozen=True)
class Presentation:
    """All that a verdict on one EPC rests on."""

    epc: str
    link: Link
    placement: Placement | None
    parts: tuple[Placement, ...] = ()  # where the reads fall into two groups
    two_tags: bool = False  # which are too far apart to be one tag's
    crowded: bool = False  # another tag keeps answering in the same slots
    rn16s: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint16))
    tid: str = ""
    silicon: dict[str, float] = field(default_factory=dict)  # its signature, if it was probed
    # For showing: each sweep's half cycles in microseconds, as asked and as answered; and a reply.
    sweeps: dict[str, np.ndarray] = field(default_factory=dict)
    reply: ReplyStart | None = None
