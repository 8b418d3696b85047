"""The encoder's part of the migration from model format 1."""

from typing import Any

from tercet.files.numerals import plain_unit
from tercet.tabular.encoding.categories import make_codes
from tercet.tabular.encoding.saving import is_counts, is_list, is_text, require, saved_columns

_SEASON_DAYS = {"year": 365.2425, "week": 7.0, "day": 1.0}


def migrate_encoder(data: dict[str, Any]) -> dict[str, Any]:
    """The description of format 2, from that in a file of format 1."""
    columns = [old | _added_fields(old) for old in saved_columns(data)]
    return data | {"columns": columns}


def _added_fields(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 left these to the code."""
    if old.get("type") == "category":
        # A level seen once stays: it is known to such a model, and is encoded as zeros.
        require(is_counts(old.get("counts")), "counts")
        flags, averages = make_codes(old["counts"])
        return {"flags": [list(each) for each in flags], "averages": list(averages)}
    if old.get("type") == "number":
        require(is_text(old.get("unit")), "unit")
        return {
            "unit": plain_unit(old["unit"]),
            "decimal_mark": None,
            "sentinel": None,
            "above_one_percent": False,
            "format_1": True,
        }
    if old.get("type") == "date":
        require(is_list(old.get("seasons"), list(_SEASON_DAYS).__contains__, 3), "seasons")
        return {
            "seasons": [{"name": name, "length": _SEASON_DAYS[name]} for name in old["seasons"]],
            "harmonics": 2,
            "first_year": 1969,
            "format_1": True,
        }
    return {}
