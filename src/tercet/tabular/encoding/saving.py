"""Fitted columns to and from plain JSON data. What comes from a file is checked, not trusted."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.errors import FileFormatError
from tercet.files.limits import MAX_CATEGORIES
from tercet.tabular.encoding.columns import (
    Boolean,
    Category,
    Column,
    Date,
    Number,
    Seasonal,
    Time,
)

_MOST_SEASONS = _MOST_HARMONICS = 8
_WIDEST_COLUMN = 1024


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


def is_counts(value: object) -> bool:
    """Whether `value` lists how many rows had each category."""
    return bool(value) and is_list(value, lambda n: _is_whole(n, 1, 2**53), MAX_CATEGORIES)


def _is_whole(value: object, least: int, most: int) -> bool:
    return type(value) is int and least <= value <= most


def _is_flag(value: object) -> bool:
    return isinstance(value, bool)


def _is_real_or_none(value: object) -> bool:
    return value is None or _is_real(value)


def _is_texts(value: object) -> bool:
    return is_list(value, is_text, MAX_CATEGORIES)


def _is_seasons(value: object) -> bool:
    if not isinstance(value, list) or len(value) > _MOST_SEASONS:
        return False
    return all(
        isinstance(s, dict)
        and is_text(s.get("name"))
        and _is_real(s.get("length"))
        and s["length"] > 0
        for s in value
    )


def column_to_json(column: Column) -> dict[str, Any]:
    """The column's type, and every constant that its encoding depends on."""
    data: dict[str, Any] = {"name": column.name, "averages": list(column.averages)}
    if isinstance(column, Category):
        return data | {
            "type": "category",
            "levels": list(column.levels),
            "counts": list(column.counts),
            "width": len(column.averages),
            "flags": [list(flags) for flags in column.flags],
        }
    data |= {"gap_share": column.gap_share, "only_value": column.only_value}
    if isinstance(column, Seasonal):
        seasons = [{"name": name, "length": length} for name, length in column.seasons.items()]
        data |= {"seasons": seasons, "harmonics": column.harmonics}
    if isinstance(column, Number):
        return data | {
            "type": "number",
            "unit": column.unit,
            "decimal_mark": column.decimal_mark,
            "words": list(column.words),
            "sentinel": column.sentinel,
            "above_one_percent": column.above_one_percent,
            "format_1": column.format_1,
        }
    if isinstance(column, Date):
        return data | {
            "type": "date",
            "order": column.order,
            "first_year": column.first_year,
            "format_1": column.format_1,
        }
    if isinstance(column, Time):
        return data | {"type": "time", "of_day": column.of_day}
    return data | {"type": "boolean"}


def column_from_json(data: Any) -> Column:
    """The inverse of `column_to_json`."""
    require(isinstance(data, dict), "column")

    def get(key: str, check: Callable[[Any], bool]) -> Any:
        require(key in data and check(data[key]), key)
        return data[key]

    kind = get("type", ["category", "number", "boolean", "date", "time"].__contains__)
    name = get("name", is_text)
    averages = tuple(get("averages", lambda value: is_list(value, _is_real, _WIDEST_COLUMN)))
    if kind == "category":

        def is_code(flags: object) -> bool:
            return is_list(flags, lambda i: _is_whole(i, 0, len(averages) - 1), len(averages))

        levels, counts = get("levels", _is_texts), get("counts", is_counts)
        flags = get("flags", lambda value: is_list(value, is_code, MAX_CATEGORIES))
        get("width", lambda value: _is_whole(value, len(averages), len(averages)))
        require(len(levels) == len(counts) == len(flags), "counts")
        return Category(name, tuple(levels), tuple(counts), tuple(map(tuple, flags)), averages)

    shared: dict[str, Any] = {
        "name": name,
        "averages": averages,
        "gap_share": get("gap_share", lambda value: _is_real(value) and 0 <= value < 1),
        "only_value": get("only_value", _is_real_or_none),
    }
    if kind in ("date", "time"):
        shared["seasons"] = {each["name"]: each["length"] for each in get("seasons", _is_seasons)}
        shared["harmonics"] = get("harmonics", lambda value: _is_whole(value, 1, _MOST_HARMONICS))
    column: Number | Date | Time | Boolean
    if kind == "number":
        column = Number(
            **shared,
            unit=get("unit", is_text),
            decimal_mark=get("decimal_mark", [None, ".", ","].__contains__),
            words=tuple(get("words", _is_texts)),
            sentinel=get("sentinel", _is_real_or_none),
            above_one_percent=get("above_one_percent", _is_flag),
            format_1=get("format_1", _is_flag),
        )
    elif kind == "date":
        column = Date(
            **shared,
            order=get("order", [None, "day first", "month first"].__contains__),
            first_year=get("first_year", lambda value: _is_whole(value, 1, 9900)),
            format_1=get("format_1", _is_flag),
        )
    elif kind == "time":
        column = Time(**shared, of_day=get("of_day", _is_flag))
    else:
        column = Boolean(**shared)
    width = column.features(np.zeros(1)).shape[1] if column.only_value is None else 0
    require(len(averages) == width, "averages")
    return column
