# SPDX-License-Identifier: GPL-3.0-or-later
"""A GRBL 1.1 controller on a pseudo-terminal, with the habits that trip hosts up."""

import os
import re
import select
import threading
import time
import tty


class FakeGrbl:
    """`ok` comes at once. A move speeds up and slows down within the controller's own limits, on
    `clock`. Work positions are reported, with their offset only now and then. Messages come between
    answers. Until it is homed, it counts from wherever it stood."""

    OFFSET = -40.0

    def __init__(
        self,
        locked=False,
        inches=False,
        resets_on_open=True,
        feed=60_000,
        acceleration=5000,
        clock=time,
    ):
        self._host, self._device = os.openpty()
        tty.setraw(self._device)
        self.port = os.ttyname(self._device)
        self._limits, self._clock, self._speed = (feed, acceleration), clock, 0.0
        self.position, self.state = 0.0, "Alarm" if locked else "Idle"
        self.received, self.polls, self.cancels, self.mishap = [], [], 0, None
        self._target, self._unit, self._booting = None, 25.4 if inches else 1, resets_on_open
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def close(self):
        self._stopping.set()
        self._thread.join()
        os.close(self._host)
        os.close(self._device)

    def _say(self, *lines):
        os.write(self._host, "".join(f"{line}\r\n" for line in lines).encode("latin-1"))

    def _greet(self):
        self._say(
            "", "Grbl 1.1h ['$' for help]", *["[MSG:'$H'|'$X' to unlock]"] * (self.state == "Alarm")
        )

    def _serve(self):
        if self._booting and not self._stopping.wait(0.3):
            while select.select([self._host], [], [], 0)[0]:
                os.read(self._host, 99)  # what is sent to the boot loader is lost
            self._say("\xff\xfe")
            self._greet()
        line = b""
        while not self._stopping.is_set():
            byte = os.read(self._host, 1) if select.select([self._host], [], [], 0.02)[0] else b""
            if byte == b"?":
                self._report()
            elif byte == b"\x18":
                self._greet()
            elif byte == b"\x85":
                self._advance()
                self.cancels += 1
                self._target = None
            elif byte == b"\n":
                self._execute(line.decode())
                line = b""
            else:
                line += byte

    def _execute(self, line):
        self.received.append(line)
        jog = re.fullmatch(r"\$J=G21G90G53X(-?[\d.]+)F(\d+)", line)
        if line == "$$":
            self._say(
                "$10=0",
                f"$13={int(self._unit != 1)}",
                f"$110={self._limits[0]:.3f}",
                f"$120={self._limits[1]:.3f}",
                "ok",
            )
        elif line == "$H":
            self.position, self.state = -1.0, "Idle"
            self._say("ok")
        elif not jog:
            self._say("error:9")
        elif self.state != "Idle":
            self._say("error:8")
        elif not -350 <= float(jog[1]) <= 0:
            self._say("error:15")
        else:
            self._target, self.state = float(jog[1]), "Jog"
            if self.mishap == "short":
                self._target = (self._target + self.position) / 2
            self._top_speed = min(float(jog[2]), self._limits[0]) / 60
            self._heading = 1 if self._target > self.position else -1
            self._moved_at = self._clock.monotonic()
            self._say("[MSG:Enabled]", "ok")

    def _advance(self, tick=1e-3):
        while self.state == "Jog" and self._moved_at + tick <= self._clock.monotonic():
            self._moved_at += tick
            left = 0 if self._target is None else abs(self._target - self.position)
            wanted = min(self._top_speed, (2 * self._limits[1] * left) ** 0.5)
            change = self._limits[1] * tick
            self._speed += min(max(wanted - self._speed, -change), change)
            if self._target is not None and left <= self._speed * tick:
                self.position, self._speed = self._target, 0.0
            self.position += self._heading * self._speed * tick
            self.state = "Jog" if self._speed else "Idle"

    def _report(self):
        self.polls.append(time.monotonic())
        if self.state == "Jog":
            self._advance()
            if self.mishap == "limit":
                return self._say("ALARM:1", "[MSG:Reset to continue]")
            if self.mishap == "reset":
                return self._greet()
            if self.mishap == "silent":
                return None
        offset = f"|WCO:{self.OFFSET / self._unit:.4f},0.000,0.000" * (len(self.polls) % 10 == 2)
        work = (self.position - self.OFFSET) / self._unit
        return self._say(f"<{self.state}|WPos:{work:.4f},0.000,0.000|FS:0,0{offset}>")
