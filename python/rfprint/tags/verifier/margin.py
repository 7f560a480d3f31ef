# SPDX-License-Identifier: GPL-3.0-or-later
"""How much stricter than the false-accept rate a store must be, for knowing its chips' spread only
from the few that it holds. `./run benchmark margin` derives CAUTION.

A clone's chance goes inversely with the volume that its model's chips fill, and the logarithm of a
sample's volume has a known mean and variance (Bartlett's decomposition).
"""

import numpy as np
from scipy.special import digamma

CAUTION = 1.4  # standard errors


def bias_and_error(freedom: np.ndarray) -> tuple[float, float]:
    """By how much the logarithm of a clone's chance is overestimated, and its standard error, from
    the degrees of freedom of each trait in use."""
    # Each trait takes one from the next. With hardly more tags than traits that would come to
    # nothing, but visits and noise then fill the volume.
    left = np.maximum(np.sort(freedom) - np.arange(len(freedom)), freedom * 0.75)
    return float((np.log(freedom / 2) - digamma(left / 2)).sum() / 2), float(
        np.sqrt((0.5 / left).sum())
    )


def level(false_accept: float, freedom: np.ndarray, is_mixed: bool = False) -> float:
    """The chance to demand. In a store of several models, a cluster may be two that overlap."""
    bias, error = bias_and_error(freedom)
    return false_accept * float(np.exp(min(bias - CAUTION * error, 0))) / (2 if is_mixed else 1)
