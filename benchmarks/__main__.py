# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

PARTS = (
    "speed",
    "links",
    "sensitivity",
    "jobs",
    "wide",
    "wrong_epcs",
    "band",
    "reading",
    "looking",
    "reports",
    "audit",
    "trigger",
    "spreads",
    "location",
    "strangers",
    "memory",
    "verdicts",
    "assumptions",
    "changes",
    "calibration",
    "margin",
    "products",
    "reader",
    "drivers",
    "round_trip",
    "wrong_numbers",
    "silicon",
)

parser = argparse.ArgumentParser(prog="./run benchmark")
parser.add_argument(
    "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: the first four)"
)
for part in parser.parse_args().parts or PARTS[:4]:
    if part not in PARTS:
        parser.error(f"there is no benchmark {part}")
    module = import_module(f"benchmarks.{part}")
    print(f"\n== {module.__doc__}", flush=True)
    with tempfile.TemporaryDirectory(prefix="rfprint-") as folder:
        module.run(Path(folder))
