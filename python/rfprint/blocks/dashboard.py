# SPDX-License-Identifier: GPL-3.0-or-later
import json
from typing import Any

import numpy as np
import pmt
import pyqtgraph as pg
from PyQt5 import QtCore, QtWidgets

from rfprint.blocks.messages import MessageBlock, unpack

INK, PAPER, IDLE, ACTIVE = "#1f2933", "#ffffff", "#2563eb", "#ea580c"
VERDICT_COLOURS = {
    "genuine": "#15803d",
    "same-model": "#0f766e",
    "counterfeit": "#b91c1c",
    "inconclusive": "#b45309",
    "unknown": "#475569",
}
SHOWN_CHIPS = 72


class dashboard(MessageBlock):
    """Shows the last reply, the search and the verdict in `widget`. Its buttons send `genuine` or
    `clone` on `present`. Handlers only keep the latest; the GUI thread draws it."""

    def __init__(self, controls: bool = True, travel_m: tuple[float, float] = (0.1, 0.4)) -> None:
        super().__init__(
            {
                "reads": self._keep_read,
                "search": self._keep_search,
                "verdict": self._keep_verdict,
                "reader": self._keep_reader,
                "truth": self._keep_truth,
            },
            ["present"],
        )
        self._read: Any = None
        self._path: list[tuple[float, float]] = []
        self._threshold_db: float | None = None
        self._judged: int | None = None
        self._truth = self._timing = ""
        self.record: dict[str, Any] = {}
        self.widget = self._build(controls, travel_m)
        self._timer = QtCore.QTimer(self.widget)
        self._timer.timeout.connect(self.draw)
        self._timer.start(100)

    def _keep_read(self, message: Any) -> None:
        if str(pmt.dict_ref(pmt.car(message), pmt.intern("type"), pmt.PMT_NIL)) == "epc":
            self._read = message

    def _keep_search(self, message: Any) -> None:
        status = unpack(message)
        if "threshold_db" in status:
            self._path, self._threshold_db = [], status["threshold_db"]
            # Ports are served in no fixed order, so this inspection's verdict may be in already.
            if self._judged != status["inspection"]:
                self.record = {}
        elif "distance_m" in status:
            self._path.append((100 * status["distance_m"], status["snr_db"]))

    def _keep_verdict(self, message: Any) -> None:
        fields = unpack(message, "json")
        self.record, self._judged = (
            dict(json.loads(fields["json"].tobytes())),
            fields.get("inspection"),
        )

    def _keep_reader(self, message: Any) -> None:
        status = unpack(message)
        self._timing = (
            f"{status['reads']} reads · RN16 to ACK {status['turnaround_p99_us']:.0f} µs (p99) "
            f"of the {status['t2_limit_us']:.0f} µs allowed · {status['late_acks']} late"
        )

    def _keep_truth(self, message: Any) -> None:
        self._truth = f"Simulated bench · the tag presented is {unpack(message)['truth']} · "

    def _build(self, controls: bool, travel_m: tuple[float, float]) -> QtWidgets.QWidget:
        pg.setConfigOptions(background=PAPER, foreground=INK, antialias=True)
        widget = QtWidgets.QWidget()
        widget.setMinimumSize(1000, 640)
        widget.setAttribute(QtCore.Qt.WA_StyledBackground)
        widget.setStyleSheet(f"background: {PAPER}; color: {INK}")
        grid = QtWidgets.QGridLayout(widget)
        self._banner, self._reason, self._footer = (QtWidgets.QLabel() for _ in range(3))
        for row, label in ((0, self._banner), (1, self._reason), (5, self._footer)):
            label.setTextFormat(QtCore.Qt.PlainText)
            label.setAlignment(QtCore.Qt.AlignCenter)
            label.setWordWrap(True)
            grid.addWidget(label, row, 0, 1, 2)
        self._reason.setStyleSheet("font-size: 12pt")

        def plot(title: str, across: str, up: str, *cell: int) -> pg.PlotWidget:
            view = pg.PlotWidget(title=title, labels={"bottom": across, "left": up})
            view.setMenuEnabled(False)
            view.hideButtons()
            # Its own wish for space would push the buttons out of the window.
            view.setSizePolicy(QtWidgets.QSizePolicy.Ignored, QtWidgets.QSizePolicy.Ignored)
            grid.setRowStretch(cell[0], 1)
            grid.addWidget(view, *cell)
            return view

        self._wave = plot(
            "The start of the tag's reply", "time (µs)", "% of the carrier", 2, 0, 1, 2
        ).plot(pen=IDLE)
        plane = plot("Its two states", "I (% of the carrier)", "Q", 3, 0)
        plane.setAspectLocked()
        self._clusters = [
            plane.plot(pen=None, symbol="o", symbolSize=3, symbolPen=None, symbolBrush=c)
            for c in (IDLE, ACTIVE)
        ]
        self._search = plot("The positioner's search", "distance (cm)", "SNR (dB)", 3, 1)
        self._search.setRange(xRange=[100 * end for end in travel_m], yRange=(10, 36))
        self._steps = self._search.plot(
            pen=pg.mkPen(IDLE, width=2), symbol="o", symbolBrush=PAPER, symbolPen=IDLE
        )
        self._here = self._search.plot(
            pen=None, symbol="o", symbolSize=14, symbolBrush=ACTIVE, symbolPen=None
        )
        self._bar = pg.InfiniteLine(
            0,
            0,
            pg.mkPen(INK, style=QtCore.Qt.DashLine),
            label="threshold",
            labelOpts={"position": 0.9, "color": INK},
        )
        self._search.addItem(self._bar)
        self.buttons = {}
        for column, (kind, text) in enumerate(
            (("genuine", "Present a genuine tag"), ("clone", "Present a clone")) if controls else ()
        ):
            self.buttons[kind] = button = QtWidgets.QPushButton(text)
            button.setStyleSheet("font-size: 14pt; padding: 8px; background: #e2e8f0")
            button.clicked.connect(lambda _, kind=kind: self.send("present", pmt.intern(kind)))
            grid.addWidget(button, 4, column)
        return widget

    def draw(self) -> None:
        try:
            self._draw()
        except Exception as error:  # Qt ends the process on one that escapes
            self.note_drop(error)

    def _draw(self) -> None:
        with self.lock:
            message, self._read, path, record = self._read, None, list(self._path), self.record
        verdict = record.get(
            "verdict", "waiting for a tag" if self._threshold_db is None else "inspecting…"
        )
        self._banner.setText(verdict.upper())
        self._banner.setStyleSheet(
            "font-size: 40pt; font-weight: bold; color: white; background: "
            f"{VERDICT_COLOURS.get(verdict, '#94a3b8')}"
        )
        self._reason.setText(
            f"{record.get('epc') or 'No EPC'}: {record.get('reason') or record.get('status')}"
            if record
            else " "
        )
        self._footer.setText(self._truth + self._timing)
        points = np.array(path).reshape(-1, 2)
        self._steps.setData(*points.T)
        self._here.setData(*points[-1:].T)
        self._bar.setValue(self._threshold_db or 0)
        if message is not None:
            self._draw_reply(unpack(message))

    def _draw_reply(self, read: dict[str, Any]) -> None:
        starts = read["chip_starts"]
        first, last = int(starts[0]), int(starts[min(SHOWN_CHIPS, len(starts) - 1)])
        shown = np.arange(max(0, first - (last - first) // 12), last)
        self._wave.setData(
            (shown - first) * 1e6 / read["sample_rate"],
            100 * np.sign(read["amplitude"]) * read["baseband"][shown],
        )
        inside = np.arange(first + 1, last)
        iq = read["iq"][inside] * np.exp(
            -2j * np.pi * read["carrier_offset_hz"] / read["sample_rate"] * inside
        )
        iq = 100 * (iq - iq.mean()) / read["carrier_level"]
        states = read["chips"][np.searchsorted(starts, inside + 0.5) - 1]
        for state, cluster in enumerate(self._clusters):
            cluster.setData(iq[states == state].real, iq[states == state].imag)
