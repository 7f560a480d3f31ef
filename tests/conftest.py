# SPDX-License-Identifier: GPL-3.0-or-later
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import pytest

from helpers import well_placed
from rfprint.cli.grc import compile_flowgraph
from rfprint.sim.bench import Bench
from rfprint.sim.visits import enrol_chips, observe_probed
from rfprint.tags.enrolment import enrol
from rfprint.tags.store import Store

ROOT = Path(__file__).resolve().parents[1]
RFPRINT = [sys.executable, "-m", "rfprint"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def run_flowgraph(tmp_path):
    """Compiles an example and runs it to its end. Gives the JSON that it printed."""

    def run(name, *words):
        program = compile_flowgraph(ROOT / "apps" / f"{name}.grc", tmp_path)
        done = subprocess.run(
            [sys.executable, program, *map(str, words)],
            cwd=tmp_path,
            capture_output=True,
            timeout=90,
        )
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines() if line.startswith(b"{")]

    return run


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("RFPRINT_DATA", ROOT.parent / "shared/data"))
    if not (folder / "gen2").is_dir():
        pytest.skip("the real recordings are not distributed; set RFPRINT_DATA to their folder")
    return folder


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def refused(self, cause):
        return self.status == 2 and not self.out and cause in self.err


@pytest.fixture
def rfprint(tmp_path):
    """Runs the command in a scratch folder."""

    def run(*words, **options):
        done = subprocess.run(
            [*RFPRINT, *map(str, words)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return Finished(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def enrolled(tmp_path_factory):
    """A store of the first 20 tags of the bench with seed 0. Do not write to it."""
    path, bench = (
        tmp_path_factory.mktemp("store") / "tags.db",
        Bench(0, visit=1, population="optimistic"),
    )
    with Store(path, create=True) as store:
        enrol_chips(bench, store, map(bench.stock, range(20)))
    return path


@pytest.fixture
def store_path(enrolled, tmp_path):
    return Path(shutil.copy(enrolled, tmp_path / "tags.db"))


@pytest.fixture
def probed_store(tmp_path):
    """Five tags of the measured population, each touched once, with its TID and a probe."""
    bench = Bench(0, visit=1)
    with Store(path := tmp_path / "probed.db", create=True) as store:
        for chip in map(bench.stock, range(5)):
            well_placed(bench, chip)
            enrol(store, [("bench", observe_probed(bench))])
    return path


@pytest.fixture
def store(store_path):
    with Store(store_path) as opened:
        yield opened
