# SPDX-License-Identifier: GPL-3.0-or-later
"""`locate serve`, `ask` and `demo`."""

import argparse
import csv
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfprint.cli import options
from rfprint.cli.output import Printer, printable, say
from rfprint.locate import LocationModel, train
from rfprint.locate.client import ADDRESS, EVENTS, ask

if TYPE_CHECKING:
    from rfprint.locate.carpark import CarPark


def add_commands(add: Callable[..., argparse.ArgumentParser]) -> None:
    command = add("serve", "keep track of which tag is in which slot, over ZeroMQ", _serve)
    command.add_argument("model")
    command.add_argument(
        "--state", metavar="FILE", help="what survives a restart (default: MODEL.state)"
    )
    command.add_argument(
        "--address", default=ADDRESS, help="for reports and questions (default %(default)s)"
    )
    command.add_argument("--events", default=EVENTS, help="where tags listen (default %(default)s)")
    command.add_argument(
        "--reads", type=options.ranged(int, 1, 20), default=5, help="to pool (default 5)"
    )
    command.add_argument(
        "--patience",
        type=options.ranged(float, 0.05, 600),
        default=4.0,
        metavar="SECONDS",
        help="how late a report may be (default 4)",
    )
    options.add_json(command)

    command = add("ask", "ask a running server where a tag is, or which slots are free", _ask)
    command.add_argument("tag", nargs="?", help="without it, the free slots are listed")
    command.add_argument("--address", default=ADDRESS, help="default %(default)s")
    options.add_json(command)

    command = add("demo", "run the server on a simulated car park, with a map", _demo)
    command.add_argument("--survey", type=Path, metavar="CSV", help="only write its training table")
    options.add_seed(command)
    options.add_json(command)


def drawn(park: "CarPark") -> str:
    """The slots in rows, by their coordinates if they have them."""
    places, slots = park.model.places, list(park.slots.values())
    if all(slot.name in places for slot in slots):
        slots.sort(key=lambda slot: (-places[slot.name][1], places[slot.name][0]))
        rows = [list(row) for _, row in groupby(slots, lambda slot: places[slot.name][1])]
    else:
        rows = [slots]

    def line(cells: Iterable[str]) -> str:
        return "|" + "".join(f" {printable(cell)[-8:]:^8} |" for cell in cells)

    lines = []
    for part in (row[k : k + 8] for row in rows for k in range(0, len(row), 8)):
        edge = "+" + "----------+" * len(part)
        names = line(slot.name for slot in part)
        lines += [edge, names, line(slot.tag or "?" * slot.occupied for slot in part), edge]
    return "\n".join(lines)


def _show(event: dict[str, Any], park: "CarPark", as_json: bool) -> None:
    if as_json:
        Printer(True).add_all([event])
    elif event["type"] == "located":
        note = "; it is unlike the survey, so the pattern was learned" * event["learned"]
        if event["reported_by"]:
            note = f", though it was the sensor of {event['reported_by']} that reported it"
        print(printable(f"{event['tag']} is in {event['slot']} ({event['confidence']:.0%}){note}"))
        print(drawn(park) if len(park.slots) <= 64 else "", flush=True)
    elif event["type"] == "receiver":
        state = "has gone silent" if event["silent"] else "is heard from again"
        print(printable(f"The receiver {event['receiver']} {state}"), flush=True)
    elif event["type"] in ("arrived", "left"):
        moved = "arrived in" if event["type"] == "arrived" else "left"
        print(printable(f"A car has {moved} {event['slot']}"), flush=True)


def _serve(arguments: argparse.Namespace) -> int:
    from rfprint.locate.carpark import Timing
    from rfprint.locate.protocol import CarParkServer

    server: CarParkServer = CarParkServer(
        LocationModel.load(arguments.model),
        arguments.state or f"{arguments.model}.state",
        arguments.address,
        arguments.events,
        Timing(arguments.reads, arguments.patience),
        lambda event: _show(event, server.park, arguments.json),
    )
    with suppress(KeyboardInterrupt):
        say(f"Listening on {server.address}; events on {server.events}")
        server.run()
    return 0


def _ask(arguments: argparse.Namespace) -> int:
    if arguments.tag:
        reply = ask(arguments.address, type="where", tag=arguments.tag)
        Printer(arguments.json, tag=24, slot=10, confidence=10, since=0).add(reply)
    else:
        free = ask(arguments.address, type="free")["free"]
        Printer(arguments.json, slot=0).add_all({"slot": slot, "occupied": False} for slot in free)
    return 0


def _demo(arguments: argparse.Namespace) -> int:
    from rfprint.locate.carpark import Timing
    from rfprint.locate.protocol import CarParkServer
    from rfprint.sim.carpark import Site, Traffic

    site = Site(arguments.seed)
    survey = site.survey()
    if arguments.survey:
        with arguments.survey.open("x", newline="") as file:
            table = csv.writer(file)
            table.writerow(["location", "x", "y", *survey.receivers])
            for slot, rss in zip(survey.location, survey.rss):  # type: ignore[arg-type]
                levels = (f"{level:g}" if level == level else "" for level in rss)
                table.writerow([slot, *survey.places[slot], *levels])
        return 0
    truth: dict[str, str] = {}

    def show(event: dict[str, Any]) -> None:
        if event["type"] != "send":
            extra = {"truth": truth[event["tag"]]} if event["type"] == "located" else {}
            _show(event | extra, server.park, arguments.json)

    def play() -> None:
        with closing(Traffic(site, server.address, server.events)) as traffic:

            def arrive(story: str, **cars: str) -> None:
                say(f"\n{story}")
                truth.update(cars)
                traffic.arrive(cars, server.stopping)

            arrive("One car parks.", car1="A1")
            arrive("Two park side by side at once.", car2="B2", car3="B3")
            site.obstruct("A4", like="A3")
            site.shade("A4", [0, 0, 0, 0, 8, 0, 0])  # so that it is not simply A3
            arrive("A van has changed what the receivers hear from A4.", car4="A4")
            traffic.leave("A4")
            arrive("Another car takes that slot.", car5="A4")
            say(f"\nFree: {', '.join(ask(server.address, type='free')['free'])}")
            say(f"car3 is in {ask(server.address, type='where', tag='car3')['slot']}")

    with tempfile.TemporaryDirectory(prefix="rfprint-") as folder:
        sockets = (f"ipc://{folder}/{name}" for name in ("reports", "events"))
        server: CarParkServer = CarParkServer(
            train(survey), Path(folder, "state"), next(sockets), next(sockets), Timing(5, 1.0), show
        )
        with ThreadPoolExecutor(1) as pool:
            story = pool.submit(play)
            story.add_done_callback(lambda _: server.stopping.set())
            server.run()
        story.result()
    return 0
