import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

RFPRINT = [sys.executable, "-m", "rfprint"]


def cpu_s(work: Callable[[], Any]) -> float:
    """Of every thread of this process."""
    start = time.process_time()
    work()
    return time.process_time() - start


def command(*words: Any) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak megabytes of one run of rfprint."""
    # A child inherits its parent's peak memory, so a small process stands between.
    meter = (
        "import os, subprocess as s, sys; u = os.wait4(s.Popen(sys.argv[1:], "
        "stdout=s.DEVNULL).pid, 0)[2]; print(u[0] + u[1], u[2])"
    )
    start = time.perf_counter()
    cpu, kilobytes = subprocess.check_output(
        [sys.executable, "-S", "-c", meter, *RFPRINT, *map(os.fspath, words)]
    ).split()
    return float(cpu), time.perf_counter() - start, int(kilobytes) / 1024
