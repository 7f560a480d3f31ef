# SPDX-License-Identifier: GPL-3.0-or-later
"""What the study keeps of each recording."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import median

import numpy as np

from rfprint.packing import packable
from rfprint.recording import Recording
from rfprint.study.tags.own import OwnMethod, measured
from rfprint.tags.decode import Decoding, Read
from rfprint.tags.evidence import Evidence
from rfprint.tags.features import paper_features, reply_segment
from rfprint.tags.placement import FEWEST_READS, LOWEST_SNR_DB, Presentation
from rfprint.tags.search import UNREAD_DB

COHERENT, MAGNITUDE = "coherent", "magnitude"
UNNAMED = "the unnamed product"
WAVEFORM_POINTS = 1280  # ten for each bit of a 128-bit reply
FEWEST_DISTANCES = 3  # with two, a search has nothing to choose after its first reading
SNR_READS = 5  # the median of these is steady against a spike or two
MOST_READS = 12  # of each placement, for the forest; more differ only by noise, and each costs 1 ms


@packable
@dataclass(frozen=True)
class Sample:
    """The paper's unit: one EPC reply. The SNRs are the position's."""

    snr_db: float
    paper_snr_db: float
    features: np.ndarray
    waveform: np.ndarray
    own: dict[str, np.ndarray] = field(default_factory=dict)  # by method, its features

    @classmethod
    def take(
        cls, recording: Recording, projection: str, own: Sequence[OwnMethod] = ()
    ) -> "Sample | None":
        reads = list(islice(Decoding(recording, projection == MAGNITUDE).reads(), SNR_READS))
        if not reads:
            return None
        segment = reply_segment(reads[0]) / reads[0]["amplitude"]
        area = np.interp(
            np.linspace(0, len(segment), WAVEFORM_POINTS + 1),
            np.arange(len(segment) + 1),
            np.r_[0, segment.cumsum()],
        )
        waveform = np.diff(area) * WAVEFORM_POINTS / len(segment)
        snr_db, paper_snr_db = (
            median(read[key] for read in reads) for key in ("snr_db", "paper_snr_db")
        )
        return cls(
            snr_db,
            paper_snr_db,
            paper_features(reads[0]),
            waveform.astype(np.float16),
            {name: rows[0] for name, rows in measured(own, reads[:1], recording.name).items()},
        )


@packable
@dataclass
class PlacementSweep:
    """One placement of a tag, at each distance where it was recorded."""

    tag: str
    type: str
    samples: dict[str, list[Sample | None]] = field(
        default_factory=lambda: {COHERENT: [], MAGNITUDE: []}
    )

    def add(self, recording: Recording | None, own: Sequence[OwnMethod] = ()) -> None:
        for projection, samples in self.samples.items():
            samples.append(None if recording is None else Sample.take(recording, projection, own))

    def snr_db(self, projection: str, measure: str = "snr_db") -> np.ndarray:
        return np.array(
            [
                getattr(sample, measure) if sample else UNREAD_DB
                for sample in self.samples[projection]
            ]
        )

    @property
    def readable(self) -> bool:
        return all(any(samples) for samples in self.samples.values())


@dataclass(frozen=True)
class Survey:
    """Visits under one condition."""

    distances_m: np.ndarray
    visits: list[PlacementSweep]
    power_db: float = 0.0

    @property
    def movable(self) -> bool:
        return len(self.distances_m) >= FEWEST_DISTANCES


@packable
@dataclass(frozen=True)
class Observation:
    """One placement at one distance, as our verifier and the forest each see it."""

    seen: Presentation | None
    features: np.ndarray  # a row for each read
    own: dict[str, np.ndarray] = field(default_factory=dict)  # the same, by method
    tid: str = ""
    fault: str = ""  # why its traits are no fair measure of one tag

    @classmethod
    def take(cls, recording: Recording, own: Sequence[OwnMethod] = ()) -> "Observation":
        evidence, decoding = Evidence(), Decoding(recording)
        kept: dict[str, list[Read]] = defaultdict(list)
        for read in decoding.reads(all=True):
            evidence.add(read)
            if read["type"] == "epc" and len(kept[read["epc"]]) < MOST_READS:
                kept[read["epc"]].append(read)
        seen = max(evidence.presentations(), key=lambda one: len(one.rn16s), default=None)
        reads = kept[seen.epc] if seen else max(kept.values(), key=len, default=[])
        return cls(
            # As in the paper, the tags are to be told apart by their signals alone.
            seen and replace(seen, tid=""),
            np.array([paper_features(read) for read in reads], np.float32),
            measured(own, reads, recording.name),
            seen.tid if seen else "",
            _fault(seen) if reads else f"no EPC was read ({decoding.why_no_epc()})",
        )


def _fault(seen: Presentation | None) -> str:
    if seen and (seen.two_tags or seen.crowded):
        return "two tags answer at once"
    if not (seen and seen.placement and seen.placement.reads >= FEWEST_READS):
        return f"there are fewer than {FEWEST_READS} clean reads"
    return "" if seen.placement.usable else f"the SNR is under {LOWEST_SNR_DB:g} dB"


@dataclass(frozen=True)
class PlacedTag:
    product: str
    tag: str  # no other product has a tag of this name
    observed: Observation
    simulated: bool
    time_s: float = float("nan")  # since 1970


@packable
@dataclass(frozen=True)
class Challenge:
    """Genuine tags to enrol, and later placements that each claim to be one of them."""

    enrolment: dict[str, list[Observation]]
    genuine: list[tuple[str, Observation]]
    clones: list[tuple[str, Observation]]


@dataclass(frozen=True)
class StudiedTags:
    origin: str
    simulated: bool
    main: Survey
    other_powers: list[Survey]
    copper: dict[str, Survey]
    challenges: dict[str, list[Challenge]]
    placed: list[PlacedTag]
    notes: list[str] = field(default_factory=list)  # on the recordings themselves
    unchallenged: dict[str, str] = field(
        default_factory=dict
    )  # by product, why it has no challenge
