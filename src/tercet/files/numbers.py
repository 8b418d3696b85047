"""Numbers as people write them: 1,234.5 and 1.234,5 and (12) and $40 and 15 kg."""

import re
from collections import Counter
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tercet.files.cells import GAPS, as_text, is_gap, refuse_first

_PLAIN = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[iI]nf|[iI]nfinity|INF)"
_BY_DECIMAL_MARK = {
    ".": r"[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d+)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?",
    ",": r"[+-]?(?:(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?|,\d+)(?:[eE][+-]?\d+)?",
}
_SPACED_THOUSANDS = r"[+-]?\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?"
_DIGITS = r"[+(\N{MINUS SIGN}-]?\d(?:[\d.,'\s\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]*\d)?\)?"
_WITH_UNIT = re.compile(rf"^[(-]?([$€£¥₹])\s?{_DIGITS}$|^{_DIGITS}\s?([^\d\s.,()-]{{1,8}}[23]?)$")
_LIMIT = r"^(?:[<>]=?|[≤≥])\s*([^\d<>=]*\d)"
_ROWS_TO_FIND_UNIT = 200
_EMPTY, _NO_CELL = pa.scalar("", pa.large_string()), pa.scalar(None, pa.large_string())
_ADVICE = "correct it or leave the cell empty"


def read_numbers(column: pd.Series, unit: str | None = None) -> np.ndarray:
    """A column of any type as float64, NaN for a gap. Words and infinity are refused by row.

    `unit` may stand beside each number; by default it is the one that the column itself shows.

    >>> read_numbers(pd.Series(["1,250.5", "(3)", "n/a"]))
    array([1250.5,   -3. ,    nan])
    """
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
    elif column.dtype.kind == "m":
        values = column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    elif (plain := parse_plain_numbers(column)) is not None:
        values = plain
    else:
        text = as_text(column)
        values = parse_numbers(text, find_unit(text) if unit is None else unit)
        words = np.isnan(values) & ~is_gap(text)
        refuse_first(text, words, f"which is not a number; {_ADVICE}")
    refuse_first(column, np.isinf(values), f"which is not finite; {_ADVICE}")
    return values


def read_limits(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A target's numbers, and as int8 the side on which the truth lies: -1 below, 1 above, or 0.

    >>> read_limits(pd.Series(["<0,5", "7,25", ">= 100"]))
    (array([  0.5 ,   7.25, 100.  ]), array([-1,  0,  1], dtype=int8))
    """
    side = np.zeros(len(column), np.int8)
    if column.dtype.kind in "OU":
        text = as_text(column)
        limited = text.str.match(_LIMIT).to_numpy()
        if limited.any():
            side[limited] = np.where(text[limited].str.match("[<≤]"), -1, 1)
            column = column.astype(object).mask(
                limited, text.str.replace(_LIMIT, r"\1", regex=True)
            )
    return read_numbers(column), side


def parse_plain_numbers(column: pd.Series) -> np.ndarray | None:
    """The quick way through text that a program wrote; None if any cell needs more thought."""
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    try:
        return _to_float(column)
    except pa.ArrowInvalid:
        return None


def parse_numbers(text: pd.Series, unit: str = "") -> np.ndarray:
    """The number in each cell, NaN where there is none. Refuses a 1,234 that nothing explains."""
    tidy = strip_decoration(text, unit)
    marks = find_decimal_marks(tidy)
    if len(marks) != 1:
        refuse_ambiguous(text, tidy, ",")
    tidy = respell(tidy, "," if marks == {","} else ".")
    if len(marks) == 2:  # a 12,5 typed among decimal points can mean only one thing
        tidy = tidy.where(tidy.str.fullmatch(_PLAIN), respell(tidy, ","))
    return _to_float(tidy.where(tidy.str.fullmatch(_PLAIN)))


def compact(table: pd.DataFrame) -> pd.DataFrame:
    """Store columns of plain decimal numbers as floats, in a third of the memory of their text.

    Columns of whole numbers stay text, because they may be codes such as 007.
    """
    table = table.copy(deep=False)
    for position, (_, cells) in enumerate(table.items()):
        values = parse_plain_numbers(cells)
        if values is not None and (np.floor(values) < values).any():
            table.isetitem(position, values)
    return table


def find_unit(text: pd.Series) -> str:
    """The currency or unit that stands beside nearly every number, or the empty text.

    >>> find_unit(pd.Series(["12 kg", "7.5 kg"])), find_unit(pd.Series(["1st", "2nd"]))
    ('kg', '')
    """
    sample = list(islice((cell for cell in text if cell not in GAPS), _ROWS_TO_FIND_UNIT))
    units = Counter(match[1] or match[2] for match in map(_WITH_UNIT.match, sample) if match)
    return next((unit for unit, count in units.items() if count >= 0.9 * len(sample)), "")


def find_decimal_marks(text: pd.Series) -> set[str]:
    """The decimal marks that some cell proves: 12,5 and 1.234.567 do, 1.234 does not."""
    point, comma = (text.str.fullmatch(pattern) for pattern in _BY_DECIMAL_MARK.values())
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def respell(text: pd.Series, decimal_mark: str) -> pd.Series:
    """Rewrite the numbers that use `decimal_mark` as plain ones, and leave other cells alone."""
    if decimal_mark == "." and not text.str.contains(",", regex=False).any():
        return text
    grouping = "," if decimal_mark == "." else "."
    plain = text.str.replace(grouping, "", regex=False).str.replace(",", ".", regex=False)
    return plain.where(text.str.fullmatch(_BY_DECIMAL_MARK[decimal_mark]), text)


def refuse_ambiguous(text: pd.Series, tidy: pd.Series, mark: str) -> None:
    """Refuse cells such as 1,234, where `mark` may separate either decimals or thousands."""
    refuse_first(
        text,
        tidy.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}").to_numpy(),
        f"where {mark!r} may mark decimals or thousands; save the table as xlsx, or as "
        "comma-separated text with decimal points and no thousands marks",
    )


def strip_decoration(text: pd.Series, unit: str) -> pd.Series:
    """Undo the unit and the typography: wide digits, other minus signs, spaced thousands."""
    if unit:
        text = text.str.replace(unit, "", n=1, regex=False)
    plain = pd.array(pc.utf8_normalize(pa.array(text), "NFKC"), dtype="str")
    text = pd.Series(plain, index=text.index, name=text.name).str.strip()
    text = text.str.replace("^[\N{MINUS SIGN}\N{EN DASH}-] ?", "-", regex=True)
    text = text.str.replace(r"^\( ?([\d.,' ]*\d) ?\)$|^([\d.,' ]*\d)-$", r"-\1\2", regex=True)
    return text.mask(
        text.str.fullmatch(_SPACED_THOUSANDS), text.str.replace("[ ']", "", regex=True)
    )


def _to_float(text: pd.Series) -> np.ndarray:
    cells = pa.array(text)
    filled = pc.if_else(pc.equal(cells, _EMPTY), _NO_CELL, cells)
    # Arrow rounds correctly, where pandas.to_numeric can lose the last digit.
    return pc.cast(filled, pa.float64()).to_numpy(zero_copy_only=False)
