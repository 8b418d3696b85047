"""The tables of other libraries, as pandas DataFrames."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tercet.errors import TercetError
from tercet.files.limits import MAX_SPARSE_CELLS
from tercet.files.names import quote


def to_pandas(table: Any) -> Any:
    """A polars or Arrow table, lazy or not, as a DataFrame, and a sparse matrix as an array.

    Anything else comes back as it is.
    """
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(type(table), "toarray"):
        if math.prod(table.shape) > MAX_SPARSE_CELLS:
            raise TercetError(
                f"a sparse matrix is used with its zeros filled in, and one of shape {table.shape} "
                f"is past the limit of {MAX_SPARSE_CELLS:,} cells; keep fewer columns, as "
                "TruncatedSVD does, or pass free text as it is"
            )
        return table.toarray()
    if hasattr(type(table), "collect"):
        table = table.collect()
    return table.to_pandas() if hasattr(table, "to_pandas") else table


def from_dicts(rows: Any) -> Any:
    """A dict of values, a dict of columns or a list of dicts as a DataFrame; else `rows` itself.

    >>> from_dicts({"load": [5, 6], "grade": "A"}).to_dict("records")
    [{'load': 5, 'grade': 'A'}, {'load': 6, 'grade': 'A'}]
    """
    if isinstance(rows, Mapping) and not hasattr(rows, "toarray"):  # a sparse DOK is a dict too
        if any(map(pd.api.types.is_list_like, rows.values())):
            return _from_columns(rows)
        rows = [rows]
    if not isinstance(rows, list | tuple) or (rows and not isinstance(rows[0], Mapping)):
        return rows
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TercetError(f"row 0 is a dict, but row {number} is a {type(row).__name__}")
        # A misspelt name would otherwise pass for a gap, but only beside a row that has it right.
        if unshared := sorted(row.keys() ^ rows[0].keys(), key=str):
            raise TercetError(
                f"only one of rows 0 and {number} has {quote(unshared[0])}; give every row the "
                "same names, with None (in JSON, null) for a value that is missing"
            )
    return _from_columns({name: [row[name] for row in rows] for name in rows[0]} if rows else {})


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    try:
        table = pd.DataFrame(dict(columns))
    except (OverflowError, TypeError, ValueError) as error:
        raise TercetError(
            f"X needs one value, or one for each row, under each name: {error}"
        ) from error
    for name, dtype in table.dtypes.items():
        if dtype == np.dtype(object) and any(map(pd.api.types.is_list_like, table[name])):
            raise TercetError(f"a cell of {quote(name)} holds several values, and must hold one")
    return table


def without_arrow_types(column: pd.Series) -> pd.Series:
    """A column in pandas' own types, since pandas can do little with some of Arrow's."""
    if isinstance(column.dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    cells = without_views(pa.array(column)).to_pandas(date_as_object=False)
    return cells.set_axis(column.index).rename(column.name)


def without_views(cells: pa.Array) -> pa.Array:
    """Text stored as views, which few of Arrow's functions take, as plain text."""
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells
