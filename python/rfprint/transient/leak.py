# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether the noise before the bursts gives their labels away. It comes from the receiver and the
day, so a set in which it does would flatter any method that can see it."""

from collections.abc import Sequence

import numpy as np

from rfprint.learning import Split
from rfprint.transient.bursts import FEWEST_SAMPLES, power
from rfprint.transient.dataset import Example


def _describe(quiet: np.ndarray) -> np.ndarray:
    """Its offset, level, quantisation and spectrum."""
    centred = quiet - quiet.mean()
    spectrum = power(np.fft.fft(centred)) / len(quiet)
    # Two bins each, in the shortest quiet.
    bands = [part.mean() for part in np.array_split(spectrum, 16)]
    steps = np.diff(np.unique(quiet.real))
    sizes = np.array([*bands, spectrum.mean(), spectrum.max(), steps.min() if len(steps) else 0])
    offset = quiet.mean() / (centred.std() + 1e-30)
    return np.r_[np.log(sizes + 1e-30), offset.real, offset.imag, np.mean(np.diff(quiet) == 0)]


def answers_from_noise(
    examples: Sequence[Example], splits: Sequence[Split]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The truth and a forest's answer for each tested burst. None without noise to go by."""
    from sklearn.ensemble import RandomForestClassifier

    lengths = np.array([len(example.burst.quiet) for example in examples])
    length = int(np.quantile(lengths, 0.1))  # the same for all, so that it tells nothing itself
    if length < FEWEST_SAMPLES:
        return None
    long_enough = np.flatnonzero(lengths >= length)
    rows = {k: _describe(examples[k].burst.quiet[:length]) for k in long_enough}
    labels = np.array([example.label for example in examples])
    truths, answers = [], []
    for split in splits:
        train, test = (np.intersect1d(part, long_enough) for part in split)
        if len(train) and len(test):
            forest = RandomForestClassifier(100, random_state=0)  # scikit-learn's default
            forest.fit([rows[k] for k in train], labels[train])
            truths.append(labels[test])
            answers.append(forest.predict([rows[k] for k in test]))
    return (np.concatenate(truths), np.concatenate(answers)) if truths else None
