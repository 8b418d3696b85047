"""The profiled criterion m(theta) = max over psi of the ELBO, and its derivatives per group.

At the best psi its gradient is the ELBO's own, but its Hessian is the Schur complement

    H = v_tt - v_tp inv(v_pp) v_pt,

because psi moves with theta. Differentiating with psi held still gives v_tt alone, and standard
errors that are too small.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tercet.errors import TrainingError
from tercet.latent.variational.criterion import Criterion
from tercet.predictive.numerics import Array

_MAX_ITERATIONS = 300
_MAX_LOG_STEP = 2.0
# Below this Newton decrement a step's gain is lost in rounding, and the step is safe anyway.
SAFE_DECREMENT = 1e-5


@dataclass(frozen=True, eq=False)
class Profile:
    """The criterion at one `theta`, for n groups, p shared and q variational parameters."""

    theta: Array  # (p,)
    psi: Array  # (n, q)
    value: float
    scores: Array  # (n, p)
    hessians: Array  # (n, p, p)
    frozen_hessian: Array  # (p, p), summed over groups with psi held still
    sensitivity: Array  # (n, q, p): d psi / d theta


def second_order(function: Callable[[Array], Array], at: Array) -> tuple[Array, Array, Array]:
    """The value, gradient and Hessian in one pass."""

    def gradient(point: Array) -> tuple[Array, tuple[Array, Array]]:
        value, slope = jax.value_and_grad(function)(point)
        return slope, (value, slope)

    hessian, (value, slope) = jax.jacfwd(gradient, has_aux=True)(at)
    return value, slope, hessian


def _in_psi(term: Any, theta: Array, psi: Array, data: Any) -> tuple[Array, ...]:
    return second_order(lambda point: term(theta, point, data), psi)


def _in_both(term: Any, theta: Array, psi: Array, data: Any) -> tuple[Array, ...]:
    p = len(theta)
    return second_order(lambda both: term(both[:p], both[p:], data), jnp.concatenate([theta, psi]))


def curvatures(hessian: Array) -> tuple[Array, Array, Array]:
    """Eigenvalues and vectors of `-hessian` scaled to a unit diagonal, and that scale."""
    scale = np.sqrt(np.abs(np.diagonal(hessian, axis1=-2, axis2=-1)))
    scale = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(-hessian / scale[..., :, None] / scale[..., None, :])
    return values, vectors, scale


def ascent(gradient: Array, hessian: Array, logged: Array) -> tuple[Array, Array]:
    """Newton's step, turned uphill where the surface is not concave, and its decrement.

    The decrement is the squared distance to the top in standard errors. Leading axes are batches.
    """
    values, vectors, scale = curvatures(hessian)
    along = np.einsum("...ij,...i->...j", vectors, gradient / scale)
    step = np.einsum("...ij,...j->...i", vectors, along / np.maximum(np.abs(values), 1e-13)) / scale
    longest = np.abs(step * logged).max(axis=-1, keepdims=True)
    return step / np.maximum(longest / _MAX_LOG_STEP, 1), (step * gradient).sum(axis=-1)


def settled(decrement: Array, before: Array) -> Array:
    """Whether Newton's method has arrived, or is as near as rounding lets it come."""
    return (decrement < 1e-14) | ((decrement < 1e-8) & (decrement > before / 2))


def _finite(value: Array, gradient: Array, hessian: Array) -> Array:
    return np.isfinite(value) & np.isfinite(gradient).all(1) & np.isfinite(hessian).all((1, 2))


def _refuse(failed: Array, what: str) -> None:
    if failed.any():
        raise TrainingError(
            f"{what} for {failed.sum()} of {len(failed)} groups (the first has index "
            f"{failed.argmax()}); check the model and its starting values"
        )


def best_psi(criterion: Criterion, theta: Array, psi: Array | None = None) -> Array:
    """Maximise every group's ELBO at once, each with its own step length."""
    psi = np.tile(criterion.psi_start, (criterion.count, 1)) if psi is None else psi.copy()
    value, gradient, hessian = criterion.totals(_in_psi, theta, psi)
    _refuse(~_finite(value, gradient, hessian), "the ELBO or its derivatives are not finite")
    step, decrement = ascent(gradient, hessian, criterion.psi_logged)
    moving = ~settled(decrement, np.inf)
    for _ in range(_MAX_ITERATIONS):
        if not moving.any():
            break
        reached, gradient, hessian = criterion.totals(_in_psi, theta, psi + step, moving)
        uphill = (reached >= value) | (decrement < SAFE_DECREMENT)
        took = moving & uphill & _finite(reached, gradient, hessian)
        psi[took] += step[took]
        value[took], before = reached[took], decrement[took]
        step[moving & ~took] /= 4
        step[took], decrement[took] = ascent(gradient[took], hessian[took], criterion.psi_logged)
        moving[took] = ~settled(decrement[took], before)
    _refuse(moving, "the variational parameters did not converge")
    return psi + step


def profile(criterion: Criterion, theta: Array, near: Profile | None = None) -> Profile:
    """Evaluate the criterion at `theta`, starting each psi from where `near` points."""
    p = len(theta)
    guess = None if near is None else near.psi + near.sensitivity @ (theta - near.theta)
    psi = best_psi(criterion, theta, guess)
    value, gradient, hessian = criterion.totals(_in_both, theta, psi)
    _refuse(~_finite(value, gradient, hessian), "the ELBO or its derivatives are not finite")
    frozen, across, own = hessian[:, :p, :p], hessian[:, p:, :p], hessian[:, p:, p:]
    _refuse(curvatures(own)[0][:, 0] < 1e-13, "the variational parameters have no single optimum")
    sensitivity = -np.linalg.solve(own, across)
    schur = frozen + across.mT @ sensitivity
    return Profile(theta, psi, value.sum(), gradient[:, :p], schur, frozen.sum(0), sensitivity)
