"""The tables of other libraries, as pandas DataFrames."""

import math
from typing import Any

import pandas as pd
import pyarrow as pa

from tercet.errors import TercetError
from tercet.files.limits import MAX_SPARSE_CELLS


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
