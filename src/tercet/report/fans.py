"""Each series' outcomes over time, with their predictions, and then the forecast as a fan."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tercet.checks.predicted import Predicted
from tercet.checks.reading import by_output
from tercet.checks.timeline import Timeline, cells_of
from tercet.errors import TercetError
from tercet.files.cells import as_text
from tercet.predictive import Predictive
from tercet.predictive.layers import one_target
from tercet.report.layout import picture
from tercet.report.plots import EPISTEMIC, INK, MISS, NOISE, date_ticks, shorten
from tercet.tabular.encoding.columns import loosen_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SERIES, _MOST_DATES = 6, 400
_FEWEST_AHEAD, _MOST_ROWS_AHEAD = 4, 20_000
_INNER_LEVEL = 0.5


def forecast_after(model: Any, predicted: Predicted, line: Timeline) -> tuple[Any, Any] | None:
    """The model once it has seen these rows, and the rows ahead, unless those need other inputs."""
    rows, outline = predicted.rows, model.outline()
    if outline.diagnostics is None or (horizons := outline.diagnostics.horizons).empty:
        return None
    later = model.update(rows.inputs, rows.y, rows.weight, rows.side, rows.y_sd)
    periods = min(horizons["last"].max(), max(len(np.unique(line.time)) // 2, _FEWEST_AHEAD))
    try:
        series = len(later.ahead(1))
    except TercetError:
        return None
    return later, later.ahead(int(max(1, min(periods, _MOST_ROWS_AHEAD // series))))


def fans(
    model: Any, predicted: Predicted, ahead: tuple[Any, Any] | None, target: int, level: float
) -> dict[str, str]:
    """A picture for each of the series with the most rows, by its name."""
    rows, outline = predicted.rows, model.outline()

    def frame(X: Any, dist: Predictive, chosen: np.ndarray) -> pd.DataFrame:
        line = Timeline.of(outline, X, pd.RangeIndex(len(chosen)), outline.time, None)
        own = line.order[chosen[line.order]]
        ends = np.hstack([dist[own].interval(level), dist[own].interval(_INNER_LEVEL)])
        table = pd.DataFrame(ends, own, ["lower", "upper", "inner_lower", "inner_upper"])
        return table.assign(median=dist[own].quantile(0.5), when=line.when[chosen[line.order]])

    def names_of(X: Any) -> pd.Series:
        cells = (as_text(cells_of(outline, X, name, "series", len(X))) for name in outline.series)
        return pd.Series(map(", ".join, zip(*cells, strict=True)), dtype=str).reindex(
            range(len(X)), fill_value=""
        )

    names, pictures = names_of(rows.inputs), {}
    dist, is_known = by_output(predicted.dist, rows)[:, target], ~np.isnan(rows.y[:, target])
    for name in names[is_known].value_counts().index[:_MOST_SERIES]:
        past = frame(rows.inputs, dist, is_known & (names == name).to_numpy())
        past, future = past.assign(outcome=rows.y[past.index, target]), None
        if ahead is not None:
            later, X = ahead
            if (own := (names_of(X).map(loosen_level) == loosen_level(name)).to_numpy()).any():
                forecast = one_target(later.predict_distribution(X[own]), target)
                future = frame(X[own], forecast, np.ones(own.sum(), bool))
        labels = outline.time, outline.targets[target]
        pictures[name] = picture(partial(_draw, past, future, *labels), height=2.7)
    return pictures


def _draw(
    past: pd.DataFrame, future: pd.DataFrame | None, time: str, target: str, ax: "Axes"
) -> None:
    past = past[past["when"] >= past["when"].drop_duplicates().iloc[-_MOST_DATES:].iloc[0]]
    for rows, colour in [(past, NOISE), (future, EPISTEMIC)]:
        if rows is not None:
            ends = rows.groupby("when").mean()  # the rows of one date may differ in other inputs
            ax.fill_between(ends.index, ends["lower"], ends["upper"], color=colour, alpha=0.6, lw=0)
            ax.fill_between(
                ends.index, ends["inner_lower"], ends["inner_upper"], color=colour, lw=0
            )
            ax.plot(ends.index, ends["median"], color=INK, lw=0.5)
    is_inside = past["outcome"].between(past["lower"], past["upper"])
    style: dict[str, Any] = {
        "s": 3 if len(past) > 100 else 10,
        "lw": 0,
        "rasterized": len(past) > 300,
    }
    ax.scatter(past["when"], past["outcome"], c=np.where(is_inside, INK, MISS), zorder=3, **style)
    if past["when"].dtype.kind == "M":
        date_ticks(ax.xaxis)
    ax.set_xlabel(shorten(time), parse_math=False)
    ax.set_ylabel(shorten(target), parse_math=False)
