"""A column that runs 1 to n: an input that was stepped through, or only the rows' numbers."""

import numpy as np

_FEWEST_ROWS = 20
_LEAST_DENSITY = 0.5  # rows without a target, or held out, leave holes in the numbering
_FIRST_SERIAL = 1000  # a numbering starts near 1, or anywhere from here on
_YEARS = range(1500, 2200)
_MOST_RESTARTS = 0.1  # of the steps, in a table that is sorted within each of its parts
# The steps of a sorted sample are independent and about exponential, so half of them are over three
# times, or under a third of, the next. Along a curve hardly any are.
_UNLIKE, _LEAST_UNLIKE_SHARE = 3.0, 0.25


def counts_rows(values: np.ndarray) -> bool:
    """Whether each row has a whole number of its own, few are skipped, and they are not years."""
    if len(values) < _FEWEST_ROWS or (values % 1 != 0).any():
        return False
    first, last = values.min(), values.max()
    span = last - first + 1 if first >= _FIRST_SERIAL else last
    is_dense = first >= 0 and int(first) not in _YEARS and len(values) >= _LEAST_DENSITY * span
    return bool(is_dense and len(np.unique(values)) == len(values))


def numbers_sorted_rows(numbers: np.ndarray, target: np.ndarray) -> bool:
    """Whether the rows were sorted by the target and then numbered, which gives the answer away.

    A target that depends on the number is told apart by its noise, or else by its smoothness.
    """
    order = np.argsort(numbers)
    order = order[~np.isnan(target[order])]
    steps = np.diff(target[order])
    steps = steps if np.sum(steps > 0) >= np.sum(steps < 0) else -steps
    rises, falls = steps[steps > 0], -steps[steps < 0]
    if len(steps) + 1 < _FEWEST_ROWS or not len(rises):
        return False
    # Where a new part starts, the target falls by about as much as it rose in the last one.
    are_restarts = len(falls) <= _MOST_RESTARTS * len(steps) and 3 * falls.sum() > rises.sum()
    if len(falls) and not are_restarts:
        return False
    return _share_unlike(abs(steps), np.diff(numbers[order])) > _LEAST_UNLIKE_SHARE


def _share_unlike(steps: np.ndarray, strides: np.ndarray) -> float:
    """How often a step, or a run of equal targets, is unlike the next by more than rounding."""
    moves = np.flatnonzero(steps)
    runs = np.diff([-1, *moves, len(steps)])
    slopes, resolution = steps / strides, steps[moves].min()
    low, high = np.sort([slopes[:-1], slopes[1:]], axis=0)
    unlike_steps = (high > _UNLIKE * low) & (high - low > 1.5 * resolution)
    # In a sample, the number of rows with one value varies by its square root.
    unlike_runs = abs(np.diff(runs)) > np.maximum(1, np.sqrt(runs[1:]) / 2)
    return float(unlike_steps.sum() + unlike_runs.sum()) / len(moves)
