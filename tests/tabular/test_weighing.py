from types import SimpleNamespace

import numpy as np
import pytest
import scoringrules
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime

from tercet.ensemble.stacking import MixtureLoss, apportion, stack
from tercet.likelihoods import NormalMixture, Standardised
from tercet.tabular.fitting.outcomes import Outcome
from tercet.tabular.fitting.weighing import Entrant, convergence, weigh

ERRORS = stats.norm.ppf((np.arange(200) + 0.5) / 200)


def entrant(dist, y, is_network=True):
    misses = dist.rvs((64, len(y)), random_state=int(dist.std().sum())) - y
    outcome = Outcome(member=None, log_scores=dist.logpdf(y), misses=misses, probes=None, end=None)
    return Entrant(SimpleNamespace(is_network=is_network, kind="any"), [outcome])


def test_the_loss_is_the_mixtures_nll_plus_the_log_of_its_crps_and_has_that_gradient():
    parts, shares = stats.norm([[0], [1]], [[1], [2]]), np.array([0.3, 0.7])
    misses = parts.rvs((256, 2, 200), random_state=0).swapaxes(0, 1) - ERRORS
    loss = MixtureLoss.of(parts.logpdf(ERRORS), misses, np.ones(200))
    crps = np.mean([scoringrules.crps_mixnorm(y, [0, 1], [1, 2], shares) for y in ERRORS])
    value, slope = loss.with_slope(shares)
    assert value == pytest.approx(
        np.log(crps) - np.log(shares @ parts.pdf(ERRORS)).mean(), abs=0.01
    )
    assert slope == pytest.approx(approx_fprime(shares, lambda w: loss.with_slope(w)[0]), abs=1e-5)


def test_an_exact_members_draws_count_as_independent_in_the_effective_sample_size():
    def member(probes):
        kept = SimpleNamespace(num_draws=200)
        return Outcome(member=kept, log_scores=None, misses=None, probes=probes, end=None)

    chains = Entrant(None, list(map(member, np.random.default_rng(0).normal(size=(2, 400, 32)))))
    _, ess = convergence([chains, Entrant(None, [member(None)])], np.array([0.5, 0.5]))
    assert ess == pytest.approx(1 / (0.25 / 800 + 0.25 / 200), rel=0.05)


def test_a_member_that_calls_its_largest_rows_noise_loses_though_it_suits_all_others():
    careless = stats.norm(0, np.where(np.arange(200) % 50, 1, 2000))
    members = [entrant(stats.norm(0, 1.4), ERRORS), entrant(careless, ERRORS)]
    assert weigh(members, np.ones(200))[0] > 0.85


@pytest.mark.parametrize(("times", "share"), [(10, 0.02), (100, 0)])
def test_a_far_less_exact_network_only_guards_the_tails(times, share):
    errors = stats.t(2).ppf(stats.norm.cdf(ERRORS))
    members = [entrant(stats.norm(), errors, False), entrant(stats.norm(0, times), errors)]
    assert weigh(members, np.ones(200))[1] == pytest.approx(share, rel=0.05)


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


def test_a_limit_keeps_a_mixtures_wide_part_sensible_on_loud_rows_and_leaves_quiet_ones_alone():
    variance = np.array([1e-6, 1.0])
    shape = np.repeat(
        [[0], [0], [0], [0], [0], [20.0]], 2, axis=1
    )  # the last part is 66 times wider
    free, limited = (
        Standardised(NormalMixture(limit), 0, 10)
        .distribution(np.zeros(2), variance, shape)
        .variance()
        for limit in (None, 2.0)
    )
    assert limited[0] == pytest.approx(free[0], rel=1e-3)
    assert limited[1] < 4 * 10**2 < free[1] / 30
