import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from tercet import Batch
from tercet.tabular.fitting.stacking import Evidence, apportion, stack


def test_evidence_is_the_exact_leave_one_out_density_and_warier_of_a_slow_chain():
    y = np.random.default_rng(0).normal(size=20)
    means = stats.norm(y.mean(), 20**-0.5).ppf((np.arange(4000) + 0.5) / 4000)
    means = np.tile(means[:, None], 20)
    seen = stats.norm(y.mean(), np.sqrt(1 + 1 / 20))
    unseen = stats.norm((y.sum() - y) / 19, np.sqrt(1 + 1 / 19))
    rows = Batch(None, y[:, None])
    mixed = Evidence.of(means, np.ones_like(means), rows, np.ones(20), ess=4000)
    assert_allclose([mixed.log_density, mixed.cdf], [unseen.logpdf(y), unseen.cdf(y)], atol=3e-3)
    found = Evidence.of(means, np.ones_like(means), rows, np.ones(20), ess=3)
    assert_allclose(found.log_density, 2 * unseen.logpdf(y) - seen.logpdf(y), atol=5e-3)
    held_out = Evidence.of(means, np.ones_like(means), rows, np.zeros(20), ess=3)
    assert_allclose([held_out.log_density, held_out.cdf], [seen.logpdf(y), seen.cdf(y)], atol=1e-3)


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
