"""How far apart a chain's draws must be to count as independent in a rank."""

import numpy as np

_QUANTILES = np.arange(1, 20) / 20


def indicator_autocovariance(values: np.ndarray) -> np.ndarray:
    """Autocovariances of 1[value <= its 5%, 10%, .. quantile]: `(S, Q)` to `(S, 19, Q)`.

    A rank is a sum of such indicators, so it is their mixing that matters.
    """
    cuts = np.quantile(values, _QUANTILES, axis=0, method="lower")
    below = (values[:, None] <= cuts).astype(float)
    power = np.abs(np.fft.rfft(below - below.mean(axis=0), 2 * len(values), axis=0)) ** 2
    return np.fft.irfft(power, axis=0)[: len(values)]


def autocorrelation_time(autocovariance: np.ndarray) -> float:
    """Draws per effective draw for the slowest series, by Geyer's initial positive sequence."""
    series = autocovariance.reshape(len(autocovariance), -1)
    series = series[: len(series) // 2 * 2, series[0] > 1e-9]
    if series.size == 0:
        return 1.0
    pairs = (series[0::2] + series[1::2]) / series[0]
    times = 2 * (pairs * np.minimum.accumulate(pairs >= 0)).sum(axis=0) - 1
    return max(1.0, float(times.max()))
