# SPDX-License-Identifier: GPL-3.0-or-later
"""Sets of visits whose spreads are known, for the tests and the benchmark of the trait study."""

import numpy as np

from rfprint.study.tags.components import spreads, together

RATIOS = np.array([3.3, 2, 1, 0, 0, 0, 0, 0, 0])  # of the chips' spread to the visits'


def true_bits(between, within):
    return (np.linalg.slogdet(between + within)[1] - np.linalg.slogdet(within)[1]) / np.log(4)


def drawn(rng, counts, ratios=RATIOS, likeness=0.0, noise="normal"):
    """Values, tags, sessions and the true joint bits. Visits have a spread of 1, and the chips'
    offsets correlate by `likeness`."""
    tag, count = np.repeat(np.arange(len(counts)), counts), len(ratios)
    correlation = likeness + (1 - likeness) * np.eye(count)
    chips = rng.standard_normal((len(counts), count)) @ np.linalg.cholesky(correlation).T * ratios
    visits = rng.standard_normal((len(tag), count))
    if noise == "heavy":  # Student's, with 4 degrees of freedom
        visits = rng.standard_t(4, visits.shape) / np.sqrt(2)
    if noise == "by tag":  # weak tags are noisier at every visit
        visits *= np.exp(0.5 * rng.standard_normal((len(counts), 1)) - 0.25)[tag]
    truth = true_bits(correlation * np.outer(ratios, ratios), np.eye(count))
    return chips[tag] + visits, tag, 0 * tag, truth


def scores(sets, counts, ratios=RATIOS, **kind):
    """Over many sets: how often the intervals hold the truth, and the like."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(sets):
        *visits, truth = drawn(rng, counts, ratios, **kind)
        each = spreads(*visits)
        joint, first = together(*visits, each), each[0]
        ends = joint.interval or (0, 0)

        def holds(interval, value):
            return interval[0] <= value <= interval[1]

        rows.append(
            {
                "chips held": holds(first.chips_interval, ratios[0]),
                "visits held": holds(first.visits_interval, 1),
                "bits held": holds(first.bits_interval, np.log2(1 + ratios[0] ** 2) / 2),
                "joint held": holds(ends, truth),
                "joint overstated": ends[0] > truth,
                "joint bias": joint.bits - truth,
                "found": first.differs,
                "idle credited": any(one.bits for one, ratio in zip(each, ratios) if not ratio),
            }
        )
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
