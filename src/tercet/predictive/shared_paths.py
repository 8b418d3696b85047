"""The future's drift, which rows of one series or one date have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tercet.predictive.numerics import Array, Randomness, in_jax
from tercet.predictive.shared_effects import SharedEffects
from tercet.predictive.tree import ArrayTree

if TYPE_CHECKING:
    from tercet.predictive.base import Predictive

Normals = Callable[[int, float, int], np.ndarray]
"""From a source, a label and a count to so many standard normals for each sample."""


@dataclass(frozen=True, eq=False)
class Paths(ArrayTree):
    """Gaussian paths. A source has one for each label, and each element lies at a place on it.

    Attributes:
        sds: `(sources, draws, *shape)`.
        labels, places: `(sources, 1, *shape)`.
        roots: `(sources, places, places)`: the Cholesky factors of the places' correlations.
    """

    sds: Array
    labels: Array
    places: Array
    roots: Array

    def __getitem__(self, index: tuple[Any, ...]) -> Self:
        by_element = (each[:, *index] for each in (self.sds, self.labels, self.places))
        return type(self)(*by_element, self.roots)  # type: ignore[call-arg]

    def drawn(self, draws: np.ndarray, normals: Normals) -> np.ndarray:
        """`(len(draws), *shape)`: the paths' sum, in a sample for each of these draws."""
        sds = self.sds.reshape(*self.sds.shape[:2], -1)
        total = np.zeros((len(draws), sds.shape[-1]))
        for source in np.flatnonzero(sds.any(axis=(1, 2))).tolist():
            labels, places = self.labels[source].ravel(), self.places[source].ravel().astype(int)
            moved = np.flatnonzero(sds[source].any(axis=0))
            moved = moved[np.argsort(labels[moved], kind="stable")]
            for own in np.split(moved, np.flatnonzero(np.diff(labels[moved])) + 1):
                count = places[own].max() + 1
                path = self.roots[source, places[own], :count]
                path = path @ normals(source, labels[own[0]], count)
                total[:, own] += sds[source][:, own][draws] * path.T
        return total.reshape(len(draws), *self.sds.shape[2:])


@dataclass(frozen=True, eq=False)
class SharedPaths(SharedEffects):
    """The draws hold the paths in their variance, since more rows would not remove them.

    Attributes:
        without_paths: Each draw's distribution, were the paths known to be zero.
    """

    without_paths: "Predictive"
    paths: Paths

    def __getitem__(self, index: tuple[Any, ...]) -> Self:
        shared = self.held[index], self.loadings[:, *index], self.labels[:, *index]
        return type(self)(*shared, self.without_paths[index], self.paths[index])

    def apart(self, chosen: Any, draws: Array) -> Any:
        return chosen if in_jax(draws) else self.without_paths[draws]

    def redrawn(self, draws: Array, random: Randomness) -> Array:
        change = super().redrawn(draws, random)
        if in_jax(draws):  # compiled code samples each row's drift by itself
            return change
        flat = np.ravel(draws)
        paths = self.paths.drawn(flat, lambda _, __, count: random.normal((count, len(flat))))
        return change + paths.reshape(change.shape)
