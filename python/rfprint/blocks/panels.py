# SPDX-License-Identifier: GPL-3.0-or-later
"""The live window's parts. Each is a widget with a `display` for the GUI thread to call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt5 import QtCore, QtGui, QtWidgets

from rfprint.tags.decode import Read
from rfprint.tags.portrait import (
    AXIS_TICKS,
    COLOURS,
    Staircase,
    TraitComparison,
    corridor,
    lane,
    place,
    reply_start,
)

INK, PAPER, IDLE, ACTIVE, WAITING = "#1f2933", "#ffffff", "#2563eb", "#ea580c", "#94a3b8"
MODEL_BAND, OWN_BAND = "#9aa5b173", "#2563eb73"
SHOWN_HALF_CYCLES = 32  # as many as a quarter of the window shows clearly
REMEMBERED_VERDICTS = 100
_CHECKS = {"tid": "Serial number", "silicon": "Silicon", "chip": "Chip's traits"}


def label(points: int = 0) -> QtWidgets.QLabel:
    """Plain, so that a tag's name is never taken for markup."""
    text = QtWidgets.QLabel(" ", alignment=QtCore.Qt.AlignCenter, wordWrap=True)
    text.setTextFormat(QtCore.Qt.PlainText)
    if points:
        text.setStyleSheet(f"font-size: {points}pt")
    return text


def fill(text: QtWidgets.QLabel, words: str, outcome: str, points: int) -> None:
    text.setText(words)
    colour = COLOURS.get(outcome, WAITING)
    text.setStyleSheet(f"font: bold {points}pt; color: white; padding: 3px; background: {colour}")


class CheckRow(QtWidgets.QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.labels, row = {name: label() for name in _CHECKS}, QtWidgets.QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        for one in self.labels.values():
            row.addWidget(one, 1)

    def display(self, checks: Mapping[str, str]) -> None:
        for name, one in self.labels.items():
            outcome = checks.get(name, "…")
            fill(one, f"{_CHECKS[name]}: {outcome}", outcome, 14)


class _Plot(pg.PlotWidget):
    def __init__(self, title: str, across: str, up: str = "") -> None:
        """A title that is wider than the panel cuts the plot off, so keep it short."""
        super().__init__(title=title, labels={"bottom": across, "left": up})
        self.setMenuEnabled(False)
        self.hideButtons()
        # Its own wish for space would push the buttons out of the window.
        self.setSizePolicy(QtWidgets.QSizePolicy.Ignored, QtWidgets.QSizePolicy.Ignored)

    def dots(self, size: int, colour: str) -> Any:
        return self.plot(pen=None, symbol="o", symbolSize=size, symbolPen=None, symbolBrush=colour)

    def band(self, across: Sequence[float], up: Sequence[float], colour: str) -> None:
        self.addItem(
            pg.BarGraphItem(
                x0=[across[0]],
                x1=[across[1]],
                y0=[up[0]],
                y1=[up[1]],
                pen=pg.mkPen(None),
                brush=colour,
            )
        )


class FingerprintPanel(_Plot):
    def __init__(self) -> None:
        key = f'<span style="color:{IDLE}">enrolled</span> and model (grey)'
        super().__init__(f"Fingerprint: {key}", "standard deviations from the enrolment")
        self.getAxis("bottom").setTicks([[(place(sds), str(sds)) for sds in AXIS_TICKS]])
        self.getAxis("left").setWidth(105)
        self.marks: Any = None

    def display(self, traits: Mapping[str, TraitComparison]) -> None:
        self.clear()
        self.getAxis("left").setTicks([[(-row, name) for row, name in enumerate(traits)]])
        self.setRange(xRange=(-1, 1), yRange=(0.5 - max(len(traits), 1), 0.5), padding=0.03)
        lanes = [lane(name, trait) for name, trait in traits.items()]
        for row, one in enumerate(lanes):
            for band, half, colour in (
                (one.model, 0.42, MODEL_BAND),
                (one.enrolled, 0.2, OWN_BAND),
            ):
                if band:
                    self.band(band, (-row - half, -row + half), colour)
        spots = [(one.tag, -row) for row, one in enumerate(lanes) if one.tag is not None]
        self.marks = self.dots(11, INK)
        self.marks.setData(*np.reshape(spots, (-1, 2)).T)


class StaircasePanel(_Plot):
    def __init__(self) -> None:
        title = "Its clock's staircase, and the model's (grey)"
        super().__init__(title, "half cycle asked for (µs)", "answer less that (µs)")

    def display(self, sweeps: Mapping[str, Staircase]) -> None:
        self.clear()
        heights = [0.0]  # pyqtgraph's own range takes every bar to reach 1
        for sweep in sweeps.values():
            heights += [*sweep["excess_us"], *(corridor(sweep) or ())]
            if band := corridor(sweep):
                self.band((sweep["asked_us"][0], sweep["asked_us"][-1]), band, MODEL_BAND)
            self.plot(sweep["asked_us"], sweep["excess_us"], pen=pg.mkPen(INK, width=1.5))
        self.setYRange(min(heights), max(heights), padding=0.15)


class ReplyPanel(_Plot):
    def __init__(self) -> None:
        super().__init__("The start of its reply", "time (µs)", "% of the carrier")
        self.wave = self.plot(pen=IDLE)

    def display(self, read: Read) -> None:
        self.wave.setData(*reply_start(read, SHOWN_HALF_CYCLES))


class StatesPanel(_Plot):
    def __init__(self) -> None:
        super().__init__("Its two states", "I (% of the carrier)", "Q")
        self.setAspectLocked()
        self._clusters = [self.dots(3, colour) for colour in (IDLE, ACTIVE)]

    def display(self, read: Read) -> None:
        starts = read["chip_starts"]
        inside = np.arange(int(starts[0]) + 1, int(starts[min(SHOWN_HALF_CYCLES, len(starts) - 1)]))
        turns = read["carrier_offset_hz"] / read["sample_rate"] * inside
        iq = read["iq"][inside] * np.exp(-2j * np.pi * turns)
        iq = 100 * (iq - iq.mean()) / read["carrier_level"]
        states = read["chips"][np.searchsorted(starts, inside + 0.5) - 1]
        for state, cluster in enumerate(self._clusters):
            cluster.setData(iq[states == state].real, iq[states == state].imag)


class SearchPanel(_Plot):
    def __init__(self, travel_m: tuple[float, float]) -> None:
        super().__init__("The search", "distance (cm)", "SNR (dB)")
        self.setRange(xRange=[100 * end for end in travel_m], yRange=(10, 36))
        self.steps = self.plot(
            pen=pg.mkPen(IDLE, width=2), symbol="o", symbolBrush=PAPER, symbolPen=IDLE
        )
        self._here = self.dots(14, ACTIVE)
        dashes, words = pg.mkPen(INK, style=QtCore.Qt.DashLine), {"position": 0.8, "color": INK}
        self._bar = pg.InfiniteLine(0, 0, dashes, label="threshold", labelOpts=words)
        self.addItem(self._bar)

    def display(self, path: Sequence[tuple[float, float]], threshold_db: float | None) -> None:
        """`path` is in centimetres and decibels."""
        points = np.array(path).reshape(-1, 2)
        self.steps.setData(*points.T)
        self._here.setData(*points[-1:].T)
        self._bar.setValue(threshold_db or 0)


class HistoryPanel(QtWidgets.QTreeWidget):
    """The newest verdict is at the top. Each row keeps its record."""

    def __init__(self) -> None:
        super().__init__(rootIsDecorated=False)
        self.setHeaderLabels(["UTC", "EPC ends", "Verdict", "Why"])
        self.header().setSectionResizeMode(QtWidgets.QHeaderView.ResizeToContents)
        self.setSizePolicy(QtWidgets.QSizePolicy.Ignored, QtWidgets.QSizePolicy.Ignored)
        self.setStyleSheet("selection-background-color: #dbeafe; selection-color: #1f2933")

    def add(self, record: Mapping[str, Any]) -> None:
        verdict = record.get("verdict", "refused" if "refused" in record else "enrolled")
        epc, clock = record.get("epc") or "none", record.get("time", "")[11:19]
        row = QtWidgets.QTreeWidgetItem([clock, epc[-8:], verdict, record.get("code", "")])
        row.setForeground(2, QtGui.QColor(COLOURS.get(verdict, INK)))
        row.record = record
        self.insertTopLevelItem(0, row)
        self.takeTopLevelItem(REMEMBERED_VERDICTS)
