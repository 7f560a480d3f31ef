# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from rfprint.cli import evaluation, options
from rfprint.cli.live import add_population
from rfprint.cli.output import say
from rfprint.errors import InputError
from rfprint.tags.store import Store

if TYPE_CHECKING:
    from rfprint.report.findings import Findings
    from rfprint.workers import Workers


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
    from rfprint.report.page import check_report
    from rfprint.study.tags.run import check_settings

    check_report(arguments.report)
    check_settings(arguments.false_accept)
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
    plan = None

    def study(workers: "Workers") -> "Findings":
        nonlocal plan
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
        plan = results.plan
        return write_up(results)

    evaluation.run(arguments, study)
    if arguments.store:
        if plan is None:
            raise InputError(
                "nothing was stored: a search is learned from placements recorded at "
                "three or more distances"
            )
        with Store(arguments.store, create=True) as store:
            store.set_setting("search", plan.record())
    return 0
