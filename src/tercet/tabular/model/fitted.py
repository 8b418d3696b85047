"""All that a fit learns, and its predictions. It needs no scikit-learn, which loads slowly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from tercet.predictive import Predictive
from tercet.tabular.encoding import Encoded, TableEncoder
from tercet.tabular.encoding.scaling import in_own_units
from tercet.tabular.model.diagnostics import Diagnostics
from tercet.tabular.model.ensemble import Ensemble, Moments

T = TypeVar("T")

_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class Fitted:
    """One ensemble for each target. `flat` says whether `y` had one axis."""

    encoder: TableEncoder
    ensembles: list[Ensemble]
    diagnostics: Diagnostics
    flat: bool

    @property
    def targets(self) -> list[str]:
        return [each.target for each in self.diagnostics.targets]

    def by_block(self, table: Any, compute: Callable[[Encoded], T], n_jobs: int | None) -> list[T]:
        """`compute` of each block of rows, so that only a few blocks' draws exist at once."""
        parallel = Parallel(n_jobs if len(table) > _BLOCK_ROWS else 1, "threading")
        return list(parallel(map(delayed(compute), self._blocks(table))))

    def moments(self, rows: Encoded) -> list[Moments]:
        return [ensemble.moments(rows) for ensemble in self.ensembles]

    def baseline_moments(self, rows: Encoded) -> list[Moments]:
        return [ensemble.baseline_moments(rows) for ensemble in self.ensembles]

    def distribution(self, *blocks: list[Moments]) -> Predictive:
        """The predictive of all these blocks' rows, in the targets' own units."""
        by_target: Any = [np.concatenate(parts, axis=-1) for parts in zip(*blocks, strict=True)]
        return in_own_units([each.scaling for each in self.ensembles], by_target, self.flat)

    def extrapolating(self, rows: Encoded, moments: list[Moments]) -> np.ndarray:
        pairs = zip(self.ensembles, moments, strict=True)
        return np.any([ensemble.extrapolating(rows, each) for ensemble, each in pairs], axis=0)

    def tabulate(
        self, table: Any, results: Callable[[Predictive], dict[str, Any]], n_jobs: int | None
    ) -> pd.DataFrame:
        """A column for each of `results`, or for each target and result, then `extrapolating`."""
        targets = self.targets

        def of_block(rows: Encoded) -> pd.DataFrame:
            moments = self.moments(rows)
            found = results(self.distribution(moments))
            columns = {
                f"{target}_" * (len(targets) > 1) + name: values.reshape(-1, len(targets))[:, index]
                for index, target in enumerate(targets)
                for name, values in found.items()
            }
            return pd.DataFrame(columns | {"extrapolating": self.extrapolating(rows, moments)})

        return pd.concat(self.by_block(table, of_block, n_jobs), ignore_index=True)

    def _blocks(self, table: Any) -> Iterator[Encoded]:
        # Encoding has a fixed cost for each column, so it takes many blocks at a time.
        size = _BLOCK_ROWS * max(1, 2048 // (len(self.encoder.source) + 1))
        for start in range(0, len(table), size):
            encoded = self.encoder.transform(table[start : start + size])
            for at in range(0, len(encoded.values), _BLOCK_ROWS):
                yield Encoded(*(array[at : at + _BLOCK_ROWS] for array in encoded))


def summary_columns(dist: Predictive, level: float) -> dict[str, Any]:
    parts, bounds = dist.moment_matched(), dist.interval(level)
    return {
        "mean": parts.mean(),
        "sd": parts.variance() ** 0.5,
        "aleatoric_sd": parts.aleatoric_variance**0.5,
        "epistemic_sd": parts.epistemic_variance**0.5,
        "lower": bounds[..., 0],
        "upper": bounds[..., 1],
    }
