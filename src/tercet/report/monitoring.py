"""One self-contained HTML page on a model in use, period by period."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from tercet.checks.monitoring import Monitoring, bias_format
from tercet.report.layout import Page, picture, template
from tercet.report.plots import INK, MISS, name_ticks, shorten
from tercet.report.wording import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS, _MOST_INPUTS = 8, 12
_HEIGHT = 2.6
_ADVICE = {
    "bias": "Update the model with the latest rows if it has a time, or else fit it again.",
    "spread": "Its intervals are now too narrow: fit it again on rows that include the latest.",
    "flagged": "Look for a fault in the data. If there is none, fit again with these rows.",
    "input": "An input that has moved need not harm predictions; their outcomes will tell.",
}
_COLUMNS = {
    "rows": ("Rows", "{:,.0f}".format),
    "outcomes": ("Outcomes", "{:,.0f}".format),
    "bias_in_sds": ("Bias in sds", "{:z.2f}".format),
    "coverage": ("Coverage", percent),
    "flagged": ("Flagged", percent),
}


def monitoring_page(found: Monitoring) -> Page:
    table, periods = found.table, list(found.moved.index[1:])

    def plot(values: Any, usual: float | None, label: str, kind: str, name: str) -> str:
        alarms = [each for each in found.alarms if (each.kind, each.name) == (kind, name)]
        is_off = np.isin(periods, [period for each in alarms for period in each.periods])
        series = pd.Series(np.asarray(values, float), periods, name=label)
        return picture(partial(_plot_periods, series, usual, is_off, kind != "bias"), _HEIGHT)

    by_target = dict(list(table.groupby("target", sort=False))) if "target" in table else {}
    by_target = by_target or {found.targets[0]: table}
    errors = {
        name: (
            plot(own["bias_in_sds"], 0, "outcome less prediction, in sds", "bias", name),
            plot(own["coverage"], found.level, "share of outcomes covered", "spread", name),
        )
        for name, own in by_target.items()
        if "bias" in table and own["outcomes"].any()
    }
    moved = [each.name for each in found.alarms if each.kind == "input"]
    inputs = {
        title: plot(shares.iloc[1:], shares.iloc[0], shorten(title), "input", name)
        for name, (title, shares) in zip(moved[:_MOST_INPUTS], found.moved.items(), strict=False)
    }
    flagged = next(iter(by_target.values()))["flagged"]
    columns = _COLUMNS | {"bias": ("Bias", bias_format(table))}
    columns = {key: columns[key] for key in table if key in columns}
    lines = [
        line
        | {
            "figures": [
                "" if pd.isna(line[k]) else show(line[k]) for k, (_, show) in columns.items()
            ]
        }
        for line in table.to_dict("records")
    ]
    page = template("monitoring.html").render(
        found=found,
        rows=int(table["rows"].sum() / len(by_target)),
        periods=periods,
        advice=[text for kind, text in _ADVICE.items() if kind in {a.kind for a in found.alarms}],
        level=f"{100 * found.level:g}%",
        errors=errors,
        flagged=plot(flagged, None, "share of rows flagged", "flagged", ""),
        inputs=inputs,
        headings=[heading for heading, _ in columns.values()],
        lines=lines,
    )
    return Page(page)


def _plot_periods(
    values: pd.Series, usual: float | None, is_off: np.ndarray, is_share: bool, ax: "Axes"
) -> None:
    places = np.arange(len(values))
    if usual is not None:
        ax.axhline(usual, color="grey", lw=0.8)
    ax.plot(places, values, color=INK, lw=0.8)
    size = 22 if len(values) <= 40 else 6
    ax.scatter(places, values, size, np.where(is_off, MISS, INK), zorder=3, clip_on=False)
    step = -(-len(values) // _MOST_TICKS)
    name_ticks(ax, values.index[::step], places=places[::step])
    ax.set_ylabel(str(values.name), parse_math=False)
    if is_share:
        ax.set_ylim(0, 1)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    else:  # so that chance does not fill the picture
        reach = max(1, 1.1 * values.abs().max())
        ax.set_ylim(-reach, reach)
