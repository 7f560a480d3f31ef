# SPDX-License-Identifier: GPL-3.0-or-later
"""The paper's features against the plain version, and the wait for a verdict in a large store"""

import time
from pathlib import Path

import numpy as np

from benchmarks.timing import cpu_s
from helpers import reads, well_placed
from plain_features import plain_features
from rfprint.sim.bench import Bench
from rfprint.sim.visits import enrol_chips
from rfprint.tags.evidence import Evidence
from rfprint.tags.features import paper_features
from rfprint.tags.placement import Link
from rfprint.tags.store import POPULATION_TAGS, Store
from rfprint.tags.verifier import Verifier

TAGS = 1_000_000


def fill(store: Store) -> None:
    """Adds tags that have the placements of those enrolled, by turns: three each for the newest,
    from which the population is learned, and one for the rest."""
    models = [store.enrolled(tag) for tag in store.tags()]
    with store.transaction():
        for number in range(TAGS):
            tag = store.add_tag(f"{number:024X}", f"{number:024X}", "")
            for row in models[number % len(models)][: 3 if number >= TAGS - POPULATION_TAGS else 1]:
                store._put("placements", None, tag.id, *list(vars(row).values())[2:])


def run(folder: Path) -> None:
    bench = Bench(3, population="optimistic")
    well_placed(bench, bench.stock(0))
    found = reads(bench.record(1.4))
    plain, fast = (
        min(cpu_s(lambda f=f: [f(read) for read in found]) for _ in range(3))
        for f in (plain_features, paper_features)
    )
    print(
        f"104 features: {1e3 * fast / len(found):.2f} ms a read, {plain / fast:.1f} "
        "times the plain version's speed"
    )

    with Store(folder / "tags.db", create=True) as store:
        enrol_chips(bench, store, map(bench.stock, range(30)))
        fill(store)
        link = Link.of(found[0])
        verifier, waits = Verifier(store), []
        print(
            "fitting the population, before the first verdict: "
            f"{cpu_s(lambda: verifier.prepare(found[0]['epc'], link)):.2f} s"
        )
        for start in range(100):
            evidence, began = Evidence(found[start : start + 95]), time.process_time()
            evidence.add(found[start + 95])
            verdicts = verifier.judge(evidence)
            judged = time.process_time()
            store.log(verdicts)
            waits.append([judged - began, time.process_time() - began])
        for name, column in zip(
            ("verdict", "verdict and its audit entry"), 1e3 * np.transpose(waits)
        ):
            print(
                f"CPU time from the last read to {name}, {TAGS:,} tags: median "
                f"{np.median(column):.1f} ms, p99 {np.quantile(column, 0.99):.1f} ms"
            )
