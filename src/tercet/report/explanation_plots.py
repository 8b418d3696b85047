"""Effects drawn over the data. Names and values from a table are drawn as plain text."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import ticker

from tercet.report.plots import EPISTEMIC, INK, date_ticks, name_ticks, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_DOTS: dict[str, Any] = {"lw": 0, "color": "#8795a3", "alpha": 0.5, "rasterized": True}
MOST_LABELS = 12
_MOST_DOTS = 1000
_ROOM = 24  # characters along an axis, beside a second axis or a colour bar
_SHOWN_SHARES = [0.005, 0.995]  # one far value must not squeeze all the others into a corner
_SKEWED = 0.1  # an input whose median is under this share of its greatest gets a log axis
_PLAIN = "{x:,.10g}"


def draw_effect(
    curve: pd.DataFrame, x: pd.Series, y: np.ndarray | None, target: str, ax: "Axes"
) -> None:
    """`curve` is what `effect` gave for the input `x`. With no `y`, the rows are drawn as a rug."""
    points = curve.iloc[:, 0]
    if _is_labels(x):
        curve = curve.sort_values("mean")
        labels, places = curve.iloc[:, 0], np.arange(len(curve))
        ax.bar(places, curve["upper"] - curve["lower"], 0.7, curve["lower"], color=EPISTEMIC)
        ax.hlines(curve["mean"], places - 0.35, places + 0.35, color=INK, zorder=3)
        ax.use_sticky_edges = False
        name_ticks(ax, labels, room=_ROOM)
        dots = _places(x, labels)
    else:
        band: dict[str, Any] = {"color": EPISTEMIC, "lw": 0, "alpha": 0.85, "zorder": 2}
        ax.fill_between(points, curve["lower"], curve["upper"], **band)
        ax.plot(points, curve["mean"], color=INK, zorder=3, marker="." * (len(points) < 10))
        _scale(ax, "x", x)
        dots = x
    some = _some(len(x))
    if y is None:
        rug: dict[str, Any] = {
            "marker": "|",
            "transform": ax.get_xaxis_transform(),
            "s": 30,
            "lw": 0.5,
        }
        ax.scatter(dots.iloc[some], np.full(len(some), 0.02), **_DOTS | rug)
    else:
        ax.scatter(dots.iloc[some], y[some], s=5 if len(some) > 300 else 12, **_DOTS)
    _scale_target(ax, curve, y)
    ax.set_xlabel(shorten(x.name), parse_math=False)
    ax.set_ylabel(shorten(target), parse_math=False)


def _scale_target(ax: "Axes", curve: pd.DataFrame, y: np.ndarray | None) -> None:
    """Where the model multiplies, a second axis gives the ratio to the average."""
    ends = curve[["lower", "upper"]].to_numpy().ravel()
    if y is not None and np.isfinite(y).any():
        ends = np.r_[ends, np.nanquantile(y, _SHOWN_SHARES)]
    in_logs = "ratio" in curve and ends.min() > 0 and ends.max() > 5 * ends.min()
    if in_logs:
        ax.set(yscale="log", ylim=(ends.min() / 1.15, ends.max() * 1.15))
        _plain_log_ticks(ax.yaxis, ends.max() / ends.min())
    elif margin := np.ptp(ends) / 15:
        ax.set_ylim(ends.min() - margin, ends.max() + margin)
    if "ratio" in curve:
        average = (curve["mean"] / curve["ratio"]).mean()
        ratios = ax.secondary_yaxis("right", (lambda v: v / average, lambda r: r * average))
        ratios.set_ylabel("times the average")
        if in_logs:
            _plain_log_ticks(ratios.yaxis, ends.max() / ends.min())


def draw_pair(surface: pd.DataFrame, values: pd.DataFrame, target: str, ax: "Axes") -> None:
    """A contour, or tiles if an input has labels. It is left white where no rows are near."""
    first, second = surface.columns[:2]
    grid, dots = surface.pivot(index=second, columns=first, values="mean"), []
    for which, (_, x) in zip("xy", values.items(), strict=True):
        if _is_labels(x):
            axis, across = ("columns", "index") if which == "x" else ("index", "columns")
            common = x.value_counts().index[:MOST_LABELS]
            labels = grid.mean(axis=across).reindex(common).sort_values().index
            grid = grid.reindex(labels, axis=axis).set_axis(range(len(labels)), axis=axis)
            if which == "x":
                name_ticks(ax, labels, room=_ROOM)
            else:
                ax.set_yticks(range(len(labels)), map(shorten, labels), parse_math=False)
            dots.append(_places(x, labels))
        else:
            dots.append(x)
    mesh = grid.columns.to_numpy(), grid.index.to_numpy(), grid.to_numpy()
    if any(_is_labels(x) for _, x in values.items()) or min(grid.shape) < 2:
        drawn: Any = ax.pcolormesh(*mesh, shading="nearest", cmap="YlGnBu_r")
    else:
        drawn = ax.contourf(*mesh, levels=10, cmap="YlGnBu_r")
    some = _some(len(values))
    ax.scatter(dots[0].iloc[some], dots[1].iloc[some], s=2, lw=0, c="black", rasterized=True)
    for which, (name, x) in zip("xy", values.items(), strict=True):
        getattr(ax, f"set_{which}label")(shorten(name), parse_math=False)
        if not _is_labels(x):
            _scale(ax, which, x)
    bar = ax.figure.colorbar(drawn, ax=ax)
    bar.set_label(shorten(target), parse_math=False)


def _is_labels(x: pd.Series) -> bool:
    return x.dtype.kind not in "fM"


def _places(x: pd.Series, labels: pd.Index | pd.Series) -> pd.Series:
    """Each row's label's place, with some jitter; NaN for a label that is not drawn."""
    places = x.map({label: place for place, label in enumerate(labels)}).astype(float)
    return places + np.random.default_rng(len(labels)).uniform(-0.3, 0.3, len(x))


def _some(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)[:_MOST_DOTS]


def _scale(ax: "Axes", which: str, x: pd.Series) -> None:
    axis = getattr(ax, f"{which}axis")
    if x.dtype.kind == "M":
        date_ticks(axis)
    elif x.min() >= 0 and x.median() < _SKEWED * x.max() and x.nunique() > MOST_LABELS:
        least = x.min() or x[x > 0].quantile(0.1)
        if x.min() > 0:
            getattr(ax, f"set_{which}scale")("log")
            _plain_log_ticks(axis, x.max() / least)
        else:  # straight up to a power of ten, so that 0 shows
            straight = 10 ** np.floor(np.log10(least))
            getattr(ax, f"set_{which}scale")("symlog", linthresh=straight, linscale=0.3)
            axis.set_major_formatter(_PLAIN)
            ax.autoscale_view()
    elif (x.dropna() % 1 == 0).all():
        axis.set_major_locator(ticker.MaxNLocator(6, integer=True))


def _plain_log_ticks(axis: "Axis", factor: float) -> None:
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if factor < 300 else (1,)))
    axis.set_major_formatter(_PLAIN)
    axis.set_minor_locator(ticker.NullLocator())
