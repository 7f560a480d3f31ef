import argparse

from rfprint.cli import options
from rfprint.cli.output import ProgressBar, Table
from rfprint.tags.recorded import enrol_recordings
from rfprint.tags.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", help="an SQLite file, made if it is missing")
    parser.add_argument("recordings", nargs="+", metavar="recording", help="one placement each")
    parser.add_argument("--name", help="of the tag (default: its EPC)")
    parser.add_argument("--product", help="its product line or model, when a store holds several")
    options.add_json(parser)
    options.add_sample_options(parser)


def results_table(as_json: bool) -> Table:
    return Table(as_json, name=24, reads=5, snr_db=6, placements=10, status=0)


def run(arguments: argparse.Namespace) -> int:
    recordings = list(map(options.opener(arguments), arguments.recordings))
    with (
        Store(arguments.store, create=True) as store,
        ProgressBar("Enrolling", sum(map(len, recordings))) as progress,
    ):
        records = enrol_recordings(store, recordings, arguments.name, arguments.product, progress)
    results_table(arguments.json).add_all(records)
    return 0
