"""Rising maps z = forward(y), from a target's own scale to one on which its noise is simple."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import scipy.special

from tercet.errors import TercetError, require_positive
from tercet.predictive.base import Predictive
from tercet.predictive.gaussian import Gaussian
from tercet.predictive.numerics import HALF_LOG_TWO_PI, Array, gauss_legendre, namespaces

PartialMoments = tuple[Array, Array]
"""E[(Y - centre) 1(start < Z < stop)], and the same with (Y - centre) squared."""

_NODES, _WEIGHTS = gauss_legendre(32)
_FARTHEST_SCORE = 6.0  # beyond it lies a billionth of the mass


class Warp(ABC):
    """A warp of your own is a frozen dataclass of numbers with the three abstract methods."""

    @property
    def domain(self) -> tuple[float, float]:
        """The targets that it maps to minus and to plus infinity."""
        return -math.inf, math.inf

    @abstractmethod
    def forward(self, y: Array) -> Array:
        """z, for `y` inside the domain."""

    @abstractmethod
    def inverse(self, z: Array) -> Array: ...

    @abstractmethod
    def log_slope(self, y: Array) -> Array:
        """log dz/dy."""

    def partial_moments(
        self, latent: Predictive, start: Array, stop: Array, centre: Array
    ) -> PartialMoments:
        """The sums for Y = inverse(Z) and Z ~ `latent`, by quadrature over Z's normal score."""
        is_normal = type(latent) is Gaussian
        low, high = (
            np.clip(scipy.special.ndtri(latent.cdf(end)), -_FARTHEST_SCORE, _FARTHEST_SCORE)
            for end in (start, stop)
        )
        first = second = 0.0
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            score = low + node * (high - low)
            if is_normal:
                z = latent.loc + latent.scale * score  # type: ignore[attr-defined]
            else:
                z = latent.quantile(scipy.special.ndtr(score))
            mass = weight * (high - low) * np.exp(-(score**2) / 2 - HALF_LOG_TWO_PI)
            deviation = self.inverse(z) - centre
            first, second = first + mass * deviation, second + mass * deviation**2
        return first, second


@dataclass(frozen=True)
class Line(Warp):
    """z = (y - origin) / scale. With the defaults it changes nothing."""

    origin: float = 0.0
    scale: float = 1.0

    def forward(self, y: Array) -> Array:
        return (y - self.origin) / self.scale

    def inverse(self, z: Array) -> Array:
        return self.origin + self.scale * z

    def log_slope(self, y: Array) -> Array:
        return namespaces(y)[0].full_like(y, -math.log(self.scale))

    def partial_moments(
        self, latent: Predictive, start: Array, stop: Array, centre: Array
    ) -> PartialMoments:
        """From the moments of a truncated standard normal U, as Y - centre = offset + scale U."""
        if type(latent) is not Gaussian:
            return super().partial_moments(latent, start, stop, centre)
        a, b = (np.clip((end - latent.loc) / latent.scale, -40, 40) for end in (start, stop))
        height_a, height_b = (np.exp(-(u**2) / 2 - HALF_LOG_TWO_PI) for u in (a, b))
        mass = _normal_mass(a, b)
        mean, square = height_a - height_b, mass + a * height_a - b * height_b
        offset, scale = self.inverse(latent.loc) - centre, self.scale * latent.scale
        return (
            offset * mass + scale * mean,
            offset**2 * mass + 2 * offset * scale * mean + scale**2 * square,
        )


@dataclass(frozen=True)
class Log(Warp):
    """z = log(y - origin), for targets whose noise grows with their size."""

    origin: float = 0.0

    @property
    def domain(self) -> tuple[float, float]:
        return self.origin, math.inf

    def forward(self, y: Array) -> Array:
        return namespaces(y)[0].log(y - self.origin)

    def inverse(self, z: Array) -> Array:
        return self.origin + namespaces(z)[0].exp(z)

    def log_slope(self, y: Array) -> Array:
        return -self.forward(y)

    def partial_moments(
        self, latent: Predictive, start: Array, stop: Array, centre: Array
    ) -> PartialMoments:
        if type(latent) is not Gaussian:
            return super().partial_moments(latent, start, stop, centre)
        mass, once, twice = (_expected_exponential(latent, k, start, stop) for k in (0, 1, 2))
        offset = self.origin - centre
        return once + offset * mass, twice + 2 * offset * once + offset**2 * mass


@dataclass(frozen=True)
class Asinh(Warp):
    """z = asinh((y - origin) / knee): a line near `origin`, and a logarithm in both tails."""

    origin: float = 0.0
    knee: float = 1.0

    def __post_init__(self) -> None:
        require_positive("knee", self.knee)

    def forward(self, y: Array) -> Array:
        return namespaces(y)[0].arcsinh((y - self.origin) / self.knee)

    def inverse(self, z: Array) -> Array:
        return self.origin + self.knee * namespaces(z)[0].sinh(z)

    def log_slope(self, y: Array) -> Array:
        xp, _ = namespaces(y)
        return -xp.log(xp.hypot(y - self.origin, self.knee))

    def partial_moments(
        self, latent: Predictive, start: Array, stop: Array, centre: Array
    ) -> PartialMoments:
        if type(latent) is not Gaussian:
            return super().partial_moments(latent, start, stop, centre)
        e = {k: _expected_exponential(latent, k, start, stop) for k in range(-2, 3)}
        once, twice = self.knee * (e[1] - e[-1]) / 2, self.knee**2 * (e[2] - 2 * e[0] + e[-2]) / 4
        offset = self.origin - centre
        return once + offset * e[0], twice + 2 * offset * once + offset**2 * e[0]


@dataclass(frozen=True)
class Logit(Warp):
    """z = log((y - low) / (high - y)), for a share."""

    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise TercetError(f"Logit needs finite numbers with low < high; got {self!r}")

    @property
    def domain(self) -> tuple[float, float]:
        return self.low, self.high

    def forward(self, y: Array) -> Array:
        xp, _ = namespaces(y)
        return xp.log(y - self.low) - xp.log(self.high - y)

    def inverse(self, z: Array) -> Array:
        return self.low + (self.high - self.low) * namespaces(z)[1].expit(z)

    def log_slope(self, y: Array) -> Array:
        xp, _ = namespaces(y)
        return math.log(self.high - self.low) - xp.log(y - self.low) - xp.log(self.high - y)


@dataclass(frozen=True)
class Straightened(Warp):
    """`curve` from `low` to `high`, and its tangents beyond. None leaves that side curved.

    A logarithm that goes on straight above the largest target seen cannot turn a little doubt
    into a mean of 1e14; one that goes on straight below the least claims no floor.
    """

    curve: Warp
    low: float | None = None
    high: float | None = None

    @property
    def domain(self) -> tuple[float, float]:
        low, high = self.curve.domain
        return low if self.low is None else -math.inf, high if self.high is None else math.inf

    def _knots(self) -> tuple[float, float]:
        """The ends of the curved part, in z."""
        return (
            -math.inf if self.low is None else float(self.curve.forward(np.array(self.low))),
            math.inf if self.high is None else float(self.curve.forward(np.array(self.high))),
        )

    def _tangent(self, y: float) -> Line:
        scale = math.exp(-self.curve.log_slope(np.array(y)))
        return Line(y - scale * float(self.curve.forward(np.array(y))), scale)

    def forward(self, y: Array) -> Array:
        xp, _ = namespaces(y)
        inside = xp.clip(y, self.low, self.high)
        return self.curve.forward(inside) + (y - inside) * xp.exp(self.curve.log_slope(inside))

    def inverse(self, z: Array) -> Array:
        xp, _ = namespaces(z)
        low, high = self._knots()
        y = self.curve.inverse(xp.clip(z, low, high))
        if self.low is not None:
            y = y + xp.minimum(z - low, 0) * self._tangent(self.low).scale
        if self.high is not None:
            y = y + xp.maximum(z - high, 0) * self._tangent(self.high).scale
        return y

    def log_slope(self, y: Array) -> Array:
        return self.curve.log_slope(namespaces(y)[0].clip(y, self.low, self.high))

    def partial_moments(
        self, latent: Predictive, start: Array, stop: Array, centre: Array
    ) -> PartialMoments:
        low, high = self._knots()
        pieces: list[tuple[Warp, float, float]] = [(self.curve, low, high)]
        pieces += [] if self.low is None else [(self._tangent(self.low), -math.inf, low)]
        pieces += [] if self.high is None else [(self._tangent(self.high), high, math.inf)]
        sums = [
            piece.partial_moments(latent, np.clip(start, a, b), np.clip(stop, a, b), centre)
            for piece, a, b in pieces
            if np.any(start < b) and np.any(stop > a)
        ]
        return sum(first for first, _ in sums), sum(second for _, second in sums)


def _normal_mass(a: Array, b: Array) -> Array:
    """Phi(b) - Phi(a), from whichever tail keeps the digits."""
    sign = np.where(a > 0, -1.0, 1.0)
    return sign * (scipy.special.ndtr(sign * b) - scipy.special.ndtr(sign * a))


def _expected_exponential(z: Gaussian, rate: float, start: Array, stop: Array) -> Array:
    """E[exp(k Z) 1(start < Z < stop)] = exp(k m + k^2 s^2 / 2) P(start < Z + k s^2 < stop)."""
    shifted, log_whole = z.loc + rate * z.variance(), rate * (z.loc + rate * z.variance() / 2)
    if np.all(log_whole < 300):  # then no factor overflows, and no mass that matters underflows
        return np.exp(log_whole) * _normal_mass(
            (start - shifted) / z.scale, (stop - shifted) / z.scale
        )
    log_mass = np.where(start < stop, Gaussian(shifted, z.scale).log_mass(start, stop), -np.inf)
    ceiling = rate * (stop if rate > 0 else start) if rate else 0  # rounding must not pass it
    return np.exp(np.minimum(log_whole + log_mass, ceiling))
