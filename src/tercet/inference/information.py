"""The Fisher information of any likelihood about the networks' outputs, by autodiff."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from tercet.likelihoods import Likelihood, Normal, Outputs
from tercet.predictive.numerics import Array
from tercet.predictive.observation import Observation
from tercet.training.batch import Batch

# The trapezoid rule over y = mean + sd sinh(u): exact for a Gaussian, and wide enough for a t.
_GRID = np.linspace(-3.2, 3.2, 25, dtype=np.float32)


def fisher_information(noise: Likelihood, outputs: Outputs, batch: Batch) -> Outputs:
    """E[(d log p(y) / d output)^2] for each output of each target, times the target's weight.

    Outputs are taken as orthogonal, as a symmetric noise's mean and variance are. A half line
    has no expectation to take, so it counts by its own curvature or squared slope.
    """

    if noise == Normal() and batch.censored is None:  # the closed form compiles far sooner
        by_mean = batch.sample_weight / outputs.variance
        return Outputs(by_mean, by_mean / (2 * outputs.variance))

    def log_score(at: Outputs, seen: Observation) -> Array:
        return seen.log_score(noise.distribution(*at))

    def slopes(at: Outputs, seen: Observation) -> Outputs:
        return jax.grad(lambda at: log_score(at, seen).sum())(at)

    def at_node(u: Array) -> tuple[Array, Outputs]:
        seen = Observation(outputs.mean + jnp.sqrt(outputs.variance) * jnp.sinh(u))
        return log_score(outputs, seen) + jnp.log(jnp.cosh(u)), slopes(outputs, seen)

    log_masses, scores = jax.vmap(at_node)(_GRID)
    masses = jax.nn.softmax(log_masses, axis=0)
    information = jax.tree.map(lambda s: (_like(masses, s, 1) * s**2).sum(axis=0), scores)
    if batch.censored is not None:
        seen = replace(batch, cell_width=None).observation
        own, change = jax.jvp(
            lambda mean: slopes(outputs._replace(mean=mean), seen),
            (outputs.mean,),
            (jnp.ones_like(outputs.mean),),
        )
        own = jax.tree.map(jnp.square, own)._replace(mean=jnp.maximum(-change.mean, 0))
        information = jax.tree.map(
            lambda a, b: jnp.where(_like(batch.censored, a), a, b), own, information
        )
    return jax.tree.map(lambda each: _like(batch.sample_weight, each) * each, information)


def _like(per_target: Array, output: Array, axis: int = 0) -> Array:
    """With the extra axis that a shape has, if `output` is one."""
    return per_target if per_target.ndim == output.ndim else jnp.expand_dims(per_target, axis)
