# SPDX-License-Identifier: GPL-3.0-or-later
"""Reads a second against the loop's round trip, through gr-soapy and the simulated device"""

from contextlib import closing
from pathlib import Path

from drivers import DriverRig, obstacle
from rfprint.sim.bench import Bench

TRANSPORTS_US = (100, 200, 400, 600, 800, 900, 1200, 2000, 5000, 20_000, 50_000, 200_000)
SLOW, NEW = 6, "111122223333444455556666"
PLOT = Path(__file__).parents[1] / "docs/images/round_trip.png"
WAYS = {"direct": "o", "streaming": "s", "no-ack": "^"}


def rate(rig: DriverRig, transport_us: int, slow: int) -> tuple[float, str]:
    """Over two seconds, once there has been time to find the tag."""
    start_s = 1.5 if transport_us > 900 or slow == 1 else 0.2
    start_s += 5e-6 * transport_us
    words = "read", "--region", "fcc", "--seconds", start_s + 2
    _, reads, errors = rig.run(*words, transport_us=transport_us, slow=slow)
    way = max(WAYS, key=lambda name: errors.rfind(f"({name})"))
    return sum(read["time_s"] > start_s for read in reads) / 2, way


def time_to_find(rig: DriverRig, count: int, transport_us: int) -> float:
    chips = [rig.bench.stock(number) for number in range(count)]
    left = {(chip.epc, chip.tid) for chip in chips}
    rig.bench.present(*chips)
    words = "read", "--region", "fcc", "--tid-words", 6, "--amplitude", 1, "--seconds", 30
    with rig.running(rig.command(*words, transport_us=transport_us)) as reads:
        for read in reads:
            left.discard((read["epc"], read["tid"]))
            if not left:
                return read["time_s"]
    return float("inf")


def plot(curves: dict[str, list[tuple[float, str]]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 4), layout="tight")
    axes = figure.subplots()
    for label, points in curves.items():
        (line,) = axes.semilogx(
            [us / 1e3 for us in TRANSPORTS_US], [n for n, _ in points], label=label
        )
        for us, (reads, way) in zip(TRANSPORTS_US, points):
            axes.plot(us / 1e3, reads, WAYS[way], color=line.get_color())
    for way, marker in WAYS.items():
        axes.plot([], [], marker, color="grey", label=way)
    axes.axvline(0.5, color="grey", linestyle=":", label="T2")
    axes.set(xlabel="the radio's round trip (ms)", ylabel="reads a second", ylim=0)
    axes.set_title("One tag, hopping on the FCC plan (simulated device)")
    axes.legend(fontsize=8)
    figure.savefig(PLOT, dpi=110)


def run(folder: Path) -> None:
    if reason := obstacle("soapy"):
        print(f"skipped: {reason}")
        return
    with closing(DriverRig(Bench(0, visit=5), folder, "soapy")) as rig:
        rig.bench.present(rig.bench.stock(0))
        rig.bench.move_to(0.175)
        curves: dict[str, list[tuple[float, str]]] = {"real time": [], f"slowed {SLOW} times": []}
        for transport_us in TRANSPORTS_US:
            for points, slow in zip(curves.values(), (1, SLOW)):
                # Past the reach of ACKs, the host's own delays no longer matter.
                same = slow > 1 and transport_us > 1200
                points.append(curves["real time"][-1] if same else rate(rig, transport_us, slow))
            print(
                transport_us,
                "us:",
                {name: points[-1] for name, points in curves.items()},
                flush=True,
            )
        plot(curves)
        for transport_us, slow in ((800, 1), (800, SLOW), (1200, SLOW)):
            done = [
                rig.run(
                    "write", "--epc", NEW, "--region", "fcc", transport_us=transport_us, slow=slow
                )[0]
                for _ in range(5)
            ]
            print(
                f"write at {transport_us} us, slowed {slow} times: {done.count(0)} of 5", flush=True
            )
        for count in (1, 10):
            for transport_us in (5000, 50_000):
                found_s = [round(time_to_find(rig, count, transport_us), 2) for _ in range(3)]
                print(
                    f"{count} EPCs and TIDs at {transport_us} us, in real time: {found_s} s",
                    flush=True,
                )
