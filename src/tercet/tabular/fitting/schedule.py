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


def cosine_adam(rate: float, steps: int, decay: float = 0.0) -> optax.GradientTransformation:
    """The rate falls from `rate` to zero over `steps`."""

    def init(parameters: Any) -> _State:
        zeros = np.zeros(sum(leaf.size for leaf in jax.tree.leaves(parameters)), np.float32)
        adam = optax.ScaleByAdamState(np.int32(0), zeros, zeros)
        return _State(adam, np.float32(rate), np.float32(decay), np.float32(steps))

    return optax.GradientTransformation(init, _update)


# One vector for all the parameters compiles faster than a few operations for each of them.
_ADAM = optax.flatten(optax.scale_by_adam(b2=0.99))


def _update(gradient: Any, state: _State, parameters: Any) -> tuple[Any, _State]:
    rate = state.rate * (1 + jnp.cos(jnp.pi * state.adam.count / state.steps)) / 2
    directions, adam = _ADAM.update(gradient, state.adam)
    updates = jax.tree.map(lambda d, p: -rate * (d + state.decay * p), directions, parameters)
    return updates, state._replace(adam=adam)
