"""Fill a batch, one experiment at a time, each the best given those before it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from tercet.decisions.experiments.forecast import Forecast, Forecaster
from tercet.decisions.experiments.gains import Gain
from tercet.decisions.experiments.ranges import Ranges
from tercet.ensemble.fingerprints import row_hashes
from tercet.ensemble.protocol import Outline
from tercet.errors import TercetError
from tercet.files.names import quote
from tercet.tabular.model.reading import read_rows

# The draws of so many candidates are held at once. Of more, the most promising are kept, and as
# many that are evenly spread.
_MOST_HELD = 4096
_LEAST_CHANCE = 1e-3  # of meeting the requirements; with less, a suggestion would only mislead
# Within ranges, the best few points are moved at random, by less each time.
_REACHES, _CLIMBERS, _MOVES = (0.25, 0.1, 0.04, 0.015, 0.005, 0.002), 4, 96


class Chosen(NamedTuple):
    """The chosen rows, their places in a table of candidates, and the figures that chose them."""

    rows: pd.DataFrame
    places: list[int]
    figures: pd.DataFrame


def choose_batch(
    forecaster: Forecaster,
    make_gain: Callable[[Forecast], Gain],
    candidates: pd.DataFrame | Ranges,
    n: int,
    pending: pd.DataFrame | None,
) -> Chosen:
    outline = forecaster.outline
    table = candidates.rows(candidates.points) if isinstance(candidates, Ranges) else candidates
    taken = [] if pending is None else list(_keys(outline, pending))
    is_open = ~np.isin(_keys(outline, table), taken) if taken else np.ones(len(table), bool)
    _require_enough(is_open, n)
    places = spread = np.arange(0, len(table), -(-len(table) // _MOST_HELD))
    gain = make_gain(pool := forecaster(table.iloc[spread]))
    if pending is not None:
        under_way = forecaster(pending)
        for place in range(len(pending)):
            gain.choose(under_way.take([place]))
    if len(spread) < len(table):
        places = np.union1d(spread, _most_promising(forecaster, gain, table))
        pool = forecaster(table.iloc[places])

    rows: list[pd.DataFrame] = []
    chosen, figures = [], []
    for _ in range(n):
        gains = np.where(is_open[places], gain.gains(pool), -np.inf)
        best = int(gains.argmax())
        row, forecast = table.iloc[[places[best]]], pool.take([best])
        if isinstance(candidates, Ranges) and not candidates.is_listed:
            row = _climb(forecaster, gain, candidates, candidates.points[places], gains, taken)
            forecast, taken = forecaster(row), [*taken, *_keys(outline, row)]
        if not rows:
            _require_a_chance(forecaster, [pool, forecast], table.iloc[spread])
        is_open[places[best]] = False
        rows.append(row)
        chosen.append(int(places[best]))
        figures.append(gain.choose(forecast) | {"requirement_probability": forecast.chance.mean()})
    return Chosen(pd.concat(rows), chosen, pd.DataFrame(figures))


def _keys(outline: Outline, table: pd.DataFrame) -> np.ndarray:
    """Equal for rows that the model cannot tell apart."""
    if outline.encoder is None:
        return row_hashes(table[outline.inputs].to_numpy(float), np.empty((len(table), 0)))
    rows = read_rows(table, outline.encoder, outline.groups)
    return row_hashes(rows.inputs, np.c_[rows.group_key.clip(0), rows.unknown_key])


def _require_enough(is_open: np.ndarray, n: int) -> None:
    if is_open.sum() < n:
        others = "" if is_open.all() else " besides those that are pending"
        raise TercetError(
            f"too few candidates: {n:,} are wanted, and there are {is_open.sum():,}{others}"
        )


def _most_promising(forecaster: Forecaster, gain: Gain, table: pd.DataFrame) -> np.ndarray:
    blocks = (table.iloc[start : start + _MOST_HELD] for start in range(0, len(table), _MOST_HELD))
    gains = np.concatenate([gain.gains(forecaster(block)) for block in blocks])
    return np.argsort(-gains)[:_MOST_HELD]


def _climb(
    forecaster: Forecaster,
    gain: Gain,
    ranges: Ranges,
    points: np.ndarray,
    gains: np.ndarray,
    taken: list[int],
) -> pd.DataFrame:
    """The best row near the best of `points` that is not `taken`."""
    for reach in _REACHES:
        best = np.argsort(-gains)[:_CLIMBERS]
        moved = ranges.near(points[best], reach, _MOVES)
        found = gain.gains(forecaster(ranges.rows(moved)))
        points, gains = np.r_[points[best], moved], np.r_[gains[best], found]
        gains[np.isin(_keys(forecaster.outline, ranges.rows(points)), taken)] = -np.inf
    return ranges.rows(points[[gains.argmax()]])


def _require_a_chance(forecaster: Forecaster, seen: list[Forecast], table: pd.DataFrame) -> None:
    if max(each.chance.mean(axis=0).max() for each in seen) >= _LEAST_CHANCE:
        return
    model, limits = forecaster.model, forecaster.limits
    means = Forecaster(model, list(limits), {})(table).means.mean(axis=1)
    expected = "; ".join(
        f"{quote(forecaster.outline.targets[index])} must be {_in_words(low, high)}, and is "
        f"predicted from {own.min():.4g} to {own.max():.4g}"
        for (index, (low, high)), own in zip(limits.items(), means, strict=True)
    )
    raise TercetError(
        f"the requirements look impossible: no candidate meets them with a chance of even "
        f"{_LEAST_CHANCE:.1%} ({expected}). Loosen them, or widen the candidates"
    )


def _in_words(low: float, high: float) -> str:
    ends = [("at least", low), ("at most", high)]
    return " and ".join(f"{words} {end:g}" for words, end in ends if np.isfinite(end)) or "anything"
