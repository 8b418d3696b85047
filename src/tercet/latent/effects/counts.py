"""Predictives for counts whose linear predictor is normal. They compute in NumPy float64.

Each probability is an integral over the predictor, on a grid laid where the integrand varies. A
grid that followed the normal alone would give large counts a comb of spikes.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special, stats

from tercet.predictive import MomentMatched, Predictive
from tercet.predictive.numerics import NORMAL_DRAWS, Array, Key, numpy_generator

# The trapezoid rule converges geometrically on smooth bumps. The width allows exponential tails.
_GRID = np.linspace(-18, 18, 145)
_NORMAL = np.linspace(-8, 8, 65)
_NORMAL_WEIGHTS = special.softmax(-0.5 * _NORMAL**2)
_CRPS_BLOCKS = 200
_LARGEST_COUNT = 2.0**53


class _Counts(Predictive):
    """Counts, given a predictor that is N(loc, group_variance + doubt).

    `group_variance` is a new group's effect, which is aleatoric; `doubt` is epistemic.
    """

    loc: Array
    group_variance: Array
    doubt: Array

    @abstractmethod
    def _given(self, predictor: Array) -> tuple[Any, tuple[Array, ...]]:
        """The SciPy distribution at a known predictor, and its arguments."""

    @abstractmethod
    def _moments(self, loc: Array, variance: Array) -> tuple[Array, Array]:
        """The count's mean and variance for a predictor N(loc, variance)."""

    @abstractmethod
    def _threshold(self, y: Array) -> tuple[Array, Array, Array]:
        """A count exceeds `y` when the predictor exceeds a random threshold.

        Returns the threshold's sd, and its nodes and log weights along a new first axis.
        """

    def _most(self) -> Array:
        return np.inf

    def _scale(self) -> Array:
        return np.sqrt(np.maximum(self.group_variance + self.doubt, 1e-24))

    def _spread_to(self, value: Array) -> tuple[Array, "_Counts"]:
        value, *fields = self._paired(value)
        return value, self._from(fields)

    @property
    def step(self) -> float:
        """The distance between possible values."""
        return 1.0

    def mean(self) -> Array:
        return self._moments(self.loc, self._scale() ** 2)[0]

    def variance(self) -> Array:
        return self._moments(self.loc, self._scale() ** 2)[1]

    def moment_matched(self) -> MomentMatched:
        mean, epistemic = self.mean(), 0.0
        for node, weight in zip(_NORMAL, _NORMAL_WEIGHTS, strict=True):
            given = self._moments(self.loc + node * np.sqrt(self.doubt), self.group_variance)[0]
            epistemic += weight * (given - mean) ** 2
        return MomentMatched(mean, self.variance() - epistemic, epistemic)

    def _as_draws(self) -> "_Counts":
        shift, each = self._spread_to(np.multiply.outer(NORMAL_DRAWS, np.sqrt(self.doubt)))
        return replace(each, loc=each.loc + shift, doubt=0.0)  # type: ignore[type-var]

    def log_prob(self, y: Any) -> Array:
        y, each = self._spread_to(self._argument(y))
        possible = (y >= 0) & (y <= np.minimum(each._most(), _LARGEST_COUNT)) & (y == np.floor(y))
        count, scale = np.where(possible, y, 0.0), each._scale()
        low, high = np.minimum(each.loc, 0) - 50, np.maximum(each.loc, 0) + 50
        for _ in range(50):  # bisect for the integrand's peak
            peak = (low + high) / 2
            mean, variance = each._moments(peak, 0.0)
            rising = count - mean > (peak - each.loc) / scale**2
            low, high = np.where(rising, peak, low), np.where(rising, high, peak)
        width = (variance + scale**-2) ** -0.5
        nodes = peak + np.multiply.outer(_GRID, width)
        family, arguments = each._given(nodes)
        terms = family.logpmf(count, *arguments) + stats.norm.logpdf(nodes, each.loc, scale)
        total = special.logsumexp(terms, axis=0) + np.log(width * (_GRID[1] - _GRID[0]))
        return np.where(possible, total, np.where(np.isnan(y), np.nan, -np.inf))

    def _tail(self, y: Array, upper: bool) -> Array:
        """P(count > y) or P(count <= y), integrating over whichever variable is narrower."""
        y, each = self._spread_to(np.floor(y))
        inside = (y >= 0) & (y < each._most())
        tail = np.where(np.isnan(y), np.nan, (y < 0) == upper)
        y, each = y[inside], each[inside]
        scale, (sd, nodes, log_weights) = each._scale(), each._threshold(y)
        beyond = special.ndtr((1 if upper else -1) * (each.loc - nodes) / scale)
        found = (special.softmax(log_weights, axis=0) * beyond).sum(axis=0)
        narrow = scale < sd
        predictor = each.loc[narrow] + np.multiply.outer(_NORMAL, scale[narrow])
        family, arguments = each[narrow]._given(predictor)
        found[narrow] = _NORMAL_WEIGHTS @ (family.sf if upper else family.cdf)(
            y[narrow], *arguments
        )
        tail[inside] = np.minimum(found, 1.0)
        return tail

    def cdf(self, y: Any) -> Array:
        return self._tail(self._argument(y), upper=False)

    def cdf_below(self, y: Any) -> Array:
        """P(count < y), which leaves out the mass at `y` itself."""
        return self._tail(np.ceil(self._argument(y)) - 1, upper=False)

    def log_survival(self, y: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self._tail(self._argument(y), upper=True))

    def quantile(self, p: Any) -> Array:
        """The least count whose cdf reaches `p`. So intervals hold at least their level."""
        p, each = self._spread_to(self._probability(p))
        # Cantelli's inequality bounds a quantile by the mean and the variance.
        odds = p / np.where(p < 1, 1 - p, np.inf)
        bound = np.ceil(each.mean() + np.sqrt(each.variance() * odds))
        low, high = np.full(p.shape, -1.0), np.array(np.minimum(bound, _LARGEST_COUNT))
        while (open_ := high - low > 1).any():
            middle = np.floor((low + high) / 2)[open_]
            reached = each[open_].cdf(middle) >= p[open_]
            low[open_] = np.where(reached, low[open_], middle)
            high[open_] = np.where(reached, middle, high[open_])
        return np.where(p == 1, each._most(), high)

    def crps(self, y: Any) -> Array:
        """The integral of (cdf - step at y)^2: count by count, or in blocks where they are many."""
        y, each = self._spread_to(self._argument(y))
        low, high = each.quantile(1e-5), each.quantile(1 - 1e-5) + 1
        spacings = [space(low + 1, high + 1, _CRPS_BLOCKS) for space in (np.linspace, np.geomspace)]
        edges = np.sort(np.concatenate(spacings).round(), axis=0) - 1
        total = np.array(np.maximum(low - y, 0) + np.maximum(y - high, 0))
        for left, right in pairwise(edges):
            used = np.asarray(right > left)
            left, right, part = left[used], right[used], each[used]
            below = part.cdf(np.stack([left, right - 1])).mean(axis=0)
            cut = np.clip(y[used], left, right)
            total[used] += (cut - left) * below**2 + (right - cut) * (1 - below) ** 2
        return total

    def _predictors(self, rng: np.random.Generator, sample_shape: tuple[int, ...]) -> Array:
        return rng.normal(self.loc, self._scale(), (*sample_shape, *self.shape))

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        rng, shape = numpy_generator(key), (*sample_shape, *self.shape)
        family, arguments = self._given(self._predictors(rng, sample_shape))
        return np.asarray(family.rvs(*arguments, size=shape, random_state=rng), dtype=np.float64)


@dataclass(frozen=True, eq=False, repr=False)
class PoissonLogNormal(_Counts):
    """Poisson counts whose log mean is N(loc, group_variance + doubt).

    >>> PoissonLogNormal(3.0, 0.2, 0.05).interval(0.9)
    array([ 7., 47.])
    """

    loc: Array
    group_variance: Array
    doubt: Array

    def _given(self, predictor: Array) -> tuple[Any, tuple[Array, ...]]:
        return stats.poisson, (np.exp(np.minimum(predictor, 700)),)

    def _moments(self, loc: Array, variance: Array) -> tuple[Array, Array]:
        mean = np.exp(loc + variance / 2)
        return mean, mean + mean**2 * np.expm1(variance)

    def _threshold(self, y: Array) -> tuple[Array, Array, Array]:
        # The log of a Gamma(y + 1) variable: the time of event number y + 1.
        sd = np.sqrt(special.polygamma(1, y + 1))
        away = np.multiply.outer(_GRID, sd)
        return sd, np.log(y + 1) + away, (y + 1) * (away - np.expm1(away))


@dataclass(frozen=True, eq=False, repr=False)
class BinomialLogitNormal(_Counts):
    """Successes in `trials`, whose log odds are N(loc, group_variance + doubt).

    >>> BinomialLogitNormal(-1.0, 4.0, 0.0, trials=4).log_prob([0, 4]).round(3)
    array([-0.989, -2.132])
    """

    loc: Array
    group_variance: Array
    doubt: Array
    trials: Array

    def _most(self) -> Array:
        return self.trials

    def _given(self, predictor: Array) -> tuple[Any, tuple[Array, ...]]:
        return stats.binom, (self.trials.astype(np.int64), special.expit(predictor))

    def _moments(self, loc: Array, variance: Array) -> tuple[Array, Array]:
        chance = square = 0.0
        rule = zip(_NORMAL, _NORMAL_WEIGHTS, strict=True) if np.any(variance) else [(0.0, 1.0)]
        for node, weight in rule:
            given = special.expit(loc + node * np.sqrt(variance))
            chance, square = chance + weight * given, square + weight * given**2
        n = self.trials
        return n * chance, n * (chance - square) + n**2 * (square - chance**2)

    def _threshold(self, y: Array) -> tuple[Array, Array, Array]:
        # The logit of a Beta(y + 1, trials - y) variable: the trials' order statistic y + 1.
        a, b = y + 1, self.trials - y
        sd = np.sqrt(special.polygamma(1, a) + special.polygamma(1, b))
        nodes = np.log(a / b) + np.multiply.outer(_GRID, sd)
        return sd, nodes, a * special.log_expit(nodes) + b * special.log_expit(-nodes)
