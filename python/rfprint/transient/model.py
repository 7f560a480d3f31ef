"""Training a model of transmitters, and asking it who sent a burst."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rfprint.errors import InputError
from rfprint.learning import softmax
from rfprint.models import Model
from rfprint.packing import packable
from rfprint.recording import Recording
from rfprint.transient.alignment import Template
from rfprint.transient.bursts import NO_TURN_ON, Burst, find_bursts
from rfprint.transient.dataset import Example
from rfprint.transient.default import AlignedEnvelope
from rfprint.transient.method import FEWEST_BURSTS, WELL_INSIDE, Method
from rfprint.transient.paper import AmplitudeMethod
from rfprint.transient.template import learn_template, spread_over
from rfprint.verdict import GENUINE, INCONCLUSIVE, UNKNOWN, Verdict

METHODS: dict[str, tuple[Any, dict[str, str]]] = {
    "default": (AlignedEnvelope, {}),
    "paper": (AmplitudeMethod, {"kind": "dct", "classifier": "svm"}),
    "statistics": (AmplitudeMethod, {"kind": "statistics", "classifier": "knn"}),
    "gaussian": (AmplitudeMethod, {"kind": "gaussian", "classifier": "svm"}),
}
SURE = 0.9  # the probability that a genuine verdict needs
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
    method: Method
    # Bursts that were cut with no quiet before them can be told from noise only by their shape.
    cut_shape: Template | None

    def rehearse(self) -> None:
        length = self.method.samples_needed
        samples = np.r_[np.zeros(256), np.ones(length)] + 0.01 * np.cos(
            np.arange(length + 256.0) ** 2
        )
        reading = self.method.read(Burst(samples.astype("c8") * (1 + 1j), self.sample_rate))
        if not reading or not np.isfinite(reading.scores.reshape(len(self.labels))).all():
            raise ValueError("it gives no scores")

    def check_rate(self, sample_rate: float, name: str) -> None:
        if not math.isclose(sample_rate, self.sample_rate, rel_tol=1e-4):
            raise InputError(
                f"{name} has a sample rate of {sample_rate:g} Hz, but the model was trained at "
                f"{self.sample_rate:g} Hz; record at that rate, or train again"
            )

    def identify(self, recording: Recording) -> Iterator[Verdict]:
        """A verdict for each burst, or one that says why there is none."""
        self.check_rate(recording.sample_rate, recording.name)
        for burst in find_bursts(recording, self.method.samples_needed + 1024):
            yield self.judge(burst).about(file=recording.name)

    def judge(self, burst: Burst) -> Verdict:
        self.check_rate(burst.sample_rate, "the burst")
        fault = burst.fault()
        if not fault and not _turns_on(burst, self.cut_shape):
            fault = NO_TURN_ON
        if fault or (reading := self.method.read(burst)) is None:
            reason = fault or "the burst ends before the transients that the model knows do"
            time_s = (burst.start_offset + burst.trigger) / self.sample_rate
            return Verdict(INCONCLUSIVE, reason, details={"label": None, "time_s": time_s})
        shares = softmax(reading.scores)
        order = np.argsort(-shares)
        nearest, confidence = self.labels[order[0]], float(shares[order[0]])
        if not reading.misfit <= 1:
            verdict, reason = UNKNOWN, "its transient is unlike that of every enrolled transmitter"
        elif reading.misfit > WELL_INSIDE:
            verdict = INCONCLUSIVE
            reason = f"its transient is only somewhat like that of {nearest}; try another burst"
        elif confidence >= SURE:
            verdict, reason = GENUINE, f"its transient is that of {nearest}"
        else:
            verdict = INCONCLUSIVE
            reason = f"it may be {self.labels[order[1]]}; a stronger burst would help"
        details = {
            "label": UNKNOWN if verdict == UNKNOWN else nearest,
            "nearest": nearest,
            "confidence": round(confidence, 4),
            "time_s": round((burst.start_offset + reading.start) / self.sample_rate, 12),
            "snr_db": None if burst.snr_db is None else round(burst.snr_db, 1),
        }
        return Verdict(verdict, reason, -math.log(reading.misfit + 1e-12), details)


def usable(examples: Sequence[Example]) -> tuple[list[Example], Template | None, Counter[str]]:
    """The examples that hold a transient, the shape that they share if they were cut without the
    quiet before them, and how many were left out for each reason."""
    faults = [example.burst.fault() for example in examples]
    sound = [example.burst for example, fault in zip(examples, faults) if not fault]
    shape = None
    if 2 * sum(burst.onset is not None for burst in sound) < len(sound):
        shape = learn_template(sound, has_onset=False)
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
    if UNKNOWN in names:
        raise InputError(
            f"no transmitter may be called {UNKNOWN!r}, which is the answer for others"
        )
    kept, shape, faults = usable(examples)
    why = counted(faults)
    labels = np.array([names.index(example.label) for example in kept], int)
    counts = np.bincount(labels, minlength=len(names))
    if counts.min() < FEWEST_BURSTS:
        raise InputError(
            f"{names[counts.argmin()]} has {counts.min()} usable bursts, and needs {FEWEST_BURSTS}"
            + (f" (left out: {why})" if why else "")
        )
    if len(names) < 2:
        raise InputError("a model needs at least two transmitters, to learn how they differ")
    if why:
        announce(f"Left out some of the {len(examples)} bursts: {why}")
    kind, settings = METHODS[method]
    positions = np.array([example.position for example in kept])
    bursts = [example.burst for example in kept]
    fitted = kind.fit(bursts, labels, positions, shape is None, **(settings | choices))
    return TransientModel(names, counts.tolist(), first.burst.sample_rate, fitted, shape)
