"""A subnetwork, a custom prior, `model=` and a temperature at once, against the closed form."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from linear_gaussian import NOISE_SD, warm_state
from numpy.testing import assert_allclose, assert_equal
from small_runs import (
    LOADER,
    LONG,
    Langevin,
    Network,
    X,
    Y,
    posterior_stage,
    through,
    warm,
    weights,
)

import tercet

CENTRE, PRECISION, TEMPERATURE, RATE = 0.7, 30.0, 0.5, 0.25
METHODS = {
    "bbb": (tercet.BayesByBackprop(), 10),
    "psgld": (tercet.PreconditionedSGLD(1e-2, 2000, 5, decay=0.999), 25),
    "dropout": (tercet.MCDropout(optax.adam(optax.cosine_decay_schedule(1e-2, 4000))), 10),
    "laplace": (tercet.Laplace(), 1),
    "mclmc": (tercet.MCLMC(), 200),
    "sghmc": (tercet.SGHMC(), 120),
    "langevin": (Langevin(5e-4), 40),
}


class Plain(nnx.Module):
    def __init__(self, seed=0):
        self.linear = nnx.Linear(2, 1, rngs=nnx.Rngs(seed))

    def __call__(self, x):
        return self.linear(x)


class WithDropout(Plain):
    def __init__(self):
        super().__init__(seed=9)
        self.dropout = nnx.Dropout(RATE, rngs=nnx.Rngs(0))

    def __call__(self, x):
        return self.linear(self.dropout(x))


class Shifted:
    def log_prob(self, parameters):
        assert list(parameters["linear"]) == ["kernel"]
        return -PRECISION / 2 * jnp.sum((parameters["linear"]["kernel"] - CENTRE) ** 2)


@pytest.fixture(scope="module")
def plain():
    return warm_state(LOADER, Plain())


@pytest.mark.parametrize("name", METHODS)
def test_the_kernel_has_its_conditional_posterior(plain, name):
    (method, epochs), stand_in = METHODS[name], WithDropout()
    before = weights(stand_in)
    settings = {"prior": Shifted(), "model": stand_in, "temperature": TEMPERATURE}
    settings["inferred_subnetwork"] = nnx.PathContains("kernel")
    loader = LOADER if name in ("laplace", "mclmc") else LONG
    stage = posterior_stage(method, loader, epochs, settings=settings, num_draws=2000)
    through(stage, state=plain.branch())
    at_zero, *at_units = np.asarray(stage.predict(np.eye(3, 2, -1)).draws)[..., 0].T
    bias = weights(plain.model_components["mean_model"])["linear/bias"][0]
    assert_allclose(at_zero, bias, atol=1e-6)
    assert_equal(weights(stand_in), before)

    gram = X.T @ X
    if name == "dropout":
        gram += RATE / (1 - RATE) * np.diag(np.diag(gram))
    matrix = PRECISION * np.eye(2) + TEMPERATURE * gram / NOISE_SD**2
    pull = PRECISION * CENTRE + TEMPERATURE * X.T @ (Y[:, 0] - bias) / NOISE_SD**2
    mean, kernels = np.linalg.solve(matrix, pull), np.array(at_units) - bias
    if name == "dropout":
        assert_allclose(np.ptp(kernels, axis=1) * (1 - RATE), abs(mean), atol=0.01)
        assert_allclose((abs(kernels) < 1e-6).mean(axis=1), RATE, atol=0.03)
        return
    sd = np.diag(matrix) ** -0.5 if name == "bbb" else np.diag(np.linalg.inv(matrix)) ** 0.5
    assert_allclose((kernels.mean(axis=1) - mean) / sd, 0, atol=0.25)
    assert_allclose(kernels.std(axis=1), sd, rtol=0.12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": Plain()}, "parameter tree"),
        ({"inferred_subnetwork": nnx.PathContains("nowhere")}, "selects no parameter"),
    ],
)
def test_a_selection_that_does_not_fit_is_refused_at_prepare(settings, message):
    with pytest.raises(ValueError, match=message):
        posterior_stage(settings=settings).prepare(warm(Network))


def test_draws_can_be_compiled_and_differentiated_in_their_inputs():
    posterior = through(posterior_stage(), state=warm()).model_components["posterior"]
    key = jax.random.key(0)
    slope = jax.jit(jax.grad(lambda x: posterior.sample_means(x, key, 8).mean()))(X[:1])
    assert_allclose(slope[0], posterior.draws(key, 8).positions[:, 1:].mean(axis=0), rtol=1e-5)
    with pytest.raises(ValueError, match="outside compiled code"):
        jax.jit(lambda key: posterior.sample_means(X, key, 8))(key)
