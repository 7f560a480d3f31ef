# SPDX-License-Identifier: GPL-3.0-or-later
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import rfprint as package
from rfprint.blocks.messages import pdu, unpack
from rfprint.locate import METHODS, LocationModel, Patterns, read_patterns, train
from rfprint.sim.carpark import RECEIVERS, Site
from rfprint.study.locate import Settings, evaluate
from rfprint.workers import Workers
from synth import EPC, Air


@pytest.fixture(scope="module")
def surveys():
    site = Site(3)
    return site.survey(), site.survey(40)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_locates_and_survives_its_file(surveys, method, tmp_path):
    known, later = surveys
    model = train(known, method, receivers=RECEIVERS)
    model.save(tmp_path / "model")
    fix = LocationModel.load(tmp_path / "model").predict(later)
    assert np.mean(fix.label == later.location) > (0.25 if method == "lateration" else 0.88)
    np.testing.assert_array_equal(fix.confidence, model.predict(later).confidence)


def test_the_confidence_is_the_share_that_is_right(surveys):
    known, later = (one.with_columns([0, 1], ["r1", "r2"]) for one in surveys)
    fix = train(known).predict(later)
    right = fix.location == later.location
    assert right.mean() < 0.9
    for half in (fix.confidence < np.median(fix.confidence), fix.confidence >= 0):
        assert fix.confidence[half].mean() == pytest.approx(right[half].mean(), abs=0.07)


def test_not_being_heard_is_information():
    random, places = np.random.default_rng(0), np.repeat(["open", "behind"], 200)
    rss = random.normal(-60, 3, (400, 2))
    rss[200:, 1] = np.where(random.random(200) < 0.9, np.nan, rss[200:, 1])
    asked = Patterns(["a", "b"], [[-60, -200], [-60, -60], [np.nan, np.nan]])
    fix = train(Patterns(["a", "b"], rss, places)).predict(asked)
    assert (fix.location.tolist(), fix.confidence[2]) == (["behind", "open", None], 0)


def test_phase_tells_places_of_equal_strength_apart():
    random, places = np.random.default_rng(0), np.tile(["near", "far"], 200)
    channel = random.integers(50, size=(400, 1)).astype(float)
    phase = channel * np.tile([0.05, 0.08], 200)[:, None] + np.pi * random.integers(
        2, size=(400, 1)
    )
    log = Patterns(["1"], random.normal(-60, 1, (400, 1)), places, channel, phase)
    model, later = train(log[:300]), log[300:]
    assert np.mean(model.predict(later).location == later.location) > 0.9
    plain = model.predict(replace(later, channel=None, phase=None))
    assert plain.confidence.max() < 0.75


def test_pooling_keeps_tags_apart(surveys):
    known, later = surveys
    model, later = train(known), replace(later, tag=later.location)
    mixed = later[np.random.default_rng(0).permutation(len(later))]
    single, pooled = (np.mean(model.predict(mixed, n).location != mixed.location) for n in (1, 5))
    assert pooled <= single / 2 > 0


def test_the_order_of_the_columns_does_not_matter(surveys):
    model, later = train(surveys[0]), surveys[1]
    turned = later.with_columns(range(6, -1, -1), [name.upper() for name in later.receivers[::-1]])
    np.testing.assert_array_equal(model.predict(turned).confidence, model.predict(later).confidence)


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_row_unlike_every_place_has_no_location(surveys, method):
    known, later = surveys
    model = train(known[known.location != "B1"], method)
    refused = np.equal(model.predict(later).location, None)
    assert refused[later.location != "B1"].mean() <= 0.03
    assert refused[later.location == "B1"].mean() > 0.65
    noise = Patterns(model.receivers, np.random.default_rng(0).uniform(-80, -45, (200, 7)))
    records = [one for one in model.records(noise) if one["location"] is None]
    assert len(records) > 190
    assert all(
        "unlike" in one["reason"] and one["label"] and not one["confidence"] for one in records
    )


def test_the_false_accept_rate_holds_over_untrained_places():
    passed = []
    for seed in range(12):
        survey = Site(seed).survey()
        is_left_out = survey.location == survey.location[5 * (seed % 8)]
        model = train(survey[~is_left_out], "nearest")
        fixes = (model.accepting(rate).predict(survey[is_left_out]) for rate in (None, 0.1, 0.01))
        passed.append([np.not_equal(fix.location, None).mean() for fix in fixes])
    usual, loose, strict = np.mean(passed, axis=0)
    assert usual > 0.1 >= loose > 0.01 >= strict


def test_a_silent_receiver_is_reported_and_done_without(surveys):
    model, later = train(surveys[0]), surveys[1]
    assert not model.predict(later).silent.any()
    rss = later.rss.copy()
    rss[800:, 4] = np.nan
    fix = model.predict(replace(later, rss=rss))
    assert fix.silent.sum(axis=0).tolist() == [0, 0, 0, 0, 800, 0, 0]
    assert np.mean(fix.location[800:] == later.location[800:]) > 0.88
    assert list(model.records(replace(later, rss=rss)))[-1]["silent"] == ["r5"]


def test_training_takes_memory_in_step_with_the_locations():
    def peak(count):
        random, labels = np.random.default_rng(0), np.repeat(np.arange(count), 10)
        rss = random.normal(-60, 9, (count, 4))[labels] + random.normal(0, 1, (len(labels), 4))
        tracemalloc.start()
        model = train(Patterns(list("abcd"), rss, labels))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert model.validated > 0.8
        return size

    assert peak(2000) < 4.5 * peak(500)


def test_the_commands(rfprint, tmp_path):
    rfprint("locate", "demo", "--survey", "survey.csv")
    assert rfprint("locate", "train", "m", "survey.csv", "--json").lines[0]["locations"] == 8
    lines = rfprint("locate", "predict", "m", "survey.csv", "--json").lines
    assert len(lines) == 800
    assert np.mean([line.get("error") == 0 for line in lines]) > 0.9
    assert rfprint("locate", "train", "survey.csv", "survey.csv").refused("not a locate model")
    strict = rfprint("locate", "predict", "m", "survey.csv", "--json", "--false-accept=1%").lines
    assert "--false-accept" in next(one["reason"] for one in strict if not one["location"])
    (tmp_path / "deaf.csv").write_text("r1,r2,r3,r4,r5,r6,r7\n" + "-59,-78,-70,-78,,-68,-68\n" * 9)
    assert "r5 is silent in 9 rows" in rfprint("locate", "predict", "m", "deaf.csv").err
    (tmp_path / "other.csv").write_text("r1,r2\n-50,-60\n")
    assert rfprint("locate", "predict", "m", "other.csv").refused("receivers r3, r4")


def test_the_report_has_the_papers_curves(rfprint, tmp_path):
    lines = rfprint("locate", "evaluate", "--json").lines
    assert {line["type"] for line in lines} == {
        "accuracy",
        "strangers",
        "receivers",
        "training",
        "left_out",
    }
    curve = [one for one in lines if one["type"] == "receivers" and "MLP" in one["method"]]
    assert curve[0]["accuracy"] < curve[-1]["accuracy"]
    assert "From simulation" in (tmp_path / "locate.html").read_text()


def test_each_section_that_is_left_out_says_why():
    rss = np.random.default_rng(0).normal(-60, 2, (40, 2)) + 9 * (np.arange(40) // 20)[:, None]
    patterns = Patterns(["a", "b"], rss, location=np.repeat(["here", "there"], 20))
    with Workers(1) as workers:
        findings = evaluate(workers, patterns, "", False, Settings())
    needs = {one["section"]: one["needs"] for one in findings.records if one["type"] == "left_out"}
    assert (len(needs), needs["Rows from untrained places"]) == (4, "a third location")
    assert all(any(one in line for line in findings.text) for one in needs.values())


@pytest.mark.parametrize(
    ("name", "split", "baseline"),
    [
        ("uci-rooms.tsv", "folds", 0.976),
        ("zigbee-40.csv", "time", 0.938),
        ("rfid-grid", "time", 0.967),
        ("ble-cells.csv", "time", 0.41),
    ],
)
def test_real_tables(data, name, split, baseline):
    patterns = read_patterns(data / "rss" / name, labelled=True)
    with Workers() as workers:
        records = evaluate(workers, patterns, name, False, Settings(split, quick=True)).records
    rows = {row["method"]: row for row in records}
    if name == "uci-rooms.tsv":
        (left_out,) = (r for r in records if (r.get("locations"), r.get("strongest")) == (3, "any"))
        assert left_out["strangers_passed"] <= 0.35
        assert left_out["known_refused"] <= 0.03
    assert round(rows["default"]["accuracy"], 3) >= baseline
    assert 1 - rows["default"]["pooled_accuracy"] <= (1 - rows["the paper's MLP"]["accuracy"]) / 2


def test_gen2_reads_feed_it(rfprint, run_flowgraph, tmp_path):
    def record(place, seed):
        """One recording for each of three antennas, the nearest of which hears the tag best."""
        names = [f"{place}-{seed}-{antenna}.cf32" for antenna in range(3)]
        for antenna, name in enumerate(names):
            air = Air(seed=seed)
            for _ in range(12):
                air.round(channel=0.04 if antenna == place else 0.02)
            air.rng = np.random.default_rng([seed, antenna])
            air.render(20).tofile(tmp_path / name)
        return names

    for place in range(3):
        log = rfprint("locate", "reads", *record(place, 0), "--rate=2M", f"--location=P{place}")
        (tmp_path / f"{place}.jsonl").write_text(log.out)
    assert rfprint("locate", "train", "places.model", "0.jsonl", "1.jsonl", "2.jsonl").status == 0
    names = record(1, 1)
    (tmp_path / "now.jsonl").write_text(rfprint("locate", "reads", *names, "--rate=2M").out)
    lines = rfprint("locate", "predict", "places.model", "now.jsonl", "--json").lines
    assert [(line["tag"], line["location"]) for line in lines] == [(EPC, "P1")] * 12
    fixes = run_flowgraph("locate_tags", *(f"--antenna{k}={n}" for k, n in enumerate(names, 1)))
    assert [(fix["tag"], fix["location"]) for fix in fixes] == [(EPC, "P1")] * 3


@pytest.fixture
def locator(tmp_path):
    """Gives a function that tells it of reads, and the locations that it has sent."""
    (tmp_path / "t.csv").write_text("location,1,2\n" + "both,-40,-40\nfirst,-40,\n" * 9)
    train(read_patterns(tmp_path / "t.csv", True)).save(tmp_path / "m")
    block, sent = package.rss_locator(str(tmp_path / "m"), 2).block, []
    block.send = lambda _, fix: sent.append(json.loads(unpack(fix)["baseband"].tobytes()))

    def hear(receiver, times_s):
        for time_s in times_s:
            read = pdu({"type": "epc", "epc": EPC, "rssi_db": -40.0, "time_s": float(time_s)})
            getattr(block, f"_on_port_in{receiver}")(read)
        assert not block.dropped
        return [fix["location"] for fix in sent]

    return hear


def test_the_block_refuses_and_reports_silence(tmp_path, surveys, caplog):
    train(surveys[0]).save(tmp_path / "m")
    block, sent = package.rss_locator(str(tmp_path / "m"), 7, window=2).block, []
    block.send = lambda _, fix: sent.append(json.loads(unpack(fix)["baseband"].tobytes()))
    usual = np.nanmedian(surveys[0][surveys[0].location == "A2"].rss, axis=0)
    for step, levels in enumerate([[-40] * 7] * 2 + [usual] * 10):
        for k, level in enumerate(levels):
            if level == level and (k != 4 or step < 4):
                read = {"type": "epc", "epc": EPC, "rssi_db": float(level), "time_s": step / 10}
                getattr(block, f"_on_port_in{k}")(pdu(read))
    block.end_of_stream()
    assert (sent[0]["location"], "unlike" in sent[0]["reason"]) == (None, True)
    assert (sent[1]["location"], sent[1].get("silent")) == ("A2", None)
    assert (sent[-1]["location"], sent[-1]["silent"]) == ("A2", ["r5"])
    assert caplog.text.count("r5 has gone silent") == 1


def test_a_receiver_that_is_far_behind_is_waited_for(locator, monkeypatch):
    monkeypatch.setattr("rfprint.blocks.locate.SILENCE_S", 1e9)
    assert locator(0, np.arange(2000) / 100) == []
    assert locator(1, np.arange(2000) / 100) == ["both"] * 400


def test_a_silent_receiver_is_not_waited_for(locator, monkeypatch):
    monkeypatch.setattr("rfprint.blocks.locate.SILENCE_S", 0)
    assert locator(0, np.arange(10) / 100) == ["first"] * 2


def test_reads_from_before_a_tag_left_are_not_pooled_with_later_ones(locator, monkeypatch):
    monkeypatch.setattr("rfprint.blocks.locate.SILENCE_S", 1e9)
    later = 60 + np.arange(5) / 100
    locator(0, [0, 0.01, 0.02, 0.03, *later])
    assert locator(1, later) == ["first", "both"]
