"""Find the few targets that are too far from all the rest to be part of any tail."""

import math

import numpy as np

from tercet.rows import Rows
from tercet.tabular.encoding.scaling import Scaling
from tercet.terms.line import LinearBaseline

_FEWEST_ROWS = 20
_FEWEST_ALLOWED, _ROWS_PER_WILD = 2, 200  # more than that many are a feature of the data
_LEAST_RATIO = 3.0
# In a Pareto tail, the log ratio of the largest value to the next is exponential with mean xi.
# A gap of this many xi has a chance of about 1 in 1,000, allowing for xi's own error.
_GAP_IN_TAIL_INDICES = 9.0
_EXPLAINED_SHARE = 0.25  # of a deviation: a line that predicts this much of it acquits the row
_MOST_COMPARED, _MOST_COLUMNS, _MOST_SUSPECTS = 5000, 256, 200  # they bound the time


def isolated(distances: np.ndarray) -> np.ndarray:
    """The indices of the largest `distances`, if a gap sets a few of them apart from the tail.

    >>> isolated(np.r_[np.linspace(0, 3, 50), 40.0]).tolist()
    [50]
    """
    order = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances)]
    if len(order) < _FEWEST_ROWS:
        return order[:0]
    logs, tail = np.log(distances[order]), max(10, int(math.sqrt(len(order))))
    most = int(np.clip(len(order) // _ROWS_PER_WILD, _FEWEST_ALLOWED, _MOST_SUSPECTS))
    for count in range(most, 0, -1):
        tail_index = np.mean(logs[count : count + tail]) - logs[count + tail]  # Hill's estimate
        gap = logs[count - 1] - logs[count]
        if gap > max(math.log(_LEAST_RATIO), _GAP_IN_TAIL_INDICES * tail_index):
            return order[:count]
    return order[:0]


def wild_rows(rows: Rows, continuous: np.ndarray) -> np.ndarray:
    """Rows whose target is isolated, unless their inputs account for it."""
    deviations = rows.y - np.median(rows.y)
    suspects = isolated(abs(deviations))
    if not len(suspects):
        return suspects
    others = np.delete(np.arange(len(deviations)), suspects)
    others = others[:: max(1, len(others) // _MOST_COMPARED)]
    values = rows.inputs[:, :_MOST_COLUMNS] if len(continuous) else np.zeros((len(deviations), 1))
    kinds = np.resize(continuous, values.shape[1])
    scaling = Scaling.fit(values[others], kinds, rows.weight[others], compress=False)
    near, far, unit = (
        scaling(values[others]),
        scaling(values[suspects]),
        abs(deviations[others]).max(),
    )
    line = LinearBaseline.fit(near, deviations[others] / unit, rows.weight[others], 1e-8)
    is_predicted = line.mean(far) * unit / deviations[suspects] > _EXPLAINED_SHARE
    # Suspects that are each other's nearest rows are a region of the inputs, and no slip.
    nearest = [np.linalg.norm(near - row, axis=1).min() for row in far]
    apart = np.linalg.norm(far[:, None] - far, axis=2) + np.diag(np.full(len(far), np.inf))
    return np.sort(suspects[~is_predicted & (apart.min(axis=1) >= nearest)])
