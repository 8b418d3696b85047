from types import SimpleNamespace

import blackjax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from tercet import Gaussian
from tercet.predictive.observation import Observation
from tercet.tabular.fitting.judging import Outcome
from tercet.tabular.fitting.leave_one_out import UnseenScores, pareto_k
from tercet.tabular.fitting.stacking import apportion, stack
from tercet.tabular.fitting.weighing import Weighed


def test_the_score_is_the_exact_leave_one_out_density_and_warier_of_a_slow_chain():
    y = np.random.default_rng(0).normal(size=20)
    means = stats.norm(y.mean(), 20**-0.5).ppf((np.arange(4000) + 0.5) / 4000)
    means = np.tile(means[:, None], 20)
    seen = stats.norm(y.mean(), np.sqrt(1 + 1 / 20))
    unseen = stats.norm((y.sum() - y) / 19, np.sqrt(1 + 1 / 19))

    def scores(power, ess):
        return UnseenScores.of(Gaussian(means, 1.0), Observation(y), np.full(20, power), ess)

    mixed, slow, held_out = scores(1, ess=4000), scores(1, ess=3), scores(0, ess=3)
    assert_allclose([mixed.log_score, mixed.pit[0]], [unseen.logpdf(y), unseen.cdf(y)], atol=3e-3)
    assert_allclose(slow.log_score, 2 * unseen.logpdf(y) - seen.logpdf(y), atol=5e-3)
    assert_allclose([held_out.log_score, held_out.pit[1]], [seen.logpdf(y), seen.cdf(y)], atol=1e-3)


def test_k_hat_is_the_shape_of_a_pareto_tail_and_equals_blackjaxs():
    shapes = np.array([0.1, 0.5, 0.9])
    ratios = stats.genpareto(shapes).ppf((np.arange(4000)[:, None] + 0.5) / 4000)
    assert_allclose(pareto_k(np.log(ratios)), shapes, atol=0.04)
    log_ratios = np.random.default_rng(0).normal(size=(256, 3)) * [0.1, 1, 4]
    expected = [blackjax.diagnostics.psis_weights(jnp.array(each))[1] for each in log_ratios.T]
    assert_allclose(pareto_k(log_ratios), expected, atol=1e-3)


def test_k_hat_sees_that_ninety_parameters_are_too_many_for_a_hundred_rows():
    def share_of_high_k(parameters):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(100, parameters))
        y = rng.normal(X @ rng.normal(size=parameters))
        covariance = np.linalg.inv(X.T @ X + np.eye(parameters))
        means = rng.multivariate_normal(covariance @ X.T @ y, covariance, 256) @ X.T
        return np.mean(pareto_k(-stats.norm(means).logpdf(y)) > 0.7)

    assert share_of_high_k(3) < 0.02 < 0.5 < share_of_high_k(90)


@pytest.mark.parametrize(("power", "share"), [(1, 0.5), (0, 1)])
def test_a_chain_takes_over_half_the_weight_only_on_rows_that_it_never_saw(power, share):
    def outcome(score):
        scores = SimpleNamespace(log_score=np.full(9, score), log_ratios=np.full((4, 9), power))
        return Outcome(member=None, scores=scores, probes=None, fault=None)

    plans, outcomes = [SimpleNamespace(kind="smooth")] * 4, list(map(outcome, [3, 0, 0, 0]))
    assert Weighed.of(plans, outcomes, np.ones(9), draws=96).shares[0] == share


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
