"""A coarse summary of the training inputs, beside which later rows show whether they have moved.

It is a few shares for each column, such as that of the rows above a round number, so it holds no
row and no cell that stands alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from tercet.files.cells import as_text, distinct, is_gap
from tercet.tabular.encoding.columns import Category, Column, Date, Number, loosen_level
from tercet.tabular.encoding.free_text import FreeText

Condition = Literal["above", "label", "blank"]

MOST_LABELS = 12
_MOST_COLUMNS = 500  # of a wider table, only the first are summed up
_CUTS = (0.2, 0.5, 0.8)
_FEWEST_ROWS, _FEWEST_ROWS_ON_A_SIDE = 30, 5
_STRETCHES, _STRETCH_ROWS = 20, 250  # of a long table, so many runs of rows are read
_BEYOND_CHANCE = 3.5  # standard errors


@dataclass(frozen=True)
class Share:
    """The share of training rows in which a column was above `value`, had that label or was blank.

    Attributes:
        sd: How far that share may be off in later rows, by chance and by its slow swings.
        persists: Whether neighbouring rows were alike in this, as the weather's are.
    """

    column: str
    condition: Condition
    value: float | str | None
    share: float = 0.0
    sd: float = 0.0
    persists: bool = False

    def holds(self, values: np.ndarray) -> np.ndarray:
        """For each of the column's `read_values`: 1, 0, or NaN where a gap hides the answer."""
        is_blank = pd.isna(values)
        if self.condition == "blank":
            return is_blank.astype(float)
        is_true = values == self.value if self.condition == "label" else values > self.value
        return np.where(is_blank, np.nan, is_true)


def read_values(column: Column, cells: pd.Series) -> np.ndarray:
    """Numbers, or the levels that the labels count as; NaN for a gap."""
    if not isinstance(column, Category):
        return column.read(cells)
    text = as_text(cells)
    which, texts = distinct(text)
    levels = np.array([column.level_of(each) or loosen_level(each) for each in texts], object)
    return np.where(is_gap(text), np.nan, levels[which])


def fit_shares(columns: list[Column], table: pd.DataFrame, time: str | None) -> list[Share]:
    """Rows follow each other by the column `time`; for `"auto"`, by the latest date if any."""
    if len(table) < _FEWEST_ROWS:
        return []
    measured = [each for each in columns if isinstance(each, Date | Number) and each.averages]
    named = [each for each in measured if each.name == time]
    dates = [each for each in measured if isinstance(each, Date) and time == "auto"]
    times = [column.read(table[column.name]) for column in named or dates]
    order = np.argsort(max(times, key=np.nanmedian, default=np.zeros(len(table))), kind="stable")
    stretches = [each[:_STRETCH_ROWS] for each in np.array_split(order, _STRETCHES)]
    some, shares = table.iloc[np.concatenate(stretches)], []
    for column in [c for c in columns if not isinstance(c, Date | FreeText)][:_MOST_COLUMNS]:
        values = read_values(column, some[column.name])
        for share in _conditions(column, values):
            holds = share.holds(values)
            shares.append(_measured(share, holds[~np.isnan(holds)]))
    return shares


def _conditions(column: Column, values: np.ndarray) -> Iterator[Share]:
    yield Share(column.name, "blank", None)
    if len(seen := values[~pd.isna(values)]) < _FEWEST_ROWS:
        return
    if isinstance(column, Category):
        levels = column.levels[: 1 if len(column.levels) == 2 else MOST_LABELS]
        for level in (each for each in levels if (seen == each).sum() >= _FEWEST_ROWS_ON_A_SIDE):
            yield Share(column.name, "label", level)
        return
    above = {int((seen > cut).sum()): cut for cut in _round_cuts(seen)}
    for count, cut in above.items():
        if min(count, len(seen) - count) >= _FEWEST_ROWS_ON_A_SIDE:
            yield Share(column.name, "above", cut)


def _round_cuts(values: np.ndarray) -> list[float]:
    """Near some quantiles, in steps of a third to a thirtieth of the distance between them."""
    cuts = np.quantile(values, _CUTS, method="lower")
    if (below := values[values < values.max()]).size:  # nothing is above the greatest value
        cuts = np.minimum(cuts, below.max())
    with np.errstate(over="ignore"):
        span = np.ptp(cuts) or values[values > cuts[-1]].min(initial=np.inf) - cuts[-1]
    if not 1e-300 < span < 1e300:
        return []
    digits = -int(np.floor(np.log10(span / 3)))
    return [round(float(np.ceil(cut * 10.0**digits - 1e-6) / 10.0**digits), digits) for cut in cuts]


def _measured(share: Share, holds: np.ndarray) -> Share:
    count, mean, variance = len(holds), holds.mean(), holds.var()
    if not variance:
        return replace(share, share=float(mean))
    centred, length = holds - mean, count // _STRETCHES
    correlation = centred[1:] @ centred[:-1] / (count * variance)
    between = centred[: length * _STRETCHES].reshape(_STRETCHES, -1).mean(axis=1).var(ddof=1)
    # Among independent rows, this is a chi-square over its degrees of freedom.
    ratio = between * length / variance
    persists = max(correlation * count**0.5, (ratio - 1) * (_STRETCHES / 2) ** 0.5) > _BEYOND_CHANCE
    swings = max(0.0, between - variance / length) if persists else 0.0
    sd = (variance / count + swings) ** 0.5
    return replace(
        share, share=round(mean.item(), 3), sd=round(sd.item(), 3), persists=bool(persists)
    )
