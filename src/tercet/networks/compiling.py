"""Keep compilation short and rare: for a small network it costs more than the training does."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import jax
import jax.extend.core
import numpy as np

from tercet.errors import TercetError
from tercet.networks.inputs import Inputs, as_arrays, bytes_per_row, row_count, shapes_of

CpuOptions = tuple[tuple[str, Any], ...]
"""XLA's options by name, for compiling on a CPU."""

# This level compiles a quarter faster than the default, and the result runs as fast. The widest
# vectors, where a processor has them, take a tenth off a small network's step.
_ALWAYS: CpuOptions = (("xla_backend_optimization_level", 1), ("xla_cpu_prefer_vector_width", 512))
SHARED_CORES: CpuOptions = (("xla_disable_hlo_passes", "cpu-parallel-task-assigner"),)
"""Splitting each pass over an array among cores that are busy already slows a step by a third."""
_OLDER_GENERATOR = (
    ("xla_cpu_use_fusion_emitters", False),
    ("xla_cpu_parallel_codegen_split_count", 2),
)
LITTLE_WORK: CpuOptions = _OLDER_GENERATOR if jax.__version_info__ < (0, 11) else ()
"""Where JAX still has its older code generator: half the compiling, and a third more a step."""
_CHUNK_ROWS = 256
_CHUNK_BYTES = 2**19


def is_tracing() -> bool:
    """Whether this code runs under `jax.jit`, `jax.grad` or another transformation."""
    return type(jax.extend.core.find_top_trace(())).__name__ != "EvalTrace"


def compiled(
    function: Callable[..., Any], cpu_options: CpuOptions = (), **settings: Any
) -> Callable[..., Any]:
    """`jax.jit`, with options that JAX accepts only outside other transformations."""
    options = dict((*_ALWAYS, *cpu_options))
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
