"""A date's effect on the predicted mean, split into a trend and its cycles by least squares:

    mean(date) = trend(date) + sum over the cycles of change(the date's place in that cycle).

The trend is a broken line with pieces longer than any cycle, and each cycle's changes average zero.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tercet.ensemble.protocol import Model
from tercet.explain.bands import band
from tercet.files.dates import to_days
from tercet.files.names import loosen
from tercet.predictive.layers import one_target
from tercet.report.features import inputs_of, like_the_typical_row, values_of
from tercet.tabular.encoding.calendar import whole_days
from tercet.tabular.encoding.columns import Date
from tercet.tabular.encoding.kinds import SEASON_DAYS

_MOST_DATES, _MOST_PIECES, _LEAST_CYCLES, _FEWEST_PLACES = 1500, 12, 1.5, 3
_DAYS = SEASON_DAYS | {"month": SEASON_DAYS["year"] / 12}
_PLACES: dict[str, Callable[[pd.DatetimeIndex], Any]] = {
    "year": lambda dates: dates.month,
    "month": lambda dates: dates.day,
    "week": lambda dates: dates.day_of_week,
    "day": lambda dates: dates.hour,
}


class Parts(NamedTuple):
    """
    Attributes:
        trend: By date.
        cycles: By name: for each place in the cycle, its `change`, `lower` and `upper`.
    """

    trend: pd.Series
    cycles: dict[str, pd.DataFrame]

    def trend_through(self, dates: np.ndarray) -> pd.Series:
        """The trend at the level of these dates, which may all be Sundays."""
        own = pd.DatetimeIndex(dates)
        shorter = {cycle: each for cycle, each in self.cycles.items() if cycle != "year"}
        levels = (each["change"].reindex(_PLACES[k](own)).mean() for k, each in shorter.items())
        return self.trend + sum(levels)


def split_date(model: Model, X: Any, name: str, target: int, level: float) -> Parts | None:
    """At the most typical row. None unless the column is a date, and `X` spans a cycle of it."""
    outline = model.outline()
    columns = outline.encoder.columns if outline.encoder else []
    column = next((each for each in columns if loosen(each.name) == loosen(name)), None)
    if not isinstance(column, Date):
        return None
    values = values_of(outline, inputs_of(outline, X), column.name).dropna().drop_duplicates()
    if values.empty:
        return None
    dates = pd.DatetimeIndex(
        values.sample(min(len(values), _MOST_DATES), random_state=0).sort_values()
    )
    days, holidays = to_days(dates), [each for each in column.calendar if each.days]
    known = {*column.seasons, *(["month"] if len(holidays) < len(column.calendar) else [])}
    places = {
        cycle: pd.get_dummies(place(dates), dtype=float)
        for cycle, place in _PLACES.items()
        if cycle in known and np.ptp(days) >= _LEAST_CYCLES * _DAYS[cycle]
    }
    if not (places := {k: each for k, each in places.items() if each.shape[1] >= _FEWEST_PLACES}):
        return None

    dist = model.predict_distribution(like_the_typical_row(outline, X, column.name, dates))
    means = one_target(dist, target).components().mean().reshape(-1, len(dates))
    pieces = int(min(np.ptp(days) / (_LEAST_CYCLES * _DAYS[next(iter(places))]), _MOST_PIECES))
    knots = np.linspace(days[0], days[-1], max(pieces, 1) + 1)
    hats = np.column_stack([np.interp(days, knots, each) for each in np.eye(len(knots))])
    blocks = [hats, *(each.to_numpy() - 1 / each.shape[1] for each in places.values())]
    design = np.column_stack([*blocks, *(each(whole_days(days)) for each in holidays)])
    sizes = np.cumsum([block.shape[1] for block in blocks])
    trend, *changes, _ = np.split(np.linalg.lstsq(design, means.T, rcond=1e-8)[0], sizes)
    cycles = {}
    for (cycle, each), draws in zip(places.items(), changes, strict=True):
        lower, upper = band(change := draws.mean(axis=1), draws.T, 0.0, level)
        cycles[cycle] = pd.DataFrame(
            {"change": change, "lower": lower, "upper": upper}, each.columns
        )
    return Parts(pd.Series(hats @ trend.mean(axis=1), dates), cycles)
