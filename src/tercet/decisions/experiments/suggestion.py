"""`suggest`: check the question, choose the batch, and give the reasons."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tercet.decisions.experiments.batch import Chosen, choose_batch, design_batch
from tercet.decisions.experiments.campaign import (
    MAX_EXPERIMENTS,
    Campaign,
    Question,
    read_campaign,
)
from tercet.decisions.experiments.forecast import Forecast, Forecaster
from tercet.decisions.experiments.gains import Aim, Gain, Improvement, Learning
from tercet.decisions.experiments.hypervolume import Hypervolume
from tercet.ensemble.protocol import Model
from tercet.errors import TercetError, require_count, require_level
from tercet.tabular.model.fitted import summary_columns


def suggest(
    model: Model | None,
    candidates: Any,
    n: int = 1,
    *,
    goal: Aim | Mapping[str, Aim] | None = None,
    target: str | None = None,
    require: Mapping[str, tuple[float | None, float | None]] | None = None,
    trials: Any = None,
    constraints: Sequence[str] = (),
    pending: Any = None,
    level: float = 0.9,
    seed: int = 0,
) -> pd.DataFrame:
    """The `n` experiments to run next, chosen together and in order.

    Args:
        model: A fitted `StagedRegressor`, or a `StagedNetwork` whose inputs are one table. With
            None, a quick model is fitted to `trials`. Until they have enough results of the
            goal's targets, the batch fills the space.
        candidates: A table, or for each column a range `(low, high)`, a list or one fixed value.
            A range with integer ends gives whole numbers, unless its column has held fractions.
        goal: `"max"` (the default), `"min"`, a number to hit, or `"learn"`, which removes the
            most doubt about the candidates. Several goals, as in `{"strength": "max", "cost":
            "min"}`, give a batch that extends their trade-off.
        target: The goal's target, if the model has several. By default it is the one without a
            requirement, or for `"learn"` all of them.
        require: `{target: (low, high)}`, ends included. Either may be None.
        trials: The campaign's table of settings and results. A blank result is under way, and
            `failed` is a failure.
        constraints: Linear ones among the settings, such as `["a + b + c = 1", "a <= 2*b"]`.
        pending: A table of further experiments that are under way.
        level: That of the intervals.
        seed: The same seed gives the same batch.

    Returns:
        The rows, under the candidates' index. A batch that only fills the space has a blank
        column for each target. Any other has the columns of `predict_table`, and these:

        - `expected_improvement`: what the row adds to those before it, in the target's units. With
          several goals it is a hypervolume, in the product of their units.
        - `improvement_probability`: its chance of meeting the requirements and beating the best
          trial that meets them, or of passing their front. Results are taken without noise.
        - `doubt_removed`, for `"learn"` in place of those two: the share of the candidates'
          epistemic variance.
        - `requirement_probability`: the chance that its results meet the requirements.
        - `failure_probability`, once some trial has failed: the chance that this one does.
    """
    require_batch(n, level)
    question = Question(
        candidates=candidates,
        goal=goal,
        target=target,
        require=require,
        trials=trials,
        pending=pending,
        constraints=constraints,
        seed=seed,
    )
    rows, _, figures = plan_batch(read_campaign(model, question).warned(), n, level)
    return side_by_side(rows, figures)


def require_batch(n: int, level: float) -> None:
    require_count("n", n)
    require_level("level", level)
    if n > MAX_EXPERIMENTS:
        raise TercetError(f"at most {MAX_EXPERIMENTS} experiments can be suggested at once")


def plan_batch(campaign: Campaign, n: int, level: float) -> Chosen:
    """`suggest`, with the rows apart from their figures."""
    if (forecaster := campaign.forecaster) is None:
        rows, places, reasons = design_batch(campaign, n)
        blank = [name for name in campaign.trials.cells if name not in rows]
        results = pd.DataFrame(np.nan, range(n), blank)
    else:
        past = campaign.past() if campaign.aims else None
        rows, places, reasons = choose_batch(campaign, _gain(campaign, forecaster, past), n)
        if campaign.aims and past is None:
            reasons[["expected_improvement", "improvement_probability"]] = np.nan
        results = predictions(forecaster, rows, level)
    if campaign.successes is None:
        del reasons["failure_probability"]
    rows = rows if campaign.ranges is None else rows.reset_index(drop=True)
    return Chosen(rows, places, pd.concat([results, reasons], axis=1))


def side_by_side(rows: pd.DataFrame, figures: pd.DataFrame) -> pd.DataFrame:
    rows = rows.rename(columns={name: f"input_{name}" for name in figures.columns})
    return pd.concat([rows, figures.set_axis(rows.index)], axis=1)


def _gain(
    campaign: Campaign, forecaster: Forecaster, past: np.ndarray | None
) -> Callable[[Forecast], Gain]:
    aims, ranges = campaign.aims, campaign.ranges
    if not aims:
        return Learning
    past = np.empty((len(aims), 1, 0)) if past is None else past
    if len(aims) == 1:
        is_listed = ranges is None or ranges.is_listed
        return partial(Improvement, aims[0], past[0].mean(axis=0), is_listed, campaign.may_repeat)
    limits = [forecaster.limits.get(at, (-np.inf, np.inf)) for at in forecaster.targets]
    return partial(Hypervolume, aims, past, limits)


def predictions(forecaster: Forecaster, rows: pd.DataFrame, level: float) -> pd.DataFrame:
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
