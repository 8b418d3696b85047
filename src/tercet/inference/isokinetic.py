"""The integrator of MCLMC: motion at unit speed, which bends toward high density.

It equals BlackJAX's `isokinetic_velocity_verlet`, and a test holds it to that. This form takes
far fewer sums over the parameters, each of which is slow to compile.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from tercet.predictive.numerics import Array

_LEAST_SQUARED_GRADIENT = 1e-30


class Dynamics(NamedTuple):
    """`momentum` has unit length. Checkpoints hold these names."""

    position: Array
    momentum: Array
    logdensity: Array
    logdensity_grad: Array


def velocity_verlet(
    log_density: Callable[[Array], Array], before: Dynamics, step_size: Array, strides: Array
) -> tuple[Dynamics, Array]:
    """Half a turn, a move and half a turn; and the kinetic energy that they gain."""
    momentum, first_gain = _turn(before.momentum, strides * before.logdensity_grad, step_size / 2)
    position = before.position + step_size * strides * momentum
    value, gradient = jax.value_and_grad(log_density)(position)
    momentum, second_gain = _turn(momentum, strides * gradient, step_size / 2)
    return Dynamics(position, momentum, value, gradient), first_gain + second_gain


def _turn(momentum: Array, gradient: Array, time: Array) -> tuple[Array, Array]:
    """The exact turn of u under a constant gradient g, in d dimensions (Robnik et al., 2023).

    With e = g / |g|, c = e.u and delta = time |g| / (d - 1),

        u' = (u + e (sinh delta + c (cosh delta - 1))) / (cosh delta + c sinh delta),

    and the kinetic energy gains d - 1 times the logarithm of that denominator. Here both sides of
    the fraction are multiplied by exp(-delta), so that nothing overflows.
    """
    others = len(momentum) - 1
    squared, along = jnp.dot(jnp.stack([gradient, momentum]), gradient, precision="highest")
    length = jnp.sqrt(squared + _LEAST_SQUARED_GRADIENT)
    cosine, delta = along / length, time * length / others
    fall = -jnp.expm1(-delta)
    shortfall = (1 - cosine) * fall * (2 - fall) / 2  # of the denominator, from 1
    pull = fall * (2 - fall + cosine * fall) / 2
    turned = ((1 - fall) * momentum + pull / length * gradient) / (1 - shortfall)
    return turned, others * (delta + jnp.log1p(-shortfall))
