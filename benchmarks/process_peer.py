"""The tool that an engineer already has: scikit-learn's Gaussian process."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel


def fit_process(X: np.ndarray, y: np.ndarray, restarts: int = 0, seed: int = 0) -> Any:
    """Matern 5/2 with a length for each input, and noise. `X` lies in the unit cube."""
    signal = ConstantKernel(1, (1e-2, 1e5)) * Matern(np.ones(X.shape[1]), (1e-2, 1e3), nu=2.5)
    process = GaussianProcessRegressor(
        signal + WhiteKernel(1e-2, (1e-10, 1)),
        normalize_y=True,
        n_restarts_optimizer=restarts,
        random_state=seed,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a length at its limit is no fault
        return process.fit(X, y)
