# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether a difference is one that no plausible change of station, temperature or SNR explains.

Much can happen unnoticed. The clock follows the temperature, by an amount that nobody has measured,
and jumps with the divider. Any disturbance adds jitter. A filter, or the goods that a tag is stuck
to, softens rising and falling edges together. So none of those ever accuses a tag.
"""

import numpy as np

from rfprint.tags.measurements import CLOCK, DELAY, LEAST_VISIT, TRAITS, by_trait
from rfprint.tags.measurements.station import flaw
from rfprint.tags.placement import Link, Placement
from rfprint.tags.verifier.population import REAL_VISIT_RATIO
from rfprint.tags.verifier.scoring import Difference, tail_probability

WRONGFUL_ACCUSATION = 5e-4  # how often a genuine tag may be called counterfeit
_CONTRASTS = {
    "drift_ppm": by_trait({"drift_ppm": 1}),
    "delay_us": by_trait({"delay_us": 1}),
    "asymmetry_ns": by_trait({"asymmetry_ns": 1}),
    "rise_overshoot less fall_overshoot": by_trait({"rise_overshoot": 1, "fall_overshoot": -1}),
}
_LOWEST_ACCUSING_SNR_DB = 12.0  # below it the replies that decode are still a slightly lucky sample


def obstacle(placement: Placement) -> str | None:
    """Why this placement can be no ground for an accusation."""
    if placement.snr_db < _LOWEST_ACCUSING_SNR_DB:
        return f"the reads are noisy ({placement.snr_db:.0f} dB); move the tag or raise the power"
    return flaw(placement.station)


def visit_allowance(difference: Difference, between: np.ndarray | None) -> np.ndarray:
    """The covariance for one chip. Placements enrolled in one sitting vary less than later ones
    will, so the chip is allowed at least what a real one moved, against its model's spread."""
    real = 0 if between is None else REAL_VISIT_RATIO**2 * between.diagonal()
    return difference.covariance(np.maximum(LEAST_VISIT, real))


def accusation(
    difference: Difference, covariance: np.ndarray, link: Link
) -> tuple[str, float] | None:
    """What differs most, and by how much."""
    value, known = difference.value.copy(), difference.known.copy()
    # A chip may count T1 with its divided clock or not. If not, the delay moves with the clock.
    moved_us = 1e-6 * value[CLOCK] * link.t1_us
    value[DELAY] -= np.clip(value[DELAY], min(moved_us, 0), max(moved_us, 0))
    # And after a step of the divider, the clock no longer says how far the oscillator moved.
    known[DELAY] &= abs(value[CLOCK]) < link.steps_ppm[0]
    names = [name for name, row in _CONTRASTS.items() if known[row != 0].all()]
    rows = np.array([_CONTRASTS[name] for name in names]).reshape(-1, len(TRAITS))
    seen, spread = rows @ value, rows @ covariance @ rows.T
    if tail_probability(seen, spread, difference.freedom) >= WRONGFUL_ACCUSATION:
        return None
    worst = np.argmax(seen**2 / spread.diagonal())
    return names[worst], float(rows[worst] @ difference.value)
