"""Bring inputs in any units to the scale that a newly made network expects."""

from dataclasses import dataclass
from typing import Self

import jax
import numpy as np

from tercet.networks.functional import leaf_name
from tercet.networks.inputs import Inputs, as_arrays
from tercet.networks.rescaling import ORDINARY


@dataclass(frozen=True)
class InputScaling:
    """By the place of an array among the inputs, a centre and a spread for its last axis, stacked.

    >>> kelvin = np.array([[290.0, 0], [310.0, 1]])
    >>> InputScaling.of(kelvin)(kelvin).tolist()
    [[-1.0, 0.0], [1.0, 1.0]]
    """

    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, inputs: Inputs, *, whole_numbers: bool = True) -> Self:
        """Only columns of an unusual size change, and arrays of `whole_numbers` only if asked."""
        found = {}
        for path, array in jax.tree.leaves_with_path(inputs):
            if array.dtype.kind != "f" and not (whole_numbers and array.dtype.kind in "iu"):
                continue
            columns = np.asarray(array, float).reshape(-1, *array.shape[1:][-1:])
            centre, spread = columns.mean(axis=0), columns.std(axis=0)
            reach = abs(columns - centre).max(axis=0)
            varies = reach > 1e-12 * abs(centre)
            is_small = varies & (reach < 1 / ORDINARY)
            is_unusual = is_small | (np.maximum(spread, abs(centre)) > ORDINARY)
            if is_unusual.any():
                spread = np.where(is_unusual & varies, spread, 1)
                found[leaf_name(path)] = np.stack([np.where(is_unusual, centre, 0), spread])
        return cls(found)

    def __call__(self, inputs: Inputs) -> Inputs:
        def scaled(path: jax.tree_util.KeyPath, array: np.ndarray) -> np.ndarray:
            found = self.arrays.get(leaf_name(path))
            return array if found is None else (array - found[0]) / found[1]

        return jax.tree.map_with_path(scaled, as_arrays(inputs)) if self.arrays else inputs
