"""The count predictives against sums over a very fine grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from tercet.latent import BinomialLogitNormal, PoissonLogNormal

CASES = [
    (PoissonLogNormal(0.0, 0.5, 0.1), 400),
    (PoissonLogNormal(2.0, 0.0, 1e-4), 60),
    (PoissonLogNormal(5.0, 0.04, 0.01), 900),
    (BinomialLogitNormal(-1.0, 4.0, 1.0, 1), 1),
    (BinomialLogitNormal(0.5, 0.0, 0.01, 12), 12),
    (BinomialLogitNormal(1.0, 2.0, 0.2, 300), 300),
]


def masses(dist, counts):
    u = np.linspace(-9, 9, 901)
    predictor = dist.loc + u * np.sqrt(dist.group_variance + dist.doubt)
    if isinstance(dist, PoissonLogNormal):
        each = stats.poisson.pmf(counts[:, None], np.exp(predictor))
    else:
        each = stats.binom.pmf(counts[:, None], dist.trials, special.expit(predictor))
    return each @ special.softmax(-0.5 * u**2)


@pytest.mark.parametrize(("dist", "most"), CASES)
def test_every_method_agrees_with_the_masses(dist, most):
    counts = np.arange(most + 1)
    mass = masses(dist, counts)
    cdf, mean = mass.cumsum(), mass @ counts
    assert_allclose(np.exp(dist.log_prob(counts)), mass, rtol=1e-5, atol=1e-12)
    assert_allclose(dist.cdf(counts + 0.5), cdf, atol=1e-6)
    assert_allclose(dist.cdf_below([counts, counts + 0.5]), [cdf - mass, cdf], atol=1e-6)
    assert_allclose(np.exp(dist.log_survival(counts)), 1 - cdf, atol=1e-6)
    assert_allclose([dist.mean(), dist.variance()], [mean, mass @ (counts - mean) ** 2], rtol=1e-5)
    assert_allclose(dist.interval(0.9), np.searchsorted(cdf, [0.05, 0.95]))
    y = np.round(mean)
    assert dist.crps(y) == pytest.approx(((cdf - (counts >= y)) ** 2).sum(), rel=1e-3)
    draws = dist.sample(0, (4000,))
    assert draws.mean() == pytest.approx(mean, abs=4 * np.sqrt(dist.variance() / 4000))


def test_huge_counts_follow_their_lognormal_mean():
    dist, limit = PoissonLogNormal(16.0, 0.25, 0.0), stats.lognorm(0.5, scale=np.exp(16))
    y = np.round(limit.ppf([0.01, 0.3, 0.9]))
    assert_allclose(dist.log_prob(y), limit.logpdf(y), atol=1e-4)
    assert_allclose(dist.quantile([0.01, 0.3, 0.9]), y, rtol=1e-5)


def test_values_that_cannot_occur():
    dist = BinomialLogitNormal([0.0, 1.0, 2.0], 1.0, 0.1, [4, 4, 6])
    assert_allclose(dist.log_prob([-1, 0.5, 7]), -np.inf)
    assert_allclose(dist.cdf([-1, 4, 7]), [0, 1, 1])
    assert_allclose(dist.cdf_below([0, 5, 7]), [0, 1, 1])
    assert dist.step == 1
    assert_allclose(dist.quantile([0, 1, 1]), [0, 4, 6])
    assert dist.crps([4, 4, 9])[2] == pytest.approx(dist[2].crps(6) + 3)


def test_only_doubt_is_epistemic():
    dist = PoissonLogNormal(1.0, 0.3, 0.2)
    split = dist.moment_matched()
    assert split.epistemic_variance == pytest.approx(dist.mean() ** 2 * np.expm1(0.2))
    assert split.variance() == pytest.approx(dist.variance())
