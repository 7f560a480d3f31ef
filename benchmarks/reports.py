# SPDX-License-Identifier: GPL-3.0-or-later
"""The page of evidence, in CPU time against the same four pictures from Matplotlib"""

import io
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.timing import command, cpu_s
from helpers import well_placed
from rfprint.report.verdicts import write_report
from rfprint.sim.bench import Bench
from rfprint.sim.visits import enrol_chips, observe_probed
from rfprint.tags import Store, VerdictRecord, Verifier


def plain_page(path: Path, records: list[VerdictRecord]) -> None:
    with path.open("w") as page:
        for record in records:
            figure = Figure(figsize=(10, 7))
            traits, silicon, stairs, reply = figure.subplots(2, 2).flat
            traits.barh(
                list(record["traits"]), [one["sigmas"] or 0 for one in record["traits"].values()]
            )
            apart = [one["allowances"] or 0 for one in record["silicon"].values()]
            silicon.barh(list(record["silicon"]), apart)
            for sweep in record["staircase"].values():
                stairs.plot(sweep["asked_us"], sweep["excess_us"])
            reply.plot(np.array(record["reply"]["percent"]))
            figure.savefig(drawing := io.StringIO(), format="svg")
            page.write(drawing.getvalue())


def run(folder: Path) -> None:
    bench, page, path = Bench(5), folder / "r.html", folder / "tags.db"
    with Store(path, create=True) as store:
        enrol_chips(bench, store, map(bench.stock, range(10)), 1, probes=True)
        verifier, verdicts = Verifier(store), []
        for number in range(10):
            well_placed(bench, bench.stock(number))
            verdicts += verifier.judge(observe_probed(bench))
        records = [verdict.record() for verdict in verdicts]
        plain_s = cpu_s(partial(plain_page, page, records))
        for count in (10, 500):
            ours_s = cpu_s(partial(write_report, page, records * (count // 10)))
            print(
                f"{count} verdicts: {ours_s:.3f} s and {page.stat().st_size / 1e6:.2f} MB, "
                f"{plain_s * count / 10 / ours_s:.0f} times Matplotlib's speed"
            )
        logged = 0
        for count in (10, 1000, 100_000):
            store.log(verdicts * ((count - logged) // 10))
            logged, (seconds, _, peak_mb) = count, command("tags", "report", path, page)
            print(
                f"tags report on {count:,} verdicts in {path.stat().st_size / 1e6:.1f} MB: "
                f"{seconds:.2f} s, {peak_mb:.0f} MB"
            )
