"""Fill a batch, one experiment at a time, each the best given those before it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from tercet.decisions.experiments.campaign import Campaign
from tercet.decisions.experiments.coordinates import Coordinates
from tercet.decisions.experiments.design import fill_space
from tercet.decisions.experiments.forecast import Forecast, Forecaster
from tercet.decisions.experiments.gains import LEAST_NOISE_TO_REPEAT, TINY, Gain
from tercet.decisions.experiments.ranges import Ranges
from tercet.ensemble.fingerprints import row_hashes
from tercet.ensemble.protocol import Outline
from tercet.errors import TercetError
from tercet.files.names import quote
from tercet.tabular.model.reading import read_rows

# The draws of so many candidates are held at once. Of more, the most promising are kept, and as
# many that are taken at random.
MOST_HELD = 4096
_LEAST_CHANCE = 1e-3  # of meeting the requirements; with less, a suggestion would only mislead
# Within ranges, the best few points are moved at random, by less each time.
_REACHES, _CLIMBERS, _MOVES = (0.25, 0.1, 0.04, 0.015, 0.005, 0.002), 4, 96
# A failure teaches the model of the results nothing, so its hopes for a failing region never fade,
# while the gains elsewhere shrink by orders of magnitude. So below this chance of success, a gain's
# weight falls as a high power of that chance.
_SAFE_CHANCE, _POWER_OF_RISK = 0.85, 10


class Chosen(NamedTuple):
    """The chosen rows, their places in a table of candidates, and the figures that chose them."""

    rows: pd.DataFrame
    places: list[int]
    figures: pd.DataFrame


def held_places(count: int) -> np.ndarray:
    """Up to `MOST_HELD` of `count` places, at random: every kth row of a grid misses levels."""
    return np.sort(np.random.default_rng(0).permutation(count)[:MOST_HELD])


def design_batch(campaign: Campaign, n: int) -> Chosen:
    """With no model: away from each other, from earlier trials, and from likely failures."""
    table, earlier = campaign.table, [campaign.trials.settings, *campaign.under_way]
    coordinates = Coordinates(campaign.settings, table, *earlier)
    points, tried = coordinates(table), np.vstack(list(map(coordinates, earlier)))
    both = np.vstack([points, tried])
    keys = row_hashes(both, both[:, :0], np.float64)
    is_open = ~np.isin(keys[: len(points)], keys[len(points) :])
    if campaign.ranges is not None:  # rounding makes some of their points equal
        is_open &= ~pd.Index(keys[: len(points)]).duplicated()
    _require_enough(is_open, n)
    places = np.flatnonzero(is_open)[held_places(is_open.sum())]
    success = campaign.successes(table.iloc[places]) if campaign.successes else np.ones(len(places))
    picked = fill_space(coordinates, points[places], tried, n, _safety(success) + TINY)
    figures = pd.DataFrame({"failure_probability": 1 - success[picked]})
    return Chosen(table.iloc[places[picked]], campaign.places[places[picked]].tolist(), figures)


def choose_batch(campaign: Campaign, make_gain: Callable[[Forecast], Gain], n: int) -> Chosen:
    table, ranges, forecaster = campaign.table, campaign.ranges, campaign.forecaster
    assert forecaster is not None
    is_searched = ranges is not None and not ranges.is_listed
    # Each goal costs a prediction, so a search for several tries half as many rows.
    divisor = 2 if is_searched and len(campaign.aims) > 1 else 1
    if len(table) > divisor * n * _MOVES:
        table = table[: len(table) // divisor]
    places = spread = held_places(len(table))
    gain = make_gain(pool := forecaster(table.iloc[spread]))
    for under_way in map(forecaster, campaign.under_way):
        for place in range(len(under_way.success)):
            gain.choose(under_way.take([place]))
    judge = _Judge(campaign, forecaster, gain)
    keys = judge.keys(table)
    _require_enough(is_open := judge.is_open(keys), n)
    if len(spread) < len(table):
        places = np.union1d(spread, _most_promising(judge, table))
        pool = forecaster(table.iloc[places])

    rows: list[pd.DataFrame] = []
    chosen, figures = [], []
    for _ in range(n):
        scores = np.where(is_open[places], judge.scores(pool, keys[places]), -np.inf)
        best = int(scores.argmax())
        row, forecast = table.iloc[[places[best]]], pool.take([best])
        if ranges is not None and is_searched:
            row = _climb(judge, ranges, ranges.points[places], scores, _MOVES // divisor)
            forecast = forecaster(row)
            judge.close(row)
        else:  # a table may list a row twice, for those who want it twice
            is_open[places[best]] = False
        if not rows:
            require_a_chance(forecaster, [pool, forecast], table.iloc[spread])
        rows.append(row)
        chosen.append(int(campaign.places[places[best]]))
        chances = {
            "requirement_probability": forecast.chance.mean(),
            "failure_probability": 1 - forecast.success.item(),
        }
        figures.append(gain.choose(forecast) | chances)
    return Chosen(pd.concat(rows), chosen, pd.DataFrame(figures))


class _Judge:
    """A candidate's gain, weighed by what the campaign's sheet says of it."""

    def __init__(self, campaign: Campaign, forecaster: Forecaster, gain: Gain) -> None:
        self.forecaster, self._gain, trials = forecaster, gain, campaign.trials
        self._closed = self._repeats = np.empty(0, np.uint64)
        for table in (*campaign.under_way, trials.settings[trials.has_failed]):
            self.close(table)
        if len(done := trials.settings[trials.is_done]):
            found = forecaster(done)
            spread = found.means.mean(axis=1).std(axis=1, keepdims=True)
            is_noisy = (np.sqrt(found.least_noise) > LEAST_NOISE_TO_REPEAT * spread).any(axis=0)
            self.close(done[~is_noisy])
            self._repeats = self.keys(done)

    def keys(self, table: pd.DataFrame) -> np.ndarray:
        return _keys(self.forecaster.outline, table)

    def close(self, table: pd.DataFrame) -> None:
        if len(table):
            self._closed = np.r_[self._closed, self.keys(table)]

    def is_open(self, keys: np.ndarray) -> np.ndarray:
        return ~np.isin(keys, self._closed)

    def scores(self, forecast: Forecast, keys: np.ndarray) -> np.ndarray:
        """A repeat counts for as much as it would shrink the doubt (Huang et al., 2006)."""
        scores = (self._gain.gains(forecast) + TINY) * _safety(forecast.success)
        if (is_repeat := np.isin(keys, self._repeats)).any():
            means, noise, *_ = forecast.take(is_repeat)
            scores[is_repeat] *= 1 - np.sqrt(noise / (noise + means.var(axis=1) + TINY)).min(axis=0)
        return np.where(self.is_open(keys), scores, -np.inf)

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        return self.scores(self.forecaster(table), self.keys(table))


def _safety(success: np.ndarray) -> np.ndarray:
    return success * np.minimum(success / _SAFE_CHANCE, 1) ** _POWER_OF_RISK


def _keys(outline: Outline, table: pd.DataFrame) -> np.ndarray:
    """Equal for rows that the model cannot tell apart."""
    if outline.encoder is None:
        return row_hashes(table[outline.inputs].to_numpy(float), np.empty((len(table), 0)))
    rows = read_rows(table, outline.encoder, outline.groups)
    return row_hashes(rows.inputs, np.c_[rows.group_key.clip(0), rows.unknown_key])


def _require_enough(is_open: np.ndarray, n: int) -> None:
    if is_open.sum() < n:
        others = "" if is_open.all() else " besides those that are pending or have been run"
        raise TercetError(
            f"too few candidates: {n:,} are wanted, and there are {is_open.sum():,}{others}"
        )


def _most_promising(judge: _Judge, table: pd.DataFrame) -> np.ndarray:
    blocks = (table.iloc[start : start + MOST_HELD] for start in range(0, len(table), MOST_HELD))
    return np.argsort(-np.concatenate(list(map(judge, blocks))))[:MOST_HELD]


def _climb(
    judge: _Judge, ranges: Ranges, points: np.ndarray, scores: np.ndarray, moves: int
) -> pd.DataFrame:
    """The best row near the best of `points`."""
    for reach in _REACHES:
        best = np.argsort(-scores)[:_CLIMBERS]
        points, scores = points[best], scores[best]
        if len(moved := ranges.near(points, reach, moves)):
            points, scores = np.r_[points, moved], np.r_[scores, judge(ranges.rows(moved))]
    return ranges.rows(points[[scores.argmax()]])


def require_a_chance(forecaster: Forecaster, seen: list[Forecast], table: pd.DataFrame) -> None:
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
