"""Doubt that no member can express: about values and categories unlike any in training.

Networks go on in straight lines or repeat themselves, and may all agree where none has evidence.
So each draw is shifted by its own multiple of an sd that is zero among the training values and
grows with the distance from them, the faster the more the fit bends along that column. A bend as
simple as a cubic's may well go on, so there the sd grows with the square of the distance.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy.special

from tercet.tabular.encoding import Encoded, TableEncoder

_GAPS = 4
_UNITS_IN_RANGE = 4
_LEAST_GAP = 0.25  # units
_GRID, _BACKGROUNDS = 16, 8
_PROFILE_ROWS, _PROFILE_CELLS = 4096, 4_000_000
_BEND_SHARE, _STRAIGHT_SHARE = 1.2, 0.15
_CUBIC_MISFIT = 0.3  # a cubic that leaves this share of a bend unexplained says nothing of it
_REVERTING_EVERY = 4


class Profiles(NamedTuple):
    """How the mean moves along each encoded column.

    Attributes:
        effects: Its sd.
        bends: The sd of its departure from a line.
        curls: Its curvature at the ends, per unit of distance, as far as a cubic describes it.
    """

    effects: np.ndarray
    bends: np.ndarray
    curls: np.ndarray


@dataclass(frozen=True)
class Beyond:
    """All sds are in the target's standard units.

    Attributes:
        voids: Shape (encoded columns, count, 2): stretches with no training value, ends included.
        unit: Shape (encoded columns,): the unit of distance, a quarter of the range.
        growth, curl: Shape (encoded columns,): the sd at one unit of distance, of the part that
            grows with the distance and of the part that grows with its square.
        effects: Shape (columns,): how far the mean moves as each column runs through its values.
        noise: A usual noise sd.
    """

    voids: np.ndarray
    unit: np.ndarray
    growth: np.ndarray
    curl: np.ndarray
    effects: np.ndarray
    noise: float

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        encoder: TableEncoder,
        profiles: Profiles,
        noise: float,
    ) -> Self:
        """From all the encoded training rows, and what `profile` found."""
        effects, bends, curls = profiles
        # Even a straight line may not go on, and a column that did nothing may start to.
        growth = np.hypot(_BEND_SHARE * bends, _STRAIGHT_SHARE * np.hypot(effects, noise))
        unit = np.maximum(np.ptp(values, axis=0), np.finfo(float).tiny) / _UNITS_IN_RANGE
        voids = np.reshape(list(map(_voids, values.T, unit)), (-1, _GAPS + 2, 2))
        by_column = np.bincount(encoder.source, effects**2, len(encoder.columns)) ** 0.5
        return cls(voids, unit, encoder.continuous * growth, curls, by_column, noise)

    def sd(self, rows: Encoded) -> np.ndarray:
        """For each row. An unknown cell may matter as much as its column does, and the noise."""
        depth = np.zeros_like(rows.values)
        with np.errstate(over="ignore"):
            for low, high in np.moveaxis(self.voids, 0, -1):
                np.maximum(depth, np.minimum(rows.values - low, high - rows.values), out=depth)
            distance = np.minimum(depth / self.unit, 1e6)
        unknown = rows.unknown @ (self.effects**2 + self.noise**2)
        return np.sqrt(distance**2 @ self.growth**2 + distance**4 @ self.curl**2 + unknown)


def widen(means: np.ndarray, sd: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Spread draws, `(draws, rows)`, by `sd`. Where it is large, some first fall back to `line`.

    A slope at the edge of the data may be one swing of a curve that returns to its trend.
    """
    reverting = np.arange(len(means)) % _REVERTING_EVERY == 1
    pull = np.outer(reverting, -np.expm1(-(sd**2)))
    return means + pull * (line - means) + np.outer(_shifts(len(means)), sd)


def _shifts(count: int) -> np.ndarray:
    """Each draw's multiple: normal quantiles, in an order unrelated to that of the members."""
    quantiles = scipy.special.ndtri((np.arange(count) + 0.5) / count)
    return quantiles[np.argsort(np.arange(count) * (5**0.5 - 1) / 2 % 1)]


def profile(
    mean_of: Callable[[np.ndarray], np.ndarray], values: np.ndarray, columns: np.ndarray
) -> Profiles:
    """Move each of `columns` through its values in a few rows."""
    effects, bends, curls = np.zeros((3, values.shape[1]))
    count = int(np.clip(_PROFILE_ROWS // (_GRID * max(1, len(columns))), 1, _BACKGROUNDS))
    backgrounds = values[np.linspace(0, len(values) - 1, count).astype(int)]
    levels = np.r_[0, (np.arange(_GRID - 2) + 0.5) / (_GRID - 2), 1]
    size = max(1, _PROFILE_CELLS // (_GRID * count * (values.shape[1] + 1)))
    for group in (columns[start : start + size] for start in range(0, len(columns), size)):
        grids = np.quantile(values[:, group], levels, axis=0, method="inverted_cdf").T
        rows = np.tile(backgrounds[None, :, None], (len(group), 1, _GRID, 1))
        rows[np.arange(len(group)), :, :, group] = grids[:, None]
        means = mean_of(rows.reshape(len(group) * count * _GRID, -1)).reshape(-1, count, _GRID)
        means -= means.mean(axis=2, keepdims=True)
        line = (grids - grids[:, :1]) / np.maximum(np.ptp(grids, axis=1, keepdims=True), 1e-300)
        line -= line.mean(axis=1, keepdims=True)
        line /= np.maximum(np.linalg.norm(line, axis=1, keepdims=True), 1e-300)
        straight = np.einsum("cbg,cg,ch->cbh", means, line, line)
        effects[group] = np.sqrt(np.mean(means**2, axis=(1, 2)))
        bends[group] = np.sqrt(np.mean((means - straight) ** 2, axis=(1, 2)))
        curls[group] = list(map(_curl, grids, means.mean(axis=1)))
    return Profiles(effects, bends, curls)


def _curl(grid: np.ndarray, means: np.ndarray) -> float:
    if len(np.unique(grid)) < _GRID // 2:
        return 0.0
    powers = np.vander(_UNITS_IN_RANGE * (grid - grid[0]) / np.ptp(grid), 4)
    cubic, line = (np.linalg.lstsq(powers[:, first:], means)[0] for first in (0, 2))
    misfit = np.std(means - powers @ cubic) / (np.std(means - powers[:, 2:] @ line) + 1e-12)
    curvatures = np.polyval(np.polyder(cubic, 2), [0, _UNITS_IN_RANGE])
    # Twice what a Taylor series says, since periodic members turn the other way.
    return float(max(0, 1 - misfit / _CUBIC_MISFIT) * abs(curvatures).max())


def _voids(column: np.ndarray, unit: float) -> np.ndarray:
    seen = np.unique(column)
    gaps = np.diff(seen)
    widest = np.argsort(-gaps, kind="stable")[:_GAPS]
    widest = widest[gaps[widest] > _LEAST_GAP * unit]
    voids = np.zeros((_GAPS + 2, 2))
    voids[:2] = [(-np.inf, seen[0]), (seen[-1], np.inf)]
    voids[2 : 2 + len(widest)] = np.column_stack([seen[widest], seen[widest + 1]])
    return voids
