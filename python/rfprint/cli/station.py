# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import itertools
import signal
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from rfprint.cli import enroll, live, options
from rfprint.cli.output import Printer, Record, say
from rfprint.cli.verify import add_model_only
from rfprint.sim.bench import Bench
from rfprint.sim.blocks import DEMO_TAGS
from rfprint.sim.designs import CLONES
from rfprint.station.flowgraph import Station
from rfprint.tags import line_protocol
from rfprint.tags.enrolment import ADVISED_PLACEMENTS
from rfprint.tags.evidence import FEWEST_READS
from rfprint.tags.inspection import DEFAULT_MOVES, DEFAULT_READS, MOST_READS
from rfprint.tags.store import Store
from rfprint.verdict import GENUINE, PASSES

SIMULATED_CHECKS = 10  # five tags and their clones: every kind of clone, in a few seconds
_INTERRUPTED = "it was interrupted, by Ctrl-C or a signal"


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
        help="stop after this many results, or requests (default: never; but with --sim and no "
        f"trigger {SIMULATED_CHECKS}, or {DEMO_TAGS * ADVISED_PLACEMENTS} when enrolling)",
    )
    parser.add_argument(
        "--trigger",
        nargs="?",
        const=line_protocol.DEFAULT_ADDRESS,
        metavar="ADDRESS",
        help="inspect only when asked to over ZeroMQ, and answer (default %(const)s)",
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
        default=DEFAULT_MOVES,
        help="the most for one tag (default %(default)s)",
    )
    parser.add_argument(
        "--reads",
        type=options.ranged(int, FEWEST_READS, MOST_READS),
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


def _tags_to_enrol(bench: Bench, tags: int | None, placements: int) -> Iterator[Record]:
    """Each step puts a tag in the holder, and gives what only the simulator knows of it."""
    for number in itertools.islice(itertools.count(), tags):
        for _ in range(placements):
            bench.present(bench.stock(number))
            yield {}


def _tags_to_check(bench: Bench, tags: int) -> Iterator[Record]:
    for number, kind in zip(itertools.cycle(range(tags)), itertools.cycle(CLONES)):
        setting = bench.present(chip := bench.stock(number))
        yield {"truth": "genuine"}
        bench.present(bench.factory.clone(chip, kind), setting=setting)
        yield {"truth": "counterfeit", "clone": kind}


def simulated_enrolment(
    station: Station,
    bench: Bench,
    tags: int | None = DEMO_TAGS,
    placements: int = ADVISED_PLACEMENTS,
) -> Iterator[Record]:
    """With `tags` None, the stock never runs out."""
    return (station.inspect() for _ in _tags_to_enrol(bench, tags, placements))


def simulated_checks(station: Station, bench: Bench, tags: int = DEMO_TAGS) -> Iterator[Record]:
    """Each genuine tag is followed by a clone of it, of each kind in turn, put in exactly the same
    place."""
    return (station.inspect() | truth for truth in _tags_to_check(bench, tags))


def _trigger(arguments: argparse.Namespace, bench: Bench | None) -> dict[str, Any] | None:
    if arguments.trigger is None:
        return None
    settings = {"address": arguments.trigger, "count": arguments.count}
    if bench:  # which plays the conveyor too: each request brings the next tag
        tags = (
            _tags_to_enrol(bench, None, ADVISED_PLACEMENTS)
            if arguments.enroll
            else _tags_to_check(bench, DEMO_TAGS)
        )
        settings["on_request"] = lambda _: next(tags)
    return settings


def _records_in(answer: Record) -> list[Record]:
    """An answer that the verifier was too late for has none of its own."""
    truth = {key: answer[key] for key in ("truth", "clone") if key in answer}
    alone = {key: answer[key] for key in ("epc", "verdict", "reason", "outcome")}
    records = answer["results"] or [alone | {"request": answer["id"], "status": answer["reason"]}]
    return [record | truth for record in records]


def _batches(arguments: argparse.Namespace, station: Station, bench: Any) -> Iterator[list[Record]]:
    """The records of each thing that --count counts."""
    if arguments.trigger is not None:
        return map(_records_in, station.each_result())
    if not bench:
        results = station.each_result()
    elif arguments.enroll:
        results = simulated_enrolment(station, bench, None)
    else:
        results = simulated_checks(station, bench)
    return ([record] for record in results)


def _count(arguments: argparse.Namespace) -> tuple[int | None, str]:
    """When to stop, and what to say then."""
    if arguments.count or not arguments.sim or arguments.trigger is not None:
        return arguments.count, f"--count {arguments.count} was reached"
    count = DEMO_TAGS * ADVISED_PLACEMENTS if arguments.enroll else SIMULATED_CHECKS
    return count, f"the simulated bench gives {count} results, unless --count asks for more"


def _run(arguments: argparse.Namespace) -> int:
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
        station = live.station(arguments, setup, risk, verifier, _trigger(arguments, setup.bench))
        table = (
            enroll.results_table(arguments.json)
            if arguments.enroll
            else verdict_table(arguments.json, arguments.sim)
        )
        count, why = _count(arguments)
        hint = "" if arguments.sim else " Present a tag; Ctrl-C stops."
        if trigger := station.station.trigger:
            hint = f" Waiting for requests at {trigger.address}; Ctrl-C stops."
        with station:
            try:
                say(f"Running on {setup.radio.description}.{hint}")
                for batch in itertools.islice(_batches(arguments, station, setup.bench), count):
                    all_well &= all(
                        record.get("verdict", GENUINE) in PASSES and "refused" not in record
                        for record in batch
                    )
                    table.add_all(batch)
            except KeyboardInterrupt:
                why = _INTERRUPTED
            say(f"Stopping: {why}.")
        live.report_timing(station.reader)
    return 0 if all_well else 1


def run(arguments: argparse.Namespace) -> int:
    # Losing its terminal would otherwise kill it with the carrier on, and a request unanswered.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        say(f"Stopping: {_INTERRUPTED}.")
        raise
    except BrokenPipeError:
        say("Stopping: the program that read its output has closed the pipe.")
        raise
