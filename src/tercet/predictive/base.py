"""What all predictive distributions share."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tercet.errors import TercetError, require_level
from tercet.predictive.crps import crps_by_quadrature, panel_edges
from tercet.predictive.numerics import (
    LOG_ZERO,
    Array,
    Key,
    Randomness,
    as_array,
    in_jax,
    is_traced,
    log_difference,
    namespaces,
)
from tercet.predictive.tree import ArrayTree, _field_names

if TYPE_CHECKING:
    from tercet.predictive.gaussian import MomentMatched
    from tercet.predictive.shared_effects import SharedEffects


def require_same_shape(targets: tuple[int, ...], predicted: tuple[int, ...], by: str) -> None:
    """Refuse targets that would broadcast against predictions instead of matching them."""
    if targets == predicted:
        return
    advice = ""
    if predicted == (*targets, 1):
        advice = "; reshape them with targets[:, None]"
    elif targets == (*predicted, 1):
        advice = "; reshape them with targets[:, 0]"
    raise TercetError(f"targets have shape {targets} but {by} predicts {predicted}{advice}")


class Predictive(ArrayTree, ABC):
    """Distributions of a target, one per element of `shape`.

    Built from JAX arrays, a predictive computes in JAX; built from anything else, in NumPy
    float64. Either way it is a pytree. Arguments named `y` or `p` are a scalar, an array of
    `shape`, or such arrays stacked along leading axes. No other broadcasting is allowed.

    A family of your own is a frozen dataclass of arrays with the five abstract methods.
    """

    def __post_init__(self) -> None:
        self._align_fields()

    def _align_fields(self) -> None:
        """Make every field an array of one shape; only a scalar may stand for a whole array."""
        names, _ = _field_names(type(self))
        arrays = [as_array(getattr(self, name)) for name in names]
        shapes = {array.shape for array in arrays if array.ndim}
        if len(shapes) > 1:
            found = ", ".join(f"{n} {a.shape}" for n, a in zip(names, arrays, strict=True))
            raise TercetError(f"{type(self).__name__} needs arrays of one shape; got {found}")
        xp, _ = namespaces(*arrays)
        shape = shapes.pop() if shapes else ()
        for name, array in zip(names, arrays, strict=True):
            same = xp is np and array.shape == shape
            object.__setattr__(self, name, array if same else xp.broadcast_to(array, shape))

    def _argument(self, value: Any) -> Array:
        """Check an argument's shape, and move it to the array library that will compute."""
        if not is_traced(value):
            value = np.asarray(value, dtype=np.float64)
        shape = self.shape
        if value.ndim and shape and value.shape[-len(shape) :] != shape:
            require_same_shape(value.shape, shape, "the distribution")
        xp, _ = namespaces(value, self._first_array)
        return xp.asarray(value) if value.ndim else xp.broadcast_to(xp.asarray(value), shape)

    def _probability(self, p: Any) -> Array:
        if not is_traced(p) and not np.all(np.abs(np.asarray(p) - 0.5) <= 0.5):
            raise TercetError(f"a quantile's probability must lie between 0 and 1; got {p!r}")
        return self._argument(p)

    def _paired(self, value: Array) -> list[Array]:
        xp, _ = namespaces(value)
        return list(xp.broadcast_arrays(value, *self._flatten()[0]))

    @classmethod
    def _from(cls, fields: Any) -> Self:
        return cls._unflatten((), fields)

    def with_fields(self, y: Any) -> list[Array]:
        """`y`, checked, and then every field, all broadcast to one shape for a formula."""
        return self._paired(self._argument(y))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the targets."""
        return tuple(getattr(self, _field_names(type(self))[0][0]).shape)

    @property
    def step(self) -> float:
        """The spacing of the values that a target can take: 1 for a count, 0 if continuous."""
        return 0.0

    @property
    def bounds(self) -> tuple[float, float]:
        """Limits that no target passes, and on which it may have mass; infinite if none."""
        return -np.inf, np.inf

    def __getitem__(self, index: Any) -> Self:
        """The distributions at `index`, as in `dist[:10]` or `dist[:, 0]`."""
        return self._with_children(lambda child: child[index])

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    def to_numpy(self) -> Self:
        """The same distributions, computing in NumPy float64."""
        return self._with_arrays(lambda array: np.asarray(array, dtype=np.float64))

    def components(self) -> "Predictive":
        """One distribution per draw, shaped `(draws, *shape)`; this one is their equal mixture."""
        return self[None]

    def pooled(self, effects: "SharedEffects | None" = None) -> "Predictive":
        """The inverse of `components`: the equal mixture of the draws along the first axis."""
        from tercet.predictive.draws import DrawMixture

        return DrawMixture(self, effects=effects)

    @abstractmethod
    def mean(self) -> Array:
        """The expected target."""

    @abstractmethod
    def variance(self) -> Array:
        """The total variance: aleatoric plus epistemic."""

    @abstractmethod
    def log_prob(self, y: Any) -> Array:
        """The log density at `y`: for a cell, its mass over its width; on a bound, the mass."""

    @abstractmethod
    def cdf(self, y: Any) -> Array:
        """P(Y <= y), which includes any mass at `y`."""

    @abstractmethod
    def quantile(self, p: Any) -> Array:
        """The least target whose cdf reaches `p`."""

    def cdf_below(self, y: Any) -> Array:
        """P(Y < y), which leaves out any mass at `y`."""
        return self.cdf(y)

    def log_cdf(self, y: Any) -> Array:
        """log P(Y <= y)."""
        return _log(self.cdf(y))

    def log_survival(self, y: Any) -> Array:
        """log P(Y > y)."""
        return _log(1 - self.cdf(y))

    def log_mass(self, low: Any, high: Any) -> Array:
        """log P(low < Y <= high). Either end may be infinite."""
        xp, _ = namespaces(low := self._argument(low), high := self._argument(high))
        from_start, to_end = xp.isneginf(low), xp.isposinf(high)
        low, high = xp.where(from_start, 0, low), xp.where(to_end, 0, high)
        below_high = xp.where(to_end, 0, self.log_cdf(high))
        above_low = xp.where(from_start, 0, self.log_survival(low))
        # The smaller of these two tails holds the stretch with the more digits to spare.
        return xp.where(
            below_high < above_low,
            log_difference(below_high, xp.where(from_start, LOG_ZERO, self.log_cdf(low))),
            log_difference(above_low, xp.where(to_end, LOG_ZERO, self.log_survival(high))),
        )

    def crps(self, y: Any) -> Array:
        """The continuous ranked probability score of `y`. Lower is better."""
        return crps_by_quadrature(self.cdf, panel_edges(self._rough_quantile), self._argument(y))

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        """Samples, shaped `(*sample_shape, *shape)`. All the rows of one sample share one draw."""
        return self.quantile(
            Randomness(key, self._first_array).uniform((*sample_shape, *self.shape))
        )

    def interval(self, level: float = 0.9) -> Array:
        """The central interval of probability `level`; the last axis is (lower, upper)."""
        if not in_jax(level):
            require_level("level", level)
        lower, upper = self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)
        xp, _ = namespaces(lower)
        return xp.stack([lower, upper], axis=-1)

    def moment_matched(self) -> "MomentMatched":
        """One Gaussian of this mean and variance, with the variance split into its two parts."""
        from tercet.predictive.gaussian import MomentMatched

        means, variances = self.components()._mean_and_variance()
        return MomentMatched(means.mean(axis=0), variances.mean(axis=0), means.var(axis=0))

    def _mean_and_variance(self) -> tuple[Array, Array]:
        """The mean and the variance, for a family that finds both in one pass."""
        return self.mean(), self.variance()

    def _rough_quantile(self, p: Array) -> Array:
        """Near enough to place the edges of panels, for a family whose quantiles take a search."""
        return self.quantile(p)

    def _quantile_bracket(self, p: Array) -> tuple[Array, Array, Array]:
        """A finite lower limit of the quantile, a guess and an upper limit, with no search."""
        exact = self.quantile(namespaces(p)[0].broadcast_to(p, self.shape))
        return exact, exact, exact

    def _mass_at_infinity(self) -> tuple[Array, Array] | None:
        """P(Y = -inf) and P(Y = inf), if there is any: a bound turns such mass into its atom."""
        return None


def _log(probability: Array) -> Array:
    xp, _ = namespaces(probability)
    possible = probability > 0
    return xp.where(possible, xp.log(xp.where(possible, probability, 1)), -xp.inf)
