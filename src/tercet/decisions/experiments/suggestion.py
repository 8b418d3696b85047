"""`suggest`: check the question, choose the batch, and give the reasons."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from tercet.decisions.experiments.batch import Chosen, choose_batch
from tercet.decisions.experiments.forecast import Forecast, Forecaster, find_target, read_limits
from tercet.decisions.experiments.gains import Gain, Improvement, Learning
from tercet.decisions.experiments.ranges import Ranges
from tercet.ensemble.protocol import Model, Outline, require_model
from tercet.errors import TercetError, require_count, require_level
from tercet.files.cells import GAPS, as_text
from tercet.files.frames import to_pandas
from tercet.files.names import find_columns, list_names, quote
from tercet.tabular.model.fitted import summary_columns

MAX_EXPERIMENTS = 400
"""In a batch, and pending: a plate of 384 wells fits."""


def suggest(
    model: Model,
    candidates: Any,
    n: int = 1,
    *,
    goal: str | float = "max",
    target: str | None = None,
    require: Mapping[str, tuple[float | None, float | None]] | None = None,
    pending: Any = None,
    level: float = 0.9,
) -> pd.DataFrame:
    """The `n` experiments to run next, chosen together and in order.

    Args:
        model: A fitted `StagedRegressor`, or a `StagedNetwork` whose inputs are one table.
        candidates: A table, or for each column a range `(low, high)`, a list or one fixed value.
        goal: `"max"`, `"min"`, a number to hit, or `"learn"`, which removes the most doubt about
            the candidates.
        target: The goal's target, if the model has several. By default it is the one without a
            requirement, or for `"learn"` all of them.
        require: `{target: (low, high)}`, ends included. Either may be None.
        pending: A table of experiments that are under way.
        level: That of the intervals.

    Returns:
        The rows, under the candidates' index, with the columns of `predict_table` and these:

        - `expected_improvement`: what the row adds to those before it, in the target's units.
        - `improvement_probability`: its chance of meeting the requirements and beating the best
            training row that meets them. Both results are taken without their noise.
        - `doubt_removed`, for `"learn"` in place of those two: the share of the candidates'
            epistemic variance.
        - `requirement_probability`: the chance that its results meet the requirements.
    """
    rows, _, figures = plan_batch(model, candidates, n, goal, target, require, pending, level)
    rows = rows.rename(columns={name: f"input_{name}" for name in figures.columns})
    return pd.concat([rows, figures.set_axis(rows.index)], axis=1)


def plan_batch(
    model: Model,
    candidates: Any,
    n: int,
    goal: Any,
    target: Any,
    require: Any,
    pending: Any,
    level: float,
) -> Chosen:
    """`suggest`, with the rows apart from their figures."""
    require_count("n", n)
    require_level("level", level)
    require_model(model)
    if (outline := model.outline()).inputs is None:
        raise TercetError(
            "suggest chooses settings for the columns of one table, and this model's inputs are "
            "images, sequences or several arrays. Rank your candidates by the epistemic variance "
            "of model.predict_distribution(candidates).moment_matched() instead"
        )
    forecaster = _read_goal(model, goal, target, require)
    under_way = 0 if pending is None else len(pending)
    if max(n, under_way) > MAX_EXPERIMENTS:
        raise TercetError(f"at most {MAX_EXPERIMENTS} experiments can be suggested, or be pending")
    pending = _read_table(outline, pending, "pending") if under_way else None
    if is_ranges := isinstance(candidates, Mapping):
        candidates = Ranges(candidates, outline)
    else:
        candidates = _read_table(outline, candidates, "candidates")

    is_whole = not is_ranges or candidates.is_listed
    make_gain: Callable[[Forecast], Gain] = Learning
    if goal != "learn":
        make_gain = partial(Improvement, goal, _acceptable_past(forecaster), is_whole)
    rows, places, reasons = choose_batch(forecaster, make_gain, candidates, n, pending)
    if outline.past_results is None and "improvement_probability" in reasons:
        reasons[["expected_improvement", "improvement_probability"]] = np.nan
    figures = pd.concat([_predictions(forecaster, rows, level), reasons], axis=1)
    return Chosen(rows.reset_index(drop=True) if is_ranges else rows, places, figures)


def _predictions(forecaster: Forecaster, rows: pd.DataFrame, level: float) -> pd.DataFrame:
    """The columns of `predict_table`. Of a curve's outputs, only those in question."""
    model, outline = forecaster.model, forecaster.outline
    rows = forecaster.inputs(rows)
    found = summary_columns(model.predict_distribution(rows), level, outline.conformal)
    names, asked = outline.targets, {*forecaster.targets, *forecaster.limits}
    columns = {
        f"{target}_{name}" if len(names) > 1 else name: values.reshape(len(rows), -1)[:, at]
        for at, target in enumerate(names)
        if at in asked or not outline.pooled
        for name, values in found.items()
    }
    return pd.DataFrame(columns | {"extrapolating": model.extrapolating(rows)})


def _read_goal(model: Model, goal: Any, target: Any, require: Any) -> Forecaster:
    is_number = isinstance(goal, Real) and not isinstance(goal, bool) and math.isfinite(goal)
    if not is_number and not (isinstance(goal, str) and goal in ("max", "min", "learn")):
        raise TercetError(f"goal must be 'max', 'min', 'learn' or a number to hit; got {goal!r}")
    outline = model.outline()
    limits = read_limits(outline, require)
    targets = (
        list(range(len(outline.targets))) if target is None else [find_target(outline, target)]
    )
    if goal != "learn" and len(targets) > 1:
        targets = [index for index in targets if index not in limits]
        if len(targets) != 1:
            raise TercetError(f"name the goal's target: one of {list_names(outline.targets)}")
    return Forecaster(model, targets, limits)


def _acceptable_past(forecaster: Forecaster) -> np.ndarray:
    """The goal's target in the training rows that meet the requirements."""
    if (past := forecaster.outline.past_results) is None:
        return np.empty(0)
    for index, (low, high) in forecaster.limits.items():
        past = past[(low <= past[:, index]) & (past[:, index] <= high)]
    return past[:, forecaster.targets[0]]


def _read_table(outline: Outline, given: Any, name: str) -> pd.DataFrame:
    """A gap would draw the search, since the model doubts it, to a row that nobody can run."""
    names, encoder, groups = outline.inputs or [], outline.encoder, outline.groups
    if not isinstance(table := to_pandas(given), pd.DataFrame):
        if np.ndim(given) != 2 or np.shape(given)[1] != len(names):
            raise TercetError(f"{name} must be a table of {list_names(names)}")
        table = pd.DataFrame(given, columns=names)
    if not len(table):
        raise TercetError(f"too few {name}: the table has no rows")
    if encoder is None:
        if isinstance(table.columns, pd.RangeIndex) and table.shape[1] == len(names):
            table = table.set_axis(names, axis=1)
        places = find_columns(names, list(map(str, table.columns)), f"the {name} table")
        table = table.rename(columns=dict(zip(table.columns[places], names, strict=True)))
        cells, unknown = table[names], table[names].isna().to_numpy()
    else:
        inputs = table if groups is None else groups.split(table, len(encoder.input_names))[0]
        cells, unknown = encoder.locate(inputs), encoder.transform(inputs).unknown
    for column in np.flatnonzero(unknown.any(axis=0)):
        is_gap = unknown[:, column] & as_text(cells.iloc[:, column]).isin(GAPS).to_numpy()
        if is_gap.any():
            raise TercetError(
                f"row {table.index[is_gap.argmax()]} of the {name} table has no value for "
                f"{quote(cells.columns[column])}"
            )
    return table
