"""The encoder's part of the migration from model format 2."""

from typing import Any

from tercet.tabular.encoding.saving import saved_columns


def migrate_encoder(data: dict[str, Any]) -> dict[str, Any]:
    """What `TableEncoder.from_json` takes, from the description in a file of format 2."""
    columns = [old | _added_fields(old) for old in saved_columns(data)]
    return data | {"columns": columns, "labels_by_value": True}


def _added_fields(old: dict[str, Any]) -> dict[str, Any]:
    if old.get("type") == "category":
        return {"by_value": True, "expects_new": False}
    if old.get("type") == "number":
        return {"marker": old.get("sentinel"), "flagged_value": None, "has_lone_words": False}
    return {}
