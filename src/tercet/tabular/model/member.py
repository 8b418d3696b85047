"""One trained member as plain arrays, and its predictions in float64."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import jax
import numpy as np

from tercet.inference.family import ModelFamily, warm_started_family
from tercet.inference.posteriors import FinitePosterior
from tercet.networks.tabular import Architecture, Character, MeanNetwork, NoiseNetwork


@dataclass(frozen=True)
class Member:
    """Draws from one run of the three stages.

    Attributes:
        view: The index of the view of the inputs that it reads.
        averaged: Whether each draw has its own noise.
        weights: The arrays of the trained networks, by path.
        draws: The arrays of a `FinitePosterior`.
    """

    shape: Architecture
    view: int
    averaged: bool
    weights: dict[str, np.ndarray]
    draws: dict[str, np.ndarray]

    @classmethod
    def of(cls, shape: Architecture, view: int, posterior: FinitePosterior) -> Self:
        family = posterior.family
        weights = {_name(path): np.array(leaf) for path, leaf in jax.tree.leaves_with_path(family)}
        return cls(shape, view, family.frozen is None, weights, posterior.arrays())

    @property
    def num_draws(self) -> int:
        return len(self.draws["positions"])

    def thinned(self, count: int) -> Self:
        """`count` draws, evenly spaced. They repeat if there are too few."""
        chosen = ((np.arange(count) + 0.5) * self.num_draws / count).astype(int)
        draws = {name: a if name == "anchor" else a[chosen] for name, a in self.draws.items()}
        return replace(self, draws=draws)

    def posterior(self) -> FinitePosterior:
        """The draws, in float64."""
        weights, draws = jax.tree.map(_widened, (self.weights, self.draws))
        blank = _blank_family(self.shape, self.averaged)
        family = jax.tree.map_with_path(lambda path, _: weights[_name(path)], blank)
        return FinitePosterior(family, **draws)

    def moments(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's mean and noise variance, `(draws, rows)`.

        In float32, a row's result would depend on its place in a batch in the seventh digit.
        """
        with jax.enable_x64(True):
            means, variances = np.broadcast_arrays(*self.posterior().moments(inputs))
        return means[..., 0], variances[..., 0]


@lru_cache(maxsize=32)
def _blank_family(shape: Architecture, averaged: bool) -> ModelFamily:
    """The family that a member's arrays are put into."""
    mean = MeanNetwork(shape, Character())
    return warm_started_family(mean, NoiseNetwork(mean, Character()), infer_noise=averaged)


def weight_shapes(shape: Architecture, averaged: bool) -> dict[str, tuple[int, ...]]:
    leaves = jax.tree.leaves_with_path(_blank_family(shape, averaged))
    return {_name(path): np.shape(leaf) for path, leaf in leaves}


def _name(path: Any) -> str:
    # The first two steps say how the family files an array, which is no business of a model file.
    return jax.tree_util.keystr(path[2:], simple=True, separator="/")


def _widened(array: np.ndarray) -> np.ndarray:
    return array.astype(float) if array.dtype.kind == "f" else array
