"""Noise that is skewed, heavy-tailed or has several modes."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from tercet.likelihoods.base import Likelihood, Outputs
from tercet.likelihoods.quick_score import is_sampled, over_parts, score_by, score_of_parts
from tercet.predictive import Gaussian, Mixture
from tercet.predictive.numerics import Array, namespaces
from tercet.predictive.observation import Observation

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


class _Parts(NamedTuple):
    """Each is `(3, *targets)`. Part k is N(mean + shift_k scale_k, (ratio_k scale_k)^2), with

        load_k = w_k s^2 / limit,    damping_k = 1 / (1 + load_k (shift_k^2 + ratio_k^2)),
        scale_k^2 = s^2 (1 + load_k) damping_k.

    Attributes:
        reaches: What the shifts have been multiplied by.
        bent: Shaped like the shape: each of its numbers as a share of its limit, from -1 to 1.
    """

    weights: Array
    shifts: Array
    ratios: Array
    scales: Array
    loads: Array
    damping: Array
    reaches: Array
    bent: Array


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
        reach: Each shift is multiplied by the root of 1 + (reach ratio_k)^2, so that a very wide
            part can lie to one side of a narrow one, as discounts lie below a list price.
    """

    limit: float | None = None
    reach: float = 0.0

    GAUSSIAN_SHAPE: ClassVar[np.ndarray] = np.array([-100.0, -100.0, 0.0, 0.0, -0.4, -1.7])
    """The shape at which the other parts are as the first, and have almost no weight."""

    @property
    def shape_size(self) -> int:
        return 3 * len(_LOG_ODDS)

    def in_units_of(self, sd: float) -> Self:
        return self if self.limit is None else replace(self, limit=self.limit * sd**2)

    def distribution(self, mean: Array, variance: Array, shape: Array | None) -> Mixture:
        assert shape is not None
        parts = self._parts(variance, shape)
        centres, sds = mean[None] + parts.shifts * parts.scales, parts.ratios * parts.scales
        return Mixture(Gaussian(centres, sds), namespaces(shape)[0].log(parts.weights))

    def log_score(self, outputs: Outputs, seen: Observation) -> Array:
        if type(self) is NormalMixture and is_sampled(outputs):
            return score_by(self._score_and_slopes, outputs, seen)
        return super().log_score(outputs, seen)

    def _parts(self, variance: Array, shape: Array) -> _Parts:
        xp, _ = namespaces(variance, shape)
        settings = _SETTINGS.reshape(3, -1, *[1] * (shape.ndim - 1)).astype(shape.dtype)
        centres, sds, limits = settings
        bent = xp.tanh(shape * (sds / limits))
        log_odds, shifts, log_ratios = (
            xp.concatenate([xp.zeros_like(further[:1]), further])
            for further in xp.split(centres + limits * bent, 3)
        )
        odds, ratios = xp.exp(log_odds), xp.exp(log_ratios)
        reaches = xp.sqrt(1 + (self.reach * ratios) ** 2)
        shifts = shifts * reaches
        weights = odds / over_parts(xp.add, odds)
        loads = weights * variance[None] / (math.inf if self.limit is None else self.limit)
        damping = 1 / (1 + loads * (shifts**2 + ratios**2))
        scales = xp.sqrt(variance[None] * (1 + loads) * damping)
        return _Parts(weights, shifts, ratios, scales, loads, damping, reaches, bent)

    def _score_and_slopes(self, outputs: Outputs, seen: Observation) -> tuple[Array, Outputs]:
        """The chain rule through `_parts`. Each `by_` is the score's derivative."""
        (mean, variance, shape), xp = outputs, namespaces(*outputs)[0]
        weights, shifts, ratios, scales, loads, damping, reaches, bent = self._parts(
            variance, shape
        )
        score, slopes = score_of_parts(weights, mean[None] + shifts * scales, ratios * scales, seen)

        by_shift = slopes.by_centre / ratios
        by_log_scale = slopes.by_log_sd + by_shift * shifts
        by_log_load = by_log_scale * (damping - 1 / (1 + loads)) / 2
        by_log_weight, pull = slopes.by_log_weight + by_log_load, by_log_scale * loads * damping
        by_whole_shift = by_shift - pull * shifts
        by_part = (
            by_log_weight - weights * over_parts(xp.add, by_log_weight),
            by_whole_shift * reaches,
            slopes.by_log_sd - pull * ratios**2 + by_whole_shift * shifts * (1 - reaches**-2),
        )
        sds = _SETTINGS[1, :, None].astype(bent.dtype)
        return score, Outputs(
            over_parts(xp.add, by_shift / scales)[0],
            over_parts(xp.add, by_log_scale / 2 + by_log_load)[0] / variance,
            xp.concatenate([each[1:] for each in by_part]) * sds * (1 - bent**2),
        )
