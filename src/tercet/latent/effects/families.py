"""The three families of outcome, each a `log_row` for `VariationalEM`.

A row is a dict of `x`, `w`, `y`, `offset` and `trials`. `x` holds the columns of the fixed
effects, and `w` those whose coefficients vary by group. The latents reach a row only through its
linear predictor, which is normal under q. So the ELBO needs no grid over them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax.scipy.special import gammaln

from tercet.latent.effects.covariance import Params, draw_latents, group_effect, log_normal
from tercet.latent.variational.group_data import Grouped, count
from tercet.latent.variational.terms import normal_quadrature
from tercet.predictive.numerics import Array

_LEAST_VARIANCE = 1e-14  # A square root has no derivative at zero.


def _predictor(params: Params, z: Array, rows: Any) -> Array:
    effect = (rows["w"] * group_effect(params, z)).sum(axis=-1)
    return rows["x"] @ params["beta"] + rows["offset"] + effect


@dataclass(frozen=True)
class Family(ABC):
    """How an outcome depends on its linear predictor."""

    title: ClassVar[str]
    nodes: ClassVar[int | None] = None

    def __call__(self, params: Params, z: Array, row: Any) -> Array:
        return self._log_density(params, _predictor(params, z, row), None, row)

    def expectation(self, params: Params, mean: Array, root: Array, row: Any) -> Array:
        variance = jnp.sum((group_effect(params, root.T) @ row["w"]) ** 2)
        return self._log_density(params, _predictor(params, mean, row), variance, row)

    def weights(self, params: Params, z: Array, data: Grouped) -> Array:
        """Each row's information about its predictor, given each group's latents."""
        predictor = _predictor(params, z[data.groups], data.rows)
        return self._weight(params, predictor, data.rows["trials"])

    def simulate(self, rng: np.random.Generator, params: Params, data: Grouped) -> Grouped:
        z = draw_latents(rng, params, (count(data), data.rows["w"].shape[1]))
        predictor = _predictor(params, z[data.groups], data.rows)
        y = self._draw(rng, params, predictor, data.rows["trials"])
        return Grouped(data.rows | {"y": y.astype(np.float64)}, data.groups)

    @abstractmethod
    def _log_density(self, params: Params, at: Array, variance: Array | None, row: Any) -> Array:
        """At a predictor; given a `variance`, averaged over a normal one around it."""

    @abstractmethod
    def _weight(self, params: Params, at: Array, trials: Array) -> Array: ...

    @abstractmethod
    def _draw(
        self, rng: np.random.Generator, params: Params, at: Array, trials: Array
    ) -> Array: ...


class GaussianFamily(Family):
    title = "Gaussian"
    nodes = 2  # exact for its bound

    def _log_density(self, params: Params, at: Array, variance: Array | None, row: Any) -> Array:
        noise = params["noise_variance"]
        return log_normal(row["y"] - at, noise) - (0 if variance is None else variance / 2 / noise)

    def _weight(self, params: Params, at: Array, trials: Array) -> Array:
        return np.full_like(at, 1 / params["noise_variance"])

    def _draw(self, rng: np.random.Generator, params: Params, at: Array, trials: Array) -> Array:
        return rng.normal(at, np.sqrt(params["noise_variance"]))


class BinomialFamily(Family):
    title = "Binomial (logit link)"

    def _log_density(self, params: Params, at: Array, variance: Array | None, row: Any) -> Array:
        y, trials = row["y"], row["trials"]
        ways = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)
        softplus = jnp.logaddexp(0.0, at) if variance is None else _mean_softplus(at, variance)
        return ways + y * at - trials * softplus

    def _weight(self, params: Params, at: Array, trials: Array) -> Array:
        return trials * scipy.special.expit(at) * scipy.special.expit(-at)

    def _draw(self, rng: np.random.Generator, params: Params, at: Array, trials: Array) -> Array:
        return rng.binomial(trials.astype(np.int64), scipy.special.expit(at))


class PoissonFamily(Family):
    title = "Poisson (log link)"

    def _log_density(self, params: Params, at: Array, variance: Array | None, row: Any) -> Array:
        mean = jnp.exp(at if variance is None else at + variance / 2)
        return row["y"] * at - mean - gammaln(row["y"] + 1)

    def _weight(self, params: Params, at: Array, trials: Array) -> Array:
        return np.exp(at)

    def _draw(self, rng: np.random.Generator, params: Params, at: Array, trials: Array) -> Array:
        return rng.poisson(np.exp(at))


def _mean_softplus(mean: Array, variance: Array) -> Array:
    """E[log(1 + exp(x))] for a normal x, by quadrature, with exact first and second derivatives.

    It is written as its own Taylor expansion in (mean, sd) around the present point. So the nodes
    are summed once, not once for each parameter that JAX differentiates by.
    """
    nodes, weights = normal_quadrature(1, None)
    along = np.column_stack([np.ones_like(nodes), nodes])  # d x / d (mean, sd) at each node
    point = jnp.stack([mean, jnp.sqrt(variance + _LEAST_VARIANCE)])
    here = jax.lax.stop_gradient(point)
    x, away = along @ here, point - here
    chance = jax.nn.sigmoid(x)
    gradient = (weights * chance) @ along
    hessian = jnp.tensordot(weights * chance * (1 - chance), along[:, :, None] * along[:, None], 1)
    return weights @ jnp.logaddexp(0.0, x) + gradient @ away + away @ hessian @ away / 2


FAMILIES: dict[str, Family] = {
    "gaussian": GaussianFamily(),
    "binomial": BinomialFamily(),
    "poisson": PoissonFamily(),
}
