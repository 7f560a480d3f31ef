import csv
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from conftest import RFPRINT, ROOT
from rfprint.tags.store import Store


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    subprocess.run(
        [*RFPRINT, "simulate", folder, "--tags", "8", "--seed", "1"],
        check=True,
        capture_output=True,
    )
    return lambda pattern: sorted(folder.glob(f"{pattern}.sigmf-meta"))


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def test_simulate_enroll_verify_and_audit(rfprint, recordings):
    enrolled = rfprint("enroll", "s.db", *recordings("enroll/*"), "--json")
    assert (enrolled.status, [line["enough"] for line in enrolled.lines]) == (0, [True] * 24)
    genuine, clones = (
        rfprint("verify", "s.db", *recordings(f"{kind}/*"), "--json")
        for kind in ("genuine", "clone")
    )
    assert sum(line["verdict"] == "genuine" for line in genuine.lines) >= 6
    assert (clones.status, "genuine" in {line["verdict"] for line in clones.lines}) == (1, False)
    assert [line["recording"] for line in clones.lines] == list(map(str, recordings("clone/*")))
    passed = next(line["recording"] for line in genuine.lines if line["verdict"] == "genuine")
    assert rfprint("verify", "s.db", passed).status == 0
    audit = rfprint("tags", "audit", "s.db", "--json").lines
    assert [line["verdict"] for line in audit] == [
        line["verdict"] for line in genuine.lines + clones.lines
    ] + ["genuine"]


def test_a_recording_enrolled_twice_counts_once(rfprint, recordings):
    first = recordings("enroll/*")[0]
    assert [
        line["placements"] for line in rfprint("enroll", "s.db", first, first, "--json").lines
    ] == [1, 1]


def test_bad_input_changes_nothing(rfprint, recordings, store_path, tmp_path):
    np.ones(100_000, "c8").tofile(tmp_path / "carrier.cf32")
    good, other = recordings("enroll/*")[0], recordings("enroll/*")[-1]
    before = store_path.read_bytes()
    for target in (store_path, "new.db"):
        assert rfprint("enroll", target, good, "carrier.cf32", "--rate", "2e6").refused(
            "no tag to enrol"
        )
        assert rfprint("enroll", target, good, "absent.cf32").refused("no such file")
        assert rfprint("enroll", target, good, other, "--name", "x").refused("is enrolled with")
    assert rfprint("verify", store_path, good, "absent.cf32").refused("no such file")
    assert rfprint("verify", store_path, good, "--false-accept", "1").refused("fraction")
    assert rfprint("verify", "new.db", good).refused("no such store")
    assert store_path.read_bytes() == before
    assert not (tmp_path / "new.db").exists()


def test_files_that_are_not_our_stores_are_left_alone(rfprint, recordings, store_path, tmp_path):
    (tmp_path / "text.db").write_text("a shopping list " * 100)
    (tmp_path / "cut.db").write_bytes(store_path.read_bytes()[:9000])
    execute(tmp_path / "other.db", "CREATE TABLE t (x)")
    execute(store_path, "PRAGMA user_version = 99")
    for name, cause in {
        "text.db": "not a database",
        "cut.db": "malformed",
        "other.db": "not an rfprint",
        "tags.db": "newer",
    }.items():
        before = (tmp_path / name).read_bytes()
        for command in ("enroll", "verify"):
            assert rfprint(command, name, recordings("enroll/*")[0]).refused(cause)
        assert (tmp_path / name).read_bytes() == before


def test_a_kill_during_enrolment_loses_nothing(rfprint, store_path):
    script = f"""
import os, signal
from rfprint.sim.bench import Bench
from rfprint.sim.visits import enrol_chips
from rfprint.tags.store import Store
bench = Bench(5)
def chips():
    yield from map(bench.stock, range(4))
    os.kill(os.getpid(), signal.SIGKILL)
enrol_chips(bench, Store({str(store_path)!r}), chips())
"""
    before = store_path.read_bytes()
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert store_path.read_bytes() != before
    assert len(rfprint("tags", "list", store_path, "--json").lines) == 20
    assert store_path.read_bytes() == before


def test_a_full_disk_loses_nothing(rfprint, recordings, store_path):
    room = store_path.stat().st_size + 500_000
    done = rfprint(
        "enroll",
        store_path,
        *recordings("enroll/*"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert done.refused("cannot use the store")
    assert len(rfprint("tags", "list", store_path, "--json").lines) == 20


def test_two_processes_enrol_into_one_new_store(rfprint, recordings, tmp_path):
    halves = recordings("enroll/*")[:12], recordings("enroll/*")[12:]
    running = [
        subprocess.Popen([*RFPRINT, "enroll", tmp_path / "s.db", *half], stdout=subprocess.DEVNULL)
        for half in halves
    ]
    assert [process.wait() for process in running] == [0, 0]
    assert [line["placements"] for line in rfprint("tags", "list", "s.db", "--json").lines] == [
        3
    ] * 8


def test_traits_come_back_from_the_stored_samples(store_path):
    def traits():
        with Store(store_path) as store:
            return [row["clock_ppm"] for tag in store.tags() for row in store.placements(tag)]

    before = traits()
    execute(store_path, "UPDATE placements SET traits = x'00'")
    execute(store_path, "UPDATE settings SET value = '0' WHERE key = 'traits_version'")
    assert traits() == pytest.approx(before, abs=1)


def test_names_stay_text(rfprint, recordings, tmp_path):
    name = "=cmd|'x'!A1\"; DROP TABLE tags; --"
    rfprint("enroll", "s.db", *recordings("enroll/*")[:2], "--name", name)
    assert rfprint("tags", "export", "s.db", "s.db").refused("not a CSV")
    rfprint("tags", "export", "s.db", "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["name"] for row in csv.DictReader(file)] == [f"'{name}"] * 2
    assert len(rfprint("tags", "show", "s.db", name, "--json").lines) == 2
    assert rfprint("tags", "remove", "s.db", name).status == 0
    assert execute(tmp_path / "s.db", "SELECT count(*) FROM replies") == [(0,)]
    assert rfprint("tags", "show", "s.db", name).refused("no tag")


def test_a_store_of_format_1_opens_whole(rfprint, tmp_path):
    shutil.copy(ROOT / "tests/fixtures/store-v1.db", tmp_path / "old.db")
    (tag,) = rfprint("tags", "list", "old.db", "--json").lines
    assert tag == {
        "name": "sample",
        "epc": "300833B2DDD9014000000000",
        "product": "inlay",
        "placements": 1,
    }
    assert [line["verdict"] for line in rfprint("tags", "audit", "old.db", "--json").lines] == [
        "inconclusive"
    ]
    assert rfprint("tags", "remeasure", "old.db").status == 0
    assert rfprint("tags", "show", "old.db", "sample", "--json").lines[0][
        "clock_ppm"
    ] == pytest.approx(9950, abs=100)
