"""The estimator's Flax modules: a mean network, and heads that read its last layer.

They hold parameters. `scaled.py` makes weights of those, and `perceptron.py` runs them.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from tercet.likelihoods import Outputs
from tercet.networks.activations import ACTIVATIONS, SLOPES
from tercet.networks.heads import ResidualScale
from tercet.predictive import Gamma
from tercet.predictive.numerics import Array, namespaces
from tercet.rows import Rows
from tercet.terms.groups import LOADING_SDS, group_shifts
from tercet.terms.member import with_known
from tercet.terms.monotone import RISE_SDS, STEPS, monotone_shifts, step_shares
from tercet.terms.network.architecture import Architecture, NetworkPrior
from tercet.terms.network.perceptron import forward, read_heads
from tercet.terms.network.scaled import NOISE_LEVEL_GAIN, scaled_weights

# The prior of the noise's level is wide, around this variance of a standardised target.
_USUAL_SCALE = np.full((1, 1), 0.1, np.float32)
_SMALL_START = 0.3  # the sd at which biases and the output start, so that the first fit is smooth
_WAVE = np.int32(list(ACTIVATIONS).index("wave"))

NetworkInputs = dict[str, Array]


def network_inputs(rows: Rows, shape: Architecture) -> NetworkInputs:
    """What the terms read of these rows, whose inputs are those of the network's view."""
    known = {name: getattr(rows, name) for name in ("offset", "error_variance", "places")}
    inputs = {name: each.astype(np.float32) for name, each in known.items() if each is not None}
    inputs["x"] = rows.inputs
    return inputs | ({"group": rows.group.astype(np.int32)} if shape.groups else {})


class Setting(nnx.Variable):
    """A number that is neither trained nor compiled in."""


class FurtherHeads(nnx.Module):
    """Heads beyond the mean and the noise, each a bend plus a line plus a level.

    Args:
        sds: `(heads, 3)`: the usual prior sd of those three parts.
        spreads: The prior sd of the logarithm of each part's learnt scale.
        spread: The root of the inputs' total variance.
    """

    def __init__(
        self,
        shape: Architecture,
        sds: np.ndarray,
        spreads: tuple[float, float, float],
        spread: float,
        start: np.ndarray,
    ) -> None:
        last = shape.widths[-1]
        self.output = _parameter(np.zeros((len(sds), last)))
        self.line = _parameter(np.zeros((len(sds), shape.inputs)))
        self.intercept = _parameter(start[:, None])
        self.log_scales = _parameter(np.zeros((3, len(sds), 1)))
        self.gains = _setting((sds / [math.sqrt(last), spread, 1]).T[..., None])
        self.log_spreads = _setting(np.reshape(spreads, (3, 1, 1)))


class MeanNetwork(nnx.Module):
    """A perceptron plus a straight line. `spread` is the root of the inputs' total variance."""

    runs_in_numpy = True

    def __init__(
        self, shape: Architecture, prior: NetworkPrior, spread: float = 1.0, seed: Any = 0
    ) -> None:
        rng, last = np.random.default_rng(seed), shape.widths[-1]
        fan_ins = [shape.inputs + shape.waved * shape.waves, *shape.widths[:-1]]
        waves_variance = prior.ripple**2 * shape.waves / 2 * min(shape.waved, spread**2)
        rippled = math.sqrt(spread**2 + waves_variance)
        sizes = np.array([rippled, *np.sqrt(shape.widths), spread])
        hidden = [prior.hidden_sd] * len(shape.widths[1:])
        sds = np.array([prior.first_sd, *hidden, prior.output_sd, prior.line_sd])
        # Training starts from weights that keep unit scale, however wide the prior is.
        starts = 1 / np.maximum(sds, 1)
        self.kernels = nnx.List(
            _parameter(rng.normal(0, start, (width, fan_in)))
            for width, fan_in, start in zip(shape.widths, fan_ins, starts, strict=False)
        )
        self.biases = nnx.List(
            _parameter(rng.normal(0, _SMALL_START, (width, 1))) for width in shape.widths
        )
        self.output = _parameter(rng.normal(0, _SMALL_START * starts[-2], (1, last)))
        self.line = _parameter(np.zeros((1, shape.inputs)))
        self.intercept = _parameter(np.zeros((1, 1)))
        self.log_scales = _parameter(np.zeros(len(sds)))
        self.log_relevance = _parameter(np.zeros((1, shape.inputs)))
        self.gains = _setting(sds / sizes)
        self.log_spreads = _setting([prior.layer_spread, prior.input_spread])
        self.activation = Setting(np.int32(list(ACTIVATIONS).index(prior.activation)))
        if shape.waves:
            self.waves = _parameter(rng.normal(size=(2, shape.waves, shape.waved, 1)))
            self.frequencies = _setting(np.geomspace(prior.frequency, 1, shape.waves))
            self.ripple, self.log_ripple = _setting(prior.ripple), _parameter(0.0)
        if shape.groups:
            count, loading_sds = shape.effects, LOADING_SDS[: shape.effects]
            self.effects = _parameter(rng.normal(0, _SMALL_START, (shape.groups, count)))
            self.loadings = FurtherHeads(shape, loading_sds, (1, 1, 1), spread, np.ones(count))
        if shape.curves:
            self.curves = _parameter(rng.normal(0, _SMALL_START, (shape.curves, STEPS)))
            rise_sds = np.tile(RISE_SDS, (shape.curves, 1))
            self.rises = FurtherHeads(shape, rise_sds, (1, 1, 0), spread, np.zeros(shape.curves))
        self.dropout = nnx.data(None)
        if shape.dropout:
            self.dropout = nnx.Dropout(shape.dropout, broadcast_dims=(0,), rngs=nnx.Rngs(0))

    def with_heads(self, inputs: NetworkInputs, noise: Any = None, shape: Any = None) -> Outputs:
        """The outputs of this model and of those that read its layers, from one pass."""
        weights = scaled_weights(self, noise, shape)
        if self.dropout is not None:
            weights = weights._replace(heads=self.dropout(weights.heads))
        xp, _ = namespaces(weights.heads, inputs["x"])
        activation, wave = (
            [*ACTIVATIONS.values()][index] if xp is np else partial(_activate, index)
            for index in (self.activation[...], _WAVE)
        )
        heads = forward(weights, activation, inputs["x"], wave)
        size = 0 if shape is None else len(shape.heads.output[...])
        floor = None if noise is None else noise.floor[...]
        outputs, loadings = read_heads(heads, noise is not None, size, floor)
        if hasattr(self, "curves"):
            shares = step_shares(xp.asarray(self.curves[...]))
            rises, loadings = xp.split(loadings, [len(shares)])
            shifts = monotone_shifts(shares, rises, inputs["places"])
            outputs = outputs._replace(mean=outputs.mean + shifts)
        if hasattr(self, "effects"):
            shifts = group_shifts(xp.asarray(self.effects[...]), loadings, inputs["group"])
            outputs = outputs._replace(mean=outputs.mean + shifts)
        known: dict[str, Any] = {name: inputs.get(name) for name in ("offset", "error_variance")}
        outputs = with_known(outputs, Rows(inputs=None, **known))
        return jax.tree.map(lambda output: output[..., None], outputs)

    def __call__(self, inputs: NetworkInputs) -> Array:
        return self.with_heads(inputs).mean


class NoiseNetwork(nnx.Module):
    """A Gamma over squared residuals, whose mean is at least `floor`."""

    def __init__(self, mean_model: MeanNetwork, prior: NetworkPrior, floor: float = 0.0) -> None:
        width = mean_model.output.shape[1]
        self.mean_model = mean_model
        self.output = _parameter(np.zeros((1, width)))
        self.level = _parameter(0.0)
        self.log_scale = _parameter(0.0)
        self.log_concentration = _parameter(0.0)
        self.gain = _setting(prior.noise_sd / math.sqrt(width))
        self.floor = _setting(floor)
        self.scale = ResidualScale(_USUAL_SCALE)

    def with_mean(self, inputs: NetworkInputs) -> tuple[Array, Gamma]:
        concentration = jnp.exp(self.log_concentration[...]) / 2
        mean, variance, _ = self.mean_model.with_heads(inputs, self)
        return mean, Gamma(concentration, concentration / variance)

    def __call__(self, inputs: NetworkInputs) -> Gamma:
        return self.with_mean(inputs)[1]

    def settle(self, extra: float) -> None:
        """Move the residuals' measured scale, plus `extra`, into a parameter.

        The prior of the noise then owes nothing to the data.
        """
        sds = np.sqrt([self.scale[...].item() + extra, _USUAL_SCALE.item()])
        measured, usual = sds + np.log(-np.expm1(-sds))  # the inverse of softplus
        level = float(self.level[...]) + (measured - usual) / NOISE_LEVEL_GAIN
        nnx.update(self, {"level": np.float32(level), "scale": _USUAL_SCALE})


class ShapeNetwork(nnx.Module):
    """A likelihood's shape at each row."""

    def __init__(self, mean_model: MeanNetwork, heads: FurtherHeads) -> None:
        self.mean_model, self.heads = mean_model, heads

    def __call__(self, inputs: NetworkInputs) -> Array:
        shape: Array = self.mean_model.with_heads(inputs, None, self).shape
        return jnp.moveaxis(shape, 0, -1)


@jax.custom_jvp
def _activate(index: Array, z: Array) -> Array:
    """The activation at `index` of `ACTIVATIONS`, so that all kinds share compiled code.

    Computing all three and choosing one is quicker than a branch, to compile and to run.
    """
    return jax.lax.select_n(index, *(function(z) for function in ACTIVATIONS.values()))


@_activate.defjvp
def _with_slope(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    index, z = primals
    slope = jax.lax.select_n(index, *(SLOPES[name](z) for name in ACTIVATIONS))
    return _activate(index, z), slope * tangents[1]


def _parameter(value: Any) -> nnx.Param[Any]:
    return nnx.Param(np.asarray(value, np.float32))


def _setting(value: Any) -> Setting:
    return Setting(np.asarray(value, np.float32))
