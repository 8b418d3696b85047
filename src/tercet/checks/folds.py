"""Fit a model again on a part of the rows: without some rows, groups or stretch of time."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from tercet.checks.reading import indexable, inputs_for, read_known
from tercet.ensemble.folds import Fold, GroupSplit, LatestSplit
from tercet.ensemble.protocol import Dependence, Model, require_model
from tercet.errors import TercetError
from tercet.files.names import find_columns, quote
from tercet.rows import Rows, number_groups, rows_at
from tercet.tabular.encoding.columns import Date, Number
from tercet.tabular.encoding.kinds import fit_column

_FORECAST_SHARE = 0.5  # of the dates; the earlier ones are only learnt from
# Neighbouring dates err together, so the scored dates are cut into this many clusters: each is
# long, and there are enough to estimate a variance from (the method of batch means).
_STRETCHES = 40


@dataclass(frozen=True, kw_only=True)
class Refitter:
    """
    Attributes:
        X, given: The inputs and the other arguments of `fit`, for all the rows as they came.
        column: What a message calls the groups or the time.
        key: Each row's time, or the number of its group or of its set of copies.
    """

    model: Model
    X: Any
    given: dict[str, Any]
    found: Dependence
    by: Literal["row", "group", "time"]
    column: str
    key: np.ndarray

    @classmethod
    def of(
        cls,
        model: Model,
        X: Any,
        y: Any,
        sample_weight: Any,
        censored: Any,
        groups: Any,
        y_sd: Any = None,
    ) -> Self:
        """By group, if a fit would have any, and else by row."""
        require_model(model)
        X = inputs_for(model, X)
        rows = read_known(model, X, y, sample_weight, censored, y_sd=y_sd)
        labelled = number_groups(groups, len(indexable(y))) if np.ndim(groups) else None
        found = model.find_dependence(rows, groups)
        key, column = found.rows.group_key, found.group_column
        if labelled is not None:
            key, column = labelled[rows.position], str(getattr(groups, "name", None) or "group")
        elif groups is not None and column is None:
            raise TercetError(f"this model takes groups as a label for each row; got {groups!r}")
        else:
            groups = column  # a part of the table may be too small to show the groups by itself
        given = {"y": y, "sample_weight": sample_weight, "censored": censored, "groups": groups}
        if y_sd is not None:
            if "y_sd" not in inspect.signature(model.fit_temperatures).parameters:
                raise TercetError(f"a {type(model).__name__} takes no y_sd")
            given["y_sd"] = y_sd
        return cls(
            model=model,
            X=X,
            given=given,
            found=found,
            by="row" if column is None else "group",
            column=column or "",
            key=np.arange(len(rows)) if key is None else key,
        )

    def by_time(self, time: Any, gaps_first: bool = False) -> Self:
        """`time` names a column, or has a value for each row. A gap is refused, or put first."""
        cells = _time_cells(self.X, time, len(indexable(self.given["y"]))).iloc[self.rows.position]
        column, quoted = fit_column(cells, []), quote(cells.name)
        if not isinstance(column, Date | Number):
            raise TercetError(f"{quoted} cannot be the time: it needs dates or numbers that vary")
        times = column.read(cells)
        if (gaps := np.isnan(times)).any() and not gaps_first:
            raise TercetError(
                f"{quoted} is the time, but has a gap in row {cells.index[gaps.argmax()]}; fill "
                "it in, or drop the row"
            )
        key = np.where(gaps, np.nanmin(times), times)
        return replace(self, by="time", column=str(cells.name), key=key)

    @property
    def rows(self) -> Rows:
        """Those that err together share a `group_key`."""
        distinct, rank = np.unique(self.key, return_inverse=True)
        if self.by == "time":
            rank = (rank / len(distinct) * _STRETCHES / _FORECAST_SHARE).astype(int)
        return replace(self.found.rows, group_key=rank)

    def folds(self, count: int) -> list[Fold]:
        """Up to `count`. Each row is held out once; by time, each of the later half of dates."""
        if self.by != "time":
            return self._split(count, 1 / count)
        # Each fold scores up to where the next one starts, so that they tile whatever the rounding.
        pasts = [fold.training for fold in self._split(count, _FORECAST_SHARE / count)]
        pasts.append(np.arange(len(self.key)))
        tiled = map(Fold, pasts, map(np.setdiff1d, pasts[1:], pasts))
        return [fold for fold in tiled if len(fold.held_out)]

    def set_aside(self, share: float) -> Fold:
        """One fold, which holds out about `share` of the rows, groups or dates."""
        return self._split(1, share)[0]

    def refit(self, index: np.ndarray, temperatures: Sequence[float]) -> Sequence[Model]:
        """Copies of the model, fitted on the rows at `index`."""
        rows = self.found.rows.take(index)
        own = {
            name: rows_at(indexable(values), rows.position) if np.ndim(values) else values
            for name, values in self.given.items()
        }
        return self.model.fit_temperatures(rows.inputs, own.pop("y"), temperatures, **own)

    def _split(self, count: int, share: float) -> list[Fold]:
        split = LatestSplit(self.key) if self.by == "time" else GroupSplit(self.key)
        folds = split.folds(count, share, np.random.default_rng(self.found.seed))
        if self.by == "group":
            self._require_groups(min(len(np.unique(self.key[fold.training])) for fold in folds))
        return folds

    def _require_groups(self, left: int) -> None:
        count, fewest = len(np.unique(self.key)), self.found.fewest_groups
        if left >= fewest:
            return
        advice = "Ask for more folds" if count > fewest else f"That takes {fewest + 1} groups"
        raise TercetError(
            f"{quote(self.column)} has {count} group{'s' * (count != 1)}. To test on a new group, "
            f"each fit does without some, which leaves it {left}, and it needs {fewest}. {advice}; "
            "to test on more rows of these same groups, leave the groups unnamed"
        )


def _time_cells(X: Any, time: Any, count: int) -> pd.Series:
    if np.ndim(time):
        if np.shape(time) != (count,):
            raise TercetError(f"time must have one value per row, ({count},); got {np.shape(time)}")
        return pd.Series(indexable(time), name=getattr(time, "name", None) or "time")
    if not isinstance(X, pd.DataFrame):
        if not isinstance(X, np.ndarray) or X.ndim != 2:
            raise TercetError("these inputs have no columns, so give the time of each row")
        X, time = pd.DataFrame(X).add_prefix("x"), time if isinstance(time, str) else f"x{time}"
    return X.iloc[:, find_columns([str(time)], list(map(str, X.columns)))[0]]
