# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
from contextlib import ExitStack, suppress

from rfprint.cli import options
from rfprint.cli.output import Printer, say
from rfprint.errors import InputError
from rfprint.positioner.protocol import DEFAULT_ADDRESS, MOVE_TIMEOUT_S, PositionerError, Stage
from rfprint.positioner.server import PositionerServer
from rfprint.tags.search import grid


def configure(parser: argparse.ArgumentParser) -> None:
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--grbl", metavar="PORT", help="a GRBL 1.1 controller's serial port")
    kind.add_argument("--manual", action="store_true", help="ask the person at this terminal")
    kind.add_argument("--sim", action="store_true", help="the simulated bench's rail")
    parser.add_argument(
        "--address", default=DEFAULT_ADDRESS, help="to listen on (default %(default)s)"
    )
    parser.add_argument(
        "--travel",
        type=options.metres,
        nargs=2,
        metavar=("NEAR", "FAR"),
        help="in metres; required for GRBL (otherwise 0.1 0.4)",
    )
    options.add_json(parser)
    grbl = parser.add_argument_group("GRBL")
    grbl.add_argument(
        "--zero",
        type=options.ranged(float, -100, 100),
        metavar="M",
        help="the tag's distance at machine position 0, once homed",
    )
    grbl.add_argument("--axis", type=str.upper, choices=("X", "Y", "Z"), default="X")
    grbl.add_argument(
        "--reverse", action="store_true", help="the distance falls as the coordinate grows"
    )
    grbl.add_argument(
        "--feed",
        type=options.ranged(float, 1, 60_000),
        default=1500,
        metavar="MM_MIN",
        help="default 1500",
    )
    grbl.add_argument("--home", action="store_true", help="run the homing cycle first")
    grbl.add_argument(
        "--at",
        type=options.metres,
        metavar="M",
        help="the tag's present distance, for a rail that is not to be homed",
    )


def _stage(arguments: argparse.Namespace, cleanup: ExitStack) -> Stage:
    near, far = arguments.travel or (0.1, 0.4)
    travel_m = near, far
    grid(travel_m)
    if arguments.manual:
        from rfprint.positioner.manual import Operator

        return Operator(travel_m)
    if arguments.sim:
        from rfprint.sim.bench import Bench

        bench = Bench()
        bench.travel_m = travel_m
        return bench
    if arguments.travel is None:
        raise InputError("a rail is not moved on a guess: give --travel")
    from rfprint.positioner.grbl import GrblStage

    try:
        stage = GrblStage(
            arguments.grbl,
            travel_m,
            arguments.zero,
            arguments.axis,
            arguments.reverse,
            arguments.feed,
            arguments.home,
            arguments.at,
        )
    except PositionerError as error:
        raise InputError(str(error)) from error
    cleanup.callback(stage.close)
    if (longest_s := stage.seconds_for(far - near)) > 0.9 * MOVE_TIMEOUT_S:
        say(f"A move can take {longest_s:.0f} s, so give the station a longer --move-timeout.")
    return stage


def run(arguments: argparse.Namespace) -> int:
    with ExitStack() as cleanup, suppress(KeyboardInterrupt):
        stage = _stage(arguments, cleanup)
        server = PositionerServer(stage, arguments.address)
        near, far = stage.travel_m
        Printer(arguments.json, address=24, min_m=5, max_m=5).add_all(
            [{"address": server.address, "min_m": near, "max_m": far}]
        )
        say("Serving; Ctrl-C stops.")
        server.serve()
    return 0
