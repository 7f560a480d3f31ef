# SPDX-License-Identifier: GPL-3.0-or-later
"""The spread between chips against that between visits."""

from dataclasses import replace

import numpy as np
import pytest

from known_spreads import RATIOS, drawn, scores
from rfprint.report.findings import Findings
from rfprint.study.tags.components import is_enough, spreads, together
from rfprint.study.tags.data import UNNAMED, Observation, PlacedTag
from rfprint.study.tags.traits import study_traits
from rfprint.study.tags.traits_write_up import write_traits
from rfprint.tags.measurements import CLOCK, DECLARED, TRAITS
from rfprint.tags.measurements.station import StationState
from rfprint.tags.placement import Link, Placement, Presentation

UNEVEN = [1] * 8 + [2] * 6 + [4] * 4 + [20] * 2
FM0 = Link(40e3, 1, False, 72e-6)


def test_a_worked_example():
    """By hand: the mean squares are 72 between tags and 2 within them."""
    values = np.array([[0.0], [2], [6], [8], [12], [14]])
    (one,) = spreads(values, np.arange(6) // 2, np.zeros(6, int))
    assert (one.chips, one.visits) == pytest.approx((35**0.5, 2**0.5))
    assert (one.differs, one.bits) == (False, 0)  # one shuffle in 15 parts the tags as well


@pytest.mark.parametrize(
    ("counts", "kind"),
    [([5] * 20, {}), (UNEVEN, {}), ([5] * 20, {"noise": "heavy"}), ([3] * 20, {"likeness": 0.95})],
)
def test_intervals_hold_the_truth_and_idle_traits_get_nothing(counts, kind):
    found = scores(60, counts, **kind)
    assert min(found["chips held"], found["bits held"], found["found"]) >= 0.88
    assert min(found["visits held"], found["joint held"]) >= 0.8
    assert max(found["idle credited"], found["joint overstated"]) <= 0.05
    assert -0.6 < found["joint bias"] < 0.15


def test_a_large_set_gives_the_true_bits():
    *visits, truth = drawn(np.random.default_rng(0), [4] * 2000, likeness=0.7)
    each = spreads(*visits)
    assert [one.bits for one in each] == pytest.approx(np.log2(1 + RATIOS**2) / 2, abs=0.06)
    assert together(*visits, each).bits == pytest.approx(truth, abs=0.1)
    assert truth < sum(one.bits for one in each) - 0.4


@pytest.mark.parametrize("seed", range(5))
def test_units_order_copies_and_sessions_change_nothing(seed):
    rng = np.random.default_rng(seed)
    values, tag, _, _ = drawn(rng, rng.integers(2, 7, 16), RATIOS[:2])
    session = tag % 3

    def bits(values, rows=slice(None)):
        visits = values[rows], tag[rows], session[rows]
        each = spreads(*visits)
        return [each[0].bits, together(*visits, each).bits]

    changed = (values + 50 * session[:, None]) * [1e-4, 1e6] + 7
    assert bits(changed, rng.permutation(len(tag))) == pytest.approx(bits(values), rel=1e-5)
    with_copies = np.c_[values, 3 * values[:, 0], np.ones(len(tag))]
    assert bits(with_copies) == pytest.approx(bits(values), rel=1e-5)


def test_a_shift_between_sessions_counts_against_visits_and_not_for_chips():
    rng = np.random.default_rng(0)
    values, tag, _, _ = drawn(rng, [4] * 200, np.array([2.0]))
    # Half of the tags were met once in the second session, and half three times.
    session = (np.arange(len(tag)) % 4 < 1 + 2 * (tag % 2)).astype(int)
    (one,) = spreads(values + 10 * session[:, None], tag, session)
    assert (one.chips, one.visits) == pytest.approx((2, 26**0.5), rel=0.1)
    assert not is_enough(tag, tag)


def test_missing_values_and_identifiers():
    values, tag, session, _ = drawn(np.random.default_rng(0), [4] * 12, np.array([4.0, 4, 4, 0]))
    values[::5, 1], values[3:, 2], values[:, 3] = np.nan, np.nan, tag
    each = spreads(values, tag, session)
    assert (each[1].differs, each[2], each[3].bits) == (True, None, None)
    assert together(values, tag, session, each).columns == [0, 1]


def placed(tags=12, rounds=4, chips=2000, clock=lambda tag: 0, about=lambda tag, k: {}):
    """In rounds, a minute apart. Chips differ in their clocks alone."""
    rng, found = np.random.default_rng(1), []
    offsets = rng.normal(0, chips, tags)
    for k, tag in np.ndindex(rounds, tags):
        given = {"product": "mine", "tid": "", "link": FM0, "rate": 2e6, "epc": "00"}
        given |= {"time_s": 60.0 * (k * tags + tag)} | about(tag, k)
        mean = rng.normal(0, [trait.least_visit for trait in DECLARED])
        mean[CLOCK] += offsets[tag] + clock(tag)
        station = StationState(sample_rate=given["rate"])
        placement = Placement(mean, np.full(len(TRAITS), 1e-9), 50, 25, station=station)
        seen = Presentation(given["epc"], given["link"], placement)
        observed = Observation(seen, np.empty(0), tid=given["tid"])
        found.append(PlacedTag(given["product"], str(tag), observed, False, given["time_s"]))
    return found


def bits_of(placements):
    return [like.spreads[None].joint.bits for like in study_traits(placements)]


@pytest.mark.parametrize(
    ("about", "groups"),
    [
        (lambda tag, k: {"product": str(tag % 2)}, 2),
        (lambda tag, k: {"tid": f"E28011{tag % 2}0"}, 2),
        (lambda tag, k: {"link": replace(FM0, miller=1 + tag % 2)}, 2),
        (lambda tag, k: {"rate": 2e6 * (1 + tag % 2)}, 1),
        (lambda tag, k: {"time_s": 86400 * (tag % 2) + 60 * (12 * k + tag)}, 1),
    ],
    ids=["products", "TIDs", "links", "stations", "days"],
)
def test_like_chips_get_no_bits_for_what_else_parts_them(about, groups, monkeypatch):
    # Clustering would part them too, and so hide a label that was passed over.
    monkeypatch.setattr(
        "rfprint.study.tags.traits.tell_models_apart", lambda means, _: np.zeros(len(means), int)
    )

    def clock(tag):
        return 2000 * (tag % 2)

    assert bits_of(placed(chips=0, clock=clock, about=about)) == [0] * groups
    assert bits_of(placed(chips=0, clock=clock))[0] > 0.5


def test_two_models_under_one_label_are_told_apart():
    (like,) = study_traits(placed(24, clock=lambda tag: 25_000 * (tag % 2)))
    assert like.spreads[None].each[CLOCK].chips < 3000
    assert "2 clusters" in like.notes[0]


def test_a_step_of_the_divider_is_no_visit():
    steady = placed()
    for one in (stepped := placed())[::5]:
        one.observed.seen.placement.mean[CLOCK] += 40_000
    assert bits_of(stepped) == pytest.approx(bits_of(steady), abs=0.4)


@pytest.mark.parametrize(
    ("about", "confounded"),
    [
        (lambda tag, k: {}, []),
        (lambda tag, k: {"time_s": 60 * (4 * tag + k)}, ["order"]),
        (lambda tag, k: {"time_s": np.nan}, ["time"]),
        (lambda tag, k: {"product": UNNAMED}, ["model"]),
        (lambda tag, k: {"epc": f"{tag:02}"}, ["epc"]),
    ],
)
def test_confounding_is_named(about, confounded):
    assert list(study_traits(placed(about=about))[0].confounded) == confounded


@pytest.mark.parametrize(
    ("about", "cause"),
    [
        (lambda tag, k: {"time_s": 86400 * tag + 60 * k}, "sitting"),
        (lambda tag, k: {"rate": 1e6 * (1 + tag)}, "station"),
    ],
)
def test_a_session_for_each_tag_gives_no_bits(about, cause):
    write_traits(findings := Findings("", "", False), study_traits(placed(about=about)))
    (record,) = findings.records
    assert (record["type"], f"told from the {cause}" in record["reason"]) == ("left_out", True)


def test_the_allowance_lowers_the_bits_of_one_steady_afternoon():
    steady = placed()
    for one in steady:
        one.observed.seen.placement.mean[:] /= 10
    found = study_traits(steady)[0].spreads[None]
    assert found.with_allowance.bits < 0.3 < 1 < found.joint.bits
