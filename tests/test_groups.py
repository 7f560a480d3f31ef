# SPDX-License-Identifier: GPL-3.0-or-later
"""The limits at which one EPC's reads count as two groups."""

import numpy as np
import pytest

from rfprint.tags.groups import second_tag, stretch_apart


@pytest.mark.parametrize("reads", [5, 6, 8, 12, 24, 96])
def test_one_tags_reads_are_hardly_ever_parted(reads):
    sets = np.random.default_rng(reads).standard_normal((600, reads, 11))
    for find in (second_tag, stretch_apart):
        assert np.mean([find(columns) is not None for columns in sets]) <= 0.01


@pytest.mark.parametrize("reads, apart", [(8, 40), (24, 14), (96, 10)])
def test_two_tags_reads_are(reads, apart):
    columns = np.random.default_rng(reads).standard_normal((reads, 11))
    columns[::2, 0] += apart
    assert (second_tag(columns) == np.arange(reads) % 2).all()
