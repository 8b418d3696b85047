"""Numbers and cells as a reader wants them."""

import math
from typing import Any

import pandas as pd

from tercet.explain.inputs import MISSING


def number(value: float, beside: float = 0.0, trim: bool = False) -> str:
    """`value` to four digits, or to the place of the third digit of `beside`, such as its sd.

    >>> number(1234.567), number(0.012345), number(1e9 + 0.1234, beside=0.5), number(3e-9)
    ('1,235', '0.01235', '1,000,000,000.123', '3.000e-09')
    """
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    size = math.floor(math.log10(abs(value)))
    last = math.floor(math.log10(beside)) - 2 if 0 < beside < math.inf else size - 3
    last = max(last, size - 15)
    if last > 6 or (size < -4 and last < -7):
        return f"{value:.{max(size - last, 0)}e}"
    text = f"{value:z,.{max(-last, 0)}f}"
    return text.rstrip("0").rstrip(".") if trim and "." in text else text


def percent(share: float) -> str:
    """A whole percentage that never rounds to 0% or 100%.

    >>> percent(0.874), percent(0.998), percent(1.0)
    ('87%', '99.8%', '100%')
    """
    share = round(share, 9)  # or a share of 92.5% would round either way, by how it was summed
    near_an_end = 0 < min(share, 1 - share) < 0.01
    return f"{min(max(share, 0.001), 0.999):.1%}" if near_an_end else f"{share:z.0%}"


def cell(value: Any) -> str:
    """A number, a date or a label from a table.

    >>> cell(2024.0), cell(8.0152835), cell(pd.Timestamp("2024-01-31")), cell(math.nan)
    ('2024', '8.01528', '2024-01-31', '(missing)')
    """
    if pd.isna(value):
        return MISSING
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else number(value, abs(value) / 1000, trim=True)
    return str(value).removesuffix(" 00:00:00")


def rows(count: int, noun: str = "row") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
