import numpy as np
import pytest
from numpy.testing import assert_allclose

from tercet.inference.noise_level import best_noise_factor, held_out_noise_factor
from tercet.likelihoods import Normal, Outputs
from tercet.predictive.observation import ABOVE, Observation

RNG = np.random.default_rng(0)
Y, ONES = RNG.normal(size=(4000, 2)) * [1, 30], np.ones((4000, 2))
POINT = Outputs(np.zeros((1, 4000, 2)), ONES)


def test_one_draw_gives_each_outputs_weighted_mean_square():
    weight = RNG.uniform(size=Y.shape)
    found = best_noise_factor(Normal(), POINT, Observation(Y), weight)
    assert_allclose(found, np.average(Y**2, 0, weight), rtol=3e-3)


def test_the_doubt_is_not_counted_as_noise():
    draws = Outputs(RNG.normal(0, 0.6, (64, 4000, 2)) * [1, 30], ONES * [1, 900])
    assert_allclose(best_noise_factor(Normal(), draws, Observation(Y), ONES), 1 - 0.36, rtol=0.1)


@pytest.mark.parametrize(("limit", "expected"), [(0.5, [1, 900]), (-1e3, [1, 1])])
def test_censored_rows_count_by_their_tails_and_alone_say_nothing(limit, expected):
    seen = Observation(np.minimum(Y, limit), ABOVE * (limit < Y))
    assert_allclose(best_noise_factor(Normal(), POINT, seen, ONES), expected, rtol=0.1)


def test_few_rows_widen_the_factor_and_none_leave_it_alone():
    weight = np.c_[np.arange(4000) < 4, np.zeros(4000)]
    found = held_out_noise_factor(Normal(), POINT, Observation(Y), weight)
    assert_allclose(found, [1.5 * best_noise_factor(Normal(), POINT, Observation(Y), weight)[0], 1])
