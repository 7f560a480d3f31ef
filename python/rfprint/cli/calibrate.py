# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from rfprint.cli import live, options
from rfprint.cli.enroll import add_placements
from rfprint.cli.output import Printer, ProgressBar, Record, say
from rfprint.errors import InputError
from rfprint.tags.recorded import calibrate_recordings
from rfprint.tags.store import Store
from rfprint.tags.verifier.calibration import ADVISED_CALIBRATING_TAGS, FEWEST_CALIBRATING_TAGS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store")
    add_placements(parser, "*")
    parser.add_argument(
        "--tags",
        type=options.ranged(int, FEWEST_CALIBRATING_TAGS, 1000),
        default=ADVISED_CALIBRATING_TAGS,
        help="to read with a radio (default %(default)s)",
    )
    options.add_lot(parser)
    options.add_json(parser)
    live.add_radio_options(parser, required=False)
    live.add_positioner_options(parser)
    # One --rate serves both. A radio has a usual one, but a file must not be given that unasked.
    parser.set_defaults(radio_rate=parser.get_default("rate"))
    parser.conflict_handler = "resolve"
    options.add_sample_options(parser)


def _from_recordings(arguments: argparse.Namespace) -> list[Record]:
    recordings = list(map(options.opener(arguments), options.recordings(arguments)))
    with (
        Store(arguments.store) as store,
        ProgressBar("Calibrating", sum(map(len, recordings))) as progress,
    ):
        records = calibrate_recordings(
            store, recordings, arguments.station, progress, arguments.lot
        )
    return [dict(record) for record in records]


def _simulated(station: Any, bench: Any, tags: int) -> Iterator[Record]:
    for number in range(3 * tags):  # some may not be read, or not be enrolled
        bench.present(bench.stock(number))
        yield station.inspect()


def _live(arguments: argparse.Namespace) -> Iterator[Record]:
    Store(arguments.store).close()
    arguments.rate = arguments.rate or arguments.radio_rate
    with ExitStack() as cleanup:
        setup = live.set_up(arguments, cleanup)
        with live.station(arguments, setup, {}, {"calibrate": arguments.tags}) as station:
            say(f"Present {arguments.tags} enrolled tags that you know to be genuine, in turn.")
            results = station.each_result()
            if arguments.sim:
                results = _simulated(station, setup.bench, arguments.tags)
            for record in results:
                yield record
                if "calibrations" in record:
                    yield from record["calibrations"]
                    return
    raise InputError("not calibrated: too few of the simulated tags are enrolled in this store")


def run(arguments: argparse.Namespace) -> int:
    has_radio = arguments.sim or arguments.usrp is not None or arguments.soapy is not None
    if has_radio == bool(arguments.recordings):
        raise InputError("give either recordings of enrolled tags, or a radio such as --usrp")
    table, all_well = Printer(arguments.json, epc=24, tags=4, status=0), True
    try:
        for record in _live(arguments) if has_radio else _from_recordings(arguments):
            all_well &= record.get("calibrated", True)
            table.add_all([{key: record[key] for key in record if key != "calibrations"}])
    except KeyboardInterrupt:
        say("Stopping: it was interrupted before the calibration was finished.")
        raise
    return 0 if all_well else 1
