"""Numbers that measure nothing: a running number, and a code that stands for a gap."""

import re

import numpy as np
import pandas as pd

from tercet.files.names import quote
from tercet.tabular.encoding.columns import Column, Number

_FEWEST_NUMBERED = 20
_LEAST_DENSITY = 0.7  # rows without a target, or held out, leave holes in the numbering
_NOT_A_START = range(1500, 2200)  # a run that starts here counts years
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # of `days_since`, `DaysSince` or `DAYS`
# What people step through, one by one, on purpose.
_QUANTITIES = frozenset(
    {"t", "time", "trend", "step", "cycle", "round", "period", "age", "epoch", "iteration"}
    | {"year", "quarter", "month", "week", "day", "hour", "minute", "second"}
    | {"dose", "concentration", "conc", "temperature", "temp", "pressure", "voltage", "speed"}
    | {"depth", "height", "length", "width", "thickness", "distance", "angle", "size", "count"}
    | {"load", "force", "mass", "weight", "volume", "quantity", "price", "percent"}
)
_UNIT = re.compile(r"[%°]|[(\[_ ](?:[kcmµn]?m|[kmµ]g|m[lLs]|min|k?Hz|[kM]?Pa|rpm|ppm)[)\]]?$")
_LABEL_WORDS = frozenset({"id", "key", "code"})
_FEWEST_READINGS = 13  # among fewer different values, a far one may be just another setting
_FEWEST_SENTINELS = 3
_FAR = 2.0  # in ranges of the other values
_FAR_IF_NEGATIVE = 0.5  # where no other value is
_NINES = re.compile(r"-?9{2,}(?:\.9+)?")
_FAR_AMONG_FEW = 10.0  # 99 among the grades 1 to 5, but not among the prices 9 and 19


def leave_out_running_numbers(
    table: pd.DataFrame, columns: list[Column], notes: list[str]
) -> list[Column]:
    """In a table sorted by its target, the row's number gives the answer away.

    A model's only column is kept, as nothing else could be meant to predict from.
    """
    if len(columns) < 2:
        return columns
    candidates = {str(name): name for name, dtype in table.dtypes.items() if dtype.kind != "f"}
    kept = []
    for column in columns:
        if column.name in candidates and _counts_rows(column, table[candidates[column.name]]):
            notes.append(
                f"Column {quote(column.name)} is left out: it is a running number. To use it, "
                "pass --keep, or in Python make it float."
            )
        else:
            kept.append(column)
    return kept


def _counts_rows(column: Column, cells: pd.Series) -> bool:
    """Whole numbers that rise row by row, from the start or from 1000 on, and measure nothing."""
    if not isinstance(column, Number) or column.gap_share or len(cells) < _FEWEST_NUMBERED:
        return False
    if _names_a_quantity(column.name):
        return False
    starts = [str(cell).strip() for cell in cells.array[:_FEWEST_NUMBERED]]
    if len(set(starts)) < len(starts) or not all(map(str.isdigit, starts)):
        return False
    values = column.read(cells)
    first, last = values[0], values[-1]
    if first >= 1000 and int(first) not in _NOT_A_START:
        span = last - first + 1
    else:
        span = last if first < 1000 else np.inf
    return bool((np.diff(values) >= 1).all() and len(values) >= _LEAST_DENSITY * span)


def _names_a_quantity(name: str) -> bool:
    """A lone `x` does, but `X` is R's name for the numbers of the rows."""
    words = {word.lower() for word in _WORD.findall(name)}
    words |= {word.removesuffix("s") for word in words}
    is_named = name == "x" or bool(words & _QUANTITIES or _UNIT.search(name))
    return is_named and not words & _LABEL_WORDS


def find_sentinel(values: np.ndarray) -> float | None:
    """A code, such as -200 or -999.9, that recurs far outside all readings. 0 is a reading."""
    for end in np.nanmin(values), np.nanmax(values):
        is_end, is_nines = values == end, _NINES.fullmatch(f"{end:.7g}")
        if end == 0 or (end % 1 and not is_nines) or is_end.sum() < _FEWEST_SENTINELS:
            continue
        rest = values[~is_end & ~np.isnan(values)]
        if len(rest) < _FEWEST_READINGS:
            continue
        low, high = float(rest.min()), float(rest.max())
        far = _FAR_IF_NEGATIVE if end < 0 <= low else _FAR
        distance, spread = max(low - end, end - high), high - low
        if is_nines and distance > _FAR_AMONG_FEW * spread > 0:
            return float(end)
        if distance > far * spread and len(np.unique(rest)) >= _FEWEST_READINGS:
            return float(end)
    return None
