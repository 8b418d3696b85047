"""Parquet files, whose columns already have names and types."""

from collections.abc import Iterator
from typing import IO

import pandas as pd
import pandas.core.arrays.arrow.extension_types
import pyarrow as pa
import pyarrow.parquet as pq

from tercet.errors import TercetError
from tercet.files.frames import without_views
from tercet.files.grid import Table, rows_per_chunk


def read_parquet(stream: IO[bytes], cells: int) -> Iterator[Table]:
    """The file in chunks of about `cells` cells. Rows count from 1."""
    try:
        file = pq.ParquetFile(stream)
        if not file.metadata.num_rows:
            raise TercetError("it has column names but no rows")
        # pandas stores an unnamed index as a column, which its users never see as one.
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        index, categories = _pandas_roles(file.schema_arrow)
        labels = {name: "it is the table's index" for name in names if name in index}
        first = 1
        for batch in file.iter_batches(rows_per_chunk(cells, len(names)), columns=names):
            batch = pa.record_batch(list(map(_for_pandas, batch.columns)), batch.schema.names)
            exact = batch.to_pandas(types_mapper=_exact_type)
            values = batch.to_pandas(date_as_object=False)
            values = values.astype({name: "category" for name in names if name in categories})
            exact.index = values.index = pd.RangeIndex(first, first + len(batch))
            first += len(batch)
            yield Table(exact, values, [], labels)
    except pa.ArrowException as error:
        raise TercetError(f"it is a damaged Parquet file ({error})") from error


def _for_pandas(cells: pa.Array) -> pa.Array:
    """Python's times of day stop at microseconds."""
    is_time = pa.types.is_time64(cells.type)
    return cells.cast(pa.time64("us"), safe=False) if is_time else without_views(cells)


def _exact_type(stored: pa.DataType) -> pd.ArrowDtype | None:
    return None if isinstance(stored, pa.BaseExtensionType) else pd.ArrowDtype(stored)


def _pandas_roles(schema: pa.Schema) -> tuple[list[str], list[str]]:
    """The columns that pandas saved as its index, and as categories. Parquet has no such types."""
    try:
        saved = schema.pandas_metadata or {"index_columns": [], "columns": []}
        categories = [
            c["field_name"] for c in saved["columns"] if c["pandas_type"] == "categorical"
        ]
        return list(saved["index_columns"]), categories
    except (KeyError, TypeError, ValueError) as error:
        raise TercetError(f"it is a Parquet file with damaged pandas metadata ({error})") from error
