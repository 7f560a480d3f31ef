# SPDX-License-Identifier: GPL-3.0-or-later
"""Pictures of replies as a file. No display is needed."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from rfprint.errors import InputError
from rfprint.files import replacing
from rfprint.report.page import Page
from rfprint.report.reply_figure import SIZE, draw_reply

ENDINGS = (".html", ".pdf", ".png", ".svg")
DPI = 120  # of an image: 1,296 pixels across
PNG_LEVEL = 3  # the last of the quick ways that zlib has
MOST_IN_AN_IMAGE = 40  # Matplotlib and most viewers stop at 32,768 or 65,536 pixels


def check_picture_path(path: str | Path, count: int) -> None:
    """Raises `InputError` unless so many replies can be saved under this name."""
    ending, folder = Path(path).suffix.lower(), Path(path).parent
    if ending not in ENDINGS:
        raise InputError(f"{path}: the name of a plot must end in {', '.join(ENDINGS)}")
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {folder}")
    if ending in (".png", ".svg") and count > MOST_IN_AN_IMAGE:
        raise InputError(f"an image holds up to {MOST_IN_AN_IMAGE} replies; use .html or .pdf")


def reply_figure(picked: Mapping[str, Any]) -> Figure:
    """One of `pick_replies`'s results as a Matplotlib figure, which a notebook shows as it is."""
    figure = Figure(SIZE)
    draw_reply(figure, picked)
    return figure


def save_replies(
    replies: Sequence[Mapping[str, Any]],
    path: str | Path,
    progress: Callable[[int], None] = lambda _: None,
) -> None:
    """Draws each reply's envelope, signal, decisions and IQ plane.

    Args:
        replies: from `rfprint.tags.picking.pick_replies`; at least one.
        path: ends in .html for a self-contained page, .pdf for a page each, or .png or .svg for one
            image with the replies under each other. A file of that name is replaced.
        progress: is called with 1 for each reply that is drawn.
    """
    check_picture_path(path, len(replies))
    if not replies:
        raise InputError("there is no reply to draw")
    ending = Path(path).suffix.lower()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        if ending == ".html":
            page = Page("Gen2 replies")
            for picked in replies:
                page.heading(picked["title"])
                page.figure(reply_figure(picked))
                progress(1)
            page.save(path)
        elif ending == ".pdf":
            from matplotlib.backends.backend_pdf import PdfPages

            with replacing(path) as file, PdfPages(file) as pages:
                for picked in replies:
                    pages.savefig(reply_figure(picked))
                    progress(1)
        else:
            figure = Figure((SIZE[0], SIZE[1] * len(replies)))
            for part, picked in zip(figure.subfigures(len(replies), squeeze=False)[:, 0], replies):
                draw_reply(part, picked)
                progress(1)
            with replacing(path) as file:
                packing = {"pil_kwargs": {"compress_level": PNG_LEVEL}} if ending == ".png" else {}
                figure.savefig(file, format=ending[1:], dpi=DPI, **packing)
