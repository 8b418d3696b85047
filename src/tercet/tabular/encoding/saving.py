"""Fitted columns to and from plain JSON data. What comes from a file is checked, not trusted."""

import math
from collections.abc import Callable
from dataclasses import asdict, fields
from itertools import chain
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from tercet.errors import FileFormatError
from tercet.files.limits import MAX_CATEGORIES, MAX_COLUMNS
from tercet.tabular.encoding.calendar import (
    MONTH_CURVES,
    MONTH_DAYS,
    MOST_HOLIDAYS,
    CalendarFeature,
)
from tercet.tabular.encoding.clock import Clock
from tercet.tabular.encoding.columns import (
    Boolean,
    Category,
    Column,
    Date,
    Number,
    Seasonal,
    Time,
)
from tercet.tabular.encoding.free_text import FreeText
from tercet.tabular.encoding.roles import EXPOSURE, PRIOR_MEAN, Ordered, Required
from tercet.tabular.encoding.shares import MOST_LABELS, Share

_MOST_SEASONS = _MOST_HARMONICS = 8
_WIDEST_COLUMN = 1024
_MOST_CALENDAR_FEATURES = _WIDEST_WINDOW = 32
_MOST_MINUTES, _MOST_DAYS = 1439, 2**22  # in an offset, and from 1970 to any date
_DATE_DEFAULTS = {"clock": {"zone": None, "offsets": []}, "calendar": [], "in_utc": True}
"""For a file from before these fields."""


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


def _is_code(value: object) -> bool:
    return is_list(value, lambda index: _is_whole(index, 0, _WIDEST_COLUMN), _WIDEST_COLUMN)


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


def _is_clock(value: object) -> bool:
    if not isinstance(value, dict) or set(value) != {"zone", "offsets"}:
        return False
    try:
        if value["zone"] is not None:
            ZoneInfo(value["zone"])
    except (KeyError, ValueError, TypeError, OSError):
        return False
    offsets, most = value["offsets"], _MOST_MINUTES
    return is_list(offsets, lambda each: _is_whole(each, -most, most), 2 * most + 1)


def _is_calendar_feature(value: object) -> bool:
    return (
        isinstance(value, dict)
        and set(value) == {"name", "first", "last", "days"}
        and is_list(
            value["days"], lambda day: _is_whole(day, -_MOST_DAYS, _MOST_DAYS), MOST_HOLIDAYS
        )
        and (
            is_text(value["name"]) if value["days"] else value["name"] in MONTH_CURVES + MONTH_DAYS
        )
        and _is_whole(value["first"], -_WIDEST_WINDOW, _WIDEST_WINDOW)
        and _is_whole(value["last"], value["first"], _WIDEST_WINDOW)
    )


_TYPES: dict[str, type[Column]] = {
    "category": Category,
    "free text": FreeText,
    "ordered": Ordered,
    "required": Required,
    "number": Number,
    "boolean": Boolean,
    "date": Date,
    "time": Time,
}
_CHECKS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(["name", "unit", "weights"], is_text),
    **dict.fromkeys(["levels", "words"], _is_texts),
    **dict.fromkeys(["only_value", "marker", "flagged_value"], _is_real_or_none),
    **dict.fromkeys(["has_lone_words", "above_one_percent", "format_1", "of_day"], _is_flag),
    **dict.fromkeys(["expects_new", "by_value", "in_utc"], _is_flag),
    "averages": lambda value: is_list(value, _is_real, _WIDEST_COLUMN),
    "gap_share": lambda value: _is_real(value) and 0 <= value < 1,
    "decimal_mark": [None, ".", ","].__contains__,
    "role": [EXPOSURE, PRIOR_MEAN].__contains__,
    "seasons": _is_seasons,
    "clock": _is_clock,
    "calendar": lambda value: is_list(value, _is_calendar_feature, _MOST_CALENDAR_FEATURES),
    "harmonics": lambda value: _is_whole(value, 1, _MOST_HARMONICS),
    "order": [None, "day first", "month first"].__contains__,
    "first_year": lambda value: _is_whole(value, 1, 9900),
    "counts": lambda value: value == [] or is_counts(value),
    "flags": lambda value: is_list(value, _is_code, MAX_CATEGORIES),
}


def saved_columns(data: Any) -> list[dict[str, Any]]:
    """The records of the columns in a saved encoder, of any format."""
    require(isinstance(data, dict), "layout")
    require(is_list(data.get("columns"), lambda c: isinstance(c, dict), MAX_COLUMNS), "columns")
    return list(data["columns"])


def column_to_json(column: Column) -> dict[str, Any]:
    """The column's type, and every constant that its encoding depends on."""
    data = _nested_as(list, asdict(column))
    if isinstance(column, Seasonal):  # as a list, since their order matters
        data["seasons"] = [{"name": name, "length": n} for name, n in column.seasons.items()]
    return data | {"type": next(name for name, kind in _TYPES.items() if type(column) is kind)}


def column_from_json(data: dict[str, Any]) -> Column:
    """The inverse of `column_to_json`."""
    require(data.get("type") in list(_TYPES), "type")
    kind, given = _TYPES[data["type"]], {}
    data = _DATE_DEFAULTS | data
    for name in (each.name for each in fields(kind)):
        require(name in data and _CHECKS[name](data[name]), name)
        given[name] = _nested_as(tuple, data[name])
    if "seasons" in given:
        given["seasons"] = {each["name"]: each["length"] for each in given["seasons"]}
    if kind is Date:
        given["clock"] = Clock(**given["clock"])
        given["calendar"] = tuple(CalendarFeature(**each) for each in given["calendar"])
        require(bool(given["averages"]) or not given["calendar"], "calendar")
    column = kind(**given)
    width = len(column.averages)
    if isinstance(column, FreeText):
        require(_unpacks(column), "weights")
    elif isinstance(column, Category):
        require(len(column.levels) == len(column.counts) == len(column.flags), "counts")
        in_use = 1 + max(chain.from_iterable(column.flags), default=-1)
        require(in_use <= width <= max(in_use, 1), "flags")
    elif width:
        is_whole = width == column.features(np.zeros(1)).shape[1]
        require(is_whole and column.only_value is None, "averages")
    return column


def shares_from_json(data: Any, columns: list[Column]) -> tuple[Share, ...]:
    by_name = {column.name: column for column in columns}

    def is_share(each: Any) -> bool:
        if not isinstance(each, dict) or set(each) != {field.name for field in fields(Share)}:
            return False
        column = by_name.get(each["column"]) if is_text(each["column"]) else None
        condition, is_value = (
            ("label", is_text) if isinstance(column, Category) else ("above", _is_real)
        )
        return (
            column is not None
            and (
                each["condition"] == "blank"
                or (each["condition"] == condition and is_value(each["value"]))
            )
            and all(_is_real(each[key]) and 0 <= each[key] <= 1 for key in ("share", "sd"))
            and _is_flag(each["persists"])
        )

    require(is_list(data, is_share, (MOST_LABELS + 1) * len(columns)), "shares")
    return tuple(Share(**each) for each in data)


def _unpacks(column: FreeText) -> bool:
    try:
        return column.table.size > 0
    except ValueError:
        return False


def _nested_as(sequence: type, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _nested_as(sequence, each) for key, each in value.items()}
    is_sequence = isinstance(value, list | tuple)
    return sequence(_nested_as(sequence, each) for each in value) if is_sequence else value
