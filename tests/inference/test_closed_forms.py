import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from linear_gaussian import exact_posterior, make_rows, run, warm_state
from numpy.testing import assert_allclose
from small_runs import LOADER, LONG

import tercet

X, Y = make_rows()
METHODS = {
    "bbb": (tercet.BayesByBackprop(), 20, LONG),
    # A preconditioner that forgets as fast as the chain moves would widen it: hence the decay.
    "psgld": (tercet.PreconditionedSGLD(1e-2, burn_in=2000, thinning=10, decay=0.999), 50, LONG),
    "laplace": (tercet.Laplace(tune_prior=False), 1),
    "mclmc": (tercet.MCLMC(), 400),
    "sghmc": (tercet.SGHMC(), 400, LONG),
}


@pytest.fixture(scope="module")
def warm():
    return warm_state(LOADER)


def positions(warm, method, epochs, loader=LOADER, **settings):
    state, options = warm.branch(), tercet.PosteriorStageOptions(epochs, num_draws=2000)
    run(tercet.PosteriorStage(method, loader, loader.dataset_size, options, **settings), state)
    posterior = state.model_components["posterior"]
    return posterior.draws(0, None if posterior.num_draws else 4000)


@pytest.mark.parametrize("name", METHODS)
def test_linear_posterior_matches_the_closed_form(warm, name):
    # test_subnetworks.py holds each method to another prior and another temperature.
    found = positions(warm, *METHODS[name], prior=tercet.IsotropicGaussianPrior()).positions
    mean, matrix = exact_posterior(X, Y)
    sd = np.diag(matrix) ** -0.5 if name == "bbb" else np.diag(np.linalg.inv(matrix)) ** 0.5
    assert_allclose((found.mean(axis=0) - mean) / sd, 0, atol=0.2)
    assert_allclose(found.std(axis=0), sd, rtol=0.1)


def test_bayes_by_backprop_defaults_reach_the_exact_sd_in_600_steps():
    # Independent inputs, since a mean-field posterior cannot hold a correlation.
    x = np.random.default_rng(3).normal(size=X.shape)
    y = Y + (x - X) @ np.array([[1.0], [-0.5]])
    loader = tercet.ArrayLoader(x, y, 32)
    found = positions(warm_state(loader), tercet.BayesByBackprop(), 150, loader).positions
    _, matrix = exact_posterior(x, y)
    assert_allclose(found.std(axis=0), np.diag(np.linalg.inv(matrix)) ** 0.5, rtol=0.25)


def test_laplace_keeps_a_prior_that_it_is_given(warm):
    found = positions(warm, tercet.Laplace(), 1, prior=tercet.IsotropicGaussianPrior(500.0))
    assert_allclose(found.positions.mean(axis=0), exact_posterior(X, Y, 500.0)[0], atol=3e-3)


@pytest.mark.parametrize("rank", [3, 2])
def test_low_rank_laplace_keeps_the_correlations_that_a_diagonal_drops(warm, rank, monkeypatch):
    monkeypatch.setattr("tercet.inference.laplace._LEAST_RANK", rank)
    monkeypatch.setattr("tercet.inference.laplace._RANK", rank)
    found = positions(warm, tercet.Laplace("low_rank", tune_prior=False), 1).positions
    matrix, precision = exact_posterior(X, Y)[1], np.linalg.inv(np.cov(found.T))
    assert_allclose(np.diag(precision), np.diag(matrix), rtol=0.08)
    if rank == 3:
        assert_allclose(precision, matrix, atol=0.06 * matrix.max())
        assert_allclose(found.mean(axis=0), exact_posterior(X, Y)[0], atol=5e-3)


def test_laplace_picks_the_precision_of_greatest_evidence(warm):
    from scipy import optimize, stats

    design = np.hstack([np.ones((len(X), 1)), X])

    def negative_evidence(log_precision):
        covariance = design @ design.T / np.exp(log_precision) + 0.25 * np.eye(len(X))
        return -stats.multivariate_normal(cov=covariance).logpdf(Y[:, 0])

    best = np.exp(optimize.minimize_scalar(negative_evidence, bounds=(-5, 5)).x)
    state = warm.branch()
    run(
        tercet.PosteriorStage(tercet.Laplace(), LOADER, 128, tercet.PosteriorStageOptions(2)), state
    )
    scale = state.model_components["posterior"].scale.astype(float)
    prior_part = np.linalg.inv(scale @ scale.T) - design.T @ design / 0.25
    assert_allclose(np.diag(prior_part), best, rtol=0.07)


class NormalInverseGamma:
    """w | v ~ N(0, 10 v I) and v ~ InvGamma(2, 0.1), with the Jacobian of log v."""

    def log_prob(self, parameters):
        weights = parameters["mean_model"]["kernel"]
        log_v = parameters["variance_model"]["log_variance"][0]
        return -(weights.size / 2 + 2) * log_v - (jnp.sum(weights**2) / 20 + 0.1) * jnp.exp(-log_v)


@pytest.mark.parametrize(("temperature", "aleatoric"), [(1.0, 0.041338), (0.5, 0.062171)])
@pytest.mark.parametrize(
    "method", [tercet.MCLMC(2000, burn_in=5000), tercet.SGHMC(heat=0.05, burn_in=5000)], ids=type
)
def test_averaged_noise_matches_the_conjugate_model(method, temperature, aleatoric):
    def features(x):
        return np.vander(x, 4, increasing=True)

    x, y = np.array([-2, -1.5, -1, 1, 1.5, 2]), np.array([-0.8, -1.1, -0.7, 0.9, 1.1, 0.8])
    loader = tercet.ArrayLoader(features(x), y[:, None], 6)
    warm = warm_state(loader, nnx.Linear(4, 1, use_bias=False, rngs=nnx.Rngs(0)), variance=0.05)
    if isinstance(method, tercet.SGHMC):
        batch = tercet.Batch(jnp.asarray(features(x)), jnp.asarray(y[:, None]))

        def loader(*, split, epoch):
            return [batch] * 1000

    state, options = warm.branch(), tercet.PosteriorStageOptions(100, num_draws=4000)
    settings = {"noise": "averaged", "temperature": temperature}
    settings["subsamples"] = isinstance(method, tercet.SGHMC)
    stage = tercet.PosteriorStage(method, loader, 6, options, NormalInverseGamma(), **settings)
    run(stage, state)
    dist = stage.predict(features(np.array([1.5, 0, 3]))).to_numpy()[:, 0]
    assert_allclose(dist.moment_matched().aleatoric_variance, aleatoric, rtol=0.1)
    if temperature == 1:
        assert_allclose(dist.mean(), [1.026108, 0.099878, -0.928716], atol=0.06)
        epistemic = dist.moment_matched().epistemic_variance
        assert_allclose(epistemic, [0.016057, 0.030714, 0.899009], rtol=0.15)
        half_width = np.diff(dist.interval(0.95))[:, 0] / 2
        assert_allclose(half_width, [0.477447, 0.534948, 1.932553], rtol=0.08)
