# SPDX-License-Identifier: GPL-3.0-or-later
"""`record` and the station through gr-uhd and gr-soapy: FCC, 100 us of transport, 4 ms retunes"""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from drivers import DriverRig, obstacle
from rfprint import open_recording
from rfprint.cli.grc import compile_flowgraph, share
from rfprint.sim.bench import Bench
from rfprint.sim.chips import Chip
from rfprint.sim.designs import CLONES
from rfprint.tags.decode import Decoding

TAGS, SECONDS = 6, 20


def record(rig: DriverRig, slow: int) -> None:
    rig.bench.present(rig.bench.stock(0))
    rig.bench.move_to(0.175)
    _, (line,), errors = rig.run("record", "r", "--region", "fcc", "--seconds", SECONDS, slow=slow)
    reads = Decoding(open_recording(rig.folder / line["recording"])).events()
    per_second = Counter(int(read["time_s"]) for read in reads)
    print(
        f"record, slowed {slow} times: {per_second.total() / SECONDS:.0f} reads a second, and "
        f"{min(per_second[second] for second in range(SECONDS))} in the worst;",
        next(line for line in errors.splitlines() if line.startswith("The")),
        flush=True,
    )
    for path in rig.folder.glob("r.sigmf-*"):
        path.unlink()


def results(rig: DriverRig, command: list[str], chips: list[Chip]) -> Iterator[dict]:
    rig.bench.present(chips[0])
    with rig.running(command, 900) as lines:
        for chip in chips[1:]:
            yield next(lines)
            rig.bench.present(chip)
        yield next(lines)


def station(rig: DriverRig, name: str, **device: int) -> None:
    store = rig.folder / f"{rig.driver}-{name}{sum(device.values())}.db"
    shared = ["--region", "fcc", "--positioner", rig.positioner]
    if name == "station":
        words = ["station", store, *shared]
        verify, enrol = rig.command(*words, **device), rig.command(*words, "--enroll", **device)
    else:
        program = compile_flowgraph(share(f"examples/rfprint/{name}.grc"), rig.folder)
        verify = [
            sys.executable,
            program,
            "--store",
            store,
            *shared,
            "--address",
            rig.arguments(**device),
        ]
        enrol = [*verify, "--enroll", "1"]
    chips = [rig.bench.stock(number) for number in range(TAGS)]
    enrolled = sum("refused" not in line for line in results(rig, enrol, chips))
    clones = [rig.bench.factory.clone(chip, kind) for chip, kind in zip(chips, 2 * CLONES)]
    verdicts = list(results(rig, verify, chips + clones))
    tally = [
        dict(Counter(line["code"] for line in part)) for part in (verdicts[:TAGS], verdicts[TAGS:])
    ]
    print(
        f"{name} {device}: {enrolled} of {TAGS} tags enrolled; genuine tags "
        f"{tally[0]}; clones {tally[1]}; {sum(line['moves'] for line in verdicts)} moves",
        flush=True,
    )


def run(folder: Path) -> None:
    for driver in ("usrp", "soapy"):
        print(f"--{driver}", flush=True)
        if reason := obstacle(driver):
            print(f"skipped: {reason}")
            continue
        with closing(DriverRig(Bench(0, visit=5), folder, driver)) as rig:
            record(rig, 3)
            station(rig, "station", transport_us=100)
            station(rig, f"{driver}_station", transport_us=100)
            station(rig, "station", transport_us=5000)
