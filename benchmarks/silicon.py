"""TID and silicon after one touch: the measured population, on other stations at 10 to 35 C"""

from collections import Counter
from pathlib import Path

from helpers import well_placed
from rfprint.sim.bench import Bench
from rfprint.sim.chips import Chip
from rfprint.sim.designs import DESIGNS, HELD_OUT
from rfprint.sim.rig import Rig
from rfprint.sim.visits import observe_probed
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import Evidence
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


def run(folder: Path) -> None:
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
