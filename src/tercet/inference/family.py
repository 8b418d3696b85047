"""The functions that a posterior ranges over, indexed by one flat vector."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from tercet.errors import TercetError
from tercet.inference.priors import (
    DefaultPrior,
    IsotropicGaussianPrior,
    Prior,
    adaptive_draw,
    adaptive_log_prior,
    adaptive_precision,
    sum_of_squares,
)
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
from tercet.networks.rescaling import Rescaling, to_own_units, to_unit_scale
from tercet.networks.static import Static
from tercet.predictive.numerics import Array, Key, namespaces

# The prior sd of the logarithm of an inferred factor on the noise variance.
_LEVEL_SD = 2.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ModelFamily:
    """Maps a position, the inferred parameters as one vector, to the networks' outputs.

    Attributes:
        network: A `ModelPair`; its `parameters` are the inferred ones, at the warm start.
        frozen: With fixed noise, the trained pair that gives the variance. Otherwise None.
        likelihood: What the outputs say about a target. Compiled code reads only its `noise`.
        rescaling: From a position's unit scale to the parameters' own.
        widths: The parameters' scales under the adaptive prior, if the default prior is that.
        noise_factor: Multiplies each output's aleatoric variance.
        infers_level: Whether a position ends in the logarithm of a further such factor.
    """

    network: Network
    frozen: Network | None
    likelihood: Static[Likelihood]
    rescaling: Rescaling = field(default_factory=dict)
    widths: Tree = None
    noise_factor: Array | None = None
    infers_level: bool = field(default=False, metadata={"static": True})

    @property
    def start(self) -> np.ndarray:
        """The position of the warm start."""
        return _flattened((self.warm_start, np.zeros(self.level_size)))

    @property
    def warm_start(self) -> Tree:
        """The inferred parameters as trained, on a position's scale."""
        return to_unit_scale(self.rescaling, self.network.parameters)

    @property
    def level_size(self) -> int:
        return math.prod(self.level_shape) if self.infers_level else 0

    @property
    def level_shape(self) -> tuple[int, ...]:
        return () if self.noise_factor is None else self.noise_factor.shape

    @property
    def dropout_rates(self) -> list[float]:
        return [float(layer.rate) for layer in _dropout_layers(self.network.build().mean_model)]

    def unravel(self, position: Array) -> Tree:
        """The inferred parameters, as the networks hold them."""
        return to_own_units(self.rescaling, self._split(position)[0])

    def parameters(self, position: Array) -> Tree:
        """The inferred parameters as a prior sees them."""
        tree = self._split(position)[0]
        tree.pop("shape_model", None)
        return tree if self.frozen is None else tree["mean_model"]

    def log_prior(self, prior: Prior, position: Array) -> Array:
        """That of `prior`, and the normal priors of a likelihood's shape and the noise's level."""
        tree, level = self._split(position)
        others = jax.tree.leaves((tree.pop("shape_model", None), level / _LEVEL_SD))
        if self.adapts(prior):
            own = adaptive_log_prior(tree, {name: self.widths[name] for name in tree})
        else:
            own = prior.log_prob(self.parameters(position))
        return own - sum_of_squares(others) / 2

    def draw_from(self, prior: Prior, generator: np.random.Generator) -> np.ndarray:
        """A position drawn from `log_prior`, if the noise's level is not inferred."""
        if not isinstance(prior, IsotropicGaussianPrior):
            raise TercetError(
                f"networks can be drawn only from the default prior or an IsotropicGaussianPrior; "
                f"got {prior!r}. For another, write your own simulation and call sbc"
            )

        def draw(name: str, part: Tree) -> Tree:
            if name != "shape_model" and self.adapts(prior):
                return adaptive_draw(part, self.widths[name], generator)
            sd = 1 if name == "shape_model" else prior.precision**-0.5
            return jax.tree.map(lambda leaf: generator.normal(0, sd, leaf.shape), part)

        return _flattened({name: draw(name, part) for name, part in self.warm_start.items()})

    def adapts(self, prior: Prior) -> bool:
        return self.widths is not None and isinstance(prior, DefaultPrior)

    def adaptive_precision(self, position: Array) -> Array:
        """The adaptive prior's precision of each element of a position."""
        tree, level = self._split(position)
        precisions = adaptive_precision(tree, self.widths)
        if "shape_model" in tree:
            precisions["shape_model"] = jax.tree.map(jnp.ones_like, tree["shape_model"])
        leaves = jax.tree.leaves((precisions, jnp.full_like(level, _LEVEL_SD**-2)))
        return jnp.concatenate([leaf.ravel() for leaf in leaves])

    def fixed_variance(self, inputs: Array) -> Array | None:
        """The aleatoric variance if it is held fixed, otherwise None."""
        if self.frozen is None:
            return None
        return _times(outputs_of(self.frozen, inputs)[1], self.noise_factor)

    def at_level(self, position: Array, variance: Array) -> Array:
        """The fixed variance, times the position's own factor if it has one."""
        if not self.infers_level:
            return variance
        level = self._split(position)[1].reshape(self.level_shape)
        return _times(variance, jnp.exp(level))

    def outputs(self, position: Array, inputs: Array, dropout_key: Key | None = None) -> Outputs:
        """The variance is None unless it is inferred. Dropout is off unless given a key."""
        pair = self.network.build(self.unravel(position), dropout_key)
        if dropout_key is not None:
            for layer in _dropout_layers(pair.mean_model):
                layer.deterministic = False
        # A GPU's default products keep three digits: noise that a sampler takes for its own error.
        with jax.default_matmul_precision("highest"):
            found: Outputs = pair.outputs(inputs)
        if found.variance is None:
            return found
        return found._replace(variance=_times(found.variance, self.noise_factor))

    def starting_at(self, position: np.ndarray) -> "ModelFamily":
        """The same functions, prior and noise, with another warm start."""
        leaves, layout = jax.tree.flatten(self.network.parameters)
        parts = np.split(position, np.cumsum([leaf.size for leaf in leaves]))[:-1]
        shaped = [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
        parameters = to_own_units(self.rescaling, jax.tree.unflatten(layout, shaped))
        return replace(self, network=replace(self.network, parameters=parameters))

    def with_fixed_noise(self) -> "ModelFamily":
        """The same mean functions, under the variance network as it stands."""
        if self.frozen is not None:
            return self
        pair, inferred = self.network.build(), named_leaves(self.network.parameters)
        network = Network.of(
            ModelPair(pair.mean_model, None, pair.shape_model),
            lambda path: "/".join(map(str, path)) in inferred,
        )
        frozen = Network.of(ModelPair(pair.mean_model, pair.variance_model))
        widths = self.widths and {name: self.widths[name] for name in network.parameters}
        return replace(self, network=network, frozen=frozen, widths=widths)

    def with_noise_times(self, factor: Array) -> "ModelFamily":
        before = 1 if self.noise_factor is None else self.noise_factor
        return replace(self, noise_factor=np.asarray(before * factor, np.float32))

    def _split(self, position: Array) -> tuple[Tree, Array]:
        leaves, layout = jax.tree.flatten(self.network.parameters)
        *parts, level = jax.lax.split(position, [*(leaf.size for leaf in leaves), self.level_size])
        shaped = [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
        return jax.tree.unflatten(layout, shaped), level


def _flattened(tree: Tree) -> np.ndarray:
    real = jax.dtypes.canonicalize_dtype(float)
    return np.concatenate([np.ravel(np.asarray(leaf, real)) for leaf in jax.tree.leaves(tree)])


def _times(variance: Array, factor: Array | None) -> Array:
    if factor is None:
        return variance
    return variance * namespaces(variance)[0].broadcast_to(factor, variance.shape)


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
