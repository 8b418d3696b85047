"""Trained models and posteriors as checkpoints, and back into modules that fit them."""

from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np
from flax import nnx

from tercet.errors import require_choice
from tercet.inference.family import ModelFamily
from tercet.inference.posteriors import Posterior, warm_start
from tercet.inference.priors import adaptive_widths
from tercet.networks.functional import (
    ModelPair,
    Network,
    Tree,
    assign,
    named_leaves,
    outputs_of,
    shape_differences,
    weights_of,
)
from tercet.networks.inputs import Inputs, pack, unpack
from tercet.predictive.numerics import Array
from tercet.stages import identity
from tercet.storage.stores import Checkpoint

_PROBE = "probe/inputs"


def model_checkpoint(pair: ModelPair, component: str, like: Inputs) -> Checkpoint:
    """The weights of one of the pair, whose inputs look `like` these."""
    model = getattr(pair, component)
    probe = _probe(model, lambda inputs: latest_outputs(pair, inputs), like)
    return Checkpoint(probe.metadata, named_leaves(weights_of(model), "weights/") | probe.arrays)


def saved_weights(stage: str, pair: ModelPair, component: str, checkpoint: Checkpoint) -> Tree:
    """The checkpoint's weights, if one of the pair computes with them what the saved model did."""
    model = getattr(pair, component)
    current = weights_of(model)
    ours, theirs = named_leaves(current), under("weights/", checkpoint.arrays)
    if reason := shape_differences(ours, theirs, "in the checkpoint"):
        raise identity.MisfitError(stage, f"shapes differ: {reason}")
    saved = jax.tree.unflatten(jax.tree.structure(current), [theirs[name] for name in ours])
    trial = nnx.clone(pair)
    assign(getattr(trial, component), saved)
    found = latest_outputs(trial, probe_inputs(checkpoint))
    identity.require_same_function(stage, found, model, checkpoint)
    return saved


def posterior_checkpoint(posterior: Posterior, like: Inputs) -> Checkpoint:
    family = posterior.family
    model = family.network.build().mean_model
    probe = _probe(model, lambda inputs: warm_means(family, inputs), like)
    metadata = {"posterior": type(posterior).__name__, "adaptive": family.widths is not None}
    arrays = named_leaves(posterior.arrays(), "posterior/")
    arrays |= named_leaves(family.rescaling, "rescaling/")
    arrays |= named_leaves(family.noise_factor, "noise_factor")
    return Checkpoint(probe.metadata | metadata, probe.arrays | arrays)


def saved_posterior(family: ModelFamily, checkpoint: Checkpoint) -> Posterior:
    """The checkpoint's posterior over `family`, if that computes what the saved one did."""
    metadata, arrays = checkpoint.metadata, checkpoint.arrays
    family = replace(
        family, rescaling=under("rescaling/", arrays), noise_factor=arrays.get("noise_factor")
    )
    if metadata.get("adaptive"):
        family = replace(family, widths=adaptive_widths(family.warm_start))
    found, model = warm_means(family, probe_inputs(checkpoint)), family.network.build().mean_model
    identity.require_same_function("posterior", found, model, checkpoint)
    # The name picks among classes that are already defined; nothing is imported or run.
    kinds = {kind.__name__: kind for kind in Posterior.__subclasses__()}
    require_choice("the checkpoint's kind of posterior", metadata["posterior"], kinds)
    return kinds[metadata["posterior"]](family, **under("posterior/", arrays))  # type: ignore[abstract]


def probe_inputs(checkpoint: Checkpoint) -> Inputs:
    return unpack(checkpoint.metadata.get("inputs", _PROBE), checkpoint.arrays)


def under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name[len(prefix) :]: array for name, array in arrays.items() if name.startswith(prefix)}


def latest_outputs(pair: ModelPair, inputs: Inputs) -> Array:
    """The variance if the pair has a variance model, and otherwise the mean."""
    mean, variance = outputs_of(Network.of(pair), inputs)
    return mean if variance is None else variance


def warm_means(family: ModelFamily, inputs: Inputs) -> np.ndarray:
    return warm_start(family).moments(inputs)[0][0]


def _probe(model: nnx.Module, outputs: Callable[[Inputs], Array], like: Inputs) -> Checkpoint:
    inputs = jax.tree.map(identity.probe_inputs, like)
    layout, arrays = pack(inputs, _PROBE)
    metadata = {"functions": identity.functions_in(model), "inputs": layout}
    return Checkpoint(metadata, arrays | {"probe/outputs": outputs(inputs)})
