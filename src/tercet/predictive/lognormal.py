"""Predictives for positive targets that were modelled on the log scale."""

from dataclasses import dataclass
from typing import Any, Self

from tercet.predictive.base import Predictive
from tercet.predictive.gaussian import Gaussian
from tercet.predictive.mixture import PosteriorPredictive, mean_over_pairs
from tercet.predictive.numerics import Array, Key, namespaces


class _Exponentiated(Predictive):
    """The distribution of exp(Z), in the original units, given that of Z as `log_target`."""

    log_target: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.log_target.shape

    def __getitem__(self, index: Any) -> Self:
        return self._from([self.log_target[index]])

    def _logs(self, y: Any) -> tuple[Any, Array, Array]:
        y = self._argument(y)
        xp, _ = namespaces(y)
        return xp, y <= 0, xp.log(xp.where(y <= 0, 1.0, y))

    def log_prob(self, y: Any) -> Array:
        xp, impossible, log_y = self._logs(y)
        return xp.where(impossible, -xp.inf, self.log_target.log_prob(log_y) - log_y)

    def cdf(self, y: Any) -> Array:
        xp, impossible, log_y = self._logs(y)
        return xp.where(impossible, 0.0, self.log_target.cdf(log_y))

    def log_survival(self, y: Any) -> Array:
        xp, impossible, log_y = self._logs(y)
        return xp.where(impossible, 0.0, self.log_target.log_survival(log_y))

    def quantile(self, p: Any) -> Array:
        logs = self.log_target.quantile(p)
        return namespaces(logs)[0].exp(logs)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        logs = self.log_target.sample(key, sample_shape)
        return namespaces(logs)[0].exp(logs)

    def crps(self, y: Any) -> Array:
        y = self._argument(y)
        xp, impossible, log_y = self._logs(y)
        _, special = namespaces(y)
        parts = LogNormal(self.log_target.components())
        logs = parts.log_target
        log_y, loc, scale, mean = xp.broadcast_arrays(
            xp.where(impossible, -xp.inf, log_y)[..., None],
            *(xp.moveaxis(array, 0, -1) for array in (logs.loc, logs.scale, parts.mean())),
        )
        z = (log_y - loc) / scale
        below, mass_below = special.ndtr(z).mean(axis=-1), (mean * special.ndtr(z - scale))
        to_target = y * (2 * below - 1) + (mean - 2 * mass_below).mean(axis=-1)
        spread = mean_over_pairs(_expected_distance, parts)
        return to_target - xp.broadcast_to(spread, to_target.shape) / 2


@dataclass(frozen=True, eq=False, repr=False)
class LogNormal(_Exponentiated):
    """Targets whose logarithm follows the Gaussian `log_target`."""

    log_target: Gaussian

    def mean(self) -> Array:
        logs = self.log_target
        return namespaces(logs.loc)[0].exp(logs.loc + logs.variance() / 2)

    def variance(self) -> Array:
        logs = self.log_target
        return namespaces(logs.loc)[0].expm1(logs.variance()) * self.mean() ** 2


@dataclass(frozen=True, eq=False, repr=False)
class LogPosteriorPredictive(_Exponentiated):
    """Targets whose logarithm follows the mixture `log_target`."""

    log_target: PosteriorPredictive

    def components(self) -> LogNormal:
        return LogNormal(self.log_target.components())

    def mean(self) -> Array:
        return self.components().mean().mean(axis=0)

    def variance(self) -> Array:
        return self.moment_matched().variance()


def _expected_distance(first: LogNormal, second: LogNormal) -> Array:
    """E|X - Y| for independent log-normals, by tilting each in turn."""
    a, b = first.log_target, second.log_target
    _, special = namespaces(a.loc)
    scale = (2 * (a.variance() + b.variance())) ** 0.5
    first_above = special.erf((a.loc - b.loc + a.variance()) / scale)
    second_above = special.erf((b.loc - a.loc + b.variance()) / scale)
    return first.mean() * first_above + second.mean() * second_above
