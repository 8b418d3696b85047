"""The sandwich covariance of an M-estimate, and its correction for few groups.

With scores g_i, Hessians H_i and A = -sum H_i, the sandwich is inv(A) (sum g_i g_i') inv(A).
It is too small with few groups, because the estimate has moved towards each of them. In
coordinates where A = I, group i has the leverage matrix L_i = -H_i, and its score has shrunk by
(I - L_i)^(1/2). Kauermann and Carroll's correction undoes that. Bell and McCaffrey's degrees of
freedom then allow for the noise in the sandwich itself.

Both were derived for regression coefficients, whose H_i hold no residuals. The terms of H_i that
link a coefficient to a variance are residuals and little else. Left in, they give one outlying
group a leverage near 1 and widen every interval, so the leverages come from `working` Hessians
without them.
"""

from typing import Protocol

import numpy as np
import scipy.stats

from tercet.latent.variational.profile import curvatures
from tercet.predictive.numerics import Array

# Past this leverage a group's score says little, and the model's own curvature stands in for it.
_MAX_LEVERAGE = 0.9


def inverse_root(hessian: Array) -> Array:
    """R such that R R' = inv(-hessian)."""
    values, vectors, scale = curvatures(hessian)
    return vectors / np.sqrt(values) / scale[:, None]


def inverse(hessian: Array) -> Array:
    """inv(-hessian), whatever the parameters' scales."""
    root = inverse_root(hessian)
    return root @ root.T


def _spectral(values: Array, vectors: Array) -> Array:
    return (vectors * values[:, None, :]) @ vectors.mT


def uncoupled(hessians: Array, is_scale: Array) -> Array:
    """The Hessians without the terms that link a scale parameter to any other kind."""
    return hessians * np.equal.outer(is_scale, is_scale)


class Errors(Protocol):
    """Covariances `(p, p)` of the estimates.

    Attributes:
        profiled: inv(A), which trusts the model.
        plain: the one that standard errors come from.
        corrected: the one that intervals come from, which allows for few groups.
        unreplicated: the part of `plain` taken from `profiled`, along directions that one group
            decides alone. Its score is zero there, whatever the error.
    """

    profiled: Array
    plain: Array
    corrected: Array
    unreplicated: Array

    def degrees_of_freedom(self, contrast: Array) -> float:
        """Satterthwaite's degrees of freedom for the corrected variance of `contrast @ theta`."""


class Sandwich:
    """`Errors` from each group's score `(n, p)`, Hessian and working Hessian `(n, p, p)`."""

    def __init__(self, scores: Array, hessians: Array, working: Array) -> None:
        root = inverse_root(working.sum(axis=0))
        leverage, vectors = np.linalg.eigh(-root.T @ working @ root)
        alone = np.abs(leverage - 1) < 1e-6
        # An observed Hessian need not be concave, so its leverages can stray outside [0, 1].
        leverage = leverage.clip(0, 1)
        stretch = 1 / (1 - np.minimum(leverage, _MAX_LEVERAGE))
        missed = _spectral(leverage * (1 - (1 - leverage) * stretch), vectors).sum(axis=0)
        whitened = scores @ root
        stretched = np.einsum("nij,nj->ni", _spectral(np.sqrt(stretch), vectors), whitened)

        self.profiled = inverse(hessians.sum(axis=0))
        bread = self.profiled @ -working.sum(axis=0) @ root  # from whitened scores to estimates
        self.unreplicated = bread @ _spectral(alone, vectors).sum(axis=0) @ bread.T
        self.plain = bread @ whitened.T @ whitened @ bread.T + self.unreplicated
        self.corrected = bread @ (stretched.T @ stretched + missed) @ bread.T
        self._bread, self._vectors = bread, vectors
        self._leverage, self._stretch = leverage, stretch

    def degrees_of_freedom(self, contrast: Array) -> float:
        # The variance is a quadratic form with the eigenvalues of diag(own) - shared shared'.
        along = (contrast @ self._bread) @ self._vectors * np.sqrt(self._stretch)
        own = (self._leverage * along**2).sum(axis=1)
        shared = np.einsum("nij,nj->ni", self._vectors, self._leverage * along)
        overlap = (shared**2).sum(axis=1)
        squares = own @ own - 2 * own @ overlap + ((shared.T @ shared) ** 2).sum()
        trace = own.sum() - overlap.sum()
        return float(np.clip(trace**2 / squares if squares > 0 else 1, 1, len(own) - 1))


def critical_value(level: float, degrees_of_freedom: Array) -> Array:
    return scipy.stats.t.ppf((1 + level) / 2, degrees_of_freedom)


def positive_interval(
    estimate: float, error: float, critical: float, groups: int
) -> tuple[float, float]:
    """An interval for a positive parameter, symmetric in log(parameter + shift).

    A variance between groups is measured through noise: what follows a scaled chi-square is the
    variance plus the noise's share, and the standard error tells how large that sum is. Without
    the shift, an estimate near zero would get an absurd upper end and could never reach zero.

    >>> [round(end, 2) for end in positive_interval(0.01, 0.1, 2.0, groups=51)]
    [0.0, 0.26]
    """
    total = max(estimate, error * np.sqrt((groups - 1) / 2))
    if total <= 0:
        return 0.0, 0.0
    lower, upper = estimate + total * np.expm1(np.array([-1, 1]) * critical * error / total)
    return max(float(lower), 0.0), float(upper)
