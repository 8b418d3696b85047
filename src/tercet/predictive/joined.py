"""Several targets of different kinds as one predictive."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tercet.predictive.base import Predictive
from tercet.predictive.numerics import Array, Key, numpy_generator


@dataclass(frozen=True, eq=False, repr=False)
class Joined(Predictive):
    """Each element is the one at flat `position` in `targets[which]`. It computes in NumPy."""

    which: Array
    position: Array
    targets: tuple[Predictive, ...]

    @classmethod
    def of(cls, targets: list[Predictive]) -> Self:
        """Independent predictives of one shape, along a new last axis."""
        shape = targets[0].shape
        position = np.arange(np.prod(shape, dtype=int)).reshape(*shape, 1)
        which, position = np.broadcast_arrays(np.arange(len(targets)), position)
        return cls(which, position, tuple(each.to_numpy() for each in targets))

    def __post_init__(self) -> None:
        """Its arrays hold whole numbers, which must stay so."""

    def to_numpy(self) -> Self:
        return self

    def __getitem__(self, index: Any) -> Any:
        """A part of one target comes back as that target's own kind."""
        which, position = np.asarray(self.which[index]), np.asarray(self.position[index])
        if which.size and (which == which.flat[0]).all():
            return self._gather(int(which.flat[0]), position)
        return Joined(which, position, self.targets)

    def _gather(self, which: int, position: np.ndarray) -> Predictive:
        target = self.targets[which]
        return target[np.unravel_index(position, target.shape)]

    def _each(self, method: str, *arguments: Any) -> np.ndarray:
        values = [self._argument(each) for each in arguments]
        result = np.empty(np.broadcast_shapes(self.shape, *(each.shape for each in values)))
        for which in np.unique(self.which):
            own = self.which == which
            target = self._gather(which, self.position[own])
            result[..., own] = getattr(target, method)(*(each[..., own] for each in values))
        return result

    def components(self) -> "Joined":
        parts = tuple(target.components() for target in self.targets)
        count, rows = parts[0].shape[0], np.prod(self.targets[0].shape, dtype=int)
        position = np.add.outer(np.arange(count) * rows, self.position)
        return Joined(np.broadcast_to(self.which, position.shape), position, parts)

    def mean(self) -> Array:
        return self._each("mean")

    def variance(self) -> Array:
        return self._each("variance")

    def log_prob(self, y: Any) -> Array:
        return self._each("log_prob", y)

    def cdf(self, y: Any) -> Array:
        return self._each("cdf", y)

    def cdf_below(self, y: Any) -> Array:
        return self._each("cdf_below", y)

    def log_cdf(self, y: Any) -> Array:
        return self._each("log_cdf", y)

    def log_survival(self, y: Any) -> Array:
        return self._each("log_survival", y)

    def quantile(self, p: Any) -> Array:
        return self._each("quantile", p)

    def crps(self, y: Any) -> Array:
        return self._each("crps", y)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        generator, result = numpy_generator(key), np.empty((*sample_shape, *self.shape))
        for which in np.unique(self.which):
            own = self.which == which
            target = self._gather(which, self.position[own])
            result[..., own] = target.sample(generator, sample_shape)
        return result
