# SPDX-License-Identifier: GPL-3.0-or-later
import numpy as np
import pytest
from sklearn.svm import SVC

import other_radios as other
from rfprint import InputError, Recording, _core, open_recording
from rfprint.learning import folds
from rfprint.recording import Opener
from rfprint.sim import transmitters
from rfprint.study.transient import Simulated
from rfprint.transient import Burst, TransientModel, find_bursts, read_examples, sensing, train
from rfprint.transient.classifiers import SupportVectors, mrmr
from rfprint.transient.envelope import morlet_envelope, phase_onset
from rfprint.transient.leak import answers_from_noise
from rfprint.transient.model import usable

RADIOS = 0.25 * np.array([[1, 1, 0], [-1, 0, 1], [0, -1, -1], [1, -1, 1]])


@pytest.fixture(scope="module")
def model():
    return train(other.examples(np.random.default_rng(0), RADIOS, 40))


def identify(model, samples, rate=other.RATE):
    return [verdict.record() for verdict in model.identify(Recording.from_array(samples, rate))]


def detections(samples, cuts=()):
    detector = _core.BurstDetector(3000)
    found = [one for piece in np.split(samples, cuts) for one in detector.push(piece)]
    return [
        (one["start_offset"], one["trigger"], one["samples"].tobytes())
        for one in found + detector.flush()
    ]


@pytest.mark.parametrize("seed", range(4))
def test_the_detector_finds_each_burst_however_the_stream_is_cut(seed):
    random = np.random.default_rng(seed)
    bursts = [
        other.burst(random, RADIOS[0], lead=800, snr_db=random.uniform(6, 40)) for _ in range(30)
    ]
    samples = transmitters.stream(bursts, random) + np.complex64(0.01 * seed)
    samples[random.integers(0, len(samples), 5)] += 0.02  # clicks
    whole = detections(samples)
    assert len(whole) == 30
    assert detections(samples, np.sort(random.integers(0, len(samples), 300))) == whole


@pytest.mark.parametrize("smoothing", [1, 4, 8])
def test_noise_holds_no_burst(model, smoothing):
    noise = np.convolve(other.noise(np.random.default_rng(1), 2_000_000), np.ones(smoothing))
    assert not detections(noise.astype("c8"))
    (result,) = identify(model, noise)
    assert (result["label"], result["verdict"]) == (None, "inconclusive")
    assert "no burst" in result["reason"]


def test_the_detector_follows_a_change_of_gain():
    random = np.random.default_rng(2)
    halves = [
        transmitters.stream([other.burst(random, RADIOS[0], lead=800) for _ in range(20)], random)
        for _ in range(2)
    ]
    assert len(detections(np.r_[np.zeros(500, "c8"), halves[0], halves[1] / 100])) == 40


def test_change_point_is_the_least_squares_one():
    for seed in range(20):
        values = np.random.default_rng(seed).standard_normal(50).astype("f4")
        errors = [k * values[:k].var() + (50 - k) * values[k:].var() for k in range(1, 50)]
        assert _core.change_point(values) == np.argmin(errors) + 1


def test_the_papers_onset_and_envelope():
    samples = other.burst(np.random.default_rng(3), np.zeros(3), real=True, snr_db=20, lead=700)
    (burst,) = find_bursts(Recording.from_array(samples, other.RATE))
    assert 690 < burst.start_offset + phase_onset(burst) < 740
    envelope = morlet_envelope(burst.signal, 100)
    assert envelope[1500:3500].std() < 0.3 * np.abs(burst.signal[1500:3500]).std()
    assert envelope[100:500].mean() < 0.03 * envelope[1500:3500].mean()


@pytest.mark.parametrize("kind", sensing.MATRICES)
def test_sparse_vectors_are_rebuilt_from_enough_measurements(kind):
    random, sparse = np.random.default_rng(4), np.zeros(256)
    sparse[random.choice(256, 8, replace=False)] = random.standard_normal(8)
    errors = []
    for rows in (10, 80):
        matrix = sensing.measurement_matrix(kind, rows, 256)
        errors.append(np.linalg.norm(sensing.reconstruct(matrix, matrix @ sparse) - sparse))
    assert errors[1] < 0.01 < 0.3 < errors[0]


def test_mrmr_passes_over_a_copy():
    random, labels = np.random.default_rng(5), np.arange(400) % 4
    strong, weak = (
        bit + spread * random.standard_normal(400)
        for bit, spread in ((labels % 2, 0.1), (labels // 2, 0.4))
    )
    assert list(mrmr(np.c_[random.standard_normal(400), strong, strong, weak], labels, 2)) == [1, 3]


@pytest.mark.parametrize("classes", [2, 3])
def test_stored_support_vectors_answer_as_scikit_learn_does(classes):
    random, labels = np.random.default_rng(6), np.arange(120) % classes
    rows = random.standard_normal((120, 4)) + labels[:, None]
    ours = SupportVectors.fit(rows[:60], labels[:60], 1.0)
    theirs = SVC(C=1000, gamma=1.0, break_ties=True).fit(ours.scaling(rows[:60]), labels[:60])
    assert (ours.scores(rows[60:]).argmax(axis=1) == theirs.predict(ours.scaling(rows[60:]))).all()


def test_half_the_papers_error_in_its_setting():
    source = Simulated(seed=11)
    known, tested = source.draw(0, 100), source.draw(1, 100)
    ours, papers = (
        1 - other.share_right(train(known, one), tested) for one in ("default", "paper")
    )
    assert ours <= papers / 2 < 0.2


@pytest.mark.parametrize(
    "settings",
    [{"real": True}, {"rise": 6}, {"rise": 300}, {"swing": 30}, {"lead": 60}, {"snr_db": 70}],
)
def test_other_shapes_of_transient(settings):
    random = np.random.default_rng(7)
    known, tested = (other.examples(random, RADIOS, 30, **settings) for _ in range(2))
    assert len(known) == 120
    assert other.share_right(train(known), tested) >= 0.95


def test_a_stranger_is_unknown(model):
    strangers = other.examples(np.random.default_rng(8), [[-0.3, 0.4, -0.4]], 40)
    assert {model.judge(one.burst).details["label"] for one in strangers} == {"unknown"}


def test_gain_phase_offset_and_delay_do_not_matter(model):
    random = np.random.default_rng(9)
    samples = other.burst(random, RADIOS[2], snr_db=20)
    for _ in range(20):
        turns = random.uniform(-0.4, 0.4) * np.arange(4000) + random.random()
        moved = (samples * np.exp(2j * np.pi * turns) + samples.std())[random.integers(100) :]
        assert identify(model, moved * 10 ** random.uniform(-9, 9))[0]["label"] == "2"


def test_the_default_does_not_feed_on_the_noise():
    random = np.random.default_rng(10)

    def leaky(label):
        for _ in range(80):
            samples = other.burst(random, np.zeros(3), snr_db=12 + 6 * label)
            yield samples + (0.3 * label - 0.1) * samples[2000:].std()

    examples = other.examples_of(leaky(0), 0) + other.examples_of(leaky(1), 1)
    splits = folds(np.array([one.label for one in examples]), 2)
    assert (
        np.mean(np.equal(*(part.astype(int) for part in answers_from_noise(examples, splits))))
        > 0.95
    )
    for known, tested in splits:
        fitted, tested = train([examples[k] for k in known]), [examples[k] for k in tested]
        assert other.share_right(fitted, tested, "nearest") < 0.66
        assert sum(fitted.judge(one.burst).genuine for one in tested) <= 2


def test_the_default_does_not_read_an_address():
    random = np.random.default_rng(11)
    known, tested = (
        [
            example
            for label, address in enumerate(([0, 1, 1, 0, 1, 0, 0], [0, 1, 1, 0, 1, 0, 1]))
            for example in other.examples_of(
                [
                    other.burst(random, np.zeros(3), 10, snr_db=30, address=address)
                    for _ in range(50)
                ],
                label,
            )
        ]
        for _ in range(2)
    )
    assert other.share_right(train(known), tested, "nearest") < 0.66


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (
            lambda x: np.clip(x.view("f4"), -0.7 * x.real.max(), 0.7 * x.real.max()).view("c8"),
            "clipped",
        ),
        (lambda x: x / np.maximum(np.abs(x), 0.7 * np.abs(x).max()), "clipped"),
        (lambda x: x[:1200], "ends before"),
        (lambda x: x[2000:], "no burst"),
        (lambda x: x[:10], "no burst"),
        (lambda x: 0 * x, "no burst"),
        (lambda x: np.where(np.arange(4000) == 1000, np.nan, x), "NaN"),
        (lambda x: np.where(np.arange(4000) == 5, np.inf, x), "NaN"),
    ],
)
def test_a_bad_burst_gets_a_reason_and_no_label(model, spoil, cause):
    (result,) = identify(model, spoil(other.burst(np.random.default_rng(12), RADIOS[0])))
    assert (result["label"], result["verdict"], cause in result["reason"]) == (
        None,
        "inconclusive",
        True,
    )


def test_commands_and_flowgraph_agree(rfprint, run_flowgraph, tmp_path):
    assert rfprint("transient", "simulate", "made", "--transmitters", 4).status == 0
    for method in ("paper", "statistics", "gaussian", "default"):
        trained = rfprint(
            "transient", "train", "m", "made/train", "--rate", "5M", "--method", method, "--json"
        )
        assert [line["bursts"] for line in trained.lines] == [40] * 4
        lines = rfprint(
            "transient", "identify", "m", "made/stream.cf32", "--rate", "5M", "--json"
        ).lines
        assert [line["file"] for line in lines] == ["made/stream.cf32"] * 4
    assert [line["label"] for line in lines] == ["tx1", "tx2", "tx3", "tx4"]
    shown = run_flowgraph("transient_monitor", "--model", "m", "--recording", "made/stream.cf32")
    assert [(one["label"], one["time_s"]) for one in shown] == [
        (one["label"], pytest.approx(one["time_s"], abs=1e-6)) for one in lines
    ]
    assert rfprint("transient", "identify", "m", "made/stream.cf32", "--rate", "2M").refused(
        "trained at 5e+06 Hz"
    )
    assert rfprint("transient", "train", "made/stream.cf32", "made/train", "--rate", "5M").refused(
        "not a transient model"
    )
    assert TransientModel.load(tmp_path / "m").labels == ["tx1", "tx2", "tx3", "tx4"]


def test_training_on_noise_is_refused():
    random = np.random.default_rng(13)
    noise = [
        one
        for label in "ab"
        for one in other.examples_of([other.noise(random, 2000) for _ in range(10)], label)
    ]
    with pytest.raises(InputError, match="no burst"):
        train(noise)


def test_evaluate(rfprint, tmp_path):
    lines = rfprint(
        "transient", "evaluate", "--transmitters", 3, "--bursts", 12, "--quick", "--json"
    ).lines
    assert {line["type"] for line in lines} == {
        "accuracy",
        "leak",
        "strangers",
        "false_accepts",
        "snr",
        "left_out",
    }
    assert [line["reason"] for line in lines if "reason" in line] == ["--quick was given"]
    passed = {
        (one["enrolled"], one["snr_db"]): one["strangers_passed"]
        for one in lines
        if "enrolled" in one
    }
    assert set(passed) == {(size, snr_db) for size in (2, 3) for snr_db in range(0, 30, 5)}
    assert np.mean(list(passed.values())) < 0.02
    assert [line["leaks"] for line in lines if line["type"] == "leak"] == [False]
    assert "From simulation" in (tmp_path / "transient.html").read_text()


def test_real_onset(data):
    (burst,) = find_bursts(open_recording(data / "transient/bluetooth-onset.txt", 250e6))
    assert 1400 < phase_onset(burst) < 1470 < burst.onset < 1580


def test_real_ble_ends_before_the_address(data):
    examples = read_examples(data / "transient/ble", Opener(3.125e6))
    fitted = train(examples[::2])
    assert len(fitted.method.template) < 215  # where the address begins
    assert other.share_right(fitted, examples[1::2]) >= 0.8


def test_real_leak_is_found(data):
    examples = usable(read_examples(data / "transient/x310-leaky.npz", Opener(1e9)))[0]
    splits = folds(np.array([one.label for one in examples]))
    truths, answers = answers_from_noise(examples, splits)
    assert np.mean(truths == answers) > 0.9
    fitted = train([examples[k] for k in splits[0][0]])
    assert not any(fitted.judge(one.burst).genuine for one in examples)


def test_real_preambles_are_named_as_well_as_by_the_papers_method(data):
    examples = read_examples(data / "transient/preambles-two-positions.npz", Opener(30e6))[::2]
    known, tested = ([one for one in examples if one.position == place] for place in "12")
    ours, papers = (other.share_right(train(known, one), tested) for one in ("default", "paper"))
    assert ours > papers - 0.03


def test_real_bursts_with_no_quiet_before_them(data):
    examples = read_examples(data / "transient/preambles-two-positions.npz", Opener(30e6))
    assert {(one.label, one.position) for one in examples} == {
        (a, b) for a in ("lenovo", "zen") for b in "12"
    }
    fitted = train(examples[::20])
    assert fitted.judge(examples[1].burst).details["label"] is not None
    noise = Burst(other.noise(np.random.default_rng(0), 480).astype("c8"), 30e6)
    assert "no burst" in fitted.judge(noise).reason


@pytest.mark.parametrize("option", [("--channels", "2"), ("--columns", "i,q"), ("--format", "cu8")])
def test_an_option_that_rows_of_bursts_cannot_obey_is_refused(tmp_path, rfprint, option):
    np.savez(tmp_path / "rows.npz", a=np.ones((9, 400)), b=np.ones((9, 400)))
    done = rfprint("transient", "train", "a.model", "rows.npz", *option)
    assert done.refused(f"leave out {option[0]}")
