"""What the rows of one prediction have in common, so that they can be sampled jointly."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tercet.predictive.numerics import Array, Randomness
from tercet.predictive.shared_effects import normals_by_label
from tercet.predictive.tree import ArrayTree


def square_root(covariance: Array) -> Array:
    """R such that R R' is `covariance`, which may be singular. Leading axes are batches."""
    sd = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1).clip(0))[..., None]
    size = np.where(sd > 0, sd, 1.0)  # or one huge variance would swamp the others in rounding
    values, vectors = np.linalg.eigh(covariance / size / size.mT)
    return sd * vectors * np.sqrt(values.clip(0))[..., None, :]


@dataclass(frozen=True, eq=False)
class Sharing(ArrayTree):
    """A row's linear predictor is its mean plus common @ e + own @ u[group].

    All rows share the standard normal vector e, and the rows of a group share its u.

    Attributes:
        common: `(*shape, parameters)`, from the doubt about the parameters.
        own: `(*shape, effects)`, from a known group's posterior or a new group's population.
        group: a number for each row's group, negative if it is new.
    """

    common: Array
    own: Array
    group: Array

    def __getitem__(self, index: Any) -> Self:
        index = index if isinstance(index, tuple) else (index,)
        return type(self)(self.common[*index, :], self.own[*index, :], self.group[index])

    def variances(self) -> tuple[Array, Array]:
        """The predictor's aleatoric variance, which a new group's effects make, and epistemic."""
        own, new = (self.own**2).sum(axis=-1), self.group < 0
        return own * new, own * ~new + (self.common**2).sum(axis=-1)

    def draw(self, random: Randomness, sample_shape: tuple[int, ...]) -> tuple[Array, Array]:
        """The same two parts of the predictor's deviation, each `(*sample_shape, *shape)`."""
        e = random.normal((*sample_shape, self.common.shape[-1]))
        effects = np.moveaxis(self.own, -1, 0)
        own = sum(each * normals_by_label(self.group, random, sample_shape) for each in effects)
        new = self.group < 0
        common = e @ self.common.reshape(-1, e.shape[-1]).T
        return own * new, own * ~new + common.reshape(np.shape(own))
