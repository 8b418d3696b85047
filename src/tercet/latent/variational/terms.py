"""The additive terms of a group's evidence lower bound (ELBO), as functions of flat vectors.

`theta` holds the shared parameters, positive ones as logs; `psi` is one group's variational
parameter. Every class here is hashable, so equal models share their compiled code.
"""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats

from tercet.errors import TercetError
from tercet.predictive.numerics import Array

_NODES_PER_AXIS = {1: 32, 2: 12, 3: 7, 4: 5}
_SOBOL_NODES = 1024


@dataclass(frozen=True)
class ParameterLayout:
    """Where each named parameter lies in `theta`."""

    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    positive: frozenset[str]

    def names(self) -> list[str]:
        """One name per element, such as `mu` or `beta[0]`."""
        return [
            name + (str(list(index)) if shape else "")
            for name, shape in self.shapes
            for index in np.ndindex(shape)
        ]

    def logged(self) -> Array:
        """Which elements of `theta` are logs."""
        flags = [np.full(math.prod(shape), name in self.positive) for name, shape in self.shapes]
        return np.concatenate(flags)

    def pack(self, params: Any) -> Array:
        flat = np.concatenate([np.ravel(params[name]) for name, _ in self.shapes], dtype=float)
        return np.log(flat, out=flat, where=self.logged())

    def unpack(self, theta: Array, xp: Any = jnp) -> dict[str, Array]:
        params, start = {}, 0
        for name, shape in self.shapes:
            value = theta[start : start + math.prod(shape)].reshape(shape)
            params[name] = xp.exp(value) if name in self.positive else value
            start += math.prod(shape)
        return params


@functools.cache
def normal_quadrature(dimension: int, per_axis: int | None) -> tuple[Array, Array]:
    """Fixed nodes `(K, dimension)` and weights `(K,)` that average over a standard normal.

    A Gauss-Hermite grid, or Sobol points where a grid would be too large. Both are exact for
    quadratics.
    """
    per_axis = per_axis or _NODES_PER_AXIS.get(dimension)
    if per_axis is None:
        normal = scipy.stats.qmc.MultivariateNormalQMC(np.zeros(dimension), rng=0)
        half = normal.random(_SOBOL_NODES // 2)
        half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
        return np.concatenate([half, -half]), np.full(_SOBOL_NODES, 1 / _SOBOL_NODES)
    nodes, weights = np.polynomial.hermite_e.hermegauss(per_axis)
    grid = np.array(list(itertools.product(range(per_axis), repeat=dimension)))
    return nodes[grid], (weights / weights.sum())[grid].prod(axis=1)


@dataclass(frozen=True)
class GaussianFactor:
    """q(z) = N(a, L L'), with `psi` = (a, log diag L, the rest of L unless `mean_field`)."""

    shape: tuple[int, ...]
    mean_field: bool
    per_axis: int | None

    @property
    def dimension(self) -> int:
        return math.prod(self.shape)

    def quadrature(self) -> tuple[Array, Array]:
        return normal_quadrature(self.dimension, self.per_axis)

    def logged(self) -> Array:
        """Which elements of `psi` are logs."""
        d = self.dimension
        return np.repeat([False, True, False], [d, d, 0 if self.mean_field else d * (d - 1) // 2])

    def latents(self, psi: Array) -> Array:
        """The quadrature nodes under q, shaped `(K, *shape)`."""
        d, (nodes, _) = self.dimension, self.quadrature()
        z = psi[None, :d] + jnp.exp(psi[None, d : 2 * d]) * nodes
        if len(psi) > 2 * d:
            z += nodes @ jnp.zeros((d, d)).at[np.tril_indices(d, -1)].set(psi[2 * d :]).T
        return z.reshape(-1, *self.shape)

    def mean_and_root(self, psi: Array) -> tuple[Array, Array]:
        """a and L."""
        d = self.dimension
        root = jnp.diag(jnp.exp(psi[d : 2 * d]))
        if len(psi) > 2 * d:
            root = root.at[np.tril_indices(d, -1)].set(psi[2 * d :])
        return psi[:d], root

    def moments(self, psi: Array) -> tuple[Array, Array]:
        """The mean `(n, d)` and covariance `(n, d, d)` of many groups' q, in NumPy."""
        d = self.dimension
        root = np.exp(psi[:, d : 2 * d, None]) * np.eye(d)
        if not self.mean_field:
            root[:, *np.tril_indices(d, -1)] = psi[:, 2 * d :]
        return psi[:, :d], root @ root.mT

    def entropy(self, psi: Array) -> Array:
        d = self.dimension
        return psi[..., d : 2 * d].sum(axis=-1) + d / 2 * math.log(2 * math.pi * math.e)


def _one_number(function: Callable[..., Array], *arguments: Any) -> Array:
    value = function(*arguments)
    if jnp.shape(value) != ():
        raise TercetError(
            f"{getattr(function, '__name__', 'the model')} must return one number; got shape "
            f"{jnp.shape(value)}. Sum over the group's observations"
        )
    return value


@runtime_checkable
class KnowsExpectation(Protocol):
    """A log density with a quicker way to its mean under q than a grid over the latents."""

    def expectation(self, params: Any, mean: Array, root: Array, data: Any) -> Array:
        """Its mean for z ~ N(mean, root root')."""


@dataclass(frozen=True)
class ExpectedTerm:
    """E_q[log_density(params, z, data)], plus q's entropy in one term of each group."""

    log_density: Callable[..., Array]
    layout: ParameterLayout
    factor: GaussianFactor
    with_entropy: bool

    def at_nodes(self, theta: Array, psi: Array, data: Any) -> Array:
        params = self.layout.unpack(theta)
        each = jax.vmap(lambda z: _one_number(self.log_density, params, z, data))
        return each(self.factor.latents(psi))

    def __call__(self, theta: Array, psi: Array, data: Any) -> Array:
        if isinstance(self.log_density, KnowsExpectation):
            mean, root = self.factor.mean_and_root(psi)
            expected = self.log_density.expectation(self.layout.unpack(theta), mean, root, data)
        else:
            expected = jnp.sum(self.at_nodes(theta, psi, data) * self.factor.quadrature()[1])
        return expected + self.factor.entropy(psi) if self.with_entropy else expected


@dataclass(frozen=True)
class WrittenTerm:
    """A group's whole ELBO, as its author wrote it."""

    elbo: Callable[..., Array]
    layout: ParameterLayout

    def __call__(self, theta: Array, psi: Array, data: Any) -> Array:
        return _one_number(self.elbo, self.layout.unpack(theta), psi, data)
