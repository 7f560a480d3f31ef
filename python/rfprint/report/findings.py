# SPDX-License-Identifier: GPL-3.0-or-later
"""An evaluation's results, given once and shown three ways: as a page, as text and as JSON."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rfprint.report import figures
from rfprint.report.page import Page
from rfprint.report.statistics import Estimate, Rate

MOST_CLASSES = 40  # in a confusion matrix, which is then twice as wide as the page


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


class Findings:
    """`records` is what `--json` prints, `text` the lines printed without it, and `page` the
    report, which `page.save(path)` writes."""

    def __init__(self, title: str, origin: str, simulated: bool) -> None:
        self.page, self._simulated = Page(title), simulated
        self.records: list[dict[str, Any]] = []
        self.text: list[str] = []
        self.say(
            f"From simulation: {origin}. The figures measure the simulator's assumptions."
            if simulated
            else f"From {origin}.",
            notice=simulated,
        )

    def say(self, text: str, notice: bool = False) -> None:
        self.page.paragraph(text, notice)
        self.text.append(text)

    def heading(self, title: str, minor: bool = False) -> None:
        (self.page.subheading if minor else self.page.heading)(title)
        self.text += ["", title]

    def left_out(self, section: str, reason: str, needs: str) -> None:
        """`reason` is a clause, and `needs` a noun phrase: what would bring the section in."""
        self.add("left_out", [{"section": section, "reason": reason, "needs": needs}])
        start = "Left out" if self.text[-1] == section else f"{section}: left out"
        self.say(f"{start}, because {reason}. It needs {needs}.")

    def note(self, text: str) -> None:
        """What a reader of the JSON must know too, before trusting the figures."""
        self.add("note", [{"text": text}])
        self.say(text, notice=True)

    def show(self, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """As text and on the page, for records that read better in another arrangement."""
        cells = [[_shown(value) for value in row] for row in rows]
        self.page.table(header, cells)
        widths = [max(map(len, column)) for column in zip(header, *cells)]
        self.text += ["  ".join(map(str.ljust, line, widths)).rstrip() for line in [header, *cells]]

    def add(self, type: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """As JSON alone, for what a figure shows."""
        for row in rows:
            record = {"type": type}
            for key, value in row.items():
                record |= value.record(key) if isinstance(value, Rate | Estimate) else {key: value}
            self.records.append(record | {"simulated": self._simulated})

    def table(
        self,
        title: str,
        type: str,
        rows: Sequence[Mapping[str, Any]],
        is_shown: Callable[[Mapping[str, Any]], bool] = bool,
    ) -> None:
        self.add(type, rows)
        rows = list(filter(is_shown, rows))
        self.heading(title)
        self.show([key.replace("_", " ") for key in rows[0]], [list(row.values()) for row in rows])

    def curves(
        self, title: str, type: str, across: str, series: Mapping[str, Mapping[Any, Rate]]
    ) -> None:
        """Each method's accuracy against one setting, whose JSON key is `across`."""
        self.add(
            type,
            [
                {"method": method, across: step, "accuracy": rate}
                for method, rates in series.items()
                for step, rate in rates.items()
            ],
        )
        steps = list(next(iter(series.values())))
        rates = {method: list(rates.values()) for method, rates in series.items()}
        self.page.figure(figures.rate_curves(title, across.replace("_", " "), steps, rates))

    def strangers(
        self, false_accept: float, outcomes: Mapping[tuple[int, float | None], tuple[Rate, Rate]]
    ) -> None:
        """By the number enrolled and the SNR: the strangers that passed, and the enrolled."""
        rows = [
            {
                "enrolled": enrolled,
                "snr_db": snr_db,
                "strangers_passed": strangers,
                "enrolled_passed": own,
                "false_accept": false_accept,
            }
            for (enrolled, snr_db), (strangers, own) in outcomes.items()
        ]
        if rows:
            self.table("Strangers passed, by number enrolled and SNR", "false_accepts", rows)

    def confusion(self, title: str, truths: Sequence[str], answers: Sequence[str]) -> None:
        rows = list(dict.fromkeys(truths))
        columns = list(dict.fromkeys([*rows, *answers]))
        if len(rows) <= MOST_CLASSES:
            counts = np.zeros((len(rows), len(columns)), int)
            np.add.at(counts, (list(map(rows.index, truths)), list(map(columns.index, answers))), 1)
            self.page.figure(figures.confusion(title, counts, rows, columns))
        else:
            self.left_out(
                f"The confusion matrix of {title}",
                f"one of {len(rows)} classes could not be read",
                f"{MOST_CLASSES} classes or fewer",
            )
