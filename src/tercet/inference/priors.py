"""Priors over parameters."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from tercet.errors import require_positive
from tercet.predictive.numerics import Array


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
        leaves = jax.tree.leaves(parameters)
        constant = sum(leaf.size for leaf in leaves) * math.log(self.precision / (2 * math.pi))
        return (constant - self.precision * sum(jnp.sum(leaf**2) for leaf in leaves)) / 2
