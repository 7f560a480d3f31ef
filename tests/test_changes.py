# SPDX-License-Identifier: GPL-3.0-or-later
"""A changed bench may cost a genuine tag its pass, but must never accuse it. These tags come from
another generator than the bench."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import rfprint as package
from helpers import reads, well_placed
from other_tags import STEP, Trouble, as_rn16s, evidence_of, new_chip, record
from rfprint import InputError
from rfprint.sim.bench import Bench
from rfprint.sim.rig import Rig
from rfprint.sim.visits import observe
from rfprint.tags.calibrating import Calibrating
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import Evidence, with_traits
from rfprint.tags.measurements import CLOCK
from rfprint.tags.measurements.station import changes
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier

TAGS = 30
EPCS = [f"{number:024X}" for number in range(TAGS)]
CHIPS = [new_chip(np.random.default_rng([1, number])) for number in range(TAGS)]
SECOND_STATION = Trouble(filter_hz=450e3, clocks=0.004)


@pytest.fixture
def rng():
    return np.random.default_rng(2)


def visit(rng, number, trouble=None, chip=None, **options):
    chip = CHIPS[number] if chip is None else chip
    samples = record(rng, EPCS[number], chip, trouble, **options)
    return evidence_of(samples, trouble.rate if trouble else 2e6)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """A store, and one of the recordings in it."""
    path, rng = tmp_path_factory.mktemp("clean") / "s.db", np.random.default_rng(1)
    first = record(rng, EPCS[0], CHIPS[0])
    others = [visit(rng, number % TAGS) for number in range(1, 3 * TAGS)]
    with Store(path, create=True) as store:
        enrol(store, (("", evidence) for evidence in [evidence_of(first), *others]))
    return path, first


@pytest.fixture
def store(clean, tmp_path):
    with Store(shutil.copy(clean[0], tmp_path)) as opened:
        yield opened


def clones_passed(verifier, rng, trouble=None, count=12):
    """Each is tried as every tag."""
    clones = [visit(rng, 0, trouble, new_chip(rng)).presentations()[0] for _ in range(count)]
    claims = [replace(clone, epc=epc) for clone in clones for epc in EPCS]
    return np.mean([verifier.judge_together([claim])[0].genuine for claim in claims])


def test_traits_that_carry_nothing_cost_nothing(store, rng):
    verifier = Verifier(store)
    assert sum(verifier.judge(visit(rng, k % TAGS))[0].genuine for k in range(60)) >= 58
    assert clones_passed(verifier, rng, count=40) <= 0.015


def test_a_chip_that_no_station_explains_is_counterfeit(store, rng):
    (found,) = Verifier(store).judge(visit(rng, 0, chip=CHIPS[0] + [0, 800e-9, 0]))
    assert (found.verdict, found.details["checks"]["chip"]) == ("counterfeit", "fail")
    assert "asymmetry_ns" in found.reason


@pytest.mark.parametrize(
    "trouble, named",
    [
        (Trouble(filter_hz=400e3, clocks=0.01), "filter"),
        (Trouble(filter_hz=600e3, noise_after_filter=True, clocks=0.01), "filter"),
        (Trouble(clocks=0.004), "temperature"),
        (Trouble(clocks=-0.025), "temperature"),
        (Trouble(offset_hz=20e3, clocks=0.01), "offset"),
        (Trouble(bits=8, clocks=0.01), "coarser"),
        (Trouble(drop_every=4096, clocks=0.01), "loses samples"),
        (Trouble(snr_db=(9, 12), clocks=0.01), "noisy"),
        (Trouble(snr_db=(12, 15), clocks=0.01), "temperature"),
        (Trouble(rate=1e6, clocks=0.01), "sample rate"),
    ],
)
def test_a_change_accuses_no_tag_and_is_named(store, rng, trouble, named):
    """The warmth makes sure that the tags do not simply pass."""
    verifier = Verifier(store)
    found = [verifier.judge(visit(rng, number, trouble))[0] for number in range(10)]
    assert {one.verdict for one in found} == {"inconclusive"}
    assert sum(named in one.reason for one in found) >= 6


def test_a_station_of_another_name_accuses_nobody_until_it_is_calibrated(store, rng):
    clone = visit(rng, 0, chip=CHIPS[0] + [0, 800e-9, 0])
    verifier = Verifier(store, station="dock")
    assert verifier.judge(clone)[0].details["code"] == "station-changed"
    calibrate(store, rng, None, "dock")
    (found,) = verifier.judge(clone)
    assert (found.verdict, found.details["station"]) == ("counterfeit", "dock")


def test_each_flaw_of_the_benchs_radio_is_seen_and_no_other():
    bench = Bench()
    well_placed(bench, bench.stock(0))

    def state(**rig):
        bench.set_station(Rig(**rig))
        return observe(bench).presentations()[0].placement.station

    usual = state()
    assert not any(changes(usual, state(**rig)) for rig in ({}, {"noise_db": 12}, {"bits": 14}))
    for rig, named in [
        ({"filter_hz": 600e3}, "narrower"),
        ({"filter_hz": 120e3}, "softer"),
        ({"offset_hz": -8e3}, "-8 kHz"),
        ({"bits": 8}, "coarser"),
        ({"drop_every": 4096}, "loses"),
    ]:
        assert [named in change.what for change in changes(usual, state(**rig))] == [True]


def test_a_chip_on_a_step_of_its_divider_is_enrolled_and_passed(store, rng):
    chip, epc = CHIPS[0] + [0.001, 300e-9, 2e-6], "AB" * 12

    def placed(slow_share):
        return evidence_of(record(rng, epc, chip, slow_share=slow_share))

    records = enrol(store, [("", placed(share)) for share in (0.2, 0.8, 0.5)])
    assert records[-1]["placements"] == 3
    verifier = Verifier(store)
    assert [verifier.judge(placed(share))[0].verdict for share in (1e-9, 0.1, 0.5, 1)] == [
        "genuine"
    ] * 4


def test_the_benchs_chips_divide_their_oscillator():
    bench = Bench()
    well_placed(bench, chip := bench.stock(0))

    def clocks(oscillator_ppm):
        moved = replace(chip, offsets=chip.offsets | {"clock_ppm": oscillator_ppm})
        bench.present(moved, setting=bench.setting)
        return observe(bench).presentations()[0].placement

    # At 1.92 MHz, the divisor turns from 23 to 24 as the count of TRcal passes 376.
    assert clocks(-22_100).step[CLOCK] == pytest.approx(1e6 * np.log(24 / 23), rel=0.02)
    below, above = clocks(-27_000), clocks(-17_000)
    assert (below.step, above.step) == (None, None)
    assert below.mean[CLOCK] - above.mean[CLOCK] == pytest.approx(32_500, abs=2500)


def test_a_clone_cannot_hide_as_a_step(store, rng):
    parts = [reads(record(rng, EPCS[0], CHIPS[0]))]
    slower = [read | {"clock_ppm": with_traits(read)["clock_ppm"] - 1e6 * np.log(STEP)}
              for read in map(with_traits, parts[0])]  # fmt: skip
    mixed = [slower[k] if k % 3 == 0 else read for k, read in enumerate(parts[0])]
    assert Verifier(store).judge(Evidence(parts[0]))[0].genuine
    assert Verifier(store).judge(Evidence(mixed))[0].details["code"] == "divider-step"


def test_parts_of_one_recording_count_as_one_placement(tmp_path, rng):
    with Store(tmp_path / "s.db", create=True) as store:
        for number in range(8):
            whole = record(rng, EPCS[number], CHIPS[number], reads=24)
            half = len(whole) // 2
            parts = [whole[:half], whole[half:], 0.5 * whole[half // 2 :], whole]
            records = enrol(store, [("", evidence_of(part)) for part in parts])
            assert [one["placements"] for one in records] == [1] * 4
        (found,) = Verifier(store).judge(visit(rng, 0))
    assert found.details["code"] == "few-revisits"


def test_the_enrolled_recording_is_no_evidence(store, clean):
    samples, verifier = clean[1], Verifier(store)
    for copy in (samples, 0.3j * samples, samples[len(samples) // 2 :]):
        (found,) = verifier.judge(evidence_of(copy))
        assert (found.verdict, found.details["code"]) == ("inconclusive", "replay")


def test_a_genuine_recording_joined_to_a_clones_does_not_pass(store, rng):
    verifier = Verifier(store)
    for number in range(TAGS):
        # Only near clones could pass by averaging.
        clone = CHIPS[number] + rng.choice([-1, 1], 3) * [1800e-6, 110e-9, 0.7e-6]
        parts = [
            record(rng, EPCS[number], chip, Trouble(snr_db=(15, 25)), reads=count)
            for chip, count in ((CHIPS[number], 16), (clone, rng.integers(3, 12)))
        ]
        assert not verifier.judge(evidence_of(np.concatenate(parts[:: (-1) ** number])))[0].genuine


def test_short_replies_compare_with_long_ones_both_ways(store, tmp_path, rng):
    def short(number, chip=None, **options):
        samples = record(rng, EPCS[number], CHIPS[number] if chip is None else chip, reads=40)
        return Evidence(as_rn16s(samples, EPCS[number]), **options)

    verifier = Verifier(store)
    assert sum(verifier.judge(short(number))[0].genuine for number in range(10)) >= 9
    assert verifier.judge(short(0, CHIPS[0] + [0, 800e-9, 0]))[0].verdict == "counterfeit"
    with Store(tmp_path / "short.db", create=True) as other:
        enrol(other, (("", short(k % 16, keep_samples=k == 0)) for k in range(32)))
        assert other.measure_again() == 1
        assert sum(Verifier(other).judge(visit(rng, k))[0].genuine for k in range(10)) >= 8


def calibrate(store, rng, trouble, station=None, stranger=None):
    calibrating = Calibrating(store, station)
    for number in range(8):
        chip = CHIPS[number] + [0.008, 0, 0] if number == stranger else None
        calibrating.add(f"tag {number}", visit(rng, number, trouble, chip))
    return calibrating.finish()


@pytest.mark.parametrize("trouble", [SECOND_STATION, Trouble(rate=1e6, clocks=-0.01)])
def test_calibrating_maps_a_station_onto_the_store(store, rng, trouble):
    (made,) = calibrate(store, rng, trouble, "b", stranger=3)
    assert (made["tags"], made["left_out"]) == (7, ["tag 3"])
    assert made["shifts"]["clock_ppm"] == pytest.approx(1e6 * trouble.clocks, abs=500)
    there, here = Verifier(store, station="b"), Verifier(store)
    assert sum(there.judge(visit(rng, k, trouble))[0].genuine for k in range(8, TAGS)) >= 20
    assert clones_passed(there, rng, trouble) <= 0.02
    assert here.judge(visit(rng, 0))[0].genuine

    # What is enrolled there holds here.
    chip = new_chip(rng)
    placed = [("", evidence_of(record(rng, "CD" * 12, chip, trouble), trouble.rate)) for _ in "123"]
    enrol(store, placed, station="b")
    assert here.judge(evidence_of(record(rng, "CD" * 12, chip)))[0].genuine


def test_too_few_tags_calibrate_nothing(store, rng, clean):
    calibrating, before = Calibrating(store), store.revision()
    placements = [visit(rng, 1), visit(rng, 1), visit(rng, 2), evidence_of(clean[1]), Evidence()]
    used = [calibrating.add("", evidence)[0]["used"] for evidence in placements]
    assert used == [True, True, True, False, False]
    with pytest.raises(InputError, match="2 could be used"):
        calibrating.finish()
    assert store.revision() == before


def test_the_commands_calibrate_from_recordings_and_live(rfprint):
    common = ["--tags", "10", "--population", "optimistic", "--seconds", "0.12", "--clones", "0"]
    rfprint("simulate", "a", *common)
    other = ["--rig", "1", "--temperature", "45", "--visit", "1", "--placements", "1"]
    rfprint("simulate", "b", *common, *other)
    rfprint("enroll", "s.db", "a/enroll", "--station", "a")

    def passed():
        lines = rfprint("verify", "s.db", "b/genuine", "--station", "b", "--json").lines
        return Counter(line["verdict"] for line in lines)

    assert passed() == {"inconclusive": 10}
    done = rfprint("calibrate", "s.db", "b/enroll", "--station", "b", "--json")
    assert (done.status, done.lines[-1]["calibrated"]) == (0, True)
    assert passed()["genuine"] >= 4
    assert rfprint("calibrate", "s.db", "a/enroll").refused("RN16s")
    assert rfprint("calibrate", "s.db").refused("either recordings")
    bench = "--sim", "--population=optimistic", "--visit=3"
    live = rfprint("calibrate", "s.db", *bench, "--tags=3", "--station=c", "--json")
    assert (live.status, live.lines[-1]["station"], live.lines[-1]["tags"]) == (0, "c", 3)


def test_a_running_station_notices_that_all_tags_drift(store, rng):
    block, sent = package.verifier(str(store.path)), []
    block.send = lambda _, message: sent.append(message)

    def shown(number, trouble):
        block._evidence = visit(rng, number, trouble)
        block._conclude({})
        return json.loads(package.blocks.messages.unpack(sent[-1], "json")["json"].tobytes())

    assert not any("drift" in shown(number, None) for number in range(12))
    last = [shown(number, Trouble(clocks=0.004)) for number in range(12, 24)][-1]
    block.close()
    assert (last["verdict"], last["code"]) == ("inconclusive", "drift")
    assert (last["drift"]["trait"], round(last["drift"]["by"], -3)) == ("clock_ppm", 4000)


def test_a_reference_tag_takes_the_drift_out(store, rng):
    def verdicts(number, clocks, reference=CHIPS[0], chip=None):
        both = ((EPCS[0], reference), (EPCS[number], CHIPS[number] if chip is None else chip))
        samples = [record(rng, *tag, Trouble(clocks=clocks)) for tag in both]
        return Verifier(store).judge(evidence_of(np.concatenate(samples)))

    assert [one.verdict for one in verdicts(1, 0.006)] == ["inconclusive"] * 2
    store.change_tag(replace(store.tags()[0], is_reference=True))
    found = [one for k in range(1, 11) for one in verdicts(k, 0.0012 * k - 0.006)]
    assert [one.details["epc"] for one in found] == EPCS[1:11]
    assert sum(one.genuine for one in found) >= 8
    odd = np.array([0, 800e-9, 0])
    assert verdicts(1, 0.006, chip=CHIPS[1] + odd)[0].verdict == "counterfeit"
    assert verdicts(1, 0, CHIPS[0] + odd, CHIPS[1] + odd)[0].details["code"] == "reference-differs"
