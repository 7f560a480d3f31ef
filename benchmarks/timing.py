# SPDX-License-Identifier: GPL-3.0-or-later
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

RFPRINT = [sys.executable, "-m", "rfprint"]


def cpu_s(work: Callable[[], Any]) -> float:
    """Of every thread of this process."""
    start = time.process_time()
    work()
    return time.process_time() - start


def program(*words: Any, folder: Path | None = None) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak megabytes of its largest process."""
    # A child inherits its parent's peak memory, so a small process stands between.
    meter = (
        "import os, subprocess as s, sys; _, status, u = os.wait4(s.Popen(sys.argv[1:], "
        "stdout=s.DEVNULL).pid, 0); print(u[0] + u[1], u[2], status)"
    )
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", meter, *map(str, words)],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    cpu, kilobytes, status = done.stdout.split()
    if int(status) not in (0, 1 << 8) or "Traceback" in done.stderr:  # 1 is a verdict
        raise RuntimeError(f"{words[:8]} failed: {done.stderr}")
    return float(cpu), time.perf_counter() - start, int(kilobytes) / 1024


def command(*words: Any) -> tuple[float, float, float]:
    return program(*RFPRINT, *words)
