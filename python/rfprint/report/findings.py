# SPDX-License-Identifier: GPL-3.0-or-later
"""An evaluation's results, given once and shown three ways: as a page, as text and as JSON."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from rfprint.report import figures
from rfprint.report.page import Page
from rfprint.report.statistics import Estimate, Rate, Share

MOST_CLASSES = 40  # in a confusion matrix, which is then twice as wide as the page
_HEADINGS = {
    "snr_db": "SNR (dB)",
    "train_s": "Training (s)",
    "passed_at_1_percent": "Passed at 1 %",
}


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and not isinstance(value, Share):
        return f"{value:.3g}"
    return "-" if value is None else str(value)


def _unbroken(text: str) -> str:
    """So that a page breaks no line inside an interval, or before a per cent sign."""
    return re.sub(r" %|\([\d.]+ to [\d.]+\)", lambda part: part[0].replace(" ", "\xa0"), text)


def _heading_of(key: str) -> str:
    return _HEADINGS.get(key, key.replace("_", " ").capitalize())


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
        self.page.paragraph(_unbroken(text), notice)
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
        columns = [one for one in zip(header, *(map(_shown, row) for row in rows)) if any(one[1:])]
        lines, widths = list(zip(*columns)), [max(map(len, one)) for one in columns]
        self.page.table(lines[0], [list(map(_unbroken, line)) for line in lines[1:]])
        self.text += ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]

    def add(self, type: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """As JSON alone, for what a figure shows."""
        for row in rows:
            record = {"type": type}
            for key, value in row.items():
                record |= (
                    value.record(key)
                    if isinstance(value, Rate | Estimate | Share)
                    else {key: value}
                )
            self.records.append(record | {"simulated": self._simulated})

    def table(
        self,
        title: str,
        type: str,
        rows: Sequence[Mapping[str, Any]],
        is_shown: Callable[[Mapping[str, Any]], bool] = bool,
        hidden: Sequence[str] = (),
    ) -> None:
        """`hidden` names the keys that only the JSON needs, as the title says them."""
        self.add(type, rows)
        rows = list(filter(is_shown, rows))
        self.heading(title)
        keys = [key for key in dict.fromkeys(chain(*rows)) if key not in hidden]
        self.show(list(map(_heading_of, keys)), [[row.get(key) for key in keys] for row in rows])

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
        self.page.figure(figures.rate_curves(title, _HEADINGS.get(across, across), steps, rates))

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
                "false_accept": Share(false_accept),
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
            self.page.figure(figures.confusion(f"Answers of {title}", counts, rows, columns))
        else:
            self.left_out(
                f"The confusion matrix of {title}",
                f"one of {len(rows)} classes could not be read",
                f"{MOST_CLASSES} classes or fewer",
            )
