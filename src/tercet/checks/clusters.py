"""Rows that err together, such as those of one group, are worth fewer independent ones."""

import numpy as np


def design_effect(values: np.ndarray, shares: np.ndarray, clusters: np.ndarray) -> float:
    """The variance of the weighted mean of `values`, over what independent rows would give it.

    With e = share * (value - mean) and G clusters, this is the cluster-robust estimate
    G / (G - 1) * sum over clusters of (sum of e)^2, over the sum of e^2. It is held between 1 and
    what it would be if each cluster's rows were all the same.

    >>> design_effect(np.repeat([0.0, 1.0], 4), np.full(8, 1 / 8), np.repeat([0, 1], 4))
    4.0
    """
    totals = np.bincount(clusters, shares)
    most, count = float(totals @ totals / (shares @ shares)), np.count_nonzero(totals)
    if count == 1:
        return most
    if np.ptp(values[shares > 0]) == 0:
        return 1.0
    errors = shares * (values - shares @ values)
    summed = np.bincount(clusters, errors)
    return float(np.clip(count / (count - 1) * (summed @ summed) / (errors @ errors), 1, most))
