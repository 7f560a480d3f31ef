# SPDX-License-Identifier: GPL-3.0-or-later
"""The default method: the aligned complex envelope, and a linear discriminant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rfprint.errors import InputError
from rfprint.learning import folds
from rfprint.packing import packable
from rfprint.transient.alignment import Baseband, Template
from rfprint.transient.bursts import Burst
from rfprint.transient.gaussian import Discriminant
from rfprint.transient.method import FEWEST_BURSTS, Nearness, Reading, enough
from rfprint.transient.template import decimation_for, learn_template


@packable
@dataclass
class AlignedEnvelope:
    decimation: int
    template: Template
    discriminant: Discriminant
    noisiest: float  # of the training bursts
    # Nothing shows how bursts much cleaner than those behave. Format 1 did not keep it.
    quietest: float | None = None

    @property
    def samples_needed(self) -> int:
        return (len(self.template) + 2 * self.template.reach) * self.decimation

    @classmethod
    def fit(
        cls, bursts: Sequence[Burst], labels: np.ndarray, positions: np.ndarray, has_onset: bool
    ) -> "AlignedEnvelope":
        template = learn_template(bursts, has_onset)
        decimation = decimation_for(template)
        narrow = [Baseband.narrowed(burst, decimation, len(template)) for burst in bursts]
        if decimation > 1:
            template = learn_template(narrow, has_onset)
            template = replace(template, bins=min(template.bins, len(template) // 2))
        measured = {
            k: template.features(aligned)
            for k, aligned in enumerate(map(template.align, narrow))
            if aligned
        }
        kept = list(measured)
        if not enough(labels[kept], labels.max() + 1):
            raise InputError("one transmitter's bursts are much shorter than the others'")
        features, noise = map(np.array, zip(*measured.values()))
        splits = folds(labels[kept], visits=positions[kept])
        discriminant = Discriminant.fit(features, noise, labels[kept], splits)
        # The ends of the training bursts' noise, but for a few wild ones.
        return cls(decimation, template, discriminant, *np.quantile(noise, [0.99, 0.05]).tolist())

    def _measured(self, burst: Burst) -> tuple[np.ndarray, float, float] | None:
        """Its features, their noise, and where it starts."""
        narrow = Baseband.narrowed(burst, self.decimation, len(self.template) * self.decimation)
        if (aligned := self.template.align(narrow)) is None:
            return None
        features, noise = self.template.features(aligned)
        # What looks like noise in the burst may be another modulation; that must not excuse it.
        heard = 0 if burst.snr_db is None else 10 ** (-burst.snr_db / 10)
        # The 2 allows for the SNR being only an estimate.
        noise = min(noise, max(self.noisiest, 2 * heard / self.decimation))
        # A burst is trusted as a little cleaner than the cleanest in training, and no more. Without
        # those, they are taken to be 10 dB below the noisiest.
        noise = max(noise, 0.7 * (self.quietest or self.noisiest / 10))
        return features, noise, aligned.start * self.decimation

    def read(self, burst: Burst) -> Reading | None:
        return (measured := self._measured(burst)) and self.discriminant.read(*measured)

    def nearness(self, readings: Sequence[Reading], number: int, is_claimed: bool) -> Nearness:
        gaussians, farthest = self.discriminant.gaussians, self.discriminant.farthest
        return gaussians.nearness(readings, number, is_claimed, farthest)

    def with_bursts(self, number: int, bursts: Sequence[Burst]) -> "AlignedEnvelope":
        """Of a transmitter that is enrolled, or of the next."""
        measured = list(filter(None, map(self._measured, bursts)))
        if len(measured) < FEWEST_BURSTS:
            raise InputError("the bursts end before the transients that the model knows do")
        features, noise, _ = map(np.array, zip(*measured))
        return replace(self, discriminant=self.discriminant.with_bursts(number, features, noise))

    def without(self, number: int) -> "AlignedEnvelope":
        return replace(self, discriminant=self.discriminant.without(number))
