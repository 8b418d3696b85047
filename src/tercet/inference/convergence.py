"""R-hat and effective sample size (Vehtari, Gelman, Simpson, Carpenter and Bürkner, 2021).

They are in NumPy because compiling BlackJAX's versions takes longer than a quick fit. Each takes
`(chains, draws, ...)` and gives one value for each trailing element.
"""

import numpy as np
import scipy.special


def rhat(values: np.ndarray) -> np.ndarray:
    """Rank-normalised split R-hat: near 1 if all halves of all chains look alike.

    It is the larger of two: that of the values, which compares the chains' centres, and that of
    their distances from the median, which compares their spreads.
    """
    halves = _halves(values)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    ratios = []
    for each in (halves, folded):
        within, total = _variances(_normal_scores(each))
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios.append(np.where(total > 0, total / within, 1))  # equal draws all agree
    return np.sqrt(np.maximum(*ratios))


def effective_sample_size(values: np.ndarray) -> np.ndarray:
    """The number of independent draws that would place the centre as well as these do."""
    halves = _normal_scores(_halves(values))
    within, total = _variances(halves)
    lagged = autocovariance(np.moveaxis(halves, 1, 0)).mean(axis=1)
    count = halves.shape[0] * halves.shape[1]
    correlations = 1 - (within - lagged) / np.where(total > 0, total, 1)
    correlations[0] = 1  # the formula gives about 1 - 1 / length, as `within` is unbiased
    return np.where(total > 0, count / autocorrelation_times(correlations), count)


def autocovariance(series: np.ndarray) -> np.ndarray:
    """At each lag along the first axis."""
    power = np.abs(np.fft.rfft(series - series.mean(axis=0), 2 * len(series), axis=0)) ** 2
    return np.fft.irfft(power, axis=0)[: len(series)] / len(series)


def autocorrelation_times(correlations: np.ndarray) -> np.ndarray:
    """Draws per effective draw, at least 1, by Geyer's initial positive sequence.

    tau = -1 + 2 sum over k of (rho_2k + rho_2k+1), up to the first pair that is negative. Unlike
    the paper, we do not force the pairs to fall, which can only make tau larger.
    """
    even = len(correlations) // 2 * 2
    pairs = correlations[0:even:2] + correlations[1:even:2]
    return np.maximum(2 * (pairs * np.minimum.accumulate(pairs >= 0)).sum(axis=0) - 1, 1)


def _halves(values: np.ndarray) -> np.ndarray:
    half = values.shape[1] // 2
    return np.concatenate([values[:, :half], values[:, -half:]])


def _normal_scores(halves: np.ndarray) -> np.ndarray:
    def ranked(rows: np.ndarray) -> np.ndarray:
        return rows.argsort(axis=0, kind="stable").argsort(axis=0) + 1

    pooled = halves.reshape(-1, *halves.shape[2:])
    # Ties are broken once in each direction, which leaves each of them their average rank.
    ranks = (ranked(pooled) + ranked(pooled[::-1])[::-1]) / 2
    return scipy.special.ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(halves.shape)


def _variances(halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance within a chain, and that of all chains together."""
    length = halves.shape[1]
    halves = halves - halves[:1, :1]  # so that equal values have no variance, even by rounding
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (length - 1) / length + halves.mean(axis=1).var(axis=0, ddof=1)
