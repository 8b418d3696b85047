"""Find the column that orders a table's rows, the step between its dates, and its series."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.dates import from_days
from tercet.files.names import quote
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.columns import Category, Number
from tercet.tabular.model.chronology import Chronology, slot_of_week

_FEWEST_FOUND_DATES, _FEWEST_EVEN_DATES = 20, 8
_MONTH, _WEEK, _SECOND = 365.2425 / 12, 7.0, 1 / 86_400  # days
_EVEN = 0.12  # of a step: by so much even dates may miss a whole number of steps, as months do
_MOSTLY = 0.9
_MOST_UNEVEN_STEPS = 500
_USUAL_SEASONS, _TESTED_HARMONICS = (4, 5, 7, 12, 13, 24, 52), 6  # in periods
_WEEKS_TO_SHOW_CLOSING = 3
_MOST_SERIES_COLUMNS, _DATES_IN_A_SERIES = 3, 4


def time_column(encoder: TableEncoder, values: np.ndarray, time: Any = "auto") -> int | None:
    """Its place among the encoder's columns.

    Unasked, it is the date that takes many values, or several even ones as a yearly panel does, and
    is usually latest: a birthday is not. The very latest date may be a slip, or stand for "never",
    as 9999-12-31 does.
    """
    if time is None:
        return None
    firsts = np.searchsorted(encoder.source, np.arange(len(encoder.columns)))

    def has_many(at: int) -> bool:
        dates = np.unique(values[:, firsts[at]])
        return len(dates) >= (_FEWEST_EVEN_DATES if are_even(dates) else _FEWEST_FOUND_DATES)

    if isinstance(time, str) and time == "auto":
        dates = [at for at, column in enumerate(encoder.columns) if column.kind == "date"]
        many = [at for at in dates if has_many(at)]
        return max(many, key=lambda at: np.median(values[:, firsts[at]]), default=None)
    name = time if isinstance(time, str) else encoder.input_names[time]
    found = [at for at, column in enumerate(encoder.columns) if column.name == name]
    kind = encoder.columns[found[0]].kind if found else "empty, or an identifier"
    if kind not in ("date", "number"):
        raise TercetError(f"the time needs dates or numbers, and {quote(name)} is read as {kind}")
    return found[0]


def with_step(chronology: Chronology, times: np.ndarray, is_date: bool) -> Chronology:
    """`chronology` with the length of one period.

    For evenly spaced dates it is their commonest gap, whatever is missing. For others it is their
    mean gap, or a longer one if they are very many, as the times of single sales are.
    """
    dates = np.unique(times[~np.isnan(times)])
    gaps = np.diff(dates)
    if not are_even(dates):
        usual = gaps[gaps <= np.quantile(gaps, 0.99, method="higher")]
        step = usual.sum() / min(len(usual), _MOST_UNEVEN_STEPS)
        return replace(chronology, step=float(step))
    step = _commonest(gaps)
    if not is_date:
        return replace(chronology, step=step)
    months, stamps = round(step / _MONTH), from_days(dates)
    if months and (stamps.day.nunique() == 1 or stamps.is_month_end.all()):
        return replace(chronology, step=months * _MONTH, months=months)
    step = max(1, round(step / _SECOND)) * _SECOND
    slots, weeks = _WEEK / step, np.ptp(dates) / _WEEK
    if slots < 2 or abs(slots - round(slots)) > 1e-6 or weeks < _WEEKS_TO_SHOW_CLOSING:
        return replace(chronology, step=step)
    seen = np.unique(slot_of_week(dates, step)).tolist()
    is_closed = len(seen) < round(slots) and len(dates) >= len(seen) * weeks / 2
    return replace(chronology, step=step, open_slots=tuple(seen) if is_closed else ())


def last_date(times: np.ndarray) -> float:
    """The latest, but for a few that lie further past the others than those others span.

    Such a date is a slip, or stands for "never". All the true future would lie before it.
    """
    if len(dates := np.unique(times[~np.isnan(times)])) < 2:
        return -np.inf
    is_far = np.diff(dates) > dates[:-1] - dates[0]
    is_far[: max(2, int(len(dates) * _MOSTLY) - 1)] = False  # the first two gaps set the scale
    return float(dates[is_far.argmax() if is_far.any() else -1])


def are_even(dates: np.ndarray) -> bool:
    """Whether most of these distinct dates are one step apart, as a series' are."""
    if not len(gaps := np.diff(dates)):
        return False
    return bool(np.mean(abs(gaps / _commonest(gaps) - 1) < _EVEN) > 2 / 3)


def series_columns(
    encoder: TableEncoder, values: np.ndarray, times: np.ndarray, group: np.ndarray, told: set[int]
) -> list[int]:
    """The columns whose labels, with the date and the group, give nearly every row its own cell.

    They are added one by one, each the one that parts most rows. If they do not part nearly all,
    or if a series would have few dates, then they name kinds of row and not series.

    Args:
        told: Encoded columns of which the user knows something else.
    """
    date, enough = pd.factorize(times)[0], _MOSTLY * len(times)

    def cells(series: np.ndarray) -> int:
        return len(pd.unique(_paired(date, series)))

    series = pd.factorize(group)[0]
    if cells(series) >= enough:
        return []
    labels, chosen = {}, list[int]()
    for at, column in enumerate(encoder.columns):
        block = values[:, places := np.flatnonzero(encoder.source == at)]
        is_whole = type(column) is Number and len(places) == 1 and not (block % 1).any()
        if len(places) and places[0] not in told and (type(column) is Category or is_whole):
            labels[at] = pd.factorize(block @ np.sqrt(np.arange(2, len(places) + 2) + np.pi))[0]
    while cells(series) < enough and len(chosen) < _MOST_SERIES_COLUMNS:
        finer = {at: _paired(series, each) for at, each in labels.items()}
        finer = {at: s for at, s in finer.items() if (s.max() + 1) * _DATES_IN_A_SERIES <= cells(s)}
        if not finer:
            break
        best = max(finer, key=lambda at: _rank(cells(finer[at]), finer[at], encoder.columns[at]))
        chosen.append(best)
        series = finer[best]
        del labels[best]
    return sorted(chosen) if cells(series) >= enough else []


def _rank(cells: int, series: np.ndarray, column: object) -> tuple[int, int, bool]:
    """Between columns that part as many rows, the one with fewer labels; and then a text."""
    return cells, -int(series.max()), isinstance(column, Category)


def _paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.factorize(first.astype(np.int64) * (second.max() + 2) + second)[0]


def _commonest(gaps: np.ndarray) -> float:
    middle = np.quantile(gaps, 0.5, method="lower")
    return float(gaps[abs(gaps / middle - 1) < _EVEN].mean())


def numeric_season(steps: np.ndarray, series: np.ndarray, values: np.ndarray) -> list[float]:
    """The length of the season that numbered periods show, if they show one of the usual ones.

    The changes from one period to the next are fitted by each season's first harmonics. The best
    season counts if it lowers the Bayesian information criterion.
    """
    by_series = pd.DataFrame({"step": steps, "value": values}).groupby(series).diff()
    is_next = (by_series["step"].round(1) == 1).to_numpy()
    steps, changes = steps[is_next], by_series["value"].to_numpy()[is_next]
    criteria = {}
    for length in [1, *(each for each in _USUAL_SEASONS if 2 * each <= len(np.unique(steps)))]:
        angles = 2 * np.pi * np.outer(steps, np.arange(min(_TESTED_HARMONICS, length // 2) + 1))
        waves = np.hstack([np.cos(angles / length), np.sin(angles / length)])
        slopes, _, rank, _ = np.linalg.lstsq(waves, changes, rcond=1e-6)
        squares = np.sum((changes - waves @ slopes) ** 2) + 1e-30
        criteria[length] = len(steps) * np.log(squares) + rank * np.log(max(len(steps), 1))
    best = min(criteria, key=lambda length: criteria[length])
    return [] if best == 1 else [float(best)]
