# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import itertools
from collections.abc import Iterator
from contextlib import ExitStack

from rfprint.cli import enroll, live, options
from rfprint.cli.output import Printer, Record, say
from rfprint.cli.verify import add_model_only
from rfprint.sim.bench import Bench
from rfprint.sim.blocks import DEMO_TAGS
from rfprint.sim.designs import CLONES
from rfprint.station.flowgraph import Station
from rfprint.tags.inspection import DEFAULT_READS
from rfprint.tags.store import Store
from rfprint.verdict import GENUINE, PASSES


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store")
    parser.add_argument(
        "--enroll", action="store_true", help="enrol each tag presented, as one placement"
    )
    parser.add_argument("--name", help="of the tag to enrol, or to check against")
    parser.add_argument(
        "--product", help="to enrol under, or to check for in place of each tag's own chip"
    )
    parser.add_argument(
        "--count",
        type=options.ranged(int, 1, 1e12),
        help="stop after this many results (default: never, or with --sim 10)",
    )
    parser.add_argument(
        "--publish",
        metavar="ADDRESS",
        help="publish results over ZeroMQ, such as tcp://127.0.0.1:5592",
    )
    parser.add_argument(
        "--threshold",
        type=options.decibels,
        metavar="DB",
        help="SNR needed (default: the store's, or 20)",
    )
    parser.add_argument(
        "--moves",
        type=options.ranged(int, 0, 200),
        default=6,
        help="the most for one tag (default 6)",
    )
    parser.add_argument(
        "--reads",
        type=options.ranged(int, 4, 10_000),
        help=f"for one result (default {DEFAULT_READS}, or a few where TID and silicon decide)",
    )
    add_model_only(parser)
    parser.add_argument(
        "--replace", action="store_true", help="when enrolling, drop what was enrolled for each tag"
    )
    parser.add_argument(
        "--station", metavar="NAME", help="of this station, for its calibrations and the record"
    )
    options.add_false_accept(parser)
    options.add_lot(parser)
    options.add_json(parser)
    live.add_radio_options(parser)
    live.add_positioner_options(parser)


def verdict_table(as_json: bool, simulated: bool) -> Printer:
    truth = {"truth": 11, "clone": 10} if simulated else {}
    return Printer(
        as_json, epc=24, **truth, verdict=12, score=8, moves=5, distance_m=10, snr_db=6, reason=0
    )


def simulated_enrolment(
    station: Station, bench: Bench, tags: int = DEMO_TAGS, placements: int = 3
) -> Iterator[Record]:
    for number in range(tags):
        for _ in range(placements):
            bench.present(bench.stock(number))
            yield station.inspect()


def simulated_checks(station: Station, bench: Bench, tags: int = DEMO_TAGS) -> Iterator[Record]:
    """Each genuine tag is followed by a clone of it, of each kind in turn, put in exactly the same
    place."""
    for number, kind in zip(itertools.cycle(range(tags)), itertools.cycle(CLONES)):
        setting = bench.present(chip := bench.stock(number))
        yield station.inspect() | {"truth": "genuine"}
        bench.present(bench.factory.clone(chip, kind), setting=setting)
        yield station.inspect() | {"truth": "counterfeit", "clone": kind}


def run(arguments: argparse.Namespace) -> int:
    Store(arguments.store, create=arguments.enroll).close()
    all_well = True
    with ExitStack() as cleanup:
        setup = live.set_up(arguments, cleanup)
        risk = {
            "threshold_db": arguments.threshold,
            "most_moves": arguments.moves,
            "reads": arguments.reads,
        }
        verifier = {
            key: getattr(arguments, key) for key in ("false_accept", "enroll", "name", "product")
        } | {"model_only": arguments.model, "replaces": arguments.replace}
        station = live.station(arguments, setup, risk, verifier)
        table = (
            enroll.results_table(arguments.json)
            if arguments.enroll
            else verdict_table(arguments.json, arguments.sim)
        )
        results: Iterator[Record] = iter(station.results.get, None)
        if arguments.sim:
            results = (simulated_enrolment if arguments.enroll else simulated_checks)(
                station, setup.bench
            )
        count = arguments.count or (10 if arguments.sim and not arguments.enroll else None)
        with station:
            say(
                f"Running on {setup.radio.description}. "
                + ("" if arguments.sim else "Present a tag; Ctrl-C stops.")
            )
            try:
                for record in itertools.islice(results, count):
                    all_well &= record.get("verdict", GENUINE) in PASSES and "refused" not in record
                    table.add_all([record])
            except KeyboardInterrupt:
                say("Stopping.")
        live.report_timing(station.reader)
    return 0 if all_well else 1
