# SPDX-License-Identifier: GPL-3.0-or-later
"""Learning the template from training bursts: where the ramp begins, and where the transient gives
way to data."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from rfprint import _core
from rfprint.transient.alignment import Aligned, Baseband, Template, carrier_offset, cut
from rfprint.transient.bursts import FEWEST_SAMPLES, Burst, power

MOST_BURSTS = 200  # more would not sharpen it
LONGEST = 8192  # samples; it bounds the time and memory for each burst
One = TypeVar("One")
Signal = Baseband | Burst


def spread_over(items: Sequence[One], count: int) -> list[One]:
    return [items[k] for k in np.unique(np.linspace(0, len(items) - 1, count).astype(int))]


def extent(bursts: Sequence[Signal], has_onset: bool) -> tuple[int, int]:
    """The samples to take before the onset, so as to reach the foot of the ramp, and after it."""
    onsets = np.array([(burst.onset or 0) if has_onset else 0 for burst in bursts])
    lengths = np.array([len(burst.signal) for burst in bursts]) - onsets
    shortest = float(np.quantile(lengths, 0.02, method="lower"))  # but for a few that were cut off
    if not has_onset:
        return 0, min(int(shortest), LONGEST)
    # Later bursts may be a little shorter than any of these, and their end is not the transient.
    after = min(int(0.85 * shortest), LONGEST)
    room = int(np.median(onsets))
    rising = np.mean(
        [
            power(cut(burst.signal, onset - room, room)) / power(burst.signal[onset:]).mean()
            for burst, onset in zip(bursts, onsets)
        ],
        axis=0,
    )
    covered = max(1, room - int(onsets.min()) + 1)
    # The first third of the room is before the ramp, if there are a few samples to take it from.
    floor = np.median(rising[covered:][: room // 3]) if room - covered > 6 else 0
    height = np.sqrt(np.maximum(uniform_filter1d(rising - floor, 1 + room // 100), 0))
    # Twice the time from half its height at the onset takes a straight ramp down to nothing.
    half_way = room - np.flatnonzero(np.r_[True, height < 0.5 * height[-1]])[-1]
    # A curved one needs a little more.
    return min(room, int(2.5 * half_way) + 3), after


def _denoised(mean: np.ndarray, noise: float) -> np.ndarray:
    coefficients = fft.dct(mean, norm="ortho")
    # A Wiener filter. A mean of 15 powers of noise is hardly ever twice its true level.
    strength = uniform_filter1d(power(coefficients), 15) + 1e-30
    return fft.idct(coefficients * np.maximum(1 - 2 * noise / strength, 0), norm="ortho")


def _scaled(wave: np.ndarray, onset: int) -> Template:
    wave = (wave / np.sqrt(power(wave).mean() + 1e-30) + 1e-6).astype("c8")
    # A long one is binned, as 256 is the most components that the discriminant tries.
    return Template(wave, onset, max(4, onset // 2), len(wave) if len(wave) <= 512 else 256)


def _aligned(template: Template, bursts: Sequence[Signal]) -> list[Aligned]:
    return list(filter(None, map(template.align, bursts)))


def _rows(template: Template, aligned: Sequence[Aligned]) -> np.ndarray:
    return np.array([one.samples for one in aligned] or [template.wave])


def _averaged(template: Template, bursts: Sequence[Signal]) -> Template:
    rows = _rows(template, _aligned(template, bursts))
    weights = 1 / (
        power(rows - np.median(rows.real, axis=0) - 1j * np.median(rows.imag, axis=0)).mean(axis=1)
        + 1e-9
    )
    # So that no clean burst becomes the template.
    weights = np.minimum(weights, 3 * np.median(weights))
    mean = weights @ rows / weights.sum()
    noise = power(np.diff(rows - mean)).mean(axis=1) / 2 @ weights**2 / weights.sum() ** 2
    return _scaled(_denoised(mean, noise), template.onset)


def _shared_length(template: Template, bursts: Sequence[Signal]) -> int:
    """Data differ from burst to burst, and may spell out an address, so the template ends where
    the bursts stop agreeing."""
    aligned = _aligned(template, bursts)
    rows, onset = _rows(template, aligned), template.onset
    settled = min(2 * onset, len(template) - 1)
    scatter = power(rows - rows.mean(axis=0)).mean(axis=0)
    scatter = uniform_filter1d(scatter, max(8, len(template) // 100))
    # The noise, without the ramp.
    usual = np.quantile(scatter[: max(settled, FEWEST_SAMPLES)], 0.25)
    # Unlike data scatter by about the mean power, which is 1; 0.15 is where that begins.
    apart = np.flatnonzero(scatter[settled:] > 2 * usual + 0.15)
    ends = list(settled + apart[:1])
    if template.band > 0.2:  # modulated: one different bit is a sudden turn of the slow phase
        # A turn counts at 0.25 rad beyond three times the scatter of the first steps, which are
        # taken to be preamble.
        turns = np.diff([one.slow_phase for one in aligned] or [template.step_centres]).std(axis=0)
        sudden = template.step_centres[:-1][turns > 0.25 + 3 * np.median(turns[:8])]
        ends += list(sudden[sudden > settled][:1])
    if not ends:
        return len(template)
    # A pulse begins well before it can be seen.
    return max(int(0.95 * min(ends)) - 8, settled, FEWEST_SAMPLES)


def decimation_for(template: Template) -> int:
    """Leaves the ramp 16 samples, and four times the band that the template fills."""
    return max(1, int(min(template.onset / 16, 0.25 / template.band)))


def learn_template(bursts: Sequence[Signal], has_onset: bool) -> Template:
    bursts = spread_over(bursts, MOST_BURSTS)
    before, after = extent(bursts, has_onset)

    def from_one(burst: Signal) -> Template:
        wave = cut(burst.signal, ((burst.onset or 0) if has_onset else 0) - before, before + after)
        # The mean frequency, which for a modulated burst is not its strongest line.
        turn = np.angle(np.vdot(wave[:-1], wave[1:])) if before <= 32 else carrier_offset(wave)
        return _scaled(_core.mix_down(wave, turn), before)

    def agreement(template: Template) -> float:
        return sum(map(template.likeness, _aligned(template, spread_over(bursts, 16))))

    # It starts from the best of 8 bursts, judged on 16, since any one may be wild.
    template = _averaged(max(map(from_one, spread_over(bursts, 8)), key=agreement), bursts)
    for _ in range(2):
        template = _scaled(template.wave[: _shared_length(template, bursts)], before)
        template = _averaged(template, bursts)
    return template
