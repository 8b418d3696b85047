from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from tercet.ensemble.stacking import apportion, stack
from tercet.tabular.fitting.outcomes import Outcome
from tercet.tabular.fitting.weighing import Entrant, weigh

ERRORS = stats.norm.ppf((np.arange(200) + 0.5) / 200)


def entrant(log_scores, is_network=True):
    outcome = Outcome(member=None, log_scores=log_scores, probes=None, end=None)
    return Entrant(SimpleNamespace(is_network=is_network), [outcome])


def test_networks_weights_move_halfway_to_equal():
    scores = stats.norm([[0], [0.9]]).logpdf(ERRORS)
    stacked = stack(scores, np.ones(200))
    assert stacked[0] > 0.75
    assert weigh(list(map(entrant, scores)), np.ones(200)) == pytest.approx(stacked / 2 + 0.25)


def test_a_member_with_ten_times_the_error_gets_no_weight_though_it_would_guard_the_tails():
    errors = stats.t(2).ppf(stats.norm.cdf(ERRORS))
    scores = stats.norm(0, [[1], [10]]).logpdf(errors)
    assert stack(scores, np.ones(200))[1] > 0.05
    assert weigh([entrant(scores[0], False), entrant(scores[1])], np.ones(200)).tolist() == [1, 0]


def test_stacking_finds_a_mixtures_weights_and_keeps_equal_members_equal():
    y = np.r_[np.full(300, -3.0), np.full(100, 3.0)]
    log_densities = stats.norm([[-3], [3], [3], [30]]).logpdf(y)
    assert_allclose(stack(log_densities, np.ones(400)), [0.75, 0.125, 0.125, 0], atol=1e-6)
    assert_allclose(stack(log_densities, np.where(y > 0, 3, 1))[0], 0.5, atol=1e-6)


@given(st.lists(st.floats(1e-6, 1), min_size=1, max_size=24), st.integers(1, 512))
def test_draws_are_shared_out_to_within_one(weights, total):
    shares = np.array(weights) / sum(weights)
    counts = apportion(shares, total)
    assert counts.sum() == total
    assert abs(counts - shares * total).max() <= 1
