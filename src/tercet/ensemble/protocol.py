"""What checks, decisions and the report ask of a model. Both front doors meet it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

import numpy as np

from tercet.ensemble.conformal import Conformal
from tercet.errors import TercetError
from tercet.predictive import Predictive
from tercet.rows import Rows

if TYPE_CHECKING:
    import pandas as pd

    from tercet.tabular.encoding import TableEncoder
    from tercet.tabular.model.diagnostics import Diagnostics
    from tercet.tabular.model.reading import Groups
    from tercet.tabular.model.regularities import Regularities


@dataclass(frozen=True, kw_only=True, eq=False)
class Outline:
    """What a fitted model knows of itself. The defaults say that it does not know.

    Attributes:
        targets, units: A name for each output, and the unit in which it was written.
        pooled: Whether the outputs are points of one target, such as a curve, and judged together.
        inputs: The names of the columns, if the inputs are one table.
        past_results: `(rows, targets)`: the results that training showed, on a coarse grid.
        regularities: Which inputs were whole numbers, and which had a constant sum.
        encoder, groups: How it reads a table. With no encoder, every column is a number.
        time, series: The column by which rows follow each other, and those that name a series.
        importances: By column in use.
        baseline: Gives a linear model's predictive at some inputs.
        assumptions: A sentence for each target, on the values that it can take.
    """

    targets: list[str]
    units: tuple[str, ...] = ()
    pooled: bool = False
    inputs: list[str] | None = None
    conformal: Conformal | None = None
    past_results: np.ndarray | None = None
    regularities: "Regularities | None" = None
    encoder: "TableEncoder | None" = None
    groups: "Groups | None" = None
    time: str | None = None
    series: tuple[str, ...] = ()
    importances: "pd.Series | None" = None
    baseline: Callable[[Any], Predictive] | None = None
    assumptions: Sequence[str] = ()
    diagnostics: "Diagnostics | None" = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Dependence:
    """Which rows belong together, as a fit of them all would find.

    Attributes:
        rows: With only the inputs that such a fit would use. Rows of one group, and the copies of
            a row, have one `group_key`; it is None if every row stands alone.
        seed: The model's own, by which rows are dealt into folds.
        group_column, date_column: Those that name the groups, and that put the rows in order.
        fewest_groups: Those that a fit needs, to treat them as this one would.
        check_inputs: Refuses new inputs that such a fit could not read.
        caveats: What a refit on some of the rows cannot show.
    """

    rows: Rows
    seed: int
    group_column: str | None = None
    date_column: str | None = None
    fewest_groups: int = 1
    check_inputs: Callable[[Any], Any] = lambda X: None
    caveats: list[str] = field(default_factory=list)


@runtime_checkable
class Model(Protocol):
    """A distribution at rows, a flag, and a refit on other rows. Only the last two need no fit."""

    temperature: float

    def outline(self) -> Outline:
        """What it knows of itself."""

    def predict_distribution(self, X: Any, /) -> Predictive:
        """In NumPy, and shaped as the targets were. A draw is the same function in every call."""

    def extrapolating(self, X: Any, /) -> np.ndarray:
        """True for each row that is unlike those of training."""

    def training_share(self, X: Any, y: Any, /) -> float:
        """The share of these rows that it learnt from; 0 unless that is beyond chance."""

    def find_dependence(self, rows: Rows, groups: Any = None) -> Dependence:
        """Refuse what a fit of `rows` would refuse, and say which of them belong together."""

    def fit_temperatures(
        self,
        X: Any,
        y: Any,
        temperatures: Sequence[float],
        /,
        sample_weight: Any = None,
        censored: Any = None,
        groups: Any = None,
    ) -> Sequence[Self]:
        """A copy for each temperature, fitted on these rows. The model itself stays as it is."""


def require_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise TercetError(
            f"model must be a StagedRegressor or a StagedNetwork; got {type(model).__name__}"
        )
