"""Activations chosen by an array, so that networks of different kinds share compiled code."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from tercet.predictive.numerics import Array


def squareplus(z: Array) -> Array:
    """A smooth ReLU that needs no exponential."""
    lifted = z * z + 1
    return (z + lifted * jax.lax.rsqrt(lifted)) / 2


def wave(z: Array) -> Array:
    """A periodic polynomial within 0.001 of sin(z), which XLA computes far faster on a CPU."""
    turns = z / (2 * math.pi)
    turns -= jnp.floor(turns + 0.5)
    square = turns * turns
    return turns * (1 - 4 * square) * (6.2795 + square * (-15.979 + 14.098 * square))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda z: jnp.where(z > 0, z, 0),
    "squareplus": squareplus,
    "wave": wave,
}


@jax.custom_jvp
def activate(index: Array, z: Array) -> Array:
    """Apply the activation at `index` of `ACTIVATIONS`."""
    return jax.lax.switch(index, list(ACTIVATIONS.values()), z)


@activate.defjvp
def _with_slope(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    # Differentiating the switch itself would fill an array for every branch that is not taken.
    def value_and_slope(function: Callable[[Array], Array], z: Array) -> tuple[Array, Array]:
        return jax.jvp(function, (z,), (jnp.ones_like(z),))

    branches = [partial(value_and_slope, function) for function in ACTIVATIONS.values()]
    value, slope = jax.lax.switch(primals[0], branches, primals[1])
    return value, slope * tangents[1]
