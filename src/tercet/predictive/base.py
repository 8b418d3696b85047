"""What all predictive distributions share."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tercet.errors import TercetError, require_level
from tercet.predictive import tails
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
        ends = self._argument((1 - level) / 2), self._argument((1 + level) / 2)
        xp, _ = namespaces(*ends)
        return xp.moveaxis(self.quantile(xp.stack(ends)), 0, -1)

    def moment_matched(self) -> "MomentMatched":
        """One Gaussian of this mean and variance, with the variance split into its two parts."""
        from tercet.predictive.gaussian import MomentMatched

        means, variances = self.components()._mean_and_variance()
        return MomentMatched(means.mean(axis=0), variances.mean(axis=0), means.var(axis=0))

    def tolerance_limit(
        self, content: float = 0.9, confidence: float = 0.95, side: str = "lower"
    ) -> np.ndarray:
        """A value that `content` of the targets pass, with probability `confidence`.

        The defaults give a B-basis, and `content=0.99` an A-basis. With `side="upper"`, that share
        of the targets stay at or below it. It is the plain quantile only if the model has no doubt.

        >>> from tercet.predictive import MomentMatched
        >>> strength = MomentMatched(500.0, aleatoric_variance=400.0, epistemic_variance=25.0)
        >>> round(float(strength.quantile(0.1))), round(float(strength.tolerance_limit()))
        (474, 466)
        """
        return tails.tolerance_limit(self.to_numpy(), content, confidence, side)

    def expected_shortfall(self, level: float = 0.99, side: str = "upper") -> np.ndarray:
        """The mean of the greatest `1 - level` of the targets or, with `side="lower"`, the least.

        >>> from tercet.predictive import Gaussian
        >>> round(float(Gaussian(0.0, 1.0).expected_shortfall(0.99)), 3)
        2.665
        """
        return tails.expected_shortfall(self.to_numpy(), level, side)

    def given_above(self, age: Any) -> "Predictive":
        """The distribution of the target, given that it is above `age`. It computes in NumPy.

        For a part that has lasted so long, this is its whole life; take `age` off for what remains.
        Draws that made it likely to last count for more. Rows are sampled independently.

        >>> from tercet.predictive import Gaussian
        >>> round(float(Gaussian(1000.0, 200.0).given_above(1100).mean()) - 1100)
        128
        """
        dist = self.to_numpy()
        return tails.given_above(dist, dist._argument(age))

    def _truncated(self, low: Array, high: Array) -> "Predictive":
        """Given that low < Y <= high. Both have this shape, and the stretch has some mass."""
        from tercet.predictive.truncated import Truncated

        return Truncated(self, low, high)

    def _as_draws(self) -> "Predictive":
        """`components`, or stand-ins for them from a family that holds its doubt in a formula."""
        return self.components()

    def _tail_quantile(self, log_tail: Array, side: Array) -> Array:
        return tails.tail_quantile(self, log_tail, side)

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
