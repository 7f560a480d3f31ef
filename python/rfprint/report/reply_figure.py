# SPDX-License-Identifier: GPL-3.0-or-later
"""The picture of one reply: its envelope, the tag's signal, the decisions and the IQ plane.

Numbers with no name are sizes, margins and shades that were chosen by eye.
"""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from rfprint.report import reply_signals as signals
from rfprint.report.reply_signals import Cells

SIZE = 10.8, 6.6  # inches: as wide as a report's page
# Left, bottom, width and height, as shares of that. A layout engine would double the time.
_PLACES = {
    "envelope": (0.06, 0.645, 0.66, 0.165),
    "signal": (0.06, 0.355, 0.66, 0.2),
    "decisions": (0.06, 0.07, 0.66, 0.2),
    "upper two": (0.06, 0.355, 0.66, 0.455),
    "all three": (0.06, 0.07, 0.66, 0.74),
    "close-up": (0.785, 0.645, 0.2, 0.165),
    "plane": (0.785, 0.07, 0.2, 0.46),
}
# Okabe and Ito's colours, which stay apart for the colour-blind.
HIGH, LOW, FAULT, REPLY = "#0072b2", "#e69f00", "#d55e00", "#009e73"
INK, FAINT, COMMAND = "#1f2933", "#c3cad1", "#7b8794"
_ROLES = {"command": COMMAND, "reply": REPLY, "fault": FAULT}
SMALL = 8  # points
LINE_LETTERS = 160  # of the explanation, across the picture
PIXELS = 1200  # across a wide panel, at a page's resolution
MOST_DOTS = 2500  # more only blacken the IQ plane
CLOSE_UP_CHIPS = 36  # FM0's preamble with a few bits, at a size where samples can be told apart
MOST_BITS_WRITTEN, MOST_DIGITS_WRITTEN = 48, 72  # that fit across the decisions
HEADROOM = 1.15  # of a plane, beyond its furthest point
QUIET_SHARE = 0.75  # of the nominal wait: the fastest tag that Gen2 allows has not begun by then
NOISE_SIGMAS = 2  # noise alone stays inside 19 times in 20
_SIGNAL = "The tag's signal, with the carrier taken out"
_CUT_BY = {
    "command": "the reader transmits",
    "carrier off": "the carrier is off",
    "end of stream": "the recording ends",
}


def draw_reply(figure: FigureBase, picked: Mapping[str, Any]) -> None:
    """Fills a figure of `SIZE`, or such a part of one, with one of `pick_replies`'s results."""
    name = "".join(filter(str.isprintable, picked["recording"]))[-LINE_LETTERS // 2 :]
    alike = f" (one of {picked['alike']:,} of its kind)" * (picked["alike"] > 1)
    words: dict[str, Any] = {"va": "top", "parse_math": False}
    title, colour = picked["title"], FAULT if picked["failed"] else INK
    size = min(11, 1150 / len(title))  # so that the longest EPC fits
    figure.text(0.01, 0.985, title, size=size, weight="bold", color=colour, **words)
    figure.text(0.01, 0.948, name + alike, size=SMALL, color=COMMAND, **words)
    explanation = textwrap.fill(picked["explanation"], LINE_LETTERS)
    figure.text(0.01, 0.92, explanation, size=8.5, color=INK, **words)
    if picked["read"] is None:
        _envelope(_panel(figure, _PLACES["all three"], "Envelope"), picked, 0)
    elif picked["failed"] and not picked["read"]["command_crc_ok"]:
        _damaged_command(figure, picked)
    else:
        return _Exchange(figure, picked).draw()
    _whole_plane(_panel(figure, _PLACES["plane"], "IQ plane"), picked)


def _panel(figure: FigureBase, place: tuple[float, ...], title: str) -> Axes:
    plot = figure.add_axes(place)
    plot.set_title(title, size=9, loc="left", pad=4, y=1)  # a given height saves measuring it
    plot.tick_params(labelsize=SMALL, length=2, pad=2)
    plot.spines[["top", "right"]].set_visible(False)
    plot.xaxis.set_major_locator(MaxNLocator(8 if place[2] > 0.5 else 4))
    plot.yaxis.set_major_locator(MaxNLocator(4))
    return plot


def _label(plot: Axes, across: str, up: str) -> None:
    """At a set distance in points, which saves measuring the numbers on the axes."""
    plot.set_xlabel(across, size=SMALL)
    plot.set_ylabel(up, size=SMALL)
    below, beside = (
        offset_copy(plot.transAxes, plot.figure, *offset, units="points")
        for offset in ((0, -16), (-28, 0))
    )
    plot.xaxis.set_label_coords(0.5, 0, below)
    plot.yaxis.set_label_coords(0, 0.5, beside)


def _note(plot: Axes, text: str) -> None:
    """In place of a panel's curves."""
    plot.set(xticks=[], yticks=[])
    plot.text(0.5, 0.5, text, transform=plot.transAxes, ha="center", size=SMALL, color=COMMAND)


def _curve(plot: Axes, first_ms: float, step_ms: float, values: np.ndarray, colour: str) -> None:
    if len(values) <= 2 * PIXELS:
        plot.plot(first_ms + step_ms * (np.arange(len(values)) + 0.5), values, color=colour, lw=0.7)
    else:
        at, low, high = signals.outline(values, PIXELS)
        plot.fill_between(first_ms + step_ms * at, low, high, color=colour, lw=0.6)


def _envelope(plot: Axes, picked: Mapping[str, Any], zero_s: float) -> None:
    envelope, step_ms = np.abs(picked["samples"]), 1e3 / picked["sample_rate"]
    first_ms = 1e3 * (picked["samples_start_s"] - zero_s)
    _curve(plot, first_ms, step_ms, envelope, INK)
    last_ms = first_ms + step_ms * max(len(envelope), 1)
    for start_s, end_s, role, text in picked["marks"]:
        span = 1e3 * (start_s - zero_s), 1e3 * (end_s - zero_s)
        plot.axvspan(*span, color=_ROLES[role], alpha=0.15, lw=0)
        style = {"ha": "center", "va": "top", "size": SMALL, "color": _ROLES[role]}
        plot.text(sum(span) / 2, 0.98, text, transform=plot.get_xaxis_transform(), **style)
        last_ms = max(last_ms, span[1])
    plot.set(xlim=(first_ms, last_ms), ylim=(0, 1.3 * envelope.max(initial=0) or 1))
    _label(plot, "" if picked["read"] else "ms", "magnitude")


def _damaged_command(figure: FigureBase, picked: Mapping[str, Any]) -> None:
    """No tag answers it, so the decisions to look at are those on its own bits."""
    read, rate = picked["read"], picked["sample_rate"]
    envelope = _panel(figure, _PLACES["upper two"], "Envelope")
    _envelope(envelope, picked, read["command_end_s"])
    title = "Decisions: a symbol is a 1 if it is longer than half of RTcal"
    plot, rtcal = _panel(figure, _PLACES["decisions"], title), read["rtcal_s"] * rate
    end = (read["command_end_s"] - picked["samples_start_s"]) * rate
    edges = signals.symbol_edges(picked["samples"], end, rtcal, len(read["command_bits"]))
    edges_ms = 1e3 * (edges - end) / rate
    lengths_us, pivot_us = 1e3 * np.diff(edges_ms), 1e6 * read["rtcal_s"] / 2
    colours = np.where(lengths_us > pivot_us, HIGH, LOW)
    plot.bar(edges_ms[:-1], lengths_us, np.diff(edges_ms), align="edge", color=colours, ec="white")
    plot.axhline(pivot_us, color=INK, lw=0.8, ls="--")
    plot.set(xlim=envelope.get_xlim(), ylim=(0, 2 * pivot_us))
    _label(plot, "ms after the command", "µs")


def _rails(plot: Axes, picked: Mapping[str, Any]) -> None:
    samples, step_ms = picked["samples"], 1e3 / picked["sample_rate"]
    first_ms = 1e3 * (picked["samples_start_s"] - picked["read"]["command_end_s"])
    rail = _rail(samples)
    for level in (-rail, rail):
        plot.axhline(level, color=FAULT, lw=4, alpha=0.4)
    _curve(plot, first_ms, step_ms, samples.imag, LOW)
    _curve(plot, first_ms, step_ms, samples.real, HIGH)
    plot.set(xlim=(first_ms, first_ms + step_ms * len(samples)), ylim=(-1.2 * rail, 1.2 * rail))
    _label(plot, "", "value")


def _rail(samples: np.ndarray) -> float:
    return max(np.abs(samples.real).max(initial=0), np.abs(samples.imag).max(initial=0)) or 1


def _thinned(points: np.ndarray) -> np.ndarray:
    return points[:: len(points) // MOST_DOTS + 1]


def _dots(plot: Axes, points: np.ndarray, colour: str, size: float, **style: Any) -> None:
    plot.plot(points.real, points.imag, ".", color=colour, ms=size, mew=0, **style)


def _square(plot: Axes, reach: float) -> None:
    plot.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", anchor="N")
    plot.axhline(0, color=FAINT, lw=0.5, zorder=0)
    plot.axvline(0, color=FAINT, lw=0.5, zorder=0)


def _whole_plane(plot: Axes, picked: Mapping[str, Any]) -> None:
    """With the carrier left in, for when the trouble lies with it."""
    samples = picked["samples"]
    if picked["is_real"]:
        return _histogram(plot, samples.real, "magnitude")
    rail = _rail(samples)
    _dots(plot, _thinned(samples), INK, 3, alpha=0.4, label="samples, carrier and all")
    if picked["kind"] == "clipping":
        corners = rail * np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j, 1 + 1j])
        plot.plot(corners.real, corners.imag, "--", color=FAULT, lw=0.8, label="the rail")
        stuck = samples[np.maximum(np.abs(samples.real), np.abs(samples.imag)) == rail]
        _dots(plot, _thinned(stuck), FAULT, 8, label=f"on it: {len(stuck) / len(samples):.0%}")
    _square(plot, HEADROOM * rail)
    _label(plot, "I", "Q")
    _legend(plot)


def _histogram(plot: Axes, values: np.ndarray, unit: str) -> None:
    counts, edges = np.histogram(values.astype(float), 40)
    plot.stairs(counts, edges, fill=True, color=HIGH)
    plot.set_title("Levels (real samples have no IQ plane)", size=SMALL, loc="left", pad=4, y=1)
    _label(plot, unit, "count")


def _legend(plot: Axes) -> None:
    place = {"loc": "upper left", "bbox_to_anchor": (-0.1, -0.2)}
    plot.legend(fontsize=SMALL, frameon=False, markerscale=2, labelspacing=0.2, **place)


class _Exchange:
    """Time runs in milliseconds from the command's end, and levels are per cent of the carrier."""

    def __init__(self, figure: FigureBase, picked: Mapping[str, Any]) -> None:
        self._figure, self._picked, self._read = figure, picked, picked["read"]
        read, rate = self._read, self._read["sample_rate"]
        self._step_ms, self._length = 1e3 / rate, len(read["iq"])
        self._first_ms = 1e3 * (read["start_offset"] / rate - read["command_end_s"])
        self._due = [time_s * rate - read["start_offset"] for time_s in picked["span_s"]]
        self._first, self._last = np.clip(np.round(self._due), 0, self._length).astype(int).tolist()
        self._chip, self._is_decoded = signals.chip_samples(read), bool(len(read["bits"]))
        self._has_signal = bool(read["baseband"].any())
        self._cells: Cells | None = None
        if self._is_decoded:
            self._cells = signals.decided_cells(read)
        elif self._has_signal:
            self._cells = signals.guessed_cells(read, self._first, self._last)
        # The wait before the reply is shown too, unless it is far the longer, as after a Write.
        length = self._due[1] - self._due[0]
        self._shown = max(self._due[0] - length, 0), max(self._due[1] + 0.06 * length, 1)

    def _ms(self, position: Any) -> Any:
        return self._first_ms + self._step_ms * np.asarray(position, float)

    def _add(self, name: str, title: str) -> Axes:
        return _panel(self._figure, _PLACES[name], title)

    def draw(self) -> None:
        _envelope(
            self._add("envelope", "Envelope of the whole exchange"),
            self._picked,
            self._read["command_end_s"],
        )
        if self._picked["kind"] == "clipping":
            title = "I (blue) and Q (yellow), and the receiver's rails"
            _rails(self._add("signal", title), self._picked)
        elif self._has_signal:
            self._signal(signal := self._add("signal", _SIGNAL))
            self._close_up(self._add("close-up", "Close-up of the green stretch"), signal)
        else:
            _note(self._add("signal", _SIGNAL), "There is too little steady carrier to demodulate.")
        parted = "parted" in self._read and self._last > self._first + 1
        if tags := signals.parted_reads(self._read, self._first, self._last) if parted else []:
            self._parted(tags)
        else:
            self._decisions()
        self._plane(self._add("plane", "IQ plane"))

    def _signal(self, plot: Axes) -> None:
        part = slice(int(self._shown[0]), int(self._shown[1]) + 1)
        values = 100 * self._read["baseband"]
        slow = signals.smoothed(values, self._chip / 2)[part]
        _curve(plot, self._ms(part.start), self._step_ms, values[part], FAINT)
        _curve(plot, self._ms(part.start), self._step_ms, slow, INK)
        reach = 1.4 * np.abs(slow).max(initial=0) or 1
        plot.set(xlim=self._ms(self._shown), ylim=(-reach, reach))
        _label(plot, "", "% of the carrier")
        cause = _CUT_BY.get(self._read["closed_by"])
        if cause and not self._is_decoded and self._length + 1 < self._due[1]:
            span = self._ms([self._length, self._shown[1]])
            plot.axvspan(*span, color=FAULT, alpha=0.15, lw=0)
            plot.text(span.mean(), 0, cause, ha="center", size=SMALL, color=FAULT, clip_on=True)

    def _close_up(self, plot: Axes, whole: Axes) -> None:
        width = CLOSE_UP_CHIPS * self._chip or self._length / 8
        start, cells = self._first - width / 6, self._cells
        if cells and self._is_decoded:  # Miller's long pilot is passed over
            start = cells.chip_starts[0] - width / 6
        if cells and cells.overruled.any():
            start = cells.starts[cells.overruled.argmax()] - width / 2
        start = max(min(start, self._length - width), 0)
        part = slice(int(start), int(start + width) + 1)
        values = 100 * self._read["baseband"]
        _curve(plot, self._ms(part.start), self._step_ms, values[part], FAINT)
        slow = signals.smoothed(values, self._chip / 2)[part]
        _curve(plot, self._ms(part.start), self._step_ms, slow, INK)
        if cells and self._is_decoded:
            levels = 100 * self._read["amplitude"] * (2.0 * self._read["chips"] - 1)
            plot.stairs(levels, self._ms(cells.chip_starts), baseline=None, color=HIGH, zorder=3)
        plot.set(xlim=self._ms([start, start + width]), ylim=whole.get_ylim())
        whole.axvspan(*plot.get_xlim(), ymax=0.04, color=REPLY, lw=0, zorder=3)
        plot.spines["bottom"].set(color=REPLY, lw=3)  # to match
        _label(plot, "ms; decided chips in blue" if self._is_decoded else "ms", "%")

    def _decisions(self) -> None:
        title = "Decisions" + ": none was accepted; these are on the clock that fits best" * (
            not self._is_decoded
        )
        plot = self._add("decisions", title if self._cells else "Decisions")
        if not self._cells:
            return _note(plot, "There is too little to decide on.")
        self._bars(plot, self._read, self._cells)
        _label(plot, "ms after the command", "% of the carrier")
        cell = np.diff(self._cells.starts).mean()
        noise = 100 * NOISE_SIGMAS * np.sqrt(self._read["quiet_power"] / cell)
        plot.axhspan(-noise, noise, color=COMMAND, alpha=0.3, lw=0, zorder=3, label="noise")
        plot.set_ylim(np.array([-1, 1]) * max(plot.get_ylim()[1], 1.5 * noise))
        place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
        plot.legend(fontsize=SMALL, frameon=False, ncol=2, borderpad=0, **place)

    def _parted(self, tags: list[dict[str, Any]]) -> None:
        left, bottom, width, height = _PLACES["decisions"]
        height /= len(tags)
        for k, tag in enumerate(tags):
            place = left, bottom + height * (len(tags) - 1 - k), width, height
            plot = _panel(self._figure, place, "" if k else "Decisions, for each tag in turn")
            self._bars(plot, tag, signals.decided_cells(tag))
            is_last = tag is tags[-1]
            plot.set_yticks([])
            plot.tick_params(labelbottom=is_last)
            _label(plot, "ms after the command" * is_last, tag["rn16"])

    def _bars(self, plot: Axes, read: Mapping[str, Any], cells: Cells) -> None:
        edges, values = self._ms(cells.starts), 100 * cells.values
        for sign, colour in ((1, HIGH), (-1, LOW), (0, FAINT)):
            plot.stairs(values * (cells.signs == sign), edges, fill=True, color=colour, lw=0)
        if (wrong := cells.overruled).any():
            middles = (edges[:-1] + edges[1:])[wrong] / 2
            style = {"mfc": "none", "mec": FAULT, "mew": 1.5, "ms": 9, "zorder": 4}
            plot.plot(middles, values[wrong], "o", label="overruled", **style)
        reach = 1.6 * np.abs(values).max() or 1
        plot.set(xlim=self._ms(self._shown), ylim=(-reach, reach))
        if len(bits := read["bits"]):
            starts, size = self._ms(signals.bit_starts(read)), 1
            if len(bits) > MOST_BITS_WRITTEN:  # as hex, after any header bit
                size = 4 if len(bits) <= 4 * MOST_DIGITS_WRITTEN else 16
            for at in range(len(bits) % size, len(bits), size):
                value = int("".join(map(str, bits[at : at + size])), 2)
                font = {"family": "monospace", "size": SMALL if size < 16 else 4, "ha": "center"}
                middle = (starts[at] + starts[at + size]) / 2
                plot.text(middle, 0.72 * reach, f"{value:0{-(-size // 4)}X}", **font)

    def _plane(self, plot: Axes) -> None:
        first, last, read = self._first, self._last, self._read
        is_carriers = self._picked["kind"] in ("clipping", "no carrier")
        if is_carriers or not self._has_signal or last <= first + 1:
            return _whole_plane(plot, self._picked)
        points = 100 * signals.plane(read, first, last)
        slow = signals.smoothed(points, self._chip / 2)
        if self._picked["is_real"]:
            return _histogram(plot, slow.real[first:last], "% of the carrier")
        during, before = _thinned(slow[first:last]), _thinned(slow[: int(QUIET_SHARE * first)])
        colour = FAINT if self._is_decoded else HIGH
        _dots(plot, during, colour, 3, alpha=0.5, label="over half a chip, in the reply")
        if self._cells and self._is_decoded:
            chips = signals.means_between(points, self._cells.chip_starts)
            is_high = (read["chips"] == 1) == (read["amplitude"] > 0)
            _dots(plot, chips[is_high], HIGH, 4, label="chips decided high")
            _dots(plot, chips[~is_high], LOW, 4, label="chips decided low")
        _dots(plot, before, INK, 2, alpha=0.5, label="before the reply")
        _square(plot, HEADROOM * np.abs(during).max() or 1)
        _label(plot, "along the carrier (%)", "across it (%)")
        _legend(plot)
