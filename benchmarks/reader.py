# SPDX-License-Identifier: GPL-3.0-or-later
"""The reader with 50 tags on the simulated bench, for an hour of simulated time"""

from pathlib import Path

import numpy as np

from rfprint import _core
from rfprint.regions import channel_plan
from rfprint.sim.bench import Bench

SECONDS = 3600


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def run(_: Path) -> None:
    bench, reader, read = Bench(), _core.Reader(channel_plan("fcc") | {"amplitude": 1.0}), set()
    bench.present(*(bench.stock(number) for number in range(50)))
    bench.move_to(0.175)
    for second in range(1, SECONDS + 1):
        for _ in range(10):
            reader.run(bench.air, round(bench.sample_rate / 10), frame=64)
        read |= {one["epc"] for one in reader.take_reads()}
        reader.take_tunings()
        if second in (2, 60, SECONDS // 6, SECONDS):
            status = reader.status()
            times = np.round(
                [
                    status[f"{kind}_p{rank}_us"]
                    for kind in ("processing", "turnaround")
                    for rank in (50, 99)
                ]
            )
            print(
                f"{second:5} s: {len(read)} tags, reads in "
                f"{100 * status['reads'] / status['slots']:.1f} % of slots, "
                f"{resident_mb():.0f} MB; "
                "processing p50 {:g} us, p99 {:g} us; on the air p50 {:g} us, p99 {:g} us;".format(
                    *times
                ),
                status["late_acks"],
                "late",
                flush=True,
            )
