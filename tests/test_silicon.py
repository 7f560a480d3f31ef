# SPDX-License-Identifier: GPL-3.0-or-later
"""The silicon check, and one-touch enrolment."""

import json
from contextlib import closing

import numpy as np
import pytest

import rfprint as package
from helpers import of_type, reads, trace, well_placed
from loops import Loop, some_tags
from rfprint import InputError
from rfprint.recording.sigmf import SigmfWriter
from rfprint.sim.bench import Bench
from rfprint.sim.rig import Rig
from rfprint.sim.visits import observe, observe_probed
from rfprint.station.flowgraph import Station
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import Evidence
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier
from rfprint.tags.verifier.profile import Profile, read_profiles


def probed(bench, chip):
    well_placed(bench, chip)
    return observe_probed(bench)


def touch(bench, store, chips, **options):
    return enrol(store, (("bench", probed(bench, chip)) for chip in chips), **options)


@pytest.fixture
def bench():
    return Bench(0, visit=7)


@pytest.fixture
def reel(bench, tmp_path):
    with Store(tmp_path / "reel.db", create=True) as store:
        touch(bench, store, map(bench.stock, range(5)))
        yield store


def judged(bench, store, chip, **options):
    (verdict,) = Verifier(store, **options).judge(probed(bench, chip))
    return verdict.verdict, verdict.details["code"], list(verdict.details["checks"].values())


def test_one_touch_is_enough_once_five_of_the_model_are_in(bench, tmp_path):
    with Store(tmp_path / "s.db", create=True) as store:
        first = touch(bench, store, map(bench.stock, range(4)))
        assert [(one["enough"], "once 5" in one["status"]) for one in first] == [(False, True)] * 4
        assert judged(bench, store, bench.stock(0))[::2] == (
            "inconclusive",
            ["pass", "not made", "not made"],
        )
        empty = store.path.stat().st_size
        assert all(one["enough"] for one in touch(bench, store, map(bench.stock, range(4, 12))))
        assert store.path.stat().st_size - empty < 8 * 20_000
        for station, temperature_c in enumerate((10, 18, 27, 35), 1):
            bench.set_station(Rig.numbered(station), temperature_c)
            assert judged(bench, store, bench.stock(station)) == (
                "genuine",
                "tid-and-silicon",
                ["pass", "pass", "not made"],
            )


def test_each_kind_of_clone_is_caught(bench, reel):
    chip, clone = bench.stock(1), bench.factory.clone
    assert judged(bench, reel, clone(chip))[:2] == ("counterfeit", "other-tid")
    for forgery in (
        clone(chip, "replay"),
        *(clone(chip, "rewritable", type) for type in (2, 3, 4, 6)),
    ):
        assert judged(bench, reel, forgery) == (
            "counterfeit",
            "other-silicon",
            ["pass", "fail", "not made"],
        )
    for type in (1, 7):  # a quarter step in its rounding; another oscillator
        assert judged(bench, reel, clone(chip, "rewritable", type))[0] != "genuine"


def test_a_tid_alone_passes_nothing(bench, reel):
    well_placed(bench, bench.stock(1))
    (verdict,) = Verifier(reel).judge(observe(bench, tid_words=6))
    assert (verdict.verdict, verdict.details["checks"]["tid"]) == ("inconclusive", "pass")


@pytest.mark.parametrize("seed", range(3))
def test_a_tag_that_fades_or_leaves_is_not_accused(bench, reel, seed):
    well_placed(bench, bench.stock(seed))
    heard = reads(bench.record(0.3, tid_words=6, probe=True, seed=seed + 1), all=True)
    rng = np.random.default_rng(seed)
    for share in (0.05, 0.3, 0.7):
        lost = {"type": "failure", "reason": "no reply"}
        spoiled = [
            read | lost
            if "probed" in read and "asked" not in read and rng.random() < share
            else read
            for read in heard
        ]
        assert Verifier(reel).judge(Evidence(spoiled))[0].verdict != "counterfeit"


def test_a_model_without_steps_has_no_signature(bench, tmp_path):
    stepless = [bench.stock(number, 11) for number in range(5)]
    with Store(tmp_path / "s.db", create=True) as store:
        assert "no steady silicon" in touch(bench, store, stepless)[-1]["status"]
        assert judged(bench, store, stepless[0])[::2] == (
            "inconclusive",
            ["pass", "not made", "not made"],
        )


def test_a_genuine_tag_of_another_revision_is_not_accused(bench, reel):
    touch(bench, reel, map(bench.stock, range(5, 12)))
    revised = bench.factory.clone(bench.stock(20), "rewritable", 3)
    assert "unlike its model" in touch(bench, reel, [revised])[0]["status"]
    assert judged(bench, reel, revised)[0] == "inconclusive"
    assert judged(bench, reel, bench.stock(2))[0] == "genuine"


def test_a_wrong_first_placement_can_be_replaced(bench, reel):
    true = bench.stock(9)
    touch(bench, reel, [bench.factory.clone(true)])
    with pytest.raises(InputError, match="--replace"):
        touch(bench, reel, [true])
    touch(bench, reel, [true], replaces=True)
    assert judged(bench, reel, true)[0] == "genuine"


def record(bench, chip, stem, **labels):
    well_placed(bench, chip)
    writer = SigmfWriter(str(stem), 2e6, "", **labels)
    writer.write(bench.record(0.3, tid_words=6, probe=True, seed=chip.serial))
    writer.close()
    return writer.meta_path


def test_a_profile_travels_to_a_site_with_no_tags(bench, reel, rfprint, tmp_path):
    assert rfprint("profiles", "export", reel.path, "p.json").status == 0
    assert bench.stock(0).tid[12:] not in (tmp_path / "p.json").read_text()
    assert rfprint("profiles", "export", reel.path, "p.json").refused("exists")
    assert rfprint("profiles", "import", "site.db", "p.json", "--json").lines[0]["tags"] == 5
    stranger = bench.stock(30)
    chips = stranger, bench.factory.clone(stranger, "rewritable", 3), bench.stock(0, 2)
    paths = [record(bench, chip, tmp_path / f"r{k}") for k, chip in enumerate(chips)]
    lines = rfprint("verify", "site.db", *paths, "--json").lines
    assert [line["verdict"] for line in lines] == ["same-model", "counterfeit", "inconclusive"]
    # Where tags are enrolled, a stranger stays one unless only its model is asked about.
    assert rfprint("verify", reel.path, paths[0], "--json").lines[0]["verdict"] == "unknown"
    assert rfprint("verify", reel.path, paths[0], "--model").status == 0


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"format": "x"},
        {"profiles": 3},
        {"traits": {"slow_mean_us": [0, -1]}},
        {"traits": {}},
        {"model": 5},
        {"measurement": 9},
    ],
)
def test_a_bad_file_of_profiles_is_refused(tmp_path, change):
    profile = Profile("E2801160", 5, {"slow_mean_us": (0.0, 0.01)}).record()
    content = {"format": "rfprint silicon profiles", "version": 1, "profiles": [profile]}
    (path := tmp_path / "p.json").write_text(json.dumps(content))
    assert len(read_profiles(path)) == 1
    (profile if change.keys() <= profile.keys() else content).update(change)
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match="no usable"):
        read_profiles(path)


def test_enroll_takes_a_recordings_labels(bench, rfprint, tmp_path):
    path = record(bench, bench.stock(0), tmp_path / "r", tag="left shoe", product="shoes")
    rfprint("enroll", "a.db", path)
    rfprint("enroll", "b.db", path, "--name", "right shoe")
    listed = [rfprint("tags", "list", store, "--json").lines[0] for store in ("a.db", "b.db")]
    assert [(one["name"], one["product"]) for one in listed] == [
        ("left shoe", "shoes"),
        ("right shoe", "shoes"),
    ]


def test_a_probe_file_is_enough_to_enrol_and_verify(bench, rfprint, tmp_path):
    rfprint("probe", "p.cf32", "--rate", "2M")
    waveform, chips = np.fromfile(tmp_path / "p.cf32", "c8"), [bench.stock(k) for k in range(5)]
    for k, chip in enumerate([*chips, chips[0], bench.factory.clone(chips[0], "rewritable", 3)]):
        well_placed(bench, chip)
        bench.air.process(waveform).tofile(tmp_path / f"{k}.cf32")
    rfprint("enroll", "s.db", *(f"{k}.cf32" for k in range(5)), "--rate", "2M")
    lines = rfprint("verify", "s.db", "5.cf32", "6.cf32", "--rate", "2M", "--json").lines
    assert [line["code"] for line in lines] == ["tid-and-silicon", "other-silicon"]


def test_the_probe_is_fresh_each_time_and_writes_nothing():
    def sent():
        return trace(Loop(some_tags(1), tid_words=6, probe=True).record(0.1))

    first, second = sent(), sent()
    links = [
        [event["link_blf_hz"] for event in one if event.get("name") == "Query"][1:16]
        for one in (first, second)
    ]
    assert np.median(np.abs(np.subtract(*links))) > 1e3
    assert set(of_type(first, "command", "name")) == {"Select", "Query", "ACK", "Req_RN", "Read"}


@pytest.mark.parametrize("transport_s", [50e-6, 5e-3])
def test_a_tray_is_enrolled_and_verified_at_once(tmp_path, transport_s):
    with closing(package.simulated_bench(0, visit=3, transport_s=transport_s)) as bench:
        chips = [bench.stock(number) for number in range(5)]

        def inspect(tray, reads=None, **verifier):
            bench.present(*tray)
            bench.move_to(0.125)
            risk = {"automatic": False, "reads": reads, "threshold_db": 15}
            reader = {"region": "shielded", "amplitude": 1.0}
            verifier["store"] = str(tmp_path / "tray.db")
            with Station(package.BenchRadio(bench), reader, risk, verifier) as running:
                results = [running.inspect(), *(running.results.get(timeout=20) for _ in tray[1:])]
            return {result["epc"]: result for result in results}

        assert all(one["enough"] for one in inspect(chips, reads=8, enroll=True).values())
        verdicts = inspect(
            [
                *chips[:2],
                bench.factory.clone(chips[2]),
                bench.factory.clone(chips[3], "rewritable", 3),
            ]
        )
        assert [verdicts[chip.epc]["code"] for chip in chips[:4]] == [
            "tid-and-silicon",
            "tid-and-silicon",
            "other-tid",
            "other-silicon",
        ]
        assert max(one["reads"] for one in verdicts.values()) < 40


def test_the_station_succeeds_on_a_chip_of_the_named_model(rfprint, probed_store):
    done = rfprint("station", probed_store, "--sim", "--model", "--count", "1", "--json")
    assert (done.status, [line["verdict"] for line in done.lines]) == (0, ["same-model"])
