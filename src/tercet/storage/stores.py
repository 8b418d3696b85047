"""Where checkpoints are kept."""

import copy
import os
import re
from pathlib import Path
from typing import Protocol

import ml_dtypes  # noqa: F401  (it teaches NumPy bfloat16, which a checkpoint may hold)

from tercet.errors import TercetError
from tercet.storage.archive import Archive, read_archive, write_archive


class Checkpoint(Archive):
    """A stage's saved state: JSON `metadata` and named `arrays`, and never code."""


class CheckpointStore(Protocol):
    """Anything that keeps checkpoints under keys such as `"mean/best"`."""

    def save(self, key: str, checkpoint: Checkpoint) -> None: ...

    def load(self, key: str) -> Checkpoint: ...

    def exists(self, key: str) -> bool: ...


class InMemoryCheckpointStore:
    """Checkpoints that last as long as the process."""

    def __init__(self) -> None:
        self._checkpoints: dict[str, Checkpoint] = {}

    def save(self, key: str, checkpoint: Checkpoint) -> None:
        self._checkpoints[key] = copy.deepcopy(checkpoint)

    def load(self, key: str) -> Checkpoint:
        if not self.exists(key):
            held = ", ".join(sorted(self._checkpoints)) or "none"
            raise TercetError(f"the store has no checkpoint {key!r}; it holds: {held}")
        return copy.deepcopy(self._checkpoints[key])

    def exists(self, key: str) -> bool:
        return key in self._checkpoints


class DirectoryCheckpointStore:
    """One file per key under `path`, each written atomically."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def save(self, key: str, checkpoint: Checkpoint) -> None:
        file = self._file(key)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_archive(file, "checkpoint", checkpoint)

    def load(self, key: str) -> Checkpoint:
        archive = read_archive(self._file(key), "checkpoint")
        return Checkpoint(archive.metadata, archive.arrays)

    def exists(self, key: str) -> bool:
        return self._file(key).is_file()

    def _file(self, key: str) -> Path:
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", key):
            raise TercetError(f"a key is names joined by '/', such as 'mean/best'; got {key!r}")
        return self.path / f"{key}.checkpoint"
