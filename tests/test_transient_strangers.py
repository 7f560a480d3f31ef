# SPDX-License-Identifier: GPL-3.0-or-later
"""The false-accept rate, pools, claims and later enrolment. `./run benchmark strangers` measures
the rates closely; these would see them go far wrong."""

import numpy as np
import pytest

import other_radios as other
from conftest import ROOT
from rfprint import InputError, Recording
from rfprint.learning import folds
from rfprint.sim.transmitters import like_transmitters, stream
from rfprint.study.transient import Simulated
from rfprint.transient import TransientModel, find_bursts, train
from rfprint.transient.gaussian import Discriminant
from rfprint.transient.strangers import Strangers

RADIOS = 0.25 * np.array([[1, 1, 0], [-1, 0, 1], [0, -1, -1], [1, -1, 1]])
NEW = [-0.3, 0.3, -0.3]


@pytest.fixture(scope="module")
def model():
    return train(other.examples(np.random.default_rng(0), RADIOS, 40))


def bursts(radio, count, snr_db=20, seed=1):
    found = other.examples(np.random.default_rng(seed), [radio], count, snr_db=snr_db)
    return [one.burst for one in found]


@pytest.mark.parametrize("scale", [2, 10, 40])
@pytest.mark.parametrize(("enrolled", "makes"), [(2, 1), (4, 1), (8, 1), (30, 1), (8, 2), (30, 2)])
def test_the_rate_holds_for_any_number_enrolled_and_any_noise(enrolled, scale, makes):
    random, passed = np.random.default_rng(enrolled), []
    spreads = scale * np.r_[1, 0.6, 0.3, 0.15, np.zeros(16)]

    def drawn(count):
        return (
            random.standard_normal((count, 20)) * spreads
            + 50 * scale * np.eye(20)[10] * (np.arange(count) % makes)[:, None]
        )

    for _ in range(30 if enrolled < 30 else 10):
        means = drawn(enrolled) + random.normal(0, 0.15, (enrolled, 20))
        strangers = Strangers(means, np.full(means.shape, 0.15**2), np.ones(20))
        for row in drawn(80) + random.standard_normal((80, 20)):
            nearest = np.linalg.norm(means - row, axis=1).argmin()
            passed.append(strangers.nearness(row, nearest, False, 60).chance <= 0.05)
    assert np.mean(passed) < 0.06


@pytest.mark.parametrize("trained_on", [4, 20])
def test_strangers_in_strong_noise_do_not_pass_as_one_of_two(trained_on):
    passed = []
    for seed in range(20, 35):
        model = train(Simulated(seed, 2).draw(0, trained_on))
        passed += [model.judge(one.burst).genuine for one in Simulated(seed, 32).draw(1, 1, 5)[2:]]
    assert np.mean(passed) < 0.02


def test_most_strong_bursts_pass_with_eight_enrolled():
    passed = []
    for seed in range(40, 46):
        source = Simulated(seed)
        model = train(source.draw(0, 30))
        passed += [model.judge(one.burst).genuine for one in source.draw(1, 10, 20)]
    assert np.mean(passed) > 0.8


def test_a_pool_with_a_claim_passes_where_one_burst_cannot(model):
    weak = bursts(RADIOS[1], 20, snr_db=5)
    single, pooled = model.judge(weak[0]), model.judge(*weak, name="1")
    assert (single.verdict, single.details["label"]) == ("inconclusive", "1")
    assert "--pool" in single.reason
    assert (pooled.verdict, pooled.details["bursts"]) == ("genuine", 20)
    assert model.judge(weak[0], false_accept=0.5).genuine
    assert model.judge(*weak, name="2").verdict == "counterfeit"
    assert model.judge(*bursts(NEW, 20, snr_db=5), name="1").verdict == "counterfeit"


def test_a_pool_does_not_hide_anothers_bursts_or_bad_ones(model):
    own, (spoilt,) = bursts(RADIOS[1], 12), bursts(RADIOS[1], 1)
    spoilt.samples[:] = np.nan
    for rest in (
        bursts(RADIOS[0], 2),
        bursts(NEW, 2),
        [type(spoilt)(spoilt.samples, other.RATE)] * 2,
    ):
        assert model.judge(*own, *rest).verdict == "inconclusive"
    assert model.judge(*own).genuine


def test_enrolling_needs_no_training_and_refuses_to_blend_two_radios(model):
    (probe,), (old,) = bursts(NEW, 1, 25, seed=2), bursts(RADIOS[3], 1, 25)
    assert model.judge(probe).verdict == "unknown"
    more = model.with_transmitter("new", bursts(NEW, 20))
    assert more.method.template is model.method.template
    for one, burst, label in (
        (more, probe, "new"),
        (more, old, "3"),
        (more.without("0"), old, "3"),
    ):
        assert (one.judge(burst).verdict, one.judge(burst).details["label"]) == ("genuine", label)
    assert more.with_transmitter("new", bursts(NEW, 5, seed=3)).bursts == [40] * 4 + [25]
    replaced = model.with_transmitter("1", bursts(NEW, 20), forget=True)
    assert (replaced.judge(probe).details["label"], replaced.labels) == ("1", list("0231"))
    for name, some, cause in (
        ("1", bursts(NEW, 20), "unlike what is enrolled"),
        ("x", bursts(NEW, 10) + bursts(RADIOS[0], 10), "several transmitters"),
        ("x", bursts(NEW, 3), "needs 4"),
        ("unknown", bursts(NEW, 5), "may be called"),
    ):
        with pytest.raises(InputError, match=cause):
            model.with_transmitter(name, some)


def test_validation_takes_amplitude_alone_where_phase_only_follows_the_place():
    random, labels, places = np.random.default_rng(0), np.arange(240) % 2, np.arange(240) // 80
    features = random.standard_normal((240, 2, 20))
    features[:, 0, 0] += 4 * labels
    features[:, 1, :4] += (
        5 * labels[:, None] * np.array([1, 1, -1])[places, None]
        + 8 * random.standard_normal((3, 4))[places]
    )
    assert Discriminant.fit(features, np.ones(240), labels, folds(labels, visits=places)).parts == (
        0,
    )


def test_a_curved_boundary_is_used_where_no_straight_one_will_do():
    random = np.random.default_rng(0)

    def drawn(labels):
        features = 0.3 * random.standard_normal((len(labels), 2, 20))
        features[np.arange(len(labels)), 0, labels] += random.choice([-3, 3], len(labels))
        return features

    def right(fitted, labels, answers):
        return np.mean([fitted.read(one, 1, 0).scores.argmax() for one in drawn(labels)] == answers)

    labels = np.arange(200) % 2
    fitted = Discriminant.fit(drawn(labels), np.ones(200), labels, folds(labels))
    assert right(fitted, labels, labels) > 0.95
    changed = fitted.with_bursts(2, drawn(np.full(50, 2)), np.ones(50)).without(0)
    assert right(changed, labels + 1, labels) > 0.95


@pytest.mark.parametrize(
    "name", ["default-v1", "paper-v1", "statistics-v1", "default-v2", "statistics-v2"]
)
def test_stored_models_keep_the_rate(name):
    model = TransientModel.load(ROOT / f"tests/fixtures/transient-{name}.model")
    random, passed = np.random.default_rng(0), []
    for number, radio in enumerate(like_transmitters(200, 99)):
        samples = radio.burst((5, 10, 15, 20)[number % 4], random, real=False)
        passed.append(model.judge(next(find_bursts(Recording.from_array(samples, 5e6)))).genuine)
    assert np.mean(passed) <= 0.02
    burst = Recording.from_array(np.load(ROOT / "tests/fixtures/samples.npz")["burst"], 5e6)
    assert [one.details["nearest"] for one in model.identify(burst)] == ["tx2"]


def test_the_commands(rfprint, model, tmp_path):
    model.save(tmp_path / "m")
    random, rate = np.random.default_rng(4), ("--rate", "5M")
    for folder, radio in (("new", NEW), ("train/a", RADIOS[0]), ("train/b", RADIOS[1])):
        (tmp_path / folder).mkdir(parents=True)
        for k in range(12):
            other.burst(random, radio).tofile(tmp_path / folder / f"{k}.cf32")
    assert rfprint("transient", "enroll", "m", "new", *rate, "--json").lines == [
        {"label": "new", "bursts": 12}
    ]
    words = "transient", "identify", "m", *rate, "--json"
    assert [one["label"] for one in rfprint(*words, "train").lines] == ["0"] * 12 + ["1"] * 12
    pooled = rfprint(*words, "train/b", "--pool=all", "--name=1")
    assert (pooled.status, [one["bursts"] for one in pooled.lines]) == (0, [12])
    assert [one["verdict"] for one in rfprint(*words, "new", "--pool=6", "--name=1").lines] == [
        "counterfeit"
    ] * 2
    (tmp_path / "empty").mkdir()
    assert rfprint(*words, "empty").refused("folder with no recordings")
    assert rfprint(*words, "new", "--name=x").refused("no transmitter named")
    assert rfprint(*words, "new", "--false-accept=60%").refused("false-accept rate")
    assert rfprint("transient", "train", "m", "train", *rate).refused("would lose new")
    assert len(rfprint("transient", "transmitters", "m", "--remove=new", "--json").lines) == 4
    assert rfprint("transient", "train", "m", "train", *rate, "--method=paper").status == 0
    assert rfprint("transient", "enroll", "m", "new", *rate).refused("default method")


def test_a_pool_in_a_flowgraph(run_flowgraph, model, tmp_path):
    model.save(tmp_path / "radios.model")
    random = np.random.default_rng(5)
    sent = [other.burst(random, RADIOS[k // 5], lead=800) for k in range(10)]
    stream(sent, random).tofile(tmp_path / "a.cf32")
    shown = run_flowgraph("transient_monitor", "--recording=a.cf32", "--pool=5", "--claim=0")
    assert [(one["verdict"], one["bursts"]) for one in shown] == [
        ("genuine", 5),
        ("counterfeit", 5),
    ]
