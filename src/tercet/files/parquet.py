"""Parquet files, whose columns already have names and types."""

from collections.abc import Iterator
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tercet.errors import TercetError
from tercet.files.grid import Table, rows_per_chunk


def read_parquet(stream: IO[bytes], cells: int) -> Iterator[Table]:
    """The file in chunks of about `cells` cells. Rows count from 1."""
    try:
        file = pq.ParquetFile(stream)
        if not file.metadata.num_rows:
            raise TercetError("it has column names but no rows")
        # pandas stores an unnamed index as a column, which its users never see as one.
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        first = 1
        for batch in file.iter_batches(rows_per_chunk(cells, len(names)), columns=names):
            exact = batch.to_pandas(ignore_metadata=True, types_mapper=pd.ArrowDtype)
            values = batch.to_pandas(ignore_metadata=True, date_as_object=False)
            exact.index = values.index = pd.RangeIndex(first, first + len(batch))
            first += len(batch)
            yield Table(exact, values, [])
    except pa.ArrowException as error:
        raise TercetError(f"it is a damaged Parquet file ({error})") from error
