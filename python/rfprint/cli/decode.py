import argparse
import sys

from rfprint.cli import options
from rfprint.cli.output import ProgressBar, Record, Table, say
from rfprint.tags.decode import Decoding


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", help="SigMF, raw samples, .mat, .npy or .wav")
    parser.add_argument("--all", action="store_true", help="trace every command, reply and failure")
    parser.add_argument(
        "--magnitude", action="store_true", help="demodulate the envelope, as the paper does"
    )
    options.add_json(parser)
    options.add_sample_options(parser)


def _row(event: Record) -> Record:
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
    recording = options.opener(arguments)(arguments.recording)
    with ProgressBar("Decoding", len(recording)) as progress:
        decoding = Decoding(recording, arguments.magnitude, progress)
        if arguments.json:
            for lines in decoding.json_lines(arguments.all):
                sys.stdout.write(lines.decode())
        else:
            table = Table(
                False, time_s=10, what=11, content=26, snr_db=6, blf_hz=6, rssi_db=7, phase_rad=9
            )
            table.add_all(map(_row, decoding.events(arguments.all)))
    if not decoding.epcs:
        say(f"{recording.name}: no EPC was read ({decoding.why_no_epc()})")
    return 0
