"""One target's training rows."""

from typing import Any, NamedTuple

import numpy as np

from tercet.predictive.observation import EXACT


class Sample(NamedTuple):
    """Each array has a first axis of rows.

    Attributes:
        values: The encoded inputs.
        y: As recorded, in its own units.
        side: Censoring, as `read_sides` gives it.
        unit: Each row's unit by its number, if there are units.
    """

    values: np.ndarray
    y: np.ndarray
    side: np.ndarray
    weight: np.ndarray
    unit: np.ndarray

    def take(self, rows: Any) -> "Sample":
        return Sample(*(array[rows] for array in self))

    @property
    def censoring(self) -> np.ndarray | None:
        """None if no row is censored, which spares the stages that work."""
        return self.side if self.side.any() else None

    @property
    def exact(self) -> np.ndarray:
        """The targets that are not censored."""
        return self.y[self.side == EXACT]
