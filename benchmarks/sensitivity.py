"""EPCs read against Eb/N0, with tag clocks anywhere within 4 %"""

from pathlib import Path

import numpy as np
from scipy.special import ndtr

from helpers import trace
from rfprint.report import figures
from rfprint.report.statistics import Rate
from synth import standard_recording

LEVELS_DB = [3, 4, 4.5, 5, 5.5, 6, 6.2, 7, 8, 9, 10]
PLOT = Path("build/sensitivity.png")


def run(_: Path) -> None:
    curves: dict[str, list[Rate]] = {
        "rfprint": [],
        "rfprint, clocks also drifting up to 2.5 %": [],
        "rfprint, without repaired reads": [],
    }
    print("Eb/N0  read  with drift  unrepaired  ideal detector  SNR within 1 dB")
    ideal = [ndtr(np.sqrt(2 * 10 ** (level / 10))) ** 128 for level in LEVELS_DB]
    for level, bound in zip(LEVELS_DB, ideal):
        for drift, curve in zip((0.025, 0), list(curves.values())[1::-1]):
            samples, truth = standard_recording(
                2000, level, seed=round(1000 + 10 * level), drift=drift
            )
            events = {event["epc"]: event for event in trace(samples, all=False)}
            curve.append(Rate.of([one["epc"] in events for one in truth]))
        list(curves.values())[2].append(
            Rate.of([one["epc"] in events and not events[one["epc"]]["repaired"] for one in truth])
        )
        errors = [
            events[one["epc"]]["snr_db"] - level - 10 * np.log10(40e3 / one["blf_hz"])
            for one in truth
            if one["epc"] in events
        ]
        shares = [curve[-1].value for curve in curves.values()] + [
            bound,
            np.mean(np.abs(errors) < 1),
        ]
        print(f"{level:5}  " + "  ".join(f"{100 * share:8.1f} %" for share in shares), flush=True)
    for name, curve in curves.items():
        print(f"90 % at {np.interp(0.9, [rate.value for rate in curve], LEVELS_DB):.2f} dB: {name}")
    figure = figures.rate_curves(
        "96-bit EPCs read, FM0 at 40 kHz (simulated)", "Eb/N0 (dB)", LEVELS_DB, curves, "read (%)"
    )
    figure.axes[0].plot(
        LEVELS_DB, 100 * np.array(ideal), "k--", label="ideal detector, known clock, no repair"
    )
    figure.axes[0].plot(9.2, 90, "kx", label="the peer, clocks within 1 %")
    figure.axes[0].legend(loc="lower right", fontsize=8)
    figure.set_size_inches(7, 4)
    figure.savefig(PLOT, dpi=110)
    print(f"wrote {PLOT}")
