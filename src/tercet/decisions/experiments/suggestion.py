"""`suggest`: check the question, choose the batch, and give the reasons."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tercet.decisions.experiments.batch import Batch, choose_batch
from tercet.decisions.experiments.forecast import Forecast, Forecaster, find_target, read_limits
from tercet.decisions.experiments.gains import Gain, Improvement, Learning
from tercet.decisions.experiments.ranges import Ranges
from tercet.errors import TercetError, require_count, require_level
from tercet.files.cells import GAPS, as_text
from tercet.files.frames import to_pandas
from tercet.files.names import list_names, quote
from tercet.tabular.model.fitted import Fitted, summary_columns

if TYPE_CHECKING:
    from tercet.tabular.regressor import StagedRegressor

MAX_EXPERIMENTS = 400
"""In a batch, and pending: a plate of 384 wells fits."""


def suggest(
    model: "StagedRegressor",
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
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    rows, _, figures = plan_batch(
        model.fitted_, candidates, n, goal, target, require, pending, level
    )
    rows = rows.rename(columns={name: f"input_{name}" for name in figures.columns})
    return pd.concat([rows, figures.set_axis(rows.index)], axis=1)


def plan_batch(
    fitted: Fitted,
    candidates: Any,
    n: int,
    goal: Any,
    target: Any,
    require: Any,
    pending: Any,
    level: float,
) -> Batch:
    """`suggest`, with the rows apart from their figures."""
    require_count("n", n)
    require_level("level", level)
    forecaster = _read_goal(fitted, goal, target, require)
    under_way = 0 if pending is None else len(pending)
    if max(n, under_way) > MAX_EXPERIMENTS:
        raise TercetError(f"at most {MAX_EXPERIMENTS} experiments can be suggested, or be pending")
    pending = _read_table(fitted, pending, "pending") if under_way else None
    if is_ranges := isinstance(candidates, Mapping):
        candidates = Ranges(candidates, fitted)
    else:
        candidates = _read_table(fitted, candidates, "candidates")

    is_whole = not is_ranges or candidates.is_listed
    make_gain: Callable[[Forecast], Gain] = Learning
    if goal != "learn":
        make_gain = partial(Improvement, goal, _acceptable_past(forecaster), is_whole)
    rows, places, reasons = choose_batch(forecaster, make_gain, candidates, n, pending)
    if fitted.past_results is None and "improvement_probability" in reasons:
        reasons[["expected_improvement", "improvement_probability"]] = np.nan
    columns = partial(summary_columns, level=level, conformal=fitted.conformal)
    figures = pd.concat([fitted.tabulate(rows, columns, n_jobs=1), reasons], axis=1)
    return Batch(rows.reset_index(drop=True) if is_ranges else rows, places, figures)


def _read_goal(fitted: Fitted, goal: Any, target: Any, require: Any) -> Forecaster:
    is_number = isinstance(goal, Real) and not isinstance(goal, bool) and math.isfinite(goal)
    if not is_number and not (isinstance(goal, str) and goal in ("max", "min", "learn")):
        raise TercetError(f"goal must be 'max', 'min', 'learn' or a number to hit; got {goal!r}")
    limits = read_limits(fitted, require)
    targets = list(range(len(fitted.targets))) if target is None else [find_target(fitted, target)]
    if goal != "learn" and len(targets) > 1:
        targets = [index for index in targets if index not in limits]
        if len(targets) != 1:
            raise TercetError(f"name the goal's target: one of {list_names(fitted.targets)}")
    forecaster = Forecaster(fitted, targets, limits)
    if forecaster.draws < 2:
        raise TercetError("a model fitted with method 'none' has no doubt to go by; use 'auto'")
    return forecaster


def _acceptable_past(forecaster: Forecaster) -> np.ndarray:
    """The goal's target in the training rows that meet the requirements."""
    if (past := forecaster.fitted.past_results) is None:
        return np.empty(0)
    for index, (low, high) in forecaster.limits.items():
        past = past[(low <= past[:, index]) & (past[:, index] <= high)]
    return past[:, forecaster.targets[0]]


def _read_table(fitted: Fitted, given: Any, name: str) -> pd.DataFrame:
    """A gap would draw the search, since the model doubts it, to a row that nobody can run."""
    if not isinstance(table := to_pandas(given), pd.DataFrame):
        if np.ndim(given) != 2 or np.shape(given)[1] != len(fitted.input_names):
            raise TercetError(f"{name} must be a table of {list_names(fitted.input_names)}")
        table = pd.DataFrame(given, columns=fitted.input_names)
    if not len(table):
        raise TercetError(f"too few {name}: the table has no rows")
    encoder, units = fitted.encoder, fitted.groups
    inputs = table if units is None else units.split(table, len(encoder.input_names))[0]
    cells, unknown = encoder.locate(inputs), encoder.transform(inputs).unknown
    for column in np.flatnonzero(unknown.any(axis=0)):
        is_gap = unknown[:, column] & as_text(cells.iloc[:, column]).isin(GAPS).to_numpy()
        if is_gap.any():
            raise TercetError(
                f"row {table.index[is_gap.argmax()]} of the {name} table has no value for "
                f"{quote(cells.columns[column])}"
            )
    return table
