"""How large a table may be. Each limit is far above real use; past it, tercet refuses at once."""

MAX_COLUMNS = 50_000
MAX_CATEGORIES = 100_000
MAX_ENCODED_COLUMNS = 100_000
MAX_WORKBOOK_BYTES = 2**30  # unpacked: a small xlsx file can expand without bound
MAX_SHEET_CELLS = 50_000_000  # filled rows times filled columns
MAX_TARGETS = 100
MAX_SPARSE_CELLS = 250_000_000  # two gigabytes of floats
