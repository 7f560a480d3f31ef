# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
from pathlib import Path

import numpy as np

from rfprint import _core
from rfprint.cli import live, options
from rfprint.cli.output import Printer, say
from rfprint.errors import InputError, refusing
from rfprint.files import replacing
from rfprint.regions import REGIONS, limits_in_words

# For players that take no floats, such as hackrf_transfer.
INTEGERS = {".ci8": np.int8, ".cs8": np.int8, ".ci16": np.int16, ".cs16": np.int16}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "This transmits nothing. Play the file at one tag with any transmitter, record it with any "
        "receiver, and give the recording to decode, enroll or verify."
    )
    parser.add_argument("file", type=Path, help="cf32; or integers, if named .cs8 or .cs16")
    parser.add_argument(
        "--rate",
        type=options.ranged(float, 250e3, 100e6),
        required=True,
        metavar="HZ",
        help="the transmitter's sample rate",
    )
    parser.add_argument(
        "--epc-words",
        type=options.ranged(int, 0, 31),
        default=8,
        metavar="N",
        help="the longest EPC that it can read (default 8, or 128 bits)",
    )
    parser.add_argument(
        "--reads",
        type=options.ranged(int, 1, 10_000),
        default=180,
        help="replies to measure the tag by (default 180)",
    )
    options.add_json(parser)
    live.add_waveform_options(parser.add_argument_group("the reader"), tid_words=6)


def run(arguments: argparse.Namespace) -> int:
    if arguments.file.exists():
        raise InputError(f"{arguments.file} already exists; choose another name")
    settings = {"sample_rate": arguments.rate, **live.link_settings(arguments)}
    with refusing():
        samples = _core.probe_waveform(settings, arguments.epc_words, arguments.reads)
    seconds = len(samples) / arguments.rate
    if kind := INTEGERS.get(arguments.file.suffix.lower()):
        samples = np.rint(samples.view(np.float32) * np.iinfo(kind).max).astype(kind)
    with replacing(arguments.file) as file:
        file.write(samples.data)
    record = {
        "file": str(arguments.file),
        "sample_rate": arguments.rate,
        "seconds": round(seconds, 4),
    }
    Printer(arguments.json, file=len(record["file"]), sample_rate=0, seconds=0).add_all([record])
    say(f"It holds {seconds:.2f} s of carrier on one frequency. Keeping to the rules is up to you:")
    for region in REGIONS:
        say(f"  {region:10}  {limits_in_words(region, seconds)}")
    return 0
