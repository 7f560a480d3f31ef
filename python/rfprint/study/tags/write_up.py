# SPDX-License-Identifier: GPL-3.0-or-later
"""The study's results as a report."""

import numpy as np

from rfprint.errors import InputError
from rfprint.report import figures
from rfprint.report.findings import Findings
from rfprint.report.statistics import det_curve, rejected_at
from rfprint.study.tags.classifiers import BY_SELECTION, CLASSIFIERS, SELECTED
from rfprint.study.tags.data import COHERENT, FEWEST_DISTANCES, MAGNITUDE
from rfprint.study.tags.folder import ENROLLED_PLACEMENTS, FEWEST_CLONES
from rfprint.study.tags.moves import PAPER, UNCONTROLLED
from rfprint.study.tags.protocols import FEWEST_IN_CLASS, by_type_and_tag
from rfprint.study.tags.run import FEWEST_SEARCHED, Results
from rfprint.study.tags.selection import SELECTORS
from rfprint.study.tags.traits import counted
from rfprint.study.tags.traits_write_up import write_traits
from rfprint.study.tags.verification import VERDICTS
from rfprint.tags.features import SETS, SIGNALS, STATISTICS
from rfprint.tags.verifier.population import FEWEST_TAGS

# What Wu et al. give in their text; their other figures are only plotted.
PAPER_ACCURACY = {("CrossVal II", "104 features, forest"): "95.8 % with risk control"}
PAPER_GAIN = {"CrossVal I": "about +15", "CrossVal II": "about +8"}
PAPER_GAIN_OF_104 = {28: "+4.3", 7: "+5.3"}
_OPTIONAL = _BESIDE, _COPPER, _WEIGHTS = (
    "Beside the paper",
    "With a copper sheet",
    "Which features count",
)
_NO_CROSSVAL = "neither CrossVal could be run", "the recordings for CrossVal I or II"
_NO_RAIL = (
    "the placements were not recorded along a rail",
    f"each placement recorded at the same {FEWEST_DISTANCES} or more distances, with one "
    "--placement label and each --distance",
)
_MOST_MAPPED = 7  # rows of the SNR map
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
        "Genuine or counterfeit: a study of these tags", studied.origin, studied.simulated
    )
    findings.say("Brackets give 95 % confidence intervals. The paper is that of Wu et al. (2025).")
    for note in studied.notes:
        findings.note(note)
    write_traits(findings, results.traits)
    for section in (_verification, _against_the_paper, _protocols, _copper, _search, _weights):
        section(findings, results)
    if all(record["type"] in ("left_out", "note") for record in findings.records):
        reasons = [
            f"{one['section']}: {one['reason']}. It needs {one['needs']}."
            for one in findings.records
            if one["type"] == "left_out" and one["section"] not in _OPTIONAL
        ]
        raise InputError(
            "\n  ".join(
                ["too few readable recordings for any part of the study.", *studied.notes, *reasons]
            )
        )
    return findings


def _verification(findings: Findings, results: Results) -> None:
    findings.heading("Verdicts against clones never seen")
    for product, reason in results.studied.unchallenged.items():
        findings.left_out(
            f"The verdicts on {product}",
            reason,
            f"{FEWEST_TAGS} tags of one product placed {ENROLLED_PLACEMENTS} times each and "
            f"{FEWEST_CLONES} more tags to play their clones",
        )
    if not results.verification:
        return
    findings.say(
        "Only genuine tags are enrolled, and they are tested at new placements. The "
        f"verifier is set to {100 * results.false_accept:g} % false accepts "
        "beforehand; an inconclusive verdict counts as not passed. The forest has no "
        "such setting, so the later rows give each "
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
    rows = [[label, *(s[key] for s in summaries)] for label, key in zip(labels, summaries[0])]
    curves = {}
    for placed, judged in results.verification.items():
        scores = {"ours": judged.score, "forest": judged.forest_score}
        for name, score in [*scores.items(), *zip(results.own, judged.own_scores.T)]:
            curves[f"{name}, {placed}"] = det_curve(*judged.apart(score))
    for k, method in enumerate(results.own):
        rates = {
            placed: rejected_at(*judged.apart(judged.own_scores[:, k]), results.false_accept)
            for placed, judged in results.verification.items()
        }
        rows.append([f"Not passed, in hindsight: {method}", *rates.values()])
        findings.add(
            "own_verification",
            [
                {"placed": placed, "method": method, "not_passed_in_hindsight": rate}
                for placed, rate in rates.items()
            ],
        )
    findings.show(["", *(name.capitalize() for name in results.verification)], rows)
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

    findings.heading(_BESIDE)
    if not results.accuracy:
        findings.left_out(_BESIDE, *_NO_CROSSVAL)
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
    findings.say(
        "In points of accuracy, averaged over the classifiers. The paper measured real "
        "tags, and its features are reconstructed here."
    )
    findings.show(["", "Here", "The paper"], rows)
    if PAPER.name not in arms:
        findings.left_out("The gain from risk control", *_NO_RAIL)


def _no_protocol(findings: Findings, name: str, results: Results) -> None:
    by_type = by_type_and_tag(results.studied.main)
    if name == "CrossVal I":
        enough = sum(len(tags) >= FEWEST_IN_CLASS for tags in by_type.values())
        reason = (
            f"there {'is' if enough == 1 else 'are'} {counted(enough, 'product')} with "
            f"{FEWEST_IN_CLASS} readable tags"
        )
        needs = f"two products with {FEWEST_IN_CLASS} tags each"
    else:
        tags = max(by_type.values(), key=len, default={})
        most = max(map(len, tags.values()), default=0)
        reason = (
            f"the largest product has {counted(len(tags), 'readable tag')}, none with more than "
            f"{counted(most, 'placement')}"
        )
        needs = (
            f"{FEWEST_IN_CLASS + 1} tags of one product, one of them placed {FEWEST_IN_CLASS} times"
        )
    findings.left_out(name, reason, needs)


def _protocols(findings: Findings, results: Results) -> None:
    epcs = {one.observed.seen.epc for one in results.studied.placed if one.observed.seen}
    if results.accuracy and len(epcs) > 1:
        findings.note(
            f"The tags have {len(epcs)} different EPCs. Features of a whole reply, such as the "
            "paper's, can learn the EPC, which a clone copies, so they flatter their classifiers "
            "here. Write one EPC to every tag, as the paper did."
        )
    for protocol in _EXPLAINED:
        findings.heading(protocol)
        if not (arms := results.accuracy.get(protocol)):
            _no_protocol(findings, protocol, results)
            continue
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
        methods = [method for method in arms[UNCONTROLLED.name] if method not in BY_SELECTION]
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
    findings.heading(_COPPER)
    if not results.copper:
        findings.left_out(
            _COPPER,
            "it repeats CrossVal I on the simulated bench alone",
            "a run without a folder, on two types or more",
        )
    else:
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
        few = f"there are fewer than {FEWEST_SEARCHED} tags", "more tags along the same rail"
        findings.left_out("The search", *(few if results.studied.main.movable else _NO_RAIL))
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
        else survey.visits[:_MOST_MAPPED]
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
    findings.heading(_WEIGHTS)
    if results.weights is None:
        findings.left_out(_WEIGHTS, *_NO_CROSSVAL)
    else:
        findings.say(
            f"ReliefF weights in {list(results.accuracy)[-1]}, averaged over its tasks. "
            f"{np.count_nonzero(results.weights > 0)} of 104 are positive; the paper has "
            "103."
        )
        findings.page.figure(
            figures.weights("ReliefF weights", results.weights, SIGNALS, STATISTICS)
        )
