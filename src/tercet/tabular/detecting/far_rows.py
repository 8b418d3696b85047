"""Find the few targets that are too far from the rest to be part of any tail.

One that the inputs account for is learnt from like any other. A slipped decimal point is set aside.
Any other is a rare event, which `model/rare.py` allows for in every row.
"""

import math
from typing import NamedTuple

import numpy as np

from tercet.predictive.observation import EXACT
from tercet.rows import NEW_GROUP, Rows
from tercet.tabular.encoding.scaling import Scaling
from tercet.terms.line import LinearBaseline

_FEWEST_ROWS, _SHORTEST_TAIL = 20, 6
_FEWEST_ALLOWED, _ROWS_PER_RARE = 2, 100  # more than that many are a feature of the data
_LEAST_RATIO = 2.0
# In a Pareto tail of index xi, k times the log ratio of the kth largest value to the next is
# exponential with mean xi (Renyi, 1953). It passes 5 xi with chance exp(-5), or 0.7%.
_GAP_IN_TAIL_INDICES = 5.0
_EXPLAINED_SHARE = 0.25  # of a deviation: a line that predicts this much of it accounts for the row
_KNOWN_ERRORS = 5  # a reading within so many of its own known errors is accounted for
_NEAR = 0.1  # of a column's range
_HEAVY = 3.0  # times the median weight
# A slip, times a power of ten, lands within so many noise sds of its prediction. That is evidence
# only where the sd is a small share of the value: at most two in five other values land there.
_SLIP_SDS, _TIGHT_NOISE = 3.5, 0.12
_MOST_COMPARED, _MOST_COLUMNS, _MOST_SUSPECTS = 5000, 256, 200  # they bound the time


class FarRows(NamedTuple):
    """Masks of the rows that no member learns from."""

    set_aside: np.ndarray
    rare: np.ndarray


def isolated(distances: np.ndarray) -> np.ndarray:
    """The indices of the largest `distances`, if a gap sets a few of them apart from the tail.

    >>> isolated(np.r_[np.linspace(0, 3, 50), 40.0]).tolist()
    [50]
    """
    order = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances)]
    if len(order) < _FEWEST_ROWS:
        return order[:0]
    logs, tail = np.log(distances[order]), max(_SHORTEST_TAIL, math.isqrt(len(order)))
    most = int(np.clip(len(order) // _ROWS_PER_RARE, _FEWEST_ALLOWED, _MOST_SUSPECTS))
    for count in range(most, 0, -1):
        tail_index = np.mean(logs[count : count + tail]) - logs[count + tail]  # Hill's estimate
        gap = logs[count - 1] - logs[count]
        if gap > max(math.log(_LEAST_RATIO), _GAP_IN_TAIL_INDICES * tail_index / count):
            return order[:count]
    return order[:0]


def find_far_rows(rows: Rows, continuous: np.ndarray, outliers: str) -> FarRows:
    """`outliers` is the estimator's setting."""
    places, are_slips = _unexplained(rows, continuous)
    is_far = np.isin(np.arange(len(rows)), places)
    is_light = rows.weight <= _HEAVY * np.median(rows.weight)
    set_aside = is_far & is_light & (outliers == "drop" or (outliers == "auto" and are_slips))
    is_rare = is_light | (rows.weight * _ROWS_PER_RARE <= rows.weight.sum())
    return FarRows(set_aside, is_far & is_rare & ~set_aside)


def _unexplained(rows: Rows, continuous: np.ndarray) -> tuple[np.ndarray, bool]:
    """The isolated targets that no input accounts for, and whether they all look like slips.

    Beside one that does not, the others most likely look so by chance.
    """
    median = np.median(rows.y)
    deviations = rows.y - median
    suspects = isolated(abs(deviations))
    if not len(suspects):
        return suspects, False
    others = np.delete(np.arange(len(rows)), suspects)
    some = others[:: max(1, len(others) // _MOST_COMPARED)]
    values = rows.inputs[:, :_MOST_COLUMNS] if len(continuous) else np.zeros((len(rows), 1))
    kinds, size = np.resize(continuous, values.shape[1]), abs(deviations[others]).max()
    scaling = Scaling.fit(values[some], kinds, rows.weight[some], compress=False)
    near, far = scaling(values[some]), scaling(values[suspects])
    line = LinearBaseline.fit(near, deviations[some] / size, rows.weight[some], 1e-8)
    predicted, sd = size * line.mean(far), size * np.sqrt(line.variance(far))

    known_sd = 0 if rows.y_sd is None else rows.y_sd[suspects]
    is_explained = (
        (rows.side[suspects] != EXACT)
        | (predicted / deviations[suspects] > _EXPLAINED_SHARE)
        | (abs(rows.y[suspects] - median - predicted) < _KNOWN_ERRORS * known_sd)
        | _are_neighbours(far, near)
        | _are_singled_out(rows, suspects)
    )
    is_slip = _are_slips(rows.y[suspects], median + predicted, sd)
    return suspects[~is_explained], bool(is_slip[~is_explained].all())


def _are_neighbours(far: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Far rows that are each other's nearest are a region of the inputs."""
    nearest = [np.linalg.norm(near - row, axis=1).min() for row in far]
    apart = np.linalg.norm(far[:, None] - far, axis=2) + np.diag(np.full(len(far), np.inf))
    return apart.min(axis=1) < nearest


def _are_singled_out(rows: Rows, suspects: np.ndarray) -> np.ndarray:
    """Whether most rows are far among those with about its value in some column, or its group."""
    found = np.zeros(len(suspects), bool)
    if rows.group is not None and (rows.group != NEW_GROUP).all():
        own = rows.group[suspects]
        found = 2 * np.bincount(own)[own] > np.maximum(np.bincount(rows.group)[own], 2)
    for column in rows.inputs.T:
        ordered, own, reach = np.sort(column), column[suspects], _NEAR * np.ptp(column)
        count = np.searchsorted(ordered, own + reach, "right") - np.searchsorted(
            ordered, own - reach
        )
        found |= 2 * (abs(own[:, None] - own) <= reach).sum(axis=1) > count
    return found


def _are_slips(y: np.ndarray, predicted: np.ndarray, sd: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):  # no power of ten mends a zero, or the wrong sign
        power = np.round(np.log10(y / predicted))
        lands = abs(y / 10**power - predicted) <= _SLIP_SDS * sd
    return lands & (power != 0) & (sd <= _TIGHT_NOISE * abs(predicted))
