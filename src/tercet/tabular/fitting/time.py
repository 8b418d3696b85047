"""Fit the term for time to what an ensemble, as of the last date, leaves of each row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tercet.files.dates import from_days
from tercet.rows import Rows
from tercet.tabular.detecting.layout import Layout
from tercet.tabular.detecting.time import last_date, numeric_season
from tercet.tabular.encoding.columns import Date, Number
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.model.ensemble import Ensemble
from tercet.tabular.model.readings import readings
from tercet.terms.time.cells import Readings, Reckoning, as_cells
from tercet.terms.time.dynamics import CLIMB, FIRST_WAVE, GOAL
from tercet.terms.time.filtering import Cells, Layer, States, take_in
from tercet.terms.time.learning import HYPOTHESES, Hypotheses, find_hypotheses, first_layers
from tercet.terms.time.term import AsOf, TimeTerm, in_steps

_FEWEST_DATES = 3
# The filter takes so many dates and rows at most, and the search for its paces so many dates and
# cells. Of those dates, this share is the latest ones, and the others are spread over the past.
_MOST_DATES, _MOST_ROWS, _FEWEST_KEPT_DATES = 2000, 50_000, 40
_MOST_SEARCHED_DATES, _MOST_SEARCHED_CELLS, _LATEST_SHARE = 500, 1000, 0.75
_FEWEST_SEARCHED_SERIES = 4
# The level rests on the latest steps. Before them, a few rows of each series and date will do.
_LATEST_STEPS, _FEWEST_OF_A_CELL = 60, 10
# The networks give a season its shape, and these harmonics only let it change.
_HARMONICS, _OWN_HARMONICS, _HARMONICS_OF_A_LONG_SEASON, _LONG_SEASON = 6, 3, 3, 60
_UNKNOWN_SEASON = 1.5  # usual changes; a wider prior than this changes little
_MOST_OWN_VALUES = 4e6  # in the series' own states; with more, they have no seasons of their own
_ENDED_SHARE = 0.1  # of the span: a series that stopped so long before the last date has ended
_MOVES_WITH_TIME = 0.95  # the correlation from which a column does little else
_FEWEST_CHANGES, _CHANGES_FOR_A_SCALE = 8, 4
_MEAN_CHANGE = 2 / np.sqrt(np.pi)  # the mean of |a - b| for standard normal a and b
_LEAST_LEFT = 0.1  # of the changes' variance, however much the known errors account for
_LEAST_SCALE, _LEAST_SIZE = 0.01, 1e-7  # of a series' changes: beside the others', and at all
_ROWS_OF_REPLICATES, _REPLICATE_SHARES = 1.5, (0.01, 1.5)  # in a cell; limits on the noise's share
# p in 1 + 2 p / dates, the cost of having learnt them (Akaike's prediction error).
_LEARNT_PACES = 6
_UNCHECKED_SHARE = 1 / 4  # of the span: the horizon of a table that is too short to check


class Pacing(NamedTuple):
    """What is learnt of how a target wanders, which other ensembles of that target can use."""

    hypotheses: Hypotheses
    size: float
    has_replicates: bool


class _History(NamedTuple):
    """The layers as the training rows leave them, each series' usual noise, and the dates seen."""

    pacing: Pacing
    reckoning: Reckoning
    shared: Layer
    own: Layer | None
    usual_noise: np.ndarray
    steps: np.ndarray


def with_time(
    ensemble: Ensemble, plan: TargetPlan, rows: Rows, pacing: Pacing | None = None
) -> tuple[Ensemble, Pacing | None]:
    """`rows` are those that the ensemble learnt from. With too few dates, it stays as it is."""
    layout, generator = plan.layout, plan.generator
    assert layout.chronology is not None
    rows = rows.take(rows.time <= last_date(rows.time))
    if len(dates := np.unique(rows.time)) < _FEWEST_DATES:
        return ensemble, pacing
    as_of, step, origin = _as_of(layout, rows), layout.chronology.step, float(dates[-1])
    rows = some_rows(rows, in_steps(rows.time, origin, step), _MOST_DATES, _MOST_ROWS, generator)
    found = readings(ensemble, rows, replace(rows, inputs=as_of(rows.inputs)), plan.settings.n_jobs)
    keys, series = np.unique(found.series, return_inverse=True)
    found = found._replace(time=in_steps(found.time, origin, step), series=series)
    if len(np.unique(found.time.round())) < _FEWEST_DATES:
        return ensemble, pacing
    history = _filtered(found, layout, pacing, generator)
    term = TimeTerm(
        origin=origin,
        last_time=origin,
        step=step,
        as_of=as_of,
        reckoning=history.reckoning,
        noise=history.pacing.hypotheses.noise,
        shared=history.shared,
        usual_noise=np.exp(np.log(history.usual_noise).mean(keepdims=True)),
        stretch=1 + 2 * _LEARNT_PACES / len(history.steps),
        horizon=_UNCHECKED_SHARE * np.ptp(dates) / step,
    )
    if history.own is not None:
        term, ended = _with_series(term, history.own, keys, history.usual_noise, history.steps[0])
        if len(early := rows.take(np.isin(rows.series, ended))):
            term = term.after(readings(ensemble, early, early))
        term = replace(term, since=(term.own or history.own).states.time.copy())
    term = replace(term, fitted_scale=term.scale, fitted_series=len(term.keys) - 1)
    return replace(ensemble, time=term), history.pacing


def _filtered(
    found: Readings, layout: Layout, pacing: Pacing | None, generator: np.random.Generator
) -> _History:
    """From readings whose times are steps, and whose series are numbered from 0."""
    usual_noise = np.bincount(found.series, found.noise) / np.bincount(found.series)
    averaged = as_cells(found._replace(residual=found.residual.mean(axis=0)[None]))
    size, scales = _changes(averaged)
    has_replicates = len(found.series) >= _ROWS_OF_REPLICATES * len(averaged.time)
    if pacing is not None:
        _, size, has_replicates = pacing
    draws = len(found.residual)
    reckoning = Reckoning(
        size=size,
        slots=generator.permutation(HYPOTHESES * -(-draws // HYPOTHESES))[:draws],
        replicate_share=_replicate_share(found) if has_replicates else 0.0,
    )
    cells = reckoning.cells(found, usual_noise, HYPOTHESES)
    if pacing is None:
        searched, kept = _searched(cells, generator)
        seasons = _seasons(layout, cells, len(usual_noise) * draws)
        doubt = _doubt_in_the_season(found, size)
        hypotheses = find_hypotheses(searched, scales[kept], seasons, doubt, has_replicates)
        pacing = Pacing(hypotheses, size, has_replicates)
    shared, own = first_layers(pacing.hypotheses, cells, scales)
    take_in(cells, pacing.hypotheses.noise, shared, own)
    return _History(pacing, reckoning, shared, own, usual_noise, np.unique(cells.time))


def some_rows(
    rows: Rows, steps: np.ndarray, most_dates: int, most_rows: int, generator: np.random.Generator
) -> Rows:
    """The latest of each cell's rows, and then those of only some dates, as far as need be."""
    latest_first = np.argsort(-steps, kind="stable")
    dates, series = steps[latest_first].round(), rows.series[latest_first]
    by_cell = pd.Series(dates).groupby([dates, series])
    most = max(_FEWEST_OF_A_CELL, most_rows / by_cell.ngroups)
    is_old = dates < dates[0] - _LATEST_STEPS
    is_kept = by_cell.cumcount().to_numpy() < np.where(is_old, _FEWEST_OF_A_CELL, most)
    kept = latest_first[is_kept][_some_dates(dates[is_kept], most_dates, most_rows, generator)]
    return rows.take(np.sort(kept))


def _some_dates(
    times: np.ndarray, most_dates: int, most_rows: int, generator: np.random.Generator
) -> np.ndarray:
    """Which rows lie at the latest dates, or at some of the earlier ones."""
    dates = np.unique(times)
    count = min(most_dates, max(_FEWEST_KEPT_DATES, most_rows * len(dates) // len(times)))
    if count >= len(dates):
        return np.ones(len(times), bool)
    latest = round(_LATEST_SHARE * count)
    earlier = generator.choice(dates[:-latest], count - latest, replace=False)
    return (times >= dates[-latest]) | np.isin(times, earlier)


def _searched(cells: Cells, generator: np.random.Generator) -> tuple[Cells, np.ndarray]:
    """A sample of the dates and the series, with one residual each; and those series' numbers."""
    most = _FEWEST_SEARCHED_SERIES * _MOST_SEARCHED_CELLS
    cells = cells.take(_some_dates(cells.time, _MOST_SEARCHED_DATES, most, generator))
    order = generator.permutation(np.unique(cells.series))
    count = np.searchsorted(np.bincount(cells.series)[order].cumsum(), _MOST_SEARCHED_CELLS)
    cells = cells.take(np.isin(cells.series, order[: max(count, _FEWEST_SEARCHED_SERIES)]))
    kept, series = np.unique(cells.series, return_inverse=True)
    return cells._replace(series=series, residual=cells.residual.mean((1, 2), keepdims=True)), kept


def _with_series(
    term: TimeTerm, own: Layer, keys: np.ndarray, usual_noise: np.ndarray, first: float
) -> tuple[TimeTerm, np.ndarray]:
    """The term with the series that go on, and one never seen; and the keys of those that ended.

    What the series' levels have in common moves to the shared one, so that a new series may start
    from zero. One that ended early, as a young engine does, will go on at dates where the networks
    know what is shared. So it must start afresh, from what they leave of its rows as those were.
    """
    dynamics, states = own
    goes_on = states.time >= _ENDED_SHARE * first
    going = states.take(np.flatnonzero(goes_on))
    common = np.mean(going.mean[..., GOAL] - going.mean[..., CLIMB], axis=0)
    going.mean[..., GOAL] -= common
    term.shared.states.mean[..., GOAL] += common
    unseen = States.first(dynamics, np.zeros(1), states.mean.shape[2], 0.0, np.ones(1))
    return replace(
        term,
        own=Layer(dynamics, unseen.joined(going)),
        keys=np.r_[0, keys[goes_on]],
        since=np.r_[0, going.time],
        usual_noise=np.r_[term.usual_noise, usual_noise[goes_on]],
    ), keys[~goes_on]


def _changes(cells: Cells) -> tuple[float, np.ndarray]:
    """The usual change from one date to the next, as the sd of a noise that would make it.

    Also each series' own, squared and as a multiple of that. With few dates it stays near 1.
    """
    residual = pd.Series(cells.residual.ravel())
    changes = residual.groupby(cells.series).diff()
    if changes.count() < _FEWEST_CHANGES:  # most series have one date
        changes = residual.diff()
    by_series = (changes.abs() / _MEAN_CHANGE).groupby(cells.series)
    least = _LEAST_SCALE * changes.abs().mean() + _LEAST_SIZE  # a series may never change
    logs, counts = np.log(by_series.mean().fillna(0).to_numpy() + least), by_series.count()
    usual = np.average(logs, weights=counts)
    scales = np.exp(2 * (logs - usual) * (counts / (counts + _CHANGES_FOR_A_SCALE)).to_numpy())
    variance = np.exp(2 * usual)
    return float(np.sqrt(max(variance - np.median(cells.known), _LEAST_LEFT * variance))), scales


def _replicate_share(found: Readings) -> float:
    """The share of the networks' noise that is left between the rows of one series and date."""
    residual = pd.Series(found.residual.mean(axis=0))
    by_cell = residual.groupby([found.time.round(), found.series])
    count = by_cell.transform("size").to_numpy()
    squares = (residual - by_cell.transform("mean")).to_numpy() ** 2
    weight = (count > 1) * found.noise / (found.noise + found.known) ** 2
    excess = squares * count / np.maximum(count - 1, 1) - found.known
    share = weight @ excess / (weight @ found.noise) if weight.any() else 1.0
    return float(np.clip(share, *_REPLICATE_SHARES))


def _seasons(layout: Layout, cells: Cells, own_states: int) -> list[np.ndarray]:
    """For each layer, its harmonics: a season's length in steps, and an order."""
    chronology = layout.chronology
    assert chronology is not None
    column, harmonics = layout.encoder.columns[chronology.column], []
    if isinstance(column, Date):
        lengths = [length / chronology.step for length in column.seasons.values()]
    else:
        lengths = numeric_season(cells.time, cells.series, cells.residual.mean(axis=(1, 2)))
    for length in lengths:
        most = _HARMONICS if length < _LONG_SEASON else _HARMONICS_OF_A_LONG_SEASON
        harmonics += [(length, k) for k in range(1, 1 + min(most, round(length) // 2))]
    shared = np.reshape(harmonics, (-1, 2)).astype(float)
    own = shared[shared[:, 1] <= _OWN_HARMONICS]
    is_too_much = own_states * (FIRST_WAVE + 2 * len(own)) > _MOST_OWN_VALUES
    return [shared, own[:0] if is_too_much else own] if chronology.series else [shared]


def _doubt_in_the_season(found: Readings, size: float) -> float:
    """As much as the networks' mean moves between dates, in usual changes.

    They fitted the season to these very rows, so what they leave shows no error in it, even where
    they took one warm month for every year's. The filter therefore learns it afresh, as restricted
    maximum likelihood would.
    """
    centre = pd.Series(found.centre)
    moves = (centre - centre.groupby(found.series).transform("mean")).groupby(found.time.round())
    return min(float(moves.mean().std()) / size, _UNKNOWN_SEASON)


def _as_of(layout: Layout, rows: Rows) -> AsOf:
    assert layout.chronology is not None
    encoder, values = layout.encoder, rows.inputs[:: -(-len(rows) // _MOST_ROWS)]
    firsts = np.searchsorted(encoder.source, np.arange(len(encoder.columns)))
    time, last = int(firsts[layout.chronology.column]), rows.inputs[rows.time.argmax()]
    is_date = isinstance(encoder.columns[layout.chronology.column], Date)
    years = from_days(rows.time[:: -(-len(rows) // _MOST_ROWS)]).year if is_date else None
    held, rates = [time], np.zeros(values.shape[1])
    for column, at in zip(encoder.columns, firsts.tolist(), strict=True):
        is_measured = isinstance(column, Number | Date) and column.averages
        if not is_measured or at == time or at in layout.roles or not np.ptp(values[:, at]):
            continue
        if years is not None and (values[:, at] == years).all():
            held.append(at)
        elif abs(np.corrcoef(values[:, time], values[:, at])[0, 1]) > _MOVES_WITH_TIME:
            rates[at] = np.polyfit(values[:, time] - last[time], values[:, at], 1)[0]
    return AsOf(np.array(held), last[held], rates)
