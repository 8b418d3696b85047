import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tercet.inference.posteriors import pooled_predictive
from tercet.likelihoods import Normal, Outputs, Student
from tercet.predictive.shared_noise import SharedNoise, find_loadings, log_copula

LOADINGS = np.array([[0.8, 0.7, 0.6, 0.5, 0.4, 0.3], [0.4, -0.4, 0.4, -0.5, 0.6, -0.6]])


def correlation(loadings):
    return loadings.T @ loadings + np.diag(1 - np.sum(loadings**2, axis=0))


TRUTH = stats.multivariate_normal(cov=correlation(LOADINGS))


def test_the_copula_is_the_joint_density_over_the_marginal_ones():
    z = TRUTH.rvs(10, random_state=0)
    assert_allclose(log_copula(z, LOADINGS), TRUTH.logpdf(z) - stats.norm.logpdf(z).sum(axis=1))


def test_the_rank_and_the_correlations_are_found_and_independent_noise_has_none():
    found = find_loadings(TRUTH.rvs(3000, random_state=0))
    assert len(found) == 2
    assert_allclose(correlation(found), TRUTH.cov, atol=0.05)
    assert find_loadings(np.random.default_rng(0).normal(size=(300, 20))) is None


@pytest.mark.parametrize("noise", [Normal(), Student()], ids=repr)
def test_outputs_of_one_row_err_together_and_keep_their_own_distributions(noise):
    shape = np.zeros((noise.shape_size, 2, 3, 6)) if noise.shape_size else None
    draws = Outputs(np.zeros((2, 3, 6)), np.ones((3, 6)), shape)
    dist = pooled_predictive(noise, draws, SharedNoise.of(LOADINGS, 3))
    scores = stats.norm.ppf(dist.cdf(dist.sample(0, (4000,))))
    assert_allclose(np.cov(scores.reshape(4000, -1).T), np.kron(np.eye(3), TRUTH.cov), atol=0.08)
    part = dist[1, [0, 2]]
    found = np.corrcoef(stats.norm.ppf(part.cdf(part.sample(1, (4000,)))).T)[0, 1]
    assert found == pytest.approx(TRUTH.cov[0, 2], abs=0.04)
