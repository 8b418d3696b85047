"""The encoder's part of the migration from model format 1."""

from typing import Any


def migrate_encoder(data: dict[str, Any]) -> dict[str, Any]:
    """What `TableEncoder.from_json` takes, from the description in a file of format 1."""
    return data
