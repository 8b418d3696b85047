"""Keep compilation short and rare: for a small network it costs more than the training does."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import jax.extend.core
import numpy as np

from tercet.errors import TercetError
from tercet.predictive.numerics import Array

# On a CPU this level compiles a quarter faster than the default, and the result runs as fast.
_CPU_OPTIONS = {"xla_backend_optimization_level": 1}
_CHUNK_ROWS = 256
_CHUNK_BYTES = 2**19


def is_tracing() -> bool:
    """Whether this code runs under `jax.jit`, `jax.grad` or another transformation."""
    return type(jax.extend.core.find_top_trace(())).__name__ != "EvalTrace"


def compiled(function: Callable[..., Any], **settings: Any) -> Callable[..., Any]:
    """`jax.jit`, with options that JAX accepts only outside other transformations."""
    plain = jax.jit(function, **settings)
    quick = jax.jit(function, compiler_options=_CPU_OPTIONS, **settings)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return (plain if is_tracing() or jax.default_backend() != "cpu" else quick)(*arguments)

    return call


def in_chunks(function: Callable[[Array], Any], inputs: Any, axis: int = 0) -> Any:
    """Apply `function` to a fixed number of rows at a time, and join its results along `axis`.

    One compiled program then serves any number of rows, in bounded memory.
    """
    if is_tracing():
        return function(jax.numpy.asarray(inputs))
    inputs = np.asarray(inputs)
    if not inputs.ndim or not len(inputs):
        raise TercetError(f"inputs need a first axis of at least one row; got shape {inputs.shape}")
    dtype = jax.dtypes.canonicalize_dtype(inputs.dtype)
    size = min(_CHUNK_ROWS, max(8, _CHUNK_BYTES // max(1, inputs[0].size * dtype.itemsize)))
    parts = []
    for first in range(0, len(inputs), size):
        chunk = inputs[first : first + size].astype(dtype, copy=False)
        full = chunk if len(chunk) == size else chunk[np.arange(size) % len(chunk)]
        parts.append(jax.tree.map(np.asarray, function(full)))
    given = (slice(None),) * axis + (slice(len(inputs)),)
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis)[given], *parts)
