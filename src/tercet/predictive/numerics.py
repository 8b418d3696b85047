"""One set of formulas for two kinds of array.

JAX arrays stay in JAX, so that predictives can be compiled and differentiated. Everything else
is computed by NumPy in float64, which JAX offers only behind a global flag. JAX is imported only
once one of its arrays has been met.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

Array = Any
Key = Any

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
LOG_ZERO = -1e30
"""Stands for log 0 where an infinity would make a gradient NaN."""
NORMAL_DRAWS = scipy.special.ndtri(np.arange(1, 200) / 200)
"""Stand for draws of a standard normal. The k-th is its k / 200 quantile, as it is on average."""

_BISECTIONS = 64


def in_jax(*arrays: Array) -> bool:
    kind = getattr(sys.modules.get("jax"), "Array", ())
    return any(not isinstance(array, np.ndarray) and isinstance(array, kind) for array in arrays)


def is_traced(value: Any) -> bool:
    return in_jax(value) and isinstance(value, sys.modules["jax"].core.Tracer)


def as_array(value: Any) -> Array:
    """Leave a JAX array in JAX, as floats; make anything else NumPy float64."""
    if not in_jax(value):
        return np.asarray(value, dtype=np.float64)
    xp, _ = namespaces(value)
    return value if xp.issubdtype(value.dtype, xp.floating) else value.astype(float)


def namespaces(*arrays: Array) -> tuple[Any, Any]:
    """The array module and the special functions that suit these arrays."""
    if not in_jax(*arrays):
        return np, scipy.special
    import jax.scipy.special

    return jax.numpy, jax.scipy.special


def log_sum_exp(values: Array, axis: int) -> Array:
    """log sum exp(values) along `axis`, without the checks that make SciPy's slow."""
    xp, _ = namespaces(values)
    peak = xp.maximum(values.max(axis=axis, keepdims=True), xp.finfo(values.dtype).min)
    if xp is not np:
        peak = sys.modules["jax"].lax.stop_gradient(peak)
    with np.errstate(divide="ignore"):
        return xp.log(xp.exp(values - peak).sum(axis=axis)) + peak.squeeze(axis)


def log_difference(greater: Array, lesser: Array) -> Array:
    """log(exp(greater) - exp(lesser))."""
    xp, _ = namespaces(greater, lesser)
    # Two values that round to the same differ by about their last digit.
    gap = xp.minimum(xp.maximum(lesser, LOG_ZERO) - xp.maximum(greater, LOG_ZERO), -1e-16)
    return greater + xp.log(-xp.expm1(gap))


def gauss_legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on the interval from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def numpy_generator(key: Key) -> np.random.Generator:
    """A NumPy generator decided by a JAX key or an integer seed."""
    if isinstance(key, np.random.Generator):
        return key
    if in_jax(key):
        key = sys.modules["jax"].random.key_data(key)
    return np.random.default_rng(np.asarray(key).ravel().tolist())


def jax_key(key: Key) -> Key:
    """A JAX key as it is, or the key of an integer seed."""
    return sys.modules["jax"].random.key(key) if isinstance(key, int | np.integer) else key


class Randomness:
    """Random arrays from one key: in JAX if the key is traced or `like` is in JAX, else NumPy."""

    def __init__(self, key: Key, like: Array) -> None:
        self._random = sys.modules["jax"].random if in_jax(like) or is_traced(key) else None
        self._key = jax_key(key) if self._random else numpy_generator(key)

    def key(self) -> Key:
        """A source of numbers that are independent of all the others."""
        if self._random is None:
            return self._key
        self._key, fresh = self._random.split(self._key)
        return fresh

    def uniform(self, shape: tuple[int, ...]) -> Array:
        if self._random is None:
            return self._key.random(shape)
        return self._random.uniform(self.key(), shape, minval=1e-7)  # 0 has no finite quantile

    def normal(self, shape: tuple[int, ...]) -> Array:
        if self._random is None:
            return self._key.standard_normal(shape)
        return self._random.normal(self.key(), shape)

    def index(self, count: int, shape: tuple[int, ...]) -> Array:
        if self._random is None:
            return self._key.integers(count, size=shape)
        return self._random.randint(self.key(), shape, 0, count)


def bisect(increasing: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The root of `increasing` between two bounds, elementwise and traceable."""
    import jax

    def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) / 2
        below = increasing(middle) < 0
        return jax.numpy.where(below, middle, bounds[0]), jax.numpy.where(below, bounds[1], middle)

    low, high = jax.lax.fori_loop(0, _BISECTIONS, halve, (low, high))
    return (low + high) / 2
