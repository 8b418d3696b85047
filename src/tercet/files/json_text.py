"""Results as JSON that every parser accepts."""

import dataclasses
import datetime
import inspect
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from tercet.errors import TercetError


def to_json(result: Any) -> str:
    """Any result of tercet as JSON, with all its digits. NaN and infinity become null.

    A table becomes a list with an object for each row, which holds the row's label too unless the
    rows are only numbered. Dates are written as in ISO 8601. A result such as a check's becomes an
    object of its attributes, without any that hold a model or a distribution.

    >>> print(to_json(pd.DataFrame({"mean": [1.5e-12], "upper": [np.inf], "extrapolating": True})))
    [{"mean": 1.5e-12, "upper": null, "extrapolating": true}]
    """
    if not _has_attributes(result):
        return json.dumps(_plain(result), allow_nan=False)
    found = {}
    for name in _attributes(result):
        with suppress(_NotData):
            found[name] = _plain(getattr(result, name))
    return json.dumps(found, allow_nan=False)


class _NotData(TercetError):
    pass


def _plain(value: Any) -> Any:
    """In the types that `json` writes."""
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int):
        return value
    if isinstance(value, datetime.date | datetime.time | pd.Timedelta):
        return value.isoformat()
    if isinstance(value, pd.Period | pd.Interval):
        return str(value)
    if isinstance(value, pd.DataFrame):
        return _plain(_with_row_labels(value).to_dict("records"))
    if isinstance(value, pd.Series) and not _is_only_numbered(value):
        value = value.to_dict()
    if isinstance(value, Mapping):
        return {str(_plain(name)): _plain(each) for name, each in value.items()}
    if _has_attributes(value):
        return {name: _plain(getattr(value, name)) for name in _attributes(value)}
    if isinstance(value, list | tuple | pd.Series | pd.Index):
        return list(map(_plain, value))
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return list(map(_plain, array)) if array.ndim else _plain(array[()])
    raise _NotData(
        f"a {type(value).__name__} cannot be written as JSON; pass numbers or a table, such as "
        "model.predict_table(X) or dist.quantile(0.99)"
    )


def _is_only_numbered(table: pd.DataFrame | pd.Series) -> bool:
    return table.index.name is None and table.index.dtype.kind in "iu"


def _with_row_labels(table: pd.DataFrame) -> pd.DataFrame:
    if _is_only_numbered(table):
        return table
    names = [name or "index" for name in table.index.names]
    return table.reset_index(names=[f"input_{n}" if n in table.columns else n for n in names])


def _has_attributes(value: Any) -> bool:
    is_record = dataclasses.is_dataclass(value) or hasattr(type(value), "_fields")
    return is_record and not hasattr(value, "cdf")  # a distribution's fields are its inner workings


def _attributes(record: Any) -> list[str]:
    """The names of the public fields and properties."""
    fields = getattr(record, "_fields", None) or [each.name for each in dataclasses.fields(record)]
    properties = inspect.getmembers(type(record), lambda each: isinstance(each, property))
    return [name for name in (*fields, *dict(properties)) if not name.startswith("_")]
