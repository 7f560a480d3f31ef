# SPDX-License-Identifier: GPL-3.0-or-later
import numpy as np
import pytest

from helpers import reads
from plain_features import plain_features
from rfprint.tags.features import NAMES, four_signals, paper_features
from synth import legal_link, standard_recording


@pytest.mark.parametrize("seed, ebn0_db, miller", [(0, 10, 1), (1, 25, 1), (2, 35, 1), (3, 20, 4)])
def test_features_equal_the_plain_ones(seed, ebn0_db, miller):
    found = reads(standard_recording(3, ebn0_db, seed, link=legal_link(40e3, miller))[0])
    assert len(found) == 3
    for read in found:
        for name, fast, plain in zip(
            NAMES, paper_features(read), plain_features(read), strict=True
        ):
            assert fast == pytest.approx(plain, rel=2e-3, abs=2e-5), name


def test_the_smaller_sets_are_the_first_seven_of_each_signal():
    (read,) = reads(standard_recording(1, 25)[0])
    every = paper_features(read).reshape(4, 26)
    np.testing.assert_array_equal(paper_features(read, 7), every[0, :7])
    np.testing.assert_array_equal(paper_features(read, 28), every[:, :7].ravel())


def test_the_normalised_levels_are_zero_and_one():
    """Eq. 3 as printed would give -1 and 0."""
    _, normalised, expected, _ = four_signals(reads(standard_recording(1, 30)[0])[0])
    assert [normalised[expected == level].mean() for level in (0, 1)] == pytest.approx(
        [0, 1], abs=1e-4
    )
