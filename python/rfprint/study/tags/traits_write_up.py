# SPDX-License-Identifier: GPL-3.0-or-later
"""The report's opening: for each trait, the spread between chips against that between visits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rfprint.report import figures
from rfprint.report.findings import Findings
from rfprint.report.statistics import Estimate
from rfprint.study.tags.traits import FeatureSpreads, LikeTags, counted

TITLE = "Do these chips differ?"
_MOST_SHOWN = 12  # of one method's features, the most telling; the JSON has them all
_MOST_DRAWN = 8  # products; more colours could not be told apart


def _rows(spreads: FeatureSpreads) -> Iterator[dict[str, Any]]:
    for k, one in enumerate(spreads.each):
        if one:
            yield {
                "trait": spreads.names[k],
                "unit": spreads.units[k],
                "placements": int(spreads.placements[k]),
                "between_chips": Estimate(one.chips, one.chips_interval),
                "between_visits": Estimate(one.visits, one.visits_interval),
                "read_noise": float(f"{spreads.noise[k]:.4g}"),
                "differs": one.differs,
                "by_chance": float(f"{one.by_chance:.2g}"),
                "bits": None if one.bits is None else Estimate(one.bits, one.bits_interval, 2),
            }


def _about(like: LikeTags, method: str | None) -> dict[str, Any]:
    return {
        "product": like.product,
        "link": str(like.link),
        "features": method,
        "tags": like.tags,
        "placements": len(like.placed),
        "confounded": list(like.confounded),
    }


def _summary(findings: Findings, studied: dict[str, LikeTags]) -> None:
    lines = []
    for name, like in studied.items():
        for method, spreads in like.spreads.items():
            joint, allowed = spreads.joint, spreads.with_allowance
            row = {
                "traits": (traits := [spreads.names[k] for k in joint.columns]),
                "bits": Estimate(joint.bits, joint.interval, 2),
                "bits_with_allowance": allowed and round(min(allowed.bits, joint.bits), 2),
            }
            findings.add("traits_together", [_about(like, method) | row])
            lines.append(
                [
                    name if method is None else f"{name}: {method}",
                    like.tags,
                    len(like.placed),
                    row["bits"],
                    allowed and f"{row['bits_with_allowance']:.2f}",
                    counted(len(traits), "trait") if len(traits) > 3 else ", ".join(traits) or "-",
                ]
            )
    header = ["Product", "Tags", "Placements", "Bits together", "With the allowance", "From"]
    findings.show(header, lines)
    for is_notice in (True, False):
        about = defaultdict(list)
        for name, like in studied.items():
            for sentence in like.confounded.values() if is_notice else like.notes:
                about[sentence].append(name)
        for sentence, names in about.items():
            subject = "" if len(names) == len(studied) else f"{'; '.join(names)}: "
            findings.say(subject + sentence, is_notice)


def _each_trait(findings: Findings, name: str, like: LikeTags) -> None:
    shown = []
    for method, spreads in like.spreads.items():
        rows = list(_rows(spreads))
        findings.add("trait", [_about(like, method) | row for row in rows])
        if len(rows) > _MOST_SHOWN and method:
            rows = sorted(rows, key=lambda row: -(row["bits"].value if row["bits"] else np.inf))
            rows = rows[:_MOST_SHOWN]
        shown += rows
    findings.heading(f"Each trait of {name}", minor=True)
    findings.show(
        ["Trait", "Unit", "Between chips", "Between visits", "Read noise", "Bits"],
        [
            [
                *(row[key] for key in ("trait", "unit", "between_chips", "between_visits")),
                Estimate(row["read_noise"], None),
                (row["bits"] or "the same at every visit, as an EPC is")
                if row["differs"]
                else f"none (at most {row['bits'].interval[1]:.2f})",
            ]
            for row in shown
        ],
    )
    ours = like.spreads[None]
    if missing := [trait for trait, one in zip(ours.names, ours.each) if not one]:
        findings.left_out(
            f"{' and '.join(missing)} of {name}",
            "too few placements measured that alike",
            "more placements with a good SNR, and EPCs of one length",
        )


def write_traits(findings: Findings, groups: Sequence[LikeTags]) -> None:
    findings.heading(TITLE)
    products = [like.product for like in groups]
    names = [
        like.product + f" on {like.link}" * (products.count(like.product) > 1) for like in groups
    ]
    studied = {name: like for name, like in zip(names, groups) if not like.shortfall}
    if studied:
        findings.say(
            "A trait tells chips of one product apart only as far as it differs more between chips "
            "than between visits to one chip. Its bits are what one placement says of which chip "
            "is there, and each bit halves the number of chips that look alike. A trait gets none "
            "unless it differs beyond chance, and what traits share counts once. The allowance is "
            "the change between seasons that the verifier always allows."
        )
        _summary(findings, studied)
    for name, like in zip(names, groups):
        if like.shortfall:
            findings.left_out(f"The traits of {name}", *like.shortfall)
    if not groups:
        findings.left_out(
            "The traits", "no placement is usable", "recordings that each hold one tag, read well"
        )
    if not studied:
        return
    drawn = {
        name: {row["trait"]: row["bits"] for row in _rows(like.spreads[None]) if row["bits"]}
        for name, like in list(studied.items())[:_MOST_DRAWN]
    }
    findings.page.figure(figures.estimates("What one placement tells of its chip", "bits", drawn))
    findings.say(
        "The spreads below are standard deviations. Read noise is the part of the spread between "
        "visits that more reads or a better SNR would remove."
    )
    for name, like in studied.items():
        _each_trait(findings, name, like)
