"""The verifier at 1 % false accepts when the simulator's assumptions are changed: 4 stores of 30
tags each"""

from pathlib import Path

from joblib import Parallel, delayed

from rfprint.sim.chips import Variation
from rfprint.study.simulated import STATION_S, challenge
from rfprint.study.verification import Judged, judge

CASES = {
    "24 reads a placement, not 96": None,
    "visits differ half as much": Variation(0.15),
    "visits differ twice as much": Variation(0.6),
    "chips differ only in clock, delay and asymmetry": Variation(
        traits=frozenset({"clock_ppm", "delay_us", "asymmetry_ns"})
    ),
    "chips differ only in clock, drift and jitter, as measured": Variation(
        traits=frozenset({"clock_ppm", "drift_ppm", "jitter_ns"})
    ),
}


def one_store(type: int, variation: Variation | None) -> Judged:
    return judge(
        challenge(0, type, variation=variation, tries=4, seconds=STATION_S if variation else 0.17),
        0.01,
    )


def run(_: Path) -> None:
    with Parallel(-1) as parallel:
        for name, variation in CASES.items():
            rates = Judged.joined(
                parallel(delayed(one_store)(type, variation) for type in range(4))
            ).summary(0.01)
            print(
                (
                    f"{name}: clones passed {rates['clones_passed']}, genuine not passed "
                    f"{rates['genuine_not_passed']}, called counterfeit "
                    f"{rates['genuine_accused']}"
                ),
                flush=True,
            )
