# SPDX-License-Identifier: GPL-3.0-or-later
"""When a reply's edges come."""

from rfprint.tags.measurements.trait import Measurement, Trait

TIMING = Measurement(
    "timing",
    1,
    (
        # One real tag's clock moved 750 ppm in two days, which is 530 for each visit.
        Trait("clock_ppm", "ppm", 530, 600, 8000),
        Trait("drift_ppm", "ppm", 80, 3000, 150),
        Trait("delay_us", "us", 0.25, 0.6, 1.2),
        Trait("jitter_ns2", "ns2", 0.3, 1, 0.2, knee=3000, stored_as="jitter"),
    ),
)
