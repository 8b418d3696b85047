"""The three families of outcome, written for `VariationalEM`.

A row is a dict of `x`, `w`, `y`, `offset` and `trials`. `x` holds the columns of the fixed
effects, and `w` those whose coefficients vary by group.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.special
from jax.scipy.special import gammaln

from tercet.latent.effects.covariance import Params, draw_latents, group_effect, log_normal
from tercet.latent.variational.units import Grouped, count
from tercet.predictive.numerics import Array


def _predictor(params: Params, z: Array, rows: Any) -> Array:
    effect = (rows["w"] * group_effect(params, z)).sum(axis=-1)
    return rows["x"] @ params["beta"] + rows["offset"] + effect


def _log_gaussian(params: Params, z: Array, row: Any) -> Array:
    return log_normal(row["y"] - _predictor(params, z, row), params["noise_variance"])


def _log_binomial(params: Params, z: Array, row: Any) -> Array:
    y, trials, logit = row["y"], row["trials"], _predictor(params, z, row)
    ways = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)
    return ways + y * logit - trials * jnp.logaddexp(0.0, logit)


def _log_poisson(params: Params, z: Array, row: Any) -> Array:
    log_mean = _predictor(params, z, row)
    return row["y"] * log_mean - jnp.exp(log_mean) - gammaln(row["y"] + 1)


def _draw_gaussian(rng: np.random.Generator, params: Params, mean: Array, trials: Array) -> Array:
    return rng.normal(mean, np.sqrt(params["noise_variance"]))


def _draw_binomial(rng: np.random.Generator, params: Params, logit: Array, trials: Array) -> Array:
    return rng.binomial(trials.astype(np.int64), scipy.special.expit(logit))


def _draw_poisson(rng: np.random.Generator, params: Params, log: Array, trials: Array) -> Array:
    return rng.poisson(np.exp(log))


def _weight_gaussian(params: Params, mean: Array, trials: Array) -> Array:
    return np.full_like(mean, 1 / params["noise_variance"])


def _weight_binomial(params: Params, logit: Array, trials: Array) -> Array:
    return trials * scipy.special.expit(logit) * scipy.special.expit(-logit)


def _weight_poisson(params: Params, log: Array, trials: Array) -> Array:
    return np.exp(log)


@dataclass(frozen=True)
class Family:
    title: str
    log_row: Callable[[Params, Array, Any], Array]
    draw: Callable[[np.random.Generator, Params, Array, Array], Array]
    weight: Callable[[Params, Array, Array], Array]  # a row's information about its predictor
    nodes: int | None = None

    def weights(self, params: Params, z: Array, units: Grouped) -> Array:
        """Each row's working weight, given each group's latents."""
        predictor = _predictor(params, z[units.groups], units.rows)
        return self.weight(params, predictor, units.rows["trials"])

    def simulate(self, rng: np.random.Generator, params: Params, units: Grouped) -> Grouped:
        z = draw_latents(rng, params, (count(units), units.rows["w"].shape[1]))
        predictor = _predictor(params, z[units.groups], units.rows)
        y = self.draw(rng, params, predictor, units.rows["trials"])
        return Grouped(units.rows | {"y": y.astype(np.float64)}, units.groups)


FAMILIES = {
    "gaussian": Family("Gaussian", _log_gaussian, _draw_gaussian, _weight_gaussian, nodes=2),
    "binomial": Family("Binomial (logit link)", _log_binomial, _draw_binomial, _weight_binomial),
    "poisson": Family("Poisson (log link)", _log_poisson, _draw_poisson, _weight_poisson),
}
