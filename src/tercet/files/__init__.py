"""Tables as people save them: reading files, understanding cells, writing results."""

from tercet.files.reading import Table, read_chunks, read_table
from tercet.files.writing import check_output, open_output, to_csv

__all__ = ["Table", "check_output", "open_output", "read_chunks", "read_table", "to_csv"]
