"""Predictives of different kinds, such as several targets' or several folds', as one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tercet.predictive.base import Predictive
from tercet.predictive.gaussian import MomentMatched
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

    def _by_target(self) -> Iterator[tuple[np.ndarray, Predictive]]:
        """A mask for each target in use, and the elements under it, along one axis."""
        for which in np.unique(self.which):
            own = self.which == which
            yield own, self._gather(which, self.position[own])

    def _each(self, method: str, *arguments: Any) -> np.ndarray:
        values = [self._argument(each) for each in arguments]
        result = np.empty(np.broadcast_shapes(self.shape, *(each.shape for each in values)))
        for own, target in self._by_target():
            result[..., own] = getattr(target, method)(*(each[..., own] for each in values))
        return result

    @property
    def _in_use(self) -> list[Predictive]:
        return [self.targets[which] for which in np.unique(self.which)]

    @property
    def step(self) -> float:
        """The one that every element has, or else 0."""
        steps = {target.step for target in self._in_use}
        return steps.pop() if len(steps) == 1 else 0.0

    @property
    def bounds(self) -> tuple[float, float]:
        """Those that hold for every element."""
        lows, highs = zip(*(target.bounds for target in self._in_use), strict=True)
        return min(lows), max(highs)

    def components(self) -> "Joined":
        """A target with fewer draws than the others repeats its own."""
        parts = tuple(target.components() for target in self.targets)
        counts = np.array([part.shape[0] for part in parts])
        sizes = np.array([np.prod(target.shape, dtype=int) for target in self.targets])
        draws = np.mod.outer(np.arange(counts.max()), counts[self.which])
        position = draws * sizes[self.which] + self.position
        return Joined(np.broadcast_to(self.which, position.shape), position, parts)

    def moment_matched(self) -> MomentMatched:
        moments = np.empty((3, *self.shape))
        for own, target in self._by_target():
            found = target.moment_matched()
            moments[:, own] = found.mean(), found.aleatoric_variance, found.epistemic_variance
        return MomentMatched(*moments)

    def tolerance_limit(
        self, content: float = 0.9, confidence: float = 0.95, side: str = "lower"
    ) -> np.ndarray:
        result = np.empty(self.shape)
        for own, target in self._by_target():
            result[own] = target.tolerance_limit(content, confidence, side)
        return result

    def _truncated(self, low: Array, high: Array) -> "Joined":
        which, position, targets = np.empty_like(self.which), np.empty_like(self.position), []
        for index, (own, target) in enumerate(self._by_target()):
            which[own], position[own] = index, np.arange(own.sum())
            targets.append(target._truncated(low[own], high[own]))
        return Joined(which, position, tuple(targets))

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
        for own, target in self._by_target():
            result[..., own] = target.sample(generator, sample_shape)
        return result
