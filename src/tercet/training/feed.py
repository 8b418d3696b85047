"""From a user's loader to checked blocks of equal batches, which the loop can scan."""

import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from tercet.errors import TercetError
from tercet.networks.inputs import (
    NOT_NUMBERS,
    Inputs,
    as_arrays,
    bytes_per_row,
    join_rows,
    shapes_of,
    take_rows,
)
from tercet.predictive.observation import ABOVE, BELOW, EXACT, read_sides
from tercet.training.batch import ArrayLoader, Batch, Loader, WithValidation

_BLOCK_BATCHES = 1024
_TRAINING_BLOCK_BYTES = 32 * 2**20
# Whole blocks pass through a network at once when they are scored, so these are smaller.
SCORING_BLOCK_BYTES = 2**19
_FEWEST_SAMPLED, _MOST_SAMPLED = 32, 1024
_NO_ROWS = "has no rows; a loader must give its batches at every call"


class _Rows(NamedTuple):
    """A batch's arrays in NumPy; several times quicker to make than a `Batch`."""

    inputs: Inputs
    targets: np.ndarray
    sample_weight: Any
    censored: Any
    cell_width: Any


@dataclass(frozen=True)
class Block:
    """Batches stacked to `(batches, rows, ...)`, padded with rows of zero weight.

    Weights and censoring have the targets' shape. `rows` counts the rows before padding.
    """

    stacked: Batch
    rows: int

    def __len__(self) -> int:
        return len(self.stacked.targets)

    def flat(self) -> Batch:
        """All the rows as one batch."""
        return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), self.stacked)


@dataclass(frozen=True)
class Survey:
    """What the first epoch delivers.

    Attributes:
        weight: The sum of the weights over all targets.
        sample: Rows from across the first block, for checks and estimates that need only a few.
        ragged_targets: Whether batches differ in their targets' shape, beyond the number of rows.
    """

    rows: int
    batches: int
    batch_size: int
    weight: float
    sample: Batch
    ragged_targets: bool


class Feed:
    """One split of a loader. It holds a block at a time, so the data need not fit in memory.

    Once batches have differed in shape, as sequences may in length, each is a block of its own.
    The loop then compiles once for each shape, whatever their order.
    """

    def __init__(
        self,
        loader: Loader,
        split: str,
        stage: str,
        *,
        row_multiple: int = 1,
        block_bytes: int = _TRAINING_BLOCK_BYTES,
        observe: Callable[[Batch], Batch] = lambda rows: rows,
    ) -> None:
        if not callable(loader):
            raise TercetError(
                f"{stage} stage: a loader is a function, called as loader(split=..., epoch=...); "
                f"got a {type(loader).__name__}. For a list, use lambda split, epoch: batches"
            )
        self.loader, self.split, self._stage = loader, split, stage
        self._row_multiple, self._block_bytes = row_multiple, block_bytes
        self._observe, self._width = observe, 0
        self._keeps: Callable[[Batch], np.ndarray] | None = None
        self._layouts: set[Any] = set()
        self._first_epoch: list[Block] | None = None
        self._unchanging: tuple[Sequence[Batch], Block] | None = None

    def of(self, loader: Loader, split: str) -> "Feed":
        """A feed that reads other rows as this one does."""
        return Feed(loader, split, self._stage, observe=self._observe)

    def keeping(self, keeps: Callable[[Batch], np.ndarray]) -> "Feed":
        """The same batches, in which only the rows that `keeps` flags have any weight."""
        other = copy.copy(self)
        vars(other).pop("survey", None)
        other._keeps, other._first_epoch, other._unchanging = keeps, None, None
        return other

    @property
    def array_loader(self) -> ArrayLoader | None:
        """The plain `ArrayLoader` that serves this split, if one does."""
        is_wrapped = isinstance(self.loader, WithValidation) and self.split == "train"
        loader = self.loader.loader if is_wrapped else self.loader  # type: ignore[attr-defined]
        return loader if type(loader) is ArrayLoader else None

    def blocks(self, epoch: int) -> Iterator[Block]:
        if epoch == 0 and self._first_epoch is not None:
            yield from self._first_epoch
            return
        self._first_epoch = None
        if (arrays := self.array_loader) is not None:
            yield from self._array_blocks(arrays, epoch)
            return
        given = self.loader(split=self.split, epoch=epoch)
        if self._unchanging is not None and _same_objects(given, self._unchanging[0]):
            yield self._unchanging[1]
            return
        self._unchanging = None
        pending: list[_Rows] = []
        size, count = 0, 0
        for batch in given:
            rows, layout, nbytes = self._checked(batch, epoch)
            if not len(rows.targets):
                continue
            if layout not in self._layouts:
                self._admit(layout, epoch)
                yield from (self._stack([each], epoch) for each in pending)
                pending = []
            pending.append(rows)
            size, count = size + nbytes, count + 1
            is_full = size >= self._block_bytes or len(pending) == _BLOCK_BATCHES
            if is_full or len(self._layouts) > 1:
                yield self._stack(pending, epoch)
                pending, size = [], 0
        if not count:
            raise self._error(epoch, _NO_ROWS)
        if pending:
            block = self._stack(pending, epoch)
            if len(pending) == count and _is_immutable(given):
                self._unchanging = tuple(given), block  # type: ignore[arg-type]
            yield block

    def _array_blocks(self, loader: ArrayLoader, epoch: int) -> Iterator[Block]:
        """The same blocks, each taken from the arrays at once and not batch by batch."""
        count, rows = loader.batches_within(self.split, self._block_bytes, _BLOCK_BATCHES), None
        for batches in loader.joined(self.split, epoch, count):
            rows, size = self._checked(batches, epoch, np.asarray)[0], len(batches.targets)
            sizes = np.minimum(size - np.arange(0, size, loader.batch_size), loader.batch_size)
            yield self._stack([rows], epoch, sizes)
        if rows is None:
            raise self._error(epoch, _NO_ROWS)

    def _admit(self, layout: Any, epoch: int) -> None:
        kinds = {(tree, tuple(map(len, shapes))) for tree, shapes in (*self._layouts, layout)}
        if len(kinds) > 1:
            raise self._error(
                epoch, "has batches that differ in shape by more than the lengths of their axes"
            )
        self._layouts.add(layout)

    def _checked(
        self, batch: Batch, epoch: int, convert: Callable[[Any], Any] = np.array
    ) -> tuple[_Rows, Any, int]:
        """The batch's arrays, their layout but for the number of rows, and its inputs' bytes.

        They are copies by default, since a loader may refill the same buffer for its next batch.
        """
        if not isinstance(batch, Batch):
            raise self._error(epoch, f"holds a {type(batch).__name__}, not a tercet.Batch")
        inputs, targets = as_arrays(batch.inputs, convert), convert(batch.targets)
        arrays, tree = jax.tree.flatten(inputs)
        if not targets.ndim or {array.shape[:1] for array in arrays} != {targets.shape[:1]}:
            shapes = f"inputs {shapes_of(inputs)} and targets {targets.shape}"
            raise self._error(epoch, f"has a batch whose rows do not pair up: {shapes}")
        weight = self._per_target("sample_weight", batch.sample_weight, targets, epoch)
        sides = None if batch.censored is None else read_sides(batch.censored)
        censored = self._per_target("censored", sides, targets, epoch)
        width = self._per_target("cell_width", batch.cell_width, targets, epoch)
        layout = tree, tuple([array.shape[1:] for array in (*arrays, targets)])
        nbytes = sum([array.nbytes for array in arrays])
        return _Rows(inputs, targets, weight, censored, width), layout, nbytes

    @cached_property
    def survey(self) -> Survey:
        """Read the first epoch once. If it is a single block, it is not read again."""
        rows, batches, weight = 0, 0, 0.0
        sampled: list[Block] = []
        sides: set[int] = set()
        for block in self.blocks(0):
            weights: Any = block.stacked.sample_weight
            bounded = block.stacked.censored
            rows, batches = rows + block.rows, batches + len(block)
            weight += float(weights.sum(dtype=np.float64))
            sides |= {EXACT} if bounded is None else set(np.unique(bounded[weights > 0]).tolist())
            if weights.any() and (not sampled or self._widens(sampled, block)):
                sampled.append(block)
        if weight == 0:
            raise self._error(0, "has no row whose sample_weight is above zero")
        if sides in ({ABOVE}, {BELOW}):
            end = "upper" if ABOVE in sides else "lower"
            raise self._error(0, f"has only censored rows, which set no {end} limit on the target")
        if len(sampled[0]) == batches:
            self._first_epoch = sampled
        flat = sampled[0].flat() if len(sampled) == 1 else join_rows([b.flat() for b in sampled])
        fitting = SCORING_BLOCK_BYTES // bytes_per_row(flat.inputs)
        count = int(np.clip(fitting, _FEWEST_SAMPLED, _MOST_SAMPLED))
        live = live_rows(flat.sample_weight)
        spread = np.linspace(0, max(live.sum(), count), count, endpoint=False).astype(int)
        chosen = np.argsort(~live, kind="stable")[spread[: len(live)]]
        ragged = len({shapes[-1] for _, shapes in self._layouts}) > 1
        return Survey(rows, batches, self._width, weight, take_rows(flat, chosen), ragged)

    def _widens(self, sampled: list[Block], block: Block) -> bool:
        """Where each block is one batch, the sample draws on several of one shape."""
        is_short = len(self._layouts) > 1 and sum(each.rows for each in sampled) < _MOST_SAMPLED
        return is_short and shapes_of(block.stacked) == shapes_of(sampled[0].stacked)

    def _per_target(self, name: str, value: Any, targets: np.ndarray, epoch: int) -> Any:
        if value is None:
            return None
        value = np.array(value)
        if value.shape == targets.shape:
            return value
        if value.shape[:1] != targets.shape[:1] or value.size != len(targets):
            found = f"{name} of shape {value.shape} for targets of shape {targets.shape}"
            raise self._error(epoch, f"has {found}; give one value per row or per target")
        return np.broadcast_to(value.reshape(-1, *[1] * (targets.ndim - 1)), targets.shape)

    def _stack(self, batches: list[_Rows], epoch: int, sizes: Any = None) -> Block:
        """`sizes` are those of the batches, if they come joined."""
        rows = self._join(batches, epoch)
        weight: Any = rows.sample_weight
        if not (np.isfinite(weight).all() and weight.min() >= 0):
            raise self._error(epoch, "has a sample_weight that is negative, NaN or infinite")
        if self._keeps is not None:
            weight[~self._keeps(rows)] = 0
        if sizes is None:
            sizes = np.array([len(batch.targets) for batch in batches])
        multiple = self._row_multiple
        self._width = max(self._width, -(-int(sizes.max()) // multiple) * multiple)
        if sizes.min() < self._width or weight.min() == 0:
            rows = _padded(rows, sizes, self._width)
        for name in ("inputs", "targets"):
            if not all(np.isfinite(array).all() for array in jax.tree.leaves(getattr(rows, name))):
                raise self._error(epoch, f"has NaN or infinity in its {name}")
        shape = (len(sizes), self._width)
        stacked = jax.tree.map(lambda array: array.reshape(*shape, *array.shape[1:]), rows)
        return Block(stacked, int(sizes.sum()))

    def _join(self, batches: list[_Rows], epoch: int) -> Batch:
        real = jax.dtypes.canonicalize_dtype(float)
        targets = np.concatenate([batch.targets for batch in batches]).astype(float, copy=False)

        def numbers(array: np.ndarray) -> np.ndarray:
            if array.dtype.kind in NOT_NUMBERS:
                raise self._error(epoch, f"has inputs that are not numbers, but {array.dtype}")
            return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)

        def joined(name: str, default: Any, dtype: Any) -> Any:
            parts = [getattr(batch, name) for batch in batches]
            if all(part is None for part in parts):
                return np.ones(targets.shape, real) if default else None
            parts = [
                np.full(batch.targets.shape, default) if part is None else part
                for batch, part in zip(batches, parts, strict=True)
            ]
            return np.concatenate(parts).astype(dtype, copy=False)

        inputs = [batch.inputs for batch in batches]
        inputs = jax.tree.map(numbers, join_rows(inputs) if len(inputs) > 1 else inputs[0])
        weight, sides = joined("sample_weight", 1, real), joined("censored", EXACT, np.int8)
        # Targets are observed before they lose digits, which may hold a large offset or a bound.
        rows = self._observe(Batch(inputs, targets, weight, sides, joined("cell_width", 0, real)))
        width = None if rows.cell_width is None else rows.cell_width.astype(real)
        return replace(rows, targets=rows.targets.astype(real), cell_width=width)

    def _error(self, epoch: int, what: str) -> TercetError:
        return TercetError(f"{self._stage} stage: epoch {epoch} of the {self.split} split {what}")


def gather(feed: Feed, epoch: int, predict: Callable[[Batch], Any]) -> tuple[Batch, Any]:
    """`with_predictions` for all of an epoch's rows."""
    rows, predictions = with_predictions((block.flat() for block in feed.blocks(epoch)), predict)
    if not len(rows.targets):
        raise feed._error(epoch, "has no row whose sample_weight is above zero")
    return rows, predictions


def with_predictions(
    batches: Iterable[Batch], predict: Callable[[Batch], Any]
) -> tuple[Batch, Any]:
    """The rows that count, less their inputs, and `predict`'s pytree for them, with rows first.

    If the targets are sequences of several lengths, each of their steps becomes a row.
    """
    parts = []
    for batch in batches:
        live = live_rows(batch.sample_weight)
        leaves, layout = jax.tree.flatten((replace(batch, inputs=None), predict(batch)))
        parts.append(jax.tree.unflatten(layout, [np.asarray(leaf)[live] for leaf in leaves]))
    if len({rows.targets.shape[1:] for rows, _ in parts}) > 1:
        kept = max(2, parts[0][0].targets.ndim - 1)
        parts = jax.tree.map(lambda array: array.reshape(-1, *array.shape[kept:]), parts)
    return join_rows(parts)


def per_output(targets: np.ndarray, ragged: bool) -> tuple[int, ...]:
    """The axes to sum over for one figure per output: the rows, and a sequence's steps."""
    return tuple(range(max(2, targets.ndim - 1) if ragged else 1))


def _is_immutable(batches: Iterable[Batch]) -> bool:
    """JAX arrays cannot change, so a list of them that comes again need not be read again."""
    return isinstance(batches, list | tuple) and all(
        isinstance(batch.inputs, jax.Array)  # a dictionary of them could still be refilled
        and all(isinstance(array, jax.Array | None) for array in vars(batch).values())
        for batch in batches
    )


def _same_objects(given: Iterable[Batch], known: Sequence[Batch]) -> bool:
    is_alike = isinstance(given, list | tuple) and len(given) == len(known)
    return is_alike and all(map(operator.is_, given, known))


def live_rows(weight: Any) -> np.ndarray:
    return weight.reshape(len(weight), -1).any(axis=1)


def _padded(rows: Batch, sizes: np.ndarray, width: int) -> Batch:
    """Fill short batches, and overwrite zero-weight rows, with weightless copies of real rows.

    Real rows keep batch statistics sensible, and whatever a zero-weight row held has no effect.
    """
    live = live_rows(rows.sample_weight)
    given = (np.arange(width) < sizes[:, None]).ravel()
    kept = np.zeros(len(given), bool)
    kept[given] = live
    source = np.zeros(len(given), np.intp)
    source[kept] = np.flatnonzero(live)
    if live.any():
        source[~kept] = np.resize(source[kept], (~kept).sum())
    padded: Batch = take_rows(rows, source)
    padded.sample_weight[~kept] = 0
    padded.targets[padded.sample_weight == 0] = 0
    if not live.any():
        for array in jax.tree.leaves(padded.inputs):
            array[...] = 0
    return padded
