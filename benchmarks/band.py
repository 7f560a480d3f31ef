# SPDX-License-Identifier: GPL-3.0-or-later
"""A hopping reader in a wide band: EPCs read, and CPU time against a stock channel filter"""

from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from gnuradio import blocks, filter, gr

import rfprint
from benchmarks.timing import cpu_s
from helpers import of_type, trace
from rfprint.tags.decode import Decoding
from synth import as_received, hopping_reader, legal_link

RATE, LINK = 25e6, legal_link(250e3, 4)
CHANNELS_HZ = (np.arange(50) - 24.5) * 500e3  # the FCC's, from 915 MHz
LEVELS_DB = [7, 7.5, 8, 8.5, 9, 20]


def share(samples: np.ndarray, truth: list[dict]) -> float:
    epcs = set(of_type(trace(samples, RATE, all=False), "epc", "epc"))
    return 100 * float(np.mean([one["epc"] in epcs for one in truth]))


def sensitivity() -> None:
    hops = np.random.default_rng(0).permutation(CHANNELS_HZ)
    for name, channels, spike in (("hopping", hops, 0.13), ("at the centre", 0 * hops, 0)):
        samples, truth = hopping_reader(RATE, channels, 4, LINK)
        shares = [
            np.mean(
                [
                    share(as_received(samples, RATE, LINK, level, spike, seed=seed), truth)
                    for seed in range(3)
                ]
            )
            for level in LEVELS_DB
        ]
        print(
            f"{name}: 90 % at {np.interp(90, shares, LEVELS_DB):.2f} dB;",
            ", ".join(f"{one:.1f} % at {level}" for one, level in zip(shares, LEVELS_DB)),
            flush=True,
        )


def two_readers() -> None:
    for rise_s in (1.5e-6, 0):
        first, truth = hopping_reader(RATE, [3.25e6], 40, LINK, 1, rise_s=rise_s)
        cells = []
        for apart_hz in (0.5e6, 1e6, 2e6, 5e6):
            second = hopping_reader(
                RATE, [3.25e6 + apart_hz], 60, legal_link(256e3, 4), 2, rise_s=rise_s
            )[0]
            both = first + second[30_000:][: len(first)]
            cells.append(
                f"{share(as_received(both, RATE, LINK, 20), truth):.0f} % at {apart_hz / 1e6:g}"
            )
        print(
            f"beside a reader with {1e6 * rise_s:g} us edges:", ", ".join(cells), "MHz", flush=True
        )


def stock_filter(path: Path, rate: float) -> None:
    top, taps = gr.top_block(), filter.firdes.low_pass(1, rate, 1e6, 1e6)
    channel = filter.freq_xlating_fir_filter_ccf(10, taps, 3.25e6, rate)
    top.connect(blocks.file_source(8, str(path)), channel, blocks.null_sink(8))
    top.run()


def python_call(path: Path, rate: float) -> None:
    for _ in Decoding(rfprint.open_recording(path, rate)).json_lines():
        pass


def one_block(path: Path, rate: float) -> None:
    top = gr.top_block()
    top.connect(blocks.file_source(8, str(path)), rfprint.tag_receiver(rate))
    top.run()


def speed(path: Path) -> None:
    for rate in (RATE, 30.72e6):
        samples = hopping_reader(rate, [3.25e6, -7.75e6, 10.25e6], 60, LINK)[0]
        as_received(samples, rate, LINK, 20).tofile(path)
        ways = (stock_filter, python_call, one_block)
        rows = [[cpu_s(partial(way, path, rate)) for way in ways] for _ in range(7)]
        stock, *ours = map(median, zip(*rows))
        print(f"{rate / 1e6:g} MS/s: stock filter, {1e9 * stock / len(samples):.2f} ns a sample")
        for name, time in zip(("decode", "tag_receiver"), ours):
            print(
                f"  {name}: {stock / time:.2f} times its speed, "
                f"{100 * time * rate / len(samples):.1f} % of a core",
                flush=True,
            )


def run(folder: Path) -> None:
    speed(folder / "band.cf32")
    two_readers()
    sensitivity()
