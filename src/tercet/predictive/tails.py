"""What a design takes from a tail: a tolerance limit, the expected shortfall, a far quantile."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from tercet.errors import TercetError, require_choice, require_level
from tercet.predictive.numerics import LOG_ZERO, Array

if TYPE_CHECKING:
    from tercet.predictive.base import Predictive

_SIDES = {"lower": -1, "upper": 1}
_LOG_FAR_TAIL = math.log(1e-12)  # beyond it, a probability near 1 has too few digits
_BISECTIONS = 60


def tolerance_limit(dist: "Predictive", content: float, confidence: float, side: str) -> Array:
    """Each draw has its own quantile. The limit lies outside those of `confidence` of the draws."""
    require_level("content", content)
    require_level("confidence", confidence)
    require_choice("side", side, _SIDES)
    sign = _SIDES[side]
    outward = np.sort(sign * dist._as_draws().quantile(0.5 + sign * (content - 0.5)), axis=0)
    count = len(outward)
    # A further draw, such as the truth, is below the k-th of S with probability k / (S + 1).
    rank = math.ceil(round(confidence * (count + 1), 9))
    if rank <= count or count == 1:
        return sign * outward[min(rank, count) - 1]
    # Too few draws reach so far: take the one-sided prediction limit of a normal sample.
    reach = special.stdtrit(count - 1, confidence) * math.sqrt(1 + 1 / count)
    further = np.maximum(
        outward.mean(axis=0) + reach * outward.std(axis=0, ddof=1) - outward[-1], 0
    )
    if dist.step:
        further = np.ceil(further / dist.step) * dist.step
    return np.clip(sign * (outward[-1] + further), dist.quantile(0.0), dist.quantile(1.0))


def expected_shortfall(dist: "Predictive", level: float, side: str) -> Array:
    """q + E[Y - q; Y beyond q] / (1 - level), for the quantile q at which the tail starts.

    This form is right even where q has mass of its own (Rockafellar and Uryasev, 2002).
    """
    require_level("level", level)
    require_choice("side", side, _SIDES)
    start = dist.quantile(0.5 + _SIDES[side] * (level - 0.5))
    endless = np.full(dist.shape, np.inf)
    low, high = (start, endless) if side == "upper" else (-endless, start)
    log_mass = dist.log_mass(low, high)
    excess = dist._truncated(*unless_empty(low, high, log_mass)).mean() - start
    return start + np.exp(log_mass) * excess / (1 - level)


def given_above(dist: "Predictive", age: Array) -> "Predictive":
    if age.shape != dist.shape or np.isnan(age).any():
        raise TercetError(f"age must be a number, or numbers of shape {dist.shape}; got {age!r}")
    if (impossible := dist.log_survival(age) <= LOG_ZERO).any():
        place = f" in row {np.argwhere(impossible)[0, 0]}" if dist.shape else ""
        raise TercetError(
            f"the distribution gives no chance of a value above {age[impossible][0]:g}{place}"
        )
    return dist._truncated(age, np.full(dist.shape, np.inf))


def unless_empty(low: Array, high: Array, log_mass: Array) -> tuple[Array, Array]:
    """The whole line in place of a stretch with no mass, on which nothing can be conditioned."""
    is_empty = log_mass <= LOG_ZERO
    return np.where(is_empty, -np.inf, low), np.where(is_empty, np.inf, high)


def tail_quantile(dist: "Predictive", log_tail: Array, side: Array) -> Array:
    """The y that has a tail of this log probability: above it where `side` is 1, else below."""
    is_far = np.isfinite(log_tail) & (log_tail < _LOG_FAR_TAIL)
    tail = np.exp(np.where(is_far, _LOG_FAR_TAIL, log_tail))
    near = dist.quantile(np.where(side > 0, 1 - tail, tail))
    if not is_far.any():
        return near

    def falls_short(y: Array) -> Array:
        with np.errstate(divide="ignore"):
            return is_far & (np.where(side > 0, dist.log_survival(y), dist.log_cdf(y)) > log_tail)

    inner, stride = np.where(is_far, near, 0) - side * dist.step, side * dist.variance() ** 0.5
    while (short := falls_short(inner + stride)).any():
        stride = np.where(short, 2 * stride, stride)
    for _ in range(_BISECTIONS):
        stride = stride / 2
        inner = np.where(falls_short(inner + stride), inner + stride, inner)
    if dist.step:
        inner = near + dist.step * np.round((inner - np.where(is_far, near, 0)) / dist.step)
    return np.where(is_far, inner, near)
