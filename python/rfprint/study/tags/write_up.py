# SPDX-License-Identifier: GPL-3.0-or-later
"""The study's results as a report."""

import numpy as np

from rfprint.report import figures
from rfprint.report.findings import Findings
from rfprint.report.statistics import det_curve
from rfprint.study.tags.classifiers import CLASSIFIERS, SELECTED
from rfprint.study.tags.data import COHERENT, MAGNITUDE
from rfprint.study.tags.moves import PAPER, UNCONTROLLED
from rfprint.study.tags.run import Results
from rfprint.study.tags.selection import SELECTORS
from rfprint.study.tags.verification import VERDICTS
from rfprint.tags.features import SETS, SIGNALS, STATISTICS

# What Wu et al. give in their text; their other figures are only plotted.
PAPER_ACCURACY = {("CrossVal II", "104 features, forest"): "95.8 % with risk control"}
PAPER_GAIN = {"CrossVal I": "about +15", "CrossVal II": "about +8"}
PAPER_GAIN_OF_104 = {28: "+4.3", 7: "+5.3"}
_EXPLAINED = {
    "CrossVal I": (
        "Each pair of types is told apart, from one reply of each tag. Folds part the tags."
    ),
    "CrossVal II": (
        "One tag is told from others of its type, which are in the training set. Each reply "
        "comes from another placement."
    ),
}


def write_up(results: Results) -> Findings:
    studied = results.studied
    findings = Findings(
        "Genuine or counterfeit: the study of Wu et al., and our verifier",
        studied.origin,
        studied.simulated,
    )
    findings.say("Brackets give 95 % confidence intervals.")
    for section in (_verification, _against_the_paper, _protocols, _copper, _search, _weights):
        section(findings, results)
    return findings


def _verification(findings: Findings, results: Results) -> None:
    findings.heading("Verdicts against clones never seen")
    if not results.verification:
        findings.say(
            "Not run: it needs five tags of one type with three placements each, and "
            "other tags to play their clones."
        )
        return
    findings.say(
        "Only genuine tags are enrolled, and they are tested at new placements. The "
        f"verifier is set to {100 * results.false_accept:g} % false accepts "
        "beforehand; an inconclusive verdict counts as not passed. The forest has no "
        "such setting, so the last two rows give each "
        "method the best threshold in hindsight. The paper's lowest error, with the "
        "clones in its training set, is 4.2 %."
    )
    summaries = [judged.summary(results.false_accept) for judged in results.verification.values()]
    findings.add(
        "verification",
        [{"placed": placed, **rates} for placed, rates in zip(results.verification, summaries)],
    )
    labels = (
        "Clones passed",
        "Genuine tags not passed",
        "Genuine tags called counterfeit",
        "Not passed, in hindsight: ours",
        "Not passed, in hindsight: 104 features, forest",
    )
    findings.show(
        ["", *(name.capitalize() for name in results.verification)],
        [[label, *(s[key] for s in summaries)] for label, key in zip(labels, summaries[0])],
    )
    curves = {}
    for placed, judged in results.verification.items():
        curves[f"ours, {placed}"] = det_curve(*judged.apart(judged.score))
        curves[f"forest, {placed}"] = det_curve(*judged.apart(judged.forest_score))
    findings.page.figure(figures.det_curves(curves))
    counts = np.array(
        [
            [np.sum(judged.verdict[judged.is_genuine == truth] == v) for v in VERDICTS]
            for truth in (True, False)
        ]
    )
    findings.page.figure(
        figures.confusion(f"Our verdicts, {placed}", counts, ("genuine", "clone"), VERDICTS)
    )


def _against_the_paper(findings: Findings, results: Results) -> None:
    def mean(protocols: list[str], arms: list[str], counts: list[int]) -> float:
        rates = (
            results.accuracy[p][a][f"{n} features, {c}"]
            for p in protocols
            for a in arms
            for n in counts
            for c in CLASSIFIERS
        )
        return 100 * float(np.mean([rate.value for rate in rates]))

    if not results.accuracy:
        return
    rows, names = [], list(results.accuracy)
    arms = list(results.accuracy[names[0]])
    for name in names if PAPER.name in arms else ():
        gain = mean([name], [PAPER.name], list(SETS)) - mean(
            [name], [UNCONTROLLED.name], list(SETS)
        )
        rows.append(
            [f"Gain from the paper's risk control, {name}", f"{gain:+.1f}", PAPER_GAIN[name]]
        )
    for count, claimed in PAPER_GAIN_OF_104.items():
        rows.append(
            [
                f"Gain from 104 features over {count}",
                f"{mean(names, arms, [104]) - mean(names, arms, [count]):+.1f}",
                claimed,
            ]
        )
    findings.heading("Beside the paper")
    findings.say(
        "In points of accuracy, averaged over the classifiers. The paper measured real "
        "tags, and its features are reconstructed here."
    )
    findings.show(["", "Here", "The paper"], rows)


def _protocols(findings: Findings, results: Results) -> None:
    for protocol, arms in results.accuracy.items():
        findings.heading(protocol)
        findings.add(
            "accuracy",
            [
                {"protocol": protocol, "arm": arm, "method": method, "accuracy": rate}
                for arm, rates in arms.items()
                for method, rate in rates.items()
            ],
        )
        learned = [
            f"{np.mean(results.thresholds_db[protocol, arm]):.1f} dB for {arm}"
            for arm in arms
            if np.isfinite(results.thresholds_db[protocol, arm][0])
        ]
        findings.say(
            _EXPLAINED[protocol]
            + (
                (
                    " Thresholds learned in the training folds average "
                    f"{' (Eq. 5) and '.join(learned)} (Eb/N0)."
                )
                if learned
                else ""
            )
        )
        methods = [method for method in arms[UNCONTROLLED.name] if " by " not in method]
        rows = [
            [
                method,
                *(rates[method] for rates in arms.values()),
                PAPER_ACCURACY.get((protocol, method), ""),
            ]
            for method in methods
        ]
        findings.show(["Accuracy", *(arm.capitalize() for arm in arms), "The paper"], rows)
        for arm in list(arms)[:2]:
            series = {
                selector: [arms[arm][f"{count} by {selector}, SVM"] for count in SELECTED]
                for selector in SELECTORS
            }
            findings.page.figure(
                figures.rate_curves(
                    f"Feature selection with an SVM: {arm}", "features kept", SELECTED, series
                )
            )
        if protocol == "CrossVal I" and results.type_confusion:
            types = sorted({truth for truth, _ in results.type_confusion})
            counts = np.array(
                [[results.type_confusion[truth, answer] for answer in types] for truth in types]
            )
            findings.page.figure(
                figures.confusion("All types at once: 104 features, forest", counts, types, types)
            )


def _copper(findings: Findings, results: Results) -> None:
    if results.copper:
        findings.heading("With a copper sheet")
        findings.say(
            "CrossVal I with 104 features and an SVM. The paper has over 90 % with risk "
            "control and under 90 % without."
        )
        findings.add(
            "copper",
            [
                {"at": place, "arm": arm, "accuracy": rate}
                for place, rates in results.copper.items()
                for arm, rate in rates.items()
            ],
        )
        arms = next(iter(results.copper.values()))
        findings.show(
            ["Sheet at", *(arm.capitalize() for arm in arms)],
            [[place, *rates.values()] for place, rates in results.copper.items()],
        )


def _search(findings: Findings, results: Results) -> None:
    findings.heading("Finding a good position")
    if not results.plan:
        findings.say(
            "Not run: it needs each placement recorded at the same three or more distances."
        )
        return
    findings.say(
        "Moves after the starting distance, on the same tags, to reach the same Eb/N0. "
        "The middle row of each group shows what coherent projection brings alone. The "
        "paper reports under 0.5 moves."
    )
    rows = [
        [
            f"{level:g} dB",
            name,
            (
                f"{found.moves.mean():.2f} ± "
                f"{1.96 * found.moves.std() / np.sqrt(len(found.moves)):.2f}"
            ),
            found.gave_up,
        ]
        for level, searches in results.searches.items()
        for name, found in searches.items()
    ]
    findings.add(
        "search",
        [
            {
                "threshold_db": level,
                "search": name,
                "moves": round(found.moves.mean(), 3),
                "gave_up": found.gave_up,
            }
            for level, searches in results.searches.items()
            for name, found in searches.items()
        ],
    )
    findings.show(["Threshold", "Search", "Moves", "Gave up"], rows)
    findings.say(
        "Learned from all the recordings, for the station: a threshold of "
        f"{results.plan.threshold_db:g} dB (Eq. 7), and these starting distances (Eq. "
        "12)."
    )
    start_m = {str(power): m.distances_m[m.paper_start()] for power, m in results.plan.maps.items()}
    findings.add("plan", [{"threshold_db": results.plan.threshold_db, "start_m": start_m}])
    starts = [
        [
            f"{power:+g} dB",
            f"{100 * m.distances_m[m.paper_start()]:g} cm",
            f"{m.mean_db.max():.1f} dB",
        ]
        for power, m in sorted(results.plan.maps.items())
    ]
    findings.show(["Transmit power", "Start", "Mean SNR there"], starts)
    survey = results.studied.main
    shown = (
        list({visit.type: visit for visit in survey.visits}.values())
        if len({v.type for v in survey.visits}) > 3
        else survey.visits[:7]
    )
    for projection in (MAGNITUDE, COHERENT):
        figure = figures.snr_heat_map(
            f"SNR by distance: {projection}",
            survey.distances_m,
            np.array([v.snr_db(projection) for v in shown]),
            [v.tag for v in shown],
        )
        figure.set_figwidth(5.2)
        findings.page.figure(figure)


def _weights(findings: Findings, results: Results) -> None:
    if results.weights is not None:
        findings.heading("Which features count")
        findings.say(
            f"ReliefF weights in {list(results.accuracy)[-1]}, averaged over its tasks. "
            f"{np.count_nonzero(results.weights > 0)} of 104 are positive; the paper has "
            "103."
        )
        findings.page.figure(
            figures.weights("ReliefF weights", results.weights, SIGNALS, STATISTICS)
        )
