# SPDX-License-Identifier: GPL-3.0-or-later
"""The tag study on one's own folder, and with one's own methods."""

import json
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from conftest import RFPRINT
from rfprint import InputError
from rfprint.recording import Opener
from rfprint.study.tags import OwnMethod, evaluate
from rfprint.study.tags.data import Challenge, Observation
from rfprint.study.tags.folder import read_folder
from rfprint.study.tags.forest import TREES, forest_votes
from rfprint.study.tags.verification import judge
from rfprint.workers import Workers
from test_docs import examples


@pytest.fixture(scope="module")
def afternoon(tmp_path_factory):
    """As the manual makes it."""
    home, words = tmp_path_factory.mktemp("study"), examples("study.md", "sh")[0].split("\n")[0]
    subprocess.run([*RFPRINT, *words.split()[1:]], cwd=home, check=True, capture_output=True)
    return home / "afternoon"


def part_of(afternoon, folder, pattern):
    folder.mkdir(exist_ok=True)
    for path in afternoon.rglob(f"type1-tag0{pattern}.sigmf-*"):
        shutil.copy(path, folder)
    return folder


def of_type(findings, type):
    return [record for record in findings.records if record["type"] == type]


def test_the_manuals_example(afternoon, monkeypatch, capsys):
    monkeypatch.chdir(afternoon.parent)
    (script,), names = examples("study.md", "python"), {}
    exec(script.replace('report="mine.html"', 'report="mine.html", jobs=2'), names)
    findings = names["findings"]
    assert capsys.readouterr().out.count("CrossVal II | ") == 4
    first = next(record for record in findings.records if record["type"] != "note")
    assert (first["type"], first["tags"], first["placements"]) == ("traits_together", 6, 24)
    traits = {record["trait"]: record for record in of_type(findings, "trait")}
    ours, own = traits["clock_ppm"], traits["clock and level[0]"]
    assert ours["between_chips_interval"][0] < 1750 < ours["between_chips_interval"][1]
    assert (ours["features"], own["features"]) == (None, "clock and level")
    assert traits["clock and level[1]"]["bits"] == 0
    assert any(line.startswith("clock and level  ") for line in findings.text)
    assert "<td>clock and level</td>" in Path("mine.html").read_text()
    assert "NaN" not in json.dumps(findings.records)
    assert {record["section"] for record in of_type(findings, "left_out")} == {
        "The verdicts on type1",
        "The gain from risk control",
        "CrossVal I",
        "With a copper sheet",
        "The search",
    }


def test_an_estimator_gets_the_built_in_folds_and_is_never_fitted_itself(afternoon):
    estimator = make_pipeline(StandardScaler(), KNeighborsClassifier(3))
    findings = evaluate(afternoon, OwnMethod("mine", estimator=estimator), jobs=1)
    rows = {(one["arm"], one["method"]): one["accuracy"] for one in of_type(findings, "accuracy")}
    mine, same, other = (
        [accuracy for (_, method), accuracy in rows.items() if method == name]
        for name in ("mine", "104 features, kNN", "7 features, kNN")
    )
    assert mine == same != other
    assert not hasattr(estimator[0], "mean_")


def test_a_changed_function_gives_changed_results(afternoon, tmp_path):
    folder, scale = part_of(afternoon, tmp_path / "few", "[123]-[123]"), [1]
    method, spreads = OwnMethod("mine", lambda read: scale[0] * read["snr_db"]), []
    for scale[0] in (1, 10):
        spreads.append(of_type(evaluate(folder, method, jobs=1), "trait")[-1]["between_visits"])
    assert spreads[1] == pytest.approx(10 * spreads[0])


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (lambda read: [1, np.nan], r"'mine', for a reply in .*tag01-1.* nan at index 1"),
        (lambda read: np.ones((2, 3)), r"shape \(2, 3\)"),
        (lambda read: [], r"shape \(0,\)"),
        (lambda read: read["iq"][:4], "complex"),
        (lambda read: {"a": 1}, "flat sequence of numbers, not {'a': 1}"),
        (lambda read: None, "not None"),
        (lambda read: read["no such key"], "'mine' failed on a reply in .* KeyError"),
        (lambda read: [0] * (1 + read["start_offset"] % 7), "numbers for one reply and"),
        (lambda read: [0] * (1 + int(read["epc"], 16) % 999), "numbers for one reply and"),
    ],
)
def test_bad_features_are_named(afternoon, tmp_path, features, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(
            part_of(afternoon, tmp_path / "few", "[12]-1"), OwnMethod("mine", features), jobs=1
        )


def test_bad_methods_are_named(afternoon):
    lock, rows = threading.Lock(), np.arange(8.0)[:, None]
    for cause, call in {
        "features, an estimator or both": lambda: OwnMethod("mine"),
        "estimator=": lambda: OwnMethod("mine", SVC()),
        "cannot be cloned": lambda: OwnMethod("mine", estimator=SVC),
        "must be OwnMethod": lambda: evaluate(afternoon, [len]),
        "another name": lambda: evaluate(afternoon, OwnMethod("7 features, SVM", len)),
        "give jobs=1": lambda: evaluate(afternoon, OwnMethod("mine", lambda _: lock), jobs=2),
        "one of the training labels": lambda: OwnMethod("mine", len, LinearRegression()).answers(
            rows, np.arange(8) % 2, rows
        ),
    }.items():
        with pytest.raises(InputError, match=cause):
            call()


def test_every_kind_of_estimator_scores_the_claimed_tag():
    def seen(number):
        return Observation(
            None, np.zeros((2, 1)), {name: np.full((2, 1), number) for name in "abc"}
        )

    own = [OwnMethod(*one) for one in zip("abc", [len] * 3, [None, SVC(), NearestCentroid()])]
    tags = {str(number): [seen(number)] * 3 for number in range(5)}
    challenge = Challenge(tags, [("1", seen(1)), ("4", seen(4))], [("1", seen(4)), ("4", seen(0))])
    genuine, clones = (judged := judge(challenge, 0.01, own)).apart(judged.own_scores)
    assert (genuine.min(axis=0) > clones.max(axis=0)).tolist() == [True] * 3


@pytest.mark.parametrize("classes", [2, 5])
def test_the_forest_is_scikit_learns(classes):
    rows, new = np.random.default_rng(classes).normal(size=(2, 15, 28))
    labels = np.array(list("edcba"))[np.arange(15) % classes]
    theirs = RandomForestClassifier(TREES, random_state=0).fit(rows, labels).predict_proba(new)
    np.testing.assert_allclose(forest_votes(rows, labels, new), theirs)


def test_too_small_a_set_says_what_each_section_needs(afternoon, tmp_path):
    with pytest.raises(InputError) as refusal:
        evaluate(part_of(afternoon, tmp_path / "few", "[12]-1"), jobs=1)
    lines = str(refusal.value).splitlines()
    assert "it has 2 tags in 2 usable placements" in lines[1]
    assert [" It needs " in line for line in lines] == [False] + [True] * 5


def test_recordings_that_are_no_new_placement_are_not_counted(afternoon, tmp_path):
    folder = part_of(afternoon, tmp_path / "few", "[123]-[12]")
    meta = (folder / "type1-tag01-1.sigmf-meta").read_text()
    samples = (folder / "type1-tag01-1.sigmf-data").read_bytes()
    for name, placement, data in [
        ("x-twice", "1", samples),
        ("x-untouched", "8", samples[len(samples) // 2 :]),
        ("x-silent", "9", bytes(len(samples))),
    ]:
        header = json.loads(meta)
        header["global"]["rfprint:placement"] = placement
        (folder / f"{name}.sigmf-meta").write_text(json.dumps(header))
        (folder / f"{name}.sigmf-data").write_bytes(data)
    with Workers(1) as workers:
        studied = read_folder(workers, folder, Opener())
    assert len([one for one in studied.placed if not one.observed.fault]) == 6
    assert len(studied.main.visits) == 7
    for name, note in zip(["x-twice", "x-untouched", "x-silent"], studied.notes, strict=True):
        assert name in note
