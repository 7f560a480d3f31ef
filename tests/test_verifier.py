import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict

from helpers import reads, well_placed
from rfprint import InputError
from rfprint.sim.bench import Bench
from rfprint.sim.visits import enrol_chips, observe, place_anywhere
from rfprint.study.simulated import challenge
from rfprint.study.verification import judge
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import TRAITS, Evidence, Link, Placement
from rfprint.tags.features import paper_features, signal_statistics
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier
from synth import EPC, Air, epc_reply, hex_bits

LINK = Link(2e6, 40e3, 1, False, 72e-6, 128)


@pytest.fixture
def bench():
    return Bench(0, visit=7)


def verdict(store, evidence, **options):
    (only,) = Verifier(store, **options).judge(evidence)
    return only


def test_genuine_tags_pass_and_clones_in_their_place_do_not():
    judged = judge(challenge(seed=3, tags=30, tries=3, seconds=0.17), 0.01)
    rates = judged.summary(0.01)
    assert rates["clones_passed"].value <= 3 / 90
    assert rates["genuine_not_passed"].value <= 0.1
    assert judged.share(False, "counterfeit").value > 0.8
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

    def placed(chip):
        noise = 100 * rng.uniform(1, 3)
        return Placement(
            chip + rng.normal(0, np.hypot(visit_ratio * spread, noise)),
            np.full(len(TRAITS), noise**2),
            24,
            25.0,
        )

    for number in range(5):
        with Store(tmp_path / f"{number}.db", create=True) as store:
            with store.transaction():
                for name in map(str, range(tags)):
                    tag, chip = store.add_tag(name, name, "p"), rng.normal(0, spread)
                    for _ in range(3):
                        store.add_placement(tag, LINK, placed(chip), [], "")
            verifier = Verifier(store, false_accept)
            passed += [
                verifier.judge_placement(str(k % tags), LINK, placed(rng.normal(0, spread))).genuine
                for k in range(300)
            ]
    assert np.mean(passed) <= false_accept + 2 * np.sqrt(false_accept / len(passed))


def test_another_generators_tags_are_told_apart(tmp_path):
    """These differ only in clock, drift and delay, and have ideal edges."""
    rng = np.random.default_rng(1)

    def placed(epc, chip):
        air, (clock, drift, delay) = (
            Air(seed=rng.integers(1 << 30)),
            (chip + rng.normal(0, 0.06, 3)) * [2e-3, 2e-3, 1e-6],
        )
        channel = 0.02 * rng.uniform(0.5, 2) * np.exp(7j * rng.random())
        for _ in range(10):
            air.round(
                epc,
                clock=clock + rng.normal(0, 5e-5),
                drift=drift,
                delay=250e-6 + delay + rng.normal(0, 2e-7),
                channel=channel,
            )
        return Evidence(reads(air.render(24, rng.uniform(0.1, 3))), keep_samples=True)

    chips = {f"{number:024X}": rng.normal(0, 1, 3) for number in range(24)}
    with Store(tmp_path / "s.db", create=True) as store:
        enrol(store, (("", placed(epc, chip)) for epc, chip in chips.items() for _ in range(3)))
        verifier = Verifier(store)
        assert (
            sum(verifier.judge(placed(epc, chip))[0].genuine for epc, chip in chips.items()) >= 22
        )
        assert (
            sum(verifier.judge(placed(epc, rng.normal(0, 1, 3)))[0].genuine for epc in [*chips] * 8)
            <= 5
        )


def test_a_tag_that_is_not_enrolled_is_unknown(store, bench):
    well_placed(bench, bench.stock(99))
    assert verdict(store, observe(bench)).verdict == "unknown"


@pytest.mark.parametrize(
    "reader, seconds, help",
    [
        ({}, 0.02, "record for longer"),
        ({"miller": 2}, 0.17, "use those settings"),
        ({"blf_hz": 50e3}, 0.17, "use those settings"),
        ({"latency_s": 9e-4}, 0.1, "late ACK"),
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


@pytest.mark.parametrize("tags, placements, help", [(1, 3, "enrol more"), (8, 1, "placements")])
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
            enrol(store, [("clone", observe(bench, keep_samples=True))])
        except InputError as error:
            refused += "contradicts" in str(error)
            assert store_path.read_bytes() == before
        before = store_path.read_bytes()
    assert refused >= 7


def test_the_product_line(tmp_path, bench):
    with Store(tmp_path / "s.db", create=True) as store:
        enrol_chips(bench, store, map(bench.stock, range(20)), 2, product="wine")
        verifier, passed = Verifier(store, product="wine"), []
        for type in (0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6):
            well_placed(bench, bench.factory.chip(type))
            passed.append(verifier.judge(observe(bench))[0].genuine)
    assert sum(passed[:6]) >= 5
    assert sum(passed[6:]) <= 1  # the last type overlaps the first a little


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
            enrol(store, [(name, Evidence(found, keep_samples=True))], name)
        verifier = Verifier(store)
        ours = [verifier.judge(Evidence(found))[0].details["name"] == name for name, found in tried]
    names, rows = zip(*((name, paper_features(read)) for name, found in enrolled for read in found))
    forest = RandomForestClassifier(50, random_state=0).fit(rows, names)
    assert (
        np.mean([forest.predict([paper_features(found[0])])[0] == name for name, found in tried])
        > 0.8
    )
    assert 0.35 <= np.mean(ours) <= 0.65


def test_control_the_carrier_alone_classifies_by_chance(bench):
    rows, labels, placements = [], [], []
    for placement in range(120):
        place_anywhere(bench, bench.stock(placement % 2))
        for read in reads(bench.record(0.03)):
            carrier = np.abs(read["iq"][:320])  # before the reply
            rows.append(signal_statistics(np.array([carrier] * 4), 2e6, 25)[0])
            labels.append(placement % 2)
            placements.append(placement)
    answers = cross_val_predict(
        RandomForestClassifier(50, random_state=0),
        rows,
        labels,
        groups=placements,
        cv=GroupKFold(5),
    )
    assert 0.38 <= np.mean(answers == labels) <= 0.62
