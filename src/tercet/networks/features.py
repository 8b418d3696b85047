"""Any network's inputs, and what its last layer reads, as a table of numbers."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from tercet.networks.compiling import compiled, in_chunks
from tercet.networks.functional import Network, leaf_name, named_leaves
from tercet.networks.inputs import Inputs

_MOST_FEATURES = 64


def input_features(inputs: Inputs) -> np.ndarray:
    """`(rows, features)`. A table's columns are taken as they are.

    A sequence or an image gives each channel's mean, sd and roughness, whatever its length.
    """
    columns = []
    for array in jax.tree.leaves(inputs):
        array = np.asarray(array, float)
        if array.ndim <= 2:
            columns.append(array.reshape(len(array), -1))
            continue
        steps = array.reshape(len(array), -1, array.shape[-1])
        changes = np.diff(steps, axis=1, prepend=steps[:, :1])
        columns += [steps.mean(axis=1), steps.std(axis=1), np.sqrt(np.mean(changes**2, axis=1))]
    return np.hstack(columns)


def reading_directions(network: Network, last_layer: list[str]) -> dict[str, np.ndarray]:
    """Values of the last layer's weights, along a first axis, that each pass one feature through.

    They are orthonormal, so 64 random mixtures stand in for more features than that.
    """
    leaves = named_leaves(network.parameters)
    shapes = {name: leaves[name].shape[:-1] for name in last_layer if leaves[name].ndim > 1}
    if not (sizes := [int(np.prod(shape)) for shape in shapes.values()]):
        return {}
    random = np.random.default_rng(0).normal(size=(sum(sizes), min(sum(sizes), _MOST_FEATURES)))
    parts = np.split(np.linalg.qr(random)[0].astype(np.float32), np.cumsum(sizes)[:-1])
    return {
        name: part.T.reshape(-1, *shape, 1)
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }


def hidden_features(
    network: Network, directions: dict[str, np.ndarray], inputs: Inputs
) -> np.ndarray:
    """`(rows, features)`: what the last layer reads, averaged over any steps of its outputs."""
    network, directions = jax.device_put((network, directions))
    return in_chunks(lambda rows: _features(network, directions, rows), inputs).astype(float)


@compiled
def _features(network: Network, directions: dict[str, jax.Array], inputs: Inputs) -> jax.Array:
    def outputs(weights: dict[str, jax.Array]) -> jax.Array:
        def value(path: jax.tree_util.KeyPath, leaf: jax.Array) -> jax.Array:
            found = weights.get(leaf_name(path), leaf)
            return jnp.broadcast_to(found, leaf.shape).astype(leaf.dtype)

        parameters = jax.tree.map_with_path(value, network.parameters)
        return replace(network, parameters=parameters).build().mean(inputs)

    def response(weights: dict[str, jax.Array]) -> jax.Array:
        # A derivative leaves out the bias, whose size could swamp the features' digits.
        change = jax.jvp(outputs, (weights,), (weights,))[1]
        return change.reshape(len(change), -1).mean(axis=1)

    # The earlier layers do not depend on these weights, and so run only once.
    return jax.vmap(response, out_axes=1)(directions)
