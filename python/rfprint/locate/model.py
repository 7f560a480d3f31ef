# SPDX-License-Identifier: GPL-3.0-or-later
"""Training a model of locations, and asking it where patterns come from."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress, count
from math import dist
from typing import Any, ClassVar

import numpy as np

from rfprint.calibration import check_false_accept
from rfprint.errors import InputError
from rfprint.labelled import natural_order
from rfprint.learning import Split, calibration, folds, softmax
from rfprint.locate.default import Committee
from rfprint.locate.extent import Extent
from rfprint.locate.paper import Classic, Points
from rfprint.locate.patterns import Patterns, folded
from rfprint.models import Model
from rfprint.packing import packable

METHODS = ("default", "paper", "nearest", "logistic", "lateration")
WINDOWS = (1, 2, 3, 5, 10, 20)  # at which the confidence is calibrated
BYTE_ENDS = (-128.0, -127.0)
# Limits on time and memory: docs/locate.md gives what 5,000 locations take.
MOST_LOCATIONS = 5000
MOST_VALIDATED, FEWEST_VALIDATED = 1_000_000, 600  # rows times locations; rows
MOST_SCORED = 2_000_000  # rows times locations, at a time
MOST_PARTIAL_MODELS = 16  # kept at once, each without some silent receivers
UNHEARD = "no receiver heard it"
UNLIKE = "it is unlike every trained place; survey this one, or survey again if things have moved"
TOO_NEAR = "an untrained place could sound as near; add receivers, or raise --false-accept"
NEEDS_ALL = "a receiver is silent, and only the default method can do without it"


@packable
@dataclass
class Scale:
    """Which numbers are strengths. The rest stand for "not heard"."""

    low: float
    high: float
    sentinels: list[float]

    @classmethod
    def of(cls, rss: np.ndarray, sentinels: list[float]) -> "Scale":
        values = np.unique(rss[np.isfinite(rss)])
        usual = values[(values > -150) & (values < 0)]  # no receiver hears below -150 dBm
        columns = ((rss > -150) & (rss < 0)).any(axis=0)
        others = np.setdiff1d(rss[:, columns][np.isfinite(rss[:, columns])], usual)
        if len(usual) and len(usual) >= len(others):  # dBm, in which -200, 0 and 100 are not levels
            # The ends of a signed byte are levels only where those beside them occur too.
            if not ((np.abs(usual + 127.5) < 6) & ~np.isin(usual, BYTE_ENDS)).any():
                sentinels = [*sentinels, *BYTE_ENDS]
            # Where levels come within 10 dB of 0, positive ones are levels too; 100 and 127 never
            # are.
            return cls(-150, 0 if usual.max() < -10 else 50, sentinels)
        return cls(-1e9, 1e9, sentinels)

    def applied(self, patterns: Patterns) -> Patterns:
        rss = patterns.rss
        heard = (rss > self.low) & (rss < self.high) & ~np.isin(rss, self.sentinels)
        return replace(patterns, rss=np.where(heard, rss, np.nan))


@dataclass
class Fix:
    """Where each row is. One that has no location has no confidence either, and a reason."""

    location: np.ndarray
    confidence: np.ndarray
    label: np.ndarray  # the likeliest location, even where it is not given
    reason: np.ndarray
    silent: np.ndarray  # for each row and receiver, whether it had gone silent and was left out


def pooled(scores: np.ndarray, streams: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each row's scores and those just before it in its stream, and their count."""
    order = np.argsort(streams, kind="stable")
    sums = np.concatenate([np.zeros((1, scores.shape[1])), np.cumsum(scores[order], 0, float)])
    ends = np.arange(1, len(order) + 1)
    starts = np.maximum(ends - window, np.searchsorted(streams[order], streams[order]))
    back = np.argsort(order)
    return ((sums[ends] - sums[starts]) / (ends - starts)[:, None])[back], (ends - starts)[back]


@packable
@dataclass
class LocationModel(Model):
    JOB: ClassVar[str] = "locate"

    locations: list[str]
    scale: Scale
    training: Patterns  # kept, so that more can be learned
    method: Committee | Classic
    sharpness: list[float]  # for each of WINDOWS
    validated: float | None  # the share of held-out training rows that were placed right
    extent: Extent = None  # type: ignore[assignment]
    false_accept: float | None = None  # of rows from untrained places; see `Extent.limit`

    def __post_init__(self) -> None:
        self._partial: dict[tuple[str, ...], LocationModel] = {}
        if self.extent is None:  # as in a new model, or one of format 1
            labels = _labels(self.training, self.locations)
            self.extent = Extent.fit(self.training, labels, _splits(self.training, labels, 5))

    @property
    def receivers(self) -> list[str]:
        return self.training.receivers

    @property
    def places(self) -> Points:
        return self.training.places

    def rehearse(self) -> None:
        if not np.isfinite(self.log_probabilities(self.training[:2])).all():
            raise ValueError("it gives no scores")
        self.predict(self.training[:2])

    def prepared(self, patterns: Patterns) -> Patterns:
        """With the model's receivers, and NaN for every value that means "not heard"."""
        return self.scale.applied(patterns.heard_by(self.receivers, self.training.named))

    def _check_signs(self, rss: np.ndarray) -> None:
        sign = np.sign(np.nanmedian(self.training.rss[:: 1 + len(self.training) // 1000]))
        if (sign * rss > 0).any() or (sign * self.training.rss < 0).any():
            return
        # Those are what tables write for "not heard", whatever the sign of their levels.
        if ((sign * rss < 0) & ~np.isin(rss, [100, 127, -200, *self.scale.sentinels])).any():
            raise InputError(
                "the strengths are positive, unlike the model's: their minus signs are missing"
                if sign < 0
                else "the strengths are negative, but the model was trained without minus signs"
            )

    def _scores(self, patterns: Patterns) -> np.ndarray:
        step = 2048 if len(self.locations) <= 8 else 512  # so that the work stays in the cache
        return np.concatenate(
            [self.method.scores(patterns[k : k + step]) for k in range(0, len(patterns), step)]
        )

    def _calibrated(self, scores: np.ndarray, counts: Any) -> np.ndarray:
        return (scores + self.method.prior / counts) * np.interp(counts, WINDOWS, self.sharpness)

    def log_probabilities(self, patterns: Patterns) -> np.ndarray:
        """Of each location, from all the rows together."""
        scores = self._calibrated(self._scores(self.prepared(patterns)).mean(axis=0), len(patterns))
        scores -= scores.max()
        return scores - np.log(np.exp(scores).sum())

    @cached_property
    def limit(self) -> float:
        return self.extent.limit(self.false_accept)

    def accepting(self, false_accept: float | None) -> "LocationModel":
        """With another share of rows from untrained places that may be given a location."""
        return (
            replace(self, false_accept=check_false_accept(false_accept))
            if false_accept is not None
            else self
        )

    def _reasons(self, distances: np.ndarray, has_silent: np.ndarray) -> np.ndarray:
        reasons = np.full(len(distances), None)
        reasons[distances > self.limit] = TOO_NEAR
        reasons[distances > self.extent.usual_limit] = UNLIKE
        reasons[has_silent & (not isinstance(self.method, Committee))] = NEEDS_ALL
        return reasons

    def fix_of(self, patterns: Patterns, silent: tuple[str, ...] = ()) -> dict[str, Any]:
        """One record from all the rows together, which have been `prepared`."""
        model = self.without(silent)
        belief = model.log_probabilities(patterns)
        distance = self._capped(model.extent.distances(patterns.rss)).mean(keepdims=True)
        label, (reason,) = (
            self.locations[belief.argmax()],
            self._reasons(distance, np.array([bool(silent)])),
        )
        record: dict[str, Any] = {
            "location": None,
            "confidence": 0.0,
            "label": label,
            "reason": reason,
        }
        if not reason:
            record = {"location": label, "confidence": round(float(np.exp(belief.max())), 4)}
            record |= dict(zip("xy", self.places.get(label, ())))
        return record | ({"silent": list(silent)} if silent else {})

    def without(self, silent: tuple[str, ...]) -> "LocationModel":
        """As if those receivers had never heard anything. Only the default method can."""
        if not silent or not isinstance(self.method, Committee):
            return self
        if silent not in self._partial:
            if len(self._partial) >= MOST_PARTIAL_MODELS:
                self._partial.clear()
            rss = np.where(np.isin(self.receivers, silent), np.nan, self.training.rss)
            is_deaf = np.isnan(rss).all()
            self._partial[silent] = (
                self if is_deaf else self._refitted(replace(self.training, rss=rss))
            )
        return self._partial[silent]

    def _evidence(self, patterns: Patterns, silent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's scores, and its distance from the nearest place."""
        scores, distances = self._scores(patterns), self.extent.distances(patterns.rss)
        rows = np.flatnonzero(silent.any(axis=1))
        kinds, which = np.unique(silent[rows], axis=0, return_inverse=True)
        for k, kind in enumerate(kinds):
            model, own = (
                self.without(tuple(compress(self.receivers, kind))),
                rows[which.ravel() == k],
            )
            scores[own] = model._scores(patterns[own])
            distances[own] = model.extent.distances(patterns.rss[own])
        return scores, distances

    def predict(
        self, patterns: Patterns, window: int = 1, streams: np.ndarray | None = None
    ) -> Fix:
        """With a `window`, each row is pooled with those before it of the same tag and file, or of
        the same number in `streams`."""
        patterns = patterns.heard_by(self.receivers, self.training.named)
        self._check_signs(patterns.rss)
        patterns, size = self.prepared(patterns), len(patterns)
        if streams is None:
            streams = np.zeros(size, int)
            for key in (patterns.file, patterns.tag):
                if key is not None and window > 1:
                    streams = streams * size + np.unique(key, return_inverse=True)[1]
        heard = np.isfinite(patterns.rss).any(axis=1)
        heard |= not np.isfinite(self.training.rss).any(axis=1).all()  # then silence has a place
        rows = np.flatnonzero(heard)[np.argsort(streams[heard], kind="stable")]
        label, confidence, distance = np.full(size, None), np.zeros(size), np.zeros(size)
        silent, names = self.extent.silent(patterns.rss), np.array(self.locations, object)
        # Each piece scores a window of the last one again, which must be a small part of it.
        step = max(min(8192, MOST_SCORED // len(names)), 4 * window)
        for start in range(0, len(rows), step):
            lead = min(start, window - 1)
            part, counts = rows[start - lead : start + step], np.ones(1)
            scores, distances = self._evidence(patterns[part], silent[part])
            if window > 1:
                scores, counts = pooled(scores, streams[part], window)
                distances = pooled(self._capped(distances)[:, None], streams[part], window)[0][:, 0]
            shares = softmax(self._calibrated(scores, counts[:, None]).astype("f4"))[lead:]
            best = shares.argmax(axis=1)
            label[part[lead:]], distance[part[lead:]] = names[best], distances[lead:]
            confidence[part[lead:]] = shares[np.arange(len(best)), best]
        reason = self._reasons(distance, silent.any(axis=1))
        reason[~heard] = UNHEARD
        is_given = ~reason.astype(bool)
        return Fix(np.where(is_given, label, None), confidence * is_given, label, reason, silent)

    def _capped(self, distances: np.ndarray) -> np.ndarray:
        """For pooling, in which one wild row must not make strangers of the rest."""
        return np.minimum(distances, 2 * self.extent.usual_limit)

    def records(
        self, patterns: Patterns, window: int = 1, fix: Fix | None = None
    ) -> Iterator[dict[str, Any]]:
        """What `locate predict --json` prints. Give the `fix` if it has been worked out."""
        fix = fix or self.predict(patterns, window)
        columns = {"location": fix.location, "confidence": fix.confidence.round(4)}
        columns |= {key: getattr(patterns, key) for key in ("tag", "file", "line")}
        keys = [key for key, column in columns.items() if column is not None]
        remarks: dict[int, dict[str, Any]] = defaultdict(dict)
        for row in np.flatnonzero(fix.reason).tolist():
            remarks[row] = {"label": fix.label[row], "reason": fix.reason[row]}
        for row in np.flatnonzero(fix.silent.any(axis=1)).tolist():
            remarks[row]["silent"] = list(compress(self.receivers, fix.silent[row]))
        truths = [None] * len(patterns) if patterns.location is None else patterns.location.tolist()
        places = {folded(name): at for name, at in (patterns.places | self.places).items()}
        place_of = cache(lambda name: name and places.get(folded(name)))
        for row, truth, *values in zip(count(), truths, *(columns[key].tolist() for key in keys)):
            record = dict(zip(keys, values))
            if point := place_of(record["location"]):
                record["x"], record["y"] = point
                if true_point := place_of(truth):
                    record["error"] = round(dist(point, true_point), 4)
            yield record | remarks[row] if row in remarks else record

    def with_more(self, patterns: Patterns) -> "LocationModel":
        """Having learned these labelled rows as well, with the choices that it made before."""
        patterns = self.prepared(patterns)
        training = _bare(
            Patterns.joined([replace(one, is_log=False) for one in (self.training, patterns)])
        )
        return self._refitted(training)

    def _refitted(self, training: Patterns) -> "LocationModel":
        labels = _labels(training, self.locations)
        method: Committee | Classic
        if isinstance(self.method, Committee):
            method = self.method.refitted(training, labels)
        else:
            method = Classic.fit(self.method.method, training, labels, self.locations)
        extent = self.extent.refitted(training, labels)
        return replace(self, training=training, method=method, extent=extent)


def _bare(patterns: Patterns) -> Patterns:
    return replace(patterns, tag=None, time=None, file=None, line=None)


def _labels(patterns: Patterns, locations: list[str]) -> np.ndarray:
    numbers = {name: k for k, name in enumerate(locations)}
    return np.array([numbers[name] for name in np.asarray(patterns.location).tolist()])


def _splits(patterns: Patterns, labels: np.ndarray, count: int) -> list[Split]:
    """A location with a single row is never left out."""
    alone = np.flatnonzero(np.bincount(labels)[labels] == 1)
    splits = [
        (np.union1d(train, alone), np.setdiff1d(test, alone))
        for train, test in folds(labels, count)
    ]
    everything = np.arange(len(labels))
    heard = np.isfinite(patterns.rss).any(axis=1)
    splits = [(known, test) for known, test in splits if len(test) and heard[known].any()]
    return _sampled(splits or [(everything, everything)], labels)


def _sampled(splits: list[Split], labels: np.ndarray) -> list[Split]:
    """Every test row is scored at every location, so a large survey tests only some stretches."""
    locations = labels.max() + 1
    wanted = max(MOST_VALIDATED // locations, FEWEST_VALIDATED) // len(splits)
    random, sampled = np.random.default_rng(0), []
    for known, test in splits:
        if len(test) > wanted:
            turn = random.permutation(locations)[labels[test]]
            test, turn = test[np.argsort(turn, kind="stable")], np.sort(turn)
            rank = np.arange(len(test)) - np.searchsorted(turn, turn)
            test = np.sort(test[rank < max(wanted // locations, WINDOWS[-1])][:wanted])
        sampled.append((known, test))
    return sampled


def train(
    patterns: Patterns,
    method: str = "default",
    not_heard: list[float] | None = None,
    receivers: Points | None = None,
    false_accept: float | None = None,
) -> LocationModel:
    """`not_heard` adds to the usual sentinels. `receivers` gives their places, for lateration.
    `false_accept` is the share of rows from untrained places that may be given a location."""
    if false_accept is not None:
        check_false_accept(false_accept)
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    if patterns.location is None:
        raise InputError("the rows to train on have no locations")
    locations = sorted(set(patterns.location.tolist()), key=natural_order)
    if not 2 <= len(locations) <= MOST_LOCATIONS:
        raise InputError(
            f"a model needs from 2 to {MOST_LOCATIONS} locations, not {len(locations)}"
        )
    scale = Scale.of(patterns.rss, not_heard or [])
    patterns = scale.applied(_bare(patterns))
    used = np.flatnonzero(np.isfinite(patterns.rss).any(axis=0)).tolist()
    if not used:
        raise InputError("no receiver heard anything")
    if patterns.named:  # a column of other numbers is no receiver
        patterns = patterns.with_columns(used, [patterns.receivers[k] for k in used])
    labels = _labels(patterns, locations)
    # The other methods are slow to fit, and need their folds for one factor alone.
    splits = _splits(patterns, labels, 5 if method == "default" else 2)
    fitted: Committee | Classic
    if method == "default":
        fitted, held_out = Committee.fit(patterns, labels, splits)
    else:
        fitted = Classic.fit(method, patterns, labels, locations, receivers)
        parts = [
            Classic.fit(method, patterns[known], labels[known], locations, receivers).scores(
                patterns[test]
            )
            for known, test in splits
        ]
        held_out = np.concatenate(parts)
    tested = np.concatenate([test for _, test in splits])
    streams = np.concatenate(
        [labels[test] + k * len(locations) for k, (_, test) in enumerate(splits)]
    )
    sharpness: list[float] = []
    # One factor needs no more scores than these.
    some = slice(None, None, 1 + len(tested) * len(locations) // 300_000)
    for window in WINDOWS:
        scores, counts = pooled(held_out, streams, window)
        # Pooling can at best add the evidence up.
        highest = window**0.5 * (sharpness[0] if sharpness else 1 if method == "default" else 100)
        scores = (scores + fitted.prior / counts[:, None])[some]
        sharpness.append(calibration(scores, labels[tested][some], highest))
    right = np.mean((held_out + fitted.prior).argmax(axis=1) == labels[tested])
    validated = None if len(splits[0][0]) == len(labels) else float(right)
    return LocationModel(
        locations, scale, patterns, fitted, sharpness, validated, false_accept=false_accept
    )
