"""The variance network of a user who brings only a mean network."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from tercet.networks.functional import ModelPair, Network, assign, leaf_name, outputs_of
from tercet.networks.heads import FEATURE_SIZE, GammaHead
from tercet.networks.inputs import Inputs
from tercet.networks.rescaling import LastLayer, centre_and_spread
from tercet.predictive import Gamma


class Twin(nnx.Module):
    """A copy of the mean network under a Gamma head, so it reads whatever inputs the mean does.

    The whole copy is trained, and so can come to follow inputs that the mean ignores.

    Args:
        outputs: The last axis of the targets, or `()` if they have none for outputs.
    """

    def __init__(self, mean_model: nnx.Module, outputs: tuple[int, ...]) -> None:
        size = math.prod(outputs)
        self.body, self.has_output_axis = ModelPair(nnx.clone(mean_model)), bool(outputs)
        self.standardisation = nnx.Variable(np.array([[0] * size, [1] * size], np.float32))
        self.head = GammaHead(size, size, rngs=nnx.Rngs(0))

    def start(self, inputs: Inputs, layer: LastLayer) -> None:
        """Start as a constant variance, on the trained features of the mean and free of its units.

        The copy's last layer is emptied, and then gives the noise's sd. If the copy ends in no
        linear layer, it keeps its outputs, and the head learns how much to make of them.
        """
        network, size = Network.of(self.body), self.head.linear.in_features
        if not layer.names:
            means = outputs_of(network, inputs)[0].reshape(-1, size)
            centre, spread = centre_and_spread(means, np.ones(means.shape))
        else:
            emptied = jax.tree.map_with_path(
                lambda path, leaf: np.zeros_like(leaf) if leaf_name(path) in layer.names else leaf,
                network.parameters,
            )
            assign(self.body, emptied)
            assign(self.head, {"linear": {"kernel": np.eye(size, 2 * size, dtype=np.float32)}})
            means = outputs_of(replace(network, parameters=emptied), inputs)[0]
            centre = means.reshape(-1, size).mean(axis=0)
            spread = layer.feature_sizes.reshape(-1, size).mean(axis=0) / FEATURE_SIZE
        spread = np.where(spread > 0, spread, 1)
        self.standardisation.set_value(np.array([centre, spread], np.float32))

    def __call__(self, inputs: Inputs) -> Gamma:
        outputs = self.body.mean(inputs)
        outputs = outputs if self.has_output_axis else outputs[..., None]
        centre, spread = (jnp.broadcast_to(row, outputs.shape) for row in self.standardisation[...])
        gamma = self.head((outputs - centre) / spread)
        return gamma if self.has_output_axis else gamma[..., 0]
