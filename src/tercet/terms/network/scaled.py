"""From the parameters that are sampled to the weights that a network computes with.

Every parameter has a N(0, 1) prior. A layer multiplies its own by a fixed gain and by a scale that
is a parameter too, so that the data decide how much each layer and each input matters. The
arguments here are the modules of `modules.py`, or their arrays under the same attribute names.
"""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from tercet.predictive.numerics import Array, namespaces
from tercet.terms.network.perceptron import Weights

NOISE_LEVEL_GAIN = 2.5
"""The prior sd of the logarithm of a small noise sd: a factor of 12 either way."""


def scaled_weights(mean: Any, noise: Any = None, shape: Any = None) -> Weights:
    xp, _ = namespaces(mean.output[...], None if noise is None else noise.output[...])
    layer_spread, input_spread = mean.log_spreads[...]
    scales = mean.gains[...] * xp.exp(layer_spread * mean.log_scales[...])
    first = relevance = xp.exp(input_spread * mean.log_relevance[...])
    frequencies = phases = None
    if hasattr(mean, "waves"):
        frequencies = mean.waves[0] * mean.frequencies[...][:, None, None]
        phases = math.pi * mean.waves[1]
        ripple = mean.ripple[...] * xp.exp(mean.log_ripple[...])
        waves, waved, _ = phases.shape
        first = xp.hstack([relevance, xp.tile(ripple * relevance[:, :waved], waves)])
    kernels = [kernel[...] * scales[layer] for layer, kernel in enumerate(mean.kernels)]
    kernels[0] = kernels[0] * first

    line = mean.line[...] * scales[-1] * relevance
    heads = [(mean.output[...] * scales[-2], line, mean.intercept[...])]
    if noise is not None:
        gain = noise.gain[...] * xp.exp(layer_spread * noise.log_scale[...])
        level = NOISE_LEVEL_GAIN * noise.level[...] + xp.log(xp.expm1(noise.scale[...] ** 0.5))
        heads.append((gain * noise.output[...], xp.zeros_like(line), level))
    for owner, name in ((shape, "heads"), (mean, "rises"), (mean, "loadings")):
        if (part := getattr(owner, name, None)) is not None:
            heads.append(_further_heads(part, relevance))
    outputs, lines, intercepts = (xp.concatenate(parts) for parts in zip(*heads, strict=True))
    biases = tuple(bias[...] for bias in mean.biases)
    return Weights(tuple(kernels), biases, outputs, lines, intercepts, frequencies, phases)


def _further_heads(part: Any, relevance: Array) -> tuple[Array, Array, Array]:
    """Each head's dependence on the inputs has a learnt scale, so it is flat unless rows object."""
    xp, _ = namespaces(part.output[...])
    bend, line, level = part.gains[...] * xp.exp(part.log_spreads[...] * part.log_scales[...])
    return bend * part.output[...], line * part.line[...] * relevance, level * part.intercept[...]


def weights_of_draws(
    arrays: dict[str, np.ndarray], inferred: list[str], positions: np.ndarray
) -> list[Weights]:
    """The weights at each position, in NumPy float64.

    Args:
        arrays: All the modules' arrays, under paths such as `mean_model/kernels/0`.
        inferred: The paths of those that a position replaces, in the order in which it holds them.
    """
    wide = {path: array.astype(float) for path, array in arrays.items()}
    ends = np.cumsum([arrays[path].size for path in inferred], dtype=int)
    draws = []
    for position in positions.astype(float):
        for path, end in zip(inferred, ends, strict=True):
            wide[path] = position[end - arrays[path].size : end].reshape(arrays[path].shape)
        models = _as_attributes(wide)
        others = (getattr(models, name, None) for name in ("variance_model", "shape_model"))
        draws.append(scaled_weights(models.mean_model, *others))
    return draws


def _as_attributes(arrays: dict[str, np.ndarray]) -> Any:
    """Paths as nested attributes, and numbered ones as lists."""
    if "" in arrays:
        return arrays[""]
    groups: dict[str, dict[str, np.ndarray]] = {}
    for path, array in arrays.items():
        name, _, rest = path.partition("/")
        groups.setdefault(name, {})[rest] = array
    parts = {name: _as_attributes(group) for name, group in groups.items()}
    return [parts[str(i)] for i in range(len(parts))] if "0" in parts else SimpleNamespace(**parts)
