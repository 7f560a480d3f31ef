# SPDX-License-Identifier: GPL-3.0-or-later
import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfprint.errors import InputError
from rfprint.files import replacing

if TYPE_CHECKING:  # a page of verdicts needs no Matplotlib, which is slow to load
    from matplotlib.figure import Figure

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933 }
body { max-width: 1080px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2em; border-bottom: 1px solid #cbd2d9 }
p { max-width: 75ch }
.notice { background: #fef3c7; padding: .6em 1em; border-radius: 4px }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
th, td { padding: .25em .9em; text-align: left; border-bottom: 1px solid #e4e7eb }
th { background: #f5f7fa }
img { max-width: 100%; vertical-align: top; margin: .4em 0 }
"""


def check_report(path: str | Path) -> None:
    """Before the work, so that a slip of the hand costs neither a file nor the run."""
    path = Path(path)
    if path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"cannot write the report to {path}: it exists, and is not an HTML file")
    if not path.parent.is_dir():
        raise InputError(f"cannot write the report to {path}: there is no folder {path.parent}")


class Page:
    """One HTML file with no scripts and no links to others. All text is escaped."""

    def __init__(self, title: str) -> None:
        self._title, self._parts = escape(title), [f"<h1>{escape(title)}</h1>"]

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def subheading(self, text: str) -> None:
        self._parts.append(f"<h3>{escape(text)}</h3>")

    def paragraph(self, text: str, notice: bool = False) -> None:
        self._parts.append(f"<p{' class=notice' * notice}>{escape(text)}</p>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        def line(tag: str, cells: Sequence[Any]) -> str:
            return (
                "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"
            )

        self._parts.append(
            "<table>" + line("th", header) + "".join(line("td", row) for row in rows) + "</table>"
        )

    def figure(self, figure: "Figure") -> None:
        image = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
            # Shown at 100 dpi or the page's width, so sharp on dense screens. Packing the picture
            # harder would take longer than drawing it.
            dpi = min(160, 1600 / figure.get_figwidth())
            figure.savefig(image, format="png", dpi=dpi, pil_kwargs={"compress_level": 2})
        source, title = (
            base64.b64encode(image.getvalue()).decode(),
            escape(figure.axes[0].get_title()),
        )
        self._parts.append(
            f'<img alt="{title}" width="{100 * figure.get_figwidth():.0f}" '
            f'src="data:image/png;base64,{source}">'
        )

    def markup(self, html: str) -> None:
        """The caller has escaped whatever text is in it."""
        self._parts.append(html)

    def save(self, path: str | Path) -> None:
        head = (
            '<!doctype html><html lang="en"><meta '
            f'charset="utf-8"><title>{self._title}</title><style>{_STYLE}</style>'
        )
        with replacing(path) as file:
            file.write("\n".join([head, *self._parts]).encode(errors="replace"))
