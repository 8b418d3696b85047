import jax
import numpy as np
from blackjax import diagnostics
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from tercet.inference.convergence import effective_sample_size, rhat


def chains(correlation, length):
    noise = np.random.default_rng(0).normal(size=(4, length, 3))
    return lfilter([1], [1, -correlation], noise, axis=1)


def test_effective_size_matches_the_closed_form_of_an_autoregression():
    assert_allclose(effective_sample_size(chains(0.8, 20_000)), 80_000 * 0.2 / 1.8, rtol=0.1)


def test_rhat_matches_blackjax_on_chains_that_disagree():
    values = chains(0.5, 200) + np.arange(4)[:, None, None]
    with jax.numpy_rank_promotion("allow"):
        assert_allclose(rhat(values), diagnostics.rhat(values), rtol=1e-3)
