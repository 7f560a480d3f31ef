# SPDX-License-Identifier: GPL-3.0-or-later
"""Options that several commands share."""

import argparse
import logging
import math
import os
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfprint.cli.output import printable, say, sentence
from rfprint.errors import InputError
from rfprint.labelled import visible_files
from rfprint.recording import RAW_FORMATS, Opener, recordings_among
from rfprint.recording.samples import Options
from rfprint.recording.sigmf import DATA, META

if TYPE_CHECKING:
    from rfprint.workers import Workers

Action = Callable[[argparse.Namespace], int]
_PREFIXES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}


def ranged(kind: type, lowest: float, highest: float) -> Callable[[str], Any]:
    """An argument type. Floats may end in k, M or G."""

    def number(text: str) -> Any:
        scale = _PREFIXES.get(text[-1:]) if kind is float else None
        value = float(text[:-1]) * scale if scale else kind(text)
        if not lowest <= value <= highest:
            raise argparse.ArgumentTypeError(f"must be from {lowest:g} to {highest:g}, not {text}")
        return value

    return number


hertz = ranged(float, 1, 1e11)
metres = ranged(float, 0, 100)
decibels = ranged(float, -100, 100)
seed = ranged(int, 0, math.inf)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json",
        action="store_true",
        default=argparse.SUPPRESS,
        help="print one JSON object per line",
    )


def add_lot(parser: Any) -> None:
    parser.add_argument(
        "--lot", type=str.strip, help="the batch or order that this belongs to, for the audit log"
    )


def add_seed(parser: Any) -> None:
    parser.add_argument(
        "--seed", type=seed, default=0, help="decides what is simulated (default 0)"
    )


def add_sample_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for files that do not describe themselves")
    group.add_argument("--rate", type=hertz, metavar="HZ", help="sample rate, such as 2e6 or 2M")
    group.add_argument(
        "--format",
        type=str.lower,
        choices=RAW_FORMATS,
        help="of a raw file (default: by extension)",
    )
    group.add_argument("--channel", type=int, help="of a recording with several (default 0)")
    group.add_argument(
        "--channels", type=ranged(int, 1, 64), metavar="N", help="how many are interleaved"
    )
    group.add_argument(
        "--columns",
        metavar="ROLES",
        help="of a text file or an array, such as time,i,q; each is time, i, q, signal or skip",
    )


def add_recordings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recordings",
        nargs="+",
        metavar="recording",
        help="SigMF, raw samples, .mat, .npy, .wav or .csv; or a folder of them",
    )


def recordings(arguments: argparse.Namespace) -> list[str]:
    """The names given, with each folder replaced by the recordings in it."""
    names = []
    for name in arguments.recordings:
        files = visible_files(Path(name))
        inside = recordings_among(files, getattr(arguments, "format", None))
        if Path(name).is_dir() and not inside:
            raise InputError(f"{name} is a folder with no recordings in it")
        stems = {path.parent / path.name.split(".")[0] for path in inside}
        if others := [path for path in files if path.parent / path.name.split(".")[0] not in stems]:
            more = f" and {len(others) - 1} other files" * (len(others) > 1)
            say(f"rfprint: passed over {printable(str(others[0]))}{more}; name one to read it")
        names += list(map(str, inside)) or [name]
    # A shell's * names both halves of a SigMF recording.
    described = {name.removesuffix(META) + DATA for name in names if name.endswith(META)}
    return [name for name in names if name not in described]


def opener(arguments: argparse.Namespace, verbosity: int = 1) -> Opener:
    given = (getattr(arguments, field.name, None) for field in fields(Options))
    return Opener(*given, verbosity=verbosity)  # type: ignore[misc, arg-type]


def actions(
    parser: argparse.ArgumentParser,
) -> Callable[[str, str, Action], argparse.ArgumentParser]:
    """For a command that has commands of its own. Call the result to add each."""
    group = parser.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, summary: str, action: Action) -> argparse.ArgumentParser:
        command = group.add_parser(name, help=summary, description=sentence(summary))
        command.set_defaults(action=action)
        return command

    return add


def run_action(arguments: argparse.Namespace) -> int:
    return arguments.action(arguments)


def add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=ranged(int, 1, 1024), help="processes (default: every core)")
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="use this Dask cluster, which must see the same files",
    )


def _silence_dask() -> None:
    """It logs tracebacks for the failures that `Workers` explains, under many names."""
    no_handlers = {"version": 1, "disable_existing_loggers": False}
    os.environ.setdefault("DASK_DISTRIBUTED__LOGGING", str(no_handlers))
    for handler in logging.root.handlers:
        handler.addFilter(logging.Filter("rfprint"))


def workers(arguments: argparse.Namespace, is_quick: bool = False) -> "Workers":
    """Work that takes about a second is done before other processes could start."""
    from rfprint.workers import Workers, checkpoint_folder

    if is_quick and not (arguments.jobs or arguments.scheduler):
        return Workers(1)
    if arguments.scheduler:
        _silence_dask()
    return Workers(arguments.jobs, arguments.scheduler, checkpoint_folder())


def make_empty_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not an empty folder; choose another name")
    folder.mkdir(parents=True, exist_ok=True)


def share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def add_false_accept(parser: Any) -> None:
    parser.add_argument(
        "--false-accept",
        type=share,
        default=0.01,
        metavar="RATE",
        help="share of same-model clones that may pass, as 0.01 or 1%% (the default)",
    )
