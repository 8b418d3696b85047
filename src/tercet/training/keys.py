"""The random numbers of training.

On a CPU, JAX's default generator takes longer to draw a small network's noise than the network
takes to compute its gradient, and it is slow to compile. Training therefore uses keys of its own,
which work with all of `jax.random`. Each number is a keyed counter put through two rounds of a
32-bit multiply-xorshift mixer, which XLA fuses into whatever consumes it.
"""

import math
import zlib
from typing import Any

import jax
import jax.extend.random
import jax.numpy as jnp
import numpy as np

from tercet.predictive.numerics import Array, Key


def _mix(x: Array) -> Array:
    x = (x ^ (x >> 16)) * np.uint32(0x21F0AAAD)
    x = (x ^ (x >> 15)) * np.uint32(0x735A2D97)
    return x ^ (x >> 15)


def _hash(key: Array, counter: Array) -> Array:
    return _mix(_mix(counter ^ key[0]) + key[1])


def _children(key: Array, index: Array) -> Array:
    # Keys count down from the top, and random bits up from zero, so that the two never meet.
    return jnp.stack([_hash(key, ~(2 * index)), _hash(key, ~(2 * index + 1))], axis=-1)


def _counters(shape: Any) -> Array:
    return jnp.arange(math.prod(shape), dtype=np.uint32).reshape(shape)


def _bits(key: Array, width: int, shape: Any) -> Array:
    if width < 64:
        return _hash(key, _counters(shape)).astype(f"uint{width}")
    high, low = _hash(key, _counters((2, *shape))).astype(np.uint64)
    return (high << 32) | low


_GENERATOR = jax.extend.random.define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: jnp.stack([np.uint32(0), seed.astype(np.uint32)]),
    split=lambda key, shape: _children(key, _counters(shape)),
    random_bits=_bits,
    fold_in=lambda key, data: _children(key, jnp.asarray(data).astype(np.uint32)),
    name="tercet",
    tag="tercet",
)


def derive_seed(key: Key, purpose: str) -> np.ndarray:
    """Two words of seed for one `purpose`, from a JAX key or an integer. Nothing is compiled."""
    if isinstance(key, jax.Array):
        key = jax.random.key_data(key)
    words = [*np.ravel(key).tolist(), zlib.crc32(purpose.encode())]
    return np.random.SeedSequence(words).generate_state(2)


def as_key(seed: Array) -> Key:
    """The training key with these two words of seed."""
    return jax.random.wrap_key_data(seed, impl=_GENERATOR)
