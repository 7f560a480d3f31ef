# SPDX-License-Identifier: GPL-3.0-or-later
"""TID and silicon after one touch: the measured population, on other stations at 10 to 35 C"""

from collections import Counter
from pathlib import Path

import numpy as np

from helpers import reads, well_placed
from loops import Loop, some_tags
from rfprint.sim.bench import Bench
from rfprint.sim.chips import Chip
from rfprint.sim.designs import DESIGNS, HELD_OUT
from rfprint.sim.rig import Rig
from rfprint.sim.visits import observe_probed
from rfprint.station.blocks import OCCASIONAL_TID
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import Evidence
from rfprint.tags.measurements.silicon import Probings
from rfprint.tags.placement import FEWEST_READS
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier

TAGS, GENUINE_VISITS, CLONES_PER_DESIGN = 5, 170, 4
LEAST_SNR_DB = 20  # where the station stops moving a tag


def visit(bench: Bench, chip: Chip) -> Evidence:
    """As the station does: where the signal is good, until the probe is whole."""
    while True:
        well_placed(bench, chip)
        evidence = observe_probed(bench)
        if any(
            one.placement and one.placement.snr_db >= LEAST_SNR_DB
            for one in evidence.presentations()
        ):
            return evidence


def air_time_s(transport_s: float, seed: int) -> float:
    """From a tag's arrival at a running, hopping reader to a whole probe and enough reads."""
    loop = Loop([], transport_s, seed, probe=True, **OCCASIONAL_TID)
    empty = loop.record(arrival_s := loop.rng.uniform(0.5, 0.9))
    loop.show(some_tags(1, seed))
    probings, count, whole = Probings(), 0, False
    for read in reads(np.concatenate([empty, loop.record(2)]), all=True):
        count += read["type"] == "epc"
        if "probed" in read:
            probings.add(read)
            whole = probings.is_whole(read["probed"])
        if whole and count >= FEWEST_READS:
            return read["time_s"] - arrival_s
    return np.inf


def run(folder: Path) -> None:
    for transport_s in (100e-6, 800e-6, 5e-3):
        times = [air_time_s(transport_s, seed) for seed in range(15)]
        print(f"air time at {transport_s} s: {np.median(times):.3f} s, at most {max(times):.3f}")
    tally: dict[str, Counter[str]] = {}
    for model in range(DESIGNS):
        bench = Bench(100 + model, visit=1)
        chips = [bench.stock(number, model) for number in range(TAGS)]
        trials = [("genuine", chips[k % TAGS]) for k in range(GENUINE_VISITS)]
        for k in range(CLONES_PER_DESIGN):
            trials += [
                (kind, bench.factory.clone(chips[k], kind)) for kind in ("ordinary", "replay")
            ]
            for other in set(range(DESIGNS)) - {model}:
                kind = "rewritable, held out" if other in HELD_OUT else "rewritable"
                trials.append((kind, bench.factory.clone(chips[k], "rewritable", other)))
        if model in (0, 1):
            quarter = (
                bench.factory.clone(chips[k % TAGS], "rewritable", 1 - model) for k in range(100)
            )
            trials += [("rewritable, a quarter step", clone) for clone in quarter]
        with Store(folder / f"{model}.db", create=True) as store:
            ready = enrol(store, (("bench", visit(bench, chip)) for chip in chips))[-1]["enough"]
            verifier, own = Verifier(store), Counter[str]()
            for kind, chip in trials if ready else trials[:10]:
                bench.set_station(
                    Rig.numbered(int(bench.rng.integers(100))), bench.rng.uniform(10, 35)
                )
                (verdict,) = verifier.judge(visit(bench, chip))
                tally.setdefault(kind if ready else "no steady signature", Counter())[
                    verdict.verdict
                ] += 1
                if verdict.passed != (kind == "genuine"):
                    own[
                        f"{kind} {chip.type}: {verdict.details['code']} {verdict.reason[-90:]}"
                    ] += 1
        print(f"design {model}: {'ready' if ready else 'not ready'}", dict(own), flush=True)
    for kind, counts in tally.items():
        print(f"{kind}: {dict(counts)}")
