"""The forward pass of the estimator's networks. Training runs it in JAX, and prediction in NumPy.

Inside, arrays are laid out `[features, rows]`, which is quicker for narrow layers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tercet.likelihoods import Outputs
from tercet.networks.activations import wave
from tercet.predictive.numerics import Array, namespaces

Curve = Callable[[Array], Array]


class Weights(NamedTuple):
    """A network as it computes. Every array may have a first axis of draws.

    The heads are, in order: the mean; the noise; a likelihood's shape; the rises of monotone
    curves; and the loadings of a group's effects. A network may lack any but the first.

    Attributes:
        kernels, biases: For each layer, `(units, units before)` and `(units, 1)`.
        heads, lines, intercepts: `(heads, last units)`, `(heads, inputs)` and `(heads, 1)`.
        frequencies, phases: `(waves, leading inputs, 1)`, or None. Later inputs have no waves.
    """

    kernels: tuple[Array, ...]
    biases: tuple[Array, ...]
    heads: Array
    lines: Array
    intercepts: Array
    frequencies: Array | None = None
    phases: Array | None = None


def map_weights(function: Callable[..., Array], *networks: Weights) -> Weights:
    """`function` of each array of one network, or of the matching arrays of several."""

    def apply(*parts: Any) -> Any:
        if isinstance(parts[0], tuple):
            return tuple(map(function, *parts))
        return None if parts[0] is None else function(*parts)

    return Weights(*map(apply, *networks))


def forward(weights: Weights, activation: Curve, inputs: Array, wave: Curve = wave) -> Array:
    """Every head at `inputs`, `(rows, inputs)`, as `(..., heads, rows)`:

    h_0 = [x, wave(frequencies x + phases)],   h_l = activation(kernel_l h_(l-1) + bias_l)
    output = heads h_L + lines x + intercepts
    """
    xp, _ = namespaces(weights.heads, inputs)
    x, (first, *kernels) = inputs.T, weights.kernels
    # One product reads the inputs for the first layer and for the lines: it is a wide table's cost.
    on_inputs, on_waves = xp.split(first, [len(x)], axis=-1)
    both = xp.concatenate([on_inputs, weights.lines], axis=-2) @ x
    hidden, lines = xp.split(both, [first.shape[-2]], axis=-2)
    if weights.frequencies is not None:
        *draws, _, leading, _ = weights.frequencies.shape
        periodic = wave(weights.frequencies * x[None, :leading] + weights.phases)
        hidden = hidden + on_waves @ periodic.reshape(*draws, -1, x.shape[1])
    hidden = activation(hidden + weights.biases[0])
    for kernel, bias in zip(kernels, weights.biases[1:], strict=True):
        hidden = activation(kernel @ hidden + bias)
    return weights.heads @ hidden + lines + weights.intercepts


def noise_variance(head: Array, floor: Array) -> Array:
    """softplus(head)^2 + floor: an exponential for small noise, which cannot explode far away."""
    xp, _ = namespaces(head)
    if xp is np:  # its logaddexp is several times slower than this
        return (xp.maximum(head, 0) + xp.log1p(xp.exp(-abs(head)))) ** 2 + floor
    return xp.logaddexp(head, 0) ** 2 + floor


def read_heads(
    heads: Array, has_noise: bool, shape_size: int, floor: Array
) -> tuple[Outputs, Array]:
    """The outputs and the other heads, from `forward`'s result with heads on its first axis."""
    # The gradient of one split is one quick concatenation, where slices would each be padded.
    ends = np.cumsum([1, has_noise, shape_size]).tolist()
    mean, noise, shape, others = namespaces(heads)[0].split(heads, ends)
    variance = noise_variance(noise[0], floor) if has_noise else None
    return Outputs(mean[0], variance, shape if shape_size else None), others
