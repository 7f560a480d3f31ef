# SPDX-License-Identifier: GPL-3.0-or-later
"""Benchmarks are too slow to run here, but a name that has moved must not break them unseen."""

import subprocess
import sys

from conftest import ROOT


def test_every_benchmark_imports():
    names = [f"benchmarks.{path.stem}" for path in ROOT.glob("benchmarks/[a-z]*.py")]
    script = f"import sys; sys.path.insert(0, 'tests'); import {', '.join(names)}"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
