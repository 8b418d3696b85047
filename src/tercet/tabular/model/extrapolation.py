"""Doubt that no member can express: about values, dates and categories unlike any in training.

Networks go on in straight lines or repeat themselves, and may all agree where none has evidence.
So each draw's mean is moved by its own multiple of an sd that is zero among the training values.
With d_j the distance of column j into a stretch that holds no training value,

    sd^2 = sum over j of (drift_j^2 d_j + (steepness_j linear_j d_j)^2 + quadratic_j^2 d_j^4)
           + sum over the unknown cells of unknown_sd^2,

and a row of a rare level, which is no extrapolation, gets rare_sd^2 more.

`fitting/curvature.py` sets the coefficients. All sds are on the networks' scale.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.special

from tercet.rows import Rows
from tercet.tabular.encoding.scaling import compressed

LENGTHS_IN_RANGE = 4  # distance is counted in quarters of a column's range
_GOLDEN, _SILVER = (5**0.5 - 1) / 2, 2**0.5 - 1  # their multiples fall evenly and unrelatedly


def normal_multiples(count: int) -> list[np.ndarray]:
    """Normal quantiles in two orders, which are unrelated to each other and to the members'."""
    quantiles = scipy.special.ndtri((np.arange(count) + 0.5) / count)
    return [quantiles[np.argsort(np.arange(count) * stride % 1)] for stride in (_GOLDEN, _SILVER)]


@dataclass(frozen=True, kw_only=True)
class Extrapolation:
    """
    Attributes:
        gaps: `(encoded columns, count, 2)`: stretches with no training value, both ends included.
        length: `(encoded columns,)`: what counts as a distance of 1.
        farthest: Distances stop here, which keeps their fourth powers finite.
        drift, linear, quadratic: `(encoded columns,)`. Only the date in a file of format 2 drifts.
        steepness: `(encoded columns, 2)`: below the least value and above the greatest. It is 1 in
            a hole between them, and None in files of formats 1 and 2.
        unknown_sd: `(columns,)`.
        rare_value, rare_sd: `(encoded columns,)`, or None if no level needs them.
        new_group_excess: What held-out groups showed to be missing from the members' own effects,
            as a multiple of a row's sd given the draw.
        multiples: `(draws,)`: each draw's multiple of the sd; standard normal quantiles.
        group_multiples: The same for a new group's effect, in another order.
        reverting: `(draws,)`: which draws first fall back to the linear baseline, far out; or
            to the prior mean if there is one, or on a warped scale to their value at the edge.
        median, knee: If given, distances and gaps are those of the `compressed` columns.
        damped: Whether the sd passes through an asinh. On a log scale, doubt then grows as a power
            of the distance in the target's units, and not as an exponential that swamps the mean.
    """

    gaps: np.ndarray
    length: np.ndarray
    farthest: float
    drift: np.ndarray
    linear: np.ndarray
    quadratic: np.ndarray
    unknown_sd: np.ndarray
    new_group_excess: float
    multiples: np.ndarray
    group_multiples: np.ndarray
    reverting: np.ndarray
    damped: bool
    median: np.ndarray | None = None
    knee: np.ndarray | None = None
    rare_value: np.ndarray | None = None
    rare_sd: np.ndarray | None = None
    steepness: np.ndarray | None = None

    def thinned(self, draws: int) -> Self:
        first, second = normal_multiples(draws)
        return replace(
            self, multiples=first, group_multiples=second, reverting=self.reverting[:draws]
        )

    def of_draws(self, kept: np.ndarray) -> Self:
        names = "multiples", "group_multiples", "reverting"
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    @cached_property
    def _stretches(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The ends of every column's first gap, second gap and so on, while any column has one."""
        return [(low, high) for low, high in np.moveaxis(self.gaps, 0, -1) if (low < high).any()]

    def _measured(self, values: np.ndarray) -> np.ndarray:
        if self.median is None or self.knee is None:
            return values
        with np.errstate(over="ignore"):
            return compressed(values, self.median, self.knee)

    def within_range(self, values: np.ndarray) -> np.ndarray:
        """Each value, or the end of its column's training range if it lies past that."""
        ends = np.array([self.gaps[:, 0, 1], self.gaps[:, 1, 0]])
        if self.median is not None and self.knee is not None:
            is_bent = self.knee > 0
            ends = self.median + np.where(is_bent, self.knee * np.sinh(ends * is_bent), ends)
        return values.clip(*ends)

    def distances(self, values: np.ndarray) -> np.ndarray:
        """d, shaped like `values`."""
        values, depth = self._measured(values), np.zeros_like(values)
        with np.errstate(over="ignore"):
            for low, high in self._stretches:
                np.maximum(depth, np.minimum(values - low, high - values), out=depth)
            return np.minimum(depth / self.length, self.farthest)

    def variances(self, rows: Rows) -> np.ndarray:
        """Each encoded column's part of sd^2, and last that of the unknown cells."""
        d, linear = self.distances(rows.inputs), self.linear
        if self.steepness is not None and d.any():
            values, (below, above) = self._measured(rows.inputs), self.steepness.T
            sides = [values < self.gaps[:, 0, 1], values > self.gaps[:, 1, 0]]
            linear = linear * np.select(sides, [below, above], 1.0)
        by_column = d * (self.drift**2 + d * (linear**2 + (d * self.quadratic) ** 2))
        unknown = np.zeros(len(rows)) if rows.unknown is None else rows.unknown @ self.unknown_sd**2
        return np.column_stack([by_column, unknown])

    def is_far(self, variances: np.ndarray) -> np.ndarray:
        """Whether a column adds the doubt of a whole range past its values, however noisy it is."""
        most = np.where(self.linear > 0, LENGTHS_IN_RANGE * self.linear, np.inf)
        return np.asarray((variances[:, :-1] > most**2).any(axis=1))

    def rare_level_variance(self, rows: Rows) -> np.ndarray | float:
        return 0.0 if self.rare_sd is None else (rows.inputs == self.rare_value) @ self.rare_sd**2

    def sd(self, variance: np.ndarray) -> np.ndarray:
        whole = np.sqrt(variance)
        return np.arcsinh(whole) if self.damped else whole

    def causes(self, rows: Rows, variances: np.ndarray) -> np.ndarray:
        """A label for each row's chief cause of doubt: one gap of one column, or its unknown cells.

        Rows with the same cause err together.
        """
        column = variances.argmax(axis=1)
        is_unknown = column == len(self.gaps)
        if is_unknown.all():
            return rows.unknown_key
        column = np.where(is_unknown, 0, column)
        value = self._measured(rows.inputs)[np.arange(len(column)), column, None]
        gaps = self.gaps[column]
        gap = ((gaps[..., 0] < value) & (value < gaps[..., 1])).argmax(axis=1)
        return np.where(is_unknown, rows.unknown_key, -1 - column * gaps.shape[1] - gap)

    def reverted(self, means: np.ndarray, sd: np.ndarray, line: np.ndarray | float) -> np.ndarray:
        """A slope at the edge of the data may be one swing of a curve that returns to its trend."""
        pull = np.outer(self.reverting, -np.expm1(-(sd**2)))
        return means + pull * (line - means)
