"""The three random-intercept models, written for `VariationalEM`.

A row is a dict of `x`, `y`, `offset` and `trials`. Its group's effect `z` is N(0, group_variance).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.special
from jax.scipy.special import gammaln

from tercet.latent.variational.units import Grouped, count
from tercet.predictive.gaussian import HALF_LOG_TWO_PI
from tercet.predictive.numerics import Array

Params = dict[str, Array]


def _log_normal(deviation: Array, variance: Array) -> Array:
    return -0.5 * deviation**2 / variance - 0.5 * jnp.log(variance) - HALF_LOG_TWO_PI


def log_effect(params: Params, z: Array, unit: None) -> Array:
    return _log_normal(z, params["group_variance"])


def _predictor(params: Params, z: Array, rows: Any) -> Array:
    return rows["x"] @ params["beta"] + rows["offset"] + z


def _log_gaussian(params: Params, z: Array, row: Any) -> Array:
    return _log_normal(row["y"] - _predictor(params, z, row), params["noise_variance"])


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


@dataclass(frozen=True)
class Family:
    title: str
    log_row: Callable[[Params, Array, Any], Array]
    draw: Callable[[np.random.Generator, Params, Array, Array], Array]
    variances: tuple[str, ...] = ("group_variance",)
    nodes: int | None = None

    def simulate(self, rng: np.random.Generator, params: Params, units: Grouped) -> Grouped:
        z = rng.normal(0.0, np.sqrt(params["group_variance"]), count(units))
        predictor = _predictor(params, z[units.groups], units.rows)
        y = self.draw(rng, params, predictor, units.rows["trials"])
        return Grouped(units.rows | {"y": y.astype(np.float64)}, units.groups)


FAMILIES = {
    "gaussian": Family(
        "Gaussian", _log_gaussian, _draw_gaussian, ("group_variance", "noise_variance"), nodes=2
    ),
    "binomial": Family("Binomial (logit link)", _log_binomial, _draw_binomial),
    "poisson": Family("Poisson (log link)", _log_poisson, _draw_poisson),
}
