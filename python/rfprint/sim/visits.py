# SPDX-License-Identifier: GPL-3.0-or-later
"""Placements on the bench, taken without a flowgraph."""

from collections.abc import Iterable
from typing import Any

from rfprint.recording import Recording
from rfprint.sim.bench import Bench
from rfprint.sim.chips import Chip
from rfprint.tags.decode import Decoding
from rfprint.tags.enrolment import Enrolment, enrol
from rfprint.tags.evidence import Evidence
from rfprint.tags.recorded import gather
from rfprint.tags.store import Store

PLACEMENT_S = 0.17  # about 24 reads
PROBED_S = 0.29


def observe(
    bench: Bench, seconds: float = PLACEMENT_S, keep_samples: bool = False, **reader: Any
) -> Evidence:
    recording = Recording.from_array(
        bench.record(seconds, **reader), bench.sample_rate, "the simulated bench"
    )
    return gather(Decoding(recording), keep_samples)


def probing(bench: Bench) -> dict[str, Any]:
    """The reader's settings for the TID and a fresh silicon probe."""
    seed = int(bench.rng.integers(1, 1 << 62))
    return {"tid_words": 6, "tid_period_s": 1, "probe": True, "seed": seed}


def observe_probed(bench: Bench) -> Evidence:
    return observe(bench, PROBED_S, **probing(bench))


def place_anywhere(bench: Bench, *chips: Chip) -> None:
    """A new visit, at a random distance where the first tag is read at all."""
    for _ in range(20):
        bench.present(*chips)
        bench.move_to(round(bench.rng.uniform(*bench.travel_m), 3))
        if observe(bench, 0.015).sightings():
            return


def enrol_chips(
    bench: Bench,
    store: Store,
    chips: Iterable[Chip],
    placements: int = 3,
    product: str | None = None,
    probes: bool = False,
) -> list[Enrolment]:
    def visit(chip: Chip) -> tuple[str, Evidence]:
        place_anywhere(bench, chip)
        return "the simulated bench", observe_probed(bench) if probes else observe(bench)

    return enrol(store, (visit(chip) for chip in chips for _ in range(placements)), product=product)
