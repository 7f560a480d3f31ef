# SPDX-License-Identifier: GPL-3.0-or-later
"""The shape of a reply's edges."""

from rfprint.tags.measurements.trait import Measurement, Trait

EDGES = Measurement(
    "edges",
    2,
    (
        Trait("asymmetry_ns", "ns", 20, 60, 300),
        Trait("rise_sharpness", "", 0.006, 0.04, 0.08),
        Trait("fall_sharpness", "", 0.006, 0.04, 0.08),
        Trait("rise_overshoot", "", 0.004, 0.04, 0.04),
        Trait("fall_overshoot", "", 0.004, 0.04, 0.04),
    ),
)
