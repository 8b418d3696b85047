"""The posterior predictive: an equal mixture of one distribution per draw."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tercet.errors import TercetError
from tercet.predictive.base import Predictive
from tercet.predictive.gaussian import Gaussian, MomentMatched, expected_magnitude
from tercet.predictive.mixture import ConditionedMixture, Mixed, mean_over_pairs
from tercet.predictive.numerics import Array, Key, Randomness, as_array, in_jax, namespaces
from tercet.predictive.shared_effects import SharedEffects

_FEWEST_RESAMPLED = 256  # so that no weight is rounded by more than 0.4%


class _OverDraws(Mixed):
    effects: SharedEffects | None

    @property
    def num_draws(self) -> int:
        return self.parts.shape[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, draws={self.num_draws})"

    def components(self) -> Predictive:
        return self.parts

    def _truncated(self, low: Array, high: Array) -> "WeightedDraws":
        return WeightedDraws(*self._truncated_parts(low, high))

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        random = Randomness(key, self._first_array)
        draws = random.index(self.num_draws, sample_shape)
        xp, _ = namespaces(draws)
        chosen = self.parts._with_arrays(xp.asarray)[draws]
        if self.effects is None:
            return chosen.sample(random.key())
        return self.effects.sample(chosen, draws, random)


class WeightedDraws(ConditionedMixture):
    """Draws that each row weighs in its own way, once something is known of its target."""

    def components(self) -> Predictive:
        """Equal draws, by systematic resampling. Their mixture is only close to this one."""
        draws, *rows = self.parts.shape
        count = draws * math.ceil(_FEWEST_RESAMPLED / draws) if draws > 1 else 1
        reached = np.exp(self.log_weights).cumsum(axis=0)
        chosen = np.stack([(reached[:-1] < (k + 0.5) / count).sum(axis=0) for k in range(count)])
        return self.parts[chosen, *np.indices(rows)]

    def moment_matched(self) -> MomentMatched:
        return self.split_variance(*self.parts._mean_and_variance())

    def split_variance(self, means: Array, variances: Array) -> MomentMatched:
        """From each draw's mean and variance."""
        mean = self.average(means)
        return MomentMatched(mean, self.average(variances), self.average((means - mean) ** 2))

    def _truncated(self, low: Array, high: Array) -> "WeightedDraws":
        return WeightedDraws(*self._truncated_parts(low, high))


@dataclass(frozen=True, eq=False, repr=False)
class DrawMixture(_OverDraws):
    """p(y) = mean over draws s of parts[s](y), for any continuous family.

    Args:
        parts: Shaped `(S, *shape)`.
        effects: The part of each draw's centre that only some rows have in common.
    """

    parts: Predictive
    effects: SharedEffects | None = None


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorPredictive(_OverDraws):
    """p(y) = mean over draws s of N(y; draws[s], aleatoric_variance[s]).

    Args:
        draws: each draw's mean, shaped `(S, *shape)`.
        aleatoric_variance: one variance per target, `shape`, or per draw and target, `(S, *shape)`.

    >>> dist = PosteriorPredictive([0.0, 1.0, 3.0], [1.0, 4.0, 0.25])
    >>> round(float(dist.moment_matched().aleatoric_variance), 2)
    1.75
    """

    draws: Array
    aleatoric_variance: Array
    effects: SharedEffects | None = None

    def __post_init__(self) -> None:
        draws, variance = as_array(self.draws), as_array(self.aleatoric_variance)
        if draws.ndim == 0 or len(draws) == 0:
            raise TercetError(f"draws need a leading axis of at least one draw; got {draws.shape}")
        if variance.shape not in ((), draws.shape[1:], draws.shape):
            raise TercetError(
                f"aleatoric_variance must have shape {draws.shape[1:]} (one per target) or "
                f"{draws.shape} (one per draw and target); got {variance.shape}"
            )
        xp, _ = namespaces(draws, variance)
        if variance.shape != draws.shape:
            variance = xp.broadcast_to(variance, draws.shape[1:])
        object.__setattr__(self, "draws", xp.asarray(draws))
        object.__setattr__(self, "aleatoric_variance", xp.asarray(variance))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.draws.shape[1:])

    @property
    def parts(self) -> Gaussian:  # type: ignore[override]
        # A JAX array made under a trace must not outlive it, so only NumPy's are kept.
        return self._new_parts() if in_jax(self.draws) else self._kept_parts

    def _new_parts(self) -> Gaussian:
        xp, _ = namespaces(self.draws)
        return Gaussian(self.draws, xp.broadcast_to(self.aleatoric_variance**0.5, self.draws.shape))

    _kept_parts = cached_property(_new_parts)

    def __getitem__(self, index: Any) -> Self:
        index = (slice(None), *index) if isinstance(index, tuple) else (slice(None), index)
        xp, _ = namespaces(self.draws)
        variances = xp.broadcast_to(self.aleatoric_variance, self.draws.shape)
        return type(self)(self.draws[index], variances[index], self.effects and self.effects[index])

    def crps(self, y: Any) -> Array:
        """E|Y - y| - E|Y - Y'| / 2, each in closed form."""
        xp, _ = namespaces(y := self._for_each(y))
        y, loc, scale = xp.broadcast_arrays(y, self.draws, self.parts.scale)
        to_target = self.average(expected_magnitude(y - loc, scale))
        spread = mean_over_pairs(
            lambda a, b: expected_magnitude(a.loc - b.loc, (a.variance() + b.variance()) ** 0.5),
            self.parts,
        )
        return to_target - xp.broadcast_to(spread, to_target.shape) / 2
