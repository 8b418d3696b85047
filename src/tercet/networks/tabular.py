"""The estimator's networks: a mean network, and a noise network that reads its last layer.

Every parameter has a N(0, 1) prior. A layer multiplies its weights by a gain, and by a scale that
is itself a parameter, so that the data can decide how much each layer and each input matters.
Inside, arrays are laid out `[features, rows]`, which is quicker for narrow layers.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from tercet.likelihoods import Outputs
from tercet.networks.activations import ACTIVATIONS, activate, wave
from tercet.networks.heads import ResidualScale
from tercet.predictive import Gamma
from tercet.predictive.numerics import Array

# The prior of the noise's level is wide, around this variance of a standardised target.
_USUAL_SCALE = np.full((1, 1), 0.1, np.float32)
_NOISE_LEVEL_GAIN = 2.5


@dataclass(frozen=True)
class Architecture:
    """What decides the compiled code.

    Attributes:
        waves: Learnt periodic features for each input, which let a network follow fine detail.
    """

    inputs: int
    widths: tuple[int, ...]
    waves: int = 0
    dropout: float = 0.0


@dataclass(frozen=True)
class Character:
    """What a network expects before it sees data. It is held in arrays, and so compiles nothing.

    Attributes:
        first, hidden, output, line, noise: The prior sd of what the first layer, each later one,
            the output, the straight path from the inputs and the noise head make of unit inputs.
        learnt: The prior sd of the logarithm of each layer's scale.
        selective: The same for each input's scale.
        ripple: The usual size of the periodic features, beside that of the inputs themselves.
        frequency: The prior sd of the highest frequency among them.
    """

    activation: str = "relu"
    first: float = 1.0
    hidden: float = 1.0
    output: float = 1.0
    line: float = 0.0
    noise: float = 1.0
    learnt: float = 0.0
    selective: float = 0.0
    ripple: float = 0.0
    frequency: float = 10.0


class Setting(nnx.Variable):
    """A number that is neither trained nor compiled in."""


class MeanNetwork(nnx.Module):
    """A perceptron plus a straight line. `spread` is the root of the inputs' total variance."""

    def __init__(
        self, shape: Architecture, character: Character, spread: float = 1.0, seed: Any = 0
    ) -> None:
        rng, last = np.random.default_rng(seed), shape.widths[-1]
        fan_ins = [shape.inputs * (1 + shape.waves), *shape.widths[:-1]]
        rippled = spread * math.sqrt(1 + character.ripple**2 * shape.waves / 2)
        sizes = np.array([rippled, *np.sqrt(shape.widths), spread])
        hidden = [character.hidden] * len(shape.widths[1:])
        sds = np.array([character.first, *hidden, character.output, character.line])
        # Training starts from weights that keep unit scale, however wide the prior is.
        starts = 1 / np.maximum(sds, 1)
        self.kernels = nnx.List(
            _parameter(rng.normal(0, start, (width, fan_in)))
            for width, fan_in, start in zip(shape.widths, fan_ins, starts, strict=False)
        )
        self.biases = nnx.List(_parameter(rng.normal(0, 0.3, (n, 1))) for n in shape.widths)
        self.output = _parameter(rng.normal(0, 0.3 * starts[-2], (1, last)))
        self.line = _parameter(np.zeros((1, shape.inputs)))
        self.intercept = _parameter(np.zeros((1, 1)))
        self.log_scales = _parameter(np.zeros(len(sds)))
        self.log_relevance = _parameter(np.zeros((1, shape.inputs)))
        self.gains = _setting(sds / sizes)
        self.log_spreads = _setting([character.learnt, character.selective])
        self.activation = Setting(np.int32(list(ACTIVATIONS).index(character.activation)))
        self.has_waves = shape.waves > 0
        if self.has_waves:
            self.waves = _parameter(rng.normal(size=(2, shape.waves, shape.inputs, 1)))
            self.frequencies = _setting(np.geomspace(character.frequency, 1, shape.waves))
            self.ripple, self.log_ripple = _setting(character.ripple), _parameter(0.0)
        self.dropout = nnx.data(None)
        if shape.dropout:
            self.dropout = nnx.Dropout(shape.dropout, broadcast_dims=(1,), rngs=nnx.Rngs(0))

    def parts(self, inputs: Array) -> tuple[Array, Array, Array]:
        """The last hidden layer, and the weights that make the mean from it and from the inputs."""
        scales = self.gains[...] * jnp.exp(self.log_spreads[0] * self.log_scales[...])
        relevance = jnp.exp(self.log_spreads[1] * self.log_relevance[...])
        hidden, first = inputs.T, relevance
        if self.has_waves:
            angles = self.waves[0] * self.frequencies[...][:, None, None] * hidden[None]
            periodic = wave(angles + math.pi * self.waves[1])
            hidden = jnp.concatenate([hidden, periodic.reshape(-1, len(inputs))])
            ripple = self.ripple[...] * jnp.exp(self.log_ripple[...])
            first = jnp.hstack([relevance, jnp.tile(ripple * relevance, len(periodic))])
        for index, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            weights = kernel[...] * scales[index] * (1 if index else first)
            hidden = activate(self.activation[...], weights @ hidden + bias[...])
        if self.dropout is not None:
            hidden = self.dropout(hidden)
        return hidden, self.output[...] * scales[-2], self.line[...] * scales[-1] * relevance

    def with_heads(self, inputs: Array, noise: Any, shape: Any) -> Outputs:
        return Outputs(self(inputs), None) if noise is None else Outputs(*noise.with_mean(inputs))

    def __call__(self, inputs: Array) -> Array:
        hidden, output, line = self.parts(inputs)
        return (output @ hidden + line @ inputs.T + self.intercept[...]).T


class NoiseNetwork(nnx.Module):
    """A Gamma over squared residuals, whose mean is at least `floor`."""

    def __init__(self, mean_model: MeanNetwork, character: Character, floor: float = 0.0) -> None:
        width = mean_model.output.shape[1]
        self.mean_model = mean_model
        self.output = _parameter(np.zeros((1, width)))
        self.level = _parameter(0.0)
        self.log_scale = _parameter(0.0)
        self.log_concentration = _parameter(0.0)
        self.gain = _setting(character.noise / math.sqrt(width))
        self.floor = _setting(floor)
        self.scale = ResidualScale(_USUAL_SCALE)

    def with_mean(self, inputs: Array) -> tuple[Array, Array]:
        """The mean and the aleatoric variance, from one pass through the shared layers."""
        trunk = self.mean_model
        hidden, output, line = trunk.parts(inputs)
        gain = self.gain[...] * jnp.exp(trunk.log_spreads[0] * self.log_scale[...])
        bend, raw = jnp.split(jnp.concatenate([output, gain * self.output[...]]) @ hidden, 2)
        offset = _NOISE_LEVEL_GAIN * self.level[...] + jnp.log(jnp.expm1(self.scale[...] ** 0.5))
        # Softplus acts as an exponential on small noise, and cannot explode away from the data.
        variance = nnx.softplus(raw + offset) ** 2 + self.floor[...]
        return (bend + line @ inputs.T + trunk.intercept[...]).T, variance.T

    def __call__(self, inputs: Array) -> Gamma:
        concentration = jnp.exp(self.log_concentration[...]) / 2
        return Gamma(concentration, concentration / self.with_mean(inputs)[1])

    def settle(self, factor: float = 1.0, extra: float = 0.0) -> None:
        """Move the residuals' measured scale, times `factor` plus `extra`, into a parameter.

        The prior of the noise then owes nothing to the data.
        """
        sds = np.sqrt([self.scale[...].item() * factor + extra, _USUAL_SCALE.item()])
        measured, usual = sds + np.log(-np.expm1(-sds))
        level = float(self.level[...]) + (measured - usual) / _NOISE_LEVEL_GAIN
        nnx.update(self, {"level": np.float32(level), "scale": _USUAL_SCALE})


def _parameter(value: Any) -> nnx.Param[Any]:
    return nnx.Param(np.asarray(value, np.float32))


def _setting(value: Any) -> Setting:
    return Setting(np.asarray(value, np.float32))
