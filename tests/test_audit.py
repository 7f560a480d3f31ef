# SPDX-License-Identifier: GPL-3.0-or-later
"""The audit log: what it holds, its chain, its filters and its export."""

import csv
import hashlib
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pytest

from conftest import ROOT, Finished
from helpers import well_placed
from rfprint import InputError
from rfprint.cli import main
from rfprint.sim.bench import Bench
from rfprint.sim.visits import observe
from rfprint.tags import audit
from rfprint.tags.audit import AuditFilter, verdict_settings
from rfprint.tags.audit_check import check_audit
from rfprint.tags.calibrating import Calibrating, CalibrationPlacement, CalibrationResult
from rfprint.tags.enrolment import Enrolment, enrol
from rfprint.tags.periods import period
from rfprint.tags.store import PlacementListing, Store, TagListing
from rfprint.verdict import Verdict

FIXTURES = ROOT / "tests/fixtures"
FIXTURES_LAST_HASH = "5ffd70bc28e82dec203b848b72e6428c243fb16ad8a23f4d91c3fc8b0e2672e4"
VERDICTS = ("genuine", "counterfeit", "unknown")


def verdict(word="genuine", **details):
    return Verdict(word, "because", 1.5, {"epc": "E2", **details})


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def rehash(path, first, last):
    """As an editor would who knows the recipe."""
    with closing(sqlite3.connect(path)) as database, database:
        for number in range(first, last + 1):
            before = "(SELECT hash FROM audit WHERE id < ?1 ORDER BY id DESC)"
            database.execute(f"UPDATE audit SET previous = {before} WHERE id = ?1", [number])
            row = database.execute(
                "SELECT previous, id, at, event, verdict, lot, context, record FROM audit "
                "WHERE id = ?",
                [number],
            ).fetchone()
            digest = hashlib.sha256("".join(f"{field}\n" for field in row).encode()).hexdigest()
            database.execute("UPDATE audit SET hash = ? WHERE id = ?", [digest, number])


def problems(path, kept=None):
    with Store(path) as store:
        return [(one["entry"], one["code"]) for one in check_audit(store, kept)["problems"]]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """In this process, which saves a second for each few."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as exit:
            status = exit.code
        return Finished(status, *capsys.readouterr())

    return run


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Nine verdicts, one a day at noon from 1 March, in three pages."""
    monkeypatch.setattr(audit, "PAGE", 4)
    with monkeypatch.context() as clock, Store(tmp_path / "log.db", create=True) as store:
        for day in range(1, 10):
            clock.setattr(audit, "now", lambda day=day: f"2027-03-0{day}T12:00:00+00:00")
            store.log([verdict(VERDICTS[day % 3])], lot="A1" if day <= 4 else None)
    return store.path


@pytest.fixture
def in_tokyo(monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def test_every_change_is_logged_with_its_lot_settings_and_release(store, command, tmp_path):
    def seen(number):
        well_placed(bench, bench.stock(number))
        return observe(bench)

    bench, before = Bench(0, visit=7, population="optimistic"), len(list(store.audit()))
    (enrolled,) = enrol(store, [("a", evidence := seen(0))], station="s", replaces=True, lot="L1")
    assert "already" in enrol(store, [("a", evidence)])[0]["status"]  # which changes nothing
    calibrating = Calibrating(store, "t")
    used = [calibrating.add(f"c{number}", seen(number))[0] for number in range(1, 6)]
    (calibration,) = calibrating.finish("L2")
    store.set_setting("search", {"threshold_db": 23})
    store.log([verdict()], "L3", verdict_settings(0.02, name="x", station="s"))
    with Store(shutil.copy(FIXTURES / "store-v3.db", tmp_path)) as other:
        assert command("profiles", "export", other.path, "p.json").status == 0
    for words in (
        ["profiles", "import", store.path, "p.json"],
        ["tags", "reference", store.path, bench.stock(1).epc],
        ["tags", "reference", store.path, bench.stock(1).epc],  # which changes nothing
        ["tags", "remove", store.path, bench.stock(2).epc, "--lot", "L4"],
        ["tags", "remeasure", store.path],
    ):
        assert command(*words).status == 0
    entries = list(store.audit())[before:]
    assert [(one["event"], one["lot"]) for one in entries] == [
        ("removal", "L1"), ("enrolment", "L1"), ("calibration", "L2"), ("setting", None),
        ("verdict", "L3"), ("setting", None), ("tag", None), ("removal", "L4"),
        ("remeasurement", None),
    ]  # fmt: skip
    replaced, enrolment, calibrated, search, judged, imported, marked, removed, _ = entries
    assert (replaced["settings"], replaced["placements"]) == ({"replace": True}, 3)
    assert (enrolment["epc"], enrolment["settings"]["station"]) == (bench.stock(0).epc, "s")
    assert len(calibrated["settings"]["used"]) == calibrated["tags"] == calibration["tags"]
    assert (search["value"], imported["value"][0]["tags"]) == ({"threshold_db": 23}, 5)
    assert judged["settings"] == {
        "false_accept": 0.02, "claim": "name", "claimed": "x", "station": "s",
    }  # fmt: skip
    assert (marked["reference"], removed["epc"]) == (True, bench.stock(2).epc)
    assert {one["release"] for one in entries} == {command("--version").out.split()[1]}
    assert all(one.keys() >= audit.AuditEntry.__required_keys__ for one in entries)
    assert check_audit(store)["intact"]
    for kind, record in (
        (Enrolment, enrolled),
        (CalibrationPlacement, used[0]),
        (CalibrationResult, calibration),
        (TagListing, store.listing()[0]),
        (PlacementListing, store.placements(store.tags()[0])[0]),
    ):
        assert json.loads(json.dumps(record)).keys() == kind.__annotations__.keys()


def test_a_change_and_its_entry_are_made_together_or_not_at_all(tmp_path):
    path = Path(shutil.copy(FIXTURES / "store-v3.db", tmp_path))
    execute(path, "CREATE TRIGGER t BEFORE INSERT ON audit BEGIN SELECT raise(FAIL, 'full'); END")
    bench, before = Bench(0, visit=7), path.read_bytes()
    well_placed(bench, bench.stock(9))
    with Store(path) as store:
        tag, evidence = store.tags()[0], observe(bench)
        for change in (
            lambda: enrol(store, [("", evidence)]),
            lambda: store.add_tag("n", "E2", ""),
            lambda: store.add_placement(tag, evidence.presentations()[0]),
            lambda: store.change_tag(replace(tag, tid="")),
            lambda: store.remove_tag(tag),
            lambda: store.set_signature(tag, "E2", {}),
            lambda: store.add_calibration("c", 1, "", 3, store.calibrations("b", 1, "inlay")[0]),
            lambda: store.set_setting("search", 1),
            store.measure_again,
        ):
            with pytest.raises(InputError, match="full"):
                change()
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "script, found",
    [
        ("UPDATE audit SET record = replace(record, 'counterfeit', 'genuine') WHERE id = 4", 4),
        ("UPDATE audit SET verdict = 'genuine' WHERE id = 1", 1),
        ("UPDATE audit SET at = '2026' WHERE id = 5", 5),
        ("UPDATE audit SET event = 'tag' WHERE id = 9", 9),
        ("UPDATE audit SET lot = 'B' WHERE id = 2", 2),
        ("UPDATE audit SET lot = CAST(lot AS BLOB) WHERE id = 2", 2),
        ("UPDATE audit SET context = '{}' WHERE id = 3", 3),
        ("UPDATE audit SET record = CAST(x'ff0a00' AS TEXT) WHERE id = 3", 3),
        ("UPDATE audit SET hash = 'x' WHERE id = 8", 8),
        ("UPDATE audit SET hash = 'x' WHERE id = 9", 9),
        ("UPDATE audit SET previous = '' WHERE id = 6", 6),
        ("DELETE FROM audit WHERE id = 1", (1, "missing")),
        ("DELETE FROM audit WHERE id IN (4, 5)", (4, "missing")),
        ("DELETE FROM audit WHERE id > 7", (8, "missing")),
        ("DELETE FROM audit", (1, "missing")),
        ("DELETE FROM audit WHERE id > 7; DELETE FROM audit_end", (8, "end")),
        ("DELETE FROM audit WHERE id > 7; UPDATE audit_end SET entry = 7", (7, "relinked")),
    ],
)
def test_the_check_names_the_entry_and_later_entries_do_not_hide_it(log, command, script, found):
    found = found if isinstance(found, tuple) else (found, "edited")
    execute(log, script)
    assert problems(log) == [found]
    done = command("tags", "audit", log, "--check")
    assert (done.status, re.search("[0-9a-f]{64}", done.out)) == (1, None)
    assert command("tags", "audit", log, "--csv").out.startswith("entry,")
    with Store(log) as store:
        store.log([verdict(), verdict()])
    assert problems(log)[0][0] == found[0]


def test_listing_marks_an_edited_entry(log, command):
    execute(log, "UPDATE audit SET record = replace(record, 'counterfeit', 'genuine') WHERE id = 4")
    done = command("tags", "audit", log, "--json")
    assert (done.status, [one["entry"] for one in done.lines if not one["intact"]]) == (1, [4])
    assert "ALTERED" in command("tags", "audit", log).out.splitlines()[4]


def test_entries_hidden_from_the_filters_and_lost_tables_are_found(log):
    index = "UPDATE sqlite_master SET sql = {} WHERE name = 'audit_for_filters'"
    execute(
        log,
        "DROP INDEX audit_for_filters; CREATE INDEX audit_for_filters ON audit "
        "(id, at, event, verdict, lot) WHERE id != 4; PRAGMA writable_schema = ON; "
        + index.format("replace(sql, ' WHERE id != 4', '')"),
    )
    assert problems(log) == [(4, "edited")]
    execute(log, "DROP TABLE audit")
    assert problems(log) == [(None, "layout")]


@pytest.mark.parametrize("script", ["DELETE FROM audit WHERE id > 6", "UPDATE audit SET lot = 'Z'"])
def test_a_log_that_was_chained_afresh_is_found_only_by_a_kept_hash(log, command, script):
    kept = command("tags", "audit", log, "--check").out.split()[-1]
    with Store(log) as store:
        store.log([verdict()])
    (found,) = command("tags", "audit", log, "--kept", kept.upper(), "--json").lines
    assert (found["intact"], found["kept_entry"], found["last_entry"]) == (True, 9, 10)
    execute(log, script + " WHERE id = 3" * script.startswith("UPDATE"))
    rehash(log, 3, 3)
    assert problems(log) == [(3, "relinked") if "lot" in script else (7, "missing")]
    rehash(log, 3, 10 if "lot" in script else 6)
    execute(log, "UPDATE audit_end SET (entry, hash) = (SELECT max(id), hash FROM audit)")
    assert (problems(log), problems(log, kept)) == ([], [(None, "kept")])
    assert command("tags", "audit", log, "--check", "--kept", kept).status == 1
    assert command("tags", "audit", log, "--kept", kept[:20]).refused("64 hex digits")


def test_no_flipped_bit_in_the_log_changes_it_unnoticed(log, tmp_path):
    whole, rng, noticed = log.read_bytes(), np.random.default_rng(0), 0
    with Store(log) as store:
        right = list(store.audit(AuditFilter(lots=["A1", ""])))
    starts = [found.start() for found in re.finditer(b"2027-03-0", whole)]  # of rows, and the index
    for place in rng.choice(starts, 150) + rng.integers(-12, 300, 150):
        damaged = bytearray(whole)
        damaged[min(place, len(whole) - 1)] ^= 1 << rng.integers(8)
        (path := tmp_path / "flipped.db").write_bytes(damaged)
        try:
            with Store(path) as store:
                intact = check_audit(store)["intact"]
                assert not intact or list(store.audit(AuditFilter(lots=["A1", ""]))) == right
        except InputError:
            intact = False
        noticed += not intact
    assert noticed > 75


def test_the_manuals_recipe_gives_the_same_hash(tmp_path):
    shutil.copy(FIXTURES / "store-v3.db", tmp_path / "tags.db")
    (script,) = re.findall(
        r"```python\n(import hashlib.*?)```", (ROOT / "docs/audit.md").read_text(), re.S
    )

    def recipe():
        return subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)

    assert recipe().stdout.decode().split() == [FIXTURES_LAST_HASH]
    execute(tmp_path / "tags.db", "DELETE FROM audit WHERE id = 3")
    assert recipe().returncode == 1


def test_the_manuals_python_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with Store("tags.db", create=True) as store:
        store.log([verdict(), verdict("counterfeit", code="other-tid")], "A17")
    page = (ROOT / "docs/audit.md").read_text()
    exec(re.findall(r"```python\n(from .*?)```", page, re.S)[0])
    assert capsys.readouterr().out.split()[1:-1] == ["E2", "other-tid"]


def test_writers_at_once_keep_one_chain_that_can_be_checked_meanwhile(tmp_path):
    def write(lot):
        with Store(tmp_path / "s.db", create=True) as store:
            for _ in range(10):
                store.log([verdict(), verdict()], lot)
                assert check_audit(store)["intact"]

    with ThreadPoolExecutor(4) as pool:  # each with a connection, and so with locks, of its own
        list(pool.map(write, "abcd"))
    with Store(tmp_path / "s.db") as store:
        assert [one["entry"] for one in store.audit()] == list(range(1, 81))
        assert len(list(store.audit(AuditFilter(lots="c")))) == 20


@pytest.mark.parametrize(
    "words, entries",
    [
        ([], [1, 2, 3, 4, 5, 6, 7, 8, 9]),
        (["--verdict", "Counterfeit"], [1, 4, 7]),
        (["--verdict", "counterfeit,unknown", "--lot", "a1"], [1, 2, 4]),
        (["--lot", ""], [5, 6, 7, 8, 9]),
        (["--lot", "A"], []),
        (["--lot", "' OR 1 --"], []),
        (["--event", "enrollments"], []),
        (["--since", "3 March 2027", "--until", "2027-03-07"], [3, 4, 5, 6, 7]),
        (["--from", "2027-03-08T12:00:00+00:00"], [8, 9]),
        (["--until", "2027-03-02 20:59"], [1]),
        (["--until", "2027-03-02 21:00"], [1, 2]),
        (["--on", "05.03.2027"], [5]),
        (["--on", "March 2027", "--verdict", "genuine"], [3, 6, 9]),
    ],
)
def test_filters(log, command, in_tokyo, words, entries):
    done = command("tags", "audit", log, "--json", *words)
    assert (done.status, [one["entry"] for one in done.lines]) == (0, entries)
    assert ("No entry" in done.err) == (not entries)


@pytest.mark.parametrize(
    "words, cause",
    [
        (["--since", "01/02/2027"], "2027-02-01 or 2027-01-02"),
        (["--since", "2027-03-05", "--until", "2027-03-04"], "is after"),
        (["--verdict", "fake"], "among genuine"),
        (["--check", "--lot", "A1"], "whole log"),
        (["--csv", "log.db", "--force"], "not a CSV"),
        (["--csv", "--json"], "choose one"),
    ],
)
def test_bad_options(log, command, words, cause):
    assert command("tags", "audit", log, *words).refused(cause)


@pytest.mark.parametrize(
    "texts, start, hours",
    [
        (
            ["2027-03-14", "2027/3/14", "2027.03.14", "20270314", "14.3.2027", "14/03/2027",
             "3/14/2027", "14-03-2027", "14 Mar 2027", "March 14th, 2027", "14-MAR-2027",
             "Sun 14 March 2027", " Yesterday "],
            "2027-03-13 15:00", 24,
        ),
        (["04.03.2027", "4. 3. 2027", "2027-03-04"], "2027-03-03 15:00", 24),
        (["2027-02", "Feb 2027", "02/2027"], "2027-01-31 15:00", 28 * 24),
        (["2027"], "2026-12-31 15:00", 365 * 24),
        (["14 March 2027 3pm", "yesterday 3 pm"], "2027-03-14 06:00", 1),
        (["2027-03-14 15:30", "2027-03-14T06:30Z", "2027-03-14 08:30 UTC+2"],
         "2027-03-14 06:30", 1 / 60),
        (["9:30"], "2027-03-15 00:30", 1 / 60),
        (["7d", "1 week ago", "168 hours"], "2027-03-08 01:00", 1 / 3600),
    ],
)  # fmt: skip
def test_dates_as_people_type_them(in_tokyo, texts, start, hours):
    for text in texts:
        first, after = period(text, datetime(2027, 3, 15, 10))
        assert f"{first.astimezone(timezone.utc):%Y-%m-%d %H:%M}" == start, text
        assert (after - first).total_seconds() == pytest.approx(3600 * hours), text


@pytest.mark.parametrize(
    "text",
    ["", "soon", "3/4/2027", "14/03/27", "14 March", "2027-14-03", "2027-02-30", "5", "Monday",
     "Monday 9:00", "2027-03-14 10:00 EST", "999999w", "9" * 40, "0000", "9999"],
)  # fmt: skip
def test_dates_that_would_take_a_guess_are_refused(text):
    with pytest.raises(InputError):
        period(text)


def test_csv_cells_stay_text(log, command, tmp_path):
    texts = ["=1+1", "@x", " -2", "007", "1" * 24, "3008E2", 'a,"b"', "4711", "Ä"]
    with Store(log) as store:
        for text in texts:
            store.log([replace(verdict(name=text, epc=text), score=-2.5)], text)
        with pytest.raises(InputError, match="printable"):
            store.log([verdict()], "a\nb")
    assert command("tags", "audit", log, "--csv", "out.csv").status == 0
    assert command("tags", "audit", log, "--csv", "out.csv").refused("--force")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))[9:]
    for column in ("lot", "name", "epc"):
        assert [row[column] for row in rows] == [f"'{one}" for one in texts[:6]] + texts[6:]
    assert {row["score"] for row in rows} == {"-2.5"}


def test_memory_does_not_grow_with_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "PAGE", 50)
    with Store(tmp_path / "s.db", create=True) as store:
        store.log(verdict(reply="x" * 2000) for _ in range(2000))
        tracemalloc.start()
        counts = sum(1 for _ in store.audit()), check_audit(store)["entries"]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (counts, peak < 1e6) == ((2000, 2000), True)


@pytest.mark.parametrize("version", [1, 2])
def test_older_entries_are_chained_at_the_upgrade_and_marked(version, tmp_path, monkeypatch):
    path = Path(shutil.copy(FIXTURES / f"store-v{version}.db", tmp_path))
    with closing(sqlite3.connect(path)) as database:
        ((at, record),) = database.execute("SELECT at, record FROM audit")
    with monkeypatch.context() as patch:
        patch.setattr("os.access", lambda *_: False)
        with Store(path) as copy:
            kept = check_audit(copy)["hash"]
    with Store(path) as store:
        old, upgrade = store.audit()
        found = check_audit(store, kept)
        assert list(store.audit(AuditFilter(verdicts=[old["verdict"]]))) == [old]
    assert old.items() >= {"at": at, **json.loads(record), "chained_at_upgrade": True}.items()
    assert (upgrade["from_format"], upgrade["chained_at_upgrade"]) == (version, False)
    assert (found["intact"], found["chained_at_upgrade"], found["kept_entry"]) == (True, 1, 1)


def test_an_upgrade_keeps_every_table_and_does_not_hide_earlier_harm(tmp_path):
    def tables():
        names = "settings", "links", "tags", "placements", "replies", "calibrations", "signatures"
        with closing(sqlite3.connect(path)) as database:
            return [database.execute(f"SELECT * FROM {name}").fetchall() for name in names]

    path = Path(shutil.copy(FIXTURES / "store-v2.db", tmp_path))
    execute(path, "INSERT INTO audit VALUES (4, 'x', CAST(x'7bff0a' AS TEXT), 0)")
    before = tables()
    assert problems(path) == [(2, "missing"), (4, "edited")]
    with Store(path) as store:
        assert [one["intact"] for one in store.audit()] == [True, False, True]
    assert tables() == before


def test_a_store_of_format_3_opens_whole(tmp_path):
    with Store(shutil.copy(FIXTURES / "store-v3.db", tmp_path)) as store:
        assert [(one["placements"], one["reference"]) for one in store.listing()] == [
            (1, number == 1) for number in range(4)
        ]
        assert [(one["event"], one["lot"]) for one in store.audit()][4:11] == [
            ("enrolment", "PO-4711"), ("calibration", "C1"), ("verdict", None), ("setting", None),
            ("tag", None), ("removal", "R9"), ("verdict", "Los Ä7"),
        ]  # fmt: skip
        assert check_audit(store, FIXTURES_LAST_HASH)["kept_entry"] == 11
        assert check_audit(store)["intact"]
