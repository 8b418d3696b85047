"""What all predictive distributions share."""

import dataclasses
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np

from tercet.errors import TercetError, require_level
from tercet.predictive.numerics import Array, Key, as_array, in_jax, namespaces

if TYPE_CHECKING:
    from tercet.predictive.gaussian import MomentMatched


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


class Predictive(ABC):
    """Independent distributions, one per element of `shape`.

    Built from JAX arrays, a predictive computes in JAX; built from anything else, in NumPy
    float64. Either way it is a pytree. Arguments named `y` or `p` are a scalar, an array of
    `shape`, or such arrays stacked along leading axes. No other broadcasting is allowed.
    """

    def __init_subclass__(cls) -> None:
        def flatten(self: Any) -> tuple[list[Any], None]:
            return [getattr(self, field.name) for field in dataclasses.fields(self)], None

        jax.tree_util.register_pytree_node(cls, flatten, lambda _, leaves: cls._from(leaves))

    @classmethod
    def _from(cls, leaves: Any) -> Self:
        # JAX rebuilds pytrees around placeholders, which the constructor's checks would refuse.
        built: Any = object.__new__(cls)
        for field, leaf in zip(dataclasses.fields(built), leaves, strict=True):
            object.__setattr__(built, field.name, leaf)
        return built

    def _align_fields(self: Any) -> None:
        """Make every field an array of one shape; only a scalar may stand for a whole array."""
        names = [field.name for field in dataclasses.fields(self)]
        arrays = [as_array(getattr(self, name)) for name in names]
        shapes = {array.shape for array in arrays if array.ndim}
        if len(shapes) > 1:
            found = ", ".join(f"{n} {a.shape}" for n, a in zip(names, arrays, strict=True))
            raise TercetError(f"{type(self).__name__} needs arrays of one shape; got {found}")
        xp, _ = namespaces(*arrays)
        shape = shapes.pop() if shapes else ()
        for name, array in zip(names, arrays, strict=True):
            object.__setattr__(self, name, xp.broadcast_to(array, shape))

    def _argument(self, value: Any) -> Array:
        """Check an argument's shape, and move it to the array library that will compute."""
        if not isinstance(value, jax.core.Tracer):
            value = np.asarray(value, dtype=np.float64)
        if value.ndim and self.shape and value.shape[-len(self.shape) :] != self.shape:
            require_same_shape(value.shape, self.shape, "the distribution")
        xp, _ = namespaces(value, *jax.tree.leaves(self))
        return xp.asarray(value)

    def _probability(self, p: Any) -> Array:
        if not isinstance(p, jax.core.Tracer) and not np.all(np.abs(np.asarray(p) - 0.5) <= 0.5):
            raise TercetError(f"a quantile's probability must lie between 0 and 1; got {p!r}")
        return self._argument(p)

    def _paired(self, value: Array) -> list[Array]:
        """`value` and every field, broadcast together explicitly."""
        xp, _ = namespaces(value)
        return list(xp.broadcast_arrays(value, *jax.tree.leaves(self)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the targets."""
        return tuple(jax.tree.leaves(self)[0].shape)

    def __getitem__(self, index: Any) -> Self:
        """The distributions at `index`, as in `dist[:10]` or `dist[:, 0]`."""
        return jax.tree.map(lambda leaf: leaf[index], self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    def to_numpy(self) -> Self:
        """The same distributions, computing in NumPy float64."""
        return jax.tree.map(lambda leaf: np.asarray(leaf, dtype=np.float64), self)

    def components(self) -> "Predictive":
        """One distribution per draw, shaped `(draws, *shape)`; this one is their equal mixture."""
        return self[None]

    @abstractmethod
    def mean(self) -> Array:
        """The expected target."""

    @abstractmethod
    def variance(self) -> Array:
        """The total variance: aleatoric plus epistemic."""

    @abstractmethod
    def log_prob(self, y: Any) -> Array:
        """The log density at `y`."""

    @abstractmethod
    def cdf(self, y: Any) -> Array:
        """The probability of a target at or below `y`."""

    @abstractmethod
    def log_survival(self, y: Any) -> Array:
        """The log probability of a target above `y`: the score of a censored row."""

    @abstractmethod
    def quantile(self, p: Any) -> Array:
        """The target below which probability `p` lies."""

    @abstractmethod
    def crps(self, y: Any) -> Array:
        """The continuous ranked probability score of `y`, in closed form. Lower is better."""

    @abstractmethod
    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        """Predictive samples, shaped `(*sample_shape, *shape)`."""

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

        parts = self.components()
        means = parts.mean()
        return MomentMatched(means.mean(axis=0), parts.variance().mean(axis=0), means.var(axis=0))
