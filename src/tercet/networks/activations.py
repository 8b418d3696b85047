"""The estimator's activations, for NumPy and JAX arrays. Model files name them."""

import math
from collections.abc import Callable

import numpy as np

from tercet.predictive.numerics import Array, namespaces

# sin(2 pi t) is about t (1 - 4 t^2) (A + B t^2 + C t^4), for t from -1/2 to 1/2.
_A, _B, _C = 6.2795, -15.979, 14.098


def relu(z: Array) -> Array:
    xp, _ = namespaces(z)
    # JAX's maximum has a slower gradient, which splits a tie.
    return np.maximum(z, 0) if xp is np else xp.where(z > 0, z, 0)


def squareplus(z: Array) -> Array:
    """(z + sqrt(z^2 + 1)) / 2: a smooth ReLU that needs no exponential."""
    return 0.5 * (z + namespaces(z)[0].sqrt(z * z + 1))


def wave(z: Array) -> Array:
    """A periodic polynomial within 0.001 of sin(z), which is far quicker on a CPU."""
    turns = _turns(z)
    square = turns * turns
    return turns * (1 - 4 * square) * (_A + square * (_B + _C * square))


def _turns(z: Array) -> Array:
    turns = z * (0.5 / math.pi)
    turns -= namespaces(z)[0].floor(turns + 0.5)
    return turns


def _wave_slope(z: Array) -> Array:
    square = _turns(z) ** 2
    by_turn = _A + square * (3 * (_B - 4 * _A) + square * (5 * (_C - 4 * _B) - 28 * _C * square))
    return by_turn * (0.5 / math.pi)


def _squareplus_slope(z: Array) -> Array:
    # The addend keeps XLA from its reciprocal square root, which can take ten times as long.
    return 0.5 + 0.5 * z / (namespaces(z)[0].sqrt(z * z + 1) + 1e-30)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": relu,
    "squareplus": squareplus,
    "wave": wave,
}
SLOPES: dict[str, Callable[[Array], Array]] = {
    "relu": lambda z: (z > 0).astype(z.dtype),
    "squareplus": _squareplus_slope,
    "wave": _wave_slope,
}
"""Their derivatives. Written out, they fuse into one pass over a layer."""
