"""One target of a fitted model, as a function of a table of inputs."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tercet.ensemble.protocol import require_model
from tercet.errors import TercetError
from tercet.explain.inputs import InputTable
from tercet.explain.prior_mean import require_formula
from tercet.explain.scatter import Scatter
from tercet.files.cells import as_text
from tercet.files.names import find_columns, list_names, loosen
from tercet.predictive import Predictive
from tercet.predictive.layers import multiplies
from tercet.tabular.arguments import as_table

BLOCK_ROWS = 2048  # so that only some tens of megabytes of draws exist at once
_CACHED_VALUES = 2**13  # the mean of a count takes many passes, which are quick within the cache
_SIGNED_ROWS = 256
_LEAST_RATIO = 1e-3  # of a draw's mean to the average of all draws'
FEW_DRAWS = 64  # enough for a 90% band, where all of them would take several times as long


class Response:
    """
    Args:
        target: Its name or its place, which a model of one target does not need.
        draws: How many of an estimator's draws to use; None for all.

    Attributes:
        readers: How the model reads each of the columns that it needs.
    """

    def __init__(self, model: Any, target: str | int | None, draws: int | None = None) -> None:
        require_model(model)
        self.model, self.outline = model, model.outline()
        if self.outline.inputs is None:
            raise TercetError("this needs a model whose inputs are one table of rows by columns")
        self._names: list[str] = self.outline.inputs
        self._place = _find_target(target, self.outline.targets)
        self.target: str = self.outline.targets[self._place]
        if (encoder := self.outline.encoder) is None:
            self.readers, self._thinning = dict.fromkeys(self._names), {}
        else:
            self.readers = {column.name: column for column in encoder.columns}
            self._thinning = {"draws": draws}

    def table(self, X: Any) -> InputTable:
        """The columns of `X` that the model reads: by name if both have names, else by place."""
        X = X.to_frame().T.infer_objects() if isinstance(X, pd.Series) else X
        frame, names = pd.DataFrame(as_table(X)), self._names
        given = _as_names(frame.columns)
        is_unnamed = _as_names(range(len(names))) in (names, given)
        if is_unnamed and len(given) == len(names) and set(given) != set(names):
            given = names
        encoder, groups = self.outline.encoder, self.outline.groups
        # A column that the encoder never saw, such as the groups', may be absent.
        optional = set(names) - set(encoder.input_names if encoder else names)
        present = set(map(loosen, given))
        used = [n for n in names if n in self.readers or (n in optional and loosen(n) in present)]
        cells = frame.iloc[:, find_columns(used, given)].set_axis(used, axis=1)
        if groups is not None and groups.column in used:
            cells[groups.column] = as_text(cells[groups.column])
        return InputTable(cells, self.readers)

    def scatter(self, inputs: Any) -> Scatter:
        """From a table, or from `{column: choice}`."""
        is_table = not isinstance(inputs, Mapping)
        scatter = Scatter.of_table(self.table(inputs)) if is_table else self._of_choices(inputs)
        require_formula(self.outline, scatter.marginals)
        return scatter

    def _of_choices(self, inputs: Mapping[Any, Any]) -> Scatter:
        places = find_columns(_as_names(inputs), self._names, "the model")
        choices = {
            self._names[at]: c for at, c in sorted(zip(places, inputs.values(), strict=True))
        }
        if missing := [name for name in self.readers if name not in choices]:
            raise TercetError(f"give a value or a distribution for {list_names(missing)} as well")
        return Scatter.of_choices(choices, self.readers)

    def distribution(self, rows: pd.DataFrame) -> Predictive:
        """Shaped `(rows,)`."""
        dist = self.model.predict_distribution(rows, **self._thinning)
        if len(dist.shape) == 1:
            return dist
        return dist[:, *np.unravel_index(self._place, dist.shape[1:])]

    def means(self, rows: pd.DataFrame) -> np.ndarray:
        """Each draw's mean in the target's units, `(draws, rows)`."""
        means = []
        for start in range(0, len(rows), BLOCK_ROWS):
            draws = self.distribution(rows.iloc[start : start + BLOCK_ROWS]).components()
            size = math.ceil(_CACHED_VALUES / draws.shape[0])
            means += [draws[:, at : at + size].mean() for at in range(0, draws.shape[1], size)]
        return np.hstack(means)

    def intervals(self, rows: pd.DataFrame, level: float) -> np.ndarray:
        """As the model gives them, which a conformalized one does not do by its distribution."""
        return self.model.predict_interval(rows, level).reshape(len(rows), -1, 2)[:, self._place]

    def multiplies(self, rows: pd.DataFrame) -> bool:
        """Whether inputs act as factors: on a log scale, with a mean above 0 at these rows."""
        dist = self.distribution(rows.iloc[:: math.ceil(len(rows) / _SIGNED_ROWS)])
        return multiplies(dist) and (dist.bounds[0] >= 0 or bool((dist.mean() > 0).all()))


def logarithms(means: np.ndarray) -> np.ndarray:
    """Of `(draws, rows)`. Far from the data, a draw of a count can have a mean of exactly 0."""
    floor = _LEAST_RATIO * abs(means).mean(axis=0) + np.finfo(float).tiny
    return np.log(np.maximum(means, floor))


def _as_names(labels: Iterable[Any]) -> list[str]:
    """A column that has only its place is called as an array's is."""
    labels = list(labels)
    are_places = set(labels) == set(range(len(labels)))
    return [f"x{label}" if are_places else str(label) for label in labels]


def _find_target(target: str | int | None, names: list[str]) -> int:
    if target is None and len(names) > 1:
        raise TercetError(f"the model has several targets; choose one of {list_names(names)}")
    if target is None or (isinstance(target, int | np.integer) and 0 <= target < len(names)):
        return int(target or 0)
    return find_columns([str(target)], names, "the model's target")[0]
