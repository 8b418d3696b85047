"""What the page says about one target."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tercet.checks import impossible
from tercet.checks.clusters import design_effect
from tercet.checks.pit import Calibration
from tercet.checks.replication import PredictiveCheck
from tercet.ensemble.protocol import Model
from tercet.explain.prior_mean import prior_mean_of
from tercet.predictive.observation import ABOVE, BELOW, EXACT
from tercet.predictive.scores import log_scores, summarise
from tercet.report import plots, spread, verdict
from tercet.report.cycles import split_date
from tercet.report.findings import Findings
from tercet.report.held_out import TargetRows
from tercet.report.layout import picture
from tercet.report.wording import cell, number, percent

_MAIN_FEATURES, _LEAST_CERTAIN = 6, 10
_SIGNS = {ABOVE: "≥ ", EXACT: "", BELOW: "≤ "}


def describe(
    model: Model,
    X: Any,
    rows: TargetRows,
    found: Findings,
    columns: list[str],
    level: float,
) -> dict[str, Any]:
    """The template's values for one target. `columns` are the features to show, main ones first."""
    dist, y, sides = rows.dist, rows.y, rows.sides
    check, step, widths = found.check, found.step or dist.step, spread.widths(dist, level)
    outline = model.outline()
    new_groups = 0.0 if outline.groups is None else float(rows.shares @ ~rows.known_group)
    # The other inputs' curves would leave out all that they do through a prior mean.
    formula = prior_mean_of(outline)
    swept = [] if outline.pooled else [formula] if formula else columns[:_MAIN_FEATURES]
    columns = ["output", *columns] if outline.pooled else columns
    effects = dict(each for name in swept for each in _effects(model, X, name, rows.name, level))
    return {
        "more_data": verdict.more_data(widths, rows.shares, rows.extrapolating, new_groups),
        "scores": _scores(rows, level),
        "comparison": _comparison(rows),
        "total": found.total,
        "predictions": picture(partial(plots.plot_predictions, dist, y, level, censored=sides)),
        "check": check,
        "step": step and f"{step:.6g}",
        "coverage": picture(check.plot_coverage),
        "pit": picture(partial(_draw_places, check)),
        "shape": verdict.in_words(check.verdict),
        "groups": {
            table.index.name: picture(partial(plots.plot_groups, table, level), height=2.7)
            for table in found.groups
        },
        "effects": effects,
        "has_cycles": len(effects) > len(swept),
        "replications": [_replication(each) for each in found.simulations],
        "shown_columns": columns[:3],
        "least_certain": _least_certain(rows, widths, columns[:3], level),
    }


def _draw_places(check: Calibration, ax: Any) -> None:
    check.plot(ax).set(xlabel="quantile of the prediction", ylabel="excess of outcomes below it")


def _effects(
    model: Model, X: Any, name: str, target: str, level: float
) -> Iterator[tuple[str, str]]:
    """The title and the picture of one input's band, and then of a date's cycles."""
    index = model.outline().targets.index(target)
    parts = split_date(model, X, name, index, level)

    def band(ax: Any) -> None:
        plots.draw_sweep(model, X, name, index, level, parts, ax)
        ax.get_legend().remove()  # it would hide a small plot, and the page names the colours

    yield f"The band along {name}", picture(band)
    for cycle, changes in parts.cycles.items() if parts else ():
        yield f"Each {cycle} of {name}", picture(partial(plots.draw_cycle, cycle, changes, target))


def _scores(rows: TargetRows, level: float) -> dict[str, list[str]]:
    # The verdict names an outcome that is ruled out, under the table's own label for its row.
    with impossible.unwarned():
        both = [
            summarise(dist, rows.y, level, rows.weights, rows.sides)
            for dist in (rows.dist, rows.baseline)
            if dist is not None
        ]

    def show(name: str, value: float) -> str:
        if name == "nll":
            return "infinite" if value == np.inf else f"{value:z,.3f}"
        return percent(value) if name == "coverage" else number(value)

    return {name: [show(name, scores[name]) for scores in both] for name in both[0]}


def _comparison(rows: TargetRows) -> str:
    """Compare the log scores row by row, which cancels what makes a row hard for both."""
    if rows.baseline is None:
        return ""
    with impossible.unwarned():
        both = np.array([log_scores(d, rows.y, rows.sides) for d in (rows.dist, rows.baseline)])
    used = ~np.isneginf(both).all(axis=0)
    if used.sum() < 10 or not np.isfinite(both[:, used]).all():
        return "These rows cannot rank the model against a linear one."
    gains, shares = np.subtract(*both[:, used]), rows.weights[used] / rows.weights[used].sum()
    gain, where = shares @ gains, "these rows" if used.all() else "the rows that are not ruled out"
    effect = design_effect(gains, shares, rows.clusters[used])
    if abs(gain) <= 2 * np.linalg.norm(shares * (gains - gain)) * effect**0.5:
        return f"On {where}, the model and a linear one differ by no more than chance."
    return f"On {where}, the model is {'better' if gain > 0 else 'worse'} than a linear one."


def _replication(check: PredictiveCheck) -> dict[str, Any]:
    found = check.table.iloc[0]
    width = found.replicated_high - found.replicated_low
    figures = found[["observed", "replicated_low", "replicated_high"]].to_numpy(float)
    if (check.replicated % 1 == 0).all() and not found.observed % 1:
        shown = [f"{figure:z,.0f}" for figure in figures]
    else:
        shown = [number(figure, width) for figure in figures]
    return {"name": check.name, "shown": shown, "passed": check.passed}


def _least_certain(
    rows: TargetRows, widths: spread.Widths, columns: list[str], level: float
) -> list[dict[str, Any]]:
    worst = np.argsort(-widths.total, kind="stable")[:_LEAST_CERTAIN]
    lines = []
    for row, (lower, upper) in zip(worst, rows.dist[worst].interval(level), strict=True):
        show = partial(number, beside=(upper - lower) / 2, trim=rows.dist.step > 0)
        cells = [rows.table[name].iloc[row] for name in columns]
        lines.append(
            {
                "row": rows.table.index[row],
                "observed": _SIGNS[rows.sides[row]] + show(rows.y[row]),
                "interval": f"{show(lower)} to {show(upper)}",
                "epistemic": percent(widths.doubt[row]),
                "extrapolating": rows.extrapolating[row],
                "cells": list(map(cell, cells)),
            }
        )
    return lines
