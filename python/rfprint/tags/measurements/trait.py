# SPDX-License-Identifier: GPL-3.0-or-later
"""What a measurement declares."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Trait:
    """`name` and `unit` are those that users see everywhere, starting with the reads. The three
    spreads are standard deviations on a placement's scale; docs/methods.md gives their reasons."""

    name: str
    unit: str
    least_visit: float  # allowed between visits, however steady the enrolled tags were
    most_visit: float  # assumed until the store has revisits of its own
    between_models: float  # assumed, for the check of a product line
    knee: float = 0.0  # a placement has it on a scale that turns logarithmic above this
    stored_as: str = ""  # the store's name for it on that scale


@dataclass(frozen=True)
class Measurement:
    """Raise `version` when a trait changes. Stores then measure their kept replies again, and
    leave the traits out of placements that have none."""

    name: str
    version: int
    traits: tuple[Trait, ...]
