"""Last layers that return a distribution."""

import math

import jax
import numpy as np
from flax import nnx

from tercet.predictive import Gamma, Gaussian
from tercet.predictive.numerics import Array

_SOFTPLUS_IS_ONE = math.log(math.e - 1)
_SMALLEST = 1e-6
FEATURE_SIZE = 0.25
"""A default variance network reads features of this size, so that one step moves it little."""


class ResidualScale(nnx.Variable):
    """The mean squared residual of each output, which the variance stage measures and sets.

    A network that multiplies its variance by this learns on unit-scale residuals, whatever the
    target's units.
    """


def positive(raw: Array) -> Array:
    """One at zero. It grows linearly, so that it cannot explode away from the data."""
    return jax.nn.softplus(raw + _SOFTPLUS_IS_ONE) + _SMALLEST


class GammaHead(nnx.Module):
    """Features to a Gamma over squared residuals, whose mean is the aleatoric variance.

    It starts as the best constant variance, with the concentration 1/2 of Gaussian noise.
    """

    def __init__(self, in_features: int, out_features: int, *, rngs: nnx.Rngs) -> None:
        self.linear = nnx.Linear(
            in_features, 2 * out_features, kernel_init=nnx.initializers.zeros, rngs=rngs
        )
        self.scale = ResidualScale(jax.device_put(np.ones(out_features, np.float32)))

    def __call__(self, features: Array) -> Gamma:
        raw_sd, raw_concentration = jax.numpy.split(self.linear(features), 2, axis=-1)
        concentration = positive(raw_concentration) / 2
        # The scale divides last, or the gradient would hold its square, which can overflow.
        unit_rate = concentration / positive(raw_sd) ** 2
        return Gamma(
            concentration, unit_rate / jax.numpy.broadcast_to(self.scale[...], raw_sd.shape)
        )


class GaussianHead(nnx.Module):
    """Features to a Gaussian. The mean stage trains such a model by likelihood, as a baseline."""

    def __init__(self, in_features: int, out_features: int, *, rngs: nnx.Rngs) -> None:
        self.linear = nnx.Linear(in_features, 2 * out_features, rngs=rngs)

    def __call__(self, features: Array) -> Gaussian:
        loc, raw_scale = jax.numpy.split(self.linear(features), 2, axis=-1)
        return Gaussian(loc, positive(raw_scale))


class SharedShape(nnx.Module):
    """A likelihood's shape, the same in every row. `start` is `(*one target's shape, size)`."""

    def __init__(self, start: np.ndarray) -> None:
        self.shape_parameters = nnx.Param(np.asarray(start, np.float32))

    def __call__(self, inputs: Array) -> Array:
        rows, shape = len(jax.tree.leaves(inputs)[0]), self.shape_parameters[...]
        return jax.numpy.broadcast_to(shape, (rows, *shape.shape))
