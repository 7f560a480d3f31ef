# SPDX-License-Identifier: GPL-3.0-or-later
"""Learning a correction from enrolled tags that were placed again at a changed station."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rfprint.tags.correction import Correction
from rfprint.tags.measurements import CLOCK, LEAST_VISIT, SHAPE, TRAITS
from rfprint.tags.measurements.station import receiver_change
from rfprint.tags.placement import Placement
from rfprint.tags.verifier import divider
from rfprint.tags.verifier.catalogue import Catalogue
from rfprint.tags.verifier.population import Scatter, Visits

FEWEST_CALIBRATING_TAGS, ADVISED_CALIBRATING_TAGS = 3, 8
_STRAY_SIGMAS = 6  # from the other tags; a genuine one never is, and one clone would skew them all
_CERTAIN_SIGMAS = 2  # an offset within this many standard errors adds more noise than it removes
_GAIN_SPREAD = 0.15  # by which a filter's gains may differ from a plain blur's
# A linear filter treats rising and falling edges alike, so each tag gives two examples of it.
_EDGES = np.array(
    [[TRAITS.index(f"{edge}_{kind}") for kind in ("sharpness", "overshoot")]
     for edge in ("rise", "fall")]
)  # fmt: skip


@dataclass(frozen=True)
class Calibration:
    correction: Correction
    strays: np.ndarray  # the placements that were left out, as unlike the others


def _filter_map(
    enrolled: np.ndarray, now: np.ndarray, noise: np.ndarray, resampled: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The gain and offset that undo another filter. The fit runs from the enrolment, which is the
    less noisy, and is then inverted."""
    before, after = (values[:, _EDGES].reshape(-1, 2) for values in (enrolled, now))
    x, y = before - before.mean(axis=0), after - after.mean(axis=0)
    # A filter that leaves a share of an edge's sharpness leaves the cube of that of its
    # differences, and for the rest the fine slope comes to follow the coarse one. A lower sample
    # rate does that too, but by widening the fine blur, so that sharpness seems to rise.
    share = after[:, 0].mean() / before[:, 0].mean()
    kept = np.clip(share ** (-6 if resampled else 3), 0.2, 3)
    prior = np.array([[kept, 1 - kept], [0, 1]])
    # Least squares for the four gains at once, since the two traits' errors are nearly the same.
    weight = np.linalg.inv(np.mean([noise[np.ix_(edge, edge)] for edge in _EDGES], axis=0))
    normal = np.kron(weight, x.T @ x) + np.eye(4) / _GAIN_SPREAD**2
    pull = weight @ (y - x @ prior.T).T @ x
    forward = prior + np.linalg.solve(normal, pull.ravel()).reshape(2, 2)
    back = np.linalg.pinv(forward)
    gain, offset = np.eye(len(TRAITS)), np.zeros(len(TRAITS))
    for edge in _EDGES:
        gain[np.ix_(edge, edge)] = back
        offset[edge] = before.mean(axis=0) - back @ after.mean(axis=0)
    return gain, offset


def _strays(residuals: np.ndarray, variance: np.ndarray) -> np.ndarray:
    off = np.abs(residuals - np.median(residuals, axis=0))
    # 1.48 turns a median deviation into a standard one.
    scale = np.maximum(np.sqrt(variance), 1.48 * np.median(off, axis=0))
    return (off > _STRAY_SIGMAS * scale).any(axis=1)


def calibrate(
    catalogue: Catalogue, pairs: Sequence[tuple[Sequence[Placement], Placement]]
) -> Calibration:
    """Each pair is a tag's enrolled placements, and its placement now."""
    visit = catalogue.visit or Scatter.assumed(LEAST_VISIT, 0)
    enrolled, enrolled_variance = visit.pool(Visits.of([catalogue.aligned(o) for o, _ in pairs]))
    placed = Visits.of([[placement] for _, placement in pairs])
    like = pairs[len(pairs) // 2][1]
    known = np.isfinite(enrolled_variance + placed.variance).all(axis=0)
    if like.reply_bits != catalogue.like.reply_bits:
        known &= np.isfinite(replace(like, station=catalogue.like.station)
                             .comparable_to(catalogue.like).variance)  # fmt: skip
    now, enrolled = placed.mean * known, enrolled * known

    step = divider.middle_step(placement.step for _, placement in pairs)
    step = catalogue.step if catalogue.step is not None else step
    step = divider.jump(now - enrolled, catalogue.link) if step is None else step
    if step is not None:
        # Folding twice brings every tag to the step of the smallest shift, however large that is.
        for _ in range(2):
            shifts = (now - enrolled)[:, CLOCK]
            now = now - divider.steps_from(shifts - shifts[np.abs(shifts).argmin()], step)

    expected = np.where(known, enrolled_variance + visit.variance + placed.variance, 1)
    refiltered = receiver_change(catalogue.like.station, like.station) is not None
    mapped = SHAPE & known[SHAPE].all() & refiltered
    # Another filter moves each tag's edges by its own amount, so those cannot show a stray.
    strays = _strays((now - enrolled)[:, ~mapped], np.maximum(expected, LEAST_VISIT)[:, ~mapped])
    if strays.all():
        return Calibration(Correction(0 * LEAST_VISIT, LEAST_VISIT), strays)
    now, enrolled, expected, errors = (
        rows[~strays] for rows in (now, enrolled, expected, placed.variance)
    )

    noise = visit.covariance(expected.mean(axis=0))
    resampled = not np.isclose(like.station.sample_rate, catalogue.like.station.sample_rate, 1e-3)

    def fit(rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        weights = 1 / expected[rows]
        shift = (weights * (enrolled - now)[rows]).sum(axis=0) / weights.sum(axis=0)
        shift *= shift**2 * weights.sum(axis=0) > _CERTAIN_SIGMAS**2
        if not mapped.any():
            return np.eye(len(TRAITS)), shift
        gain, offset = _filter_map(enrolled[rows], now[rows], noise, resampled)
        return gain, np.where(mapped, offset, shift)

    gain, offset = fit(slice(None))
    # What it leaves is judged on each tag in turn, by a fit to the others.
    count, left = len(now), np.zeros_like(now)
    for row in range(count if count > 1 else 0):
        other_gain, other_offset = fit(np.arange(count) != row)
        left[row] = other_gain @ now[row] + other_offset - enrolled[row]
    errors = np.where(known, errors, 0)
    usual = (expected - errors + errors @ gain.T**2).mean(axis=0)
    excess = (left**2).mean(axis=0) / usual
    excess[SHAPE] = excess[SHAPE].mean()
    # So few tags give only a rough variance, of which one standard error is put down to chance.
    doubt = usual * np.maximum(excess - 1 - np.sqrt(2 / count), 1 / count)
    doubt = np.where(known, doubt, np.where(SHAPE & refiltered, np.inf, 0))
    stations = like.station, catalogue.like.station
    return Calibration(Correction(offset, doubt, gain, stations, step), strays)
