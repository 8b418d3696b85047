"""The report's plots. Each takes a Matplotlib axis, or makes one, and returns it.

Names and values from a table are drawn as plain text, never as mathematics.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tercet.checks.display import BAND, axis
from tercet.errors import TercetError, require_level
from tercet.predictive import Predictive, Recording
from tercet.predictive.layers import one_target, unrecorded
from tercet.predictive.observation import ABOVE, BELOW, EXACT, sides_of
from tercet.predictive.scores import covered, pit_range
from tercet.predictive.warps import Log
from tercet.report import spread

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tercet.ensemble.protocol import Model
    from tercet.report.cycles import Parts

INK, NOISE, EPISTEMIC, MISS = "#1f3552", "#b1cde8", "#f6cb97", "#c0392b"
_MOST_VECTOR_POINTS = 300
_WIDE_RANGE = 30  # targets that span such a factor are drawn on a log axis
_CYCLES = {
    "year": ("month", " JFMAMJJASOND"),
    "month": ("day of the month", ""),
    "week": ("weekday", ["Mo", "Tu", "We", "Th", "Fr", "Sa", "Su"]),
    "day": ("hour of the day", ""),
}


def plot_band(x: Any, dist: Predictive, level: float = 0.9, ax: "Axes | None" = None) -> "Axes":
    """Draw the mean and the central interval along one input.

    The inner band is what noise alone would need. The outer one is the predictive's own interval,
    so the strip between them is what more data could remove. An empty stretch between two modes is
    left white. For a log-normal target the line is the median.

    Args:
        x: the input, `(n,)` or `(n, 1)`, in any order. Texts get a bar each.
        dist: the predictive at those inputs, `(n,)` or `(n, 1)`.
    """
    require_level("level", level)
    x = _column("x", x)
    dist = _one_target(dist, len(x))
    levels = np.broadcast_to([[(1 - level) / 2], [(1 + level) / 2]], (2, len(x)))
    total, noise = spread.interval_ends(dist, levels)
    is_log = _is_log_normal(dist)  # whose mean, under much doubt, leaves the picture
    centre = dist.quantile(0.5) if is_log else dist.mean()
    curves = np.array(
        [total[0], noise[0], centre, noise[1], total[1], *spread.valley(dist, *total)]
    )

    ax, line = axis(ax), {"color": INK, "label": "median" if is_log else "mean"}
    inner = {"color": NOISE, "lw": 0, "label": f"noise ({100 * level:g}%)"}
    outer = {"color": EPISTEMIC, "lw": 0, "label": "plus the model's doubt"}
    if x.dtype.kind in "iufM":
        order = np.argsort(x, kind="stable")
        _draw_curves(ax, x[order], curves[:, order], line, inner, outer)
    else:
        _draw_bars(ax, x, curves, line, inner, outer)
    _whole_ticks(ax, dist)
    ax.legend(edgecolor="none")
    return ax


def _draw_curves(
    ax: "Axes", x: np.ndarray, curves: np.ndarray, line: Any, inner: Any, outer: Any
) -> None:
    ax.plot(x, curves[2], **line)
    ax.fill_between(x, curves[1], curves[3], **inner)
    ax.fill_between(x, curves[3], curves[4], **outer)
    ax.fill_between(x, curves[0], curves[1], **outer | {"label": None})
    if np.isfinite(curves[5]).any():
        ax.fill_between(x, curves[5], curves[6], color="white", lw=0)
    if x.dtype.kind == "M":
        date_ticks(ax.xaxis)


def _draw_bars(
    ax: "Axes", names: np.ndarray, curves: np.ndarray, line: Any, inner: Any, outer: Any
) -> None:
    places = np.arange(len(names))
    ax.use_sticky_edges = False
    ax.hlines(curves[2], places - 0.3, places + 0.3, zorder=3, **line)
    ax.bar(places, curves[3] - curves[1], 0.6, curves[1], zorder=2, **inner)
    ax.bar(places, curves[4] - curves[0], 0.6, curves[0], zorder=1, **outer)
    gaps = np.isfinite(curves[5])
    ax.bar(
        places[gaps], (curves[6] - curves[5])[gaps], 0.6, curves[5, gaps], zorder=2.5, color="white"
    )
    name_ticks(ax, names)


def plot_effect(
    model: "Model",
    X: Any,
    column: str,
    level: float = 0.9,
    ax: "Axes | None" = None,
    *,
    target: str | None = None,
) -> "Axes":
    """Draw the band as one column varies, with the others held at the most typical row of `X`.

    For a date, the band keeps to one weekday and hour, and a dashed line is its trend. Each cycle
    of the year, month, week or day gets a small plot of its own, below the axis that is returned.

    Args:
        target: which of several targets to draw; by default the first.
    """
    from tercet.files.names import find_columns
    from tercet.report.cycles import split_date

    names = model.outline().targets
    [index] = [0] if target is None else find_columns([target], names, "the model's target")
    parts = split_date(model, X, column, index, level)
    ax = draw_sweep(model, X, column, index, level, parts, ax)
    if parts is not None and (place := ax.get_subplotspec()) is not None:
        grid = place.subgridspec(2, len(parts.cycles), height_ratios=[3, 2])
        ax.set_subplotspec(grid[0, :])
        for at, (cycle, changes) in enumerate(parts.cycles.items()):
            draw_cycle(
                cycle, changes, "" if at else names[index], ax.figure.add_subplot(grid[1, at])
            )
    return ax


def draw_sweep(
    model: "Model",
    X: Any,
    column: str,
    target: int,
    level: float,
    parts: "Parts | None",
    ax: "Axes | None",
) -> "Axes":
    """The band of `plot_effect`, and the trend of a date's `parts`."""
    from tercet.explain.prior_mean import require_formula
    from tercet.report.features import sweep

    outline = model.outline()
    require_formula(outline, [column])
    x, rows = sweep(outline, X, column)
    ax = plot_band(x, one_target(model.predict_distribution(rows), target), level, ax)
    if parts is not None:
        ax.plot(
            parts.trend.index, parts.trend_through(x), color=MISS, ls="--", lw=1.2, label="trend"
        )
        ax.legend(edgecolor="none")
    ax.set_xlabel(shorten(column), parse_math=False)
    ax.set_ylabel(shorten(outline.targets[target]), parse_math=False)
    return ax


def draw_cycle(cycle: str, changes: Any, target: str, ax: "Axes") -> None:
    """Draw one of the cycles that `cycles.split_date` gives."""
    label, names = _CYCLES[cycle]
    ax.axhline(0, color="grey", lw=0.8)
    ax.fill_between(changes.index, changes["lower"], changes["upper"], color=EPISTEMIC, lw=0)
    ax.plot(changes.index, changes["change"], color=INK, marker=".")
    if names:
        ax.set_xticks(changes.index, [names[place] for place in changes.index])
    ax.set_xlabel(label)
    ax.set_ylabel(target and f"change in {shorten(target, 20)}", parse_math=False)


def plot_predictions(
    dist: Predictive,
    y: Any,
    level: float = 0.9,
    ax: "Axes | None" = None,
    *,
    censored: Any = None,
) -> "Axes":
    """Draw each observed target against its predicted mean and interval. Misses are red.

    Args:
        dist, y: one target, `(n,)` or `(n, 1)`.
        censored: as in `calibration`. Such rows are drawn as triangles that point to the truth.
    """
    y = _column("y", y).astype(float)
    dist, sides = _one_target(dist, len(y)), sides_of(censored, y.shape)
    mean, (lower, upper) = dist.mean(), dist.interval(level).T
    missed = ((y > upper) & (sides != BELOW)) | ((y < lower) & (sides != ABOVE))

    ax, many = axis(ax), len(y) > _MOST_VECTOR_POINTS
    label = f"{100 * level:g}% interval"
    ax.vlines(mean, lower, upper, color=NOISE, lw=0.8, rasterized=many, label=label)
    for rows, colour, marker, name in [
        (~missed & (sides == EXACT), INK, "o", "inside"),
        (~missed & (sides == ABOVE), "grey", "^", "at least this"),
        (~missed & (sides == BELOW), "grey", "v", "at most this"),
        (missed, MISS, "o", "outside"),
    ]:
        if rows.any():
            style: dict[str, Any] = {"s": 5 if many else 14, "lw": 0, "rasterized": many}
            ax.scatter(
                mean[rows], y[rows], color=colour, marker=marker, label=name, zorder=3, **style
            )
    ends = np.linspace(mean.min(), mean.max(), 50)
    ax.plot(ends, ends, color="grey", lw=0.8)
    _scale_axes(ax, dist, y, mean)
    ax.set(xlabel="predicted mean", ylabel="observed")
    ax.legend(loc="best", edgecolor="none")
    return ax


def _scale_axes(ax: "Axes", dist: Predictive, y: np.ndarray, mean: np.ndarray) -> None:
    """Spread out a skewed target, whose few large values would squeeze the rest into a corner."""
    positive = y[y > 0]
    if _is_log_normal(dist) and y.min() > 0 and y.max() > _WIDE_RANGE * y.min():
        ax.set(xscale="log", yscale="log")
    elif y.min() >= 0 and len(positive) and y.max() > _WIDE_RANGE * np.median(positive):
        straight_up_to = 10 ** np.floor(np.log10(np.quantile(positive, 0.1)))  # so that 0 shows
        ax.set_yscale("symlog", linthresh=straight_up_to)
        if mean.min() > 0 and mean.max() > _WIDE_RANGE * mean.min():
            ax.set_xscale("log")
        ax.autoscale_view()
    else:
        _whole_ticks(ax, dist)


def _is_log_normal(dist: Predictive) -> bool:
    return unrecorded(dist)[1] == Recording(Log())


def _whole_ticks(ax: "Axes", dist: Predictive) -> None:
    if dist.step >= 1:
        ax.locator_params(axis="y", integer=True)


def plot_feature_coverage(
    x: Any,
    dist: Predictive,
    y: Any,
    level: float = 0.9,
    ax: "Axes | None" = None,
    *,
    censored: Any = None,
    sample_weight: Any = None,
) -> "Axes":
    """Draw the intervals' coverage across one input, over the range that chance allows.

    Args:
        x: numbers or dates, which are cut into groups of equal size, or categories.
        dist, y: one target, `(n,)`.
    """
    import pandas as pd

    from tercet.checks.observations import censoring, row_weights, targets
    from tercet.report.features import coverage_by_group

    require_level("level", level)
    y = targets(dist, y)
    hits = _column("y", covered(*pit_range(dist, y, censoring(censored, y.shape)), level))
    values = pd.Series(_column("x", x, len(hits)), name=getattr(x, "name", None))
    groups = coverage_by_group(values, hits, row_weights(sample_weight, len(hits)), level)
    return plot_groups(groups, level, ax)


def plot_groups(groups: Any, level: float, ax: "Axes | None" = None) -> "Axes":
    """Draw a table made by `features.coverage_by_group`."""
    ax, places = axis(ax), np.arange(len(groups))
    low, high, coverage = groups["chance_low"], groups["chance_high"], groups["coverage"]
    ax.bar(places, high - low, 0.85, low, color=BAND)
    ax.axhline(level, color="grey", lw=0.8)
    ax.scatter(places, coverage, c=np.where(coverage < low - 1e-9, MISS, INK), zorder=3)
    name_ticks(ax, groups.index)
    ax.set(ylabel="share of rows covered", ylim=(min(low.min(), coverage.min()) - 0.05, 1.02))
    ax.set_xlabel(shorten(groups.index.name or ""), parse_math=False)
    return ax


def _column(name: str, values: Any, rows: int | None = None) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim == 0 or array.size != len(array) or rows not in (None, len(array)):
        raise TercetError(
            f"{name} must hold one value for each row, shaped ({rows or 'n'},); got {array.shape}"
        )
    return array.ravel()


def _one_target(dist: Predictive, rows: int) -> Predictive:
    _column("dist", np.empty(dist.shape), rows)
    return dist.to_numpy()[:, *[0] * (len(dist.shape) - 1)]


def date_ticks(axis: Any) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    axis.set_major_locator(AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))


def name_ticks(ax: "Axes", names: Iterable[Any], room: int = 36, places: Any = None) -> None:
    labels = [shorten(name, 24) for name in names]
    crowded = max(map(len, labels)) * len(labels) > room
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    places = range(len(labels)) if places is None else places
    ax.set_xticks(places, labels, parse_math=False, **(slant if crowded else {}))


def shorten(name: Any, most: int = 36) -> str:
    """One printable line that fits beside a plot."""
    text = "".join(character if character.isprintable() else " " for character in str(name))
    return text if len(text) <= most else text[: most - 1] + "…"
