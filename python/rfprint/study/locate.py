# SPDX-License-Identifier: GPL-3.0-or-later
"""`locate evaluate`: every method on the same rows, split by time."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfprint.calibration import check_false_accept
from rfprint.errors import InputError
from rfprint.learning import Split, folds, joined, progress_within
from rfprint.locate import Patterns, train
from rfprint.locate.model import Scale, pooled
from rfprint.locate.paper import Points
from rfprint.locate.times import in_time_order
from rfprint.report import figures
from rfprint.report.findings import Findings
from rfprint.report.statistics import Rate, Share
from rfprint.workers import Workers

NAMES = {
    "default": "default",
    "plain": "default, without channel and phase",
    "paper": "the paper's MLP",
    "nearest": "nearest mean",
    "logistic": "logistic regression",
    "lateration": "lateration",
    "forest": "random forest",
    "knn": "kNN",
}
MOST_DRAWS = 12  # of which places to train on; each is a model to fit
MOST_STRANGERS = 2000  # rows for each draw, which give a share to within about 1 %
TRAINING_SHARE = 0.7  # of each location's rows, the earliest: the customary split
_STRANGERS, _RECEIVERS = "Rows from untrained places", "Against the number of receivers"
SPLITS = {
    "time": "each location's first 70 % of rows against its last 30 %",
    "folds": "five folds, each a stretch of every location's rows",
    "shuffled": "five shuffled folds, which flatter every method",
}


@dataclass(frozen=True)
class Settings:
    split: str = "time"
    window: int = 5
    not_heard: tuple[float, ...] = ()
    receivers: Points | None = None
    quick: bool = False
    false_accept: float | None = None


def _splits(patterns: Patterns, how: str) -> list[Split]:
    locations = np.asarray(patterns.location)
    if how == "time":
        early = progress_within(locations) <= TRAINING_SHARE
        return [(np.flatnonzero(early), np.flatnonzero(~early))]
    order = np.arange(len(patterns))
    if how == "shuffled":
        np.random.default_rng(0).shuffle(order)
    return [
        (np.sort(order[known]), np.sort(order[test])) for known, test in folds(locations[order])
    ]


def _by_scikit_learn(
    method: str, known: Patterns, tested: Patterns, streams: np.ndarray, window: int
) -> tuple[Any, ...]:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.neighbors import KNeighborsClassifier

    # scikit-learn's defaults, with "not heard" far below every level that was.
    forest = RandomForestClassifier(random_state=0)
    classifier = forest if method == "forest" else KNeighborsClassifier(min(5, len(known)))
    unheard = np.nanmin(known.rss) - 3 * np.nanstd(known.rss)
    classifier.fit(np.nan_to_num(known.rss, nan=unheard), known.location)
    trained_at = time.process_time()
    shares = classifier.predict_proba(np.nan_to_num(tested.rss, nan=unheard))
    answers = (
        classifier.classes_[one.argmax(axis=1)]
        for one in (shares, pooled(shares, streams, window)[0])
    )
    return trained_at, shares.max(axis=1), *answers


def _trial(patterns: Patterns, method: str, settings: Settings) -> dict[str, Any]:
    import scipy.optimize  # noqa: F401 (so that loading them is not counted as training)
    import sklearn.ensemble
    import sklearn.neural_network  # noqa: F401

    if method == "plain":
        patterns, method = replace(patterns, channel=None, phase=None), "default"
    parts, seconds = [], []
    for known, tested in ((patterns[a], patterns[b]) for a, b in _splits(patterns, settings.split)):
        # The tag stands still while its reads are pooled, so no window crosses locations.
        _, streams, sizes = np.unique(tested.location, return_inverse=True, return_counts=True)
        start = time.process_time()
        if method in ("forest", "knn"):
            trained_at, *answers = _by_scikit_learn(method, known, tested, streams, settings.window)
        else:
            model = train(known, method, receivers=settings.receivers)
            trained_at, fix = time.process_time(), model.predict(tested)
            answers = [
                fix.confidence,
                fix.label,
                model.predict(tested, settings.window, streams).label,
            ]
        seconds.append(trained_at - start)
        counts = pooled(np.zeros((len(tested), 1)), streams, settings.window)[1]
        full = counts == np.minimum(sizes[streams], settings.window)
        parts.append(
            [tested.location, full, answers[0], answers[1].astype(str), answers[2].astype(str)]
        )
    keys = ("truth", "full", "confidence", "answer", "pooled")
    return dict(zip(keys, map(np.concatenate, zip(*parts))), train_s=float(np.mean(seconds)))


def _bins(result: dict[str, Any]) -> list[tuple[float, float, int]]:
    """The mean confidence, the share right and the count, in each tenth of confidence."""
    right, tenth = (
        result["answer"] == result["truth"],
        np.minimum(10 * result["confidence"], 9).astype(int),
    )
    is_stated = result["confidence"] > 0  # a row that is refused has none
    members = [is_stated & (tenth == k) for k in np.unique(tenth[is_stated])]
    return [(result["confidence"][one].mean(), right[one].mean(), one.sum()) for one in members]


def _summary(method: str, result: dict[str, Any], places: Points, window: int) -> dict[str, Any]:
    truth, answer = result["truth"], result["answer"]
    together = (result["pooled"] == truth)[result["full"]]
    gap = sum(abs(stated - right) * count for stated, right, count in _bins(result)) / len(truth)
    row = {
        "method": NAMES[method],
        "accuracy": Rate.of(answer == truth),
        "pooled_accuracy": Rate.of(together, max(len(truth) // window, len(set(truth)))),
        "calibration_error": round(float(gap), 4),
        "train_s": round(result["train_s"], 3),
    }
    if known := [
        (places[a], places[b]) for a, b in zip(truth, answer) if a in places and b in places
    ]:
        row["mean_distance"] = round(
            float(np.linalg.norm(np.diff(known, axis=1), axis=2).mean()), 4
        )
    return row


def _strangers(patterns: Patterns, count: int, settings: Settings) -> dict[str, np.ndarray]:
    """Trains on `count` places, several times over, and tries their later rows and the others."""
    names, random = np.unique(np.asarray(patterns.location)), np.random.default_rng(count)
    turn, parts = random.permutation(names), []
    for start in np.unique(np.linspace(0, len(names), MOST_DRAWS, endpoint=False).astype(int)):
        is_trained = np.isin(patterns.location, np.roll(turn, -start)[:count])
        own, others = patterns[is_trained], patterns[~is_trained]
        splits = _splits(own, settings.split)
        known, tested = splits[start % len(splits)]
        if len(set(own[known].location)) < 2 or not np.isfinite(own[known].rss).any():  # type: ignore[arg-type]
            continue
        # Which rows are refused does not depend on the method, so the quickest will do.
        model = train(own[known], "nearest", false_accept=settings.false_accept)
        for rows, is_stranger in (
            (own[tested], False),
            (others[:: 1 + len(others) // MOST_STRANGERS], True),
        ):
            reasons = model.predict(rows).reason
            parts.append(
                {
                    "passed": ~reasons.astype(bool),
                    "is_stranger": np.full(len(rows), is_stranger),
                    "level": np.fmax.reduce(rows.rss, axis=1),
                }
            )
    return joined(parts) if parts else {}


def _against_strangers(
    findings: Findings, workers: Workers, patterns: Patterns, settings: Settings
) -> None:
    most = len(set(np.asarray(patterns.location).tolist())) - 1
    if most < 2:
        findings.left_out(
            _STRANGERS, "a model needs both locations, so none can be held back", "a third location"
        )
        return
    # Each step is a dozen models, so they go by fours.
    counts = sorted({*(count for count in (2, 8, 32, 128) if count < most), most})
    # A table has no SNR; the strongest receiver's level stands for it.
    low, high = np.nanquantile(np.fmax.reduce(patterns.rss, axis=1), [1 / 3, 2 / 3])
    bands = {
        "any": (-np.inf, np.inf),
        f"to {low:g}": (-np.inf, low),
        f"{low:g} to {high:g}": (low, high),
        f"over {high:g}": (high, np.inf),
    }
    rows = []
    for count, tried in zip(
        counts, workers.map(_strangers, [(patterns, n, settings) for n in counts])
    ):
        for band, (above, upto) in bands.items() if tried else ():
            inside = (tried["level"] > above) & (tried["level"] <= upto)
            strangers, known = (
                tried["passed"][inside & (tried["is_stranger"] == one)] for one in (True, False)
            )
            if len(strangers) and len(known):
                rows.append(
                    {
                        "method": "any",
                        "locations": count,
                        "strongest": band,
                        "strangers_passed": Share(round(strangers.mean(), 4)),
                        "known_refused": Share(round(1 - known.mean(), 4)),
                    }
                )
    if rows:
        findings.table(_STRANGERS, "strangers", rows, hidden=["method"])
        findings.say(
            "By how many locations were trained on, and by the level at the strongest receiver. "
            "Every method refuses the same rows."
        )
    else:
        findings.left_out(
            _STRANGERS,
            "no two of the locations had rows to train on and to test",
            "several rows at each location that some receiver heard",
        )


def _against_receivers(
    findings: Findings, workers: Workers, patterns: Patterns, settings: Settings
) -> None:
    total, methods = len(patterns.receivers), ("default", "paper", "logistic", "nearest")
    # Six points show the curve, and each trains every method again.
    counts = np.unique(np.linspace(2, total, 6).round().astype(int)).tolist()
    subsets = [patterns.with_columns(range(count), patterns.receivers[:count]) for count in counts]
    results = {
        method: workers.map(_trial, [(one, method, settings) for one in subsets])
        for method in methods
    }
    findings.page.heading(_RECEIVERS)
    series = {
        NAMES[method]: {
            count: Rate.of(one["answer"] == one["truth"]) for count, one in zip(counts, own)
        }
        for method, own in results.items()
    }
    findings.curves("Accuracy", "receivers", "receivers", series)
    figure, plot = figures.axes(
        "Time to train, with its validation", "receivers", "seconds", (5.2, 3.6)
    )
    for method, own in results.items():
        seconds = [round(one["train_s"], 4) for one in own]
        plot.plot(counts, seconds, "o-", label=NAMES[method], markersize=3)
        findings.add(
            "training",
            [
                {"method": NAMES[method], "receivers": n, "train_s": s}
                for n, s in zip(counts, seconds)
            ],
        )
    plot.set_ylim(bottom=0)
    plot.legend()
    findings.page.figure(figure)


def _impossible(patterns: Patterns, locations: set[str]) -> dict[str, tuple[str, str, str]]:
    """By method: what is left out, why, and what it needs."""
    found = {}
    if patterns.channel is None:
        found["plain"] = (
            "What channel and phase add",
            "the table gives no channels",
            "a reader's log with a channel or frequency column",
        )
    if unplaced := len(locations - patterns.places.keys()):
        found["lateration"] = (
            "Lateration",
            f"the coordinates of {unplaced} of the {len(locations)} locations are not known",
            "columns x and y, or --places, and three receivers",
        )
    elif len(patterns.receivers) < 3:
        found["lateration"] = "Lateration", "two ranges fix no point", "three receivers or more"
    return found


def evaluate(
    workers: Workers, patterns: Patterns, origin: str, simulated: bool, settings: Settings
) -> Findings:
    findings = Findings("Location by signal strength", origin, simulated)
    patterns, order = in_time_order(
        Scale.of(patterns.rss, list(settings.not_heard)).applied(patterns)
    )
    if settings.false_accept is not None:
        check_false_accept(settings.false_accept)
    locations = set(np.asarray(patterns.location).tolist())
    if len(patterns) < 2 * len(locations) + 2:
        raise InputError("there are too few rows to test on: record several at each location")
    findings.say(
        f"{len(patterns)} rows, {len(locations)} locations and {len(patterns.receivers)} "
        f"receivers, {order}. Split: {SPLITS[settings.split]}. Pooling takes {settings.window} "
        "rows. Accuracy is of the likeliest location, whether or not the row is refused."
    )
    impossible = _impossible(patterns, locations)
    methods = [method for method in NAMES if method not in impossible]
    results = dict(
        zip(methods, workers.map(_trial, [(patterns, one, settings) for one in methods]))
    )
    rows = [
        _summary(method, result, patterns.places, settings.window)
        for method, result in results.items()
    ]
    findings.table("Accuracy", "accuracy", rows)
    for why in impossible.values():
        findings.left_out(*why)
    ours = results["default"]
    findings.confusion("the default", ours["truth"].tolist(), ours["answer"].tolist())
    figure, plot = figures.axes("Is the confidence honest?", "confidence", "share right", (4.4, 4))
    plot.plot([0, 1], [0, 1], color="grey", linewidth=0.5)
    for method in ("default", "paper"):
        stated, right, counts = np.array(_bins(results[method])).T
        plot.scatter(stated, right, 4 * np.sqrt(counts), label=NAMES[method])
    plot.legend()
    findings.page.figure(figure)
    _against_strangers(findings, workers, patterns, settings)
    if len(patterns.receivers) <= 2:
        findings.left_out(_RECEIVERS, "the curve starts at two", "three receivers or more")
    elif settings.quick:
        findings.left_out(_RECEIVERS, "--quick was given", "a run without it")
    else:
        _against_receivers(findings, workers, patterns, settings)
    for record in findings.records:
        record.setdefault("method", "any")  # programs may look up every line by it
    return findings
