"""AdamW under a cosine schedule, with its settings in its state so that any run reuses the code."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tercet.predictive.numerics import Array


class _State(NamedTuple):
    adam: Any
    rate: Array
    decay: Array
    steps: Array


def cosine_adam(
    rate: float, steps: int, decay: float = 0.0, *, decays_vectors: bool = True
) -> optax.GradientTransformation:
    """The rate falls from `rate` to zero over `steps`. Vectors are biases and norms' scales."""

    def init(parameters: Any) -> _State:
        leaves = jax.tree.leaves(parameters)
        real = jnp.result_type(np.float32, *(leaf.dtype for leaf in leaves))
        zeros = np.zeros(sum(leaf.size for leaf in leaves), real)
        adam = optax.ScaleByAdamState(np.int32(0), zeros, zeros)
        return _State(adam, np.float32(rate), np.float32(decay), np.float32(steps))

    return optax.GradientTransformation(
        init, _update if decays_vectors else _update_sparing_vectors
    )


# One vector for all the parameters compiles faster than a few operations for each of them.
_ADAM = optax.flatten(optax.scale_by_adam(b2=0.99))


def _update(
    gradient: Any, state: _State, parameters: Any, least_rank: int = 0
) -> tuple[Any, _State]:
    rate = state.rate * (1 + jnp.cos(jnp.pi * state.adam.count / state.steps)) / 2
    directions, adam = _ADAM.update(gradient, state.adam)

    def move(direction: Array, value: Array) -> Array:
        return -rate * (direction + state.decay * value if value.ndim >= least_rank else direction)

    return jax.tree.map(move, directions, parameters), state._replace(adam=adam)


def _update_sparing_vectors(gradient: Any, state: _State, parameters: Any) -> tuple[Any, _State]:
    return _update(gradient, state, parameters, least_rank=2)
