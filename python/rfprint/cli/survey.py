# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from rfprint.cli import live, options
from rfprint.cli.output import Printer, say
from rfprint.errors import InputError
from rfprint.files import replacing
from rfprint.positioner.client import Client
from rfprint.station.meter import Gauge
from rfprint.tags.search import UNREAD_DB, Plan, SnrMap, grid
from rfprint.tags.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tags",
        type=options.ranged(int, 1, 1000),
        help="to survey, one after another (default 1, or with --sim 6)",
    )
    parser.add_argument("--output", type=Path, metavar="PNG", help="draw the heat map here")
    parser.add_argument("--store", help="keep the map in this store, for the station's search")
    options.add_json(parser)
    live.add_radio_options(parser)
    live.add_positioner_options(parser)


def _print_heat_map(distances_m: np.ndarray, snr_db: np.ndarray) -> None:
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    table = Grid(
        "cm",
        *(f"{100 * d:.3g}" for d in distances_m),
        title="SNR in dB",
        box=None,
        padding=(0, 0, 0, 1),
    )
    for number, row in enumerate(snr_db, 1):
        warmth = np.clip((row - 12) / 20, 0, 1)
        cells = (
            Text(
                f"{v:4.0f}" if v > UNREAD_DB else "   -",
                f"black on rgb({255 - int(180 * w)},{120 + int(110 * w)},110)",
            )
            for v, w in zip(row, warmth)
        )
        table.add_row(f"tag {number}", *cells)
    Console(width=max(80, 6 * len(distances_m) + 10)).print(table)


def run(arguments: argparse.Namespace) -> int:
    rows, table = [], Printer(True)
    with ExitStack() as cleanup:
        store = (
            cleanup.enter_context(Store(arguments.store, create=True)) if arguments.store else None
        )
        if not arguments.sim and not arguments.positioner:
            raise InputError("a survey needs --positioner; `rfprint positioner --manual` will do")
        setup = live.set_up(arguments, cleanup)
        travel_m = live.travel_m(arguments, setup)
        assert travel_m and setup.positioner
        distances_m, client = grid(travel_m), Client(setup.positioner, arguments.move_timeout)
        with Gauge(setup.radio, setup.reader, setup.listen_hz) as gauge:
            for number in range(arguments.tags or (6 if arguments.sim else 1)):
                if setup.bench:
                    setup.bench.present(setup.bench.stock(number))
                elif number:
                    say("Put in the next tag and press Enter.")
                    sys.stdin.readline()
                row = []
                for distance_m in distances_m.tolist():
                    client.move_to(distance_m)
                    found = gauge.measure(0.05 if arguments.sim else 0.2)
                    row.append(found.median_snr_db or UNREAD_DB)
                    if arguments.json:
                        table.add_all(
                            [
                                {
                                    "tag": number + 1,
                                    "distance_m": distance_m,
                                    "snr_db": found.median_snr_db,
                                    "reads": len(found.snr_db),
                                }
                            ]
                        )
                rows.append(row)
        snr_db = np.array(rows)
        if not arguments.json:
            _print_heat_map(distances_m, snr_db)
        if store:
            with store.transaction():
                plan = Plan.from_record(store.setting("search"))
                plan.maps[gauge.loop.power_db] = SnrMap.learn(distances_m, snr_db)
                store.set_setting("search", plan.record())
    if arguments.output:
        from rfprint.report import figures

        title = "SNR by distance" + (" (simulated)" if arguments.sim else "")
        with replacing(arguments.output) as file:
            figures.snr_heat_map(
                title, distances_m, snr_db, [f"tag {k + 1}" for k in range(len(rows))]
            ).savefig(file, format="png", dpi=150)
    return 0
