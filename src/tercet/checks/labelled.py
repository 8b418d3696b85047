"""Rows with known targets, to fit a model on or to score it on."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from tercet.checks import observations
from tercet.errors import TercetError
from tercet.files.numbers import read_limits
from tercet.predictive.observation import EXACT
from tercet.tabular.arguments import as_table, read_labelled

if TYPE_CHECKING:
    from tercet.tabular.regressor import StagedRegressor


@dataclass(frozen=True, kw_only=True)
class LabelledRows:
    """The rows of a table whose weight is above zero.

    Attributes:
        X: A DataFrame or an array.
        y, sides: `(rows, targets)`. Sides say where each truth lies: see `predictive.observation`.
        flat: Whether a model's predictive of them has one axis.
        positions: Each row's place in the table as it came.
    """

    X: Any
    y: np.ndarray
    sides: np.ndarray
    weights: np.ndarray
    names: list[str]
    flat: bool
    positions: np.ndarray

    @classmethod
    def to_fit(cls, X: Any, y: Any, sample_weight: Any, censored: Any, positive: bool) -> Self:
        """Read the arguments of `fit` as it does. `positive` is for a log scale."""
        data = read_labelled(X, y, sample_weight, censored, positive)
        weighted = np.ndim(sample_weight) > 0
        return cls(
            X=data.inputs,
            y=data.y,
            sides=data.side,
            weights=data.weight,
            names=list(data.names),
            flat=data.flat,
            positions=np.flatnonzero(sample_weight) if weighted else np.arange(len(data.y)),
        )

    @classmethod
    def to_score(
        cls, model: "StagedRegressor", X: Any, y: Any, sample_weight: Any, censored: Any
    ) -> Self:
        """With the targets in the model's order. One row is enough."""
        X, names = as_table(X), model.target_names_
        values, limits = _targets(y, names, len(X))
        weights = observations.checked_weights(sample_weight, len(X))
        sides = np.where(limits != EXACT, limits, observations.censoring(censored, values.shape))
        rows = cls(
            X=X,
            y=values,
            sides=observations.censoring(sides, values.shape),
            weights=weights,
            names=names,
            flat=model.fitted_.flat,
            positions=np.arange(len(X)),
        )
        return rows if weights.all() else rows.take(np.flatnonzero(weights))

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: np.ndarray) -> Self:
        return replace(
            self,
            X=self.X.take(index, axis=0),
            y=self.y[index],
            sides=self.sides[index],
            weights=self.weights[index],
            positions=self.positions[index],
        )

    @property
    def labels(self) -> pd.Index:
        """What a message calls each row."""
        return self.X.index if isinstance(self.X, pd.DataFrame) else pd.Index(self.positions)

    def shaped(self, values: np.ndarray) -> np.ndarray:
        """An array like `y`, in the shape of the predictive."""
        return values[:, 0] if self.flat else values

    def fit_arguments(self) -> dict[str, Any]:
        named = pd.DataFrame(self.y, columns=self.names)
        return {
            "X": self.X,
            "y": named.iloc[:, 0] if self.flat else named,
            "sample_weight": self.weights,
            "censored": self.shaped(self.sides),
        }


def some_of(count: int, most: int) -> np.ndarray:
    """The indices of all `count` rows, or of `most` of them chosen at random; in order."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def _targets(y: Any, names: list[str], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Finite targets in the order of `names`, and the censoring that texts such as `<0.5` show."""
    y = y.to_pandas() if hasattr(y, "to_pandas") else y
    table = pd.DataFrame(y) if np.ndim(y) in (1, 2) else pd.DataFrame()
    if set(names) <= set(map(str, table.columns)):
        table = table.rename(columns=str)[names]
    if table.shape != (rows, len(names)):
        raise TercetError(
            f"y needs {len(names)} target(s) for each of X's {rows} rows; got shape {np.shape(y)}"
        )
    try:
        columns = [read_limits(cells) for _, cells in table.set_axis(names, axis=1).items()]
    except TercetError as error:
        raise TercetError(f"y must hold numbers, but {error}") from error
    values, limits = map(np.column_stack, zip(*columns, strict=True))
    if len(missing := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise TercetError(f"y must be finite; row {table.index[missing[0]]} is not")
    return values, limits
