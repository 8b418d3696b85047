"""Noise that is skewed, heavy-tailed or has several modes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tercet.likelihoods.base import Likelihood
from tercet.predictive import Gaussian, Mixture
from tercet.predictive.numerics import Array, log_sum_exp, namespaces

# At a shape of zero the second and third parts are rarer and wider than the first, which makes
# the noise nearly Gaussian, with slightly heavy tails. Model files depend on all these numbers.
_LOG_ODDS = (-1.0, -3.0)
_LOG_SD_RATIOS = (0.3, 1.2)
# The prior sd of each kind of shape parameter, and a limit that holds far from the data.
_ODDS_SD, _ODDS_LIMIT = 1.5, 12.0
_SHIFT_SD, _SHIFT_LIMIT = 1.5, 16.0
_RATIO_SD, _RATIO_LIMIT = 0.7, 3.0


@dataclass(frozen=True)
class NormalMixture(Likelihood):
    """A mixture of three Gaussians. With s the root of the networks' variance,

        y ~ w_0 N(mean, s^2) + sum over k = 1, 2 of w_k N(mean + shift_k s, (ratio_k s)^2).

    The shape holds log(w_k / w_0), then shift_k, then log ratio_k, each in units of its prior sd.
    """

    GAUSSIAN_SHAPE: ClassVar[np.ndarray] = np.array([-100.0, -100.0, 0.0, 0.0, -0.4, -1.7])
    """The shape at which the other parts are as the first, and have almost no weight."""

    @property
    def shape_size(self) -> int:
        return 3 * len(_LOG_ODDS)

    def distribution(self, mean: Array, variance: Array, shape: Array | None) -> Mixture:
        assert shape is not None
        xp, _ = namespaces(mean, variance, shape)

        def parameter(first: int, sd: float, limit: float, centres: tuple[float, ...]) -> Array:
            moved = [
                c + limit * xp.tanh(shape[first + k] * sd / limit) for k, c in enumerate(centres)
            ]
            return xp.stack([xp.zeros_like(moved[0]), *moved])

        log_odds = parameter(0, _ODDS_SD, _ODDS_LIMIT, _LOG_ODDS)
        shifts = parameter(2, _SHIFT_SD, _SHIFT_LIMIT, (0.0, 0.0))
        ratios = xp.exp(parameter(4, _RATIO_SD, _RATIO_LIMIT, _LOG_SD_RATIOS))
        sd = xp.sqrt(variance)[None]
        parts = Gaussian(mean[None] + shifts * sd, ratios * sd)
        return Mixture(parts, log_odds - log_sum_exp(log_odds, 0)[None])
