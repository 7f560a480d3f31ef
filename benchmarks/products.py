# SPDX-License-Identifier: GPL-3.0-or-later
"""Several models at 1 % false accepts: `verify --product` on models never seen, and clones in
stores of several models with no product named"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from benchmarks.trials import SEEDS, TAGS, BenchTags, enrolled, placed
from drawn_lots import clones_passed
from rfprint.report.statistics import Rate
from rfprint.sim.bench import Bench
from rfprint.sim.chips import POPULATIONS, TYPES
from rfprint.sim.visits import enrol_chips, observe, place_anywhere
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier

STRANGERS = 120


def unnamed(folder: Path, population: str, models: int, each: int) -> str:
    genuine, clones = [], []
    for seed in SEEDS[:4]:
        bench = Bench(seed, population=population)
        types = [(seed + number) % TYPES for number in range(models)]
        (path := folder / "mixed.db").unlink(missing_ok=True)
        with Store(path, create=True) as store:
            chips = [bench.stock(number, type) for type in types for number in range(each)]
            enrol_chips(bench, store, chips)
            verifier = Verifier(store)
            for chip in chips:
                place_anywhere(bench, chip)
                genuine.append(verifier.judge(observe(bench))[0].genuine)
                place_anywhere(bench, bench.factory.clone(chip))
                for seen in observe(bench).presentations():
                    claims = [replace(seen, epc=one.epc) for one in chips if one.type == chip.type]
                    clones += [verifier.judge_together([claim])[0].genuine for claim in claims]
    return f"genuine passed {Rate.of(genuine)}, clones {sum(clones)} of {len(clones)}"


def run(folder: Path) -> None:
    for population in POPULATIONS:
        for models, each in ((2, 15), (7, 5)):
            words = unnamed(folder, population, models, each)
            print(f"{population}, {models} unnamed models of {each} tags: {words}", flush=True)
        found = {kind: Counter[str]() for kind in ("its own", "the other six", "random others")}
        for seed in SEEDS:
            with enrolled(folder, tags := BenchTags(population, seed), product="p") as store:
                verifier, bench = Verifier(store, product="p"), tags.bench()
                for number in range(TAGS, 2 * TAGS):
                    found["its own"][verifier.judge(placed(tags, number))[0].verdict] += 1
                for number in range(STRANGERS):
                    kind, type = "the other six", (seed + 1 + number // 2 % (TYPES - 1)) % TYPES
                    if number % 2:
                        kind, type = "random others", int(tags.rng.integers(TYPES, 1 << 30))
                    place_anywhere(bench, bench.factory.chip(type))
                    found[kind][verifier.judge(observe(bench))[0].verdict] += 1
        for kind, counts in found.items():
            passed = Rate.of([verdict == "same-model" for verdict in counts.elements()])
            accused = f"{counts['counterfeit']} of {counts.total()}"
            print(f"{population}, {kind}: same-model {passed}; counterfeit {accused}")
    for lots, apart in ((1, 0), (2, 3), (2, 4), (2, 5), (2, 8), (4, 6), (4, 8)):
        share = clones_passed(lots, apart, stores=12)
        print(f"{lots} lots, their clocks {apart} sigma apart: {100 * share:.1f} % of clones pass")
