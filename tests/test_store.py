# SPDX-License-Identifier: GPL-3.0-or-later
import csv
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from conftest import RFPRINT, ROOT
from helpers import well_placed
from rfprint import InputError
from rfprint.sim.bench import Bench
from rfprint.sim.visits import observe
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import Evidence
from rfprint.tags.measurements import EDGES, VERSIONS
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    subprocess.run(
        [*RFPRINT, "simulate", folder, "--tags", "8", "--seed", "2", "--population", "optimistic"],
        check=True,
        capture_output=True,
    )
    return lambda pattern: sorted(folder.glob(f"{pattern}.sigmf-meta"))


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def test_simulate_enroll_verify_and_audit(rfprint, recordings):
    enrolled = rfprint("enroll", "s.db", recordings("enroll/*")[0].parent, "--json")
    assert (enrolled.status, [line["enough"] for line in enrolled.lines]) == (0, [True] * 24)
    genuine, clones = (
        rfprint("verify", "s.db", recordings(f"{kind}/*")[0].parent, "--json")
        for kind in ("genuine", "clone")
    )
    assert sum(line["verdict"] == "genuine" for line in genuine.lines) >= 4
    assert (clones.status, "genuine" in {line["verdict"] for line in clones.lines}) == (1, False)
    assert [line["recording"] for line in clones.lines] == list(map(str, recordings("clone/*")))
    passed = next(line["recording"] for line in genuine.lines if line["verdict"] == "genuine")
    assert rfprint("verify", "s.db", passed).status == 0
    keys = {"tid", "checks", "code", "time", "station"}
    assert all(keys <= line.keys() for line in genuine.lines + clones.lines)
    audit = rfprint("tags", "audit", "s.db", "--event", "verdict", "--json").lines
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
from rfprint.sim.visits import observe, place_anywhere
from rfprint.tags.enrolment import enrol
from rfprint.tags.store import Store
bench = Bench(5)
def placements():
    for number in range(12):
        place_anywhere(bench, bench.stock(number))
        yield "", observe(bench, keep_samples=True)
    os.kill(os.getpid(), signal.SIGKILL)
enrol(Store({str(store_path)!r}), placements())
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
        "--keep-samples",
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


@pytest.mark.parametrize("fails_first", [True, False])
def test_a_failed_first_enrolment_does_not_take_the_store_from_another(tmp_path, fails_first):
    failing, working = (Store(tmp_path / "s.db", create=True) for _ in range(2))
    if fails_first:
        failing.close()
    with working, working.transaction():
        working.add_tag("a", "E2", "")
        if not fails_first:
            failing.close()
    with Store(tmp_path / "s.db") as store:
        assert [tag.name for tag in store.tags()] == ["a"]


def test_a_store_removed_while_in_use_is_not_written_to_in_silence(store, store_path):
    store_path.unlink()
    with pytest.raises(InputError, match="removed"):
        store.set_setting("search", 1)


@pytest.mark.parametrize("keep_samples", [True, False])
def test_traits_of_another_version_are_measured_again_or_left_out(
    tmp_path, monkeypatch, keep_samples
):
    def traits():
        with Store(tmp_path / "s.db") as store:
            (row,) = store.placements(store.tags()[0])
            return row["clock_ppm"], row["asymmetry_ns"]

    bench = Bench()
    well_placed(bench, bench.stock(0))
    with Store(tmp_path / "s.db", create=True) as store:
        enrol(store, [("", observe(bench, keep_samples=keep_samples))])
    assert ((tmp_path / "s.db").stat().st_size < 100_000) != keep_samples
    clock, asymmetry = traits()
    monkeypatch.setitem(VERSIONS, "edges", 99)
    monkeypatch.setitem(vars(EDGES), "version", 99)
    assert traits() == (clock, asymmetry if keep_samples else None)


def test_no_flipped_bit_in_a_row_changes_a_verdict_in_silence(store_path, tmp_path, caplog):
    def judged(path):
        with Store(path) as store:
            return [(one.verdict, one.score) for one in Verifier(store).judge(evidence)]

    bench, rng = Bench(0, visit=2, population="optimistic"), np.random.default_rng(0)
    well_placed(bench, clone := bench.factory.clone(bench.stock(0)))
    evidence, whole = observe(bench), store_path.read_bytes()
    own, other = (
        execute(store_path, f"SELECT traits FROM placements WHERE tag = {tag}")[0][0].encode()
        for tag in (1, 2)
    )
    right, outcomes = judged(store_path), Counter()
    places = [whole.find(row) + rng.integers(-140, len(row) + 50, 40) for row in (own, other)]
    places.append(whole.find(clone.epc.encode()) + rng.integers(-8, 56, 20))
    for place in np.concatenate(places):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        (tmp_path / "flipped.db").write_bytes(damaged)
        caplog.clear()
        try:
            found = judged(tmp_path / "flipped.db")
        except InputError:
            outcomes["refused"] += 1
            continue
        outcomes["warned"] += "damaged" in caplog.text
        assert found[0][0] != "genuine"
        outcomes["silent"] += found != right and "damaged" not in caplog.text
    # A flip in a record's header can hide the row from its look-up, which only loses evidence.
    assert (outcomes["refused"] > 40, outcomes["warned"] > 10, outcomes["silent"] <= 2) == (
        True,
    ) * 3


def test_names_stay_text(rfprint, recordings, tmp_path):
    name = "=cmd|'x'!A1\"; DROP TABLE tags; --"
    rfprint("enroll", "s.db", *recordings("enroll/*")[:2], "--name", name, "--keep-samples")
    assert rfprint("tags", "export", "s.db", "s.db").refused("not a CSV")
    rfprint("tags", "export", "s.db", "out.csv")
    assert rfprint("tags", "export", "s.db", "out.csv").refused("--force")
    assert rfprint("tags", "export", "s.db", "out.csv", "--force").status == 0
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
        "tid": None,
        "reference": False,
    }
    assert [line["verdict"] for line in rfprint("tags", "audit", "old.db", "--json").lines] == [
        "inconclusive",
        None,  # the upgrade
    ]
    assert rfprint("tags", "remeasure", "old.db").status == 0
    assert rfprint("tags", "show", "old.db", "sample", "--json").lines[0][
        "clock_ppm"
    ] == pytest.approx(9950, abs=100)


def test_a_migrated_store_has_all_that_it_had_and_the_new_layout(tmp_path, store_path):
    path = shutil.copy(ROOT / "tests/fixtures/store-v1.db", tmp_path)
    kept = [
        "SELECT id, name, epc, product FROM tags",
        "SELECT id, tag, source, enrolled_at, reads FROM placements",
        "SELECT * FROM replies",
        "SELECT id, at, record FROM audit LIMIT 1",
    ]
    layout = (
        "SELECT one.name, columns.name, columns.type FROM sqlite_master AS one "
        "LEFT JOIN pragma_table_info(one.name) AS columns ORDER BY one.name, cid"
    )
    execute(path, "INSERT INTO settings VALUES ('search', '{\"version\": 1}')")
    before = [execute(path, query) for query in kept]
    with Store(path) as store:
        assert store.setting("search") == {"version": 1}
        (row,) = store.enrolled(store.tags()[0])
        # The recording that it was enrolled from is known again by its RN16s.
        (verdict,) = Verifier(store).judge(Evidence(store.replies(row)))
        assert (verdict.details["code"], row.measured().station.sample_rate > 0) == ("replay", True)
    assert [execute(path, query) for query in kept] == before
    assert execute(path, layout) == execute(store_path, layout)


def test_a_store_of_format_1_that_may_not_be_written_is_still_read(tmp_path, monkeypatch):
    path = Path(shutil.copy(ROOT / "tests/fixtures/store-v1.db", tmp_path))
    before = path.read_bytes()
    monkeypatch.setattr("os.access", lambda *_: False)
    with Store(path) as store:
        assert store.listing()[0]["placements"] == 1
        with pytest.raises(InputError, match="readonly"):
            store.set_setting("search", 1)
    assert path.read_bytes() == before


def test_a_store_of_format_2_opens_whole(tmp_path):
    with Store(shutil.copy(ROOT / "tests/fixtures/store-v2.db", tmp_path)) as store:
        tags = store.tags()
        assert [(tag.product, len(tag.tid), tag.is_reference) for tag in tags] == [
            ("inlay", 24, number == 0) for number in range(3)
        ]
        first, second = store.enrolled(tags[0])
        assert (first.measured().station.name, second.measured().station.name) == ("a", "b")
        # The second was taken 20 degrees warmer, at a calibrated station.
        clocks = [one.mean[0] for one in (first.measured(), second.measured(), second.corrected())]
        assert (clocks[1] - clocks[0] > 2500, abs(clocks[2] - clocks[0]) < 1500) == (True, True)
        assert len(store.calibrations("b", first.link, "inlay")) == store.measure_again() == 1
        assert [entry.get("code", entry["event"]) for entry in store.audit()] == [
            "other-tid",
            "upgrade",
            "remeasurement",
        ]
