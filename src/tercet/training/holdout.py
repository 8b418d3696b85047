"""Rows that training never sees, by which a network that can overfit is judged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from tercet.ensemble.fingerprints import mix_bits
from tercet.networks.inputs import bytes_per_row, join_by_shape, take_rows
from tercet.training.batch import Batch, Loader
from tercet.training.feed import Feed, live_rows, with_predictions

# A fifth of the rows is set aside, but no more than it takes to measure an sd to within 4%.
_SHARE, _ENOUGH_ROWS = 0.2, 400
_MOST_ROWS, _MOST_BYTES = 2048, 64 * 2**20
# Rows with more than this share in common are the same rows; values more often unique are distinct.
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class SetAside:
    """Picks rows by a hash of their values: the same rows in any order, epoch and stage.

    Attributes:
        below: The rows picked are those whose hash, between 0 and 1, is below this.
        by: What is hashed: `"inputs"`, `"targets"` or `"both"`.
    """

    below: float
    by: str

    @classmethod
    def of(cls, feed: Feed) -> "SetAside":
        # By inputs, the same rows are picked in any units of the targets. But a loader of the
        # user's own may pad or perturb its inputs, so that only the targets tell a row again.
        parts, is_plain = read_rows(feed), feed.array_loader is not None
        by = "inputs" if is_plain and _are_distinct(parts, "inputs") else _telling(parts)
        # An epoch of a fixed length may deliver each row of a short table many times.
        rows = min(feed.survey.rows, getattr(feed.loader, "dataset_size", feed.survey.rows))
        share = held_out_share(rows)
        return cls(float(np.quantile(_hashes(parts, by), share)), by)

    def hashes(self, rows: Batch) -> np.ndarray:
        return _hashes([rows], self.by)

    def split(self, feed: Feed) -> tuple[Feed, "HeldOut"]:
        """The feed without these rows, and the rows."""
        picked = read_rows(feed.keeping(lambda rows: self.hashes(rows) < self.below))
        return feed.keeping(lambda rows: self.hashes(rows) >= self.below), HeldOut.of(picked)


@dataclass(frozen=True)
class HeldOut:
    """Unseen rows in memory, as one batch for each shape."""

    parts: list[Batch]

    @classmethod
    def of(cls, parts: list[Batch]) -> "HeldOut":
        stride = max(1, -(-sum(len(part.targets) for part in parts) // _MOST_ROWS))
        return cls([take_rows(part, slice(None, None, stride)) for part in parts])

    @classmethod
    def validating(cls, loader: Loader, training: Feed) -> "HeldOut | None":
        """A loader's validation split, unless it has none or serves the training rows as that."""
        try:
            if not any(len(batch.targets) for batch in loader(split="validation", epoch=0)):
                return None
        except Exception:  # a loader need not know this split, and may say so in any way
            return None
        if not (parts := read_rows(training.of(loader, "validation"))):
            return None
        by = _telling(trained := read_rows(training))
        ours, theirs = _hashes(parts, by), _hashes(trained, by)
        shared = max(np.isin(ours, theirs).mean(), np.isin(theirs, ours).mean())
        return None if shared > _NEARLY_ALL else cls.of(parts)

    def __len__(self) -> int:
        return sum(len(part.targets) for part in self.parts)

    def predicted(self, predict: Callable[[Batch], Any]) -> tuple[Batch, Any]:
        """The rows, less their inputs, and `predict`'s pytree for them, with rows first."""
        return with_predictions(self.parts, predict)


def held_out_share(rows: int) -> float:
    return min(_SHARE, _ENOUGH_ROWS / rows)


def copy_labels(rows: Batch) -> np.ndarray:
    """For each row, the index of the first that has the same inputs and targets.

    Where inputs recur with other targets, equal rows arise by nature, and are not copies.
    """

    def first_equal(arrays: Any) -> np.ndarray:
        step, count = max(1, _MOST_BYTES // bytes_per_row(arrays)), len(rows.targets)
        hashes = [_hash(take_rows(arrays, slice(at, at + step))) for at in range(0, count, step)]
        _, first, place = np.unique(np.concatenate(hashes), return_index=True, return_inverse=True)
        return first[place]

    labels = first_equal((rows.inputs, rows.targets))
    if len(np.unique(first_equal(rows.inputs))) < _NEARLY_ALL * len(np.unique(labels)):
        return np.arange(len(labels))
    return labels


def read_rows(feed: Feed) -> list[Batch]:
    """The first epoch's rows that have weight, as far as memory allows, joined by shape."""
    parts, size = [], 0
    for block in feed.blocks(0):
        flat = block.flat()
        rows = take_rows(flat, live_rows(flat.sample_weight))
        if len(rows.targets):
            parts.append(rows)
        if (size := size + len(rows.targets) * bytes_per_row(rows)) > _MOST_BYTES:
            break
    return join_by_shape(parts)


def _telling(parts: list[Batch]) -> str:
    """What tells these rows apart: their targets, unless those repeat."""
    return "targets" if _are_distinct(parts, "targets") else "both"


def _are_distinct(parts: list[Batch], by: str) -> bool:
    hashes = _hashes(parts, by)
    return len(np.unique(hashes)) > _NEARLY_ALL * len(hashes)


def _hashes(parts: list[Batch], by: str) -> np.ndarray:
    """For each row, a number between 0 and 1 that its values decide."""
    names = ("inputs", "targets") if by == "both" else (by,)
    return np.concatenate([_hash([getattr(part, name) for name in names]) for part in parts])


def _hash(arrays: Any) -> np.ndarray:
    total: Any = np.uint64(0)
    for array in jax.tree.leaves(arrays):
        words = np.asarray(array, np.float32).reshape(len(array), -1).view(np.uint32)
        multipliers = mix_bits(np.arange(1, words.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
        total = mix_bits(total + words @ multipliers + np.uint64(1))
    return total / 2.0**64
