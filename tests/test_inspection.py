# SPDX-License-Identifier: GPL-3.0-or-later
"""Risk control's logic, on made-up readings."""

import numpy as np
import pytest

from rfprint.tags.inspection import Inspection, Policy
from rfprint.tags.measurements.silicon import Probings
from rfprint.tags.search import Plan, SnrMap

TRAVEL = (0.1, 0.4)


class Rig:
    def __init__(self, **policy):
        self.moves, self.released, self.outcomes, self.clock = [], [], [], 0.0
        self.inspection = Inspection(
            Policy(SnrMap.assumed(TRAVEL, 24), 24, reads=24, **policy), self, self.clock
        )

    def request_move(self, distance_m):
        self.moves.append(distance_m)

    def report_reading(self, *_):
        pass

    def want_probing(self, wanted):
        self.probing = wanted

    def release(self, read):
        self.released.append(read)

    def conclude(self, outcome):
        self.outcomes.append(outcome)

    def read(self, snr_db, queued_s=0.0):
        self.clock += 0.007
        at = self.clock - queued_s
        result = (
            {"type": "epc", "epc": "AB", "snr_db": snr_db}
            if snr_db > 6
            else {"type": "failure", "reason": "no reply"}
        )
        self.inspection.hear(
            result | {"host_time_s": at, "newest_sample_s": at, "command_start_s": at - 0.004},
            self.clock,
        )

    def run(self, snr_at):
        while not self.inspection.done:
            here, asked = self.moves[-1], len(self.moves)
            self.read(99)  # while moving
            self.inspection.arrived(here, self.clock)
            self.read(99, queued_s=0.05)  # from before it arrived
            while len(self.moves) == asked and not self.inspection.done:
                self.read(snr_at(here))
        (outcome,) = self.outcomes
        return outcome


@pytest.mark.parametrize("paper_search", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_it_keeps_to_its_travel_and_budget_and_releases_only_good_reads(seed, paper_search):
    rng = np.random.default_rng(seed)
    level, phase, budget = rng.uniform(0, 30), rng.uniform(0, 7), int(rng.integers(0, 8))
    rig = Rig(most_moves=budget, paper_search=paper_search)
    outcome = rig.run(lambda distance: level + 8 * np.sin(40 * distance + phase))
    assert all(TRAVEL[0] <= move <= TRAVEL[1] for move in rig.moves)
    assert outcome["moves"] == len(rig.moves) - 1 == len(set(rig.moves)) - 1 <= budget
    assert len(rig.released) == (0 if outcome["problem"] else 24)
    assert all(24 <= read["snr_db"] < 99 for read in rig.released)


def test_it_finds_a_good_place_on_either_side():
    assert Rig().run(lambda distance: 30 if distance > 0.27 else 20)["problem"] is None


def test_giving_up_says_why():
    assert "best SNR was 18.0 dB" in Rig().run(lambda _: 18)["problem"]
    assert "no reply" in Rig().run(lambda _: 0)["problem"]


@pytest.mark.parametrize("arrives, cause", [(False, "positioner"), (True, "no Gen2 command")])
def test_every_wait_ends(arrives, cause):
    rig = Rig()
    if arrives:
        rig.inspection.arrived(0.1, 0)
    rig.inspection.tick(1)
    assert not rig.outcomes
    rig.inspection.tick(100)
    assert cause in rig.outcomes[0]["problem"]


def test_a_plan_gives_the_map_of_the_nearest_power():
    distances = np.array([0.1, 0.2, 0.3, 0.4])
    maps = {
        power: SnrMap.learn(distances, 20 + 9 * np.eye(4)[[peak] * 3])
        for power, peak in ((0.0, 1), (6.0, 3))
    }
    plan = Plan.from_record(Plan(22, maps).record())
    assert [plan.map_for(power, TRAVEL).guided_step({}, 22) for power in (1, 5)] == [1, 3]
    assert plan.map_for(5, (0.1, 0.3)).distances_m.max() == 0.3


@pytest.mark.parametrize("until_s, released", [(np.inf, 10), (50, 0)])
def test_a_line_gets_no_verdict_from_a_stream_that_broke_off(until_s, released):
    rig = Rig()
    rig.inspection = Inspection(Policy(), rig, 0, from_s=0, until_s=until_s)
    for _ in range(10):
        rig.read(30)
    rig.inspection.tick(40)
    assert (len(rig.released), bool(rig.outcomes[0]["problem"])) == (released, not released)


def test_samples_that_were_on_their_way_at_the_start_are_passed_over():
    rig = Rig()
    rig.inspection = Inspection(Policy(reads=8, lag_s=lambda: 0.05), rig, 0)
    while not rig.inspection.done:
        rig.read(99 if rig.clock < 0.06 else 30)
    assert {read["snr_db"] for read in rig.released} == {30}


def test_a_probe_of_a_tag_that_has_gone_is_no_evidence():
    class Recorded(Probings):
        def add(self, read):
            added.append(read["tid"])

    def probe(tid, kind="failure"):
        times = dict.fromkeys(("host_time_s", "newest_sample_s", "command_start_s"), 0.01)
        rig.inspection.hear({"type": kind, "probed": "AB", "tid": tid} | times, 0.01)

    rig, added = Rig(), []
    rig.inspection = Inspection(Policy(), rig, 0, from_s=0)
    rig.inspection._probings = Recorded()
    for tid, kind in (("E1", "failure"), ("E2", "failure"), ("E2", "rn16"), ("E2", "failure")):
        probe(tid, kind)
    assert added == ["E2"] * 3


def test_it_stays_for_as_many_tags_as_are_expected():
    rig = Rig()
    rig.inspection = Inspection(Policy(reads=4), rig, 0, from_s=0, tags=2)
    while not rig.inspection.done:
        rig.read(30)
    assert rig.clock == pytest.approx(4.5, abs=0.02)


@pytest.mark.parametrize("lag_s, stay_s", [(0, 0.28), (0.05, 0.5)])
def test_a_slow_loop_has_longer_to_find_a_tag(lag_s, stay_s):
    rig = Rig()
    rig.inspection = Inspection(Policy(lag_s=lambda: lag_s), rig, 0, from_s=0)
    while not rig.inspection.done:
        rig.read(0)
    assert (rig.outcomes[0]["outcome"], rig.clock) == ("no-tag", pytest.approx(stay_s, abs=0.02))
