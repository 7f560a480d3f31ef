# SPDX-License-Identifier: GPL-3.0-or-later
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from conftest import ROOT
from drawn_lots import LINK, clones_passed
from helpers import reads, well_placed
from rfprint import InputError
from rfprint.sim.bench import Bench
from rfprint.sim.chips import Variation
from rfprint.sim.visits import enrol_chips, observe, place_anywhere
from rfprint.study.tags.simulated import challenge
from rfprint.study.tags.verification import judge
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import Evidence, with_traits
from rfprint.tags.features import paper_features
from rfprint.tags.measurements import TRAITS
from rfprint.tags.placement import Placement, Presentation
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier
from rfprint.tags.verifier.scoring import share_within
from rfprint.tags.verifier.wording import CODES
from synth import EPC, Air, epc_reply, hex_bits


@pytest.fixture
def bench():
    return Bench(0, visit=7, population="optimistic")


def verdict(store, evidence, **options):
    (only,) = Verifier(store, **options).judge(evidence)
    return only


def test_genuine_tags_pass_and_clones_in_their_place_do_not():
    judged = judge(challenge(seed=3, tags=30, population="optimistic", tries=3, seconds=0.17), 0.01)
    rates = judged.summary(0.01)
    assert rates["clones_passed"].value <= 3 / 90
    assert rates["genuine_not_passed"].value <= 0.12
    assert rates["genuine_accused"].value == 0
    assert judged.share(False, "counterfeit").value > 0.35
    assert (
        rates["not_passed_in_hindsight"].value < rates["forest_not_passed_in_hindsight"].value / 2
    )


@pytest.mark.parametrize("false_accept", [0.01, 0.1])
@pytest.mark.parametrize(
    "tags, informative, visit_ratio", [(8, 9, 0.3), (30, 3, 0.1), (30, 1, 0.3), (30, 9, 1.0)]
)
def test_the_false_accept_rate_holds_however_little_the_traits_tell(
    tmp_path, tags, informative, visit_ratio, false_accept
):
    rng, passed = np.random.default_rng(tags + informative), []
    spread = 2000.0 * (np.arange(len(TRAITS)) < informative)

    def placed(name, chip):
        noise = 100 * rng.uniform(1, 3)
        placement = Placement(
            chip + rng.normal(0, np.hypot(visit_ratio * spread, noise)),
            np.full(len(TRAITS), noise**2),
            24,
            25.0,
        )
        return Presentation(name, LINK, placement)

    for number in range(5):
        with Store(tmp_path / f"{number}.db", create=True) as store:
            with store.transaction():
                for name in map(str, range(tags)):
                    tag, chip = store.add_tag(name, name, "p"), rng.normal(0, spread)
                    for _ in range(3):
                        store.add_placement(tag, placed(name, chip))
            verifier = Verifier(store, false_accept)
            passed += [
                verifier.judge_together([placed(str(k % tags), rng.normal(0, spread))])[0].genuine
                for k in range(150)
            ]
    assert np.mean(passed) <= false_accept + 2 * np.sqrt(false_accept / len(passed))


@pytest.mark.parametrize("seed", range(4))
def test_the_saddlepoint_follows_the_true_tail(seed):
    rng = np.random.default_rng(seed)
    weights = 10 ** rng.uniform(-1, 2, 1 + 2 * seed)
    sums = rng.standard_normal((200_000, len(weights))) ** 2 @ weights
    for share in (0.002, 0.05, 0.5, 0.9):
        assert 0.85 < share_within(weights, np.quantile(sums, share)) / share < 1.3
    assert share_within(weights, weights.sum()) == pytest.approx(
        np.mean(sums < weights.sum()), abs=0.03
    )
    assert (share_within(weights, 0), share_within(weights, 1e9)) == pytest.approx((0, 1), abs=1e-9)


def test_chips_that_differ_only_as_measured_are_seldom_passed_and_never_accused():
    judged = judge(challenge(seed=3, tags=12, tries=3, seconds=0.1), 0.01)
    assert judged.share(True, "inconclusive").value > 0.7
    assert "counterfeit" not in judged.verdict


def test_a_tag_that_is_not_enrolled_is_unknown(store, bench):
    well_placed(bench, bench.stock(99))
    assert verdict(store, observe(bench)).verdict == "unknown"


@pytest.mark.parametrize(
    "reader, seconds, help",
    [
        ({}, 0.02, "record for longer"),
        ({"miller": 2}, 0.17, "use those settings"),
        ({"blf_hz": 50e3}, 0.17, "use those settings"),
    ],
)
def test_thin_evidence_is_inconclusive_and_says_what_would_help(
    store, bench, reader, seconds, help
):
    well_placed(bench, bench.stock(0))
    found = verdict(store, observe(bench, seconds, **reader))
    assert found.verdict == "inconclusive"
    assert help in found.reason


def test_noisy_reads_are_inconclusive(store, bench):
    air = Air()
    for _ in range(20):
        air.round(bench.stock(0).epc)
    found = verdict(store, Evidence(reads(air.render(8))))
    assert (found.verdict, "too noisy" in found.reason) == ("inconclusive", True)


def test_no_tag_is_never_a_pass(store, bench):
    found = verdict(store, observe(bench))
    assert (found.verdict, found.details["epc"]) == ("inconclusive", None)
    assert "no reply" in found.reason


@pytest.mark.parametrize(
    "tags, placements, help", [(1, 3, "enrol more"), (8, 1, "more placements")]
)
def test_too_little_enrolment_is_inconclusive(tmp_path, bench, tags, placements, help):
    with Store(tmp_path / "s.db", create=True) as store:
        assert not any(
            record["enough"]
            for record in enrol_chips(bench, store, map(bench.stock, range(tags)), placements)
        )
        well_placed(bench, bench.stock(0))
        found = verdict(store, observe(bench))
    assert (found.verdict, help in found.reason) == ("inconclusive", True)


def test_a_store_too_small_to_pass_a_tag_still_refuses_another_model(tmp_path, bench):
    with Store(tmp_path / "s.db", create=True) as store:
        enrol_chips(bench, store, map(bench.stock, range(4)))
        found = []
        for chip in (bench.stock(0), bench.factory.chip(4, bench.stock(0).epc)):
            well_placed(bench, chip)
            found.append(verdict(store, observe(bench)).verdict)
    assert found == ["inconclusive", "counterfeit"]


def test_a_clone_beside_the_genuine_tag_is_never_a_pass(store, bench):
    verifier, both_heard = Verifier(store), 0
    for number in range(20):
        well_placed(bench, chip := bench.stock(number), bench.factory.clone(chip))
        evidence = observe(bench, 0.4)
        if evidence.failures["collision"]:
            both_heard += 1
            assert not verifier.judge(evidence)[0].genuine
    assert both_heard >= 12


def test_a_tag_that_always_collides_is_noticed():
    air = Air()
    for _ in range(10):
        air.command(air.link.query())
        air.reply(hex_bits("1234"), channel=0.02)
        air.reply(hex_bits("F0A5"), clock=0.01, channel=0.01j)
        air.command("01" + hex_bits("1234"))
        air.reply(epc_reply(EPC), channel=0.02)
    evidence = Evidence(reads(air.render(25)))
    assert evidence.is_crowded(evidence.sightings()[0])


def test_a_placement_that_contradicts_its_tag_is_refused(store, store_path, bench):
    refused, before = 0, store_path.read_bytes()
    for number in range(10):
        well_placed(bench, bench.factory.clone(bench.stock(number)))
        try:
            enrol(store, [("clone", observe(bench))])
        except InputError as error:
            refused += "contradicts" in str(error)
            assert store_path.read_bytes() == before
        before = store_path.read_bytes()
    assert refused >= 7


def test_the_product_line(tmp_path, bench):
    with Store(tmp_path / "s.db", create=True) as store:
        enrol_chips(bench, store, map(bench.stock, range(20)), 2, product="wine")
        verifier, found = Verifier(store, product="wine"), []
        for type in [0] * 10 + [*range(1, 31)]:
            well_placed(bench, bench.factory.chip(type))
            found += verifier.judge(observe(bench))
    assert not any(one.genuine for one in found)
    assert sum(one.verdict == "same-model" and one.passed for one in found[:10]) >= 8
    assert sum(one.passed for one in found[10:]) <= 1


def test_control_one_tag_under_two_names_is_told_apart_by_chance(tmp_path, bench):
    """Each name has its own three spots, which are all there is to learn. A forest learns them."""
    chip = bench.stock(0)
    spots = [(well_placed(bench, chip), bench.distance_m) for _ in range(6)]

    def placed(number):
        bench.present(chip, setting=spots[number % 6][0])
        bench.move_to(spots[number % 6][1])
        return reads(bench.record(0.08))

    enrolled, tried = ([("AB"[k % 2], placed(k)) for k in range(count)] for count in (6, 120))
    with Store(tmp_path / "s.db", create=True) as store:
        enrol_chips(bench, store, map(bench.stock, range(1, 13)))
        for name, found in enrolled:
            enrol(store, [(name, Evidence(found))], name)
        verifier = Verifier(store)
        ours = [verifier.judge(Evidence(found))[0].details["name"] == name for name, found in tried]
    names, rows = zip(*((name, paper_features(read)) for name, found in enrolled for read in found))
    forest = RandomForestClassifier(50, random_state=0).fit(rows, names)
    assert (
        np.mean([forest.predict([paper_features(found[0])])[0] == name for name, found in tried])
        > 0.8
    )
    assert 0.35 <= np.mean(ours) <= 0.65


@pytest.mark.parametrize("leaks, fewest, most", [(False, 0, 1), (True, 4, 12)])
def test_control_a_tags_own_place_does_not_pass_its_twin(
    tmp_path, monkeypatch, leaks, fewest, most
):
    """The chips are all alike and each keeps its place, so whatever passes a twin there has
    learned the place. A trait that is made to follow the path shows that this would be caught."""

    def leaking(read):
        read = with_traits(read)
        strength_db = read["rssi_db"] - 20 * np.log10(read["carrier_level"])
        return read | {"asymmetry_ns": 1000 * strength_db, "delay_us": 20 * read["phase_rad"]}

    if leaks:
        monkeypatch.setattr("rfprint.tags.evidence.with_traits", leaking)
    bench, places = Bench(0, population=Variation(traits=frozenset())), []
    with Store(tmp_path / "s.db", create=True) as store:
        for chip in map(bench.stock, range(12)):
            places.append((chip, well_placed(bench, chip), bench.distance_m))
            for gain_db in (-1, 0, 1):  # or the three would count as one placement
                bench.set_gain(gain_db)
                enrol(store, [("bench", observe(bench))])
        verifier, passed = Verifier(store), 0
        for chip, setting, distance_m in places:
            bench.present(bench.factory.clone(chip), setting=setting)
            bench.move_to(distance_m)
            passed += verifier.judge(observe(bench))[0].genuine
    assert fewest <= passed <= most


def test_the_manual_lists_every_reason_code():
    page = (ROOT / "docs/verdicts.md").read_text()
    assert [code for code in CODES if f"`{code}`" not in page] == []


def test_a_few_tags_of_each_of_many_models_do_not_let_their_clones_in(tmp_path):
    bench = Bench(1)
    chips = [bench.stock(number, type) for type in range(6) for number in range(2)]
    with Store(tmp_path / "s.db", create=True) as store:
        enrol_chips(bench, store, chips, 2)
        verifier, passed = Verifier(store), 0
        for chip in chips * 2:
            place_anywhere(bench, bench.factory.clone(chip))
            passed += verifier.judge(observe(bench))[0].genuine
    assert passed <= 1


@pytest.mark.parametrize("lots, apart_sigmas", [(2, 8), (2, 30), (4, 10)])
def test_lots_that_differ_only_in_their_clocks_do_not_make_clones_look_rare(lots, apart_sigmas):
    assert clones_passed(lots, apart_sigmas, stores=3) <= 0.01
