"""What the page says about one target."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tercet.checks import calibration, predictive_check
from tercet.checks.pit import covered, pit_range
from tercet.predictive import Predictive
from tercet.predictive.scores import summarise
from tercet.report import features, plots, verdict
from tercet.report.wording import number, percent

if TYPE_CHECKING:
    from tercet.tabular.regressor import StagedRegressor

_MAIN_FEATURES, _LEAST_CERTAIN = 6, 10
_STATISTICS = {"average": np.mean, "spread (sd)": np.std, "smallest": np.min, "largest": np.max}
_STYLE = {
    "svg.fonttype": "none",  # the browser has fonts for every script; Matplotlib does not
    "svg.hashsalt": "tercet",
    "font.size": 9,
    "legend.fontsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True)
class Evidence:
    """The test rows, and what the model and its linear baseline predict for one target."""

    name: str
    table: pd.DataFrame
    y: np.ndarray
    dist: Predictive
    baseline: Predictive
    weights: np.ndarray
    censored: np.ndarray
    extrapolating: np.ndarray


def describe(
    model: "StagedRegressor", evidence: Evidence, columns: list[str], level: float
) -> dict[str, Any]:
    """The template's values for one target. `columns` are the features to show, main ones first."""
    dist, y, weights, censored = evidence.dist, evidence.y, evidence.weights, evidence.censored
    step = rounding_step(y[~censored], dist)
    named = pd.Series(y, name="this model")
    check = calibration(dist, named, censored=censored, resolution=step, sample_weight=weights)
    hits = covered(*pit_range(dist, y, censored), level)
    values = [features.values_of(model, evidence.table, name) for name in columns]
    flag = pd.Series(np.where(evidence.extrapolating, "yes", "no"), name="extrapolating")
    groups = [features.coverage_by_group(v, hits, weights, level) for v in [*values, flag]]
    problems = model.diagnostics_.problems

    def effect(name: str, ax: Any) -> None:
        plots.plot_effect(model, evidence.table, name, level, ax, target=evidence.name)
        ax.get_legend().remove()  # it would hide a small plot, and the page names the colours

    return {
        "name": evidence.name,
        "trust": verdict.trust(float(weights @ hits), level, check, groups, problems),
        "more_data": verdict.more_data(dist, weights, evidence.extrapolating),
        "scores": _scores(evidence, level),
        "comparison": _comparison(evidence),
        "predictions": _picture(partial(plots.plot_predictions, dist, y, level, censored=censored)),
        "check": check,
        "step": step and f"{step:.6g}",
        "coverage": _picture(check.plot_coverage),
        "pit": _picture(check.plot),
        "groups": {
            table.index.name: _picture(partial(plots.plot_groups, table, level), height=2.7)
            for table in groups[:-1]
        },
        "effects": {name: _picture(partial(effect, name)) for name in columns[:_MAIN_FEATURES]},
        "replications": _replications(evidence),
        "shown_columns": columns[:3],
        "least_certain": _least_certain(evidence, columns[:3], level),
    }


def rounding_step(y: np.ndarray, dist: Predictive) -> float | None:
    """The step to which the targets were rounded, if ties show one that is coarse enough to see."""
    distinct = np.unique(y)
    if not 1 < len(distinct) <= 0.8 * len(y):
        return None
    step = np.diff(distinct).min()
    multiples = np.diff(distinct) / step
    on_grid = np.allclose(multiples, multiples.round(), rtol=0, atol=1e-3)
    return float(step) if on_grid and step > 0.02 * np.median(dist.variance()) ** 0.5 else None


def _scores(evidence: Evidence, level: float) -> dict[str, list[str]]:
    both = [
        summarise(dist, evidence.y, level, evidence.weights, evidence.censored)
        for dist in (evidence.dist, evidence.baseline)
    ]
    formats: dict[str, Callable[[float], str]] = {"coverage": percent, "nll": "{:z,.3f}".format}
    return {key: [formats.get(key, number)(scores[key]) for scores in both] for key in both[0]}


def _comparison(evidence: Evidence) -> str:
    """Compare the log scores row by row, which cancels what makes a row hard for both."""
    y, both = evidence.y, (evidence.dist, evidence.baseline)
    above, at = [dist.log_survival(y) for dist in both], [dist.log_prob(y) for dist in both]
    ours, linear = np.where(evidence.censored, above, at)
    if len(ours) < 10 or not np.isfinite([ours, linear]).all():
        return "These rows cannot rank the model against a linear one."
    gain = evidence.weights @ (ours - linear)
    if abs(gain) <= 2 * np.linalg.norm(evidence.weights * (ours - linear - gain)):
        return "On these rows, the model and a linear one differ by no more than chance."
    return f"On these rows, the model is {'better' if gain > 0 else 'worse'} than a linear one."


def _replications(evidence: Evidence) -> list[dict[str, Any]]:
    lines, options = [], {"censored": evidence.censored, "n_replicates": 400}
    for name, statistic in _STATISTICS.items():
        check = predictive_check(evidence.dist, evidence.y, statistic, **options)  # type: ignore[arg-type]
        found = check.table.iloc[0]
        width = found.replicated_high - found.replicated_low
        shown = [
            number(found[key], width) for key in ("observed", "replicated_low", "replicated_high")
        ]
        lines.append(
            {"name": name, "shown": shown, "p_value": check.p_value, "passed": check.passed}
        )
    return lines


def _least_certain(evidence: Evidence, columns: list[str], level: float) -> list[dict[str, Any]]:
    # On the log scale, or the widest intervals would merely be those of the largest targets.
    summary = getattr(evidence.dist, "log_target", evidence.dist).moment_matched()
    variance = summary.variance()
    worst = np.argsort(-variance, kind="stable")[:_LEAST_CERTAIN]
    lines = []
    for row, (lower, upper) in zip(worst, evidence.dist[worst].interval(level), strict=True):
        show = partial(number, beside=(upper - lower) / 2)
        cells = [evidence.table[name].iloc[row] for name in columns]
        lines.append(
            {
                "row": evidence.table.index[row],
                "observed": ("≥ " if evidence.censored[row] else "") + show(evidence.y[row]),
                "interval": f"{show(lower)} to {show(upper)}",
                "epistemic": percent(summary.epistemic_variance[row] / variance[row]),
                "extrapolating": evidence.extrapolating[row],
                "cells": list(map(_cell, cells)),
            }
        )
    return lines


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.10g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def _picture(draw: Callable[..., Any], height: float = 3.1) -> str:
    """A plot as the address of an image that holds its own data."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure, stream = Figure(figsize=(4.0, height), layout="constrained"), io.BytesIO()
        draw(ax=figure.subplots())
        unsigned = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(stream, format="svg", dpi=200, metadata=unsigned)
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()
