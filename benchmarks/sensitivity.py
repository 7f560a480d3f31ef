# SPDX-License-Identifier: GPL-3.0-or-later
"""EPCs read against Eb/N0, on FM0 and on Miller, beside the ideal detector"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks import ideal
from helpers import trace
from synth import Link, legal_link, standard_recording

PLOT = Path("build/sensitivity.png")
RATE, REPLIES, DRIFT = 2e6, 2000, 0.025
FM0_DB = [3, 4, 4.5, 5, 5.5, 6, 6.2, 7, 8, 9]
MILLER_DB = [6, 7, 7.5, 8, 8.5, 9, 9.5, 10, 10.5, 11]


def measure(link: Link, clock: float, drift: float, level: float) -> tuple[float, float, float]:
    """The shares that are read, and read without repair; and of reads, with the SNR within 1 dB."""
    samples, truth = standard_recording(
        REPLIES, level, round(1000 + 10 * level), clock, drift, RATE, link
    )
    events = {event["epc"]: event for event in trace(samples, RATE, all=False)}
    found = [(events[one["epc"]], one) for one in truth if one["epc"] in events]
    errors = [
        event["snr_db"] - level - 10 * np.log10(link.blf / one["blf_hz"]) for event, one in found
    ]
    return (
        len(found) / REPLIES,
        sum(not event["repaired"] for event, _ in found) / REPLIES,
        float(np.mean(np.abs(errors) < 1)),
    )


def sampling_loss_db(link: Link) -> float:
    """A sample that an edge falls in keeps a third of its energy, on average."""
    edges_per_chip = 0.75 if link.miller == 1 else 1 - 0.375 / link.miller
    return float(-10 * np.log10(1 - 2 / 3 * edges_per_chip * 2 * link.blf / RATE))


def panel(
    axes: Axes, title: str, link: Link, clock: float, levels: list[float], best: Callable
) -> None:
    read, unrepaired, true_snr = np.transpose([measure(link, clock, 0, one) for one in levels])
    curves = {
        "rfprint": ("o-", read),
        "clocks also drifting 2.5 %": (
            "-",
            [measure(link, clock, DRIFT, one)[0] for one in levels],
        ),
        "without repaired reads": ("o-", unrepaired),
        "ideal detector, on these samples": (
            "k--",
            [best(one - sampling_loss_db(link)) for one in levels],
        ),
        "ideal detector, before sampling": ("k:", [best(one) for one in levels]),
    }
    print(title, "at", levels, "dB")
    for name, (style, shares) in curves.items():
        print(f"  90 % at {np.interp(0.9, shares, levels):.2f} dB: {name}", np.round(shares, 3))
        axes.plot(levels, 100 * np.array(shares), style, label=name, markersize=3)
    print("  SNR within 1 dB", np.round(true_snr, 3), flush=True)
    axes.set(title=title, xlabel="Eb/N0 (dB)")
    axes.grid(alpha=0.3)


def run(_: Path) -> None:
    figure = Figure((9, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    panel(left, "FM0 at 40 kHz", Link(), 0.04, FM0_DB, ideal.fm0_share)
    panel(right, "Miller-4 at 250 kHz", legal_link(250e3, 4), 0.1, MILLER_DB, ideal.miller_share)
    left.plot(9.2, 90, "kx", label="the peer, clocks within 1 %")
    left.set_ylabel("96-bit EPCs read (%, simulated)")
    left.legend(loc="lower right", fontsize=8)
    figure.savefig(PLOT, dpi=100)
    print(f"wrote {PLOT}")
