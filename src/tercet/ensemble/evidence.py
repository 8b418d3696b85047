"""How much weighted rows count for."""

import numpy as np


def as_evidence(weight: np.ndarray) -> np.ndarray:
    """Weights that sum to Kish's effective number of rows, (sum w)^2 / sum w^2.

    A weighted mean is as sure as a plain mean of that many rows, whatever the weights' scale.

    >>> as_evidence(np.array([5.0, 5.0])).tolist(), as_evidence(np.array([1.0, 2.0])).tolist()
    ([1.0, 1.0], [0.6, 1.2])
    """
    weight = weight / weight.max()
    return weight * weight.sum() / np.vdot(weight, weight)
