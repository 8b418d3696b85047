"""The term for time, as a fitted model holds it. After the last training date T,

    mean = network(the row's inputs, as of T) + shared(t) + own(series, t).

Among the training dates the network knows the level, and speaks alone. It was told the date only so
that the other inputs would not get the credit for a trend. Its own way on from T is not used.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tercet.rows import Rows
from tercet.terms.time.cells import Readings, Reckoning
from tercet.terms.time.dynamics import GOAL
from tercet.terms.time.filtering import Layer, States, take_in

# Joint samples follow a path through these horizons, in steps. Far ahead they lie 3% apart.
_HORIZONS = np.r_[np.arange(1.0, 128), 128 * 1.03 ** np.arange(173)]
SOURCES = 4
"""Of drift: the shared path, the series' own, and the two layers' shocks."""

_JITTER = 1e-9  # keeps the correlations of a smooth path positive definite
_DIGITS = 6  # of a time in steps, so that a date is the same one however it was written


class AsOf(NamedTuple):
    """Takes the passing of time out of encoded rows. Their seasons and their calendar stay.

    Attributes:
        held, values: The columns that only count time, the date first, and their values at T.
        rates: `(encoded columns,)`: how fast each other column rose with the date, if it did little
            else. It is then moved back along that line.
    """

    held: np.ndarray
    values: np.ndarray
    rates: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        moved = inputs - np.outer(inputs[:, self.held[0]] - self.values[0], self.rates)
        moved[:, self.held] = self.values
        return moved


class Forecast(NamedTuple):
    """At the rows where the term applies, on the networks' scale.

    Attributes:
        mean, noise: `(draws, rows)`. The noise is a variance.
        variances: `(sources, draws, rows)`.
        labels, places: `(sources, rows)`: whose path each is, and how far along it the row lies.
    """

    mean: np.ndarray
    noise: np.ndarray
    variances: np.ndarray
    labels: np.ndarray
    places: np.ndarray


@dataclass(frozen=True, kw_only=True)
class TimeTerm:
    """
    Attributes:
        origin, step: T, and the usual time between dates, as rows give their time.
        last_time: The latest that it has seen.
        noise: The sd of a cell's noise in each hypothesis.
        own: If there are several series. Its first state is that of a series never seen.
        keys, since, usual_noise: For each series, the unseen one first: its key, its last training
            date in steps, and the networks' mean variance in its rows.
        stretch: A factor on every variance, for the doubt in the paces and for what checks showed.
        horizon: How many steps ahead the checks went.
        fitted_scale, fitted_series: `scale` as training left it, and how many series it had.
    """

    origin: float
    step: float
    last_time: float
    as_of: AsOf
    reckoning: Reckoning
    noise: np.ndarray
    shared: Layer
    own: Layer | None = None
    keys: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    since: np.ndarray = field(default_factory=lambda: np.zeros(1))
    usual_noise: np.ndarray
    stretch: float = 1.0
    horizon: float
    fitted_scale: float = 1.0
    fitted_series: float = 0.0

    @property
    def steps_seen(self) -> float:
        """How far past T the rows of `after` have taken it."""
        return float(self.shared.states.time[0])

    @property
    def scale(self) -> float:
        """The variance of recent errors, beside what the paces say."""
        layers = [self.shared, self.own] if self.own else [self.shared]
        return max(float(np.exp(np.log(each.states.scale).mean())) for each in layers)

    def of_draws(self, kept: np.ndarray) -> Self:
        return replace(self, reckoning=self.reckoning._replace(slots=self.reckoning.slots[kept]))

    def steps(self, time: np.ndarray) -> np.ndarray:
        return in_steps(time, self.origin, self.step)

    def numbers(self, series: np.ndarray) -> np.ndarray:
        """Each key's place among the series; 0 for one never seen."""
        return self._index.get_indexer(series) + 1

    def seen_by_networks(self, rows: Rows) -> Rows:
        if not (is_later := self.steps(rows.time) > 0).any():
            return rows
        inputs = np.where(is_later[:, None], self.as_of(rows.inputs), rows.inputs)
        return replace(rows, inputs=inputs)

    def applies(self, rows: Rows) -> np.ndarray:
        """After T, and wherever a series goes on from its own last training date."""
        return self.steps(rows.time) > self.since[self.numbers(rows.series)]

    def is_unchecked(self, rows: Rows) -> np.ndarray:
        return self.steps(rows.time) - self.steps_seen > self.horizon

    def is_new(self, rows: Rows) -> np.ndarray:
        """Whether each row comes after all that the term has seen of its series."""
        numbers, steps = self.numbers(rows.series), self.steps(rows.time)
        if self.own is None:
            return steps > self.steps_seen
        return np.where(numbers > 0, steps > self.own.states.time[numbers], np.isfinite(steps))

    def forecast(self, rows: Rows, networks_noise: np.ndarray) -> Forecast:
        steps, numbers = self.steps(rows.time), self.numbers(rows.series)
        dates, date = np.unique(steps, return_inverse=True)
        size, slots, replicate_share = self.reckoning
        count, hypothesis = len(steps), slots // self.shared.states.mean.shape[2]
        mean, variances = np.zeros((len(slots), count)), np.zeros((SOURCES, len(slots), count))
        labels, places = np.zeros((SOURCES, count), np.int64), np.zeros((SOURCES, count), int)
        labels[1], labels[2] = rows.series, _hashed(steps.round())
        labels[3] = labels[1] ^ labels[2]
        for at, layer in enumerate([self.shared, self.own] if self.own else [self.shared]):
            series = numbers * at
            if at:
                means, whole = layer.forecast(series, steps)
            else:
                means, whole = (each[date] for each in layer.forecast(0 * dates.astype(int), dates))
            ahead, scale = abs(steps - layer.states.time[series]), layer.states.scale[series]
            shock = np.minimum(scale * layer.dynamics.paces.shock**2, whole)
            # Before T, the networks hold what is shared.
            is_in = (steps > 0) | bool(at)
            mean += is_in * means.reshape(count, np.prod(means.shape[1:])).T[slots]
            variances[at::2] = is_in * np.stack([whole - shock, shock]).mT[:, hypothesis]
            places[at] = np.searchsorted((_HORIZONS[1:] + _HORIZONS[:-1]) / 2, ahead)
        of_cell = (scale * self.noise**2).T[hypothesis] * size**2 / self.usual_noise[numbers]
        noise = networks_noise * (self.stretch * of_cell + replicate_share)
        variances *= self.stretch * size**2
        return Forecast(size * mean, noise, variances, labels, places)

    @cached_property
    def roots(self) -> np.ndarray:
        """`(sources, horizons, horizons)`: the Cholesky factor of each path's correlations."""
        roots = []
        for layer in (self.shared, self.own or self.shared):
            covariance = layer.states.covariance  # the series in the middle stands for all
            usual = covariance[np.argsort(covariance[:, 0, GOAL, GOAL])[len(covariance) // 2]]
            found = layer.dynamics.correlations(usual, self.steps_seen, _HORIZONS)
            roots.append(np.linalg.cholesky(found + _JITTER * np.eye(len(found))))
        return np.stack(roots * 2)

    def after(self, readings: Readings) -> Self:
        """A copy that has seen these readings. All must be `is_new`."""
        term = replace(self, shared=self.shared.copy(), own=self.own and self.own.copy())
        term = replace(term, last_time=max(self.last_time, float(readings.time.max())))
        term = term._with_series_of(readings)
        numbered = readings._replace(
            time=self.steps(readings.time), series=term.numbers(readings.series)
        )
        cells = self.reckoning.cells(numbered, term.usual_noise, len(self.noise))
        is_late = cells.time <= self.steps_seen
        if is_late.any():  # the shared layer has passed these dates, so only their series learn
            late = cells.take(is_late)
            mean, variance = term.shared.forecast(0 * late.series, late.time)
            residual = late.residual - (late.time > 0)[:, None, None] * mean
            known = late.known + (late.time > 0) * variance.mean(axis=1)
            take_in(late._replace(residual=residual, known=known), term.noise, None, term.own)
        take_in(cells.take(~is_late), term.noise, term.shared, term.own)
        return term

    def _with_series_of(self, readings: Readings) -> Self:
        """A new series' level is as unsure as the draws are of it, and at least by the noise."""
        order = np.argsort(readings.time, kind="stable")
        order = order[self.numbers(readings.series[order]) == 0]
        keys, firsts = np.unique(readings.series[order], return_index=True)
        if self.own is None or not len(keys):
            return self
        first, (dynamics, states) = readings.take(order[firsts]), self.own
        level = float(np.mean(first.residual.var(axis=0) + first.noise)) / self.reckoning.size**2
        draws, ones = states.mean.shape[2], np.ones(len(keys))
        fresh = States.first(dynamics, self.steps(first.time), draws, level, ones)
        return replace(
            self,
            own=Layer(dynamics, states.joined(fresh)),
            keys=np.r_[self.keys, keys],
            since=np.r_[self.since, self.steps(first.time).clip(max=0) - 1],
            usual_noise=np.r_[self.usual_noise, self.usual_noise[0] * ones],
        )

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.keys[1:])


def in_steps(time: np.ndarray, origin: float, step: float) -> np.ndarray:
    return np.round((time - origin) / step, _DIGITS)


def _hashed(steps: np.ndarray) -> np.ndarray:
    """Short enough to stay exact in a float."""
    return (pd.util.hash_array(steps + 0.0) >> 12).astype(np.int64)
