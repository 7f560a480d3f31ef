# SPDX-License-Identifier: GPL-3.0-or-later
import numpy as np
import pytest

from rfprint import InputError
from rfprint.calibration import Crowd, check_false_accept, upper_limit


@pytest.mark.parametrize("count", [8, 40, 400])
@pytest.mark.parametrize(
    ("draw", "least"), [("standard_normal", 0), ("standard_exponential", 0.008)]
)
def test_a_limit_keeps_its_rate_however_few_values_set_it(count, draw, least):
    """A lighter tail than the exponential makes the limit cautious."""
    draw = getattr(np.random.default_rng(0), draw)
    beyond = [np.mean(draw(500) > upper_limit(draw(count), 0.01)) for _ in range(1000)]
    assert least < np.mean(beyond) < 0.012


@pytest.mark.parametrize("ways", [1, 3, 6])
def test_strangers_come_no_nearer_than_the_crowd_says(ways):
    random = np.random.default_rng(1)
    apart = random.random(50_000) ** (1 / ways)  # evenly through a ball
    crowd = Crowd(np.median(apart), 0.5, ways, 30)
    assert crowd.chance_within(crowd.reach(0.01)) == pytest.approx(0.01)
    assert 0.005 < np.mean(apart < crowd.reach(0.01)) < 0.011


@pytest.mark.parametrize("rate", [0, 1, -0.1, float("nan")])
def test_a_rate_that_means_nothing_is_refused(rate):
    with pytest.raises(InputError, match="false-accept"):
        check_false_accept(rate)
