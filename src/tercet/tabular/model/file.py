"""A fitted model as an archive: its records' fields in JSON, and their arrays beside it."""

import dataclasses
import json
import types
import typing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tercet.errors import FileFormatError, TercetError
from tercet.files.limits import MAX_TARGETS
from tercet.storage.archive import Archive, read_archive, write_archive
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.model.fitted import Fitted
from tercet.tabular.model.member import Member, weight_shapes

_KIND = "model"
_LIMITS = {
    "targets": MAX_TARGETS,
    "members": 256,
    "draws": 4096,
    "network inputs": 1024,
    "periodic features": 8192,
    "layers": 8,
    "units in a layer": 1024,
}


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
    write_archive(path, _KIND, Archive(_to_json(content, "model", arrays), arrays))


def read_model(path: Path) -> ModelFile:
    archive = read_archive(path, _KIND)
    try:
        content: ModelFile = _from_json(ModelFile, archive.metadata, dict(archive.arrays))
        _check(content.fitted)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise FileFormatError(f"{path} is not a sound model file: {error}") from error
    return content


def _to_json(value: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, TableEncoder):
        return value.to_json()
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return path
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: _to_json(item, f"{path}/{key}", arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item, f"{path}/{index}", arrays) for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _from_json(kind: Any, data: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Build `kind` as its annotations say. The file chooses values, and never a type."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return data
    if kind is TableEncoder:
        return TableEncoder.from_json(data)
    if kind is np.ndarray:
        return arrays.pop(data)  # once only, or a small file could stand for a huge model
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind).items()
        return kind(**{name: _from_json(hint, data[name], arrays) for name, hint in hints})  # type: ignore
    if origin is dict:
        return {key: _from_json(parts[1], item, arrays) for key, item in data.items()}
    if origin in (list, tuple):
        return origin(_from_json(parts[0], item, arrays) for item in data)
    if origin is types.UnionType:
        return None if data is None else _from_json(parts[0], data, arrays)
    if not isinstance(data, int | float if kind is float else kind):
        raise TypeError(f"expected {kind.__name__}, found {type(data).__name__}")
    return data


def _check(fitted: Fitted) -> None:
    _require_within("targets", len(fitted.ensembles))
    width, columns = len(fitted.encoder.source), len(fitted.encoder.columns)
    _require(len(fitted.diagnostics.targets) == len(fitted.ensembles), "diagnostics")
    for ensemble in fitted.ensembles:
        _require_within("members", len(ensemble.members))
        _require_within("draws", sum(member.num_draws for member in ensemble.members))
        beyond = ensemble.beyond
        per_column = [beyond.voids, beyond.unit, beyond.growth, beyond.curl]
        for view in ensemble.views:
            per_column += [view.components, *vars(view.scaling).values()]
            _require(np.isin(view.columns, np.arange(width)).all(), "columns")
        _require(all(len(array) == width for array in per_column), "columns")
        _require(beyond.effects.shape == (columns,), "columns")
        for member in ensemble.members:
            _check_member(member)
            _require(ensemble.views[member.view].width == member.shape.inputs, "inputs")


def _check_member(member: Member) -> None:
    shape = member.shape
    _require_within("network inputs", shape.inputs)
    _require_within("periodic features", shape.waves * shape.inputs, least=0)
    _require_within("layers", len(shape.widths))
    for width in shape.widths:
        _require_within("units in a layer", width)
    found = {name: array.shape for name, array in member.weights.items()}
    _require(found == weight_shapes(shape, member.averaged), "weights")
    size = len(member.posterior().family.start)
    _require(member.draws["positions"].shape[1:] == (size,), "draws")


def _require_within(what: str, count: int, least: int = 1) -> None:
    if not least <= count <= _LIMITS[what]:
        raise ValueError(f"it declares {count:,} {what}, and the limit is {_LIMITS[what]:,}")


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"its parts disagree on the {what}")
