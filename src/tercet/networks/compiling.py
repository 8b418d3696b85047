"""Keep compilation short and rare: for a small network it costs more than the training does."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import jax
import jax.extend.core
import numpy as np

from tercet.errors import TercetError
from tercet.networks.inputs import Inputs, as_arrays, bytes_per_row, row_count, shapes_of

# On a CPU this level compiles a quarter faster than the default, and the result runs as fast.
_CPU_OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 1}
# Splitting each pass over an array among cores that are busy already slows a step by a third.
_UNSPLIT = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
_CHUNK_ROWS = 256
_CHUNK_BYTES = 2**19


def is_tracing() -> bool:
    """Whether this code runs under `jax.jit`, `jax.grad` or another transformation."""
    return type(jax.extend.core.find_top_trace(())).__name__ != "EvalTrace"


def compiled(
    function: Callable[..., Any], *, shares_cores: bool = False, **settings: Any
) -> Callable[..., Any]:
    """`jax.jit`, with options that JAX accepts only outside other transformations."""
    options = _CPU_OPTIONS | (_UNSPLIT if shares_cores else {})
    plain = jax.jit(function, **settings)
    quick = jax.jit(function, compiler_options=options, **settings)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return (plain if is_tracing() or jax.default_backend() != "cpu" else quick)(*arguments)

    return call


def in_chunks(function: Callable[[Inputs], Any], inputs: Inputs, axis: int = 0) -> Any:
    """Apply `function` to a fixed number of rows at a time, and join its results along `axis`.

    One compiled program then serves any number of rows, in bounded memory.
    """
    if is_tracing():
        return function(as_arrays(inputs, jax.numpy.asarray))
    inputs = as_arrays(inputs)
    if not (count := row_count(inputs)):
        raise TercetError(f"inputs need at least one row; got shape {shapes_of(inputs)}")
    size = min(_CHUNK_ROWS, max(8, _CHUNK_BYTES // bytes_per_row(inputs)))

    def chunk(first: int, array: np.ndarray) -> np.ndarray:
        dtype = jax.dtypes.canonicalize_dtype(array.dtype)
        rows = array[first : first + size].astype(dtype, copy=False)
        return rows if len(rows) == size else rows[np.arange(size) % len(rows)]

    parts = [
        jax.tree.map(np.asarray, function(jax.tree.map(partial(chunk, first), inputs)))
        for first in range(0, count, size)
    ]
    given = (slice(None),) * axis + (slice(count),)
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis)[given], *parts)
