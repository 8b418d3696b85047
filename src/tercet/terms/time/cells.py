"""From rows to the cells that the filter takes: one for each series and date."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tercet.terms.time.filtering import Cells


class Readings(NamedTuple):
    """What some rows say of the term, on the networks' scale.

    Attributes:
        residual: `(draws, rows)`.
        centre, noise: The networks' mean and variance.
        known: Further variance: a known error, rounding, censoring, or a count's own.
    """

    time: np.ndarray
    series: np.ndarray
    residual: np.ndarray
    centre: np.ndarray
    noise: np.ndarray
    known: np.ndarray
    weight: np.ndarray

    def take(self, index: np.ndarray) -> "Readings":
        return Readings(*(each[..., index] for each in self))


class Reckoning(NamedTuple):
    """How the filter's numbers stand to the networks'.

    Attributes:
        size: The usual change from one date to the next, on the networks' scale. The states and the
            paces are multiples of it.
        slots: `(draws,)`: each draw's place among a state's hypotheses and draws, flattened.
        replicate_share: Where a cell has several rows, the share of the networks' variance that is
            their noise. It is 0 where a row's noise is its cell's.
    """

    size: float
    slots: np.ndarray
    replicate_share: float

    def cells(self, readings: Readings, usual_noise: np.ndarray, hypotheses: int) -> Cells:
        """From readings whose times are steps, and whose series are places in `usual_noise`."""
        noise = readings.noise
        cells = as_cells(
            readings._replace(
                residual=readings.residual / self.size,
                noise=noise / self.size**2,
                known=readings.known / self.size**2,
            )
        )
        # Slots that no draw has repeat the first draws.
        draws = len(self.slots)
        draw_of = np.arange(hypotheses * -(-draws // hypotheses)) % draws
        draw_of[self.slots] = np.arange(draws)
        return cells._replace(
            residual=cells.residual[:, 0, draw_of].reshape(len(cells.time), hypotheses, -1),
            noisiness=cells.noisiness * self.size**2 / usual_noise[cells.series],
            known=cells.known + self.replicate_share * cells.noisiness,
        )


def as_cells(readings: Readings) -> Cells:
    """The rows of one step count as being at the latest of their times, which are in steps.

    In a cell's mean, each row counts for its weight over its variance.
    """
    latest = pd.Series(readings.time).groupby(readings.time.round()).transform("max")
    readings = readings._replace(time=latest.to_numpy())
    order = np.lexsort([readings.series, readings.time])
    time, series, residual, _, noise, known, weight = readings.take(order)
    starts = np.flatnonzero(np.r_[True, (np.diff(time) != 0) | (np.diff(series) != 0)])
    sizes = np.diff(np.r_[starts, len(time)])

    def shares_of(values: np.ndarray) -> np.ndarray:
        return values / np.repeat(np.add.reduceat(values, starts), sizes)

    share = shares_of(weight / (noise + known))
    residual = np.add.reduceat(residual * share, starts, axis=1).T[:, None]
    noise, known = (np.add.reduceat(each * share**2, starts) for each in (noise, known))
    return Cells(time[starts], series[starts], residual, noise, known)
