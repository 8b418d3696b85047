"""Let a network learn on a unit scale, while its outputs stay in the targets' own units.

Most networks end in a layer that is linear in its weights. Such a layer can hold the targets'
centre and spread, so the optimiser, the sampler and the default prior work on its weights less
those. The layer is found by how the outputs respond to it, and not by its name or its class.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from tercet.networks.functional import Network, Tree, leaf_name, named_leaves, outputs_of
from tercet.networks.inputs import Inputs, spread_rows
from tercet.predictive.numerics import Array

Rescaling = dict[str, Array]
"""By a parameter's name, its origin and its unit, stacked: parameter = origin + unit * learnt."""

# For a small model, targets whose spread is within this factor of 1, and whose centre is within
# this many spreads of 0, are left alone. The unit prior on its weights then means what it says.
ORDINARY = 4.0
_FEATURE_PROBES, _PROBED_ROWS = 8, 256
_TOLERANCE = 0.02  # relative; loose enough for half-precision arithmetic


class LastLayer(NamedTuple):
    """
    Attributes:
        names: The parameters in which the outputs are linear; none if there is no such layer.
        feature_sizes: For each output, the root mean square of what those weights multiply.
    """

    names: list[str]
    feature_sizes: Array


class _Layer(NamedTuple):
    """Parameters in which the outputs are linear.

    Attributes:
        columns: For each output, the place on the parameters' last axis that feeds it, or -1.
        share: What the layer adds to the outputs.
    """

    names: list[str]
    columns: np.ndarray
    share: np.ndarray


def to_own_units(rescaling: Rescaling, learnt: Tree) -> Tree:
    def move(path: jax.tree_util.KeyPath, leaf: Array) -> Array:
        found = rescaling.get(leaf_name(path))
        return leaf if found is None else (found[0] + found[1] * leaf).astype(leaf.dtype)

    return jax.tree.map_with_path(move, learnt)


def to_unit_scale(rescaling: Rescaling, parameters: Tree) -> Tree:
    """The inverse of `to_own_units`, in NumPy."""

    def move(path: jax.tree_util.KeyPath, leaf: Array) -> Array:
        if (found := rescaling.get(leaf_name(path))) is None:
            return leaf
        origin, unit = np.asarray(found, float)
        return np.asarray((np.asarray(leaf, float) - origin) / unit, leaf.dtype)

    return jax.tree.map_with_path(move, parameters)


def centre_and_spread(targets: np.ndarray, weight: np.ndarray, axis: object = 0) -> np.ndarray:
    """Stacked. Targets that do not vary have their own size as their spread, or else 1."""
    targets, weight = np.asarray(targets, float), np.asarray(weight, float) + 1e-300
    centre = np.average(targets, axis, weight)  # type: ignore[call-overload]
    spread = np.average((targets - centre) ** 2, axis, weight) ** 0.5  # type: ignore[call-overload]
    size = np.where(centre == 0, 1, abs(centre))
    return np.stack([centre, np.where(spread > 1e-7 * abs(centre), spread, size)])


def is_ordinary(centre: Array, spread: Array) -> bool:
    near_one = (spread <= ORDINARY) & (spread >= 1 / ORDINARY)
    return bool(np.all(near_one & (abs(centre) <= ORDINARY * spread)))


def find_rescaling(
    network: Network, inputs: Inputs, targets: np.ndarray, weight: np.ndarray, *, always: bool
) -> Rescaling | None:
    """What puts the mean model's `network.parameters` on a unit scale.

    It is None if the model has no linear last layer. Unless it is wanted `always`, it is empty if
    their scale is ordinary.
    """
    targets, weight = targets.reshape(len(targets), -1), weight.reshape(len(weight), -1)
    if not always and is_ordinary(*centre_and_spread(targets, weight)):
        return {}
    probe = _Probe(network, inputs, targets.shape[1])
    if not (layers := probe.last_layers()):
        return None
    base = (probe.outputs - sum(layer.share for layer in layers)).mean(axis=0)
    rescaling, needed, uncentred = {}, always, np.ones(len(base), bool)
    biases = [probe.bias_of(layer) for layer in layers]
    has_bias = np.any([slopes != 0 for _, slopes in biases], axis=0)
    for layer, (bias, slopes) in zip(layers, biases, strict=True):
        width, sizes = probe.width(layer.names), probe.feature_sizes(layer, bias)
        origins, bias_units, units = np.zeros(width), np.ones(width), np.ones(width)
        for column in np.unique(layer.columns[layer.columns >= 0]):
            fed = layer.columns == column
            centre, spread = centre_and_spread(targets[:, fed] - base[fed], weight[:, fed], None)
            if not has_bias[fed].all():  # the weights alone must reach the targets' level
                centre, spread = 0, np.hypot(centre, spread)
            slope = slopes[fed].mean() or 1.0
            unit = bias_units[column] = spread / abs(slope)
            # Features that are as large or as small as the targets hold their units already.
            size = sizes[fed].mean() / abs(slope) or 1.0
            units[column] = unit if is_ordinary(0, size) else np.median([1, unit, unit / size])
            needed |= not is_ordinary(centre / slope, unit)
            if bias is not None and uncentred[fed].all():
                origins[column], uncentred[fed] = centre / slope, False
        for name in layer.names:
            both = np.stack([origins, bias_units] if name == bias else [0 * units, units])
            shape = (2, *[1] * (probe.values[name].ndim - 1), -1)
            rescaling[name] = both.reshape(shape if probe.values[name].ndim else 2)
    return rescaling if needed else {}


def read_last_layer(network: Network, inputs: Inputs, size: int) -> LastLayer:
    """That of a mean model with `size` outputs in a row."""
    probe = _Probe(network, inputs, size)
    layers = probe.last_layers()
    sizes = sum(probe.feature_sizes(layer, probe.bias_of(layer)[0]) for layer in layers)
    return LastLayer([name for layer in layers for name in layer.names], sizes)


class _Probe:
    """The mean model's outputs, as its narrow layers take other values."""

    def __init__(self, network: Network, inputs: Inputs, size: int) -> None:
        self.network, self.inputs = network.whole(), spread_rows(inputs, _PROBED_ROWS)
        # A layer of zeros would hide what it does, so each candidate gets random values.
        random, self.values = np.random.default_rng(0), {}
        self.candidates: dict[tuple[str, int], list[str]] = defaultdict(list)
        for name, leaf in named_leaves(network.parameters).items():
            width = leaf.shape[-1] if leaf.ndim else 1
            if name.startswith("mean_model/") and width <= size:
                self.candidates[name.rpartition("/")[0], width].append(name)
                self.values[name] = random.normal(size=leaf.shape)
        self.outputs = self.at({})

    def width(self, names: list[str]) -> int:
        return int(np.prod(self.values[names[0]].shape[-1:]))

    def at(self, changes: dict[str, np.ndarray]) -> np.ndarray:
        """`(rows, outputs)`, with these parameters changed."""
        values = self.values | changes
        parameters = jax.tree.map_with_path(
            lambda path, leaf: np.asarray(values.get(leaf_name(path), leaf), leaf.dtype),
            self.network.parameters,
        )
        means = outputs_of(replace(self.network, parameters=parameters), self.inputs)[0]
        return means.astype(float).reshape(len(means), -1)

    def scaled(self, names: list[str], factor: Array) -> np.ndarray:
        values = {name: self.values[name] for name in names}
        return self.at({name: (factor * each).reshape(each.shape) for name, each in values.items()})

    def last_layers(self) -> list[_Layer]:
        """One linear layer that makes all the outputs or, as with a head for each, several."""
        linear = [found for names in self.candidates.values() if (found := self._linear(names))]
        for layers in [*([layer] for layer in reversed(linear)), linear]:
            rest = self.scaled([name for layer in layers for name in layer.names], 0)
            total = sum(layer.share for layer in layers)
            if layers and _close(self.outputs - rest.mean(axis=0), total):
                return layers
        return []

    def bias_of(self, layer: _Layer) -> tuple[str | None, np.ndarray]:
        """The parameter that moves all rows alike, and how far it moves each output."""
        for name in layer.names:
            if self.values[name].size == self.width(layer.names):
                change = self.at({name: self.values[name] + 1}) - self.outputs
                if change.any() and _close(change, change.mean(axis=0)):
                    return name, np.where(layer.columns >= 0, change.mean(axis=0), 0)
        return None, np.zeros(len(layer.columns))

    def feature_sizes(self, layer: _Layer, bias: str | None) -> np.ndarray:
        """For each output, the root mean square of what the layer's weights multiply."""
        random, rest = np.random.default_rng(1), self.scaled(layer.names, 0)
        shapes = {name: self.values[name].shape for name in layer.names}
        fan_in = sum(self.values[n].size for n in shapes if n != bias) / self.width(layer.names)
        shares = [
            self.at({n: (n != bias) * random.normal(size=shape) for n, shape in shapes.items()})
            - rest
            for _ in range(_FEATURE_PROBES)
        ]
        return np.sqrt(np.mean(np.square(shares), axis=(0, 1)) / max(fan_in, 1))

    def _linear(self, names: list[str]) -> _Layer | None:
        # Each column gets a factor of its own, which then shows in the outputs that it feeds.
        # The factors are negative, since a ReLU lets positive ones through.
        rest = self.scaled(names, 0)
        share = self.outputs - rest
        moved = self.scaled(names, -1.0 - np.arange(self.width(names))) - rest
        size = (share**2).sum(axis=0)
        factors = np.round((moved * share).sum(axis=0) / np.where(size > 0, size, 1))
        in_range = ((factors < 0) == (size > 0)).all() and factors.min() >= -self.width(names)
        if not (share.any() and in_range and _close(moved, factors * share)):
            return None
        return _Layer(names, (-1 - factors).astype(int), share)


def _close(found: Array, expected: Array) -> bool:
    return bool(np.all(abs(found - expected) <= _TOLERANCE * abs(found).max(axis=0)))
