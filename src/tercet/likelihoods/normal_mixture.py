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
_SETTINGS = np.array(
    [
        [*_LOG_ODDS, 0.0, 0.0, *_LOG_SD_RATIOS],
        np.repeat([_ODDS_SD, _SHIFT_SD, _RATIO_SD], 2),
        np.repeat([_ODDS_LIMIT, _SHIFT_LIMIT, _RATIO_LIMIT], 2),
    ]
)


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

        centres, sds, limits = _SETTINGS.reshape(3, -1, *[1] * mean.ndim).astype(shape.dtype)
        moved = centres + limits * xp.tanh(shape * (sds / limits))
        first_part = xp.zeros_like(moved[:1])
        log_odds, shifts, log_ratios = (
            xp.concatenate([first_part, others]) for others in xp.split(moved, 3)
        )
        sd = xp.sqrt(variance)[None]
        parts = Gaussian(mean[None] + shifts * sd, xp.exp(log_ratios) * sd)
        return Mixture(parts, log_odds - log_sum_exp(log_odds, 0)[None])
