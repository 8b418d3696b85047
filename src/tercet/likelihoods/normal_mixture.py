"""Noise that is skewed, heavy-tailed or has several modes."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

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

    Args:
        limit: If given, about the most that a further part adds to the variance beyond its share of
            s^2. Its shift and its ratio are divided by the root of
            (limit + w_k (shift_k^2 + ratio_k^2) s^2) / (limit + w_k s^2). A part that is a hundred
            times wider than the quietest rows' noise then stays sensible on the loudest rows.
    """

    limit: float | None = None

    GAUSSIAN_SHAPE: ClassVar[np.ndarray] = np.array([-100.0, -100.0, 0.0, 0.0, -0.4, -1.7])
    """The shape at which the other parts are as the first, and have almost no weight."""

    @property
    def shape_size(self) -> int:
        return 3 * len(_LOG_ODDS)

    def in_units_of(self, sd: float) -> Self:
        return self if self.limit is None else replace(self, limit=self.limit * sd**2)

    def distribution(self, mean: Array, variance: Array, shape: Array | None) -> Mixture:
        assert shape is not None
        xp, _ = namespaces(mean, variance, shape)

        centres, sds, limits = _SETTINGS.reshape(3, -1, *[1] * mean.ndim).astype(shape.dtype)
        moved = centres + limits * xp.tanh(shape * (sds / limits))
        log_odds, shifts, log_ratios = xp.split(moved, 3)
        first_part, sd = xp.zeros_like(moved[:1]), xp.sqrt(variance)[None]
        log_odds = xp.concatenate([first_part, log_odds])
        log_weights = log_odds - log_sum_exp(log_odds, 0)[None]
        shifts, sds = shifts * sd, xp.exp(log_ratios) * sd
        if self.limit is not None:
            room = self.limit * xp.exp(-log_weights[1:])
            stretch = xp.sqrt((room + shifts**2 + sds**2) / (room + sd**2))
            shifts, sds = shifts / stretch, sds / stretch
        centres = mean[None] + xp.concatenate([first_part, shifts])
        return Mixture(Gaussian(centres, xp.concatenate([sd + first_part, sds])), log_weights)
