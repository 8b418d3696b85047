"""The functions that a posterior ranges over, indexed by one flat vector."""

from dataclasses import dataclass
from typing import Any, cast

import jax
import numpy as np
from flax import nnx

from tercet.errors import TercetError
from tercet.inference.priors import Prior
from tercet.likelihoods import Likelihood, Normal, Outputs
from tercet.networks.functional import (
    ModelPair,
    Network,
    Tree,
    named_leaves,
    outputs_of,
    paths_of,
    shape_differences,
    weights_of,
)
from tercet.networks.static import Static
from tercet.predictive.numerics import Array, Key


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ModelFamily:
    """Maps a position, the inferred parameters as one vector, to the networks' outputs.

    Attributes:
        network: A `ModelPair`; its `parameters` are the inferred ones, at the warm start.
        frozen: With fixed noise, the trained pair that gives the variance. Otherwise None.
        likelihood: What the outputs say about a target. Compiled code reads only its `noise`.
    """

    network: Network
    frozen: Network | None
    likelihood: Static[Likelihood]

    @property
    def start(self) -> np.ndarray:
        """The position of the warm start."""
        leaves = jax.tree.leaves(self.network.parameters)
        real = jax.dtypes.canonicalize_dtype(float)
        return np.concatenate([np.ravel(np.asarray(leaf, real)) for leaf in leaves])

    @property
    def dropout_rates(self) -> list[float]:
        return [float(layer.rate) for layer in _dropout_layers(self.network.build().mean_model)]

    def unravel(self, position: Array) -> Tree:
        leaves, layout = jax.tree.flatten(self.network.parameters)
        parts = jax.lax.split(position, [leaf.size for leaf in leaves])
        shaped = [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
        return jax.tree.unflatten(layout, shaped)

    def parameters(self, position: Array) -> Tree:
        """The inferred parameters as a prior sees them."""
        tree = self.unravel(position)
        tree.pop("shape_model", None)
        return tree if self.frozen is None else tree["mean_model"]

    def log_prior(self, prior: Prior, position: Array) -> Array:
        """That of `prior`, and the standard normal prior of a likelihood's shape."""
        shape = jax.tree.leaves(self.unravel(position).get("shape_model"))
        return prior.log_prob(self.parameters(position)) - sum((a**2).sum() for a in shape) / 2

    def fixed_variance(self, inputs: Array) -> Array | None:
        """The aleatoric variance if it is held fixed, otherwise None."""
        return None if self.frozen is None else outputs_of(self.frozen, inputs)[1]

    def outputs(self, position: Array, inputs: Array, dropout_key: Key | None = None) -> Outputs:
        """The variance is None unless it is inferred. Dropout is off unless given a key."""
        pair = self.network.build(self.unravel(position), dropout_key)
        if dropout_key is not None:
            for layer in _dropout_layers(pair.mean_model):
                layer.deterministic = False
        return pair.outputs(inputs)


def warm_started_family(
    mean_model: nnx.Module,
    variance_model: nnx.Module,
    *,
    stand_in: nnx.Module | None = None,
    inferred: Any = nnx.Param,
    infer_noise: bool = True,
    likelihood: Likelihood | None = None,
    shape_model: nnx.Module | None = None,
) -> ModelFamily:
    """The family around copies of two trained models; `stand_in` replaces the mean's graph."""
    trained = ModelPair(mean_model, variance_model)
    pair = nnx.clone(ModelPair(mean_model, variance_model, shape_model))
    likelihood = likelihood or Normal()
    static = Static(likelihood, compiled_part=likelihood.noise)
    if stand_in is not None:
        pair.mean_model = _sharing_variables(nnx.clone(stand_in), pair.mean_model)
    selected = {("mean_model", *path) for path in paths_of(pair.mean_model, inferred)}
    if not selected:
        raise TercetError(
            f"inferred_subnetwork selects no parameter of the mean model: {inferred!r}"
        )
    if not infer_noise:
        pair = ModelPair(pair.mean_model, None, pair.shape_model)
    network = Network.of(pair, lambda path: path in selected or path[0] != "mean_model")
    return ModelFamily(network, None if infer_noise else Network.of(trained), static)


def _sharing_variables(stand_in: nnx.Module, source: nnx.Module) -> nnx.Module:
    # The variables themselves, not their values: the variance model may hold them too.
    ours, theirs = named_leaves(weights_of(stand_in)), named_leaves(weights_of(source))
    if reason := shape_differences(ours, theirs, "in the mean model"):
        raise TercetError(f"model= must have the mean model's parameter tree, but {reason}")
    owners, sources = dict(nnx.iter_graph(stand_in)), dict(nnx.iter_graph(source))
    for path, _ in nnx.to_flat_state(nnx.state(source, nnx.Not(nnx.RngState))):
        owner, name = owners[path[:-1]], cast(Any, path[-1])
        if isinstance(owner, (dict, list, nnx.List)):
            owner[name] = sources[path]
        else:
            setattr(owner, name, sources[path])
    return stand_in


def _dropout_layers(model: nnx.Module) -> list[nnx.Dropout]:
    return [node for _, node in nnx.iter_graph(model) if isinstance(node, nnx.Dropout)]
