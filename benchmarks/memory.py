# SPDX-License-Identifier: GPL-3.0-or-later
"""Peak memory of `decode --json` (needs 10 GB of disk in TMPDIR)"""

from pathlib import Path

from benchmarks.timing import command
from synth import standard_recording


def run(folder: Path) -> None:
    path, samples = folder / "long.cf32", standard_recording(900, 15)[0]
    with path.open("wb") as file:
        for gigabytes in (0.1, 1, 10):
            while file.tell() < 1e9 * gigabytes:
                samples.tofile(file)
            file.flush()
            _, wall_s, peak_mb = command("decode", path, "--rate", "2e6", "--json")
            print(f"{file.tell() / 1e9:5.1f} GB: {peak_mb:.0f} MB, {wall_s:.1f} s", flush=True)
