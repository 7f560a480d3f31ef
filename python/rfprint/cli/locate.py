import argparse
import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rfprint.cli import carpark, evaluation, options
from rfprint.cli.output import Table, say
from rfprint.errors import InputError
from rfprint.locate import METHODS, LocationModel, Patterns, read_patterns, read_places, train

_TABLES = "CSV, TSV, xlsx or JSON lines; or a folder of them, one for each location"


def configure(parser: argparse.ArgumentParser) -> None:
    add = options.actions(parser)

    command = add("train", "learn locations from tables of signal strength", _train)
    command.add_argument("model", help="the file to write")
    command.add_argument("tables", nargs="+", metavar="table", help=_TABLES)
    command.add_argument("--method", choices=METHODS, default="default")
    _add_table_options(command)
    options.add_json(command)

    command = add("predict", "say where each row was heard from", _predict)
    command.add_argument("model")
    command.add_argument("tables", nargs="+", metavar="table", help=_TABLES)
    _add_window(command, 1)
    command.add_argument("--location-column", metavar="COLUMN", help="of the true location, if any")
    options.add_json(command)

    command = add("evaluate", "compare the methods, split by time", _evaluate)
    command.add_argument(
        "tables", nargs="*", metavar="table", help=f"{_TABLES} (default: a simulation)"
    )
    command.add_argument("--split", choices=("time", "folds", "shuffled"), default="time")
    command.add_argument(
        "--quick", action="store_true", help="leave out the curves against receivers"
    )
    _add_window(command, 5)
    _add_table_options(command)
    options.add_seed(command)
    evaluation.add_options(command, "locate.html")

    command = add(
        "reads", "decode one recording for each antenna into a log, as JSON lines", _reads
    )
    command.add_argument("recordings", nargs="+", metavar="recording", help="antennas 1, 2, 3...")
    command.add_argument("--location", help="where the tags were, for training")
    options.add_json(command)
    options.add_sample_options(command)

    carpark.add_commands(add)


def _add_window(parser: argparse.ArgumentParser, default: int) -> None:
    parser.add_argument(
        "--window",
        type=options.ranged(int, 1, 1000),
        default=default,
        metavar="ROWS",
        help="pool this many rows of a tag that stands still (default %(default)s)",
    )


def _add_table_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--location-column", metavar="COLUMN", help="its heading, or its number from 1"
    )
    parser.add_argument(
        "--not-heard",
        type=float,
        action="append",
        default=[],
        metavar="VALUE",
        help="a number that means so, besides blanks, -200, 0 and 100",
    )
    parser.add_argument("--places", metavar="TABLE", help="each location's name, x and y")
    parser.add_argument(
        "--receivers", metavar="TABLE", help="each receiver's name, x and y, for lateration"
    )


def _labelled(arguments: argparse.Namespace) -> Patterns:
    patterns = read_patterns(arguments.tables, True, arguments.location_column)
    patterns.places |= read_places(arguments.places) if arguments.places else {}
    return patterns


def _train(arguments: argparse.Namespace) -> int:
    LocationModel.check_writable(arguments.model)
    receivers = read_places(arguments.receivers) if arguments.receivers else None
    model = train(_labelled(arguments), arguments.method, arguments.not_heard, receivers)
    model.save(arguments.model)
    summary = {
        "rows": len(model.training),
        "locations": len(model.locations),
        "validated_accuracy": model.validated and round(model.validated, 4),
        "receivers": model.receivers if arguments.json else ", ".join(model.receivers),
    }
    Table(arguments.json, rows=7, locations=9, validated_accuracy=18, receivers=0).add(summary)
    return 0


def _predict(arguments: argparse.Namespace) -> int:
    model = LocationModel.load(arguments.model)
    patterns = read_patterns(arguments.tables, location_column=arguments.location_column)
    columns = {"line": 7, "location": 12, "confidence": 10}
    columns |= {"x": 7, "y": 7, "error": 7} if model.places else {}
    columns |= {key: 24 for key in ("tag", "file") if getattr(patterns, key) is not None}
    Table(arguments.json, **columns).add_many(model.records(patterns, arguments.window))
    return 0


def _evaluate(arguments: argparse.Namespace) -> int:
    from rfprint.sim.carpark import RECEIVERS, Site
    from rfprint.study.locations import Settings, evaluate

    receivers = read_places(arguments.receivers) if arguments.receivers else None
    if simulated := not arguments.tables:
        patterns, receivers = Site(arguments.seed).survey(), dict(RECEIVERS)
        origin = f"a car park of 8 slots, seed {arguments.seed}"
    else:
        patterns = _labelled(arguments)
        origin = ", ".join(Path(table).resolve().name for table in arguments.tables[:3])
    settings = Settings(
        arguments.split, arguments.window, tuple(arguments.not_heard), receivers, arguments.quick
    )
    return evaluation.run(
        arguments, lambda workers: evaluate(workers, patterns, origin, simulated, settings)
    )


def _reads(arguments: argparse.Namespace) -> int:
    from rfprint.tags.decode import Decoding

    def reads(antenna: int, decoding: Decoding) -> Iterator[dict[str, Any]]:
        for event in decoding.events():
            keys = ("time_s", "epc", "rssi_db", "phase_rad", "center_frequency")
            record = {"antenna": antenna, **{key: event[key] for key in keys if key in event}}
            yield record | ({"location": arguments.location} if arguments.location else {})
        if not decoding.epcs:
            say(f"{decoding.recording.name}: no EPC was read ({decoding.why_no_epc()})")

    decodings = [Decoding(options.opener(arguments)(path)) for path in arguments.recordings]
    streams = [reads(antenna, decoding) for antenna, decoding in enumerate(decodings, 1)]
    # Antennas that hear one reply time it a little differently, and must still come in turn.
    Table(True).add_all(heapq.merge(*streams, key=lambda read: round(read["time_s"], 3)))
    if not any(decoding.epcs for decoding in decodings):
        raise InputError("no antenna read a tag")
    return 0


run = options.run_action
