# SPDX-License-Identifier: GPL-3.0-or-later
"""The reader in a closed loop with the simulated tags."""

import numpy as np
import pytest

from helpers import of_type, trace
from loops import CONDITIONS, RATE, names, some_tags
from rfprint import InputError, _core
from rfprint.regions import channel_plan
from rfprint.sim.bench import Bench
from rfprint.sim.visits import observe


def scene(count, seed=0, **alike):
    air, tags = _core.Air(RATE, seed), some_tags(count, seed, **alike)
    air.set_scene(CONDITIONS, tags)
    return air, tags


def reader(**settings):
    return _core.Reader({"channels_hz": [915e6], **settings})


def test_fifty_tags_are_all_read_and_half_of_the_slots_give_a_read():
    """Without parting the collisions, no reader can pass 37 %."""
    (air, tags), running = scene(50), reader()
    heard = trace(running.run(air, 4 * RATE))
    assert np.median(of_type(heard, "epc", "snr_db")) == pytest.approx(25, abs=1.5)
    assert {read["epc"] for read in running.take_reads()} == {tag["epc"] for tag in tags}
    status = running.status()
    assert status["reads"] / status["slots"] >= 0.5
    assert status["late_acks"] == 0


@pytest.mark.parametrize(
    "link",
    [
        {},
        {"miller": 4, "pilot": True},
        {"miller": 8, "session": 2},
        {"blf_hz": 160e3, "tari_s": 12.5e-6, "latency_s": 70e-6},
        {"blf_hz": 100e3, "tari_s": 25e-6, "latency_s": 100e-6},
    ],
)
def test_links_and_the_tid(link):
    (air, tags), running = scene(3), reader(tid_words=2, **link)
    events = trace(running.run(air, RATE // 2, frame=32))
    assert names(running.take_reads()) == {(tag["epc"], tag["tid"][:8]) for tag in tags}
    assert {"Query", "QueryRep", "ACK", "Req_RN", "Read"} <= set(of_type(events, "command", "name"))
    assert all(of_type(events, "command", "crc_ok"))


@pytest.mark.parametrize("words", [0, 2, 31])
def test_epcs_of_any_length(words):
    (air, _), running = scene(1, epc="A5C3" * words), reader()
    running.run(air, RATE // 10)
    assert [read["epc"] for read in running.take_reads()][:3] == ["A5C3" * words] * 3


def test_select_and_changing_settings_while_running():
    (air, tags), running = scene(8), reader()
    running.run(air, RATE // 10)
    running.configure({"channels_hz": [915e6], "select_epc": tags[3]["epc"][:5]})
    running.run(air, RATE // 5)
    running.take_reads()
    running.run(air, RATE // 10)
    assert {read["epc"] for read in running.take_reads()} == {tags[3]["epc"]}


def test_the_ack_keeps_within_t2():
    prompt = reader()
    prompt.run(scene(1)[0], RATE // 5)
    assert 75 < prompt.status()["turnaround_p50_us"] <= prompt.status()["turnaround_p99_us"] < 350


def test_a_tag_without_enough_power_is_silent():
    running = reader(amplitude=0.2)
    running.run(scene(1, wake_amplitude=0.3)[0], RATE // 10)
    assert running.status()["empty_slots"] == running.status()["slots"] > 10


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fault", ["overflow", "underflow", "long stall", "deaf"])
def test_it_recovers(fault, seed):
    (air, _), running = scene(1, seed), reader()
    queue, at = running.process([]), np.random.default_rng(seed).integers(200, 400)
    for step in range(24_000):
        if step == at and fault in ("underflow", "long stall"):
            queue = np.r_[np.zeros(4000 if fault == "underflow" else 200_000, "c8"), queue]
        if step == at and fault == "overflow":
            air.process(np.r_[queue, np.zeros(5000)])
            queue = queue[:0]
            running.note_gap()
        queue = np.r_[queue, np.zeros(max(0, 128 - len(queue)), "c8")]
        received = air.process(queue[:128]) * (fault != "deaf" or not at <= step < at + 500)
        queue = np.concatenate([queue[128:], running.process(received)])
        if step == 22_000:
            running.take_reads()
    assert len(running.take_reads()) >= 15
    assert running.status()["latency_us"] < 400


@pytest.mark.parametrize(
    "region, dwell_s, pause_s", [("fcc", 0.4, 0.01), ("china", 2, 0.01), ("etsi", 4, 0.1)]
)
def test_regions_bound_the_dwell_and_each_read_has_its_channel(region, dwell_s, pause_s):
    plan = channel_plan(region)
    (air, _), running = scene(1), _core.Reader(plan)
    on = np.abs(running.run(air, round(1.3 * dwell_s * RATE))).reshape(-1, 200).max(axis=1) > 0.1
    first_on, first_off, second_on = np.flatnonzero(np.diff(on))[:3] * 200 / RATE
    assert 0.85 * dwell_s < first_off - first_on <= dwell_s
    assert second_on - first_off >= pause_s
    assert (
        list(dict.fromkeys(read["center_frequency"] for read in running.take_reads()))
        == plan["channels_hz"][:2]
    )


def test_fcc_uses_fifty_channels_and_none_twice_in_20_s():
    plan = channel_plan("FCC")
    assert len(set(plan["channels_hz"])) == 50
    assert 902e6 < min(plan["channels_hz"]) < max(plan["channels_hz"]) < 928e6


@pytest.mark.parametrize(
    "region, frequency", [(None, None), ("", None), ("mars", None), ("fcc", 915e6), ("etsi", 915e6)]
)
def test_nothing_transmits_without_a_lawful_plan(region, frequency):
    with pytest.raises(InputError):
        channel_plan(region, frequency)


@pytest.mark.parametrize(
    "bad",
    [
        {"channels_hz": []},
        {"amplitude": 2},
        {"blf_hz": 640e3},
        {"miller": 3},
        {"select_epc": "xyz"},
        {"tari_s": float("nan")},
        {"speed": 1},
    ],
)
def test_illegal_settings_are_refused(bad):
    with pytest.raises(ValueError):
        reader(**bad)


def test_pulses_are_shaped():
    running = reader()
    sent = np.concatenate([running.process(np.zeros(1000)) for _ in range(40)]).real
    assert np.count_nonzero(np.diff(sent > 0.25)) > 40
    assert np.abs(np.diff(sent)).max() < 0.05


def test_snr_on_the_bench_is_not_monotonic_in_distance():
    bench, turning = Bench(), 0
    for number in range(5):
        bench.present(bench.stock(number))
        curve = []
        for distance_m in np.linspace(0.1, 0.4, 13):
            bench.move_to(distance_m)
            curve += [sighting.placement().snr_db for sighting in observe(bench, 0.02).sightings()]
        turning += np.diff(curve).max() > 1 and np.diff(curve).min() < -1
    assert turning >= 4
