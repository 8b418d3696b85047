"""Read a table of labelled rows: split off the target, weight and censoring columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tercet.cli.console import count, say
from tercet.cli.options import Reading
from tercet.errors import TercetError
from tercet.files import Table, read_table
from tercet.files.cells import as_stored, as_text, describe_first, lacks_value, refuse_first
from tercet.files.dates import looks_like_date
from tercet.files.decimals import DECIMAL_MARK
from tercet.files.names import find_columns, list_names, loosen, quote
from tercet.files.numbers import UNITS, compact, find_unit, read_errors, read_numbers
from tercet.files.patterns import contains, matches
from tercet.tabular.encoding.columns import Category
from tercet.tabular.encoding.encoder import KEEP

if TYPE_CHECKING:
    from tercet.tabular.model.fitted import Fitted
    from tercet.tabular.regressor import StagedRegressor

ROLES_KEY = "column_roles"
"""Where in `model.metadata_` the names of the weight, censoring and error columns are kept."""

_AS_DETECTED = Reading()
_ROLES = ("weight", "censored", "censored_below")
_IF_ABSENT = {
    "weight": "all rows count alike",
    "censored": "it marks no row as censored",
    "error": "its readings count as exact",
}


class FileRows(NamedTuple):
    """Labelled rows, ready for `fit` or for scoring. The index is the row's number in the file.

    Attributes:
        X: The other columns. Text has become floats where every cell is a plain decimal number.
        y: A Series for one target, a DataFrame for several; float64. Each row has some target.
        weight: Shape (n,), or None.
        censored: Shaped like `y`, as in `predictive.observation`; None if no row is censored.
        roles: The names of the columns that were given for `_ROLES`, and for the errors.
        y_sd: Each reading's known error, shaped like `y` with NaN where none is stated; or None.
    """

    X: pd.DataFrame
    y: pd.Series | pd.DataFrame
    weight: np.ndarray | None
    censored: np.ndarray | None
    roles: dict[str, str]
    y_sd: np.ndarray | None = None


def read_training_rows(
    source: Path,
    targets: Sequence[str],
    ignore: Sequence[str] | None = None,
    weight: str | None = None,
    censored: str | None = None,
    reading: Reading = _AS_DETECTED,
    decimal_mark: str | None = None,
    censored_below: str | None = None,
    group: str | None = None,
    errors: Sequence[str] | None = None,
) -> FileRows:
    """Read rows to learn from. Rows without any target are skipped, with a note."""
    table = read_table(source, **layout_of(reading), decimal_mark=decimal_mark)
    say(*table.notes)
    roles = {
        role: name
        for role, name in zip(_ROLES, [weight, censored, censored_below], strict=True)
        if name
    }
    if errors and len(errors) != len(targets):
        raise TercetError(f"give --error once for each of the {len(targets)} targets, in order")
    roles |= dict(zip(_error_roles(len(targets)), errors or [], strict=False))
    taken = find_roles(table.values, [*targets, *roles.values(), *dict.fromkeys(ignore or [])])
    if group is not None:  # it stays among the inputs, even as an index
        reading = reading._replace(category=[*(reading.category or []), group])
    X, notes = choose_inputs(table, taken, reading)
    say(*notes)
    rows = _label(X, table.values.iloc[:, taken], len(targets), list(roles))
    del table, X
    pa.default_memory_pool().release_unused()  # or training would start with the text's memory
    return rows


def read_test_rows(
    source: Path, model: "StagedRegressor", reading: Reading = _AS_DETECTED, every_row: bool = False
) -> FileRows:
    """Read rows to score `model` on, with its weight and censoring columns if they are there.

    With `every_row`, rows without a target stay, and a target's column may be absent.
    """
    table = read_new_rows(source, model.fitted_, reading)
    present, saved = set(map(loosen, table.values.columns)), model.metadata_.get(ROLES_KEY, {})
    for target in model.target_names_:
        if every_row and loosen(target) not in present:
            say(f"The table has no column {quote(target)}, so its outcomes are not checked.")
            table.values[target] = np.nan
    roles = {}
    for role in (*_ROLES, *_error_roles(len(model.target_names_))):
        name = saved.get(role) if isinstance(saved, dict) else None
        if isinstance(name, str) and loosen(name) in present:
            roles[role] = name
        elif name is not None:
            kind = role.split("_")[0]
            say(f"The table has no {kind} column {quote(name)}, so {_IF_ABSENT[kind]}.")
    taken = find_roles(table.values, [*model.target_names_, *roles.values()])
    labels = [column.name for column in model.encoder_.columns if isinstance(column, Category)]
    labels += [model.fitted_.groups.column] if model.fitted_.groups else []
    X, given = _without(table.values, taken, labels), table.values.iloc[:, taken]
    if model.encoder_.format_1:
        given = pd.concat([as_stored(cells) for _, cells in given.items()], axis=1)
    return _label(X, given, len(model.target_names_), list(roles), every_row)


def read_new_rows(source: Path, fitted: "Fitted", reading: Reading) -> Table:
    """Read a whole table as the model's training settled, and say the notes."""
    table = read_table(source, **read_for_model(reading, fitted))
    say(*table.notes)
    note_missing_groups(fitted, table.values)
    return table


def note_missing_groups(fitted: "Fitted", table: pd.DataFrame) -> None:
    """A misspelt heading would otherwise lose, in silence, all that the groups have shown."""
    groups = fitted.groups
    if groups is not None and loosen(groups.column) not in set(map(loosen, table.columns)):
        say(f"The table has no column {quote(groups.column)}, so each row is from a new group.")


def read_for_model(reading: Reading, fitted: "Fitted") -> dict[str, Any]:
    """The keywords with which `read_table` reads a model's new rows as training settled."""
    encoder = fitted.encoder
    names = [*encoder.input_names, *([fitted.groups.column] if fitted.groups else [])]
    labelled = {names[find_columns([n], names, "the model")[0]] for n in reading.category or []}
    for column in encoder.columns:
        if column.name in labelled and not isinstance(column, Category):
            raise TercetError(
                f"the model reads column {quote(column.name)} as a {column.kind}; "
                "to change that, fit it again with --category"
            )
    return layout_of(reading) | {"decimal_mark": encoder.decimal_mark}


def layout_of(reading: Reading) -> dict[str, Any]:
    """The keywords of `read_table` that say where in its file the table is, and in what letters."""
    return {"sheet": reading.sheet, "encoding": reading.encoding, "header_row": reading.header_row}


def find_roles(table: pd.DataFrame, wanted: Sequence[str]) -> list[int]:
    """The position of each column that an option names. None may be named twice."""
    names = list(table.columns)
    taken = [find_columns([name], names)[0] for name in wanted]
    _require_one_role(names, taken)
    return taken


def choose_inputs(
    table: Table, taken: list[int], reading: Reading
) -> tuple[pd.DataFrame, list[str]]:
    """The columns to learn from, typed as the options ask, and notes on those left out."""
    values, names = table.values.copy(deep=False), list(table.values.columns)
    category = list({find_columns([name], names)[0] for name in reading.category or []})
    keep = find_roles(values, list(dict.fromkeys(reading.keep or [])))
    _require_one_role(names, [*taken, *{*category, *keep}])
    for position in category:
        values.isetitem(position, as_text(values.iloc[:, position]).astype("category"))
    for position in set(keep) - set(category):
        column = values.iloc[:, position]
        text = as_text(column)
        if (matches(text, r"\d+") | lacks_value(text)).all():
            values.isetitem(position, read_numbers(column))
    values.attrs[KEEP] = [names[position] for position in keep]

    named = {*taken, *category, *keep}
    labels = [i for i, name in enumerate(names) if name in table.row_labels and i not in named]
    labels = [i for i in labels if not _may_be_input(values.iloc[:, i])]
    notes = [
        f"Column {quote(names[i])} is left out: {table.row_labels[names[i]]}. "
        "To use it, pass --keep."
        for i in labels
    ]
    return _without(values, taken + labels), notes


def _may_be_input(labels: pd.Series) -> bool:
    """An index of dates, of measurements or of recurring names does more than label its rows."""
    text = as_text(labels)
    if matches(text, r"\d+").all():
        return False
    is_measured = looks_like_date(text) | matches(text, r"-?\d*[.,]\d+")
    return bool(is_measured.all() or 2 * text.nunique() <= len(text))


def _without(table: pd.DataFrame, positions: list[int], labels: Sequence[str] = ()) -> pd.DataFrame:
    """The other columns, in little memory. Those named in `labels` keep their spelling."""
    others = table.iloc[:, np.setdiff1d(np.arange(table.shape[1]), positions)]
    return compact(others, table.attrs.get(DECIMAL_MARK), set(map(loosen, labels)))


def _require_one_role(names: list[str], taken: list[int]) -> None:
    if twice := sorted({names[position] for position in taken if taken.count(position) > 1}):
        raise TercetError(f"column {list_names(twice)} is given more than once; give each one role")


def _label(
    X: pd.DataFrame, given: pd.DataFrame, targets: int, roles: list[str], every_row: bool = False
) -> FileRows:
    """`given` starts with the targets' columns, then has one for each of `roles`."""
    from tercet.cli.censoring import read_censoring  # it needs SciPy, which `inspect` does without

    values, limits = zip(*(_read_target(given.iloc[:, i]) for i in range(targets)), strict=True)
    y, sides = pd.concat(values, axis=1), np.column_stack(limits)
    y.attrs[UNITS] = {name: find_unit(cells) for name, cells in given.iloc[:, :targets].items()}
    labelled = y.notna().any(axis=1).to_numpy() | every_row
    if not labelled.any():
        raise TercetError(f"no row has a value for the target {list_names(list(y.columns))}")
    if not labelled.all():
        first = y.index[labelled.argmin()]
        skipped = count(int((~labelled).sum()), "row")
        say(f"Skipped {skipped} with a missing target (the first is row {first}).")
        X, given, y, sides = X[labelled], given[labelled], y[labelled], sides[labelled]

    special = {role: given.iloc[:, i] for i, role in enumerate(roles, start=targets)}
    is_known, errors = y.notna().any(axis=1).to_numpy(), np.empty(y.shape)
    sides[is_known] = read_censoring(sides[is_known], {r: c[is_known] for r, c in special.items()})
    for at, role in enumerate(_error_roles(targets)):
        errors[:, at] = read_errors(given.iloc[:, at])
        if role in special:
            stated = _read_sds(special[role])
            errors[:, at] = np.where(np.isnan(stated), errors[:, at], stated)
    return FileRows(
        X=X,
        y=y.iloc[:, 0] if targets == 1 else y,
        weight=_read_weights(special["weight"]) if "weight" in special and not every_row else None,
        censored=(sides[:, 0] if targets == 1 else sides) if sides.any() else None,
        roles={role: str(column.name) for role, column in special.items()},
        y_sd=None if np.isnan(errors).all() else errors[:, 0] if targets == 1 else errors,
    )


def _error_roles(targets: int) -> list[str]:
    return [f"error_{at}" for at in range(targets)]


def _read_sds(cells: pd.Series) -> np.ndarray:
    sds = read_numbers(cells)
    refuse_first(as_text(cells), sds < 0, "but an error cannot be negative")
    return sds


def _read_target(cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The numbers, and the censoring that cells such as `<0.5` show."""
    from tercet.tabular.detecting.target_cells import read_target  # it too needs SciPy

    try:
        values, sides = read_target(cells)
    except TercetError as error:
        raise TercetError(f"the target must be numeric, but {error}") from error
    if limited := np.flatnonzero(sides).tolist():
        first = limited[0]
        say(
            f"Read {count(len(limited), 'cell')} of {quote(cells.name)} as censored, "
            f"such as {quote(cells.iloc[first])} in row {cells.index[first]}."
        )
    if cells.dtype.kind in "OU" and (marked := contains(as_text(cells), r"\d[*#†‡]+$")).any():
        say(f"The {describe_first(cells, marked)}; the mark is not used.")
    return pd.Series(values, index=cells.index, name=cells.name), sides


def _read_weights(cells: pd.Series) -> np.ndarray:
    weights = read_numbers(cells)
    refuse_first(as_text(cells), ~(weights >= 0), "but a weight must be a number, 0 or more")
    return weights
