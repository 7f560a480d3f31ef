# SPDX-License-Identifier: GPL-3.0-or-later
"""The audit log, small and large, against plain scripts on the same file"""

import os
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.timing import command, cpu_s, program
from helpers import well_placed
from rfprint.sim.bench import Bench
from rfprint.sim.visits import enrol_chips, observe_probed
from rfprint.tags.audit import AuditFilter, verdict_settings
from rfprint.tags.audit_check import check_audit
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier
from rfprint.verdict import Verdict

SIZES = 100, int(os.environ.get("RFPRINT_ENTRIES", 250_000))  # the larger takes 1.6 GB of disk
LOTS = 100

OPEN = "import csv, hashlib, json, sqlite3, sys\ndb = sqlite3.connect(sys.argv[1])\n"
ROWS = "for at, record in db.execute('SELECT at, record FROM audit {}'):\n"
PRINT = "    print(json.dumps({'at': at, **json.loads(record)}))"
# Each job's options, and what one would write for it with the standard library. The scripts that
# list entries check no hashes, and the filters have only the record's JSON to go by.
JOBS = {
    "check": (
        ["--check"],
        """last = '0' * 64
for stored, *fields in db.execute(
    'SELECT hash, previous, id, at, event, verdict, lot, context, record FROM audit ORDER BY id'
):
    assert fields[0] == last
    last = hashlib.sha256(''.join(f'{field}\\n' for field in fields).encode()).hexdigest()
    assert stored == last""",
    ),
    "the 1 % that are counterfeit, as JSON": (
        ["--json", "--verdict", "counterfeit"],
        ROWS.format('WHERE json_extract(record, "$.verdict") = "counterfeit"') + PRINT,
    ),
    "all, as JSON": (["--json"], ROWS.format("") + PRINT),
    "all, as CSV": (
        ["--csv"],
        "out = csv.writer(sys.stdout)\n" + ROWS.format("") + "    one = json.loads(record)\n"
        "    keys = 'epc tid name station verdict code score reason recording'.split()\n"
        "    out.writerow([at, *map(one.get, keys), *one['checks'].values()])",
    ),
}


def simulated_verdict(path: Path) -> Verdict:
    """With all its evidence."""
    bench = Bench(5)
    with Store(path, create=True) as store:
        enrol_chips(bench, store, map(bench.stock, range(8)), 1, probes=True)
        well_placed(bench, bench.stock(0))
        return Verifier(store, station="line 1").judge(observe_probed(bench))[0]


def verdict(number: int, like: Verdict) -> Verdict:
    word = "counterfeit" if number % 100 == 50 else "genuine"
    return replace(like, verdict=word).about(epc=f"3034F0C5{number:016X}", name=f"tag {number}")


def measure(path: Path, entries: int, like: Verdict) -> None:
    settings, each = verdict_settings(0.01, station="line 1"), entries // LOTS
    with Store(path, create=True) as store:
        for lot in range(LOTS):
            store.log((verdict(lot * each + k, like) for k in range(each)), f"L{lot}", settings)
        one_more = cpu_s(lambda: [store.log([verdict(0, like)]) for _ in range(20)]) / 20
        check = cpu_s(lambda: check_audit(store))
        one_lot = cpu_s(lambda: sum(1 for _ in store.audit(AuditFilter(lots=["L7"]))))
    print(f"{entries:,} entries, {path.stat().st_size / 1e6:,.0f} MB. CPU time in Python:")
    print(f"  one more {1e3 * one_more:.2f} ms, check {check:.3f} s, one lot {one_lot:.3f} s")
    for name, (options, script) in JOBS.items():
        ours, _, megabytes = command("tags", "audit", path, *options)
        plain = program(sys.executable, "-c", OPEN + script, path)[0]
        print(
            f"  {name}: the command {ours:.2f} s in {megabytes:.0f} MB, the script {plain:.2f} s, "
            f"ratio {plain / ours:.2f}",
            flush=True,
        )


def run(folder: Path) -> None:
    like = simulated_verdict(folder / "tags.db")
    for entries in SIZES:
        measure(folder / f"{entries}.db", entries, like)
