# SPDX-License-Identifier: GPL-3.0-or-later
"""Decoding the standard recording, in CPU time against the speed baseline"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import pmt
from gnuradio import blocks, filter, gr, pdu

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


def one_block(top: gr.top_block, epcs_only: bool) -> tuple[gr.basic_block, tuple]:
    receiver = rfprint.tag_receiver(RATE, epcs_only=epcs_only)
    return receiver, (receiver, "ok")


def four_blocks(top: gr.top_block, epcs_only: bool) -> tuple[gr.basic_block, tuple]:
    first, last = receiver_chain(top, RATE, epcs_only)
    return first, (last, "out")


def flowgraph(path: Path, build: Callable, epcs_only: bool, consumed: bool) -> None:
    """The consumer is a stock C++ block that looks up one key in each PDU."""
    top = gr.top_block()
    first, output = build(top, epcs_only)
    top.connect(blocks.file_source(8, str(path)), first)
    if consumed:
        top.msg_connect(output, (pdu.pdu_filter(pmt.intern("type"), pmt.intern("epc")), "pdus"))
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
    print("the four blocks, each as it is, with a consumer, and with epcs_only.")
    print("Eb/N0  rounds  baseline ns/sample |")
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
                        cpu_s(partial(flowgraph, path, build, *options))
                        for build in (one_block, four_blocks)
                        for options in ((False, False), (False, True), (True, False))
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
