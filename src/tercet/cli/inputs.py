"""Read a table of labelled rows: split off the target, weight and censoring columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tercet.cli.console import count, say
from tercet.errors import TercetError
from tercet.files import read_table
from tercet.files.cells import as_text, read_booleans, refuse_first
from tercet.files.names import find_columns, list_names, loosen, quote
from tercet.files.numbers import compact, read_numbers

if TYPE_CHECKING:
    from tercet.tabular.regressor import StagedRegressor

ROLES_KEY = "column_roles"
"""Where in `model.metadata_` the names of the weight and censoring columns are kept."""


class Rows(NamedTuple):
    """Labelled rows, ready for `fit` or for scoring. The index is the row's number in the file.

    Attributes:
        X: The other columns: text, or floats where every cell is a plain decimal number.
        y: A Series for one target, a DataFrame for several; float64, with no gaps.
        weight: Shape (n,), or None.
        censored: Shape (n,), boolean, or None.
        roles: The names of the "weight" and "censored" columns, where given.
    """

    X: pd.DataFrame
    y: pd.Series | pd.DataFrame
    weight: np.ndarray | None
    censored: np.ndarray | None
    roles: dict[str, str]


def read_training_rows(
    source: Path,
    targets: Sequence[str],
    ignore: Sequence[str] | None = None,
    weight: str | None = None,
    censored: str | None = None,
) -> Rows:
    """Read rows to learn from. Rows without a target are skipped, with a note."""
    table = read_table(source)
    say(*table.notes)
    roles = {role: name for role, name in [("weight", weight), ("censored", censored)] if name}
    rows = _split(table.values, targets, roles, ignore or [])
    first = table.values.columns[0]
    if not table.cells.columns[0].strip() and first in rows.X:
        say("The first column is left out: it has no name, like the row labels of pandas and R.")
        rows = rows._replace(X=rows.X.drop(columns=first))
    del table
    pa.default_memory_pool().release_unused()  # or training would start with the text's memory
    return rows


def read_test_rows(source: Path, model: "StagedRegressor") -> Rows:
    """Read rows to score `model` on, with its weight and censoring columns if they are there."""
    table = read_table(source)
    say(*table.notes)
    present, saved = set(map(loosen, table.values.columns)), model.metadata_.get(ROLES_KEY, {})
    roles = {}
    for role in ("weight", "censored"):
        name = saved.get(role) if isinstance(saved, dict) else None
        if isinstance(name, str) and loosen(name) in present:
            roles[role] = name
        elif name is not None:
            say(f"The table has no {role} column {quote(name)}, so all rows count alike.")
    return _split(table.values, model.target_names_, roles, [])


def _split(
    table: pd.DataFrame, targets: Sequence[str], roles: dict[str, str], ignore: Sequence[str]
) -> Rows:
    names, wanted = list(table.columns), [*targets, *roles.values(), *dict.fromkeys(ignore)]
    taken = [find_columns([name], names)[0] for name in wanted]
    if twice := sorted({names[position] for position in taken if taken.count(position) > 1}):
        raise TercetError(f"column {list_names(twice)} is given more than once; give each one role")

    y = pd.concat([_read_target(table.iloc[:, i]) for i in taken[: len(targets)]], axis=1)
    labelled = y.notna().all(axis=1).to_numpy()
    if not labelled.any():
        raise TercetError(f"no row has a value for the target {list_names(list(y.columns))}")
    if not labelled.all():
        first = y.index[labelled.argmin()]
        skipped = count(int((~labelled).sum()), "row")
        say(f"Skipped {skipped} with a missing target (the first is row {first}).")
        table, y = table[labelled], y[labelled]

    special = dict(zip(roles, (table.iloc[:, i] for i in taken[len(targets) :]), strict=False))
    return Rows(
        X=compact(table.iloc[:, np.setdiff1d(np.arange(len(names)), taken)]),
        y=y.iloc[:, 0] if len(targets) == 1 else y,
        weight=_read_weights(special["weight"]) if "weight" in special else None,
        censored=_read_flags(special["censored"]) if "censored" in special else None,
        roles={role: str(column.name) for role, column in special.items()},
    )


def _read_target(cells: pd.Series) -> pd.Series:
    try:
        return pd.Series(read_numbers(cells), index=cells.index, name=cells.name)
    except TercetError as error:
        raise TercetError(f"the target must be numeric, but {error}") from error


def _read_weights(cells: pd.Series) -> np.ndarray:
    weights = read_numbers(cells)
    refuse_first(as_text(cells), ~(weights >= 0), "but a weight must be a number, 0 or more")
    return weights


def _read_flags(cells: pd.Series) -> np.ndarray:
    flags = read_booleans(cells)
    refuse_first(as_text(cells), np.isnan(flags), "but each row must say whether it is censored")
    return flags == 1
