# SPDX-License-Identifier: GPL-3.0-or-later
import sys

from rfprint.positioner.protocol import PositionerError


class Operator:
    """A person with a ruler."""

    def __init__(self, travel_m: tuple[float, float]) -> None:
        self.travel_m = travel_m
        self._distance_m: float | None = None

    def position(self) -> float | None:
        return self._distance_m

    def move_to(self, distance_m: float) -> float:
        print(
            f"\aPut the tag at {100 * distance_m:.1f} cm, let go, and press Enter (n: cannot). ",
            end="",
            file=sys.stderr,
            flush=True,
        )
        answer = sys.stdin.readline()
        if not answer or answer.strip().lower().startswith("n"):
            self._distance_m = None
            raise PositionerError("the operator did not make the move")
        self._distance_m = distance_m
        return distance_m
