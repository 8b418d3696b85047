"""Choose a date's calendar features, by what the targets show.

Dozens could matter, and each that does not would cost the members some accuracy. So the targets
are averaged by date, their slow level is taken out, and features are added one at a time while
one of them is related to what is left beyond chance. A birth date gets none.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tercet.files.dates import from_days
from tercet.files.names import list_names, quote
from tercet.tabular.encoding.calendar import (
    HOLIDAY,
    MONTH_CURVES,
    MONTH_DAYS,
    CalendarFeature,
    Holidays,
    days_by_name,
    whole_days,
)
from tercet.tabular.encoding.columns import Date

MOST_FEATURES = 12
_FALSE_ALARM = 0.01  # the chance that a target with no calendar in it gets a feature
_FEWEST_DATES = 40
_FEWEST_TIMES = 2  # one odd day cannot be told from an accident
_DATES_PER_COVARIATE = 5
_LEVEL_DATES = 31  # a moving average over a month leaves the month's own cycle alone
_WEEK = 7
# Windows as (first, last). A week's date may be its first day or its last.
_DAY_OF, _BESIDE = (0, 0), [(1, 1), (-1, -1)]
_WEEK_OF, _WEEK_BESIDE = [(0, 6), (-6, 0)], [(7, 13), (1, 7)]


def with_calendar(
    column: Date,
    cells: pd.Series,
    y: np.ndarray,
    others: Iterable[np.ndarray],
    holidays: Holidays | None,
) -> Date:
    """`column` with its features. `y` is `(rows, targets)`, and `others` are numeric inputs."""
    local = column.read_local(cells)
    is_dated = ~np.isnan(local)
    dates, which = np.unique(whole_days(local[is_dated]), return_inverse=True)
    if len(dates) < 2 or (step := np.median(np.diff(dates))) > _WEEK:
        return column

    def by_date(values: np.ndarray) -> np.ndarray:
        return pd.Series(values[is_dated]).groupby(which).mean().to_numpy()

    named = {} if holidays is None else days_by_name(holidays, dates)
    is_weekly = step > _WEEK / 2
    offered = {each: each(dates) for each in _candidates(named, is_weekly)}
    told = CalendarFeature(
        HOLIDAY, *(_WEEK_OF[0] if is_weekly else _DAY_OF), named.get(HOLIDAY, ())
    )
    chosen = [told] if told in offered and np.ptp(offered[told]) else []
    if len(dates) >= _FEWEST_DATES and y.size:
        offered = {each: values for each, values in offered.items() if _recurs(values)}
        weekdays = dates[:, None] % _WEEK == np.arange(_WEEK)
        waves = column.features(dates.astype(float))
        inputs = [_to_unit_range(by_date(each)) for each in others]
        usual = np.column_stack([weekdays, waves, *inputs, *np.square(inputs)])
        for target in map(by_date, y.T):
            known = np.column_stack([*(each(dates) for each in chosen), usual])
            chosen += _select(target, known, offered, MOST_FEATURES - len(chosen))
    if not chosen:
        return column
    averages = np.bincount(which) @ np.column_stack([each(dates) for each in chosen]) / len(which)
    return replace(column, calendar=tuple(chosen), averages=(*column.averages, *averages.tolist()))


def note_on_calendars(columns: list[Date], holidays: Holidays | None) -> list[str]:
    notes = []
    for column in (column for column in columns if column.calendar):
        names = dict.fromkeys(
            MONTH_CURVES[0] if each.is_continuous else each.name for each in column.calendar
        )
        note = f"The calendar of column {quote(column.name)} marks {list_names(list(names))}."
        if last := max((each.days[-1] for each in column.calendar if each.days), default=None):
            note += f" It knows of no holiday after {from_days(np.array([last]))[0].date()}."
        notes.append(note)
    if holidays is not None and not any(each.days for c in columns for each in c.calendar):
        notes.append(
            "The holidays are not used: that needs a column of daily or weekly dates, some of "
            "which are holidays."
        )
    return notes


def _candidates(named: dict[str, tuple[int, ...]], is_weekly: bool) -> Iterator[CalendarFeature]:
    yield from map(CalendarFeature, MONTH_CURVES)
    if is_weekly:
        yield from (CalendarFeature(MONTH_DAYS[0], *window) for window in _WEEK_OF)
    else:
        yield from map(CalendarFeature, MONTH_DAYS)
    windows = _WEEK_OF + _WEEK_BESIDE if is_weekly else [_DAY_OF, *_BESIDE]
    for name, days in named.items():
        yield from (CalendarFeature(name, *window, days) for window in windows if days)


def _recurs(values: np.ndarray) -> bool:
    return min((values > values.min()).sum(), (values < values.max()).sum()) >= _FEWEST_TIMES


def _select(
    y: np.ndarray, known: np.ndarray, offered: dict[CalendarFeature, np.ndarray], most: int
) -> list[CalendarFeature]:
    """Forward selection by van der Waerden's test, which one wild date cannot pass.

    With e the normal scores of the residuals, and x a feature's own residuals, x'e / |x| is
    standard normal if they are unrelated. The limit on it is Bonferroni's.
    """
    import scipy.special  # which reading a table does without

    has_target = ~np.isnan(y)
    if (count := int(has_target.sum())) < _FEWEST_DATES or not offered:
        return []
    known = known[:, : max(2 * _WEEK, count // _DATES_PER_COVARIATE)]
    y, known, x = (
        _without_level(each[has_target])
        for each in (y[:, None], known, np.column_stack(list(offered.values())))
    )
    # Errors that last for days would lend a smooth feature significance (Cochrane and Orcutt).
    errors = _residuals(y, known)[:, 0]
    persistence = max(0, errors[1:] @ errors[:-1] / (errors @ errors + 1e-300))
    y, known, x = (each[1:] - persistence * each[:-1] for each in (y, known, x))

    is_smooth = np.array([each.is_continuous for each in offered])
    limit = -scipy.special.ndtri(_FALSE_ALARM / 2 / len(offered))
    left, chosen = _residuals(np.hstack([y, x]), known), list[CalendarFeature]()
    while len(chosen) < most and np.linalg.norm(left[:, 0]) > 1e-6:
        scores = scipy.special.ndtri(pd.Series(left[:, 0]).rank().to_numpy() / count)
        sizes = np.maximum(np.linalg.norm(left[:, 1:], axis=0), 1e-3)
        is_related = abs(scores @ left[:, 1:]) / sizes > limit
        is_related[is_smooth] &= _holds_by_month(scores[:, None] * left[:, 1:][:, is_smooth])
        if not is_related.any():
            break
        best = int(np.argmax(is_related * abs(left[:, 0] @ left[:, 1:]) / sizes))
        chosen.append(list(offered)[best])
        left = _residuals(left, left[:, [1 + best]])
    return chosen


def _holds_by_month(products: np.ndarray) -> np.ndarray:
    """Student's test on each column's sums by month, which one stormy month cannot pass."""
    import scipy.special

    months = np.array_split(products, max(2, round(len(products) / _LEVEL_DATES)))
    sums = np.array([each.sum(axis=0) for each in months])
    limit = -scipy.special.stdtrit(len(sums) - 1, _FALSE_ALARM / 2)
    return abs(sums.mean(axis=0)) * len(sums) ** 0.5 > limit * sums.std(axis=0, ddof=1)


def _without_level(values: np.ndarray) -> np.ndarray:
    """Each column less its moving average, on a scale where its largest change is 1."""
    values = _to_unit_range(values)
    return values - pd.DataFrame(values).rolling(_LEVEL_DATES, 1, center=True).mean().to_numpy()


def _to_unit_range(values: np.ndarray) -> np.ndarray:
    return (values - values[0]) / np.maximum(np.ptp(values, axis=0), 1e-300)


def _residuals(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    return values - known @ np.linalg.lstsq(known, values, rcond=1e-8)[0]
