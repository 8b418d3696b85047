"""What checks, reports and `suggest` ask about a network's training rows. It holds none of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np

from tercet.ensemble.conformal import Conformal
from tercet.ensemble.fingerprints import Fingerprints
from tercet.ensemble.past import on_a_coarse_grid
from tercet.ensemble.protocol import Outline
from tercet.networks.inputs import Columns, Inputs, take_rows
from tercet.predictive import Predictive
from tercet.training.batch import Batch
from tercet.training.feed import live_rows

_MOST_TARGETS = 4  # more outputs than this, without names, are the points of one curve
_TELLING_VALUES = 64  # of each array's row, which are enough to tell an image from another
_PAST_ROWS = 256


@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """All of it is unknown for rows that came from a loader.

    Attributes:
        target_names: Those of a series or a data frame.
        past_results: `(results, targets)`: fitted means, which a suggested experiment has to beat.
    """

    target_names: list[str] | None = None
    fingerprints: Fingerprints | None = None
    past_results: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Batch, targets: Any, predict: Callable[[Inputs], Predictive]) -> Self:
        """From the rows as arrays, and their `targets` as they were given."""
        names = getattr(targets, "columns", [getattr(targets, "name", None)])
        inputs, y = rows.inputs, rows.targets
        live = np.arange(len(y))
        if rows.sample_weight is not None:
            live = live[live_rows(np.asarray(rows.sample_weight))]
        past = None
        if _is_table(inputs) and y[0].size <= _MOST_TARGETS:
            # Evenly through the order of each target, so that its two extremes are among them.
            order = y[live].reshape(len(live), -1).argsort(axis=0)
            chosen = order[np.linspace(0, len(live) - 1, _PAST_ROWS // y[0].size).astype(int)]
            means = predict(take_rows(inputs, live[np.unique(chosen)])).mean()
            past = on_a_coarse_grid(means.reshape(len(means), -1))
        return cls(
            None if None in list(names) else list(map(str, names)),
            Fingerprints.of(_telling_values(inputs)[live], _telling_values(y)[live]),
            past,
        )

    def training_share(self, inputs: Inputs, targets: np.ndarray) -> float:
        if self.fingerprints is None:
            return 0.0
        return self.fingerprints.training_share(_telling_values(inputs), _telling_values(targets))

    def outline(
        self, probe: Inputs, columns: Columns, shape: tuple[int, ...], conformal: Conformal | None
    ) -> Outline:
        """For inputs like `probe`, and targets whose rows have this `shape`."""
        count, inputs = math.prod(shape), None
        if _is_table(probe):
            inputs = columns.get("") or [f"x{at}" for at in range(probe.shape[1])]
        return Outline(
            targets=self.target_names or (["y"] if count == 1 else [f"y{k}" for k in range(count)]),
            pooled=self.target_names is None and (count > _MOST_TARGETS or len(shape) > 1),
            inputs=inputs,
            conformal=conformal,
            past_results=self.past_results,
        )


def _is_table(inputs: Inputs) -> bool:
    return isinstance(inputs, np.ndarray) and inputs.ndim == 2


def _telling_values(arrays: Inputs) -> np.ndarray:
    flat = [array.reshape(len(array), -1) for array in jax.tree.leaves(arrays)]
    return np.hstack([each[:, :: math.ceil(each.shape[1] / _TELLING_VALUES)] for each in flat])
