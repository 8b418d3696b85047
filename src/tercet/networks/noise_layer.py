"""The default variance network where a sampler infers the mean and the noise together."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from tercet.networks.functional import ModelPair, Tree, leaf_name, named_leaves, parameters_of
from tercet.networks.heads import FEATURE_SIZE, ResidualScale, positive
from tercet.networks.inputs import Inputs
from tercet.predictive import Gamma
from tercet.predictive.numerics import Array

_GAUSSIAN_CONCENTRATION = 0.5  # the square of a normal number has this Gamma distribution


class NoiseLayer(nnx.Module):
    """A second last layer on the mean network's own features, which gives the noise's sd.

    One pass through the earlier layers serves both, so a sampler's step costs half of a `Twin`'s.
    The sampler moves those layers too, and so can teach them inputs that only the noise follows.

    Args:
        names: The parameters of the mean's linear last layer, as a `LastLayer` names them.
        outputs: The last axis of the targets, or `()` if they have none for outputs.
    """

    def __init__(self, mean_model: nnx.Module, names: list[str], outputs: tuple[int, ...]) -> None:
        self.mean_model, self.names = mean_model, tuple(names)
        leaves = named_leaves(parameters_of(ModelPair(mean_model)))
        self.weights = nnx.List([nnx.Param(np.zeros_like(leaves[name])) for name in names])
        self.unit = nnx.Variable(np.ones(outputs, np.float32))
        self.scale = ResidualScale(np.ones(outputs, np.float32))

    def reading(self, feature_sizes: np.ndarray) -> Self:
        """Free it of the size of the features, given for each of a row's outputs."""
        unit = feature_sizes.reshape(-1, *self.unit[...].shape).mean(axis=0) / FEATURE_SIZE
        self.unit.set_value(np.where(unit > 0, unit, 1).astype(np.float32))
        return self

    def with_mean(self, inputs: Inputs) -> tuple[Array, Gamma]:
        graph, *states = nnx.split(ModelPair(self.mean_model), nnx.Param, ...)
        parameters, others = nnx.to_pure_dict(states[0]), states[1]
        leaves = {leaf_name(path): leaf for path, leaf in jax.tree.leaves_with_path(parameters)}

        def mean(last_layer: Tree) -> Array:
            chosen = jax.tree.map_with_path(
                lambda path, leaf: last_layer.get(leaf_name(path), leaf), parameters
            )
            return nnx.merge(graph, chosen, others, copy=True).mean(inputs)

        # The mean is linear in its last layer, so its derivative along other weights is what a
        # layer with those weights would give.
        ours = {name: each[...] for name, each in zip(self.names, self.weights, strict=True)}
        means, raw = jax.jvp(mean, ({name: leaves[name] for name in ours},), (ours,))
        unit, scale = (jnp.broadcast_to(each[...], raw.shape) for each in (self.unit, self.scale))
        # The scale divides last, as in `GammaHead`.
        rate = _GAUSSIAN_CONCENTRATION / positive(raw / unit) ** 2 / scale
        return means, Gamma(_GAUSSIAN_CONCENTRATION, rate)

    def __call__(self, inputs: Inputs) -> Gamma:
        return self.with_mean(inputs)[1]
