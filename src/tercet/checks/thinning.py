"""How far apart a chain's draws must be to count as independent in a rank."""

import numpy as np

from tercet.inference.convergence import autocorrelation_times, autocovariance

_QUANTILES = np.arange(1, 20) / 20


def indicator_autocovariance(values: np.ndarray) -> np.ndarray:
    """Autocovariances of 1[value <= its 5%, 10%, .. quantile]: `(S, Q)` to `(S, 19, Q)`.

    A rank is a sum of such indicators, so it is their mixing that matters.
    """
    cuts = np.quantile(values, _QUANTILES, axis=0, method="lower")
    return autocovariance((values[:, None] <= cuts).astype(float))


def autocorrelation_time(autocovariances: np.ndarray) -> float:
    """Draws per effective draw for the slowest series."""
    series = autocovariances.reshape(len(autocovariances), -1)
    series = series[:, series[0] > 1e-12]
    return float(autocorrelation_times(series / series[:1]).max(initial=1))
