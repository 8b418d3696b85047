"""Accumulated local effects (Apley and Zhu, 2020), which keep to rows that can exist.

An input's range gets a grid. Each row is predicted only at the grid points next to its own value,
with its other cells as they are, and least squares then splits those predictions into

    prediction(row, point) = curve(point) + offset(row),    with offsets that average zero.

For one input and two points a row, the curve is the running sum of the rows' average steps, which
is the paper's estimate. The same fit serves two inputs, whose grid may have empty cells.
"""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu

from tercet.errors import TercetError, require_count, require_level
from tercet.explain.bands import band
from tercet.explain.inputs import InputTable, in_step, renamed
from tercet.explain.prior_mean import require_formula
from tercet.explain.response import Response, logarithms
from tercet.files.names import quote

_STEPS, _DATE_STEPS = 20, 100  # a date needs enough to show the seasons of several years
_FEWEST_PAIR_STEPS, _MOST_PAIR_STEPS = 4, 14
_TAIL_SHARE = 0.01  # a step of its own, so that few rows are moved to a far outlier's value
_NEIGHBOURS = 4  # on a small table, a row reaches this many rows to each side
_COMMON_LABELS = 12  # a chain of steps through rare labels would add up their errors
_BOOTSTRAPS = 32
_RIDGE = 1e-8  # on the offsets, which fixes the curve's level
_RIDGE_ERROR = 1e-6  # the most that this bends a curve, in sds of the predictions


def effect(
    model: Any,
    X: Any,
    column: str | int,
    second: str | int | None = None,
    *,
    target: str | int | None = None,
    level: float = 0.9,
    max_rows: int = 2000,
) -> pd.DataFrame:
    """How the predicted mean moves with one input, or with two, averaged over the rows of `X`.

    A row is moved only to values near its own, so correlated inputs do not send the curve through
    rows that cannot exist. Rows with a gap in a number or a date are left out of its curve.

    Args:
        model: a fitted `StagedRegressor`, or a `StagedNetwork` with a table of inputs.
        column, second: an input's name or place.
        target: which of several targets.
        level: the probability of the bands.
        max_rows: about this many rows are used, some from every part of the input's range.

    Returns:
        A line for each value, or each pair of values that has rows near it. `mean`, `lower` and
        `upper` are the average prediction there. `change` is that less its own average over the
        rows and, where the model multiplies, `ratio` is that over its average; each has a band,
        such as `change_lower` to `change_upper`. `rows` counts the rows nearest to the value.
    """
    require_level("level", level)
    require_count("max_rows", max_rows)
    response = Response(model, target)
    table = response.table(X)
    names = [table.find(each) for each in (column, second) if each is not None]
    if len(set(names)) < len(names):
        raise TercetError(f"second must be another column than {quote(names[0])}")
    require_formula(response.outline, names)
    return local_effect(response, table, names, level, max_rows)


class EffectGrid(NamedTuple):
    """Points along one input, or over two.

    Attributes:
        sources: `(points, inputs)`: a row that holds each of a point's values.
        nearest: `(rows,)`: each row's own point.
        reach: `(rows, count)`: the points at which each row is predicted, perhaps with repeats.
    """

    sources: np.ndarray
    nearest: np.ndarray
    reach: np.ndarray

    def crossed(self, other: "EffectGrid") -> "EffectGrid":
        count = len(other.sources)
        first, second = np.divmod(np.arange(len(self.sources) * count), count)
        reach = self.reach[:, :, None] * count + other.reach[:, None]
        return EffectGrid(
            np.hstack([self.sources[first], other.sources[second]]),
            self.nearest * count + other.nearest,
            reach.reshape(len(reach), -1),
        )


def local_effect(
    response: Response, table: InputTable, names: list[str], level: float, max_rows: int
) -> pd.DataFrame:
    """`effect`, for inputs that are already found."""
    whole = np.flatnonzero(table.values[names].notna().all(axis=1))
    if not len(whole):
        raise TercetError(f"no row has a value of {' and '.join(map(quote, names))}")
    grid = reduce(EffectGrid.crossed, (_grid(table, name, whole, len(names)) for name in names))
    used, weights = _some_rows(grid, max_rows)
    visits = np.repeat(np.arange(len(used)), grid.reach.shape[1]), grid.reach[used].ravel()
    row, point = np.unique(visits, axis=1)
    sources = np.repeat(whole[used[row], None], len(table.names), axis=1)
    sources[:, [table.names.index(name) for name in names]] = grid.sources[point]
    means, in_logs = response.means(table.rows(sources)), response.multiplies(table.cells)
    values = (logarithms(means) if in_logs else means).T

    points, point = np.unique(point, return_inverse=True)
    counts = np.bincount(grid.nearest, minlength=len(grid.sources))[points]
    curves, errors = _curves(values, row, point, weights, in_logs)
    shares = counts / counts.sum()
    error = (errors - shares @ errors).std(axis=1) + _RIDGE_ERROR * values.std()
    results = _summary(curves, error, shares, in_logs, level) | {"rows": counts}
    inputs = {
        renamed(name, results): table.values[name].array.take(source)
        for name, source in zip(names, grid.sources[points].T, strict=True)
    }
    return pd.DataFrame(inputs | results).sort_values(list(inputs), ignore_index=True)


def _grid(table: InputTable, name: str, rows: np.ndarray, inputs: int) -> EffectGrid:
    x, is_date = table.positions(name)[rows], table.values[name].dtype.kind == "M"
    distinct, first, counts = np.unique(x, return_index=True, return_counts=True)
    if table.is_category(name):
        points, width = distinct, 1
        stops = np.sort(np.argsort(-counts, kind="stable")[:_COMMON_LABELS])
    else:
        points = _quantiles(in_step(x, table.readers.get(name)) if is_date else x, inputs, is_date)
        stops = np.arange(len(points))
        width = math.ceil(_NEIGHBOURS * (len(points) - 1) / len(x)) if inputs == 1 else 1
    nearest = np.searchsorted((points[1:] + points[:-1]) / 2, x)
    before = np.searchsorted(points[stops], x, "left")[:, None] - 1 - np.arange(width)
    after = np.searchsorted(points[stops], x, "right")[:, None] + np.arange(width)
    reach = stops[np.hstack([before, after]).clip(0, len(stops) - 1)]
    sources = rows[first[np.searchsorted(distinct, points)], None]
    return EffectGrid(sources, nearest, np.column_stack([nearest, reach]))


def _quantiles(x: np.ndarray, inputs: int, is_date: bool) -> np.ndarray:
    """Some of the values, or all if they are few."""
    steps = _DATE_STEPS if is_date else _STEPS
    if inputs > 1:  # about two rows for each cell
        steps = int(np.clip(math.sqrt(len(x) / 2), _FEWEST_PAIR_STEPS, _MOST_PAIR_STEPS))
    if len(distinct := np.unique(x)) <= steps + 1:
        return distinct
    tails = [_TAIL_SHARE, 1 - _TAIL_SHARE] if _TAIL_SHARE * len(x) > _NEIGHBOURS else []
    shares = np.r_[np.linspace(0, 1, steps + 1), tails]
    points = np.unique(np.quantile(x, shares, method="nearest"))
    # Where most rows share one value, such as zero, the other values still need their points.
    if len(points) < steps / 2:
        return np.union1d(points, np.quantile(distinct, shares, method="nearest"))
    return points


def _some_rows(grid: EffectGrid, max_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows from every step of the grid, so that none is broken, and how many each stands for."""
    steps = pd.DataFrame({"at": grid.nearest, "from": grid.reach.min(1), "to": grid.reach.max(1)})
    alike = steps.sample(frac=1, random_state=0).groupby(list(steps))
    counts = alike["at"].transform("size").sort_index().to_numpy()
    kept = np.minimum(counts, np.ceil(counts * max_rows / len(steps)))
    used = np.flatnonzero(alike.cumcount().sort_index() < kept)
    return used, (counts / kept)[used]


def _curves(
    values: np.ndarray, row: np.ndarray, point: np.ndarray, weights: np.ndarray, in_logs: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's curve, `(points, draws)`, and errors that other such rows might have given it.

    Args:
        values: `(visits, draws)`: the means at each visit of a `row` to a `point`.
        in_logs: Whether they are logarithms. The errors are then relative.
    """
    at_row, at_point = (
        sparse.csr_array((np.ones(len(index)), (index, np.arange(len(index)))))
        for index in (row, point)
    )
    to_offsets = sparse.diags_array(1 / (np.bincount(row) + _RIDGE)) @ at_row
    weighted = at_point @ sparse.diags_array(weights[row])
    # The normal equations of the curve, with the offsets eliminated.
    within_rows = weighted - weighted @ at_row.T @ to_offsets
    solve = splu((within_rows @ at_point.T).tocsc()).solve

    centre = values.mean(axis=0)
    curves = solve(within_rows @ (values - centre)) + centre
    offsets = to_offsets @ (values - curves[point])
    # A wild bootstrap: where inputs interact, the curve depends on which rows lie near each point.
    residuals = (values - curves[point] - offsets[row]).mean(axis=1, keepdims=True)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(weights), _BOOTSTRAPS))
    errors = solve(within_rows @ (residuals * signs[row]))
    if in_logs:  # the offsets are factors, whose average is Duan's smearing estimate
        curves = np.exp(curves) * np.average(np.exp(offsets), axis=0, weights=weights)
    return curves, errors


def _summary(
    curves: np.ndarray, error: np.ndarray, shares: np.ndarray, in_logs: bool, level: float
) -> dict[str, np.ndarray]:
    average, scale = shares @ curves, curves.mean(axis=1) if in_logs else 1
    kinds = {"mean": (curves, error * scale), "change": (curves - average, error * scale)}
    if in_logs:
        kinds["ratio"] = curves / average, error * scale / average.mean()
    results = {}
    for name, (draws, standard_error) in kinds.items():
        prefix, results[name] = "" if name == "mean" else f"{name}_", draws.mean(axis=1)
        ends = band(results[name], draws.T, standard_error, level)
        results[f"{prefix}lower"], results[f"{prefix}upper"] = ends
    return results
