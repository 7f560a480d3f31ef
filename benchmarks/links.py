# SPDX-License-Identifier: GPL-3.0-or-later
"""Other links with --all, over their whole clock tolerance: EPCs read, and the share of one core
used"""

from pathlib import Path
from time import process_time

from helpers import of_type, trace
from synth import legal_link, standard_recording


def run(_: Path) -> None:
    print(
        "  BLF  MS/s  code     | at 20 dB: read  core | near the limit: dB  read  "
        "core | buried, 0 dB: core"
    )
    for blf, rate, clock in (
        (40e3, 2e6, 0.04),
        (250e3, 2e6, 0.12),
        (400e3, 4e6, 0.22),
        (640e3, 8e6, 0.15),
    ):
        for miller in (1, 2, 4, 8):
            cells, limit_db = [], 7 if miller == 1 else 10
            for ebn0_db in (20, limit_db, 0):
                samples, truth = standard_recording(
                    100, ebn0_db, 5, clock, 0.025, rate, legal_link(blf, miller)
                )
                start = process_time()
                epcs = set(of_type(trace(samples, rate), "epc", "epc"))
                cells.append(
                    (
                        sum(one["epc"] in epcs for one in truth),
                        100 * (process_time() - start) * rate / len(samples),
                    )
                )
            (strong, a), (weak, b), (_, c) = cells
            code = "FM0" if miller == 1 else f"Miller {miller}"
            print(
                (
                    f"{blf / 1e3:4.0f}k  {rate / 1e6:4.0f}  {code:8} | {strong:12} % "
                    f"{a:3.0f} % | {limit_db:18} {weak:3} % {b:3.0f} % | {c:16.0f} %"
                ),
                flush=True,
            )
