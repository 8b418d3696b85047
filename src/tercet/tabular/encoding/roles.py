"""The columns of which the user knows something: an exposure, a formula's value, a direction."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.cells import as_text, distinct, is_gap, refuse_first
from tercet.files.names import find_columns, list_names, quote
from tercet.files.numbers import parse_numbers
from tercet.tabular.encoding.calendar import Holidays, read_holidays
from tercet.tabular.encoding.columns import Boolean, Category, Column, Number
from tercet.tabular.encoding.kinds import Far, fit_column

EXPOSURE, PRIOR_MEAN = "exposure", "prior mean"

Role = str | int | tuple[str, ...]
"""`EXPOSURE`, `PRIOR_MEAN`, a direction of 1 or -1, or labels in the order of a rising target."""


@dataclass(frozen=True)
class Required(Number):
    """A number that no row may lack."""

    role: str = EXPOSURE

    @property
    def kind(self) -> str:
        return self.role

    @property
    def is_plain(self) -> bool:
        return False

    def encode(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        values = self.read(cells)
        if (is_bad := ~(values > 0) if self.role == EXPOSURE else np.isnan(values)).any():
            needs = "a number above zero" if self.role == EXPOSURE else "a number"
            refuse_first(
                as_text(cells), is_bad, f"but the {self.role} must be {needs} in every row"
            )
        return values[:, None], np.zeros(len(values), bool)


@dataclass(frozen=True)
class Ordered(Category):
    """Labels that are encoded by their place among `levels`."""

    @property
    def kind(self) -> str:
        return "ordered category"

    @property
    def continuous(self) -> list[bool]:
        return [True]

    def encode(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        which, texts = distinct(as_text(cells))
        by_value = cells.dtype.kind == "f"
        places = np.array([self._find(text, by_value) for text in texts], float)[which]
        return np.where(places < 0, self.averages[0], places)[:, None], places < 0


@dataclass(frozen=True)
class Roles:
    """The estimator's parameters of these names."""

    exposure: Any = None
    prior_mean: Any = None
    monotone: Mapping[Any, Any] = field(default_factory=dict)
    holidays: Holidays | None = None

    @classmethod
    def of(cls, model: Any) -> Self:
        for name in ("exposure", "prior_mean"):
            if not isinstance(given := getattr(model, name), str | int | np.integer | None):
                raise TercetError(
                    f"{name} must be the name of a column of X; got a {type(given).__name__}"
                )
        monotone = {} if model.monotone is None else model.monotone
        if not isinstance(monotone, Mapping) or not all(map(_is_order, monotone.values())):
            raise TercetError(
                "monotone must give each column 1 (rising), -1 (falling), or a list of its "
                f"different labels by rising target, as in {{'load': 1}}; got {model.monotone!r}"
            )
        holidays = read_holidays(model.holidays)
        return cls(model.exposure, model.prior_mean, monotone, holidays)

    def by_position(self, X: Any) -> dict[int, Role]:
        """Each role, under the place of its column in `X`."""
        wanted: list[tuple[Any, Role]] = [(self.exposure, EXPOSURE), (self.prior_mean, PRIOR_MEAN)]
        for name, order in self.monotone.items():
            wanted.append((name, tuple(map(str, order)) if np.ndim(order) else int(order)))
        is_named, found = isinstance(X, pd.DataFrame), {}
        names = list(map(str, X.columns)) if is_named else [f"x{i}" for i in range(X.shape[1])]
        for name, role in (each for each in wanted if each[0] is not None):
            is_place = not is_named and str(name).isdigit()
            [position] = find_columns([f"x{name}" if is_place else str(name)], names)
            if position in found:
                raise TercetError(
                    f"column {quote(names[position])} can be only one of the exposure, the prior "
                    "mean and a monotone column"
                )
            found[position] = role
        return found


def fit_role(
    cells: pd.Series, role: Role, notes: list[str], decimal_mark: str | None, far: Far
) -> Column:
    name = str(cells.name)
    if isinstance(role, str):
        parsed = parse_numbers(cells, decimal_mark) if cells.dtype.kind not in "iuf" else None
        unit, mark = (parsed.find_unit(), parsed.decimal_mark) if parsed else ("", decimal_mark)
        required = Required(name, (1.0,), 0.0, None, unit=unit, decimal_mark=mark, role=role)
        required.encode(cells)
        return required
    if isinstance(role, tuple):
        return _fit_ordered(cells, role)
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered:
        return _fit_ordered(cells, tuple(map(str, cells.dtype.categories)))
    column = fit_column(cells, notes, decimal_mark, far)
    if isinstance(column, Number | Boolean) and column.averages:
        if isinstance(column, Number) and column.flagged_value not in (None, column.marker):
            notes.clear()  # a real value's own flag could break the direction
            return replace(column, flagged_value=None)
        return column
    advice = "; list its labels by rising target" if isinstance(column, Category) else ""
    raise TercetError(
        f"monotone takes numbers that vary and ordered labels, and column {quote(name)} is read "
        f"as {column.kind if column else 'empty, or an identifier'}{advice}"
    )


def _fit_ordered(cells: pd.Series, levels: tuple[str, ...]) -> Ordered:
    column = Ordered(str(cells.name), levels, (1,) * len(levels), ((),) * len(levels), (0.0,))
    places, is_other = column.encode(cells)
    text = as_text(cells)
    listed = f"which is not among its monotone labels, {list_names(list(levels))}"
    refuse_first(text, is_other & ~is_gap(text), listed)
    if is_other.all():
        raise TercetError(f"the monotone column {quote(column.name)} is empty")
    return replace(column, averages=(float(places[~is_other].mean()),))


def _is_order(order: Any) -> bool:
    if isinstance(order, list | tuple):
        return 2 <= len(set(map(str, order))) == len(order)
    return isinstance(order, Real) and order in (1, -1)
