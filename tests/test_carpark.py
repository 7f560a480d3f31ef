# SPDX-License-Identifier: GPL-3.0-or-later
import math
import shutil
import subprocess

import numpy as np
import pmt
import pytest
import zmq

import rfprint as package
from conftest import RFPRINT, ROOT
from rfprint.blocks.messages import pdu
from rfprint.locate import LocationModel, Patterns, train
from rfprint.locate.carpark import CarPark
from rfprint.locate.client import ask
from rfprint.locate.occupancy import Occupancy
from rfprint.sim.carpark import RECEIVERS, SLOTS, Site
from rfprint.sockets import connected


@pytest.fixture(scope="module")
def model():
    return train(Site(0).survey())


class Stage:
    """A car park on a clock of the test's own."""

    def __init__(self, model, path):
        self.site, self.events, self.now_s = Site(0), [], 0.0
        self.park = CarPark(model, Occupancy(path), self.events.append)

    def arrive(self, *slots):
        for slot in slots:
            self.park.presence(slot, True, self.now_s)

    def send(self, tag, slot, packets=6, copies=1):
        packet = self.site.park(slot)
        for number in range(packets):
            for name, level in list(zip(RECEIVERS, packet())) * copies:
                if level == level:
                    self.park.report(tag, name, (level, math.nan, math.nan), self.now_s, number)

    def wait(self, seconds):
        for _ in range(round(10 * seconds)):
            self.now_s += 0.1
            self.park.tick(self.now_s)

    def visit(self, slot, reported=None):
        """A car comes and goes. Gives the slot that it was recorded in."""
        self.arrive(reported or slot)
        self.send("visitor", slot)
        for step_s in (1.5, 3):
            self.now_s += step_s
            self.park.tick(self.now_s)
        found = self.park.where("visitor")
        self.park.presence(reported or slot, False, self.now_s)
        return found and found.name

    def accuracy(self, slot=None):
        rows = self.site.survey(40)
        rows = rows[rows.location == slot] if slot else rows
        models = self.park._trained, self.park.model
        return [np.mean(one.predict(rows).label == rows.location) for one in models]

    @property
    def located(self):
        return [(e["tag"], e["slot"], e["learned"]) for e in self.events if e["type"] == "located"]


@pytest.fixture
def stage(model, tmp_path):
    return Stage(model, tmp_path / "state")


def test_the_papers_loop(stage):
    stage.arrive("A2")
    stage.wait(0.1)
    stage.send("car", "A2")
    stage.wait(1.5)
    kinds = list(dict.fromkeys(event["type"] for event in stage.events))
    assert kinds == ["arrived", "send", "located", "stop"]
    assert (stage.park.where("car").name, len(stage.park.free())) == ("A2", 7)
    stage.park.presence("A2", False, stage.now_s)
    assert (stage.park.where("car"), stage.park.free()) == (None, list(SLOTS))


@pytest.mark.parametrize("seed", range(8))
def test_cars_that_park_at_once_each_get_their_slot(stage, seed):
    slots = np.random.default_rng(seed).permutation(list(SLOTS))[: 2 + seed % 3].tolist()
    stage.arrive(*slots)
    for slot in slots:
        stage.send(f"in {slot}", slot, copies=2)
        stage.wait(0.5)
    stage.wait(5)
    assert sorted(one[:2] for one in stage.located) == [(f"in {s}", s) for s in sorted(slots)]


def test_two_that_sound_like_one_slot_are_assigned(stage):
    stage.site.obstruct("B2", like="B3")
    stage.arrive("B2", "B3")
    stage.send("x", "B2")
    stage.send("y", "B3")
    stage.wait(5)
    assert sorted(stage.located) == [("x", "B2", True), ("y", "B3", False)]


def test_a_disagreement_is_learned_and_survives_a_restart(model, stage, tmp_path):
    stage.site.obstruct("A4", like="A3")
    stage.arrive("A4")
    stage.send("first", "A4", 20)
    stage.wait(5)
    again = Stage(model, tmp_path / "state")
    assert (stage.located, again.park.where("first").name) == ([("first", "A4", True)], "A4")
    later = stage.site.survey()
    later = later[later.location == "A4"]
    before, after = (np.mean(m.predict(later).location == "A4") for m in (model, again.park.model))
    assert before + 0.15 < after


def test_a_neighbours_sensor_teaches_nothing(stage):
    assert [stage.visit("A3", reported="A4") for _ in range(10)].count("A3") >= 8
    before, after = stage.accuracy("A3")
    assert after >= before - 0.02


def test_one_report_in_twenty_wrong(stage):
    random, right = np.random.default_rng(0), []
    for number, slot in enumerate(random.choice(list(SLOTS), 200).tolist()):
        wrong = f"{slot[0]}{int(slot[1]) % 4 + 1}" if number % 20 == 0 else None
        right.append(stage.visit(slot, wrong) == slot)
    before, after = stage.accuracy()
    assert (np.mean(right) >= 0.98, after >= before - 0.02) == (True, True)


def test_a_far_sensor_is_overruled_and_that_survives_a_restart(model, stage, tmp_path):
    stage.arrive("B4")
    stage.send("car", "A1")
    stage.wait(5)
    assert stage.located == [("car", "A1", False)]
    again = Stage(model, tmp_path / "state")
    slot = again.park.where("car")
    assert (slot.reported_by, slot.confidence > 0.9, len(again.park.free())) == ("B4", True, 6)
    again.park.presence("A1", False, 0)  # which never saw it
    again.wait(1)
    assert (again.park.where("car").name, again.events) == ("A1", [])
    again.park.presence("B4", False, 1)
    assert again.park.free() == list(SLOTS)


@pytest.mark.parametrize(("after_s", "slot"), [(1, "A1"), (600, "B4")])
def test_the_slots_own_sensor_settles_an_overruling(stage, after_s, slot):
    stage.arrive("B4")
    stage.send("car", "A1")
    stage.wait(5)
    stage.now_s += after_s
    stage.arrive("A1")
    assert (stage.park.where("car").name, stage.park.where("car").reported_by) == (slot, None)


def test_a_receiver_that_weakens_everywhere_is_learned(stage):
    for slot in SLOTS:
        stage.site.shade(slot, [0, 0, 0, 0, 12, 0, 0])
    assert np.mean([stage.visit(slot) == slot for slot in [*SLOTS] * 6]) >= 0.95
    before, after = stage.accuracy()
    assert before + 0.05 < after > 0.9


def test_lessons_are_retired_when_the_drift_ends(model, stage):
    stage.site.obstruct("A4", like="A3")
    stage.site.shade("A4", [0, 0, 0, 0, 8, 0, 0])
    assert [stage.visit("A4") for _ in range(6)] == ["A4"] * 6
    before, after = stage.accuracy("A4")
    assert before + 0.3 < after
    stage.site = Site(0)
    assert [stage.visit("A4") for _ in range(20)] == ["A4"] * 20
    assert stage.park.model is model


@pytest.mark.parametrize(
    ("last_s", "time_s", "after_s", "is_believed"),
    [
        (1e5, 3, 1, True),
        (8, 1, 60, True),
        (1.7e9, 1.7e9 - 7200, 1, True),
        (1e5, 1e5 - 600, 60, True),
        (1e5, 1e5 - 60, 1, False),
        (1e5, 1e5, 60, False),
        (8, 1, 1, False),
    ],
)
def test_a_sensors_clock_may_restart(stage, last_s, time_s, after_s, is_believed):
    stage.park.presence("A1", True, 0, last_s)
    stage.park.presence("A1", False, after_s, time_s)
    assert ("A1" in stage.park.free()) == is_believed


def test_a_silent_receiver_is_announced_and_not_learned(model, stage):
    for slot in SLOTS:
        stage.site.shade(slot, [0, 0, 0, 0, 100, 0, 0])
    assert [stage.visit(slot) for slot in SLOTS] == list(SLOTS)
    stage.site = Site(0)
    stage.visit("A1")
    said = [(one["receiver"], one["silent"]) for one in stage.events if one["type"] == "receiver"]
    assert (said, stage.park.model is model) == ([("r5", True), ("r5", False)], True)


@pytest.mark.parametrize("version", [1, 2])
def test_stored_states_open_whole(tmp_path, version):
    for _ in range(2):  # before and after any migration
        if not (path := tmp_path / "state").exists():
            shutil.copy(ROOT / f"tests/fixtures/state-v{version}.db", path)
        with Occupancy(path) as state:
            slot = state.slots(["A1"])["A1"]
            assert (slot.tag, slot.reported_by) == ("car1", "B4" if version == 2 else None)
            assert [lesson.rss.shape for lesson in state.lessons("A1")] == [(1, 7)]


def test_a_model_of_format_2_answers_as_it_did():
    model = LocationModel.load(ROOT / "tests/fixtures/locate-default-v2.model")
    fix = model.predict(Patterns(["a", "b"], [[-50, -70], [-51, -70], [-90, -20]]))
    assert fix.location.tolist() == ["even", "odd", None]
    assert (model.method.neighbours_share > 0, model.false_accept) == (True, None)


def test_a_parked_car_that_keeps_sending_takes_no_other_slot(stage):
    stage.arrive("A1")
    stage.send("parked", "A1")
    stage.wait(2)
    stage.arrive("B4")  # a car with no tag
    stage.send("parked", "A1", 20)
    stage.wait(10)
    assert stage.located == [("parked", "A1", False)]


def test_repeats_count_once_and_overtaken_presence_not_at_all(stage):
    stage.park.presence("A1", True, 0, sensor_time_s=5)
    stage.park.presence("A1", False, 0, sensor_time_s=4)
    stage.send("car", "A1", packets=1, copies=9)
    stage.wait(2)
    assert not stage.located
    stage.wait(3)
    assert stage.located == [("car", "A1", False)]


@pytest.fixture
def serve(model, tmp_path):
    model.save(tmp_path / "model")
    address, started = f"ipc://{tmp_path}/reports", []

    def start():
        for process in started:
            process.kill()
            process.communicate()
        words = ["locate", "serve", "model", "--json", "--patience=0.4", "--address", address]
        started[:] = [
            subprocess.Popen(
                [*RFPRINT, *words, "--events", f"{address}-events"],
                cwd=tmp_path,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        ]
        assert "Listening" in started[0].stderr.readline()
        return address, started[0]

    yield start
    started[0].terminate()
    assert "Traceback" not in started[0].communicate()[1]


def test_reads_from_blocks_are_served_and_survive_a_kill(serve, rfprint):
    (address, server), packet = serve(), Site(0).park("B1")
    ask(address, type="presence", slot="B1", occupied=True)
    reporters = [package.rss_reporter(name, address) for name in RECEIVERS]
    for _ in range(5):
        for reporter, level in zip(reporters, packet().tolist()):
            reporter._on_port_in(pdu({"type": "epc", "epc": "E2", "rssi_db": level}))
    reporters[0]._on_port_in(pmt.PMT_NIL)
    assert any('"located"' in line for line in server.stdout)
    serve()
    assert rfprint("locate", "ask", "E2", "--address", address, "--json").lines[0]["slot"] == "B1"
    assert len(rfprint("locate", "ask", "--address", address, "--json").lines) == 7


def test_malformed_messages_are_refused_and_change_nothing(serve):
    address, _ = serve()
    rss = b'{"type": "rss", "tag": "t", "receiver": "r1", "rss": %s}'
    bodies = [b"", b"\xff", b"[]", b"[" * 60000, b'{"type": []}', b'{"type": "free", "version": 2}']
    bodies += [rss % value for value in (b"NaN", b'"-50"', b"true", b"1e999", b"9" * 5000)]
    bodies += [b'{"type": "presence", "slot": "Z", "occupied": true}', b'{"type": "where"}']
    with connected(zmq.REQ, address) as socket:
        socket.rcvtimeo = 20_000
        for body in bodies:
            socket.send(body)
            assert socket.recv_json()["ok"] is False, body
    assert ask(address, type="free")["free"] == list(SLOTS)


def test_the_demo(rfprint):
    located = [one for one in rfprint("locate", "demo", "--json").lines if "truth" in one]
    assert [one["slot"] for one in located] == [one["truth"] for one in located]
    assert [one["learned"] for one in located][:4] == [False, False, False, True]
