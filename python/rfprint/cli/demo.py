# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import itertools
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import rfprint
from rfprint.cli import live, options
from rfprint.cli.live import add_population
from rfprint.cli.output import ProgressBar, say
from rfprint.cli.station import simulated_checks, simulated_enrolment, verdict_table
from rfprint.sim.blocks import DEMO_TAGS
from rfprint.sim.chips import MEASURED
from rfprint.station.flowgraph import Station

READS = 24  # for each enrolment; a quarter of the station's, to be quick


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gui", action="store_true", help="open the live window")
    parser.add_argument(
        "--tags",
        type=options.ranged(int, 5, 1000),
        default=DEMO_TAGS,
        help="to enrol (default %(default)s)",
    )
    parser.add_argument(
        "--checks",
        type=options.ranged(int, 1, 100_000),
        default=16,
        help="tags to judge (default 16)",
    )
    add_population(parser, MEASURED)
    options.add_seed(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.gui:
        from rfprint.cli.grc import run_example

        return run_example("live_demo")
    bench = rfprint.simulated_bench(arguments.seed, population=arguments.population)
    with closing(bench), tempfile.TemporaryDirectory(prefix="rfprint-") as folder:

        def station(enroll: bool) -> Station:
            risk = {
                "travel_m": bench.travel_m,
                "automatic": False,
                "reads": READS if enroll else None,
            }
            verifier = {"store": str(Path(folder) / "tags.db"), "enroll": enroll}
            return Station(
                live.simulated_radio(bench),
                {"region": "shielded"},
                risk,
                verifier,
                bench.positioner_address,
            )

        say(
            f"Simulated bench, with the {arguments.population} population of chips. Enrolling "
            f"{arguments.tags} genuine tags of one model, each presented once."
        )
        with (
            station(enroll=True) as running,
            ProgressBar("Enrolling", arguments.tags) as progress,
        ):
            for _ in simulated_enrolment(running, bench, arguments.tags, placements=1):
                progress()
        say(
            "Now each is placed afresh, and then a clone with its EPC is put in the same place: an "
            "ordinary chip of its model, a rewritable one with its TID too, or a replay.\n"
        )
        table, tally = verdict_table(arguments.json, simulated=True), Counter[tuple[str, str]]()
        with station(enroll=False) as running:
            for record in itertools.islice(
                simulated_checks(running, bench, arguments.tags), arguments.checks
            ):
                table.add_all([record])
                tally[record["truth"], record["verdict"]] += 1
    say("")
    for truth, label in (("genuine", "Genuine tags"), ("counterfeit", "Clones")):
        say(
            f"{label}: "
            + (
                ", ".join(
                    f"{count} {verdict}" for (t, verdict), count in tally.items() if t == truth
                )
                or "none"
            )
        )
    live.report_timing(running.reader)
    return 0
