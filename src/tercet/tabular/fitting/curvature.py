"""Set the extrapolation rule from how the fitted mean bends along each column.

The doubt grows the faster, the more the mean departs from a line. A bend as simple as a cubic's
may well go on, so there it also grows with the square of the distance. And past an end where
the mean is unusually steep, a short distance is a long way in the target, so it counts for more.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.columns import Category
from tercet.tabular.encoding.scaling import Scaling, compressed
from tercet.tabular.model.extrapolation import LENGTHS_IN_RANGE, Extrapolation, normal_multiples

MeansOf = Callable[[np.ndarray], np.ndarray]
"""From encoded rows to some draws' means, `(draws, rows)`."""

_FARTHEST = 1e6
_MOST_GAPS, _LEAST_GAP = 4, 0.25  # inside a column's range; the width is in lengths
_HOLE_IN_SPACINGS = 2.5  # levels such as 1, 2, 4 or 10, 20, 40 still count as even
_GRID, _BACKGROUNDS = 16, 8  # each column takes so many values, in so many rows
_PROFILE_ROWS, _PROFILE_CELLS = 4096, 4_000_000  # they bound the time and the memory
# The sd at a distance of 1, as shares of the bend's sd and of the whole effect's. These two
# were set on the problems of `benchmarks/known_truth.py`.
_BEND_SHARE, _STRAIGHT_SHARE = 1.2, 0.15
_CUBIC_MISFIT = 0.3  # a cubic that leaves this share of a bend unexplained says nothing of it
_MOST_STEEPNESS, _LEAST_WIDTH = 4.0, 1e-6  # the second is a share of the range
_REVERTING_EVERY, _LEVELLING_EVERY = 4, 2  # draws; the second is for a warped target
_MOST_LEVELS = 32


class Profiles(NamedTuple):
    """How the mean moves along each encoded column.

    Attributes:
        effects: Its sd.
        bends: The sd of its departure from a line.
        curvatures: Its second derivative at the ends, as far as a cubic describes it.
        steepness: `(encoded columns, 2)`: its slope at each end, as a multiple of its usual slope.
    """

    effects: np.ndarray
    bends: np.ndarray
    curvatures: np.ndarray
    steepness: np.ndarray

    def by_column(self, encoder: TableEncoder) -> np.ndarray:
        """The effect of each of the table's own columns."""
        return np.bincount(encoder.source, self.effects**2, len(encoder.columns)) ** 0.5


def fit_rule(
    values: np.ndarray,
    encoder: TableEncoder,
    profiles: Profiles,
    means_of: MeansOf,
    noise: float,
    draws: int,
    warped: Scaling | None,
    is_curved: bool,
) -> Extrapolation:
    """From all the encoded training rows, and a usual `noise` sd.

    Args:
        warped: The scaling through which every member sees the columns, if it bends any.
        is_curved: Whether the target is warped.
    """
    values, raw = _as_seen(values, warped), values
    # Even a straight line may not go on, and a column that did nothing may start to.
    linear = np.hypot(
        _BEND_SHARE * profiles.bends, _STRAIGHT_SHARE * np.hypot(profiles.effects, noise)
    )
    # A column may be constant in the rows of one target or fold. Its size then stands in.
    span, size = np.ptp(values, axis=0), np.maximum(abs(raw[0]), 1)
    length = np.where(span > 0, span, size) / LENGTHS_IN_RANGE
    # A cell of a kind never seen may matter as much as its column does, and the noise.
    unknown_sd = np.hypot(profiles.by_column(encoder), noise)
    for index, column in enumerate(encoder.columns):
        if isinstance(column, Category) and column.kind == "category":
            unknown_sd[index] = _population_sd(raw, encoder.source == index, means_of)
    multiples, group_multiples = normal_multiples(draws)
    return Extrapolation(
        gaps=np.reshape(list(map(_gaps, values.T, length)), (-1, _MOST_GAPS + 2, 2)),
        length=length,
        farthest=_FARTHEST,
        drift=np.zeros_like(length),
        linear=encoder.continuous * linear,
        quadratic=profiles.curvatures,
        steepness=profiles.steepness,
        unknown_sd=unknown_sd,
        new_group_excess=0.0,
        multiples=multiples,
        group_multiples=group_multiples,
        reverting=np.arange(draws) % (_LEVELLING_EVERY if is_curved else _REVERTING_EVERY) == 1,
        damped=is_curved,
        median=warped.median if warped else None,
        knee=warped.knee if warped else None,
    )


def profile(
    means_of: MeansOf, values: np.ndarray, columns: np.ndarray, warped: Scaling | None
) -> Profiles:
    """Move each of `columns` through its values in a few rows."""
    effects, bends, curvatures = np.zeros((3, values.shape[1]))
    steepness = np.ones((values.shape[1], 2))
    count = int(np.clip(_PROFILE_ROWS // (_GRID * max(1, len(columns))), 1, _BACKGROUNDS))
    levels = np.r_[0, (np.arange(_GRID - 2) + 0.5) / (_GRID - 2), 1]
    size = max(1, _PROFILE_CELLS // (_GRID * count * (values.shape[1] + 1)))
    every = np.quantile(values, levels, axis=0, method="inverted_cdf")
    for group in (columns[start : start + size] for start in range(0, len(columns), size)):
        grids = every[:, group].T
        # The axes are: the column that moves, the row in which it does, and its value.
        rows = np.tile(_backgrounds(values, count)[None, :, None], (len(group), 1, _GRID, 1))
        rows[np.arange(len(group)), :, :, group] = grids[:, None]
        means = means_of(rows.reshape(len(group) * count * _GRID, -1)).mean(axis=0)
        means = means.reshape(-1, count, _GRID)
        means -= means.mean(axis=2, keepdims=True)
        grids = _as_seen(every, warped)[:, group].T
        line = (grids - grids[:, :1]) / np.maximum(np.ptp(grids, axis=1, keepdims=True), 1e-300)
        line -= line.mean(axis=1, keepdims=True)
        line /= np.maximum(np.linalg.norm(line, axis=1, keepdims=True), 1e-300)
        straight = np.einsum("cbg,cg,ch->cbh", means, line, line)
        effects[group] = np.sqrt(np.mean(means**2, axis=(1, 2)))
        bends[group] = np.sqrt(np.mean((means - straight) ** 2, axis=(1, 2)))
        curvatures[group] = list(map(_curvature, grids, means.mean(axis=1)))
        steepness[group] = list(map(_steepness, grids, means))
    return Profiles(effects, bends, curvatures, steepness)


def _as_seen(values: np.ndarray, scaling: Scaling | None) -> np.ndarray:
    """A power law is a line between logarithms, and three times the largest value is not far."""
    return values if scaling is None else compressed(values, scaling.median, scaling.knee)


def _backgrounds(values: np.ndarray, count: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, count).astype(int)]


def _population_sd(values: np.ndarray, block: np.ndarray, means_of: MeansOf) -> float:
    """How far a new level lies from the average of K known ones, as if from their population:

        sd^2 = s^2 (1 + 1 / K) (K - 1) / max(K - 3, 1),

    the variance of Student's predictive. s^2 is taken within each draw, so it holds their doubt.
    """
    seen = _backgrounds(values, min(len(values), _PROFILE_ROWS))[:, block]
    codes = np.array(list({code.tobytes(): code for code in seen}.values()))
    count, codes = len(codes), _backgrounds(codes, min(len(codes), _MOST_LEVELS))
    rows = np.repeat(_backgrounds(values, _BACKGROUNDS)[:, None], len(codes), axis=1)
    rows[:, :, block] = codes
    means = means_of(rows.reshape(-1, values.shape[1])).reshape(-1, len(codes))
    spread = means.var(axis=1, ddof=min(1, len(codes) - 1)).mean()
    return float(np.sqrt(spread * (1 + 1 / count) * (count - 1) / max(count - 3, 1)))


def _curvature(grid: np.ndarray, means: np.ndarray) -> float:
    if len(np.unique(grid)) < _GRID // 2:
        return 0.0
    powers = np.vander(LENGTHS_IN_RANGE * (grid - grid[0]) / np.ptp(grid), 4)
    cubic, line = (np.linalg.lstsq(powers[:, first:], means)[0] for first in (0, 2))
    misfit = np.std(means - powers @ cubic) / (np.std(means - powers[:, 2:] @ line) + 1e-12)
    at_the_ends = np.polyval(np.polyder(cubic, 2), [0, LENGTHS_IN_RANGE])
    # Twice what a Taylor series says, since periodic members turn the other way.
    return float(max(0, 1 - misfit / _CUBIC_MISFIT) * abs(at_the_ends).max())


def _steepness(grid: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Slopes are root mean squares over the rows of `means`, and the usual one over the range."""
    grid, places = np.unique(grid, return_index=True)
    if len(grid) < 3 or not np.diff(means[:, places]).any():
        return np.ones(2)
    widths = np.diff(grid) / np.ptp(grid)
    squares = np.mean((np.diff(means[:, places]) / widths.clip(_LEAST_WIDTH)) ** 2, axis=0)
    return np.sqrt(squares[[0, -1]] / (squares @ widths)).clip(1, _MOST_STEEPNESS)


def _gaps(column: np.ndarray, length: float) -> np.ndarray:
    """Below the least value, above the greatest, and the widest holes between; then zeros.

    The even stretches between the levels of a design are no holes, if three show how it bends.
    """
    seen = np.unique(column)
    widths = np.diff(seen)
    usual = np.quantile(widths, 0.5, method="lower") if len(widths) > 1 else 0.0
    holes = np.flatnonzero(widths > max(_LEAST_GAP * length, _HOLE_IN_SPACINGS * usual))
    widest = holes[np.argsort(-widths[holes], kind="stable")[:_MOST_GAPS]]
    gaps = np.zeros((_MOST_GAPS + 2, 2))
    gaps[:2] = [(-np.inf, seen[0]), (seen[-1], np.inf)]
    gaps[2 : 2 + len(widest)] = np.column_stack([seen[widest], seen[widest + 1]])
    return gaps
