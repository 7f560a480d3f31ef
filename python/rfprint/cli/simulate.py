# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
from pathlib import Path

from rfprint.cli import options
from rfprint.cli.live import add_link_options, add_population, link_settings
from rfprint.cli.output import Printer, ProgressBar
from rfprint.errors import InputError
from rfprint.recording.sigmf import SigmfWriter
from rfprint.sim import room
from rfprint.sim.bench import AMPLITUDE, SAMPLE_RATE, Bench
from rfprint.sim.chips import ROOM_C, TYPES
from rfprint.sim.rig import Rig
from rfprint.sim.visits import PLACEMENT_S, PROBED_S, place_anywhere, probing
from rfprint.tags.search import power_db

# The limits are past any use, and catch a slip of the finger before it fills the disk.
MOST_TAGS, MOST_OF_A_TAG = 100_000, 1000
SHORTEST_S, LONGEST_S = 0.01, 30  # one exchange; and what fits in memory, as it is made whole
LOWEST_RATE, HIGHEST_RATE = 250e3, 25e6  # about what a USRP N210 streams
COLDEST_C, HOTTEST_C = (
    -25,
    65,
)  # the range in which Gen2 holds a tag's clock to its nominal tolerance
TRIAL_S = 0.001  # long enough for the bench to refuse a link that it cannot make


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="gets enroll/, genuine/ and clone/")
    parser.add_argument(
        "--tags",
        type=options.ranged(int, 1, MOST_TAGS),
        default=10,
        help="of each type (default 10)",
    )
    parser.add_argument(
        "--types", type=options.ranged(int, 1, TYPES), default=1, help="of tag (default 1)"
    )
    parser.add_argument(
        "--placements",
        type=options.ranged(int, 1, MOST_OF_A_TAG),
        default=3,
        help="to enrol, for each tag (default 3)",
    )
    parser.add_argument(
        "--clones",
        type=options.ranged(int, 0, MOST_OF_A_TAG),
        default=1,
        help="of each tag (default 1)",
    )
    parser.add_argument(
        "--seconds",
        type=options.ranged(float, SHORTEST_S, LONGEST_S),
        help=f"in each recording (default {PLACEMENT_S}, or {PROBED_S} with --probe)",
    )
    parser.add_argument("--probe", action="store_true", help="read the TID and probe the silicon")
    parser.add_argument(
        "--rate",
        type=options.ranged(float, LOWEST_RATE, HIGHEST_RATE),
        default=SAMPLE_RATE,
        metavar="HZ",
        help="sample rate (default 2M)",
    )
    parser.add_argument(
        "--copper", type=options.metres, metavar="M", help="put a copper sheet at this distance"
    )
    parser.add_argument(
        "--rig",
        type=options.seed,
        default=0,
        metavar="N",
        help="which station's radio: each has its own filter, clock, offset, phase noise and word "
        "length (default 0, a perfect one)",
    )
    parser.add_argument(
        "--temperature",
        type=options.ranged(float, COLDEST_C, HOTTEST_C),
        default=ROOM_C,
        metavar="C",
        help="default %(default)g",
    )
    add_population(parser)
    options.add_seed(parser)
    parser.add_argument(
        "--visit",
        type=options.seed,
        default=0,
        help="with another, the same tags are placed afresh (default 0)",
    )
    options.add_json(parser)
    add_link_options(parser)


def run(arguments: argparse.Namespace) -> int:
    bench = Bench(
        arguments.seed, arguments.visit, arguments.rate, arguments.population, arguments.copper
    )
    bench.set_station(Rig.numbered(arguments.rig), arguments.temperature)
    link = link_settings(arguments)
    try:
        bench.record(TRIAL_S, **link)
    except ValueError as error:
        raise InputError(str(error)) from error
    roles = ["enroll"] * arguments.placements + ["genuine"] + ["clone"] * arguments.clones
    if any((arguments.folder / role).exists() for role in roles):
        raise InputError(f"{arguments.folder} already holds recordings; choose another folder")
    records, seconds = [], arguments.seconds or (PROBED_S if arguments.probe else PLACEMENT_S)
    with ProgressBar("Simulating", arguments.types * arguments.tags * len(roles)) as progress:
        for type, number in ((t, n) for t in range(arguments.types) for n in range(arguments.tags)):
            original, name = bench.stock(number, type), f"type{type + 1}-tag{number + 1:02}"
            for visit, role in enumerate(roles, 1):
                chip = bench.factory.clone(original) if role == "clone" else original
                place_anywhere(bench, chip)
                labels = {
                    "tag": f"{name}-clone{visit}" if role == "clone" else name,
                    "product": f"type{type + 1}",
                    "placement": str(visit),
                    "epc": chip.epc,
                    "truth": "counterfeit" if role == "clone" else "genuine",
                    "distance_m": bench.distance_m,
                    "power_db": power_db(link.get("amplitude", AMPLITUDE)),
                    "simulated": True,
                }
                writer = SigmfWriter(
                    arguments.folder / role / f"{name}-{visit}",
                    arguments.rate,
                    "A Gen2 tag on rfprint's simulated bench",
                    **labels,
                )
                writer.begin_capture(room.FREQUENCY_HZ)
                settings = link | probing(bench) if arguments.probe else link
                writer.write(bench.record(seconds, **settings))
                writer.close()
                records.append({"recording": str(writer.meta_path), **labels})
                progress()
    Printer(
        arguments.json,
        recording=len(str(records[0]["recording"])) + 2,
        epc=24,
        truth=11,
        distance_m=0,
    ).add_all(records)
    return 0
