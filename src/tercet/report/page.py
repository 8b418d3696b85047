"""One self-contained HTML page on how a fitted model does on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tercet.checks.evaluation import conformal_intervals, interval_scores
from tercet.checks.predicted import Predicted, with_shared_errors
from tercet.checks.reading import (
    Outcomes,
    by_target,
    inputs_for,
    read_known,
    require_outputs,
    some_of,
)
from tercet.ensemble.protocol import Model, Outline, require_model
from tercet.errors import require_count, require_level
from tercet.predictive import Predictive
from tercet.predictive.observation import ABOVE, BELOW
from tercet.report import fans, features, over_time, sections, verdict, wording
from tercet.report.findings import judge
from tercet.report.held_out import TargetRows
from tercet.report.layout import Page, template
from tercet.report.verdict import Answer
from tercet.rows import number_groups
from tercet.tabular.arguments import labels_of

_MOST_FEATURES, _FEWEST_FEATURES = 24, 3
# Of rows with many outputs, fewer are judged: enough for so many times `max_rows` outputs.
_OUTPUTS_PER_ROW, _FEWEST_POOLED_ROWS = 2, 200
_UNSEEN = Answer("No rows to tell", ["None of these rows shows this target's value."], "neutral")
_LIMITS = {ABOVE: "a lower", BELOW: "an upper"}


@dataclass(frozen=True, repr=False)
class Report(Page):
    """The page as `html`, and its two answers for each target: `trust` and `more_data`."""

    trust: dict[str, Answer]
    more_data: dict[str, Answer]

    def __repr__(self) -> str:
        lines = []
        for name in self.trust:
            lines += [f"Target {name!r}"] if len(self.trust) > 1 else []
            lines += [f"Can these intervals be trusted? {self.trust[name]}"]
            lines += [f"The fit's own remark: {each}" for each in self.trust[name].remarks]
            lines += [f"Would more data help? {self.more_data[name]}"]
        return "\n".join(lines)


def make_report(
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    censored: Any = None,
    *,
    groups: Any = None,
    y_sd: Any = None,
    level: float = 0.9,
    max_rows: int = 5000,
) -> Report:
    """Check a fitted model on rows that it was not trained on. It says so if it was.

    Args:
        model: a fitted `StagedRegressor` or `StagedNetwork`.
        X, y, sample_weight, censored, y_sd: the held-out rows, as for its `fit`.
        groups: a column's name, or a label for each row. Rows of one label may err together, and
            then count for fewer. An estimator that has a column of groups reads them there.
        level: the probability of the intervals that are judged and drawn.
        max_rows: a longer table is judged on this many rows, chosen at random.
    """
    require_level("level", level)
    require_count("max_rows", max_rows)
    require_model(model)
    outline = model.outline()
    given = read_known(model, X, y, sample_weight, censored, outline, y_sd)
    rows = given.take(_sample(given.y, outline, max_rows))
    if groups is None:
        rows = with_shared_errors(outline, rows)
    else:
        rows = replace(
            rows,
            group_key=number_groups(labels_of(groups, inputs_for(model, X)), len(y))[rows.position],
        )
    source = _Source(len(y), len(rows) < len(given), model.training_share(rows.inputs, rows.y))
    return _render(model, Predicted.of(model, rows), level, source)


def report_on_folds(
    model: Model, predicted: Predicted, folds: str, caveats: list[str], level: float, max_rows: int
) -> Report:
    """What needs a single model, such as the band along a feature, is from `model`."""
    require_count("max_rows", max_rows)
    total, some = len(predicted.rows), _sample(predicted.rows.y, model.outline(), max_rows)
    source = _Source(total, len(some) < total, folds=folds, caveats=caveats)
    return _render(model, predicted.take(some), level, source)


def _sample(y: np.ndarray, outline: Outline, most: int) -> np.ndarray:
    if outline.pooled:
        most = min(most, max(_OUTPUTS_PER_ROW * most // y.shape[1], _FEWEST_POOLED_ROWS))
    return some_of(len(y), most)


@dataclass(frozen=True)
class _Source:
    """Where the page's rows came from.

    Attributes:
        total: How many there were, of which the page may have `sampled` some.
        trained: The share that the model learnt from.
        folds, caveats: As a `CrossValidation` describes itself.
    """

    total: int
    sampled: bool
    trained: float = 0.0
    folds: str = ""
    caveats: Sequence[str] = ()


def _render(model: Model, predicted: Predicted, level: float, source: _Source) -> Report:
    rows, outline = predicted.rows, model.outline()
    require_outputs(predicted.dist, rows)
    table = features.inputs_of(outline, rows.inputs, len(rows)).set_axis(rows.label)
    columns, outcomes = features.main_columns(outline, table), dict(by_target(rows, outline))
    shown = columns[: max(_MOST_FEATURES // len(outcomes), _FEWEST_FEATURES)]
    intervals = conformal_intervals(model, rows, predicted.dist, level)
    line = over_time.timeline_of(outline, rows)
    ahead = fans.forecast_after(model, predicted, line) if line and outline.time else None
    targets: list[dict[str, Any]] = []
    for index, (name, places) in enumerate(outcomes.items()):
        targets.append({"name": name, "trust": _UNSEEN, "more_data": _UNSEEN, "assumption": ""})
        if rows.side[places].all():
            continue
        own = _held_out(name, predicted, table, places, outline.pooled)
        found = judge(outline, own, shown, level, source.caveats)
        changes = [] if line is None else over_time.changes(line, own, places, level)
        trust = verdict.with_remarks(
            verdict.with_changes(found.trust, changes), _remarks(outline, index)
        )
        if intervals is not None:
            trust = _with_conformal(trust, own, intervals.reshape(*rows.y.shape, 2)[places])
        if source.trained:
            trust = verdict.on_training_rows(trust, source.trained)
        targets[-1] |= sections.describe(model, rows.inputs, own, found, shown, level)
        targets[-1]["horizons"] = over_time.horizons(outline, index)
        targets[-1]["fans"] = outline.time and fans.fans(model, predicted, ahead, index, level)
        targets[-1] |= {"trust": trust, "assumption": "".join(outline.assumptions[index:][:1])}

    page = template("page.html").render(
        targets=targets,
        level=f"{100 * level:g}%",
        rows=len(rows),
        source=source,
        weighted=np.ptp(rows.weight) > 0,
        censored=int(rows.side.any(axis=1).sum()),
        limits=[name for side, name in _LIMITS.items() if side in rows.side],
        columns=len(columns),
        outputs=rows.y.shape[1] if outline.pooled else 0,
        ranked=outline.importances is not None,
        has_forecast=ahead is not None,
        diagnostics=outline.diagnostics,
    )
    answers = ({t["name"]: t[question] for t in targets} for question in ("trust", "more_data"))
    return Report(page, *answers)


def _held_out(
    name: str, predicted: Predicted, table: pd.DataFrame, places: Outcomes, pooled: bool
) -> TargetRows:
    rows, row = predicted.rows, places.row

    def own(dist: Predictive) -> Predictive:
        return dist[np.unravel_index(np.ravel_multi_index(places, rows.y.shape), dist.shape)]

    return TargetRows(
        name=name,
        table=table.iloc[row].assign(output=places.output) if pooled else table.iloc[row],
        y=rows.y[places],
        dist=own(predicted.dist),
        baseline=None if predicted.baseline is None else own(predicted.baseline),
        weights=rows.weight[row],
        sides=rows.side[places],
        extrapolating=predicted.extrapolating[row],
        known_group=predicted.known_group[row],
        clusters=rows.group_key[row],
        noun="output" if pooled else "row",
    )


def _remarks(outline: Outline, target: int) -> list[str]:
    """The problems that the fit found, but for its own guess at what these rows now measure."""
    if outline.diagnostics is None:
        return []
    own = outline.diagnostics.targets[target]
    superseded = set(own.on_coverage())
    return [each.sentence for each in own.findings() if each.is_problem and each not in superseded]


def _with_conformal(answer: Answer, rows: TargetRows, intervals: np.ndarray) -> Answer:
    hits = interval_scores(intervals, rows.dist, rows.y, rows.sides)["coverage"]
    reason = (
        "That is the model's distribution, which totals and decisions use. Its conformalized "
        f"intervals, which predict gives, hold {wording.percent(rows.shares @ hits)}."
    )
    return replace(answer, reasons=[*answer.reasons, reason])
