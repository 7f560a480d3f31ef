# SPDX-License-Identifier: GPL-3.0-or-later
from typing import Any, Protocol

VERSION = 1
MOVE_TIMEOUT_S = 60.0  # GRBL at its stock settings takes 37 s over 30 cm
DEFAULT_ADDRESS = "tcp://127.0.0.1:5591"


class PositionerError(Exception):
    """A move did not happen, or is not known to have."""


class Stage(Protocol):
    @property
    def travel_m(self) -> tuple[float, float]: ...

    def position(self) -> float | None: ...

    def move_to(self, distance_m: float) -> float:
        """Returns once the tag is at rest, with where it is."""


def distance(message: dict[str, Any], key: str = "distance_m") -> float:
    value = message.get(key)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e6:
        raise PositionerError(f"{key} must be a number of metres, not {str(value)[:40]}")
    return float(value)
