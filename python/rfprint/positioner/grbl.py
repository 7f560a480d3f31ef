# SPDX-License-Identifier: GPL-3.0-or-later
"""A rail driven by GRBL 1.1 over a serial port."""

import math
import re
import time
from collections.abc import Iterator

import serial

from rfprint.positioner.protocol import PositionerError

POLL_S = 0.2  # GRBL asks for no more than five status requests a second
REPLY_S = 2.0
HOMING_S = 120.0  # a metre at GRBL's stock seek rate
TOLERANCE_MM = 0.2  # one full step of a belt drive
STOCK_FEED_MM_MIN, STOCK_ACCELERATION_MM_S2 = 500.0, 10.0  # GRBL's own defaults
JOG_CANCEL, SOFT_RESET = b"\x85", b"\x18"
_ERRORS = {
    "5": "homing is not enabled",
    "8": "it is not idle",
    "9": "it is locked",
    "15": "the move exceeds its soft limits",
}


class GrblStage:
    """GRBL counts from wherever it stood when it was reset, so it is either homed, and the tag is
    then at `zero_m` from the antennas at machine position 0; or told that the tag is `at_m` now.
    The distance grows with the coordinate, unless `reverse`."""

    def __init__(
        self,
        port: str,
        travel_m: tuple[float, float],
        zero_m: float | None = None,
        axis: str = "X",
        reverse: bool = False,
        feed_mm_min: float = 1500,
        home: bool = False,
        at_m: float | None = None,
    ) -> None:
        if home == (at_m is not None) or home != (zero_m is not None):
            raise PositionerError(
                "a rail is not moved on a guess: give --home with --zero, or else --at with the "
                "tag's present distance"
            )
        self.travel_m = travel_m
        self._axis, self._mm_per_m = axis, -1000 if reverse else 1000
        self._offset: float | None = None
        self._partial, self._lost, self._unit_mm = b"", "", 1.0
        try:
            self._port = serial.Serial(
                port, 115200, timeout=0.05, write_timeout=REPLY_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise PositionerError(f"cannot open {port}: {error}") from error
        try:
            self._greet()
            self._read_settings(feed_mm_min)
            if home:
                self._command("$H", HOMING_S)
            state, now = self._status()
            self._expect_idle(state)
            self._zero_m = (zero_m or 0.0) if at_m is None else at_m - now / self._mm_per_m
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._port.close()

    def position(self) -> float:
        return self._zero_m + self._status()[1] / self._mm_per_m

    def seconds_for(self, length_m: float) -> float:
        """A move speeds up, runs at the feed if it is long enough to reach it, and slows down."""
        length, speed = 1000 * abs(length_m), self._feed / 60
        if length < speed**2 / self._acceleration:
            return 2 * math.sqrt(length / self._acceleration)
        return length / speed + speed / self._acceleration

    def move_to(self, distance_m: float) -> float:
        target = (distance_m - self._zero_m) * self._mm_per_m
        now = self._come_to_rest()
        deadline = time.monotonic() + 1.5 * self.seconds_for((target - now) / 1000) + REPLY_S
        try:
            # Past a soft limit a jog is merely refused, where G0 would raise an alarm. While it
            # runs, G-code is locked out, so arrival is polled for and not awaited with G4.
            self._command(f"$J=G21G90G53{self._axis}{target:.3f}F{self._feed:.0f}")
            while time.monotonic() < deadline:
                time.sleep(POLL_S)
                state, now = self._status()
                if state == "Idle" and abs(now - target) <= TOLERANCE_MM:
                    return self._zero_m + now / self._mm_per_m
                if state != "Jog":
                    self._expect_idle(state)
            raise PositionerError(f"the stage is {abs(now - target):.1f} mm short of its target")
        except BaseException:
            self._write(JOG_CANCEL)
            raise

    def _read_settings(self, feed_mm_min: float) -> None:
        """The controller keeps to its own limits, whatever feed is asked for."""
        found = (re.match(r"\$(\d+)=(\d+\.?\d*)", line) for line in self._command("$$"))
        settings = {int(match[1]): float(match[2]) for match in found if match}
        axis = "XYZ".index(self._axis)
        self._unit_mm = 25.4 if settings.get(13) else 1.0  # $13: it reports in inches
        # $110 on are each axis's highest rate, and $120 on its acceleration.
        self._feed = min(feed_mm_min, settings.get(110 + axis) or STOCK_FEED_MM_MIN)
        self._acceleration = settings.get(120 + axis) or STOCK_ACCELERATION_MM_S2

    def _come_to_rest(self) -> float:
        """A move that was cancelled may still be slowing down."""
        deadline = time.monotonic() + self._feed / 60 / self._acceleration + REPLY_S
        while (status := self._status())[0] == "Jog" and time.monotonic() < deadline:
            self._write(JOG_CANCEL)
            time.sleep(POLL_S)
        self._expect_idle(status[0])
        return status[1]

    def _greet(self) -> None:
        """Opening the port resets most boards, and what is sent meanwhile is lost."""
        for prompt in (b"", SOFT_RESET):
            self._write(prompt)
            if any(line.startswith("Grbl") for line in self._raw_lines(REPLY_S + 0.5)):
                return
        raise PositionerError(f"no GRBL controller answers on {self._port.port}")

    @staticmethod
    def _expect_idle(state: str) -> None:
        if state == "Alarm":
            raise PositionerError(
                "the controller is in alarm; check the rail, then start with --home"
            )
        if state != "Idle":
            raise PositionerError(f"the controller is in the state {state}")

    def _command(self, line: str, timeout_s: float = REPLY_S) -> list[str]:
        self._write(line.encode() + b"\n")
        said: list[str] = []
        for answer in self._lines(timeout_s):
            if answer == "ok":
                return said
            if answer.startswith("error:"):
                raise PositionerError(f"GRBL refused {line}: {_ERRORS.get(answer[6:], answer)}")
            said.append(answer)
        raise PositionerError(f"the controller did not answer {line}")

    def _status(self) -> tuple[str, float]:
        """The state, and the machine position in mm."""
        # A work position needs its offset, which comes at least every 30 reports.
        for _ in range(32):
            self._write(b"?")
            report = next(
                (line for line in self._lines(REPLY_S) if re.fullmatch(r"<\w+.*\|.*>", line)), None
            )
            if report is None:
                raise PositionerError("the controller does not report its status")
            state, *fields = report[1:-1].split("|")
            values = dict(field.split(":", 1) for field in fields if ":" in field)
            if "WCO" in values:
                self._offset = self._coordinate(values["WCO"])
            if "MPos" in values:
                return state.split(":")[0], self._coordinate(values["MPos"])
            if "WPos" in values and self._offset is not None:
                return state.split(":")[0], self._coordinate(values["WPos"]) + self._offset
            time.sleep(POLL_S)
        raise PositionerError("the controller does not report its position")

    def _coordinate(self, values: str) -> float:
        try:
            return float(values.split(",")["XYZ".index(self._axis)]) * self._unit_mm
        except (ValueError, IndexError) as error:
            raise PositionerError(f"the controller's report is garbled: {values[:40]!r}") from error

    def _lines(self, timeout_s: float) -> Iterator[str]:
        """After a reset or an alarm the position is unknown, and every later call is refused."""
        for line in () if self._lost else self._raw_lines(timeout_s):
            if line.startswith(("Grbl", "ALARM:")):
                self._lost = "was reset" if line.startswith("Grbl") else f"raised {line}"
                break
            yield line
        if self._lost:
            raise PositionerError(
                f"GRBL {self._lost}, so its position is lost; start again with --home"
            )

    def _raw_lines(self, timeout_s: float) -> Iterator[str]:
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            try:
                self._partial = self._partial[-256:] + self._port.read_until(size=256)
            except OSError as error:
                raise PositionerError(f"the serial port failed: {error}") from error
            if self._partial.endswith(b"\n"):
                line, self._partial = self._partial, b""
                yield line.decode("ascii", "replace").strip()

    def _write(self, data: bytes) -> None:
        try:
            self._port.write(data)
        except OSError as error:
            raise PositionerError(f"the serial port failed: {error}") from error
