# SPDX-License-Identifier: GPL-3.0-or-later
import json
from collections import deque
from collections.abc import Mapping
from typing import Any

import pmt
import pyqtgraph as pg
from PyQt5 import QtCore, QtWidgets

from rfprint.blocks import panels
from rfprint.blocks.messages import MessageBlock, unpack

LEAST_SIZE, OPENING_SIZE = (960, 620), (1280, 800)  # the first fits a 1024 by 768 projector
DRAWN_EVERY_MS = 100
CLONE_AFTER_MS = 4000  # long enough to read the first verdict
_CLONES = {
    "ordinary": "a clone on an ordinary chip",
    "rewritable": "a clone with the TID copied too",
    "replay": "a replay of the genuine tag",
}


class dashboard(MessageBlock):
    """Shows the verdict with its checks, the fingerprint, the last reply, the search and a history
    in `widget`. Its buttons send `genuine` or `clone` on `present`. On a simulated bench it asks
    for one clone by itself, if nobody has pressed a button by then. Handlers only keep the latest;
    the GUI thread draws it."""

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
        self.record: Mapping[str, Any] = {}
        self._drawn: Mapping[str, Any] | None = None
        self._unlisted: deque[Mapping[str, Any]] = deque(maxlen=panels.REMEMBERED_VERDICTS)
        self._owes_clone = controls
        self.widget = self._build(controls, travel_m)
        self._timer = QtCore.QTimer(self.widget)
        self._timer.timeout.connect(self.draw)
        self._timer.start(DRAWN_EVERY_MS)
        QtCore.QTimer.singleShot(0, self._make_room)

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
        self.record = dict(json.loads(fields["json"].tobytes()))
        self._judged = fields.get("inspection")
        self._unlisted.append(self.record)

    def _keep_reader(self, message: Any) -> None:
        status = unpack(message)
        self._timing = (
            f"{status['reads']} reads · RN16 to ACK {status['turnaround_p99_us']:.0f} µs (p99) "
            f"of the {status['t2_limit_us']:.0f} µs allowed · {status['late_acks']} late"
        )

    def _keep_truth(self, message: Any) -> None:
        placed = unpack(message)
        truth = _CLONES.get(placed.get("clone", ""), placed["truth"])
        self._truth = f"Simulated bench · the tag presented is {truth} · "

    def _build(self, controls: bool, travel_m: tuple[float, float]) -> QtWidgets.QWidget:
        pg.setConfigOptions(background=panels.PAPER, foreground=panels.INK, antialias=True)
        widget = QtWidgets.QWidget()
        widget.setMinimumSize(*LEAST_SIZE)
        widget.setAttribute(QtCore.Qt.WA_StyledBackground)
        widget.setStyleSheet(f"background: {panels.PAPER}; color: {panels.INK}")
        self.banner, self._reason, self._footer = panels.label(), panels.label(12), panels.label()
        self.checks, self.history = panels.CheckRow(), panels.HistoryPanel()
        self.fingerprint, self.staircase = panels.FingerprintPanel(), panels.StaircasePanel()
        self.reply, self._states = panels.ReplyPanel(), panels.StatesPanel()
        self.search = panels.SearchPanel(travel_m)
        self.history.itemClicked.connect(self._recall)
        self.buttons = {}
        wishes = {"genuine": "Present the next genuine tag", "clone": "Present a clone of it"}
        for kind, text in wishes.items() if controls else ():
            self.buttons[kind] = button = QtWidgets.QPushButton(text)
            button.setStyleSheet("font-size: 14pt; padding: 8px; background: #e2e8f0")
            button.clicked.connect(lambda _, kind=kind: self._present(kind))

        rows = QtWidgets.QVBoxLayout(widget)
        for height, parts in (
            (0, {self.banner: 1}),
            (0, {self.checks: 1}),
            (0, {self._reason: 1}),
            (5, {self.fingerprint: 1, self.staircase: 1}),
            (4, {self.reply: 6, self._states: 4, self.search: 5, self.history: 7}),
            (0, dict.fromkeys(self.buttons.values(), 1)),
            (0, {self._footer: 1}),
        ):
            rows.addLayout(row := QtWidgets.QHBoxLayout(), height)
            for part, width in parts.items():
                row.addWidget(part, width)
        return widget

    def _make_room(self) -> None:
        """Companion's programs put their widgets in a scroll area, which asks for no room."""
        window = self.widget.window()
        wanted = window.size().expandedTo(QtCore.QSize(*OPENING_SIZE))
        window.resize(wanted.boundedTo(window.screen().availableSize()))

    def _present(self, kind: str) -> None:
        self._owes_clone = False
        self.send("present", pmt.intern(kind))

    def _present_owed_clone(self) -> None:
        if self._owes_clone:
            self._present("clone")

    def _recall(self, row: Any) -> None:
        with self.lock:
            self.record = row.record

    def draw(self) -> None:
        try:
            self._draw()
        except Exception as error:  # Qt ends the process on one that escapes
            self.note_drop(error)

    def _draw(self) -> None:
        with self.lock:
            message, self._read, path, record = self._read, None, list(self._path), self.record
            unlisted = [self._unlisted.popleft() for _ in range(len(self._unlisted))]
        waiting = "waiting for a tag" if self._threshold_db is None else "inspecting…"
        verdict = record.get("verdict", waiting)
        if verdict.upper() != self.banner.text():
            panels.fill(self.banner, verdict.upper(), verdict, 34)
        if record is not self._drawn:
            self._drawn = record
            self._draw_record(record)
        for one in unlisted:
            self.history.add(one)
        if unlisted and self._truth and self._owes_clone:
            QtCore.QTimer.singleShot(CLONE_AFTER_MS, self._present_owed_clone)
        self._footer.setText(self._truth + self._timing)
        self.search.display(path, self._threshold_db)
        if message is not None:
            read: Any = unpack(message)
            self.reply.display(read)
            self._states.display(read)

    def _draw_record(self, record: Mapping[str, Any]) -> None:
        why = record.get("reason") or record.get("status")
        self._reason.setText(f"{record.get('epc') or 'No EPC'}: {why}" if record else " ")
        self.checks.display(record.get("checks", {}))
        self.fingerprint.display(record.get("traits", {}))
        self.staircase.display(record.get("staircase", {}))
