# SPDX-License-Identifier: GPL-3.0-or-later
"""`transient evaluate`: every method on the same bursts, and a check that nothing but the
transient tells them apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.calibration import FALSE_ACCEPT
from rfprint.errors import InputError
from rfprint.learning import Split, folds, joined
from rfprint.recording import Opener, Recording
from rfprint.report import figures
from rfprint.report.findings import Findings
from rfprint.report.statistics import Rate, Share, crowd_sizes
from rfprint.sim import transmitters
from rfprint.transient import Example, TransientModel, find_bursts, read_examples, sensing, train
from rfprint.transient.bursts import FEWEST_SAMPLES
from rfprint.transient.envelope import transient
from rfprint.transient.leak import answers_from_noise
from rfprint.transient.model import counted, usable
from rfprint.transient.paper import Describer, transient_window
from rfprint.transient.template import spread_over
from rfprint.verdict import GENUINE, UNKNOWN
from rfprint.workers import Workers, shared

ACROSS_POSITIONS = "across positions"
PAPER = "paper: DCT, SVM"
CONTENDERS: dict[str, tuple[str, dict[str, Any]]] = {
    "default": ("default", {}),
    PAPER: ("paper", {}),
    "paper: DWT, SVM": ("paper", {"kind": "dwt"}),
    "paper: DCT, BP network": ("paper", {"classifier": "bp"}),
    "paper: DWT, BP network": ("paper", {"kind": "dwt", "classifier": "bp"}),
    "Gaussian fitting, SVM": ("gaussian", {}),
    "Gaussian fitting, BP network": ("gaussian", {"classifier": "bp"}),
    "envelope statistics, kNN": ("statistics", {}),
}
SNR_STEP_DB = 5
SNRS_DB = tuple(range(0, 30, SNR_STEP_DB))  # from where every method fails to where none gains
FEATURE_COUNTS = (2, 5, 10, 18, 30, 50, 100)  # around those that training chooses among
STRANGERS, MOST_MODELS = 60, 8  # that are simulated; and models of each size
MEASUREMENTS = (20, 40, 80, 120, 160, 230)  # up to the paper's two choices
LEAK_MARGIN = 0.03  # over chance; in a large set a smaller one is significant, but harmless


@dataclass(frozen=True)
class BurstSet:
    examples: list[Example]
    protocols: dict[str, list[Split]]  # the first is the one that counts
    has_onset: bool = True
    left_out: str = ""

    def part(self, rows: np.ndarray) -> list[Example]:
        return [self.examples[k] for k in rows]

    @property
    def splits(self) -> list[Split]:
        return next(iter(self.protocols.values()))

    @property
    def training(self) -> list[Example]:
        """Of the first split."""
        return self.part(self.splits[0][0])


@dataclass(frozen=True)
class Simulated:
    seed: int = 0
    count: int = 8
    bursts: int = 100
    same_phase: bool = False

    def __str__(self) -> str:
        return f"{self.count} like transmitters at 5 MS/s and 10 to 20 dB, seed {self.seed}"

    def draw(self, stream: int, count: int, snr_db: float | None = None) -> list[Example]:
        random = np.random.default_rng([self.seed, stream])
        examples = []
        for number, radio in enumerate(
            transmitters.like_transmitters(self.count, self.seed, self.same_phase), 1
        ):
            for _ in range(count):
                samples = radio.burst(random.uniform(10, 20) if snr_db is None else snr_db, random)
                burst = next(find_bursts(Recording.from_array(samples, transmitters.SAMPLE_RATE)))
                examples.append(Example(burst, f"TX{number}"))
        return examples

    def at_each_snr(self) -> list[Example]:
        """A few bursts of each transmitter, and one each of more that are never enrolled."""
        # 50 and 80 only keep these random streams apart from the others.
        more = replace(self, count=self.count + STRANGERS)
        return [
            example
            for snr_db in SNRS_DB
            for example in self.draw(50 + snr_db, 5, snr_db) + more.draw(80 + snr_db, 1, snr_db)
        ]

    def read(self) -> BurstSet:
        rows = np.arange(2 * self.count * self.bursts).reshape(2, -1)
        examples = self.draw(0, self.bursts) + self.draw(1, self.bursts)
        return BurstSet(examples, {"on other bursts": [(rows[0], rows[1])]})


@dataclass(frozen=True)
class Recorded:
    folder: Path
    test: Path | None
    opener: Opener

    def __str__(self) -> str:
        return f"the bursts in {self.folder.name}"

    def read(self) -> BurstSet:
        examples, shape, faults = usable(read_examples(self.folder, self.opener))
        if not examples:
            raise InputError(f"{self.folder} has no usable burst: {'; '.join(faults)}")
        labels = np.array([example.label for example in examples])
        if len(set(labels)) < 2:
            raise InputError(f"{self.folder} must hold bursts of at least two transmitters")
        protocols = {}
        if self.test:
            examples += read_examples(self.test, self.opener)
            rows = np.arange(len(examples))
            protocols[f"on {self.test.name}"] = [(rows[: len(labels)], rows[len(labels) :])]
        else:
            positions = np.array([example.position for example in examples])
            if all(len(set(positions[labels == label])) > 1 for label in set(labels)):
                protocols[ACROSS_POSITIONS] = folds(labels, visits=positions)
                labels = np.char.add(labels, np.char.add("/", positions))
            protocols["by time"] = folds(labels)
        return BurstSet(examples, protocols, shape is None, counted(faults))


Source = Simulated | Recorded


def _answers(
    model: TransientModel, examples: Sequence[Example], false_accept: float = FALSE_ACCEPT
) -> dict[str, np.ndarray]:
    records = [
        model.judge(example.burst, false_accept=false_accept).record() for example in examples
    ]
    answers = {
        key: np.array([record.get(key) or "no burst" for record in records])
        for key in ("label", "nearest", "verdict")
    }
    snr_db = np.array([record.get("snr_db") for record in records], float)
    return answers | {"truth": np.array([example.label for example in examples]), "snr_db": snr_db}


def _trial(
    source: Source,
    protocol: str,
    method: str,
    choices: dict[str, Any],
    false_accept: float = FALSE_ACCEPT,
) -> dict[str, Any]:
    burst_set = shared(source.read)
    return joined(
        [
            _answers(
                train(burst_set.part(known), method, **choices),
                burst_set.part(tested),
                false_accept,
            )
            for known, tested in burst_set.protocols[protocol]
        ]
    )


def _sweep(source: Simulated, method: str) -> list[dict[str, np.ndarray]]:
    model, count = train(shared(source.read).training, method), max(5, source.bursts // 4)
    return [_answers(model, source.draw(2 + snr_db, count, snr_db)) for snr_db in SNRS_DB]


def _among_strangers(
    source: Source, names: list[str], false_accept: float
) -> dict[str, np.ndarray]:
    """The answers of a model of some transmitters, on their later bursts and on the others'."""
    burst_set = shared(source.read)
    model = train([one for one in burst_set.training if one.label in names])
    tested = burst_set.part(burst_set.splits[0][1])
    if isinstance(source, Simulated):
        tested = shared(source.at_each_snr)
    else:
        tested += [one for one in burst_set.training if one.label not in names]
    answers = _answers(model, tested, false_accept)
    if isinstance(source, Simulated):
        answers["snr_db"] = np.repeat(SNRS_DB, len(tested) // len(SNRS_DB))
    return answers | {"enrolled": np.isin(answers["truth"], names)}


def _reconstruction(envelopes: np.ndarray, basis: str, matrix: str) -> list[float]:
    return [sensing.reconstruction_error(envelopes, basis, matrix, m) for m in MEASUREMENTS]


def _right(answers: dict[str, np.ndarray], key: str = "label", where: Any = ...) -> Rate:
    return Rate.of((answers[key] == answers["truth"])[where])


def _bands(answers: dict[str, np.ndarray]) -> np.ndarray:
    return SNR_STEP_DB * np.round(answers["snr_db"] / SNR_STEP_DB)


def _report_leak(findings: Findings, burst_set: BurstSet) -> None:
    if (found := answers_from_noise(burst_set.examples, burst_set.splits)) is None:
        findings.left_out(
            "The check for a leak in the noise",
            "there is too little noise before the bursts",
            f"recordings that start {2 * FEWEST_SAMPLES} samples or more before each burst",
        )
        return
    truths, answers = found
    rate, chance = (
        Rate.of(truths == answers),
        np.unique(truths, return_counts=True)[1].max() / len(truths),
    )
    leaks = bool(rate.interval[0] > chance + LEAK_MARGIN)
    row = {"accuracy": rate, "chance": Share(round(chance, 4)), "leaks": leaks}
    findings.table("The noise before the burst, alone", "leak", [row])
    if leaks:
        findings.say(
            "The noise before the burst predicts the label by itself, so the label leaks: these "
            "recordings differ in more than the transmitter. Record the transmitters in turn, with "
            "one receiver setting. The default method is not given that noise.",
            notice=True,
        )


def _report_strangers(
    findings: Findings,
    workers: Workers,
    source: Source,
    burst_set: BurstSet,
    ours: dict[str, np.ndarray],
    false_accept: float,
) -> None:
    names = list(dict.fromkeys(example.label for example in burst_set.training))
    tested = {example.label for example in burst_set.part(burst_set.splits[0][1])}
    has_others = isinstance(source, Simulated) or bool(tested - set(names))
    outcomes, verdicts = {}, None
    for size in crowd_sizes(len(names) - (not has_others), 2):
        starts = range(0, len(names), -(-len(names) // MOST_MODELS)) if size < len(names) else [0]
        tasks = [(source, (2 * names)[k : k + size], false_accept) for k in starts]
        answers = joined(workers.map(_among_strangers, tasks))
        passed, own = answers["verdict"] == GENUINE, answers["enrolled"]
        bands = np.nan_to_num(_bands(answers), nan=np.inf)
        for band in np.unique(bands):
            right = (passed & (answers["label"] == answers["truth"]))[own & (bands == band)]
            snr_db = float(band) if np.isfinite(band) else None
            outcomes[size, snr_db] = Rate.of(passed[~own & (bands == band)]), Rate.of(right)
        verdicts = answers["verdict"][~own]
    if verdicts is None:
        findings.left_out(
            "Strangers",
            "a model needs both transmitters, so none can play a stranger",
            "a third transmitter, in the folder or in that of --test",
        )
        return
    row = {
        "strangers_unknown": Rate.of(verdicts == UNKNOWN),
        "strangers_passed": Rate.of(verdicts == GENUINE),
        "enrolled_unknown": Rate.of(ours["verdict"] == UNKNOWN),
        "passed_as_another": Rate.of(
            (ours["verdict"] == GENUINE) & (ours["label"] != ours["truth"])
        ),
    }
    findings.table(f"The default, with {size} enrolled", "strangers", [row])
    findings.strangers(false_accept, outcomes)


def _report_snr(
    findings: Findings, workers: Workers, source: Source, results: dict[str, dict[str, np.ndarray]]
) -> None:
    series: dict[str, dict[float, Rate]] = {}
    if isinstance(source, Simulated):
        methods = ("default", "paper", "gaussian", "statistics")
        for method, sweep in zip(methods, workers.map(_sweep, [(source, one) for one in methods])):
            series[method] = dict(zip(SNRS_DB, map(_right, sweep)))
    else:
        bands = _bands(results["default"])
        for method in ("default", PAPER):
            series[method] = {
                float(band): _right(results[method], where=bands == band)
                for band in np.unique(bands[np.isfinite(bands)])
            }
    if series["default"]:
        findings.page.heading("Against SNR")
        findings.curves("Accuracy against SNR", "snr", "snr_db", series)
    else:
        findings.left_out(
            "Accuracy against SNR",
            "no burst has enough noise before it to give its SNR",
            f"recordings that start {2 * FEWEST_SAMPLES} samples or more before each burst",
        )


def _report_curves(
    findings: Findings, workers: Workers, source: Source, burst_set: BurstSet
) -> None:
    findings.page.heading("The paper's compressed sensing")
    protocol, series = next(iter(burst_set.protocols)), {}
    for basis in sensing.BASES:
        tasks = [
            (source, protocol, "paper", {"kind": basis, "selected": [n]}) for n in FEATURE_COUNTS
        ]
        series[basis.upper()] = dict(zip(FEATURE_COUNTS, map(_right, workers.map(_trial, tasks))))
    findings.curves("Features chosen by mRMR, with an SVM", "selection", "features", series)

    bursts = [example.burst for example in burst_set.training]
    window = Describer("dct", *transient_window(bursts, burst_set.has_onset), None)
    # Three bursts show the curves' shape, and each takes seconds to rebuild.
    envelopes = np.array(
        [transient(one, window.start(one), window.length) for one in spread_over(bursts, 3)]
    )
    for basis in sensing.BASES:
        errors = workers.map(_reconstruction, [(envelopes, basis, one) for one in sensing.MATRICES])
        figure, plot = figures.axes(
            f"Bayesian reconstruction, {basis.upper()}",
            "measurements",
            "relative error",
            (5.2, 3.6),
        )
        for matrix, curve in zip(sensing.MATRICES, errors):
            plot.semilogy(MEASUREMENTS, curve, "o-", label=matrix, markersize=3)
            findings.add(
                "reconstruction",
                [
                    {
                        "basis": basis,
                        "matrix": matrix,
                        "measurements": count,
                        "error": round(error, 5),
                    }
                    for count, error in zip(MEASUREMENTS, curve)
                ],
            )
        plot.legend()
        findings.page.figure(figure)


def evaluate(
    workers: Workers, source: Source, quick: bool = False, false_accept: float = FALSE_ACCEPT
) -> Findings:
    findings = Findings("Turn-on transients", str(source), isinstance(source, Simulated))
    burst_set = shared(source.read)
    if burst_set.left_out:
        findings.say(f"Bursts left out: {burst_set.left_out}.")
    by_protocol = {}
    for protocol in burst_set.protocols:
        tasks = [(source, protocol, *contender, false_accept) for contender in CONTENDERS.values()]
        by_protocol[protocol] = dict(zip(CONTENDERS, workers.map(_trial, tasks)))
        rows = [
            {
                "method": name,
                "protocol": protocol,
                "accuracy": _right(answers),
                "nearest_right": _right(answers, "nearest"),
            }
            for name, answers in by_protocol[protocol].items()
        ]
        findings.table(
            f"Accuracy {protocol}, with unknown counted as wrong",
            "accuracy",
            rows,
            hidden=["protocol"],
        )
    if isinstance(source, Recorded) and ACROSS_POSITIONS not in by_protocol:
        findings.left_out(
            f"Accuracy {ACROSS_POSITIONS}",
            "--test chooses the split" if source.test else "some transmitter has only one position",
            "a folder for each of two or more positions inside each transmitter's, and no --test",
        )
    results = next(iter(by_protocol.values()))
    for name, title in (("default", "the default"), (PAPER, "the paper's DCT and SVM")):
        findings.confusion(title, list(results[name]["truth"]), list(results[name]["label"]))
    _report_leak(findings, burst_set)

    _report_strangers(findings, workers, source, burst_set, results["default"], false_accept)
    _report_snr(findings, workers, source, results)
    if quick:
        findings.left_out("The paper's compressed sensing", "--quick was given", "a run without it")
    else:
        _report_curves(findings, workers, source, burst_set)
    return findings
