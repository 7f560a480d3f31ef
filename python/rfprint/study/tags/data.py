# SPDX-License-Identifier: GPL-3.0-or-later
"""What the study keeps of each recording."""

from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np

from rfprint.packing import packable
from rfprint.recording import Recording
from rfprint.tags.decode import Decoding
from rfprint.tags.evidence import Evidence
from rfprint.tags.features import paper_features, reply_segment
from rfprint.tags.placement import Presentation
from rfprint.tags.search import UNREAD_DB

COHERENT, MAGNITUDE = "coherent", "magnitude"
WAVEFORM_POINTS = 1280
MOST_READS = 12  # of each placement, for the forest


@packable
@dataclass(frozen=True)
class Sample:
    """The paper's unit: one EPC reply. The SNRs are the position's."""

    snr_db: float
    paper_snr_db: float
    features: np.ndarray
    waveform: np.ndarray

    @classmethod
    def take(cls, recording: Recording, projection: str) -> "Sample | None":
        reads = [
            read for read, _ in zip(Decoding(recording, projection == MAGNITUDE).reads(), range(5))
        ]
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
        return cls(snr_db, paper_snr_db, paper_features(reads[0]), waveform.astype(np.float16))


@packable
@dataclass
class PlacementSweep:
    """One placement of a tag, at each distance where it was recorded."""

    tag: str
    type: str
    samples: dict[str, list[Sample | None]] = field(
        default_factory=lambda: {COHERENT: [], MAGNITUDE: []}
    )

    def add(self, recording: Recording | None) -> None:
        for projection, samples in self.samples.items():
            samples.append(None if recording is None else Sample.take(recording, projection))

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
        return len(self.distances_m) >= 3


@packable
@dataclass(frozen=True)
class Observation:
    """One placement at one distance, as our verifier and the forest each see it."""

    seen: Presentation | None
    features: np.ndarray  # a row for each read

    @classmethod
    def take(cls, recording: Recording) -> "Observation":
        evidence, features = Evidence(), list[np.ndarray]()
        for read in Decoding(recording).reads(all=True):
            evidence.add(read)
            if read["type"] == "epc" and len(features) < MOST_READS:
                features.append(paper_features(read))
        found = evidence.presentations()
        seen = max(found, key=lambda one: len(one.rn16s), default=None)
        # As in the paper, the tags are to be told apart by their signals alone.
        return cls(seen and replace(seen, tid=""), np.array(features, np.float32))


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
