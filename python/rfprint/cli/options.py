"""Options that several commands share."""

import argparse
import math
from collections.abc import Callable
from typing import Any

from rfprint.recording import RAW_FORMATS, Recording, open_recording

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


def add_seed(parser: Any) -> None:
    parser.add_argument(
        "--seed", type=seed, default=0, help="decides the simulated tags (default 0)"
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
    group.add_argument(
        "--channel", type=int, default=0, help="of a recording with several (default 0)"
    )


def recording(arguments: argparse.Namespace, path: Any) -> Recording:
    return open_recording(path, arguments.rate, arguments.format, arguments.channel)


def add_false_accept(parser: Any) -> None:
    def rate(text: str) -> float:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)

    parser.add_argument(
        "--false-accept",
        type=rate,
        default=0.01,
        metavar="RATE",
        help="share of same-model clones that may pass, as 0.01 or 1%% (the default)",
    )
