"""A predictive in the pieces that decisions work on: a few rows of one kind at a time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tercet.errors import TercetError
from tercet.predictive import Predictive, Recorded, Recording
from tercet.predictive.layers import kinds

_BLOCK = 10_000  # rows in flight, times their draws or actions


def as_predictive(dist: Any) -> Predictive:
    """`dist` in float64, or an error that says what was expected."""
    if not isinstance(dist, Predictive):
        raise TercetError(
            "dist must be a predictive distribution, such as model.predict_distribution(X) (or, "
            f"with listed actions, a mapping from each to one); got {type(dist).__name__}"
        )
    return dist.to_numpy()


def blocks(dist: Predictive, actions: int = 1) -> Iterator[tuple[np.ndarray, Predictive]]:
    """The flat positions of some rows that share a step and bounds, and their draws `(S, rows)`."""
    count, stacked = math.prod(dist.shape), dist[None]

    def at(rows: np.ndarray) -> Predictive:
        return stacked[np.unravel_index(rows, stacked.shape)]

    draws = at(np.arange(1)).components().shape[0] if count else 1
    size = max(1, _BLOCK // max(draws, actions))
    labels = kinds(dist).ravel()
    for start in range(0, count, size):
        rows = np.arange(start, min(start + size, count))
        for kind in np.unique(labels[rows]):
            own = rows[labels[rows] == kind]
            yield own, at(own).components()


def recording_of(dist: Predictive) -> Recording:
    """The values that a target can take. A family of counts has only its step and bounds."""
    if isinstance(dist, Recorded):
        return dist.recording
    return Recording(low=dist.bounds[0], high=dist.bounds[1], step=dist.step)


def require_finite(values: np.ndarray) -> np.ndarray:
    """`values`, which were computed from a predictive, unless that was unusable."""
    if not np.isfinite(values).all():
        raise TercetError("dist needs a finite centre and a variance above zero in every row")
    return values
