# SPDX-License-Identifier: GPL-3.0-or-later
"""Transients: strangers and enrolled that pass at the default rate, in per cent (simulation)"""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import other_radios
from rfprint import Recording
from rfprint.sim.transmitters import SAMPLE_RATE, like_transmitters
from rfprint.transient import Burst, Example, find_bursts, train

SNRS_DB = (5, 10, 20, 30)
POOL, STRANGERS = 10, 80
# Transmitters enrolled, bursts of each to train on, and populations.
CASES = [(2, 50, 24), (8, 50, 30), (30, 50, 6)]
MORE_CASES = {"real IF": [(2, 4, 24), (4, 50, 24), (8, 4, 24), (20, 50, 8)]}
Sender = Callable[[float, np.random.Generator], np.ndarray]


def _ours(real: bool, same_phase: bool = False) -> Callable[[int, int], list[Sender]]:
    return lambda count, seed: [
        lambda snr_db, random, one=one: one.burst(snr_db, random, real)
        for one in like_transmitters(count, seed, same_phase)
    ]


def _others(ways: int) -> Callable[[int, int], list[Sender]]:
    def senders(count: int, seed: int) -> list[Sender]:
        traits = np.random.default_rng(seed).normal(0, 0.2, (count, 3)) * (np.arange(3) < ways)
        return [
            lambda snr_db, random, one=one: other_radios.burst(random, one, snr_db=snr_db)
            for one in traits.clip(-0.7, 0.7)
        ]

    return senders


MAKES = {
    "IQ": _ours(real=False),
    "real IF": _ours(real=True),
    "another shape, three traits": _others(3),
    "another shape, two traits": _others(2),
    "real IF, amplitude alone": _ours(real=True, same_phase=True),
}


def _population(senders: list[Sender], enrolled: int, bursts: int, seed: int) -> dict[Any, float]:
    random = np.random.default_rng(seed)

    def sent(sender: Sender, snr_db: float) -> Burst:
        return next(find_bursts(Recording.from_array(sender(snr_db, random), SAMPLE_RATE)))

    own, strangers = senders[:enrolled], senders[enrolled:]
    model = train(
        [
            Example(sent(sender, random.uniform(10, 20)), str(number))
            for number, sender in enumerate(own)
            for _ in range(bursts)
        ]
    )
    judge, passed = model.judge_for(), defaultdict(list)
    for snr_db in SNRS_DB:
        for sender in strangers:
            passed["stranger", snr_db].append(judge([model.hear(sent(sender, snr_db))]).genuine)
        for number, sender in list(enumerate(own))[:8]:
            heard = [model.hear(sent(sender, snr_db)) for _ in range(POOL)]
            verdicts = [judge([one]) for one in heard]
            passed["own", snr_db] += [
                v.genuine and v.details["label"] == str(number) for v in verdicts
            ]
            passed["unknown", snr_db] += [verdict.verdict == "unknown" for verdict in verdicts]
            pooled = model.judge_for(name=str(number))(heard)
            passed["own pool", snr_db].append(pooled.genuine)
            passed["accused", snr_db].append(pooled.verdict == "counterfeit")
    for sender in strangers[: STRANGERS // 8]:
        heard = [model.hear(sent(sender, 10)) for _ in range(POOL)]
        passed["stranger pool", 10] += [
            model.judge_for(name=one)(heard).genuine for one in model.labels
        ]
    return {key: float(np.mean(values)) for key, values in passed.items()}


def run(_: Path) -> None:
    print(f"Trained at 10 to 20 dB. A pool is {POOL} bursts, with a claimed name.")
    for make, senders in MAKES.items():
        print(f"{make}: at {SNRS_DB} dB")
        for enrolled, bursts, count in sorted(CASES + MORE_CASES.get(make, [])):
            results = [
                _population(senders(enrolled + STRANGERS, seed), enrolled, bursts, seed)
                for seed in range(2000, 2000 + count)
            ]
            columns = defaultdict(list)
            for key in results[0]:
                columns[key[0]].append(f"{100 * np.mean([one[key] for one in results]):.1f}")
            shown = "; ".join(f"{name} {' '.join(cells)}" for name, cells in columns.items())
            print(f"  {enrolled} enrolled from {bursts} bursts: {shown}", flush=True)
