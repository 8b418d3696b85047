"""Student's t distribution."""

import math
from dataclasses import dataclass, field
from typing import Any

import scipy.special

from tercet.predictive.base import Predictive
from tercet.predictive.numerics import Array, bisect, in_jax, namespaces
from tercet.predictive.tree import STATIC

_FARTHEST_ASINH = 40.0  # sinh of this is past any quantile that float32 can ask for


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Predictive):
    """`loc + scale * T`, where T has `df` degrees of freedom. Its variance is finite above 2.

    >>> round(float(StudentT(0.0, 1.0, df=4).quantile(0.975)), 3)
    2.776
    """

    loc: Array
    scale: Array
    df: float = field(metadata=STATIC)

    def mean(self) -> Array:
        return self.loc

    def variance(self) -> Array:
        return self.scale**2 * self.df / (self.df - 2) if self.df > 2 else self.scale * math.inf

    def log_prob(self, y: Any) -> Array:
        y, loc, scale = self.with_fields(y)
        xp, df = namespaces(y)[0], self.df
        constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df * math.pi) / 2
        return constant - xp.log(scale) - (df + 1) / 2 * xp.log1p(((y - loc) / scale) ** 2 / df)

    def _standard_cdf(self, t: Array) -> Array:
        if not in_jax(t):
            return scipy.special.stdtr(self.df, t)
        xp, special = namespaces(t)
        # The incomplete beta function has no finite slope at 1, which is where t is 0.
        tail = special.betainc(self.df / 2, 0.5, xp.minimum(self.df / (self.df + t**2), 1 - 1e-7))
        return xp.where(t < 0, tail / 2, 1 - tail / 2)

    def cdf(self, y: Any) -> Array:
        y, loc, scale = self.with_fields(y)
        return self._standard_cdf((y - loc) / scale)

    def log_survival(self, y: Any) -> Array:
        y, loc, scale = self.with_fields(y)
        return StudentT(-loc, scale, self.df).log_cdf(-y)

    def quantile(self, p: Any) -> Array:
        p, loc, scale = self._paired(self._probability(p))
        xp, _ = namespaces(p)
        if in_jax(p):
            reach = xp.full_like(p, _FARTHEST_ASINH)
            t = xp.sinh(bisect(lambda u: self._standard_cdf(xp.sinh(u)) - p, -reach, reach))
        else:
            t = scipy.special.stdtrit(self.df, p)
        return loc + scale * xp.where(p == 0, -xp.inf, xp.where(p == 1, xp.inf, t))
