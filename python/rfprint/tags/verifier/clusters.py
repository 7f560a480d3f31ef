# SPDX-License-Identifier: GPL-3.0-or-later
"""Finding the models among tags that were enrolled as one product."""

import numpy as np

from rfprint.tags.verifier.population import pooled, shrunk_correlation, typical


def tell_models_apart(means: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Numbers the tags by cluster. A clone is judged against its own model's spread, which the
    spread of a mixed store would overstate."""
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
        for models in range(1, min(count // 3, 16) + 1):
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
