# SPDX-License-Identifier: GPL-3.0-or-later
"""Wrong EPCs at the SNRs where repair is most tempted, and replies found in noise"""

from collections import Counter
from pathlib import Path

from joblib import Parallel, delayed

from helpers import of_type, trace
from synth import Air, standard_recording

BATCH, BATCHES = 500, 120


def count(ebn0_db: float, seed: int) -> Counter[str]:
    samples, truth = standard_recording(BATCH, ebn0_db, seed, rate=1e6)
    sent, epcs = (
        {one["epc"] for one in truth},
        of_type(trace(samples, 1e6, all=False), "epc", "epc"),
    )
    return Counter("right" if epc in sent else "wrong" for epc in epcs)


def in_noise(seed: int) -> Counter[str]:
    air = Air(1e6, seed=seed)
    for _ in range(BATCH):
        for bits, wait in ((air.link.query(), 1.2e-3), ("01" + "0" * 16, 4e-3)):
            air.command(bits)
            air.wait(wait)
    return Counter(event["type"] for event in trace(air.render(6), 1e6))


def run(_: Path) -> None:
    with Parallel(-1) as parallel:
        for level in (2, 3, 4, 5, 6):
            total = sum(
                parallel(delayed(count)(level, 1000 * level + k) for k in range(BATCHES)), Counter()
            )
            print(
                (
                    f"{level} dB: {total['wrong']} wrong and {total['right']} right, of "
                    f"{BATCH * BATCHES} replies"
                ),
                flush=True,
            )
        total = sum(parallel(delayed(in_noise)(seed) for seed in range(BATCHES)), Counter())
    print(
        f"noise: {total['rn16']} RN16s and {total['epc']} EPCs, in {BATCH * BATCHES} "
        "windows of each kind"
    )
