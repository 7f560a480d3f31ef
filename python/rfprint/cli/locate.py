# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.cli import carpark, evaluation, options
from rfprint.cli.output import Printer, printable, say
from rfprint.errors import InputError
from rfprint.locate import METHODS, LocationModel, Patterns, read_patterns, read_places, train
from rfprint.locate.paper import Points
from rfprint.locate.patterns import folded

_OF_TABLES = ("_column", "not_heard", "places", "receivers")
_TABLES = "CSV, TSV, xlsx or JSON lines; or a folder of them, one for each location"


def configure(parser: argparse.ArgumentParser) -> None:
    add = options.actions(parser)

    command = add("train", "learn locations from tables of signal strength", _train)
    command.add_argument("model", help="the file to write")
    command.add_argument("tables", nargs="+", metavar="table", help=_TABLES)
    command.add_argument("--method", choices=METHODS, default="default")
    _add_false_accept(command)
    _add_table_options(command)
    options.add_json(command)

    command = add("predict", "say where each row was heard from", _predict)
    command.add_argument("model")
    command.add_argument("tables", nargs="+", metavar="table", help=_TABLES)
    _add_window(command, 1)
    _add_false_accept(command)
    _add_table_options(command)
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
    _add_false_accept(command)
    _add_table_options(command)
    options.add_seed(command)
    evaluation.add_options(command, "locate.html")

    command = add(
        "reads", "decode one recording for each antenna into a log, as JSON lines", _reads
    )
    command.add_argument(
        "recordings", nargs="+", metavar="recording", help="antennas 1, 2, 3...; or a folder"
    )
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


def _add_false_accept(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--false-accept",
        type=options.share,
        metavar="RATE",
        help="share of rows from untrained places that may get a location, as 0.01 or 1%% "
        "(default: refuse only what is unlike 98%% of the survey)",
    )


def _add_table_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("columns, by heading or by number from 1")
    group.add_argument("--location-column", metavar="COLUMN")
    for role, text in (
        ("receiver", "of a log; give it twice for a reader and its antenna"),
        ("rss", "of a log; or once for each receiver's column"),
        ("tag", "what tells one tag from another"),
        ("ignore", "one to leave out; may be repeated"),
    ):
        group.add_argument(
            f"--{role}-column", action="append", default=[], metavar="COLUMN", help=text
        )
    parser.add_argument(
        "--not-heard",
        type=float,
        action="append",
        default=[],
        metavar="VALUE",
        help="a number that means so, besides blanks, -200, -128, 0 and 100",
    )
    parser.add_argument("--places", metavar="TABLE", help="each location's name, x and y")
    parser.add_argument(
        "--receivers", metavar="TABLE", help="each receiver's name, x and y, for lateration"
    )


def _read(arguments: argparse.Namespace, labelled: bool) -> Patterns:
    roles = ("receiver", "rss", "tag", "ignore")
    columns = {role: getattr(arguments, f"{role}_column") for role in roles}
    patterns = read_patterns(
        arguments.tables,
        labelled,
        arguments.location_column,
        columns,
        lambda line: say(printable(f"rfprint: {line}")),
    )
    if arguments.places:
        given = {folded(name): at for name, at in read_places(arguments.places).items()}
        names = set(patterns.location.tolist()) if labelled else ()  # type: ignore[union-attr]
        matched = {name: given[folded(name)] for name in names if folded(name) in given}
        if labelled and not matched:
            raise InputError(f"{arguments.places} names none of the locations")
        patterns.places |= matched or given
    return patterns


def _receivers(arguments: argparse.Namespace, method: str = "lateration") -> Points | None:
    if arguments.receivers and method != "lateration":
        raise InputError(f"--receivers is for lateration, and the method is {method}")
    return read_places(arguments.receivers) if arguments.receivers else None


def _train(arguments: argparse.Namespace) -> int:
    LocationModel.check_writable(arguments.model)
    receivers = _receivers(arguments, arguments.method)
    model = train(
        _read(arguments, True),
        arguments.method,
        arguments.not_heard,
        receivers,
        arguments.false_accept,
    )
    model.save(arguments.model)
    summary = {
        "rows": len(model.training),
        "locations": len(model.locations),
        "validated_accuracy": model.validated and round(model.validated, 4),
        "known_refused": round(float(np.mean(model.extent.known > model.limit)), 4),
        "strangers_passed": round(float(np.mean(model.extent.strangers <= model.limit)), 4),
        "receivers": model.receivers if arguments.json else ", ".join(model.receivers),
    }
    Printer(arguments.json, **dict.fromkeys(summary, 0)).add(summary)
    return 0


def _predict(arguments: argparse.Namespace) -> int:
    model = LocationModel.load(arguments.model)
    if receivers := _receivers(arguments, getattr(model.method, "method", "default")):
        model = train(
            model.training, "lateration", model.scale.sentinels, receivers, model.false_accept
        )
    model = model.accepting(arguments.false_accept)
    patterns = _read(arguments, False)
    model.scale.sentinels += arguments.not_heard
    if (
        patterns.named
        and model.training.named
        and (unknown := patterns.unknown_to(model.receivers))
    ):
        say(
            printable(
                f"rfprint: unused, as the model has no such receiver: {', '.join(unknown[:10])}"
            )
        )
    if arguments.places:
        own = set(map(folded, patterns.places))
        model.training.places = {k: at for k, at in model.places.items() if folded(k) not in own}
    columns = {"line": 7, "location": 12, "confidence": 10}
    columns |= {"x": 7, "y": 7, "error": 7} if model.places or patterns.places else {}
    columns |= {key: 24 for key in ("tag", "file") if getattr(patterns, key) is not None}
    fix = model.predict(patterns, arguments.window)
    for name, rows in zip(model.receivers, fix.silent.T):
        if rows.any():
            first = np.asarray(patterns.line)[rows.argmax()]
            say(
                printable(
                    f"rfprint: the receiver {name} is silent in {rows.sum()} rows from line {first}"
                )
            )
    columns |= {"reason": 0} if any(fix.reason) else {}
    Printer(arguments.json, **columns).add_many(model.records(patterns, fix=fix))
    return 0


def _evaluate(arguments: argparse.Namespace) -> int:
    from rfprint.sim.carpark import RECEIVERS, Site
    from rfprint.study.locate import Settings, evaluate

    receivers = _receivers(arguments)
    if simulated := not arguments.tables:
        given = [
            key for key, value in vars(arguments).items() if value and key.endswith(_OF_TABLES)
        ]
        if given:
            raise InputError(f"--{given[0].replace('_', '-')} needs a table; none is named")
        patterns, receivers = Site(arguments.seed).survey(), dict(RECEIVERS)
        origin = f"a car park of 8 slots, seed {arguments.seed}"
    else:
        patterns = _read(arguments, True)
        origin = ", ".join(Path(table).resolve().name for table in arguments.tables[:3])
    settings = Settings(
        arguments.split,
        arguments.window,
        tuple(arguments.not_heard),
        receivers,
        arguments.quick,
        arguments.false_accept,
    )
    return evaluation.run(
        arguments, lambda workers: evaluate(workers, patterns, origin, simulated, settings)
    )


def _reads(arguments: argparse.Namespace) -> int:
    from rfprint.tags.decode import Decoding

    def reads(antenna: int, decoding: Decoding) -> Iterator[dict[str, Any]]:
        for event in decoding.events():
            keys = ("time_s", "epc", "rssi_db", "phase_rad", "center_frequency")
            record = {"antenna": antenna, **{key: event.get(key) for key in keys if key in event}}
            yield record | ({"location": arguments.location} if arguments.location else {})
        if not decoding.epcs:
            say(f"{decoding.recording.name}: no EPC was read ({decoding.why_no_epc()})")

    decodings = [
        Decoding(options.opener(arguments)(path)) for path in options.recordings(arguments)
    ]
    streams = [reads(antenna, decoding) for antenna, decoding in enumerate(decodings, 1)]
    # Antennas that hear one reply time it a little differently, and must still come in turn.
    Printer(True).add_all(heapq.merge(*streams, key=lambda read: round(read["time_s"], 3)))
    if not any(decoding.epcs for decoding in decodings):
        raise InputError("no antenna read a tag")
    return 0


run = options.run_action
