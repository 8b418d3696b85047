"""From a user's columns to the design matrix of the fixed effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.cells import refuse_first
from tercet.files.frames import from_dicts, to_pandas
from tercet.files.names import find_columns, list_names, quote
from tercet.files.numbers import read_numbers
from tercet.latent.variational.em import MAX_PARAMETERS
from tercet.predictive.numerics import Array


def as_frame(X: Any, rows: int | None) -> pd.DataFrame:
    """`X` with text for column names; None stands for `rows` rows without a column."""
    if X is None:
        return pd.DataFrame(index=range(rows or 0))
    if np.ndim(X := to_pandas(from_dicts(X))) not in (1, 2):
        raise TercetError(f"X must have shape (rows, columns); got {np.shape(X)}")
    frame = pd.DataFrame(X).infer_objects()
    if rows is not None and len(frame) != rows:
        raise TercetError(f"X must have {rows} rows, one for each outcome; got {len(frame)}")
    return frame.rename(columns=column_name)


def column_name(label: Any) -> str:
    """An array's columns are called x0, x1 and so on."""
    return f"x{label}" if isinstance(label, int) else str(label)


def as_column(name: str, values: Any, rows: int | None = None) -> pd.Series:
    """One finite number per row, with the labels that messages need. A scalar fills `rows`."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if not isinstance(values, pd.Series):
        array = np.asarray(values)
        if array.ndim == 0 and rows is not None:
            array = np.full(rows, array)
        if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
            raise TercetError(f"{name} must have one value per row; got shape {array.shape}")
        values = pd.Series(array.ravel()).infer_objects()
    if rows is not None and len(values) != rows:
        raise TercetError(f"{name} must have one value for each of {rows} rows; got {len(values)}")
    return _complete(values.rename(name) if values.name is None else values)


def _complete(column: pd.Series) -> pd.Series:
    numbers = pd.Series(read_numbers(column), column.index, name=column.name)
    _refuse_gaps(numbers)
    return numbers


def _refuse_gaps(column: pd.Series) -> None:
    gaps = column.isna().to_numpy()
    if gaps.any():
        raise TercetError(
            f"column {quote(column.name)} has no value in row {column.index[gaps.argmax()]} "
            f"({gaps.sum():,} of {len(gaps):,} rows have none); fill in or remove those rows"
        )


def _levels(column: pd.Series) -> pd.Index | None:
    """A text or categorical column's levels, the reference first; None for numbers."""
    if column.dtype.kind in "biuf":
        return None
    if column.dtype.kind in "mM":
        raise TercetError(
            f"column {quote(column.name)} holds times; convert it to a number, such as days"
        )
    _refuse_gaps(column)
    levels = pd.Categorical(column).remove_unused_categories().categories
    if not 1 < len(levels) <= MAX_PARAMETERS:
        raise TercetError(
            f"column {quote(column.name)} must have between 2 and {MAX_PARAMETERS} categories; "
            f"got {len(levels):,}. Leave it out"
        )
    return levels


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """The columns that a fit has seen: numbers as they are, categories as treatment contrasts."""

    levels: dict[str, pd.Index | None]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        if frame.columns.has_duplicates:
            repeated = frame.columns[frame.columns.duplicated()][0]
            raise TercetError(f"X has several columns named {quote(repeated)}; rename all but one")
        return cls({name: _levels(frame[name]) for name in frame.columns})

    def names(self) -> list[str]:
        names = ["intercept"]
        for name, levels in self.levels.items():
            names += [name] if levels is None else [f"{name}[{level}]" for level in levels[1:]]
        return names

    def varying(self, slopes: Sequence[Any]) -> Array:
        """Where in `names` the intercept and the columns called `slopes` are."""
        columns = list(self.levels)
        wanted = list(dict.fromkeys(map(column_name, slopes)))
        chosen = find_columns(wanted, columns, where="X") if wanted else []
        widths = [1 if levels is None else len(levels) - 1 for levels in self.levels.values()]
        source = np.repeat(np.arange(len(columns)), widths)
        return np.append(0, 1 + np.flatnonzero(np.isin(source, chosen)))

    def matrix(self, frame: pd.DataFrame) -> Array:
        """A column of ones, then one column for each other name."""
        blocks = [np.ones(len(frame))]
        positions = find_columns(list(self.levels), list(frame.columns), where="X")
        for position, levels in zip(positions, self.levels.values(), strict=True):
            column = frame.iloc[:, position]
            if levels is None:
                blocks.append(_complete(column).to_numpy())
                continue
            codes = levels.get_indexer(column)
            known = list_names([str(level) for level in levels])
            refuse_first(column, codes < 0, f"which is not among the fitted categories {known}")
            blocks.append(codes[:, None] == np.arange(1, len(levels)))
        return np.column_stack(blocks)


def orthonormalising(matrix: Array, names: list[str]) -> Array:
    """T such that `matrix @ T` has uncorrelated columns of size one. Refuses collinear columns.

    Fitting those columns keeps Newton's method accurate whatever the originals' units and origin.
    """
    if len(matrix) < len(names):
        raise TercetError(
            f"{len(matrix)} rows cannot tell {len(names)} coefficients apart; use fewer columns"
        )
    centre, spread = matrix.mean(axis=0), matrix.std(axis=0)
    centre[0], spread[0] = 0.0, 1.0
    constant = spread <= 1e-13 * np.abs(centre)
    if constant.any():
        raise TercetError(
            f"column {quote(names[constant.argmax()])} is constant, so it is collinear with the "
            "intercept, which is added for you; leave it out"
        )
    triangle: Array = np.linalg.qr((matrix - centre) / spread / np.sqrt(len(matrix)), mode="r")
    redundant = np.abs(np.diag(triangle)) < 1e-7
    if redundant.any():
        last = redundant.argmax()
        weights = np.linalg.solve(triangle[:last, :last], triangle[:last, last])
        others = [names[index] for index in np.flatnonzero(np.abs(weights) > 1e-6)]
        raise TercetError(
            f"column {quote(names[last])} is collinear with {list_names(others)}, so their "
            "effects cannot be told apart; leave one of them out"
        )
    standardising = np.diag(1 / spread)
    standardising[0] -= centre / spread
    return standardising @ np.linalg.inv(triangle / np.diag(np.sign(triangle))[:, None])
