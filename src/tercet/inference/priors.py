"""Priors over parameters."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from tercet.errors import require_positive
from tercet.predictive.numerics import Array

# Degrees of freedom: so few that a row of weights may be ten times smaller or larger than usual.
_NU = 2.0
_LEAST_GAIN = 0.3


class Prior(Protocol):
    """Anything with a differentiable log density, up to a constant.

    `parameters` is a nested dictionary of the inferred arrays, laid out as the mean model is. With
    averaged noise its top level has the keys `"mean_model"` and `"variance_model"`.
    """

    def log_prob(self, parameters: Any) -> Array: ...


@dataclass(frozen=True)
class IsotropicGaussianPrior:
    """Every parameter is independently N(0, 1 / precision)."""

    precision: float = 1.0

    def __post_init__(self) -> None:
        require_positive("precision", self.precision)

    def log_prob(self, parameters: Any) -> Array:
        size = sum(leaf.size for leaf in jax.tree.leaves(parameters))
        constant = size * math.log(self.precision / (2 * math.pi))
        return (constant - self.precision * sum_of_squares(parameters)) / 2


@dataclass(frozen=True)
class DefaultPrior(IsotropicGaussianPrior):
    """Stands for a prior that nobody chose, which a stage or a method may fit to the network."""


def sum_of_squares(tree: Any) -> Array:
    """As one product, which compiles far sooner than a sum for each array."""
    leaves = [jnp.ravel(leaf) for leaf in jax.tree.leaves(tree)]
    if not leaves:
        return 0.0
    flat = jnp.concatenate(leaves)
    return jnp.dot(flat, flat, precision="highest")


def adaptive_widths(parameters: Any) -> Any:
    """The scale of each array under `adaptive_log_prior`: the size of its trained values.

    A vector, such as a bias, has a scale of at least 1. A matrix has a floor too, so that one
    that started from zeros can still move.
    """

    def width(leaf: Array) -> np.ndarray:
        leaf = np.asarray(leaf, np.float32)
        least = 1 if leaf.ndim < 2 else _LEAST_GAIN / math.sqrt(len(leaf))
        return np.maximum(np.sqrt(np.mean(leaf**2)), np.float32(least))

    return jax.tree.map(width, parameters)


def adaptive_log_prior(parameters: Any, widths: Any) -> Array:
    """Automatic relevance determination (Neal, 1996), with the scales integrated out.

    A row w of a matrix holds the m weights that leave one input or hidden unit. They share a
    variance with an inverse-gamma prior, which makes the row a multivariate Student's t:

        log p(w) = -(nu + m) / 2 log(1 + |w|^2 / (nu width^2))

    The data can so switch off a whole row, or let it grow. A vector is N(0, width^2).
    """

    def log_prob(leaf: Array, width: Array) -> Array:
        if leaf.ndim < 2:
            return -((leaf / width) ** 2).sum() / 2
        rows = leaf.reshape(len(leaf), -1) / width
        return -(_NU + rows.shape[1]) / 2 * jnp.log1p((rows**2).sum(axis=1) / _NU).sum()

    return sum(jax.tree.leaves(jax.tree.map(log_prob, parameters, widths)))


def adaptive_draw(parameters: Any, widths: Any, generator: np.random.Generator) -> Any:
    """Arrays like `parameters`, drawn from `adaptive_log_prior`."""

    def draw(leaf: Array, width: Array) -> np.ndarray:
        normal = width * generator.standard_normal(leaf.shape)
        if leaf.ndim < 2:
            return normal
        return normal / np.sqrt(generator.chisquare(_NU, (len(leaf), *[1] * (leaf.ndim - 1))) / _NU)

    return jax.tree.map(draw, parameters, widths)


def adaptive_precision(parameters: Any, widths: Any) -> Any:
    """Each weight's expected precision, given its row: (nu + m) / (nu width^2 + |w|^2)."""

    def precision(leaf: Array, width: Array) -> Array:
        if leaf.ndim < 2:
            return jnp.full_like(leaf, width**-2)
        squares = (leaf**2).sum(axis=tuple(range(1, leaf.ndim)), keepdims=True)
        return jnp.broadcast_to((_NU + leaf[0].size) / (_NU * width**2 + squares), leaf.shape)

    return jax.tree.map(precision, parameters, widths)
