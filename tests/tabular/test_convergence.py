import jax
import numpy as np
import pytest
from blackjax import diagnostics
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from tercet.inference.convergence import effective_sample_size, rhat
from tercet.tabular.model.diagnostics import Assessment, Diagnostics, MemberRecord


def chains(correlation, length):
    noise = np.random.default_rng(0).normal(size=(4, length, 3))
    return lfilter([1], [1, -correlation], noise, axis=1)


def test_effective_size_matches_the_closed_form_of_an_autoregression():
    assert_allclose(effective_sample_size(chains(0.8, 20_000)), 80_000 * 0.2 / 1.8, rtol=0.1)


def test_rhat_matches_blackjax_on_chains_that_disagree():
    values = chains(0.5, 200) + np.arange(4)[:, None, None]
    with jax.numpy_rank_promotion("allow"):
        assert_allclose(rhat(values), diagnostics.rhat(values), rtol=1e-3)


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"coverage": 0.7}, "too narrow"),
        ({"rows": 12}, "gather more"),
        ({"rhat": 3.0}, "Raise the effort"),
        ({"members": [MemberRecord("sharp", 1.0, 0.0, "kept: interpolates")]}, "by heart"),
    ],
)
def test_each_fault_gets_its_own_advice(changes, advice):
    sound = {"target": "y", "basis": "held-out", "rows": 500, "nll": 1.0, "coverage": 0.9}
    sound |= {"rhat": 1.0, "ess": 200.0, "members": [MemberRecord("sharp", 1.0, 1.0, "kept")]}
    assert Diagnostics([Assessment(**sound)], []).problems == []
    [problem] = Diagnostics([Assessment(**sound | changes)], []).problems
    assert advice in problem
