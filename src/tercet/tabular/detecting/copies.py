"""Copies and weights say which rows matter more. They are never more evidence."""

import numpy as np
import pandas as pd

from tercet.ensemble.fingerprints import row_hashes

# Where the same inputs come with different targets in this share of their repeats, rows are
# replicates, and can tie by chance.
_VARIED_SHARE = 0.5
_FEWEST_DISTINCT = 8  # so few distinct rows are the cells of a design, and no pasted table
_FILLED_SHARE = 0.5  # of the steps in its usual range, that a target with few values takes


def merge_copies(
    inputs: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep, and their weights: a copy adds its own to the first of its kind.

    Rows that repeat by nature, as counts on a few categories do, are all kept.

    Args:
        inputs: A hash of each row's inputs.
        y: `(rows, columns)`: its targets, and whatever else must agree in a copy.
    """
    targets = row_hashes(y[:, :0], y, np.float64)
    codes, distinct = pd.factorize(inputs ^ targets)
    if len(distinct) == len(y) or len(distinct) <= _FEWEST_DISTINCT:
        return np.arange(len(y)), weight
    first = np.unique(codes, return_index=True)[1]
    codes = np.where(
        _repeats_by_nature(inputs, targets, y[:, 0], first), -1 - np.arange(len(y)), codes
    )
    codes, _ = pd.factorize(codes)
    return np.unique(codes, return_index=True)[1], np.bincount(codes, weight)


def _repeats_by_nature(
    inputs: np.ndarray, targets: np.ndarray, y: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """Whether each row could equal another by chance. `first` lists the distinct rows."""
    cell, _ = pd.factorize(inputs)
    sizes, variety = np.bincount(cell), np.bincount(cell[first])
    if np.mean(variety[cell][sizes[cell] > 1] > 1) < _VARIED_SHARE:
        return np.zeros(len(y), bool)
    value, _ = pd.factorize(targets)
    # A value that also comes with other inputs is one of few, or an atom.
    elsewhere = np.bincount(value[first])[value] > 1
    levels = np.unique(y)
    step = np.diff(levels).min() if len(levels) > 1 else 0
    fills_its_grid = len(levels) * step >= _FILLED_SHARE * np.ptp(np.quantile(y, [0.1, 0.9]))
    return elsewhere | fills_its_grid


def as_evidence(weight: np.ndarray) -> np.ndarray:
    """Weights that sum to Kish's effective number of rows, (sum w)^2 / sum w^2.

    A weighted mean is as sure as a plain mean of that many rows, whatever the weights' scale.

    >>> as_evidence(np.array([5.0, 5.0])).tolist(), as_evidence(np.array([1.0, 2.0])).tolist()
    ([1.0, 1.0], [0.6, 1.2])
    """
    weight = weight / weight.max()
    return weight * weight.sum() / (weight @ weight)
