"""Fitted columns to and from plain JSON data. What comes from a file is checked, not trusted."""

import math
from collections.abc import Callable
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from tercet.errors import FileFormatError
from tercet.files.limits import MAX_CATEGORIES
from tercet.tabular.encoding.columns import SEASON_DAYS, Boolean, Category, Column, Date, Number

_TYPES: dict[str, type[Column]] = {
    column.__name__.lower(): column for column in (Number, Boolean, Date, Category)
}


def require(condition: bool, part: str) -> None:
    """Refuse a saved encoder whose `part` is not as tercet writes it."""
    if not condition:
        raise FileFormatError(f"the model's description of its columns is damaged: bad {part}")


def is_list(value: object, check: Callable[[Any], bool], most: int) -> bool:
    """Whether `value` is a list of at most `most` items that all pass `check`."""
    return isinstance(value, list) and len(value) <= most and all(map(check, value))


def is_text(value: object) -> bool:
    """Whether `value` is a string."""
    return isinstance(value, str)


def _is_real(value: object) -> bool:
    return isinstance(value, float) and math.isfinite(value)


_CHECKS: dict[str, Callable[[Any], bool]] = {
    "name": is_text,
    "averages": lambda value: is_list(value, _is_real, 1 + 4 * len(SEASON_DAYS)),
    "gap_share": lambda value: _is_real(value) and 0 <= value < 1,
    "only_value": lambda value: value is None or _is_real(value),
    "unit": is_text,
    "words": lambda value: is_list(value, is_text, MAX_CATEGORIES),
    "seasons": lambda value: is_list(value, list(SEASON_DAYS).__contains__, len(SEASON_DAYS)),
    "order": lambda value: value in (None, "day first", "month first"),
    "levels": lambda value: is_list(value, is_text, MAX_CATEGORIES),
    "counts": lambda value: is_list(
        value, lambda n: type(n) is int and 0 < n < 2**53, MAX_CATEGORIES
    ),
}


def column_to_json(column: Column) -> dict[str, Any]:
    """The column's type and fields."""
    data = {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(column).items()}
    return {"type": type(column).__name__.lower(), **data}


def column_from_json(data: Any) -> Column:
    """The inverse of `column_to_json`."""
    require(isinstance(data, dict) and data.get("type") in list(_TYPES), "column type")
    column_type = _TYPES[data["type"]]
    values: dict[str, Any] = {}
    for key in (field.name for field in fields(column_type)):
        require(key in data and _CHECKS[key](data[key]), key)
        values[key] = tuple(data[key]) if isinstance(data[key], list) else data[key]
    column = column_type(**values)
    if isinstance(column, Category):
        require(0 < len(column.levels) == len(column.counts), "counts")
    else:
        width = column.features(np.zeros(1)).shape[1] if column.only_value is None else 0
        require(len(column.averages) == width, "averages")
    return column
