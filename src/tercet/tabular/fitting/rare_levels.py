"""The doubt that a rare level keeps, such as ten tests among a hundred runs of a simulator.

The other rows set the members' noise and smoothness, so they may thread a level's few rows exactly,
and be sure of a shape that is only luck. A line through those rows' departures from the usual level
gives a second opinion, whose error is known by leaving out each row. The members should expect to
err by as much, and by however far they are from that line at rows like those.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import special, stats

from tercet.rows import Rows
from tercet.tabular.encoding import TableEncoder

MomentsOf = Callable[[Rows], tuple[np.ndarray, np.ndarray]]
"""From rows to their predictive means and variances, on the networks' scale."""

_FEWEST_ROWS, _MOST_ROWS, _LARGEST_SHARE = 4, 25, 1 / 4
_MOST_IN_A_COLUMN = 8  # more are a population, from which the members learn how far levels stray
_MOST_LEVELS = 32  # bounds the time
_PENALTIES = np.geomspace(1, 10**4, 5)  # of the line's slopes, on standardised inputs
_PAIRINGS = (-3, -2, -1, 1, 2, 3)  # a row is added to so many after it, and less those before
_FALSE_ALARM = 0.01  # how often a level that the members describe well gets more doubt


def rare_level_sds(
    rows: Rows, encoder: TableEncoder, view: Callable, moments_of: MomentsOf
) -> tuple[np.ndarray, np.ndarray]:
    """For each encoded column, its rare value, and the sd that rows with that value lack.

    `rows.y` is on the networks' scale, and NaN where it is only a limit.
    """
    values, sds = np.zeros((2, rows.inputs.shape[1]))
    for column, value, block in islice(_rare_levels(rows, encoder), _MOST_LEVELS):
        is_own = rows.inputs[:, column] == value
        own = rows.take(is_own & ~np.isnan(rows.y))
        codes, counts = np.unique(rows.inputs[~is_own][:, block], axis=0, return_counts=True)
        usual = np.full(len(block), np.nan)
        usual[block] = codes[counts.argmax()]
        if len(own) >= _FEWEST_ROWS:
            missing = _missing_variance(own, usual, encoder.continuous, view, moments_of)
            values[column], sds[column] = value, np.sqrt(missing)
    return values, sds


def _rare_levels(rows: Rows, encoder: TableEncoder) -> Iterator[tuple[int, float, np.ndarray]]:
    """Each one's encoded column, its value there, and the mask of the columns that code it."""
    inputs, source = rows.inputs, encoder.source
    ends = np.array([inputs.min(axis=0), inputs.max(axis=0)])
    counts = np.array([(inputs == end).sum(axis=0) for end in ends])
    is_code = ~encoder.continuous | (counts.sum(axis=0) == len(rows))
    fewest = counts.min(axis=0)
    is_rare = is_code & (fewest <= min(_MOST_ROWS, _LARGEST_SHARE * len(rows)))
    is_rare &= np.bincount(source, is_rare)[source] <= _MOST_IN_A_COLUMN
    for column in np.flatnonzero(is_rare & (fewest >= _FEWEST_ROWS)):
        value = ends[counts[:, column].argmin(), column]
        yield int(column), value, is_code & (source == source[column])


def _missing_variance(
    own: Rows, usual: np.ndarray, continuous: np.ndarray, view: Callable, moments_of: MomentsOf
) -> float:
    """`usual` holds the commonest level's code, and NaN in every other column."""

    def usual_mean(rows: Rows) -> np.ndarray:
        return moments_of(replace(rows, inputs=np.where(np.isnan(usual), rows.inputs, usual)))[0]

    count, alike = len(own), _rows_like(own, continuous & np.isnan(usual))
    seen, departures = view(own.inputs), own.y - usual_mean(own)
    centre, level = seen.mean(axis=0), departures.mean()
    error, slopes = min(
        (_line(seen - centre, departures - level, penalty) for penalty in _PENALTIES),
        key=lambda line: line[0],
    )
    second_opinion = usual_mean(alike) + level + (view(alike.inputs) - centre) @ slopes
    mean, variance = moments_of(alike)
    expected, claimed = error + np.mean((mean - second_opinion) ** 2), np.median(variance)
    if expected <= claimed * special.chdtri(count - 1, _FALSE_ALARM) / (count - 1):
        return 0.0
    return float(expected * (count - 1) / max(count - 3, 2) - claimed)  # Student's variance


def _rows_like(rows: Rows, moves: np.ndarray) -> Rows:
    """New rows with the same ranges and rank correlations in the columns that `moves` marks.

    Normal scores are mixed, since a mixture of skewed values could lie where no row ever does.
    """
    first, turn = (each.ravel() for each in np.meshgrid(np.arange(len(rows)), _PAIRINGS))
    inputs = rows.inputs[first]
    for column in np.flatnonzero(moves):
        own = rows.inputs[:, column]
        scores = special.ndtri((stats.rankdata(own) - 0.5) / len(own))
        mixed = (scores[first] + np.sign(turn) * scores[(first + turn) % len(own)]) / np.sqrt(2)
        inputs[:, column] = np.interp(mixed, np.sort(scores), np.sort(own))
    return replace(rows.take(first), inputs=inputs)


def _line(x: np.ndarray, y: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
    """Ridge regression on centred values: its mean squared leave-one-out error, and its slopes."""
    solver = x.T @ np.linalg.inv(x @ x.T + penalty * np.eye(len(y)))
    leverage = np.einsum("ij,ji->i", x, solver) + 1 / len(y)
    slopes = solver @ y
    return float(np.mean(((y - x @ slopes) / (1 - leverage)) ** 2)), slopes
