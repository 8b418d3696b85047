"""How each row's outcome fell beside its prediction, on one scale for any kind of target."""

import numpy as np
import scipy.special
import scipy.stats

from tercet.checks.changes import LARGEST_SCORE
from tercet.checks.reading import some_of
from tercet.predictive import Predictive
from tercet.predictive.observation import EXACT
from tercet.predictive.scores import covered, pit_range

SIMULATED_ROWS = 512
_SIMULATIONS = 200
_LEAST_TAIL = scipy.special.ndtr(-LARGEST_SCORE)


def errors_of(
    dist: Predictive, y: np.ndarray, side: np.ndarray, uniform: np.ndarray, level: float
) -> dict[str, np.ndarray]:
    """Arrays shaped like `y`, with NaN where it is a gap.

    `error` is in the target's units. `score` is the normal quantile of the outcome's place in its
    predictive, and so standard normal under a right model; `uniform` places it within an atom or
    beyond a limit. `size` is likewise the normal quantile of the score's distance from zero.
    """
    mean, is_known = dist.mean(), ~np.isnan(y)
    low, high = pit_range(dist, np.where(is_known, y, 0), side)
    place = low + uniform * (high - low)
    found = {
        "predicted": mean,
        "error": np.where(side == EXACT, y - mean, np.nan),
        "score": normal_quantile(place),
        "size": normal_quantile(abs(2 * place - 1)),
        "coverage": covered(low, high, level),
    }
    return {name: np.where(is_known, values, np.nan) for name, values in found.items()}


def normal_quantile(share: np.ndarray) -> np.ndarray:
    return scipy.special.ndtri(share.clip(_LEAST_TAIL, 1 - _LEAST_TAIL))


def shared_sd(dist: Predictive, seed: int) -> float:
    """By the model's own account, the sd of the part of their scores that all these rows share.

    It is small where rows only share the doubt about a well-known curve, and near 1 in a forecast
    whose level may wander.
    """
    return shared_variance(normal_quantile(simulated_places(dist, seed)).mean(axis=2)) ** 0.5


def simulated_places(dist: Predictive, seed: int) -> np.ndarray:
    """`(simulations, rows, outputs)`: where joint samples of some rows lie in their predictives."""
    dist = dist[some_of(dist.shape[0], SIMULATED_ROWS)]
    samples = np.asarray(dist.sample(np.random.default_rng(seed), (_SIMULATIONS,)))
    ranks = scipy.stats.rankdata(samples.reshape(_SIMULATIONS, dist.shape[0], -1), axis=0)
    return (ranks - 0.5) / _SIMULATIONS


def shared_variance(values: np.ndarray) -> float:
    """The average covariance of two rows, from `(simulations, rows)`."""
    within = values.var(axis=1).mean() / max(values.shape[1] - 1, 1)
    return float(max(values.mean(axis=1).var() - within, 0))
