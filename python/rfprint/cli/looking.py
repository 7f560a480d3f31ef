# SPDX-License-Identifier: GPL-3.0-or-later
"""`decode --plot` and `decode --annotate`. What they need loads only when they are asked for."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rfprint.cli import options
from rfprint.cli.output import ProgressBar, printable, say
from rfprint.errors import InputError
from rfprint.recording import Recording
from rfprint.tags.batch import Piece

if TYPE_CHECKING:
    from rfprint.tags.annotating import Annotated

seconds = options.ranged(float, 0, 1e9)  # past any recording, and still finite
_NEEDS = {"pick": "plot", "at": "plot", "limit": "plot", "viewer": "annotate"}


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("to look at the replies")
    group.add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help="draw replies, failures first, to an .html, .pdf, .png or .svg file",
    )
    group.add_argument(
        "--pick",
        action="extend",
        type=lambda text: text.split(","),
        metavar="KINDS",
        help="draw only these: failure, epc, rn16, reply, repaired, parted, or reasons such as "
        "collision,bad-crc",
    )
    group.add_argument(
        "--at",
        action="append",
        type=seconds,
        metavar="SECONDS",
        help="draw the reply nearest to this time; may be repeated",
    )
    group.add_argument(
        "--limit", type=int, metavar="N", help="draw at most so many (default 8, and up to 200)"
    )
    group.add_argument(
        "--annotate",
        action="store_true",
        help="write SigMF annotations, for inspectrum and IQEngine; a file that is not SigMF "
        "gets a .sigmf-meta beside it",
    )
    group.add_argument(
        "--viewer",
        type=str.lower,
        choices=("inspectrum", "iqengine"),
        help="if the recording retunes, put the boxes where this viewer draws the signal",
    )


def _count(arguments: argparse.Namespace) -> int:
    from rfprint.tags.picking import USUAL_COUNT

    return max(USUAL_COUNT, len(arguments.at or ())) if arguments.limit is None else arguments.limit


def check(arguments: argparse.Namespace, parts: Sequence[Piece]) -> None:
    """Refuses what can be refused before anything is printed or written."""
    for option, needed in _NEEDS.items():
        if getattr(arguments, option) is not None and not getattr(arguments, needed):
            raise InputError(f"--{option} does nothing without --{needed}")
    if arguments.plot:
        from rfprint.report.replies import check_picture_path
        from rfprint.tags.picking import pick_replies

        pick_replies([], arguments.pick or (), count=_count(arguments))
        check_picture_path(arguments.plot, _count(arguments))
    if arguments.annotate:
        from rfprint.recording.annotations import metadata_path

        for recording in _recordings([piece for piece in parts if piece.was_opened]):
            metadata_path(recording)


def _recordings(parts: Sequence[Piece]) -> Iterator[Recording]:
    return (piece.recording() for piece in parts if piece.is_first)


def run(arguments: argparse.Namespace, parts: Sequence[Piece]) -> None:
    total = sum(len(piece.samples) for piece in parts)
    if arguments.annotate:
        from rfprint.tags.annotating import annotate

        settings = arguments.magnitude, arguments.between, arguments.viewer
        with ProgressBar("Annotating", total) as progress:
            for recording in _recordings(parts):
                done = annotate(recording, *settings, progress)
                if done["metadata"]:
                    written = printable(
                        str(Path(recording.name).with_name(Path(done["metadata"]).name))
                    )
                    say(f"Wrote {done['annotations']:,} annotations to {written}")
                report_annotated(recording.name, done)
    if arguments.plot:
        _plot(arguments, parts, total)


def report_annotated(name: str, done: "Annotated") -> None:
    name = printable(name)
    if not done["metadata"]:
        say(f"{name}: there is no Gen2 traffic to annotate")
    if done["stopped_s"] is not None:
        say(
            f"{name}: the annotations stop at {done['stopped_s']:.3f} s, at the limit of their "
            "number; `decode --annotate --between START END` annotates another part"
        )
    if done["widened"]:
        say(
            f"{name} retunes, which viewers do not follow, so the boxes span the tunings; for "
            "tight ones, use `decode --annotate --viewer inspectrum` or `iqengine`"
        )


def _plot(arguments: argparse.Namespace, parts: Sequence[Piece], total: int) -> None:
    from rfprint.report.replies import save_replies
    from rfprint.tags.picking import pick_replies

    choice = arguments.pick or (), arguments.at or (), arguments.between, _count(arguments)
    with ProgressBar("Choosing", total) as progress:
        replies = pick_replies(_recordings(parts), *choice, arguments.magnitude, progress)
    if not replies:
        raise InputError(f"no reply fits that choice, so {arguments.plot} was not written")
    with ProgressBar("Drawing", len(replies)) as progress:
        save_replies(replies, arguments.plot, progress)
    alike = {one["kind"]: one["alike"] for one in replies}
    drawn = Counter(one["kind"] for one in replies).items()
    kinds = ", ".join(f"{kind} ({count} of {alike[kind]:,})" for kind, count in drawn)
    say(f"Drew in {printable(str(arguments.plot))}: {kinds}")
