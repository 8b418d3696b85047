"""One file of named arrays and JSON, with a format version and a checksum. It holds no code."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from tercet.errors import FileFormatError, TercetError
from tercet.storage.atomic import replacing

FORMAT_VERSION = 3
MAX_FILE_BYTES = 4 * 2**30

_BLANK_CHECKSUM = "0" * 64


@dataclass(frozen=True)
class Archive:
    """JSON `metadata` and named `arrays`: the content of a model file or a checkpoint.

    Attributes:
        version: The format of the file that it was read from.
    """

    metadata: dict[str, Any]
    arrays: dict[str, np.ndarray]
    version: int = FORMAT_VERSION


def write_archive(path: Path, kind: str, archive: Archive) -> None:
    """Write atomically. The checksum is the file's SHA-256 with its own field set to zeros."""
    header = {
        "sha256": _BLANK_CHECKSUM,
        "format": FORMAT_VERSION,
        "kind": kind,
        "content": archive.metadata,
    }
    # safetensors reads an array's memory as if it were in C order.
    arrays = {name: np.asarray(array, order="C") for name, array in archive.arrays.items()}
    blank = safetensors.numpy.save(arrays, metadata={"tercet": json.dumps(header)})
    _require_size(path, len(blank))
    checksum = hashlib.sha256(blank).hexdigest()
    with replacing(path) as stream:
        stream.write(blank.replace(_BLANK_CHECKSUM.encode(), checksum.encode(), 1))


def read_archive(path: Path, kind: str) -> Archive:
    """Read a file of this `kind`, or say why it is not one."""
    if not path.is_file():
        raise TercetError(f"there is no {kind} file at {path}")
    _require_size(path, path.stat().st_size)
    try:
        with safetensors.safe_open(path, "np") as opened:
            header = json.loads((opened.metadata() or {})["tercet"])
        version, checksum = int(header["format"]), str(header["sha256"])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise FileFormatError(
            f"{path} is not a tercet {kind} file, or it is truncated or damaged"
        ) from error
    if version > FORMAT_VERSION:
        raise FileFormatError(
            f"{path} has format {version}, from a newer tercet; this one reads formats up to "
            f"{FORMAT_VERSION}. Upgrade tercet to open it"
        )
    content = path.read_bytes()
    blank = content.replace(checksum.encode(), _BLANK_CHECKSUM.encode(), 1)
    if hashlib.sha256(blank).hexdigest() != checksum:
        raise FileFormatError(f"{path} is damaged or was altered: its checksum does not match")
    if header.get("kind") != kind:
        raise FileFormatError(f"{path} holds a {header.get('kind')}, not a {kind}")
    try:
        with safetensors.safe_open(path, "np") as opened:  # `load` knows no bfloat16
            arrays = {name: opened.get_tensor(name) for name in opened.offset_keys()}
    except (AttributeError, TypeError) as error:
        raise FileFormatError(f"{path} holds an array of an unknown type: {error}") from error
    return Archive(header.get("content"), arrays, version)


def _require_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FileFormatError(f"{path} takes {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}")
