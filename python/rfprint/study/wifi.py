# SPDX-License-Identifier: GPL-3.0-or-later
"""`wifi evaluate`: every method on the same windows, from captures that it was not trained on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import cycle
from typing import Any

import numpy as np

from rfprint.calibration import FALSE_ACCEPT
from rfprint.errors import InputError
from rfprint.learning import FOLDS, folds, joined
from rfprint.report import figures
from rfprint.report.findings import Findings
from rfprint.report.statistics import Rate, Share, crowd_sizes, det_curve, rejected_at
from rfprint.sim.wifi import CLIMATES, any_climate, like_radios
from rfprint.verdict import COUNTERFEIT, GENUINE
from rfprint.wifi import SenderEvidence, WifiModel, train
from rfprint.wifi.dataset import Devices
from rfprint.wifi.heard import Heard
from rfprint.wifi.judging import decided, fit_of
from rfprint.wifi.method import WINDOW
from rfprint.wifi.skew import FEWEST_BEACONS
from rfprint.workers import Workers

NAMES = {"default": "default", "paper": "the paper's network", "direct": "direct CSI"}
ADDED_NOISE_DB = (None, 30, 20)  # below the CSI; None adds no noise
# Every stranger meets every model at every SNR, so these bound the time of that part.
MOST_PACKETS, MOST_CAPTURES, MOST_MODELS = 200, 4, 8  # of a capture, a device and a size
Result = dict[str, np.ndarray]


@dataclass
class WifiTrial:
    """The results of its splits are taken together."""

    name: str
    splits: list[tuple[Devices, Devices]]


def by_capture(devices: Devices) -> list[WifiTrial]:
    """Neighbouring captures are often from one place, so each fold is a stretch of them."""
    captures = [
        (name, one)
        for name, own in devices.items()
        for one in sorted(own, key=lambda one: not one.csi)
    ]
    # A device's captures of CSI and of beacons are parted separately, so that each fold has both.
    kinds = [f"{bool(one.csi)} {name}" for name, one in captures]
    if (count := min(FOLDS, *Counter(kinds).values())) < 2:
        raise InputError("each device needs at least two captures, or give others with --test")

    def part(rows: np.ndarray) -> Devices:
        found: Devices = {name: [] for name in devices}
        for name, one in (captures[k] for k in rows):
            found[name].append(one)
        return found

    splits = folds(np.array(kinds), count, visits=np.arange(len(captures)))
    return [WifiTrial("held-out captures", [(part(known), part(test)) for known, test in splits])]


def both_ways(names: Sequence[str], first: Devices, second: Devices) -> list[WifiTrial]:
    if not first.keys() & second.keys():
        raise InputError("the two folders have no device in common")
    return [
        WifiTrial(" to ".join(names), [(first, second)]),
        WifiTrial(" to ".join(names[::-1]), [(second, first)]),
    ]


def simulated(count: int, seed: int) -> list[WifiTrial]:
    """A quarter as many again are never enrolled."""
    random, radios = np.random.default_rng(seed), like_radios(count + 1 + count // 4, seed)
    # Six visits of ten windows to enrol; then five of three windows in each climate.
    known = {
        f"device{k}": [radio.visit(random, *any_climate(random), 200) for _ in range(6)]
        for k, radio in enumerate(radios[:count], 1)
    }
    tested = {
        f"device{k}": [
            replace(radio.visit(random, *climate, 60), file=name)
            for name, climate in CLIMATES.items()
            for _ in range(5)
        ]
        for k, radio in enumerate(radios, 1)
    }
    return [WifiTrial("the four climates", [(known, tested)])]


def _only(devices: Devices, evidence: str) -> Devices:
    """CSI is given the skews of the device's other captures, in order."""

    def chosen(own: list[SenderEvidence]) -> list[SenderEvidence]:
        timed = [replace(one, csi={}) for one in own if one.skew and one.skew.skew_ppm is not None]
        skews = [one.skew for one in timed if evidence == "both"] or [None]
        with_csi = (one for one in own if one.csi)
        paired = [replace(one, skew=skew) for one, skew in zip(with_csi, cycle(skews))]
        return timed if evidence == "skew" else paired

    return {name: kept for name, own in devices.items() if (kept := chosen(own))}


def _judged(
    model: WifiModel, one: SenderEvidence, rows: slice, false_accept: float
) -> tuple[str, np.ndarray, list[str]]:
    """The best match; then the misfit and the verdict, as if it had each device's address."""
    heard = Heard("", next(iter(one.csi), None), skew=one.skew)
    if heard.receiver:
        heard.absorb(
            model, one.csi[heard.receiver][rows]
        )  # held against the best: no other can pass
    fit = fit_of(model, heard, false_accept)
    verdicts, best = [decided(model, heard, fit, k)[0] for k in range(len(model.devices))], fit.best
    label = "" if best is None else model.devices[best].name
    return label, np.nan_to_num(fit.misfit, nan=1e9), verdicts


def _run(
    known: Devices, tested: Devices, method: str, evidence: str, false_accept: float = FALSE_ACCEPT
) -> Result:
    model, rows = train(_only(known, evidence), method), []
    names = np.array([device.name for device in model.devices])
    for truth, own in _only(tested, evidence).items():
        for one in own:
            count = len(next(iter(one.csi.values()), []))
            windows = [slice(k, k + WINDOW) for k in range(0, count - WINDOW + 1, WINDOW)]
            for k, part in enumerate([slice(None), *(windows or [slice(None)])]):
                judged = _judged(model, one, part, false_accept)
                rows.append((truth, one.file, k == 0, names == truth, *judged))
    keys = ("truth", "file", "whole", "own", "label", "misfit", "verdict")
    result = dict(zip(keys, map(np.array, zip(*rows))))
    verdicts = result.pop("verdict")
    return result | {"passes": verdicts == GENUINE, "accused": verdicts == COUNTERFEIT}


def _noisier(
    one: SenderEvidence, snr_db: float | None, random: np.random.Generator
) -> SenderEvidence:
    def changed(csi: np.ndarray) -> np.ndarray:
        if snr_db is None:
            return csi
        noise = random.normal(0, 0.5**0.5, (*csi.shape, 2)).view(complex)[..., 0]
        level = np.sqrt(np.mean(np.abs(csi) ** 2, axis=-1, keepdims=True))
        return (csi + noise * level * 10 ** (-snr_db / 20)).astype("c8")

    return replace(one, csi={key: changed(csi[:MOST_PACKETS]) for key, csi in one.csi.items()})


def _among_strangers(
    known: Devices, tested: Devices, evidence: str, false_accept: float
) -> dict[float | None, tuple[list[bool], list[bool]]]:
    """By SNR: whether each capture passes under some other device's address, if its own device is
    not in `known`; and whether it passes under its own, if it is."""
    model, random = train(_only(known, evidence)), np.random.default_rng(0)
    names = [device.name for device in model.devices]
    results: dict[float | None, tuple[list[bool], list[bool]]] = {}
    for snr_db in ADDED_NOISE_DB[: 1 if evidence == "skew" else None]:
        results[snr_db] = strangers, own = list[bool](), list[bool]()
        for truth, captures in _only(tested, evidence).items():
            for one in captures[:: -(-len(captures) // MOST_CAPTURES)]:
                verdicts = _judged(model, _noisier(one, snr_db, random), slice(None), false_accept)[
                    2
                ]
                if truth in names:
                    own.append(verdicts[names.index(truth)] == GENUINE)
                else:
                    strangers.append(GENUINE in verdicts)
    return results


def _report_strangers(
    findings: Findings, workers: Workers, trial: WifiTrial, evidence: str, false_accept: float
) -> None:
    known, tested = trial.splits[0]
    names, outcomes = list(_only(known, evidence)), {}
    for size in crowd_sizes(len(names) if tested.keys() - set(names) else len(names) - 1, 1):
        starts = range(0, len(names), -(-len(names) // MOST_MODELS)) if size < len(names) else [0]
        crowds = [{name: known[name] for name in (2 * names)[k : k + size]} for k in starts]
        results = workers.map(
            _among_strangers, [(one, tested, evidence, false_accept) for one in crowds]
        )
        for snr_db in results[0]:
            strangers, own = (np.concatenate([one[snr_db][k] for one in results]) for k in (0, 1))
            outcomes[size, snr_db] = Rate.of(strangers), Rate.of(own)
    if not outcomes:
        findings.left_out(
            "Strangers",
            "the only device is enrolled, so none can play a stranger",
            "a second device, in the folder or in that of --test",
        )
        return
    findings.strangers(false_accept, outcomes)
    findings.say(
        f"Each stranger's first {MOST_PACKETS} packets try every enrolled address. The SNR is "
        "against noise that was added to the CSI."
    )


class Outcome:
    """Windows of one capture are alike, so every interval counts captures."""

    def __init__(self, results: Sequence[Result]) -> None:
        if len({result["own"].shape[1] for result in results}) > 1:
            raise InputError("some captures hold too little to train on; give others with --test")
        self.all = joined(results)
        self.enrolled, self.whole = self.all["own"].any(axis=1), self.all["whole"]
        self.windows = self.enrolled & ~self.whole
        self.right = self.all["label"] == self.all["truth"]
        own, misfit = self.all["own"][~self.whole], self.all["misfit"][~self.whole]
        self.genuine, self.impostor = -misfit[own], -misfit[~own]

    def rate(self, outcomes: np.ndarray, rows: np.ndarray) -> Rate:
        return Rate.of(outcomes[rows & ~self.whole].ravel(), int(np.sum(rows & self.whole)))

    def row(self) -> dict[str, Any]:
        own, passes, files = self.all["own"], self.all["passes"], self.enrolled & self.whole
        strangers = self.rate(~passes.any(axis=1), ~self.enrolled)
        rejected = rejected_at(self.genuine, self.impostor, 0.01) if len(self.impostor) else None
        return {
            "captures_right": f"{self.right[files].sum()} of {files.sum()}",
            "accuracy": self.rate(self.right, self.enrolled),
            "passed_at_1_percent": rejected and Share(round(1 - rejected.value, 4)),
            "genuine_passed": self.rate((passes & own).any(axis=1), self.enrolled),
            "genuine_accused": self.rate((self.all["accused"] & own).any(axis=1), self.enrolled),
            "impostors_passed": Rate(
                float(np.sum((passes & ~own)[~self.whole]) / max(len(self.impostor), 1)),
                int(np.sum(~own[self.whole])),
            ),
            "strangers_refused": strangers if strangers.trials else None,
        }

    def by_device(self) -> list[dict[str, Any]]:
        """A window counts as a device's when it would pass with that device's address."""
        truth = self.all["truth"][~self.whole]
        answer = np.where(self.all["passes"].any(axis=1), self.all["label"], "")[~self.whole]
        rows = []
        for name in dict.fromkeys(self.all["truth"][self.enrolled].tolist()):
            true, said = np.sum(truth == name), np.sum(answer == name)
            hits = np.sum((truth == name) & (answer == name))
            rates = hits / max(said, 1), hits / true, 2 * hits / (true + said)
            scores = zip(("precision", "recall", "f1"), map(Share, np.round(rates, 4)))
            rows.append({"device": name, **dict(scores)})
        return rows


def _variants(trial: WifiTrial) -> list[tuple[str, str]]:
    sides = [side for split in trial.splits for side in split]
    has = {kind: all(_only(side, kind) for side in sides) for kind in ("csi", "skew")}
    fullest = "both" if all(has.values()) else "csi"
    variants = [("default", kind) for kind in has if has[kind]]
    variants += [("default", "both")] * all(has.values())
    can_train = find_spec("torch") and all(len(_only(one, "csi")) > 1 for one, _ in trial.splits)
    return variants + [("paper", fullest)] * bool(can_train) + [("direct", "csi")] * has["csi"]


def _report(findings: Findings, trial: WifiTrial, outcomes: dict[tuple[str, str], Outcome]) -> None:
    about = {
        key: {"trial": trial.name, "method": NAMES[key[0]], "evidence": key[1]} for key in outcomes
    }
    rows = [about[key] | outcome.row() for key, outcome in outcomes.items()]
    findings.table(f"Windows of {WINDOW} packets: {trial.name}", "accuracy", rows, hidden=["trial"])
    main = [key for key in outcomes if key[0] == "default"][-1]
    rows = [about[key] | row for key in outcomes for row in outcomes[key].by_device()]
    findings.table(
        "For each device",
        "device",
        rows,
        lambda row: about[main].items() <= row.items(),
        hidden=["trial"],
    )
    ours = outcomes[main]
    findings.confusion(
        "the default", *(ours.all[k][ours.windows].tolist() for k in ("truth", "label"))
    )
    if len(ours.impostor):
        figure, plot = figures.axes("ROC", "impostors passed (%)", "genuine passed (%)", (5.2, 4))
        for key, outcome in outcomes.items():
            accepts, rejects = det_curve(outcome.genuine, outcome.impostor)
            area = float(np.diff(accepts) @ (1 - (rejects[1:] + rejects[:-1]) / 2))
            findings.add("roc", [about[key] | {"area": round(area, 4)}])
            plot.plot(100 * accepts, 100 * (1 - rejects), label=f"{NAMES[key[0]]}, {key[1]}")
        plot.set_xscale("symlog", linthresh=0.1)
        plot.set_xlim(0, 100)
        plot.xaxis.set_major_formatter("{x:g}")
        plot.legend()
        findings.page.figure(figure)
    else:
        findings.left_out(
            f"The ROC of {trial.name}", "one device has no impostors", "a second device"
        )
    if set(ours.all["file"]) == set(CLIMATES):
        rows = [
            about[key]
            | {
                name.replace(" ", "_"): one.rate(
                    one.right, one.enrolled & (one.all["file"] == name)
                )
                for name in CLIMATES
            }
            for key, one in outcomes.items()
        ]
        findings.table("Accuracy in each climate", "climate", rows, hidden=["trial"])
    else:
        findings.left_out(
            f"Accuracy in each climate, {trial.name}",
            "captures do not give their temperature and humidity",
            "the simulated devices of a run without a folder; with real ones, give each "
            "climate's captures as --test",
        )


def _say_what_is_missing(
    findings: Findings, trial: WifiTrial, variants: list[tuple[str, str]]
) -> None:
    if ("default", "csi") not in variants:
        findings.left_out(
            f"CSI and the paper's methods, {trial.name}",
            "the captures to train on or to test on hold no CSI",
            "two captures of each device by Nexmon or another CSI tool",
        )
        return
    if ("default", "skew") not in variants:
        findings.left_out(
            f"Clock skew, alone and with CSI, {trial.name}",
            "the captures to train on or to test on give no skew",
            f"two captures of each device with {FEWEST_BEACONS} or more of its beacons",
        )
    if not any(method == "paper" for method, _ in variants):
        findings.left_out(
            f"The paper's network, {trial.name}",
            *(
                ("it learns by telling devices apart", "CSI of two devices")
                if find_spec("torch")
                else (
                    "PyTorch is not installed",
                    "Debian's python3-torch, or this package's torch extra",
                )
            ),
        )


def evaluate(
    workers: Workers,
    trials: list[WifiTrial],
    origin: str,
    is_simulated: bool,
    false_accept: float = FALSE_ACCEPT,
) -> Findings:
    findings = Findings("Wi-Fi devices", origin, is_simulated)
    findings.say(
        "Each window claims every enrolled address in turn. The column 'Passed at 1 %' has its "
        "threshold chosen in hindsight; the other columns use the model's own."
    )
    for trial in trials:
        if not (variants := _variants(trial)):
            raise InputError("the captures to train on and to test on must hold the same evidence")
        tasks = [(*split, *variant, false_accept) for variant in variants for split in trial.splits]
        results = workers.each(_run, tasks)
        outcomes = {key: Outcome([next(results) for _ in trial.splits]) for key in variants}
        _report(findings, trial, outcomes)
        _say_what_is_missing(findings, trial, variants)
    evidence = [kind for method, kind in _variants(trials[0]) if method == "default"][-1]
    _report_strangers(findings, workers, trials[0], evidence, false_accept)
    return findings
