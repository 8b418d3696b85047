"""A linear model with known noise, whose posterior has a closed form."""

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import tercet

ADAM = optax.adam(0.05)
STAND_STILL = optax.sgd(0.0)
NOISE_SD = 0.5


class KnownNoise(nnx.Module):
    def __init__(self, variance):
        self.log_variance = nnx.Param(jnp.log(jnp.asarray([variance])))

    def __call__(self, inputs):
        variance = jnp.broadcast_to(jnp.exp(self.log_variance[...]), (len(inputs), 1))
        return tercet.Gamma(0.5, 0.5 / variance)


def make_rows(rows=128, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2)) @ np.array([[1.0, 0.6], [0.0, 0.8]])
    return x, x @ np.array([[1.0], [-0.5]]) + 0.3 + NOISE_SD * rng.normal(size=(rows, 1))


def exact_posterior(x, y, precision=1.0, temperature=1.0):
    """The mean and the precision matrix of (bias, kernel)."""
    design = np.hstack([np.ones((len(x), 1)), x])
    matrix = precision * np.eye(3) + temperature * design.T @ design / NOISE_SD**2
    return np.linalg.solve(matrix, temperature * design.T @ y[:, 0] / NOISE_SD**2), matrix


def run(stage, state):
    stage.prepare(state)
    return stage.train(state)


def warm_state(loader, model=None, variance=NOISE_SD**2):
    """A state with a trained mean and the given, untrained variance."""
    model = nnx.Linear(2, 1, rngs=nnx.Rngs(0)) if model is None else model
    noise, state = KnownNoise(variance), tercet.TrainingState(rng_state=0)
    options = tercet.SupervisedStageOptions
    run(tercet.MeanStage(model, tercet.create_optimizer(model, ADAM), loader, options(100)), state)
    optimizer = tercet.create_optimizer(noise, STAND_STILL)
    run(tercet.GammaVarianceStage(noise, optimizer, loader, options(1)), state)
    return state
