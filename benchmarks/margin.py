# SPDX-License-Identifier: GPL-3.0-or-later
"""Derives the verifier's caution: the least at which nine stores in ten keep to the false-accept
rate at every size, and every kind of population keeps to it on average"""

import itertools
from collections import defaultdict
from pathlib import Path

import numpy as np

from rfprint.tags.measurements import LEAST_VISIT, TRAITS
from rfprint.tags.placement import Placement
from rfprint.tags.verifier import margin
from rfprint.tags.verifier.catalogue import fit_models
from rfprint.tags.verifier.population import Visits, visit_scatter
from rfprint.tags.verifier.scoring import Comparison, Difference

SIZES = 5, 8, 15, 30, 100
RATES = 0.1, 0.01, 0.001
STORES, CLONES, PLACEMENTS = 12, 40_000, 3
KEPT = 0.9
CAUTIONS = np.arange(0, 4.01, 0.1)
TWINS = "in twins, and visits too"
SHAPES = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "uniform": lambda rng, size: rng.uniform(-1.73, 1.73, size),
    "heavy tails": lambda rng, size: rng.standard_t(4, size) / 1.41,
    "skewed": lambda rng, size: (rng.gamma(3, size=size) - 3) / 1.73,
    "correlated": lambda rng, size: (
        0.6 * rng.standard_normal(size) + 0.8 * rng.standard_normal((size[0], 1))
    ),
    # As an edge's sharpness and overshoot do.
    TWINS: lambda rng, size: (
        0.25 * rng.standard_normal(size)
        + 0.97 * rng.standard_normal(size).repeat(2, axis=1)[:, : size[1]]
    ),
}
# The traits in which chips differ, and the visits' spread against theirs.
KINDS = (1, 0.3), (3, 0.1), (3, 0.3), (9, 0.3), (9, 0.6)
ERROR = 0.1  # of a placement's measurement, against the chips' spread


def false_accepts(
    rng: np.random.Generator, shape: str, tags: int, telling: int, ratio: float
) -> np.ndarray:
    """Of one store, for each rate and each caution."""
    count, unit = len(TRAITS), np.sqrt(LEAST_VISIT) / 0.3
    differs = np.arange(count) < telling

    def chips(number: int) -> np.ndarray:
        return SHAPES[shape](rng, (number, count)) * differs

    def placed(offsets: np.ndarray, errors: np.ndarray | float) -> np.ndarray:
        visits = SHAPES[shape if shape == TWINS else "normal"](rng, offsets.shape)
        return unit * (offsets + ratio * differs * visits + rng.normal(0, errors, offsets.shape))

    tag = np.repeat(np.arange(tags), PLACEMENTS)
    errors = ERROR * rng.uniform(0.5, 1.5, (len(tag), 1))
    visits = Visits(placed(chips(tags)[tag], errors), (errors * unit) ** 2, tag)
    models = fit_models(visits, visit_scatter(visits), one_product=True)
    found = np.zeros((len(RATES), len(CAUTIONS)))
    for model in models:  # should it see several, each stands for an equal share of the tags
        visit, typical = model.population.visit, (ERROR * unit) ** 2
        means, variances = visit.pool(visits)
        probe = Placement(means[0], typical, 24, 25)
        difference = Difference.between(visit, means[0], np.median(variances, axis=0), 1, probe)
        comparison = Comparison.of_chips(difference, model.population.telling)
        clones = placed(chips(CLONES), ERROR) - means[np.arange(CLONES) % tags]
        shares = np.geomspace(1 / CLONES, 0.9, 30)
        claimed = [comparison.chance(q) for q in np.quantile(comparison.distance(clones), shares)]
        bias, error = margin.bias_and_error(model.freedom[comparison.used])
        levels = np.log(RATES)[:, None] + np.minimum(bias - CAUTIONS * error, 0)
        found += np.exp(np.interp(levels, np.log(claimed), np.log(shares), left=-np.inf))
    return found / len(models) / np.array(RATES)[:, None]


def run(_: Path) -> None:
    rng, by_size, by_kind = np.random.default_rng(0), defaultdict(list), defaultdict(list)
    for tags, shape, kind in itertools.product(SIZES, SHAPES, KINDS):
        stores = [false_accepts(rng, shape, tags, *kind) for _ in range(STORES)]
        by_size[tags] += stores
        by_kind[shape, kind] += stores
    kept = {tags: (np.array(rows) <= 1).mean(axis=0).min(axis=0) for tags, rows in by_size.items()}
    worst = np.max([np.mean(rows, axis=0).max(axis=0) for rows in by_kind.values()], axis=0)
    enough = (np.min(list(kept.values()), axis=0) >= KEPT) & (worst <= 1)
    print(f"derived: {CAUTIONS[enough].min(initial=np.inf):.1f}; in use: {margin.CAUTION}")
    used = np.abs(CAUTIONS - margin.CAUTION).argmin()
    for tags, rows in by_size.items():
        print(
            f"{tags} tags: {100 * kept[tags][used]:.0f} % of stores keep to the rate; on average "
            f"they pass {np.mean(rows, axis=0)[RATES.index(0.01), used]:.2f} % of clones at 1 %"
        )
    print(f"the worst kind of population averages {worst[used]:.2f} of the rate")
