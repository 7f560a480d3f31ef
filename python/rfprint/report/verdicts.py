# SPDX-License-Identifier: GPL-3.0-or-later
"""The page that shows why each tag got its verdict. It is drawn from verdicts' records alone, so it
holds no number that their JSON lacks."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from rfprint.errors import InputError
from rfprint.report import drawings
from rfprint.report.page import Page, check_report
from rfprint.tags.portrait import (
    COLOURS,
    Lane,
    SiliconComparison,
    TraitComparison,
    lane,
    place,
)
from rfprint.tags.verifier.profile import PASS_WITHIN
from rfprint.verdict import PASSES

MOST_SHOWN = 500  # at 14 kB each, a page that a browser still opens at once
ENROLLED = "enrolled"  # in place of a verdict, for a tag that has had none
Entry = Mapping[str, Any]

_STYLE = """
section { margin: 2em 0; padding-top: 1em; border-top: 2px solid #cbd2d9; break-inside: avoid }
section { content-visibility: auto; contain-intrinsic-size: auto 900px }
h3 { margin: 0; overflow-wrap: anywhere }
section p { max-width: none; margin: .5em 0; overflow-wrap: anywhere }
td { overflow-wrap: anywhere }
section table { width: 100%; font-size: 12px }
section table { table-layout: fixed; min-width: 1060px }
section td, section th { padding: 1px 6px; white-space: nowrap }
section th { width: 148px }
section th:nth-child(1) { width: 120px }
section th:nth-child(2), section th:nth-child(5) { width: 85px }
section th:nth-child(6) { width: 410px }
.badge { color: white; background: #475569; border-radius: 4px; padding: .1em .6em }
.badge { font-weight: 600; white-space: nowrap; print-color-adjust: exact }
.facts, figcaption { color: #52606d; font-size: 13px }
.facts span { margin-right: 1.5em; display: inline-block }
.pair { display: flex; flex-wrap: wrap; gap: 1em 3em }
figure { margin: 0 }
"""
_GUIDE = (
    "In each row the dot is the tag as it was read. The blue band is where the enrolled chip is "
    "expected, and the grey one is where chips of its model lie; each reaches two standard "
    "deviations. A trait whose grey band is no wider than its blue one cannot tell chips apart. "
    "For the silicon, the grey band is what passes for the model that the TID names. Once the TID "
    "has failed the other checks are not made, but what was measured is still shown."
)
_YES_OR_NO: dict[float | None, str] = {0: "no", 1: "yes", None: "-"}
_FACTS = {
    "epc": "EPC",
    "tid": "TID",
    "tid_model": "chip",
    "product": "product",
    "lot": "lot",
    "time": "time",
    "entry": "log entry",
    "release": "release",
    "station": "station",
    "recording": "recording",
    "reads": "reads",
    "snr_db": "SNR (dB)",
    "score": "score",
    "clone_probability": "other chips as close",
}


def _text(value: Any) -> str:
    return (
        "-"
        if value is None
        else escape(f"{value + 0.0:g}" if isinstance(value, float) else str(value))
    )


def _badge(word: str, label: str = "") -> str:
    colour = f' style="background:{COLOURS[word]}"' if word in COLOURS else ""
    return f'<span class="badge"{colour}>{_text(label + word)}</span>'


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Of cells that are already markup."""
    lines = ["<tr><th>" + "<th>".join(header), *("<tr><td>" + "<td>".join(row) for row in rows)]
    return f"<table>{''.join(lines)}</table>"


def _give_or_take(centre: float | None, spread: float | None) -> str:
    return "-" if centre is None else f"{centre:.6g} ± {_text(spread)}"


def _traits(traits: Mapping[str, TraitComparison]) -> str:
    header = ["trait", "read", "enrolled", "model", "deviations", drawings.lane_axis()]
    return _table(
        header,
        (
            [
                _text(name),
                _text(trait["value"]),
                _give_or_take(trait["enrolled"], trait["enrolled_sd"]),
                _give_or_take(trait["model"], trait["model_sd"]),
                _text(trait["sigmas"]),
                drawings.lane_drawing(lane(name, trait)),
            ]
            for name, trait in traits.items()
        ),
    )


def _silicon(traits: Mapping[str, SiliconComparison]) -> str:
    def row(name: str, trait: SiliconComparison) -> list[str]:
        if not trait["allowance"]:
            read, model = (_YES_OR_NO[x] for x in (trait["value"], trait["model"]))
            return [_text(name), read, "", model, "-" if read == "-" else "differs", ""]
        apart, passing = trait["allowances"], (place(-PASS_WITHIN), place(PASS_WITHIN))
        return [
            _text(name),
            _text(trait["value"]),
            "",
            _give_or_take(trait["model"], trait["allowance"]),
            _text(apart),
            drawings.lane_drawing(Lane(None if apart is None else place(apart), None, passing)),
        ]

    header = ["silicon", "read", "", "model", "allowances", drawings.lane_axis()]
    return _table(header, (row(name, trait) for name, trait in traits.items()))


def _figure(caption: str, drawing: str) -> str:
    return f"<figure><figcaption>{caption}</figcaption>{drawing}</figure>"


def _evidence(entry: Entry) -> str:
    parts, figures = [], []
    if "traits" in entry:
        parts.append(_traits(entry["traits"]))
    if entry.get("visits_assumed"):
        parts.append(
            '<p class="facts">The blue bands are assumed: too few tags have been enrolled twice '
            "to learn how one chip's visits differ.</p>"
        )
    if "silicon" in entry:
        parts.append(_silicon(entry["silicon"]))
        agreeing = _text(entry.get("answers_agreeing"))
        parts.append(f'<p class="facts">Yes-or-no traits that are the model\'s: {agreeing}.</p>')
    if "staircase" in entry:
        drawing = drawings.staircase_drawing(list(entry["staircase"].values()))
        figures.append(_figure("The staircase of its clock; the model's range is grey", drawing))
    if "reply" in entry:
        figures.append(_figure("The start of a reply", drawings.reply_drawing(entry["reply"])))
    if not parts and not figures:
        return '<p class="facts">No measurements are on record with this verdict.</p>'
    return f'{"".join(parts)}<div class="pair">{"".join(figures)}</div>'


def _title(entry: Entry) -> str:
    return _text(entry.get("name") or entry.get("epc") or "no tag")


def _section(number: int, entry: Entry) -> str:
    facts = "".join(
        f"<span>{label}: <b>{_text(entry[key])}</b></span>"
        for key, label in _FACTS.items()
        if entry.get(key) not in (None, "")
    )
    checks = " ".join(_badge(word, f"{name}: ") for name, word in entry.get("checks", {}).items())
    code = f" (<code>{_text(entry['code'])}</code>)" if entry.get("code") else ""
    altered = '<b class="notice">This entry was altered.</b> ' * (entry.get("intact") is False)
    reason = altered + _text(entry["reason"]) + code
    return (
        f'<section id="tag-{number}"><h3>{_badge(entry["verdict"])} {_title(entry)}</h3>'
        f'<p>{reason}</p><p>{checks}</p><p class="facts">{facts}</p>{_evidence(entry)}</section>'
    )


def _chosen(entries: Iterable[Entry]) -> tuple[list[Entry], Counter[tuple[str, str]]]:
    """The newest, those that did not pass first; and a count of all."""
    counts = Counter[tuple[str, str]]()
    ranks: list[deque[Entry]] = [deque(maxlen=MOST_SHOWN) for _ in range(3)]
    for entry in entries:
        entry = {"time": entry.get("at"), **entry, "verdict": str(entry["verdict"])}
        counts[entry["verdict"], str(entry.get("code", ""))] += 1
        ranks[2 if entry["verdict"] == ENROLLED else entry["verdict"] in PASSES].append(entry)
    shown: list[Entry] = []
    for rank in ranks:
        shown += list(rank)[max(len(rank) + len(shown) - MOST_SHOWN, 0) :]
    return shown, counts


def write_report(
    path: str | Path,
    records: Iterable[Entry],
    title: str = "Verdicts",
    notes: Sequence[str] = (),
    warning: str | None = None,
    with_evidence: Callable[[Entry], Entry] = lambda record: record,
) -> None:
    """Writes one HTML page that needs no other file, and runs no script.

    Args:
        path: the page. A file there is replaced only if it is HTML.
        records: verdicts' records, oldest first, from `TagVerdict.record`, the audit log or
            `--json`. All are counted, and up to 500 are shown, those that did not pass first.
        title: of the page.
        notes: paragraphs of plain text to put under the title.
        warning: one more, that stands out.
        with_evidence: gives the whole of each record that is shown, where `records` are brief.
    """
    check_report(path)
    shown, counts = _chosen(records)
    page = Page(title)
    page.markup(f"<style>{_STYLE}{drawings.STYLE}</style>")
    if warning:
        page.paragraph(warning, notice=True)
    for note in notes:
        page.paragraph(note)
    if not shown:
        page.paragraph("There are no verdicts to show.", notice=True)
    else:
        tally = ([_badge(word), _text(code), f"{n:,}"] for (word, code), n in counts.most_common())
        page.markup(_table(["verdict", "code", "count"], tally))
        if (total := sum(counts.values())) > len(shown):
            page.paragraph(
                f"Of these {total:,}, the newest {len(shown)} are shown, and first those that did "
                "not pass. Choose fewer by tag, date, verdict or lot to see the others.",
                notice=True,
            )
        index = (
            [f'<a href="#tag-{number}">{_title(entry)}</a>', _badge(entry["verdict"])]
            + [_text(entry.get(key)) for key in ("code", "time", "recording")]
            for number, entry in enumerate(shown, 1)
        )
        page.markup(_table(["tag", "verdict", "code", "time", "recording"], index))
        page.heading("The evidence")
        page.paragraph(_GUIDE)
        for number, entry in enumerate(shown, 1):
            try:
                page.markup(_section(number, {**with_evidence(entry), **entry}))
            except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
                raise InputError(f"the record of {_title(entry)} is damaged: {error!r}") from error
    page.save(path)
