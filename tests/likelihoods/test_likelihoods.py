import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from likelihood_contract import check_contract
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from tercet import PosteriorPredictive, RuledOutWarning, TercetError
from tercet.likelihoods import (
    Asinh,
    Bounded,
    Log,
    Logit,
    Normal,
    NormalMixture,
    Rounded,
    Standardised,
    Straightened,
    Student,
    Warped,
)
from tercet.predictive.joined import Joined
from tercet.predictive.scores import summarise

COUNT = Rounded(Bounded(Warped(NormalMixture(), Straightened(Log(-1), 0, 30)), low=0))
LIKELIHOODS = {
    "normal": Normal(),
    "student": Student(5),
    "mixture": NormalMixture(),
    "log": Warped(Normal(), Log()),
    "straightened log": Warped(NormalMixture(), Straightened(Log(), 0.8, 5)),
    "asinh": Warped(Standardised(Normal(), -1, 1.5), Asinh(3, 2)),
    "logit": Warped(NormalMixture(), Logit(0, 100)),
    "tobit": Bounded(Normal(), 0, 1.5),
    "bounded student": Bounded(Student(), high=1),
    "zeros": Bounded(Warped(NormalMixture(), Straightened(Log(-0.5), 0, 9)), 0, hurdle="low"),
    "two atoms": Rounded(Bounded(Normal(), 0, 2, hurdle="both"), 0.1),
    "count": COUNT,
    "wide count": Rounded(Warped(Standardised(Normal(), 3, 1), Log())),
    "grades": Rounded(Normal(), 1, origin=0.5),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_the_contract(name):
    check_contract(LIKELIHOODS[name])


@pytest.mark.parametrize(
    ("likelihood", "oracle"),
    [
        (Student(5), stats.t(5, 0.3, 0.5 * 0.6**0.5)),
        (Warped(Normal(), Log(2)), stats.lognorm(0.5, 2, np.exp(0.3))),
        (Warped(Normal(), Asinh(1, 2)), stats.johnsonsu(-0.6, 2, 1, 2)),
        (Warped(Normal(), Logit(1, 9)), stats.johnsonsb(-0.6, 2, 1, 8)),
    ],
)
def test_named_families_match_scipy(likelihood, oracle):
    dist, p = likelihood.distribution(np.array(0.3), np.array(0.25), None), [0.01, 0.4, 0.999]
    assert_allclose(dist.quantile(p), y := oracle.ppf(p))
    assert_allclose(dist.log_prob(y), oracle.logpdf(y))
    assert_allclose([dist.mean(), dist.variance()], oracle.stats(), rtol=1e-6)


@given(st.integers(0, 1000), st.sampled_from(["count", "zeros", "two atoms"]))
def test_a_quantile_is_the_least_value_whose_cdf_reaches_its_level(seed, name):
    rng, likelihood = np.random.default_rng(seed), LIKELIHOODS[name]
    shape = rng.normal(size=(likelihood.shape_size, 4, 5))
    dist = likelihood.distribution(rng.normal(1, 1, (4, 5)), rng.lognormal(-1, 1, (4, 5)), shape)
    dist, p = dist.pooled(), rng.uniform(size=5)
    y = dist.quantile(p)
    assert (dist.cdf(y) >= p - 1e-9).all()
    assert (dist.cdf_below(y) <= p + 1e-9).all()
    assert_allclose(dist.quantile(dist.cdf(y)), y, atol=1e-7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mean", [-1e9, -50, 50, 1e9])
@pytest.mark.parametrize("variance", [1e-12, 1, 1e12])
def test_a_straightened_scale_stays_finite_and_within_its_bounds(mean, variance):
    dist = COUNT.distribution(np.array([mean]), np.array([variance]), np.zeros((6, 1)))
    assert 0 <= dist.mean() < 50 * (abs(mean) + 10 * variance**0.5)
    assert np.isfinite([dist.variance(), dist.crps(3.0), dist.log_prob(3.0)]).all()


def test_a_value_that_is_ruled_out_is_named():
    dist = COUNT.distribution(np.ones(3), np.ones(3), np.zeros((6, 3)))
    with pytest.warns(RuledOutWarning, match="at least 0, which rules out -2 in row 1"):
        assert summarise(dist, [1, -2, 0])["nll"] == np.inf
    with pytest.raises(TercetError, match="above 0, but 1 are not; the first is 0"):
        LIKELIHOODS["log"].observe(np.array([1.0, 0.0]))


def test_targets_of_different_kinds_join_as_columns():
    rng = np.random.default_rng(0)
    means, ones = rng.normal(size=(4, 3)), np.ones((4, 3))
    parts = [LIKELIHOODS[k].distribution(means, ones, None).pooled() for k in ("normal", "tobit")]
    joined, y = Joined.of(parts), rng.uniform(0, 1, (3, 2))
    assert isinstance(joined[:, 0], PosteriorPredictive)
    for index, part in enumerate(parts):
        assert_array_equal(joined.crps(y)[:, index], part.crps(y[:, index]))
        assert_array_equal(joined[1:].interval()[:, index], part.interval()[1:])
        found = joined.moment_matched().epistemic_variance[:, index]
        assert_allclose(found, part.moment_matched().epistemic_variance)


def test_likelihoods_import_no_jax_but_pass_through_it_once_it_comes():
    code = (
        "import sys, tercet; dist = tercet.likelihoods.Normal().distribution(0.0, 4.0, None);"
        "assert 'jax' not in sys.modules; import jax; print(jax.jit(lambda d: d.scale)(dist))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2.0\n"
