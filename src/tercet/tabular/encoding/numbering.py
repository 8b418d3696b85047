"""A column that runs 1 to n: an input that was stepped through, or only the rows' numbers."""

import numpy as np

_FEWEST_ROWS = 20
_LEAST_DENSITY = 0.5  # rows without a target, or held out, leave holes in the numbering
_FIRST_SERIAL = 1000  # a numbering starts near 1, or anywhere from here on
_YEARS = range(1500, 2200)
_MOST_RESTARTS = 0.1  # of the steps, in a table that is sorted within each of its parts
# For neighbouring steps a and b, |a - b| / (a + b) averages 1/2 in a sorted sample, whose steps are
# independent and exponential (Pyke, 1965), and is near 0 along a curve.
_LEAST_ROUGHNESS = 0.35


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
    steps = np.diff(target[order]) / np.diff(numbers[order])
    steps = steps if np.sum(steps > 0) >= np.sum(steps < 0) else -steps
    rises, falls = steps[steps > 0], -steps[steps < 0]
    if len(steps) + 1 < _FEWEST_ROWS or not len(rises):
        return False
    # Where a new part starts, the target falls by about as much as it rose in the last one.
    are_restarts = len(falls) <= _MOST_RESTARTS * len(steps) and 3 * falls.sum() > rises.sum()
    if len(falls) and not are_restarts:
        return False
    before, after = abs(steps[:-1]), abs(steps[1:])
    moves = before + after > 0
    return bool(np.mean(abs(before - after)[moves] / (before + after)[moves]) > _LEAST_ROUGHNESS)
