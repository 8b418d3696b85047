"""What each draw of the model expects of an experiment, and whether it would be acceptable."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.names import find_columns, quote
from tercet.rows import Rows
from tercet.tabular.model.fitted import Fitted

Limits = dict[int, tuple[float, float]]
"""The least and the greatest acceptable value of some targets, by their place in the model."""


class Forecast(NamedTuple):
    """Arrays that end in an axis of experiments, in the targets' own units.

    Attributes:
        means: `(targets, draws, rows)`: the result, apart from noise.
        noise: `(targets, rows)`: the noise's variance.
        chance: `(draws, rows)`: that of meeting every requirement, noise included.
    """

    means: np.ndarray
    noise: np.ndarray
    chance: np.ndarray

    def take(self, rows: Any) -> "Forecast":
        return Forecast(*(array[..., rows] for array in self))


@dataclass(frozen=True)
class Forecaster:
    """Of the goal's `targets`, by their place in the model."""

    fitted: Fitted
    targets: list[int]
    limits: Limits

    @property
    def draws(self) -> int:
        """As many as every target has."""
        return min(
            sum(member.num_draws for member in each.members) for each in self.fitted.ensembles
        )

    def __call__(self, table: pd.DataFrame) -> Forecast:
        blocks = self.fitted.by_block(table, self._of_block, n_jobs=-1)
        return Forecast(*(np.concatenate(arrays, axis=-1) for arrays in zip(*blocks, strict=True)))

    def _of_block(self, rows: Rows) -> Forecast:
        draws = {}
        for index in {*self.targets, *self.limits}:
            ensemble = self.fitted.ensembles[index]
            every = ensemble.distribution(ensemble.predict(rows).outputs).components()
            draws[index] = every[np.linspace(0, every.shape[0] - 1, self.draws).astype(int)]
        chance = np.ones((self.draws, len(rows)))
        for index, (low, high) in self.limits.items():  # each target has its own noise
            below = draws[index].cdf_below(low) if low > -math.inf else 0
            chance *= np.maximum((draws[index].cdf(high) if high < math.inf else 1) - below, 0)
        means, noises = zip(*(draws[at]._mean_and_variance() for at in self.targets), strict=True)
        return Forecast(np.stack(means), np.mean(noises, axis=1), chance)


def find_target(fitted: Fitted, name: Any) -> int:
    return find_columns([str(name)], fitted.targets, "the model's list of targets")[0]


def read_limits(fitted: Fitted, require: Any) -> Limits:
    """From `{target: (low, high)}`, either of which may be None."""
    if not isinstance(require, Mapping | None):
        raise TercetError(f"require must be like {{'cost': (None, 40)}}; got {require!r}")
    limits: Limits = {}
    for name, ends in (require or {}).items():
        index, is_pair = (
            find_target(fitted, name),
            isinstance(ends, tuple | list) and len(ends) == 2,
        )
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
