# SPDX-License-Identifier: GPL-3.0-or-later
"""Decoding the standard recording, in CPU time against the speed baseline"""

from functools import partial
from pathlib import Path
from statistics import median

from gnuradio import blocks, filter, gr

import rfprint
from benchmarks.timing import command, cpu_s
from helpers import receiver_chain
from rfprint.tags.decode import Decoding
from synth import standard_recording

PEER_IN_BASELINES = 1.95
RATE = 2e6


def baseline(path: Path) -> None:
    top = gr.top_block()
    top.connect(
        blocks.file_source(8, str(path)), filter.fir_filter_ccc(5, [1] * 25), blocks.null_sink(8)
    )
    top.run()


def one_block(path: Path, epcs_only: bool) -> None:
    top = gr.top_block()
    top.connect(blocks.file_source(8, str(path)), rfprint.tag_receiver(RATE, epcs_only=epcs_only))
    top.run()


def four_blocks(path: Path, epcs_only: bool) -> None:
    top = gr.top_block()
    top.connect(blocks.file_source(8, str(path)), receiver_chain(top, RATE, epcs_only)[0])
    top.run()


def python_call(path: Path) -> None:
    for _ in Decoding(rfprint.open_recording(path, RATE)).events():
        pass


def run(folder: Path) -> None:
    path, tiny = folder / "standard.cf32", folder / "tiny.cf32"
    standard_recording(1, 20)[0].tofile(tiny)

    def decode(file: Path, *more: str) -> tuple[float, float, float]:
        return command("decode", file, "--rate", "2e6", "--json", *more)

    print(f"start-up: {median(decode(tiny)[1] for _ in range(7)):.2f} s")
    print("Times the peer's speed: decode --json, with --all, from Python, then tag_receiver and")
    print("the four blocks, each without and with epcs_only.\nEb/N0  rounds  baseline ns/sample |")
    for ebn0_db, copies in ((20, 10), (12, 10), (6.2, 10), (20, 1)):
        samples = standard_recording(1000, ebn0_db, seed=77)[0]
        with path.open("wb") as file:
            for _ in range(copies):
                samples.tofile(file)
        rows = []
        for _ in range(5):
            start_up = decode(tiny)[0]
            rows.append(
                [
                    cpu_s(partial(baseline, path)),
                    decode(path)[0] - start_up,
                    decode(path, "--all")[0] - start_up,
                    cpu_s(partial(python_call, path)),
                    *(
                        cpu_s(partial(graph, path, only))
                        for graph in (one_block, four_blocks)
                        for only in (False, True)
                    ),
                ]
            )
        base, *ours = map(median, zip(*rows))
        ratios = "  ".join(f"{PEER_IN_BASELINES * base / time:5.1f}" for time in ours)
        print(
            (
                f"{ebn0_db:5}  {1000 * copies:6}  "
                f"{1e9 * base / copies / len(samples):18.1f} | {ratios}"
            ),
            flush=True,
        )
