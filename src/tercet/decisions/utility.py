"""Calls of the user's utility, and what they must return."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.errors import TercetError

Utility = Callable[[Any, np.ndarray], Any]


def evaluate(utility: Utility, action: Any, y: np.ndarray) -> np.ndarray:
    """The finite utility of each outcome in `y`."""
    values = np.empty(y.shape)
    with np.errstate(all="ignore"):  # a NaN is reported below, with its cause
        values[...] = _call(utility, action, y)
    if not np.isfinite(values).all():
        where = tuple(np.argwhere(~np.isfinite(values))[0])
        came = "NaN" if np.isnan(values[where]) else values[where]
        raise TercetError(
            f"utility returned {came} for action {action!r} at y = {y[where]:.6g}; "
            "it must be finite for every outcome that the predictive allows"
        )
    return values


def _call(utility: Utility, action: Any, y: np.ndarray) -> np.ndarray:
    # A utility written in JAX compiles anew for each length, so offer only a few lengths.
    padded = np.full(max(512, 1 << y.size.bit_length()), y.flat[0])
    padded[: y.size] = y.ravel()
    result = np.asarray(utility(action, padded))
    numeric = result.dtype.kind in "biuf"
    if numeric and result.shape == padded.shape:
        return result[: y.size].reshape(y.shape)
    # One number is a sure payoff only if it ignores y; a utility that averages over y does not.
    if numeric and result.shape == ():
        again = [utility(action, np.array([end])) for end in (y.min(), y.max())]
        if np.array_equal(again, [result, result], equal_nan=True):
            return result
    raise TercetError(
        f"utility(action, y) must return one number for each y, shape {padded.shape}; for "
        f"action {action!r} it returned {result.dtype} of shape {result.shape}"
    )
