# SPDX-License-Identifier: GPL-3.0-or-later
"""The paper's three filters. Each weighs standardised features; higher is better."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import chdtrc

# The paper gives neither. Ten is the usual choice for both.
NEIGHBOURS = 10
BINS = 10


def relieff(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A feature gains by differing from a sample's nearest others, and loses by differing from
    its nearest own."""
    scaled = features / np.maximum(np.ptp(features, axis=0), 1e-12)
    distances = cdist(scaled, scaled, "cityblock")
    np.fill_diagonal(distances, np.inf)
    classes, counts = np.unique(labels, return_counts=True)
    own_share = (counts / len(labels))[np.searchsorted(classes, labels)]
    weights = np.zeros(features.shape[1])
    for label, count in zip(classes, counts):
        members = np.flatnonzero(labels == label)
        nearest = members[
            np.argsort(distances[:, members], axis=1)[:, : max(1, min(NEIGHBOURS, count - 1))]
        ]
        credit = np.where(labels == label, -1, count / len(labels) / (1 - own_share))
        weights += credit @ np.abs(scaled[:, None] - scaled[nearest]).mean(axis=1) / len(labels)
    return weights


def chi_square(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """-log p of independence between the label and each feature, cut into bins of equal count."""
    edges = np.quantile(features, np.linspace(0, 1, BINS + 1)[1:-1], axis=0)
    in_bin = (features[:, None] > edges).sum(axis=1)[..., None] == np.arange(BINS)
    observed = np.array([in_bin[labels == label].sum(axis=0) for label in np.unique(labels)])
    expected = observed.sum(axis=0) * observed.sum(axis=2, keepdims=True) / len(labels)
    statistic = ((observed - expected) ** 2 / np.maximum(expected, 1e-12)).sum(axis=(0, 2))
    freedom = (len(observed) - 1) * np.maximum(
        np.count_nonzero(observed.sum(axis=0), axis=1) - 1, 1
    )
    return -np.log(np.maximum(chdtrc(freedom, statistic), 1e-300))


def laplacian(features: np.ndarray, _: np.ndarray) -> np.ndarray:
    """How smoothly a feature varies over the graph of nearest samples. It uses no labels."""
    distances = cdist(features, features, "sqeuclidean")
    # The logarithm of the count is about the fewest neighbours that keep such a graph connected.
    reach = np.sort(distances, axis=1)[
        :, min(round(np.log(len(features))), len(features) - 1), None
    ]
    joined = (distances <= reach) | (distances <= reach.T)
    similarity = joined * np.exp(-distances / (reach.mean() + 1e-12)) * (1 - np.eye(len(features)))
    degree = similarity.sum(axis=1)
    centred = features - degree @ features / degree.sum()
    spread = degree @ centred**2
    return np.where(
        spread > 1e-9, (centred * (similarity @ centred)).sum(axis=0) / np.maximum(spread, 1e-9), -1
    )


SELECTORS = {"ReliefF": relieff, "chi-square": chi_square, "Laplacian": laplacian}
