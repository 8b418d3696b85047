"""A fitted model as one file: JSON and named arrays, in the latest format or migrated to it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tercet.errors import FileFormatError, TercetError
from tercet.storage.archive import FORMAT_VERSION, Archive, read_archive, write_archive
from tercet.storage.fields import Fields, named_arrays
from tercet.tabular.model import format_1, format_2
from tercet.tabular.model.fitted import Fitted
from tercet.tabular.model.schema import read_fitted, write_fitted

_KIND = "model"
_MIGRATIONS = {1: format_1.migrate, 2: format_2.migrate}
"""For each old format, the step to the next."""


@dataclass(frozen=True)
class ModelFile:
    parameters: dict[str, Any]
    metadata: dict[str, Any]
    fitted: Fitted


def write_model(path: Path, content: ModelFile) -> None:
    try:
        json.dumps(content.metadata)
    except (TypeError, ValueError) as error:
        raise TercetError(f"metadata_ must hold only JSON values: {error}") from error
    arrays: dict[str, np.ndarray] = {}
    data = {
        "parameters": named_arrays(content.parameters, "parameters", arrays),
        "metadata": content.metadata,
        "fitted": named_arrays(write_fitted(content.fitted), "model", arrays),
    }
    write_archive(path, _KIND, Archive(data, arrays))


def read_model(path: Path) -> ModelFile:
    archive = read_archive(path, _KIND)
    try:
        for version in range(archive.version, FORMAT_VERSION):
            archive = _MIGRATIONS[version](archive)
        fields = Fields(archive.metadata, dict(archive.arrays), "the file")
        fitted = read_fitted(fields.part("fitted"))
        return ModelFile(fields.plain("parameters", dict), fields.plain("metadata", dict), fitted)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, ArithmeticError) as error:
        raise FileFormatError(f"{path} is not a sound model file: {error}") from error
