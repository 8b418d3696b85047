"""Doubt that some rows have in common, and others do not: a new group, or one extrapolation."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tercet.predictive.numerics import Array, Randomness, in_jax, namespaces
from tercet.predictive.tree import ArrayTree


@dataclass(frozen=True, eq=False)
class SharedEffects(ArrayTree):
    """Each draw's centre holds the sum over j of loadings[j] z_j, for standard normal z_j.

    A draw has the same z_j in every row, so that a row's distribution depends on no other row. A
    joint sample must not: it takes that sum out, and draws each z_j anew for each label.

    Attributes:
        held: The sum that the draws hold, `(S, *shape)`.
        loadings: Each shaped like it, along a first axis of J effects.
        labels: Shaped like `loadings`, and the same in every draw. Equal labels share a z_j.
    """

    held: Array
    loadings: Array
    labels: Array

    def __getitem__(self, index: tuple[Any, ...]) -> Self:
        return type(self)(self.held[index], self.loadings[:, *index], self.labels[:, *index])

    def sample(self, chosen: Any, draws: Array, random: Randomness) -> Array:
        """One joint sample from each of the `chosen` draws' distributions."""
        return self.apart(chosen, draws).sample(random.key()) + self.redrawn(draws, random)

    def apart(self, chosen: Any, draws: Array) -> Any:
        """Those distributions, less any variance that `redrawn` supplies."""
        return chosen

    def redrawn(self, draws: Array, random: Randomness) -> Array:
        """What to add to samples that came from these `draws`."""
        xp, _ = namespaces(draws)
        change = -xp.asarray(self.held)[draws]
        for loading, labels in zip(self.loadings, self.labels[:, 0], strict=True):
            fresh = normals_by_label(labels, random, np.shape(draws))
            change = change + xp.asarray(loading)[draws] * fresh
        return change


def normals_by_label(labels: Array, random: Randomness, sample_shape: tuple[int, ...]) -> Array:
    """One standard normal number for each label, shaped `(*sample_shape, *labels.shape)`."""
    xp, _ = namespaces(labels)
    padding = {"size": labels.size} if in_jax(labels) else {}
    distinct, place = xp.unique(labels, return_inverse=True, **padding)
    return random.normal((*sample_shape, len(distinct)))[..., place.reshape(labels.shape)]
