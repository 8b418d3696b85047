"""What each draw of the model expects of an experiment, and whether it would be acceptable."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tercet.ensemble.protocol import Model, Outline
from tercet.errors import TercetError
from tercet.files.names import find_columns, quote
from tercet.predictive import Predictive
from tercet.predictive.copula import chance_of_all

Limits = dict[int, tuple[float, float]]
"""The least and the greatest acceptable value of some targets, by their place in the model."""
_LEAST_CREDIBLE = 0.1  # a quantile of the draws
_BLOCK_ROWS = 1024  # whose draws exist at once


class Forecast(NamedTuple):
    """Arrays that end in an axis of experiments, in the targets' own units.

    Attributes:
        means: `(targets, draws, rows)`: the result, apart from noise.
        noise, least_noise: `(targets, rows)`: the noise's variance, and the least that is credible.
        chance: `(draws, rows)`: that of meeting every requirement, noise included.
        success: `(rows,)`: the chance that the trial gives a result at all.
    """

    means: np.ndarray
    noise: np.ndarray
    least_noise: np.ndarray
    chance: np.ndarray
    success: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Forecast"]) -> "Forecast":
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    @property
    def promise(self) -> np.ndarray:
        """`(rows,)`: the chance of a result that meets every requirement."""
        return self.chance.mean(axis=0) * self.success

    def take(self, rows: Any) -> "Forecast":
        return Forecast(*(array[..., rows] for array in self))


@dataclass(frozen=True)
class Forecaster:
    """Of the goal's `targets`, by their place in the model."""

    model: Model
    targets: list[int]
    limits: Limits
    successes: Callable[[pd.DataFrame], np.ndarray] | None = None

    @cached_property
    def outline(self) -> Outline:
        return self.model.outline()

    def __call__(self, table: pd.DataFrame) -> Forecast:
        starts = range(0, len(table), _BLOCK_ROWS)
        return Forecast.joined([self._of_block(table.iloc[at : at + _BLOCK_ROWS]) for at in starts])

    def inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        """A model with no encoder takes its columns by their order, and no others."""
        return table[self.outline.inputs].astype(float) if self.outline.encoder is None else table

    def _of_block(self, table: pd.DataFrame) -> Forecast:
        dist = self.model.predict_distribution(self.inputs(table))
        every = {at: of_output(dist, at).components() for at in {*self.targets, *self.limits}}
        count = min(each.shape[0] for each in every.values())
        if count < 2:
            raise TercetError("a model fitted with method 'none' has no doubt to go by; use 'auto'")
        draws = {
            at: each[np.linspace(0, each.shape[0] - 1, count).astype(int)]
            for at, each in every.items()
        }
        below, up_to = np.empty((2, len(self.limits), count, len(table)))
        for at, (index, (low, high)) in enumerate(self.limits.items()):
            below[at] = draws[index].cdf_below(low) if low > -math.inf else 0
            up_to[at] = draws[index].cdf(high) if high < math.inf else 1
        chance = chance_of_all(dist, list(self.limits), below, up_to)
        means, noises = zip(*(draws[at]._mean_and_variance() for at in self.targets), strict=True)
        success = np.ones(len(table)) if self.successes is None else self.successes(table)
        least = np.quantile(noises, _LEAST_CREDIBLE, axis=1)
        return Forecast(np.stack(means), np.mean(noises, axis=1), least, chance, success)


def of_output(dist: Predictive, index: int) -> Predictive:
    return dist if len(dist.shape) == 1 else dist[:, *np.unravel_index(index, dist.shape[1:])]


def find_target(outline: Outline, name: Any) -> int:
    return find_columns([str(name)], outline.targets, "the model's list of targets")[0]


def read_limits(outline: Outline, require: Any) -> Limits:
    """From `{target: (low, high)}`, either of which may be None."""
    if not isinstance(require, Mapping | None):
        raise TercetError(f"require must be like {{'cost': (None, 40)}}; got {require!r}")
    limits: Limits = {}
    for name, ends in (require or {}).items():
        index = find_target(outline, name)
        is_pair = isinstance(ends, tuple | list) and len(ends) == 2
        if not is_pair or not all(e is None or (isinstance(e, Real) and e == e) for e in ends):
            raise TercetError(
                f"the requirement on {quote(name)} must be (low, high), either of which may be "
                f"None; got {ends!r}"
            )
        low = -math.inf if ends[0] is None else float(ends[0])
        high = math.inf if ends[1] is None else float(ends[1])
        if low > high:
            raise TercetError(f"{quote(name)} cannot be both at least {low:g} and at most {high:g}")
        limits[index] = low, high
    return limits
