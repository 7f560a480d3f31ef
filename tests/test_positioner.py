# SPDX-License-Identifier: GPL-3.0-or-later
import json
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest

from conftest import RFPRINT
from fake_grbl import FakeGrbl
from rfprint import InputError
from rfprint.positioner.client import Client
from rfprint.positioner.grbl import GrblStage
from rfprint.positioner.protocol import MOVE_TIMEOUT_S, PositionerError
from rfprint.positioner.server import PositionerServer
from rfprint.sim.bench import Bench

ANY_PORT = "tcp://127.0.0.1:*"


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


class SkippingClock:
    """Sleeping takes no time, but shows on the clock."""

    skipped = 0.0

    def sleep(self, seconds):
        self.skipped += seconds

    def monotonic(self):
        return time.monotonic() + self.skipped


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("rfprint.positioner.grbl.time", skipping := SkippingClock())
    return skipping


def rail(cleanup, home=False, **habits):
    cleanup.callback((grbl := FakeGrbl(**habits)).close)
    origin = {"zero_m": 0.4, "home": True} if home else {"at_m": 0.4}
    cleanup.callback(
        (stage := GrblStage(grbl.port, (0.0, 0.4), feed_mm_min=60_000, **origin)).close
    )
    return grbl, stage


def test_a_controller_at_its_stock_settings_crosses_the_rail(cleanup, clock):
    grbl, stage = rail(cleanup, feed=500, acceleration=10, clock=clock)
    assert stage.move_to(0.1) == pytest.approx(0.1)
    assert 36 < clock.skipped < MOVE_TIMEOUT_S
    assert (stage.move_to(0.102), grbl.cancels) == (pytest.approx(0.102), 0)


def test_a_move_waits_for_an_abandoned_one_to_stop(cleanup, clock):
    grbl, stage = rail(cleanup, feed=500, acceleration=2, clock=clock)

    def interrupt(seconds):
        clock.skipped += 5
        del clock.sleep
        raise KeyboardInterrupt

    clock.sleep = interrupt
    with pytest.raises(KeyboardInterrupt):
        stage.move_to(0.1)
    assert grbl.state == "Jog"
    assert stage.move_to(0.35) == pytest.approx(0.35)


@pytest.mark.parametrize(
    "origin", [{}, {"zero_m": 0.4}, {"home": True}, {"zero_m": 0.4, "at_m": 0.2}]
)
def test_a_rail_that_is_neither_homed_nor_confirmed_is_not_trusted(cleanup, origin):
    cleanup.callback((grbl := FakeGrbl()).close)
    with pytest.raises(PositionerError, match="--home with --zero"):
        GrblStage(grbl.port, (0.1, 0.4), **origin)
    assert grbl.received == []


@pytest.mark.parametrize(
    "habits", [{}, {"inches": True}, {"resets_on_open": False}, {"locked": True, "home": True}]
)
def test_grbl_answers_only_once_it_has_arrived(cleanup, habits):
    grbl, stage = rail(cleanup, **habits)
    assert stage.move_to(0.25) == pytest.approx(0.25, abs=1e-4)
    assert (grbl.state, grbl.position) == ("Idle", -150)
    assert ("$H" in grbl.received) == ("home" in habits)


def test_a_locked_controller_is_neither_unlocked_nor_homed_unasked(cleanup):
    cleanup.callback((grbl := FakeGrbl(locked=True)).close)
    with pytest.raises(PositionerError, match="--home"):
        GrblStage(grbl.port, (0.1, 0.4), at_m=0.4)
    assert grbl.received == ["$$"]


def test_a_soft_limit_refuses_one_move_only(cleanup):
    _, stage = rail(cleanup)
    with pytest.raises(PositionerError, match="soft limits"):
        stage.move_to(0.01)
    assert stage.move_to(0.3) == pytest.approx(0.3)


@pytest.mark.parametrize(
    "mishap, cause, lasting",
    [
        ("limit", "ALARM:1", True),
        ("reset", "was reset", True),
        ("silent", "does not report", False),
        ("short", "short of", False),
    ],
)
def test_a_mishap_is_never_an_arrival(cleanup, mishap, cause, lasting):
    grbl, stage = rail(cleanup)
    grbl.mishap = mishap
    with pytest.raises(PositionerError, match=cause):
        stage.move_to(0.2)
    if lasting:
        grbl.mishap, grbl.state = None, "Idle"
        with pytest.raises(PositionerError, match="position is lost"):
            stage.move_to(0.3)


def test_the_server_enforces_the_travel_and_survives_nonsense(cleanup):
    bench = Bench()
    cleanup.callback((server := PositionerServer(bench, ANY_PORT).start()).stop)
    move = {"version": 1, "id": 1, "op": "move"}
    requests = [
        move | {"distance_m": value}
        for value in (0.41, -1, float("nan"), "0.2", True, None, 10**400)
    ]
    requests += [move | {"version": 2, "distance_m": 0.2}, move | {"op": "dance"}, [], None]
    for message in [
        b"",
        b"\xff",
        b"[" * 50_000,
        *(json.dumps(request).encode() for request in requests),
    ]:
        assert server.answer(message)["status"] == "error"
    assert bench.distance_m == 0.25
    client = Client(server.address)
    assert (client.travel_m(), client.move_to(0.3), bench.distance_m) == ((0.1, 0.4), 0.3, 0.3)


def test_sockets_listen_on_this_machine_only(tmp_path, monkeypatch):
    monkeypatch.setattr("rfprint.sockets.open_socket", lambda _: pytest.fail("a socket was opened"))
    (tmp_path / "file").write_text("precious")
    for address in ("tcp://*:5591", "tcp://0.0.0.0:5591", f"ipc://{tmp_path}/file"):
        with pytest.raises(InputError, match="cannot listen"):
            PositionerServer(Bench(), address)


@pytest.mark.parametrize("kind", ["manual", "sim", "grbl"])
def test_the_command_serves_until_a_signal(cleanup, kind):
    words = [f"--{kind}"]
    if kind == "grbl":
        cleanup.callback((grbl := FakeGrbl(resets_on_open=False)).close)
        words += [grbl.port, "--zero", "0.4", "--home", "--travel", "0.1", "0.4"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = cleanup.enter_context(
        subprocess.Popen(
            [*RFPRINT, "positioner", *words, "--address", ANY_PORT, "--json"], text=True, **pipes
        )
    )
    cleanup.callback(process.kill)
    client = Client(json.loads(process.stdout.readline())["address"])
    process.stdin.write("\n")
    process.stdin.flush()
    assert client.move_to(0.2) == pytest.approx(0.2)
    process.send_signal(signal.SIGTERM)
    assert process.wait(10) == 0
    assert ("20.0 cm" in process.stderr.read()) == (kind == "manual")
