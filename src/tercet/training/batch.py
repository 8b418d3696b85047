"""A batch of rows, and a loader that makes batches from arrays."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import numpy as np

from tercet.errors import TercetError, require_choice, require_count
from tercet.networks.inputs import Inputs, as_arrays, bytes_per_row
from tercet.predictive.numerics import Array
from tercet.predictive.observation import Observation, read_sides

_CACHED_BYTES = 8 * 2**20


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Batch:
    """Rows along the first axis of every array.

    Attributes:
        inputs: An array of any trailing shape, or dictionaries and tuples of such arrays.
        targets: The shape that the mean model predicts.
        sample_weight: Per row or per target. A weight of 2 counts a row twice.
        censored: Per row or per target. True or `"above"` where the truth is at least the target,
            and `"below"` where it is at most that.
        cell_width: Per row or per target. The target is the middle of a stretch this wide.
    """

    inputs: Inputs
    targets: Array
    sample_weight: Array = None
    censored: Array = None
    cell_width: Array = None

    @property
    def observation(self) -> Observation:
        """The stretch that each target stands for, in a batch that a stage has checked."""
        return Observation(self.targets, self.censored, self.cell_width)


class Loader(Protocol):
    """Gives one epoch's batches of `"train"` or `"validation"`; the same ones if asked again."""

    def __call__(self, *, split: str, epoch: int) -> Iterable[Batch]: ...


class ArrayLoader:
    """Batches from arrays or memory maps, shuffled anew each epoch.

    Args:
        validation_fraction: The share of rows, chosen at random, served as `"validation"`.
        batches_per_epoch: Fix an epoch's length. Epochs then walk on through one shuffle after
            another, every batch is full, and the loader declares that it `subsamples`.

    >>> loader = ArrayLoader(np.zeros((10, 3)), np.zeros((10, 1)), 4, validation_fraction=0.2)
    >>> loader.dataset_size, [len(batch.inputs) for batch in loader(split="train", epoch=0)]
    (8, [4, 4])
    """

    def __init__(
        self,
        inputs: Any,
        targets: Any,
        batch_size: int = 64,
        *,
        sample_weight: Any = None,
        censored: Any = None,
        cell_width: Any = None,
        validation_fraction: float = 0.0,
        batches_per_epoch: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
    ) -> None:
        require_count("batch_size", batch_size)
        if batches_per_epoch is not None:
            require_count("batches_per_epoch", batches_per_epoch)
        sides = None if censored is None else read_sides(censored)
        others = (targets, sample_weight, sides, cell_width)
        self._rows = Batch(
            as_arrays(inputs), *(None if array is None else np.asarray(array) for array in others)
        )
        lengths = [len(array) for array in jax.tree.leaves(self._rows)]
        if len(set(lengths)) > 1:
            raise TercetError(f"the arrays must have the same number of rows; got {lengths}")
        held_out = int(np.ceil(validation_fraction * lengths[0]))
        if not 0 <= held_out < lengths[0] or validation_fraction < 0:
            raise TercetError(
                f"validation_fraction must be at least 0 and leave rows to train on; "
                f"got {validation_fraction} of {lengths[0]} rows"
            )
        is_held_out = np.zeros(lengths[0], bool)
        if held_out:
            is_held_out[np.random.default_rng(seed).permutation(lengths[0])[:held_out]] = True
        self._splits = {
            "validation": np.flatnonzero(is_held_out),
            "train": np.flatnonzero(~is_held_out),
        }
        self.batch_size, self.batches_per_epoch = batch_size, batches_per_epoch
        self.shuffle, self.seed = shuffle, seed
        self._last_sweep = (-1, self._splits["train"])

    @property
    def dataset_size(self) -> int:
        """The number of training rows."""
        return len(self._splits["train"])

    @property
    def subsamples(self) -> bool:
        return self.batches_per_epoch is not None

    def validating_on(self, rows: np.ndarray) -> "ArrayLoader":
        """A loader of the same arrays, whose validation split is the rows at these indices."""
        other, every = copy.copy(self), np.arange(len(self._rows.targets))
        other._splits = {"validation": rows, "train": np.setdiff1d(every, rows)}
        other._last_sweep = (-1, every)
        return other

    def __call__(self, *, split: str, epoch: int) -> Iterator[Batch]:
        return self.joined(split, epoch, 1)

    def joined(self, split: str, epoch: int, count: int) -> Iterator[Batch]:
        """An epoch's batches, `count` at a time end to end, in new arrays."""
        require_choice("split", split, self._splits)
        rows = self._splits[split] if split == "validation" else self._training_rows(epoch)
        arrays, layout = jax.tree.flatten(self._rows)
        for start in range(0, len(rows), size := count * self.batch_size):
            chosen = rows[start : start + size]
            yield jax.tree.unflatten(layout, [_take(array, chosen) for array in arrays])

    def batches_within(self, split: str, size: int, most: int) -> int:
        """How many batches to join: at most `most`, with inputs of at most about `size` bytes.

        An epoch too large for that is cut into parts that stay in the processor's cache, and if
        possible into equal ones, since each length is compiled anew.
        """
        require_choice("split", split, self._splits)
        batches = -(-len(self._splits[split]) // self.batch_size)
        if split == "train" and self.batches_per_epoch is not None:
            batches = self.batches_per_epoch
        batch_bytes = self.batch_size * bytes_per_row(self._rows.inputs)
        if batches <= (fitting := min(most, -(-size // batch_bytes))):
            return fitting
        fitting = min(fitting, -(-_CACHED_BYTES // batch_bytes))
        counts = range(fitting, fitting // 4, -1)
        return next((count for count in counts if batches % count == 0), fitting)

    def _training_rows(self, epoch: int) -> np.ndarray:
        if self.batches_per_epoch is None:
            return self._sweep(epoch)
        length = self.batches_per_epoch * self.batch_size
        first, offset = divmod(epoch * length, self.dataset_size)
        count = -(-(offset + length) // self.dataset_size)
        sweeps = [self._sweep(first + index) for index in range(count)]
        return (np.concatenate(sweeps) if count > 1 else sweeps[0])[offset : offset + length]

    def _sweep(self, index: int) -> np.ndarray:
        if not self.shuffle:
            return self._splits["train"]
        known, rows = self._last_sweep
        if known != index:
            rows = np.random.default_rng([self.seed, index]).permutation(self._splits["train"])
            self._last_sweep = (index, rows)
        return rows


@dataclass(frozen=True)
class WithValidation:
    """A loader's training split, and one batch as the validation split."""

    loader: Loader
    validation: Batch

    def __call__(self, *, split: str, epoch: int) -> Iterable[Batch]:
        return [self.validation] if split == "validation" else self.loader(split=split, epoch=epoch)

    @property
    def subsamples(self) -> bool:
        return getattr(self.loader, "subsamples", False)

    @property
    def dataset_size(self) -> int:
        return self.loader.dataset_size  # type: ignore[attr-defined]

    @property
    def batches_per_epoch(self) -> int | None:
        return getattr(self.loader, "batches_per_epoch", None)


def _take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    # `take` is the faster, but it first copies the whole of an array that is not in C order.
    return array.take(rows, 0) if array.flags.c_contiguous else array[rows]
