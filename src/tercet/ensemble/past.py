"""What the training rows achieved, in a form that holds none of them."""

import numpy as np

_GRID_STEPS = 32  # across each target's range, so that only its two ends are any row's own


def on_a_coarse_grid(results: np.ndarray) -> np.ndarray:
    """The cells in which some of the `(rows, targets)` results lie.

    >>> on_a_coarse_grid(np.array([[0.0], [3.1], [2.9], [32.0]])).tolist()
    [[0.0], [3.0], [32.0]]
    """
    least, step = results.min(axis=0), np.ptp(results, axis=0) / _GRID_STEPS
    cells = np.round((results - least) / np.where(step > 0, step, 1))
    return least + step * np.unique(cells, axis=0)
