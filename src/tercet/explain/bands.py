"""A band that holds two errors: the model's doubt, and that of the sample it was averaged over."""

import numpy as np
from scipy import special

REPLICATES = 8
"""A quasi-random sample has no error formula, so it is taken in this many parts."""


def band(
    estimate: np.ndarray,
    draws: np.ndarray,
    standard_error: np.ndarray | float,
    level: float,
    degrees_of_freedom: float = np.inf,
) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper ends. On each side of `estimate`, the two errors add as squares.

    Args:
        draws: each draw's own estimate, along a first axis.
    """
    # With this method, a further draw is inside with probability `level`, however few there are.
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")
    sampling = special.stdtrit(degrees_of_freedom, (1 + level) / 2) * standard_error
    return (
        estimate - np.hypot(np.maximum(estimate - low, 0), sampling),
        estimate + np.hypot(np.maximum(high - estimate, 0), sampling),
    )


def error_of_mean(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """The standard error of the mean of independent `values`."""
    return values.std(axis=axis, ddof=1) / np.sqrt(values.shape[axis])
