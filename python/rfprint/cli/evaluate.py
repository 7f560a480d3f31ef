# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
from importlib.util import find_spec
from pathlib import Path

from rfprint.cli import evaluation, options
from rfprint.cli.live import add_population
from rfprint.cli.output import Printer, say
from rfprint.errors import InputError
from rfprint.tags.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, help="of labelled recordings (default: the simulated bench)"
    )
    evaluation.add_options(parser, "report.html")
    parser.add_argument(
        "--store", help="keep the learned threshold and SNR maps here, for the station"
    )
    parser.add_argument("--vgg", action="store_true", help="also train VGG16 (needs PyTorch)")
    parser.add_argument(
        "--vgg-weights", type=Path, metavar="FILE", help="start VGG16 from these ImageNet weights"
    )
    options.add_false_accept(parser)
    options.add_sample_options(parser)
    bench = parser.add_argument_group("the simulated bench")
    bench.add_argument("--types", type=options.ranged(int, 1, 7), default=7, help="default 7")
    bench.add_argument(
        "--tags", type=options.ranged(int, 6, 1000), default=30, help="of each type (default 30)"
    )
    add_population(bench)
    options.add_seed(bench)


def _check_before_the_long_part(arguments: argparse.Namespace) -> None:
    evaluation.check_report(arguments.report)
    if arguments.store:
        Store(arguments.store, create=True).close()
    if (arguments.vgg or arguments.vgg_weights) and not find_spec("torch"):
        raise InputError(
            "VGG16 needs PyTorch: install Debian's python3-torch, or this package's `torch` extra"
        )
    if arguments.vgg_weights:
        from rfprint.study.tags.vgg import pretrained
        from rfprint.workers import shared

        shared(pretrained, arguments.vgg_weights)


def run(arguments: argparse.Namespace) -> int:
    from rfprint.study.tags.folder import read_folder
    from rfprint.study.tags.run import run_study
    from rfprint.study.tags.simulated import simulate
    from rfprint.study.tags.write_up import write_up

    _check_before_the_long_part(arguments)
    with options.workers(arguments) as workers:
        if arguments.folder:
            say(f"Reading {arguments.folder}")
            studied = read_folder(workers, arguments.folder, options.opener(arguments))
        else:
            say(
                f"Simulating {arguments.types} types of {arguments.tags} tags; the whole "
                "study takes some minutes"
            )
            studied = simulate(
                workers, arguments.seed, arguments.types, arguments.tags, arguments.population
            )
        vgg = arguments.vgg or bool(arguments.vgg_weights)
        results = run_study(
            workers, studied, arguments.false_accept, vgg, arguments.vgg_weights, say
        )
        write_up(results).save(arguments.report)
    if arguments.json:
        Printer(True).add_all(results.records())
    else:
        for placed, judged in results.verification.items():
            rates = judged.summary(arguments.false_accept)
            print(
                f"{placed.capitalize()}: {rates['clones_passed']} of clones passed, "
                f"{rates['genuine_not_passed']} of genuine tags not passed"
            )
    say(f"Wrote {arguments.report}")
    if arguments.store:
        if results.plan is None:
            raise InputError(
                "nothing was stored: a search is learned from placements recorded at "
                "three or more distances"
            )
        with Store(arguments.store, create=True) as store:
            store.set_setting("search", results.plan.record())
    return 0
