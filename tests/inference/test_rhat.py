import jax
import numpy as np
from blackjax import diagnostics
from numpy.testing import assert_allclose
from scipy import special
from scipy.signal import lfilter

from tercet.inference.convergence import effective_sample_size, rhat


def chains(correlation, length):
    noise = np.random.default_rng(0).normal(size=(4, length, 3))
    return lfilter([1], [1, -correlation], noise, axis=1)


def test_effective_size_matches_the_closed_form_of_an_autoregression():
    assert_allclose(effective_sample_size(chains(0.8, 20_000)), 80_000 * 0.2 / 1.8, rtol=0.1)


def test_rhat_matches_blackjax_on_other_centres_on_other_spreads_and_on_ties():
    apart, unequal, tied = np.moveaxis(chains(0.5, 200), -1, 0)
    cases = apart + np.arange(4)[:, None], unequal * [[1], [1], [0.05], [0.05]], tied > 0
    values = np.stack(cases, axis=-1).astype(np.float32)
    with jax.numpy_rank_promotion("allow"):
        assert_allclose(rhat(values), jax.jit(diagnostics.rhat)(values), rtol=1e-3)
    assert list(rhat(values) > 1.2) == [True, True, False]


def test_effective_size_of_short_chains_counts_lag_zero_in_full():
    # Each half is constant, so all 4 lags have a correlation of 1, and 7 draws are worth one.
    stuck = np.repeat(np.arange(4.0), 4).reshape(2, 8)
    assert_allclose(effective_sample_size(stuck), 16 / 7)
    # With two draws in a half, tau = 1 + 2 rho_1. These halves have normal scores z, so that
    # W = mean (z_1 - z_0)^2 / 2, the autocovariance at lag 1 is -W / 4, and var+ = W / 2 + B.
    z = special.ndtri((np.arange(1, 9).reshape(4, 2) - 3 / 8) / 8.25)
    within, between = z.var(axis=1, ddof=1).mean(), z.mean(axis=1).var(ddof=1)
    rho = 1 - (within + within / 4) / (within / 2 + between)
    assert_allclose(effective_sample_size(np.arange(8.0).reshape(2, 4)), 8 / (1 + 2 * rho))
