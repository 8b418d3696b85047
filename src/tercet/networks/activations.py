"""The estimator's activations, for NumPy and JAX arrays. Model files name them."""

import math
from collections.abc import Callable

import numpy as np

from tercet.predictive.numerics import Array, namespaces


def relu(z: Array) -> Array:
    xp, _ = namespaces(z)
    # JAX's maximum has a slower gradient, which splits a tie.
    return np.maximum(z, 0) if xp is np else xp.where(z > 0, z, 0)


def squareplus(z: Array) -> Array:
    """(z + sqrt(z^2 + 1)) / 2: a smooth ReLU that needs no exponential."""
    xp, _ = namespaces(z)
    lifted = z * z + 1
    # XLA turns this quotient into its quick reciprocal square root.
    return 0.5 * (z + (np.sqrt(lifted) if xp is np else lifted * (1 / xp.sqrt(lifted))))


def wave(z: Array) -> Array:
    """A periodic polynomial within 0.001 of sin(z), which is far quicker on a CPU."""
    turns = z * (0.5 / math.pi)
    turns -= namespaces(z)[0].floor(turns + 0.5)
    square = turns * turns
    return turns * (1 - 4 * square) * (6.2795 + square * (-15.979 + 14.098 * square))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": relu,
    "squareplus": squareplus,
    "wave": wave,
}
