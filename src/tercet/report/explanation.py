"""One self-contained HTML page on what a fitted model learnt, for a design review."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tercet.errors import TercetError, require_level
from tercet.explain import contribution_bands
from tercet.explain.effects import local_effect
from tercet.explain.inputs import InputTable
from tercet.explain.progress import with_progress
from tercet.explain.response import FEW_DRAWS, Response
from tercet.explain.scatter import Scatter
from tercet.explain.sobol import interactions, sobol_indices
from tercet.files.names import quote
from tercet.report.cycles import split_date
from tercet.report.explanation_plots import MOST_LABELS, draw_effect, draw_pair
from tercet.report.layout import Page, picture, template
from tercet.report.plots import draw_cycle
from tercet.report.wording import cell, number, percent

_RANKED, _DRAWN, _PAIRED, _CONTRIBUTING = 30, 9, 6, 12  # inputs in each section, at most
_RANKING_PREDICTIONS, _EFFECT_ROWS, _FLAGGED_ROWS = 24_000, 500, 1000
_RANKING_DRAWS = 32  # the ranking takes half of all the predictions
_MOST_TARGETS = 12
_NOTICEABLE, _STRONG = 0.01, 0.05  # as shares of the variance
_NEARLY_THE_SAME = 0.8  # as a correlation; two such inputs would draw only a diagonal


@dataclass(frozen=True, repr=False)
class Explanation(Page):
    """The page as `html`, and each target's `ranking`, the strongest input first.

    That is its `sensitivity` or, where the model multiplies, that of its logarithm.
    """

    ranking: dict[str, pd.DataFrame]

    def __repr__(self) -> str:
        return "\n".join(_headline(name, table) for name, table in self.ranking.items())


def make_explanation(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    rows: Iterable[Any] = (),
    target: str | None = None,
    level: float = 0.9,
) -> Explanation:
    """Rank a model's inputs, draw their effects over the rows of `X`, and explain some rows.

    Args:
        model: a fitted `StagedRegressor`, or a `StagedNetwork` with a table of inputs.
        y: the rows' targets, to draw behind the effects. It may have gaps.
        rows: labels in the index of `X`, or places in an array. Each gets its contributions.
        target: which of several targets; by default each in turn.
        level: the probability of the bands.
    """
    require_level("level", level)
    first = Response(model, 0 if target is None else target)
    table, outline = first.table(X), first.outline
    places = [_place(table.cells.index, label) for label in rows]
    observed = _observed(y, outline.targets, len(table))
    names = outline.targets if target is None else [first.target]
    if len(names) > _MOST_TARGETS:
        raise TercetError(f"a page holds {_MOST_TARGETS} targets, not {len(names):,}; choose one")
    scatter, sections, ranking = first.scatter(table.cells), [], {}
    for name in names:
        response = Response(model, name, FEW_DRAWS)
        in_logs = response.multiplies(table.cells)
        rough = Response(model, name, _RANKING_DRAWS)
        indices = sobol_indices(rough, scatter, level, _RANKING_PREDICTIONS, 0, in_logs)
        strength = indices.loc[list(scatter.marginals), ["first", "total"]].mean(axis=1)
        ranked = ranking[name] = indices.loc[strength.sort_values(ascending=False).index]
        sections.append(
            {
                "name": name,
                "headline": _headline(name, ranked),
                "ranked": ranked.head(_RANKED).reset_index().to_dict("records"),
                "is_cut": len(ranked) > _DRAWN,
                "unranked": max(len(ranked) - _RANKED, 0),
                "multiplies": in_logs,
                "effects": _effects(response, table, ranked, observed.get(name), level),
                "pair": _pair(response, table, scatter, list(ranked.index[:_PAIRED]), level),
                "rows": [_row(model, name, table, place, level) for place in places],
            }
        )
    flagged = table.cells.sample(min(len(table), _FLAGGED_ROWS), random_state=0)
    html = template("explanation.html").render(
        targets=sections,
        rows=len(table),
        level=f"{100 * level:g}%",
        has_targets=bool(observed),
        correlated=np.count_nonzero(scatter.correlation) > len(scatter.marginals),
        outside=model.extrapolating(flagged).mean(),
        problems=outline.diagnostics.problems if outline.diagnostics else [],
    )
    return Explanation(html, ranking)


def _place(index: pd.Index, label: Any) -> int:
    if len(places := np.flatnonzero(index == label)) != 1:
        raise TercetError(
            f"the table has {len(places) or 'no'} rows numbered {label!r}; "
            f"its rows go from {index[0]} to {index[-1]}"
        )
    return int(places[0])


def _observed(y: Any, names: list[str], rows: int) -> dict[str, np.ndarray]:
    """Each target's values, found by name or else by place."""
    if y is None:
        return {}
    frame = pd.DataFrame(y).rename(columns=str)
    if not set(frame.columns) <= set(names) and frame.shape[1] == len(names):
        frame.columns = names
    if len(frame) != rows or not set(frame.columns) <= set(names):
        raise TercetError(f"y must have shape {(rows, len(names))}; got {frame.shape}")
    return {name: values.to_numpy(float, na_value=np.nan) for name, values in frame.items()}


def _headline(target: str, ranked: pd.DataFrame) -> str:
    strong = ranked.index[ranked[["first", "total"]].max(axis=1) >= _STRONG]
    clear = ranked[["first_lower", "total_lower"]].max(axis=1) > 0
    if not (names := [quote(name) for name in strong if clear[name]][:3]):
        return f"No input clearly stands out in the predictions of {quote(target)}."
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f"The predictions of {quote(target)} go most with {listed}."


def _effects(
    response: Response, table: InputTable, ranked: pd.DataFrame, y: Any, level: float
) -> list[dict[str, str]]:
    drawn, index = [], response.outline.targets.index(response.target)
    for name in with_progress(ranked.index[:_DRAWN], "Effects"):
        curve = local_effect(response, table, [name], level, _EFFECT_ROWS)
        note = ""
        if table.is_category(name) and len(curve) > MOST_LABELS:
            note = f" These are the {MOST_LABELS} commonest of {len(curve):,}."
            curve = curve.nlargest(MOST_LABELS, "rows")
        parts = split_date(response.model, table.cells, name, index, level)
        if parts is not None and {"week", "day"} & set(parts.cycles):
            note = " The line keeps to one weekday and hour."
        plot = partial(draw_effect, curve, table.values[name], y, response.target)
        drawn.append({"name": name, "picture": picture(plot), "caption": _extremes(curve) + note})
        for cycle, changes in parts.cycles.items() if parts else ():
            plot = partial(draw_cycle, cycle, changes, response.target)
            caption = f"The cycle of each {cycle}, for a typical row."
            drawn.append({"name": name, "picture": picture(plot), "caption": caption})
    return drawn


def _extremes(curve: pd.DataFrame) -> str:
    """The clearest change each way. A rare value's may be greater, but its band is wider."""
    kind, none = ("ratio", 1) if "ratio" in curve else ("change", 0)
    lower, upper = curve[f"{kind}_lower"], curve[f"{kind}_upper"]
    beside = float((upper.max() - lower.min()) * 2)
    sentences = []
    for place, is_clear in [
        (lower.idxmax(), lower.max() > none),
        (upper.idxmin(), upper.min() < none),
    ]:
        if is_clear:
            mean, low, high = (
                number(v[place], min(beside, 1)) if none else _signed(v[place], beside)
                for v in (curve[kind], lower, upper)
            )
            times = " times the average" if none else " from the average"
            value = cell(curve.iloc[:, 0][place])
            sentences.append(f"At {value}: {mean}{times} ({low} to {high}).")
    return " ".join(sentences) or "No clear effect of its own: the band allows a flat line."


def _pair(
    response: Response, table: InputTable, scatter: Scatter, names: list[str], level: float
) -> dict[str, Any] | None:
    """The two that interact most or, if none do, the first and the next that is not its double."""
    if len(names) < 2:
        return None
    shares = interactions(response, scatter, names, response.multiplies(table.cells))
    interact = shares.max() >= _NOTICEABLE
    places = [list(scatter.marginals).index(name) for name in names]
    is_distinct = abs(scatter.correlation[places[0], places]) < _NEARLY_THE_SAME
    partner = names[is_distinct.argmax() or 1]
    pair = list(shares.idxmax()) if interact else [names[0], partner]
    if table.values[pair].dropna().empty:
        return None
    surface = local_effect(response, table, pair, level, _EFFECT_ROWS)
    plot = partial(draw_pair, surface, table.values[pair], response.target)
    return {
        "names": pair,
        "share": percent(min(shares.max(), 1)) if interact else None,
        "picture": picture(plot, height=3.4),
    }


def _row(model: Any, target: str, table: InputTable, place: int, level: float) -> dict[str, Any]:
    row = table.cells.iloc[[place]]
    found = contribution_bands(model, row, table.cells, target=target, level=level)
    base, parts = found["mean"].iloc[-1], found.iloc[:-1].set_axis(table.names)
    parts = parts.loc[parts["mean"].abs().sort_values(ascending=False).index]
    reach = max(parts["mean"].abs().max(), np.finfo(float).tiny)
    show, signed = partial(number, beside=reach), partial(_signed, beside=reach)
    lines = [
        {
            "input": name,
            "value": cell(table.values[name].iloc[place]),
            "mean": signed(mean),
            "band": f"{signed(lower)} to {signed(upper)}",
            "length": mean / reach,
        }
        for name, mean, lower, upper in parts.head(_CONTRIBUTING).itertuples()
    ]
    response = Response(model, target)
    return {
        "label": row.index[0],
        "base": show(base),
        "lines": lines,
        "others": len(parts) - len(lines),
        "rest": signed(parts["mean"].iloc[_CONTRIBUTING:].sum()),
        "mean": show(found["mean"].sum()),
        "interval": " to ".join(show(end, trim=True) for end in response.intervals(row, level)[0]),
        "extrapolating": model.extrapolating(row)[0],
    }


def _signed(value: float, beside: float) -> str:
    """What is only rounding error beside the other figures shows as 0."""
    text = number(value if abs(value) > 1e-6 * beside else 0.0, beside)
    return f"+{text}" if value > 0 and text.strip("0.") else text
