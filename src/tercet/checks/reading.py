"""Rows with known targets, for a model of any kind, and the outcomes that each target has."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tercet.ensemble.protocol import Model, Outline
from tercet.errors import RuledOutWarning, TercetError
from tercet.files.frames import from_dicts, to_pandas
from tercet.files.names import quote
from tercet.predictive import Predictive
from tercet.predictive.observation import EXACT
from tercet.rows import Rows
from tercet.tabular.arguments import read_outcomes
from tercet.tabular.encoding.markers import find_target_markers


def read_known(
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any,
    censored: Any,
    outline: Outline | None = None,
    y_sd: Any = None,
) -> Rows:
    """The rows that count: those with some weight and some target. NaN is a gap in a target.

    Given a fitted model's `outline`, the targets come in its order and under its names.
    """
    if callable(X):
        raise TercetError("this needs the rows as arrays or a table, and cannot take a loader")
    X, y = inputs_for(model, X), indexable(y)
    if np.ndim(y) > 2:
        if np.shape(censored) == y.shape:
            censored = np.reshape(censored, (len(y), -1))
        y = y.reshape(len(y), -1)
    names = None if outline is None or outline.pooled else outline.targets
    units = () if outline is None else outline.units
    rows = read_outcomes(y, sample_weight, censored, _labels(X), names, y_sd, units)
    rows = replace(rows, inputs=X)
    if getattr(model, "outliers", "keep") != "keep":
        rows = _with_markers_as_gaps(rows)
    counts = (rows.weight > 0) & ~np.isnan(rows.y).all(axis=1)
    rows = rows if counts.all() else rows.take(counts)
    if not (rows.side[~np.isnan(rows.y)] == EXACT).any():
        raise TercetError("every row is censored or blank; some must show the target itself")
    return rows


def predict_readings(model: Any, rows: Rows) -> Predictive:
    """The predictive that these targets are judged by: with any known errors that they have."""
    if rows.y_sd is None or model.outline().encoder is None:
        return model.predict_distribution(rows.inputs)
    return model.predict_distribution(rows.inputs, y_sd=rows.y_sd)


def inputs_for(model: Any, X: Any) -> Any:
    """To the estimator a dict is a table. To a user's own network it is several inputs."""
    return as_inputs(from_dicts(X) if hasattr(model, "get_params") else X)


def as_inputs(X: Any) -> Any:
    """A table, an array, or dictionaries and tuples of those."""
    if isinstance(X, dict):
        return {name: as_inputs(each) for name, each in X.items()}
    if isinstance(X, tuple):
        return getattr(X, "_make", tuple)(map(as_inputs, X))
    return indexable(X)


def indexable(values: Any) -> Any:
    """Something that `rows_at` can take rows of."""
    values = to_pandas(values)
    if values is None or isinstance(values, pd.DataFrame | pd.Series):
        return values
    return np.asarray(values, object if isinstance(values, list) and _has_text(values) else None)


def some_of(count: int, most: int) -> np.ndarray:
    """The indices of all `count` rows, or of `most` of them chosen at random; in order."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def require_outputs(dist: Predictive, rows: Rows) -> None:
    if (count := math.prod(dist.shape[1:])) != rows.y.shape[1]:
        raise TercetError(f"y has {rows.y.shape[1]} targets a row, but the model predicts {count}")


def by_output(dist: Predictive, rows: Rows) -> Predictive:
    """`dist` in the shape of `rows.y`: `(rows, outputs)`."""
    require_outputs(dist, rows)
    if dist.shape == rows.y.shape:
        return dist
    return dist[np.unravel_index(np.arange(rows.y.size).reshape(rows.y.shape), dist.shape)]


class Outcomes(NamedTuple):
    """Where one target has a value, as an index into anything shaped `(rows, outputs)`."""

    row: np.ndarray
    output: np.ndarray


def by_target(rows: Rows, outline: Outline) -> Iterator[tuple[str, Outcomes]]:
    """Each target's name and its own outcomes. Outputs that are pooled make one target."""
    known = ~np.isnan(rows.y)
    if outline.pooled:
        yield "y", Outcomes(*np.nonzero(known))
        return
    for column, name in enumerate(outline.targets):
        own = np.flatnonzero(known[:, column])
        yield name, Outcomes(own, np.full(len(own), column))


def _with_markers_as_gaps(rows: Rows) -> Rows:
    """The estimator does not learn a code such as -999, so it must not be judged on one."""
    exact = np.where(rows.side == EXACT, rows.y, np.nan)
    marked = np.apply_along_axis(find_target_markers, 0, exact)
    for name, values, own in zip(rows.names, rows.y.T, marked.T, strict=True):
        if own.any():
            warnings.warn(
                f"In the target {quote(name)}, {values[own][0]:g} is taken to mark a gap, and is "
                f"not scored ({own.sum():,} of {len(own):,} rows). If it is a real value, fit with "
                "outliers 'keep'.",
                RuledOutWarning,
                stacklevel=4,
            )
    return replace(rows, y=np.where(marked, np.nan, rows.y))


def _has_text(values: list[Any]) -> bool:
    """Beside a text, NumPy would turn numbers and truth values into texts too."""
    return np.asarray(values).dtype.kind == "U"


def _labels(X: Any) -> pd.Index:
    """What a message calls each row."""
    if isinstance(X, dict | tuple) and X:
        first, *others = map(_labels, X.values() if isinstance(X, dict) else X)
        if any(len(each) != len(first) for each in others):
            raise TercetError("the arrays of X must all have the same number of rows")
        return first
    if not np.ndim(X) or not len(X):
        raise TercetError("the table has no rows; X needs a first axis of them")
    return X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(X))
