"""Move a batch's targets to the scale on which the networks learn."""

from dataclasses import dataclass

import numpy as np

from tercet.errors import TercetError
from tercet.likelihoods import Likelihood
from tercet.training.batch import Batch


@dataclass(frozen=True)
class Observer:
    """Turns recorded targets, in float64, into points, cells and half lines.

    Attributes:
        warm_start: Whether the rows are for the mean or the variance stage. Those replace a cell by
            its middle, and give no weight to targets for which `teaches_warm_start` is false.
    """

    likelihood: Likelihood
    warm_start: bool = False

    def __call__(self, rows: Batch) -> Batch:
        likelihood, weight = self.likelihood, rows.sample_weight
        if likelihood.noise is likelihood:
            return rows
        if rows.cell_width is not None:
            raise TercetError(f"cell_width needs a plain kind of noise; got {likelihood!r}")
        # A weightless row may hold anything, and the feed itself refuses NaN in the others.
        usable = (weight > 0) & np.isfinite(rows.targets)
        stand_in: np.ndarray = likelihood.recording.record(np.zeros(()))
        seen = likelihood.observe(np.where(usable, rows.targets, stand_in), rows.censored)
        informative = np.isfinite(seen.value)  # "at least the floor" is true of every value
        if self.warm_start:
            informative &= likelihood.noise.teaches_warm_start(seen)
        weight = np.where(usable & ~informative, 0, weight)
        targets = np.where(usable, np.where(informative, seen.value, 0), rows.targets)
        if not self.warm_start:
            return Batch(rows.inputs, targets, weight, seen.side, seen.width)
        has_half_lines = seen.side is not None and seen.side[weight > 0].any()
        return Batch(rows.inputs, targets, weight, seen.side if has_half_lines else None)
