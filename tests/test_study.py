# SPDX-License-Identifier: GPL-3.0-or-later
import shutil

import numpy as np
import pytest

from rfprint.learning import FOLDS
from rfprint.report.statistics import Rate, det_curve, rejected_at
from rfprint.study.tags import simulated
from rfprint.study.tags.data import Sample, Survey
from rfprint.study.tags.folder import _challenges
from rfprint.study.tags.moves import OURS
from rfprint.study.tags.protocols import across_types, learn, within_types
from rfprint.study.tags.selection import SELECTORS
from rfprint.tags.store import Store


def test_intervals_and_det_curves():
    assert Rate.of([False] * 29).interval == pytest.approx((0, 0.1194), abs=1e-4)
    genuine, impostor = np.array([3, 2, 0.5, -np.inf]), np.array([1, 0, -1, -2.0])
    accepts, rejects = det_curve(genuine, impostor)
    assert (accepts[-1], rejects[-1]) == (1, 0.25)
    assert [rejected_at(genuine, impostor, rate).value for rate in (0, 0.25)] == [0.5, 0.25]


@pytest.mark.parametrize("name", SELECTORS)
def test_each_selector_finds_the_features_that_matter(name):
    rng, labels = np.random.default_rng(0), np.arange(80) % 2
    features = rng.standard_normal((80, 12))
    features[:, [2, 5, 7]] += 4 * labels[:, None]
    weights = SELECTORS[name]((features - features.mean(axis=0)) / features.std(axis=0), labels)
    assert set(np.argsort(-weights)[:3]) == {2, 5, 7}


@pytest.fixture(scope="module")
def survey():
    visits = [visit for type in (0, 1) for visit in simulated._visits(0, 1, type, 8, 6, 0, None)]
    return Survey(simulated.DISTANCES_M, visits)


def test_folds_part_visits_and_across_types_whole_tags(survey):
    for protocol in (across_types(survey), within_types(survey)):
        splits = [split for fold in range(FOLDS) for split in protocol.splits(fold)]
        assert len(splits) >= 5
        for train, test in splits:
            assert not train.keys() & test.keys()
            shared = {survey.visits[n].tag for n in train} & {survey.visits[n].tag for n in test}
            assert len(shared) <= (protocol.name == "CrossVal II")


def test_nothing_is_learned_from_the_held_out_fold(survey):
    protocol = across_types(survey)
    other = survey.visits[-1]
    spoilt = [
        other if protocol.folds.get(n) == 0 else visit for n, visit in enumerate(survey.visits)
    ]
    changed = type(protocol)(
        protocol.name, Survey(survey.distances_m, spoilt), protocol.folds, protocol.tasks
    )
    (map_a, threshold_a), (map_b, threshold_b) = learn(protocol, OURS, 0), learn(changed, OURS, 0)
    assert threshold_a == threshold_b
    np.testing.assert_array_equal(map_a.mean_db, map_b.mean_db)
    assert not np.array_equal(
        learn(protocol, OURS, 1)[0].mean_db, learn(changed, OURS, 1)[0].mean_db
    )


def test_the_simulated_study_reports_every_part_and_stores_its_plan(rfprint, tmp_path):
    done = rfprint("evaluate", "--types", "2", "--tags", "6", "--store", "s.db", "--json")
    assert {line["type"] for line in done.lines} == {
        "traits_together",
        "trait",
        "verification",
        "accuracy",
        "copper",
        "search",
        "plan",
    }
    assert all(line["simulated"] for line in done.lines)
    assert sum(line["type"] == "accuracy" for line in done.lines) == 2 * 3 * (9 + 15 + 1)
    clocks = [line for line in done.lines if line.get("trait") == "clock_ppm"]
    assert [(one["product"], one["placements"], one["differs"]) for one in clocks] == [
        (f"type {number}", 54, True) for number in (1, 2)
    ]
    assert [one["between_visits"] for one in clocks] == pytest.approx([525, 525], rel=0.3)
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") >= 9
    assert page.count(" src=") == page.count(' src="data:')
    with Store(tmp_path / "s.db") as store:
        assert [one["power_db"] for one in store.setting("search")["maps"]] == [0, -4, 4]


def test_a_folder_labelled_by_its_folders_and_names_stay_text(rfprint, tmp_path):
    for line in rfprint(
        "simulate", "made", "--types", "2", "--tags", "5", "--seconds", "0.06", "--json"
    ).lines:
        folder = tmp_path / "<b>mine" / f"$<i>{line['product']}$" / line["tag"]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(
            (tmp_path / line["recording"]).with_suffix(".sigmf-data"),
            folder / f"{line['placement']}.cf32",
        )
    by_folders, by_labels = (
        rfprint("evaluate", "<b>mine", "--rate", "2e6", "--json"),
        rfprint("evaluate", "made", "--report", "b.html", "--json"),
    )
    assert (
        {line["type"] for line in by_folders.lines}
        == {line["type"] for line in by_labels.lines}
        == {"traits_together", "trait", "verification", "accuracy", "note", "left_out"}
    )
    assert "&lt;b&gt;mine" in (tmp_path / "report.html").read_text()
    assert rfprint("evaluate", "made/enroll/none").refused("not a folder")


def _tones(rng, count):
    labels = np.arange(count) % 2
    waves = [
        np.sin(np.arange(1280) * (0.3 + 0.3 * label) + rng.uniform(0, 7))
        + rng.standard_normal(1280)
        for label in labels
    ]
    return [Sample(0, 0, np.empty(0), wave) for wave in waves], labels


def test_vgg16_learns():
    torch = pytest.importorskip("torch")
    from rfprint.study.tags import vgg

    assert (
        sum(
            isinstance(layer, torch.nn.Conv2d) for layer in vgg.convolutions(1, vgg.NARROWING, True)
        )
        == 13
    )
    rng = np.random.default_rng(0)
    (train, labels), (test, truths) = _tones(rng, 32), _tones(rng, 20)
    assert np.mean(vgg.vgg_method(train, labels, test)[vgg.NAME] == truths) >= 0.9


def test_vgg16_takes_weights_in_torchvisions_layout(tmp_path):
    torch, files = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    from rfprint.study.tags import vgg

    torch.manual_seed(0)
    weights, inputs = {}, 3
    for index, outputs in zip(
        (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28),
        (64, 64, 128, 128, 256, 256, 256, *[512] * 6),
    ):
        weights[f"features.{index}.weight"] = (
            torch.randn(outputs, inputs, 3, 3) * (2 / 9 / inputs) ** 0.5
        )
        weights[f"features.{index}.bias"], inputs = torch.zeros(outputs), outputs
    files.save_file(weights, tmp_path / "w.safetensors")
    rng = np.random.default_rng(0)
    (train, labels), (test, truths) = _tones(rng, 16), _tones(rng, 10)
    assert (
        np.mean(vgg.vgg_method(train, labels, test, tmp_path / "w.safetensors")[vgg.NAME] == truths)
        >= 0.9
    )


@pytest.mark.parametrize("tags, enrolled", [(7, []), (8, [5]), (9, [6]), (10, [5, 5])])
def test_verdicts_are_studied_as_soon_as_three_tags_can_be_spared(tags, enrolled):
    found = _challenges({str(tag): [(tag, visit) for visit in range(4)] for tag in range(tags)})
    assert [len(one.enrolment) for one in found] == enrolled
    assert all(str(stranger[0]) not in one.enrolment for one in found for _, stranger in one.clones)
