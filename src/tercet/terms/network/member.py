"""Members that are networks, as plain arrays in float64.

In float32, a row's result would depend on its place in a batch in the seventh digit.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from tercet.likelihoods.base import Outputs, linearised
from tercet.networks.activations import ACTIVATIONS
from tercet.rows import NEW_GROUP, Rows, rows_at
from tercet.storage.fields import Fields, within
from tercet.terms.groups import group_shifts
from tercet.terms.member import Draws, with_known
from tercet.terms.monotone import STEPS, monotone_shifts
from tercet.terms.network.perceptron import (
    Weights,
    forward,
    map_weights,
    noise_variance,
    read_heads,
)
from tercet.terms.network.schema import MAX_HEADS, read_weights, write_weights

# A layer's values for one pass. So few stay in the processor's cache from one operation to the
# next, which makes NumPy several times faster.
_VALUES_IN_A_PASS = 2**15


@dataclass(frozen=True, kw_only=True)
class NetworkMember:
    """Draws from one run of the three stages.

    Attributes:
        weights: With a first axis of draws.
        noise_floor: The least noise variance.
        noise_factor: By which the stages' safeguards multiplied that variance.
        shape_size: How many heads give the likelihood's shape.
        fixed_noise: If the noise was not inferred, the one network that gives it, in its second
            head. `weights` then have no such head.
        effects: `(draws, groups, loadings)`: each known group's own, or None.
        curves: `(draws, curves, steps)`: each monotone curve's climb in each step, or None.
    """

    kind: ClassVar[str] = "network"

    view: int
    activation: str
    weights: Weights
    noise_floor: float
    noise_factor: float = 1.0
    shape_size: int = 0
    fixed_noise: Weights | None = None
    effects: np.ndarray | None = None
    curves: np.ndarray | None = None

    @property
    def num_draws(self) -> int:
        return len(self.weights.heads)

    def select(self, draws: np.ndarray) -> Self:
        weights = map_weights(lambda a: a[draws], self.weights)
        effects, curves = (rows_at(each, draws) for each in (self.effects, self.curves))
        return replace(self, weights=weights, effects=effects, curves=curves)

    def draws(self, rows: Rows) -> Draws:
        outputs, loadings = self._outputs(rows.inputs)
        if self.fixed_noise is not None:
            head = _heads(self.fixed_noise, self.activation, rows.inputs)[1]
            variance = noise_variance(head, self.noise_floor)
            outputs = outputs._replace(variance=np.broadcast_to(variance, outputs.mean.shape))
        if self.noise_factor != 1:
            outputs = outputs._replace(variance=self.noise_factor * outputs.variance)
        if self.curves is not None:
            rises, loadings = np.split(loadings, [self.curves.shape[1]])
            shifts = monotone_shifts(self.curves, rises, rows.places)
            outputs = outputs._replace(mean=outputs.mean + shifts)
        outputs = with_known(outputs, rows)
        if self.effects is None:
            return Draws(outputs)
        is_new = rows.groups_or_new == NEW_GROUP
        shifts = np.where(is_new, 0, group_shifts(self.effects, loadings, rows.groups_or_new))
        return Draws(outputs._replace(mean=outputs.mean + shifts), loadings * is_new)

    def write(self) -> dict[str, Any]:
        return {
            "activation": self.activation,
            "weights": write_weights(self.weights),
            "noise_floor": self.noise_floor,
            "noise_factor": self.noise_factor,
            "shape_size": self.shape_size,
            "fixed_noise": self.fixed_noise and write_weights(self.fixed_noise),
            "effects": self.effects,
            "curves": self.curves,
        }

    @classmethod
    def read(
        cls, fields: Fields, view: int, inputs: int, groups: int, curves: int
    ) -> "NetworkMember":
        weights = read_weights(fields.part("weights"), None, inputs)
        fixed = fields.optional("fixed_noise", fields.part)
        draws, heads, _ = weights.heads.shape
        shape_size = fields.count("shape_size", MAX_HEADS)
        others = 1 + (fixed is None) + shape_size + curves
        loadings = within("loadings", heads - others, MAX_HEADS, least=0)
        return NetworkMember(
            view=view,
            activation=fields.choice("activation", ACTIVATIONS),
            weights=weights,
            noise_floor=fields.number("noise_floor"),
            noise_factor=fields.number("noise_factor"),
            shape_size=shape_size,
            fixed_noise=read_weights(fixed, 1, inputs, least_heads=2) if fixed else None,
            effects=fields.array("effects", (draws, groups, loadings)) if groups else None,
            curves=fields.array("curves", (draws, curves, STEPS + 2)) if curves else None,
        )

    def _outputs(self, inputs: np.ndarray) -> tuple[Outputs, np.ndarray]:
        return self._read(_heads(self.weights, self.activation, inputs))

    def _read(self, heads: Any) -> tuple[Outputs, Any]:
        return read_heads(heads, self.fixed_noise is None, self.shape_size, self.noise_floor)


@dataclass(frozen=True, kw_only=True)
class LinearisedMember(NetworkMember):
    """Laplace's draws: `anchor`, moved to first order by each of `weights`. It needs JAX."""

    kind: ClassVar[str] = "linearised network"

    anchor: Weights

    def write(self) -> dict[str, Any]:
        return super().write() | {"anchor": write_weights(self.anchor)}

    @classmethod
    def read(
        cls, fields: Fields, view: int, inputs: int, groups: int, curves: int
    ) -> "LinearisedMember":
        anchor = read_weights(fields.part("anchor"), 1, inputs)
        return cls(anchor=anchor, **vars(super().read(fields, view, inputs, groups, curves)))

    def _outputs(self, inputs: np.ndarray) -> tuple[Outputs, np.ndarray]:
        import jax

        from tercet.networks.compiling import in_chunks

        settings = self.activation, self.fixed_noise is None, self.shape_size
        anchor = map_weights(lambda array: array[0], self.anchor)

        def of_rows(rows: np.ndarray) -> Any:
            def of_draw(index: int) -> Any:
                change = map_weights(lambda array: array[index], self.weights)
                return _linearised_pass(*settings)(anchor, change, self.noise_floor, rows)

            draws = jax.device_get([of_draw(index) for index in range(self.num_draws)])
            return jax.tree.map(lambda *each: np.moveaxis(np.stack(each, -2), -1, 0), *draws)

        with jax.enable_x64(True):
            return jax.tree.map(lambda a: np.moveaxis(a, 0, -1), in_chunks(of_rows, inputs))


@cache
def _linearised_pass(activation: str, has_noise: bool, shape_size: int) -> Any:
    import jax

    def one_draw(anchor: Weights, change: Weights, floor: float, inputs: Any) -> Any:
        def outputs(weights: Weights) -> Any:
            heads = forward(weights, ACTIVATIONS[activation], inputs)
            return read_heads(heads, has_noise, shape_size, floor)

        (at, loadings), (moved, moved_loadings) = jax.jvp(outputs, (anchor,), (change,))
        return linearised(at, moved), loadings + moved_loadings

    return jax.jit(one_draw)


def _heads(weights: Weights, activation: str, inputs: np.ndarray) -> np.ndarray:
    """`(heads, draws, rows)`."""
    draws, count, _ = weights.heads.shape
    widest = max(max(kernel.shape[1:]) for kernel in weights.kernels)
    rows_at_once = min(len(inputs), max(1, _VALUES_IN_A_PASS // widest))
    draws_at_once = max(1, _VALUES_IN_A_PASS // (widest * rows_at_once))
    if draws_at_once >= draws and rows_at_once == len(inputs):
        return forward(weights, ACTIVATIONS[activation], inputs).swapaxes(0, 1)
    heads = np.empty((draws, count, len(inputs)))
    starts = range(0, len(inputs), rows_at_once)
    chunks = [np.asfortranarray(inputs[start : start + rows_at_once]) for start in starts]
    for first in range(0, draws, draws_at_once):
        some = slice(first, first + draws_at_once)
        group = map_weights(lambda array: array[some], weights)  # noqa: B023
        for start, chunk in zip(starts, chunks, strict=True):
            found = forward(group, ACTIVATIONS[activation], chunk)
            heads[some, :, start : start + rows_at_once] = found
    return heads.swapaxes(0, 1)
