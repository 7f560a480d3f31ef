# SPDX-License-Identifier: GPL-3.0-or-later
"""Finding the models among tags that were enrolled as one product."""

import numpy as np

from rfprint.tags.verifier.population import pooled, shrunk_correlation, typical

_MOST_MODELS = 16  # more than one product line uses
_FEWEST_OF_A_MODEL = 3  # fewer may be one model's strays
# Asked of each gap. With nine telling traits, one model is then parted in up to 3 % of stores,
# which only makes them stricter; and two that lie 6 sigma apart in 98 % of stores of 30 tags.
_GAP_NATS = 4.0


def tell_models_apart(means: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Numbers the tags by cluster. A clone is judged against its own model's spread, which the
    spread of a mixed store would overstate."""
    coarse = _by_all_traits(means, errors)
    fine = np.zeros_like(coarse)
    for own in (coarse == label for label in range(coarse.max() + 1)):
        fine[own] = _by_one_trait(means[own], errors[own])
    return np.unique(coarse * _MOST_MODELS + fine, return_inverse=True)[1]


def _by_one_trait(means: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Lots of one design may differ in their clocks alone, which the idle traits would hide. So
    each trait is cut at its widest gaps, and the likeliest cut is kept if it beats none."""
    count = len(means)
    best, best_gain = np.zeros(count, int), 0.0
    for values, error in zip(means.T, errors.T):
        if not (measured := np.isfinite(error)).any():
            continue
        ordered = np.sort(values[measured])
        widest, floor = np.argsort(-np.diff(ordered)), np.median(error[measured])
        for gaps in range(1, min(len(ordered) // _FEWEST_OF_A_MODEL, _MOST_MODELS)):
            cuts = ordered[np.sort(widest[:gaps])]
            labels = np.searchsorted(cuts, ordered)
            sizes = np.bincount(labels, minlength=gaps + 1)
            if sizes.min() == 0 or np.count_nonzero(sizes >= _FEWEST_OF_A_MODEL) < 2:
                continue
            residuals = ordered - (np.bincount(labels, ordered) / sizes)[labels]
            freedom = len(ordered) - len(sizes)
            narrowing = ordered.var(ddof=1) / max(residuals @ residuals / freedom, floor)
            gain = freedom / 2 * np.log(narrowing) + sizes @ np.log(sizes / len(ordered))
            if (gain := gain - _GAP_NATS * gaps) > best_gain:
                best_gain = gain
                best = np.where(measured, np.searchsorted(cuts, values), sizes.argmax())
    return best


def _by_all_traits(means: np.ndarray, errors: np.ndarray) -> np.ndarray:
    from scipy.cluster.hierarchy import fcluster, ward

    count, measured = len(means), np.isfinite(errors)
    best, best_score = np.zeros(count, int), -np.inf
    # The few tags that lack a trait stand at its middle; more would make a cluster of their own.
    wanted = measured.mean(axis=0) > 0.9
    if not wanted.any():
        return best
    means = np.where(measured, means, typical(np.where(measured, means, np.inf)))[:, wanted]
    scale, floor, overall = means.std(axis=0) + 1e-9, typical(errors)[wanted], 0.0
    # The right scale is the spread inside a model, which each pass knows better than the last.
    for _ in range(3):
        tree = ward(means / scale)
        for models in range(1, min(count // _FEWEST_OF_A_MODEL, _MOST_MODELS) + 1):
            labels = np.unique(fcluster(tree, models, "maxclust"), return_inverse=True)[1]
            sizes = np.bincount(labels)
            residuals = means - pooled(means, np.ones_like(means), labels)[0][labels]
            freedom = count - len(sizes)
            variance = np.maximum((residuals**2).sum(axis=0) / freedom, floor)
            volume = (
                np.log(variance).sum()
                + np.linalg.slogdet(shrunk_correlation(residuals, freedom))[1]
            )
            overall = volume if models == 1 else overall
            likelihood = (
                -freedom / 2 * volume
                - (len(sizes) - 1) / 2 * overall
                + sizes @ np.log(sizes / count)
            )
            # Schwarz's penalty has 0.5; a little more allows for the clusters being searched for.
            score = likelihood - 0.6 * len(sizes) * means.shape[1] * np.log(count)
            if score > best_score:
                best, best_score, next_scale = labels, score, np.sqrt(variance)
        scale = next_scale
    return best
