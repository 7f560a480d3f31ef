"""The paper's features against the plain version, and the wait for a verdict in a large store"""

import time
from pathlib import Path

import numpy as np

from benchmarks.timing import cpu_s
from helpers import reads, well_placed
from plain_features import plain_features
from rfprint.sim.bench import Bench
from rfprint.sim.visits import enrol_chips
from rfprint.tags.evidence import Evidence, Link, Placement
from rfprint.tags.features import paper_features
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier

TAGS = 100_000


def fill(store: Store, link: Link) -> None:
    """Adds tags with traits drawn like those enrolled. They have no samples, which verdicts never
    read."""
    rng, known = np.random.default_rng(0), store.population(store.link_id(link) or 0, "")
    chips = rng.multivariate_normal(known.mean.mean(axis=0), np.cov(known.mean.T), TAGS)
    visits = rng.multivariate_normal(0 * chips[0], 0.09 * np.cov(known.mean.T), (TAGS, 3))
    with store.transaction():
        for number, (chip, offsets) in enumerate(zip(chips, visits)):
            tag = store.add_tag(f"{number:024X}", f"{number:024X}", "")
            for offset in offsets:
                store.add_placement(
                    tag, link, Placement(chip + offset, known.variance[0], 24, 26.0), [], ""
                )


def run(folder: Path) -> None:
    bench = Bench(3)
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
        fill(store, link := Link.of(found[0]))
        verifier, waits = Verifier(store), []
        print(
            "fitting the population, before the first verdict: "
            f"{cpu_s(lambda: verifier.prepare(found[0]['epc'], link)):.2f} s"
        )
        for start in range(100):
            evidence, began = Evidence(found[start : start + 95]), time.perf_counter()
            evidence.add(found[start + 95])
            verdicts = verifier.judge(evidence)
            judged = time.perf_counter()
            store.log(verdicts)
            waits.append([judged - began, time.perf_counter() - began])
        for name, column in zip(
            ("verdict", "verdict and its audit entry"), 1e3 * np.transpose(waits)
        ):
            print(
                f"last read to {name}, {len(store.tags()):,} tags: median "
                f"{np.median(column):.1f} ms, p99 {np.quantile(column, 0.99):.1f} ms"
            )
