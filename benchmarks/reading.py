# SPDX-License-Identifier: GPL-3.0-or-later
"""Reading each format, against the library call that a user would write"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas
import sigmf
import soundfile
from scipy.io import loadmat, savemat

from benchmarks.timing import command, cpu_s, program
from rfprint import open_recording
from rfprint.locate import read_patterns
from rfprint.recording.sigmf import SigmfWriter
from rfprint.sim.carpark import Site

BLOCK = 1 << 20


def _compare(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    own, plain = (min(cpu_s(work) for _ in range(3)) for work in (ours, theirs))
    print(f"{name}: {own:.3f} s, and the library alone {plain:.3f} s")


def _played(path: Path, rate: float | None = None) -> Callable[[], object]:
    return lambda: [chunk.real.max() for chunk in open_recording(path, rate).chunks()]


def run(folder: Path) -> None:
    pairs = np.random.default_rng(0).normal(0, 0.1, (20 * BLOCK, 2)).astype("f4")
    writer = SigmfWriter(folder / "a", 2e6, "noise")
    writer.write(pairs.view("c8"))
    writer.close()
    soundfile.write(wav := folder / "a.wav", pairs, 2_000_000)
    savemat(mat := folder / "a.mat", {"x": pairs.view("c8")})
    np.savetxt(text := folder / "a.csv", pairs[:BLOCK], "%.6f", ",")
    survey = Site(0).survey(2500)
    frame = pandas.DataFrame(survey.rss, survey.location, survey.receivers)
    frame.to_csv(table := folder / "survey.csv", index_label="location", float_format="%g")

    def with_sigmf() -> None:
        file = sigmf.sigmffile.fromfile(writer.meta_path, skip_checksum=True)
        for start in range(0, len(pairs), BLOCK):
            file.read_samples(start, BLOCK).real.max()

    def with_soundfile() -> None:
        for block in soundfile.blocks(wav, BLOCK, dtype="float32"):
            block[:, 0].max()

    _compare("SigMF, 21 million samples", _played(writer.meta_path), with_sigmf)
    _compare("WAV, the same", _played(wav), with_soundfile)
    _compare("MATLAB, the same", _played(mat, 2e6), lambda: loadmat(mat)["x"].real.max())
    _compare("text, a million rows", _played(text, 2e6), lambda: pandas.read_csv(text))
    _compare("a survey, 100,000 rows", lambda: read_patterns(table), lambda: pandas.read_csv(table))
    print(f"loading pandas: {program(sys.executable, '-c', 'import pandas')[0]:.2f} s")
    print(f"start-up, `decode --help`: {command('decode', '--help')[0]:.2f} s")
