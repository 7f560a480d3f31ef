# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import json
import sys
from collections.abc import Mapping
from typing import Any

from rfprint.cli import looking, options
from rfprint.cli.output import Printer, ProgressBar, Record, say
from rfprint.tags import batch
from rfprint.tags.decode import events_in

QUICK_SAMPLES = 5e8  # are decoded in about the second that other processes take to start


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recordings(parser)
    parser.add_argument("--all", action="store_true", help="trace every command, reply and failure")
    parser.add_argument(
        "--magnitude", action="store_true", help="demodulate the envelope, as the paper does"
    )
    parser.add_argument(
        "--between",
        nargs=2,
        type=looking.seconds,
        metavar=("START", "END"),
        help="only this part, in seconds from the recording's start",
    )
    looking.add_options(parser)
    options.add_workers(parser)
    options.add_json(parser)
    options.add_sample_options(parser)


def _row(event: Mapping[str, Any]) -> Record:
    content = next(event[key] for key in ("epc", "reason", "rn16", "bits") if key in event)
    rounded = {
        key: f"{event[key]:.{places}f}"
        for key, places in (
            ("time_s", 6),
            ("snr_db", 1),
            ("blf_hz", 0),
            ("rssi_db", 1),
            ("phase_rad", 2),
        )
        if key in event
    }
    note = " (repaired)" if event.get("repaired") else ""
    return {"what": event.get("name", event["type"]), "content": content + note, **rounded}


def run(arguments: argparse.Namespace) -> int:
    paths = options.recordings(arguments)
    opener = options.opener(arguments, verbosity=2)
    between_s = arguments.between = arguments.between and tuple(arguments.between)
    parts = batch.pieces(paths, opener, batch.DECODED_S, between_s)
    looking.check(arguments, parts)
    total, are_named = (
        sum(len(piece.samples) for piece in parts),
        len(paths) > 1 or paths != arguments.recordings,
    )
    columns = {"recording": max(map(len, paths))} if are_named else {}
    columns |= {"time_s": 10, "what": 11, "content": 26, "snr_db": 6, "blf_hz": 6, "rssi_db": 7}
    table = Printer(False, **columns, phase_rad=9)
    with (
        options.workers(arguments, total < QUICK_SAMPLES) as workers,
        ProgressBar("Decoding", total) as progress,
    ):
        for piece, lines in batch.decode(workers, parts, arguments.magnitude, arguments.all, say):
            if not arguments.json:
                table.add_all(_row(event) | {"recording": piece.name} for event in events_in(lines))
            elif are_named:
                end = f',"recording":{json.dumps(piece.name)}}}\n'.encode()
                sys.stdout.buffer.write(lines.replace(b"}\n", end))
            else:
                sys.stdout.buffer.write(lines)
            progress(len(piece.samples))
    sys.stdout.flush()
    looking.run(arguments, parts)
    return 0
