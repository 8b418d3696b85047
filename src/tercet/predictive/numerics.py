"""One set of formulas for two kinds of array.

JAX arrays stay in JAX, so that predictives can be compiled and differentiated. Everything else
is computed by NumPy in float64, which JAX offers only behind a global flag.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special

Array = Any
Key = Any

_BISECTIONS = 64


def as_array(value: Any) -> Array:
    """Leave a JAX array in JAX, as floats; make anything else NumPy float64."""
    if not isinstance(value, jax.Array):
        return np.asarray(value, dtype=np.float64)
    return value if jnp.issubdtype(value.dtype, jnp.floating) else value.astype(float)


def in_jax(*arrays: Array) -> bool:
    return any(isinstance(array, jax.Array) for array in arrays)


def namespaces(*arrays: Array) -> tuple[Any, Any]:
    """The array module and the special functions that suit these arrays."""
    return (jnp, jax.scipy.special) if in_jax(*arrays) else (np, scipy.special)


def numpy_generator(key: Key) -> np.random.Generator:
    """A NumPy generator decided by a JAX key or an integer seed."""
    if isinstance(key, jax.Array):
        key = jax.random.key_data(key)
    return np.random.default_rng(np.asarray(key).ravel().tolist())


def standard_normal(key: Key, shape: tuple[int, ...], like: Array) -> Array:
    if in_jax(like) or isinstance(key, jax.core.Tracer):
        return jax.random.normal(key, shape)
    return numpy_generator(key).standard_normal(shape)


def bisect(increasing: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The root of `increasing` between two bounds, elementwise and traceable."""

    def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) / 2
        below = increasing(middle) < 0
        return jnp.where(below, middle, bounds[0]), jnp.where(below, bounds[1], middle)

    low, high = jax.lax.fori_loop(0, _BISECTIONS, halve, (low, high))
    return (low + high) / 2
