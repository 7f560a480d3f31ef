# SPDX-License-Identifier: GPL-3.0-or-later
"""Training a model of transmitters, and asking it who sent a burst."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from rfprint.calibration import FALSE_ACCEPT, check_false_accept
from rfprint.errors import InputError
from rfprint.models import Model
from rfprint.packing import packable
from rfprint.recording import Recording
from rfprint.transient.alignment import Template
from rfprint.transient.bursts import NO_TURN_ON, Burst, find_bursts
from rfprint.transient.dataset import Example
from rfprint.transient.default import AlignedEnvelope
from rfprint.transient.judging import HeardBurst, Judge
from rfprint.transient.method import FEWEST_BURSTS, TransientMethod
from rfprint.transient.paper import AmplitudeMethod
from rfprint.transient.template import learn_template, spread_over
from rfprint.verdict import COUNTERFEIT, UNKNOWN, Verdict

METHODS: dict[str, tuple[Any, dict[str, str]]] = {
    "default": (AlignedEnvelope, {}),
    "paper": (AmplitudeMethod, {"kind": "dct", "classifier": "svm"}),
    "statistics": (AmplitudeMethod, {"kind": "statistics", "classifier": "knn"}),
    "gaussian": (AmplitudeMethod, {"kind": "gaussian", "classifier": "svm"}),
}
LARGEST_POOL = 10_000  # bursts, whose readings are held until it is judged
TOO_FEW = "a model needs at least two transmitters, to learn how they differ"
LIKE_A_BURST = 0.3  # of the energy that a template explains; noise stays under 0.15


def _holds(template: Template, burst: Burst) -> bool:
    aligned = template.align(burst)
    return aligned is not None and template.likeness(aligned) > LIKE_A_BURST


def _turns_on(burst: Burst, cut_shape: Template | None) -> bool:
    return _holds(cut_shape, burst) if cut_shape else bool(burst.onset)


@packable
@dataclass
class TransientModel(Model):
    JOB: ClassVar[str] = "transient"

    labels: list[str]
    bursts: list[int]  # of each, that it was trained on
    sample_rate: float
    method: TransientMethod
    # Bursts that were cut with no quiet before them can be told from noise only by their shape.
    cut_shape: Template | None
    enrolled_later: list[str] = field(default_factory=list)

    def rehearse(self) -> None:
        length = self.method.samples_needed
        # Any burst will do: a step after some quiet, with a chirp for noise.
        samples = np.r_[np.zeros(256), np.ones(length)] + 0.01 * np.cos(
            np.arange(length + 256.0) ** 2
        )
        reading = self.method.read(Burst(samples.astype("c8") * (1 + 1j), self.sample_rate))
        if not reading or not np.isfinite(reading.scores.reshape(len(self.labels))).all():
            raise ValueError("it gives no scores")
        self.method.nearness([reading], len(self.labels) - 1, is_claimed=False)

    def check_rate(self, sample_rate: float, name: str) -> None:
        # 100 ppm covers a rate that was rounded, or worked out from times.
        if not math.isclose(sample_rate, self.sample_rate, rel_tol=1e-4):
            raise InputError(
                f"{name} has a sample rate of {sample_rate:g} Hz, but the model was trained at "
                f"{self.sample_rate:g} Hz; record at that rate, or train again"
            )

    def number_of(self, name: str) -> int:
        if name not in self.labels:
            raise InputError(f"no transmitter named {name!r} is enrolled")
        return self.labels.index(name)

    def bursts_in(self, recording: Recording) -> Iterator[Burst]:
        self.check_rate(recording.sample_rate, recording.name)
        # With room for the ramp to come well after the trigger.
        return find_bursts(recording, self.method.samples_needed + 1024)

    def _fault(self, burst: Burst) -> str | None:
        return burst.fault() or (None if _turns_on(burst, self.cut_shape) else NO_TURN_ON)

    def hear(self, burst: Burst) -> HeardBurst:
        self.check_rate(burst.sample_rate, "the burst")
        fault = self._fault(burst)
        if fault or (reading := self.method.read(burst)) is None:
            reason = fault or "the burst ends before the transients that the model knows do"
            return HeardBurst((burst.start_offset + burst.trigger) / self.sample_rate, reason)
        time_s = round((burst.start_offset + reading.start) / self.sample_rate, 12)
        return HeardBurst(time_s, reading, burst.snr_db)

    def judge_for(self, false_accept: float = FALSE_ACCEPT, name: str | None = None) -> Judge:
        """What gives verdicts on bursts that were heard. With `name` it checks that claim alone."""
        claim = None if name is None else self.number_of(name)
        return Judge(
            self.method, self.labels, sum(self.bursts), check_false_accept(false_accept), claim
        )

    def judge(
        self, *bursts: Burst, false_accept: float = FALSE_ACCEPT, name: str | None = None
    ) -> Verdict:
        """One verdict, on bursts that are all from one transmitter."""
        if not bursts:
            raise InputError("there is no burst to judge")
        return self.judge_for(false_accept, name)(list(map(self.hear, bursts)))

    def identify(
        self,
        recordings: Recording | Iterable[Recording],
        false_accept: float = FALSE_ACCEPT,
        name: str | None = None,
        pool: int = 1,
    ) -> Iterator[Verdict]:
        """A verdict for each `pool` bursts, or one that says why there is none. A pool runs on from
        one recording into the next, and is named after the first."""
        judge, pool = self.judge_for(false_accept, name), check_pool(pool)
        heard = (
            (recording.name, self.hear(burst))
            for recording in ([recordings] if isinstance(recordings, Recording) else recordings)
            for burst in self.bursts_in(recording)
        )
        while some := list(islice(heard, pool)):
            yield judge([one for _, one in some]).about(file=some[0][0])

    def _extensible(self) -> AlignedEnvelope:
        if not isinstance(self.method, AlignedEnvelope):
            raise InputError("only a model of the default method can change without training again")
        return self.method

    def with_transmitter(
        self, name: str, bursts: Sequence[Burst], forget: bool = False
    ) -> "TransientModel":
        """Enrols it, or adds to what is enrolled under that name, unless that is to be forgotten.
        Nothing is trained again."""
        method, labels, counts = self._extensible(), list(self.labels), list(self.bursts)
        _check_name(name)
        faults = Counter(
            one.reading for one in map(self.hear, bursts) if isinstance(one.reading, str)
        )
        sound = [burst for burst in bursts if not self._fault(burst)]
        count = len(bursts) - faults.total()
        _check_count(name, count, faults)
        is_more = name in labels and not forget
        if is_more and self.judge(*sound, name=name).verdict == COUNTERFEIT:
            raise InputError(
                f"the bursts are unlike what is enrolled as {name}; if the transmitter has "
                "changed, enrol it with --replace"
            )
        if not is_more:
            labels, counts = [*labels, name], [*counts, 0]
        number = labels.index(name) if is_more else len(labels) - 1
        counts[number] += count
        later = list(dict.fromkeys([*self.enrolled_later, name]))
        method = method.with_bursts(number, sound)
        model = replace(self, labels=labels, bursts=counts, method=method, enrolled_later=later)
        fits = [one.misfit <= 1 for one in map(method.read, spread_over(sound, 50)) if one]
        # Of one transmitter's bursts, all but 2 % fit.
        if np.mean(fits) < 0.75:
            raise InputError(
                f"the bursts of {name} differ among themselves more than the model's do: they are "
                "from several transmitters, or of another make, which needs training again"
            )
        return (
            replace(model.without(name), enrolled_later=later) if labels.count(name) > 1 else model
        )

    def without(self, name: str) -> "TransientModel":
        number = self.number_of(name)
        if len(self.labels) <= 2:
            raise InputError(TOO_FEW)
        labels, counts = list(self.labels), list(self.bursts)
        del labels[number], counts[number]
        method = self._extensible().without(number)
        later = [one for one in self.enrolled_later if one != name]
        return replace(self, labels=labels, bursts=counts, method=method, enrolled_later=later)


def check_pool(pool: int) -> int:
    if not 1 <= pool <= LARGEST_POOL:
        raise InputError(f"a pool holds from 1 to {LARGEST_POOL:,} bursts, not {pool}")
    return pool


def _check_name(name: str) -> None:
    if name == UNKNOWN:
        raise InputError(f"no transmitter may be called {name!r}, which is the answer for others")


def _check_count(name: str, count: int, faults: Counter[str]) -> None:
    if count < FEWEST_BURSTS:
        raise InputError(
            f"{name} has {count} usable bursts, and needs {FEWEST_BURSTS}"
            + (f" (left out: {counted(faults)})" if faults else "")
        )


def usable(examples: Sequence[Example]) -> tuple[list[Example], Template | None, Counter[str]]:
    """The examples that hold a transient, the shape that they share if they were cut without the
    quiet before them, and how many were left out for each reason."""
    faults = [example.burst.fault() for example in examples]
    sound = [example.burst for example, fault in zip(examples, faults) if not fault]
    shape = None
    if 2 * sum(burst.onset is not None for burst in sound) < len(sound):
        shape = learn_template(sound, has_onset=False)
        # Under 8, a template explains much of the very noise that it was averaged from.
        tried = spread_over(sound, 32)
        if len(tried) < 8 or 2 * sum(_holds(shape, burst) for burst in tried) < len(tried):
            shape = None
    for k, example in enumerate(examples):
        if not faults[k] and not _turns_on(example.burst, shape):
            faults[k] = NO_TURN_ON
    kept = [example for example, fault in zip(examples, faults) if not fault]
    return kept, shape, Counter(filter(None, faults))


def counted(faults: Counter[str]) -> str:
    return "; ".join(f"{count} because {fault}" for fault, count in faults.items())


def train(
    examples: Sequence[Example],
    method: str = "default",
    announce: Callable[[str], None] = lambda _: None,
    **choices: Any,
) -> TransientModel:
    """`choices` are for the paper's methods: `kind` (dct, dwt), `matrix` and `classifier`.
    `announce` is told of bursts that are left out."""
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    if not examples:
        raise InputError("there are no bursts to train on")
    first = examples[0]
    for example in examples:
        if not math.isclose(example.burst.sample_rate, first.burst.sample_rate, rel_tol=1e-4):
            raise InputError(
                f"{example.file} has a sample rate of {example.burst.sample_rate:g} Hz, but "
                f"{first.file} has {first.burst.sample_rate:g} Hz; a model needs one rate"
            )
    names = list(dict.fromkeys(example.label for example in examples))
    for name in names:
        _check_name(name)
    kept, shape, faults = usable(examples)
    why = counted(faults)
    labels = np.array([names.index(example.label) for example in kept], int)
    counts = np.bincount(labels, minlength=len(names))
    _check_count(names[counts.argmin()], counts.min(), faults)
    if len(names) < 2:
        raise InputError(TOO_FEW)
    if why:
        announce(f"Left out some of the {len(examples)} bursts: {why}")
    kind, settings = METHODS[method]
    positions = np.array([example.position for example in kept])
    bursts = [example.burst for example in kept]
    fitted = kind.fit(bursts, labels, positions, shape is None, **(settings | choices))
    return TransientModel(names, counts.tolist(), first.burst.sample_rate, fitted, shape)
