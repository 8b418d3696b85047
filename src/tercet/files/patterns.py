"""Regular expressions on whole columns, always by Arrow's engine (RE2).

pandas switches to Python's engine for some patterns and cells, which is slower and differs in
what it takes for a digit.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def contains(text: pd.Series, pattern: str) -> np.ndarray:
    """Which cells have a match anywhere."""
    found = pc.match_substring_regex(_cells(text), pattern).fill_null(False)
    return found.to_numpy(zero_copy_only=False)


def may_contain(text: pd.Series | pa.Array, characters: str) -> bool:
    """False only if no cell has any of these ASCII characters. Far quicker than a pattern."""
    cells = text if isinstance(text, pa.Array) else _cells(text)
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    # The last buffer holds the cells' bytes end to end, with those of any that were sliced off.
    stored = [bytes(chunk.buffers()[-1] or b"") for chunk in chunks]
    return any(byte in data for data in stored for byte in characters.encode())


def starts_with(text: pd.Series, pattern: str) -> np.ndarray:
    """Which cells start with a match."""
    return contains(text, f"^(?:{pattern})")


def matches(text: pd.Series, pattern: str) -> np.ndarray:
    """Which cells match as a whole."""
    return contains(text, f"^(?:{pattern})$")


def substitute(text: pd.Series, pattern: str, replacement: str) -> pd.Series:
    """The cells with every match replaced."""
    cells = pc.replace_substring_regex(_cells(text), pattern, replacement)
    return pd.Series(pd.array(cells, dtype="str"), index=text.index, name=text.name)


def extract(text: pd.Series, pattern: str) -> pd.DataFrame:
    """A column for each named group of `pattern`, empty where a cell does not match it whole."""
    found = pc.extract_regex(_cells(text), f"^(?:{pattern})$")
    groups = {field.name: pc.struct_field(found, field.name) for field in found.type}
    return pd.DataFrame({k: pd.array(v.fill_null(""), dtype="str") for k, v in groups.items()})


def _cells(text: pd.Series) -> pa.Array:
    return pa.array(text, pa.large_string())
