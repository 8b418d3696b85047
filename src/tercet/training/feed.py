"""From a user's loader to checked blocks of equal batches, which the loop can scan."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from tercet.errors import TercetError
from tercet.predictive.observation import ABOVE, BELOW, EXACT, read_sides
from tercet.training.batch import Batch, Loader

_BLOCK_BATCHES = 1024
_TRAINING_BLOCK_BYTES = 32 * 2**20
# Whole blocks pass through a network at once when they are scored, so these are smaller.
SCORING_BLOCK_BYTES = 2**19


class _Rows(NamedTuple):
    """A batch's arrays in NumPy; several times quicker to make than a `Batch`."""

    inputs: np.ndarray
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
        return len(self.stacked.inputs)

    def flat(self) -> Batch:
        """All the rows as one batch."""
        return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), self.stacked)


@dataclass(frozen=True)
class Survey:
    """What the first epoch delivers.

    Attributes:
        weight: The sum of the weights over all targets.
        sample: Rows from across the first block, for checks and estimates that need only a few.
    """

    rows: int
    batches: int
    batch_size: int
    weight: float
    sample: Batch


class Feed:
    """One split of a loader. It holds a block at a time, so the data need not fit in memory."""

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
        self._loader, self.split, self._stage = loader, split, stage
        self._row_multiple, self._block_bytes = row_multiple, block_bytes
        self._observe, self._width = observe, 0
        self._first_epoch: list[Block] | None = None
        self._unchanging: tuple[Sequence[Batch], Block] | None = None

    def blocks(self, epoch: int) -> Iterator[Block]:
        if epoch == 0 and self._first_epoch is not None:
            yield from self._first_epoch
            return
        self._first_epoch = None
        given = self._loader(split=self.split, epoch=epoch)
        if self._unchanging is not None and _same_objects(given, self._unchanging[0]):
            yield self._unchanging[1]
            return
        self._unchanging = None
        pending: list[_Rows] = []
        size, count = 0, 0
        for batch in given:
            rows = self._checked(batch, epoch)
            if len(rows.inputs):
                pending.append(rows)
                size, count = size + rows.inputs.nbytes, count + 1
            if size >= self._block_bytes or len(pending) == _BLOCK_BATCHES:
                yield self._stack(pending, epoch)
                pending, size = [], 0
        if not count:
            raise self._error(epoch, "has no rows; a loader must give its batches at every call")
        if pending:
            block = self._stack(pending, epoch)
            if len(pending) == count and _is_immutable(given):
                self._unchanging = tuple(given), block  # type: ignore[arg-type]
            yield block

    def _checked(self, batch: Batch, epoch: int) -> _Rows:
        if not isinstance(batch, Batch):
            raise self._error(epoch, f"holds a {type(batch).__name__}, not a tercet.Batch")
        # Copies, since a loader may refill the same buffer for its next batch.
        inputs, targets = np.array(batch.inputs), np.array(batch.targets)
        if not (inputs.ndim and targets.ndim and len(inputs) == len(targets)):
            shapes = f"inputs {inputs.shape} and targets {targets.shape}"
            raise self._error(epoch, f"has a batch whose rows do not pair up: {shapes}")
        weight = self._per_target("sample_weight", batch.sample_weight, targets, epoch)
        sides = None if batch.censored is None else read_sides(batch.censored)
        censored = self._per_target("censored", sides, targets, epoch)
        width = self._per_target("cell_width", batch.cell_width, targets, epoch)
        return _Rows(inputs, targets, weight, censored, width)

    @cached_property
    def survey(self) -> Survey:
        """Read the first epoch once. If it is a single block, it is not read again."""
        rows, batches, weight, first = 0, 0, 0.0, None
        sides: set[int] = set()
        for block in self.blocks(0):
            weights: Any = block.stacked.sample_weight
            bounded = block.stacked.censored
            rows, batches = rows + block.rows, batches + len(block)
            weight += float(weights.sum(dtype=np.float64))
            sides |= {EXACT} if bounded is None else set(np.unique(bounded[weights > 0]).tolist())
            first = block if first is None or not np.any(first.stacked.sample_weight) else first
        assert first is not None
        if weight == 0:
            raise self._error(0, "has no row whose sample_weight is above zero")
        if sides in ({ABOVE}, {BELOW}):
            end = "upper" if ABOVE in sides else "lower"
            raise self._error(0, f"has only censored rows, which set no {end} limit on the target")
        if len(first) == batches:
            self._first_epoch = [first]
        flat = first.flat()
        count = int(np.clip(SCORING_BLOCK_BYTES // max(1, flat.inputs[0].nbytes), 32, 1024))
        live = _live_rows(flat.sample_weight)
        spread = np.linspace(0, max(live.sum(), count), count, endpoint=False).astype(int)
        chosen = np.argsort(~live, kind="stable")[spread[: len(live)]]
        return Survey(rows, batches, self._width, weight, jax.tree.map(lambda a: a[chosen], flat))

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

    def _stack(self, batches: list[_Rows], epoch: int) -> Block:
        rows = self._join(batches, epoch)
        weight: Any = rows.sample_weight
        if not (np.isfinite(weight).all() and weight.min() >= 0):
            raise self._error(epoch, "has a sample_weight that is negative, NaN or infinite")
        sizes = np.array([len(batch.inputs) for batch in batches])
        multiple = self._row_multiple
        self._width = max(self._width, -(-int(sizes.max()) // multiple) * multiple)
        if sizes.min() < self._width or weight.min() == 0:
            rows = _padded(rows, sizes, self._width)
        for name in ("inputs", "targets"):
            if not np.isfinite(getattr(rows, name)).all():
                raise self._error(epoch, f"has NaN or infinity in its {name}")
        shape = (len(batches), self._width)
        stacked = jax.tree.map(lambda array: array.reshape(*shape, *array.shape[1:]), rows)
        return Block(stacked, int(sizes.sum()))

    def _join(self, batches: list[_Rows], epoch: int) -> Batch:
        if len({(batch.inputs.shape[1:], batch.targets.shape[1:]) for batch in batches}) > 1:
            raise self._error(epoch, "has batches that differ in shape beyond their first axis")
        real = jax.dtypes.canonicalize_dtype(float)
        targets = np.concatenate([batch.targets for batch in batches]).astype(float, copy=False)
        inputs = np.concatenate([batch.inputs for batch in batches])
        if inputs.dtype.kind in "OSUM":
            raise self._error(epoch, f"has inputs that are not numbers, but {inputs.dtype}")

        def joined(name: str, default: Any, dtype: Any) -> Any:
            parts = [getattr(batch, name) for batch in batches]
            if all(part is None for part in parts):
                return np.ones(targets.shape, real) if default else None
            parts = [
                np.full(batch.targets.shape, default) if part is None else part
                for batch, part in zip(batches, parts, strict=True)
            ]
            return np.concatenate(parts).astype(dtype, copy=False)

        inputs = inputs.astype(jax.dtypes.canonicalize_dtype(inputs.dtype), copy=False)
        weight, sides = joined("sample_weight", 1, real), joined("censored", EXACT, np.int8)
        # Targets are observed before they lose digits, which may hold a large offset or a bound.
        rows = self._observe(Batch(inputs, targets, weight, sides, joined("cell_width", 0, real)))
        width = None if rows.cell_width is None else rows.cell_width.astype(real)
        return replace(rows, targets=rows.targets.astype(real), cell_width=width)

    def _error(self, epoch: int, what: str) -> TercetError:
        return TercetError(f"{self._stage} stage: epoch {epoch} of the {self.split} split {what}")


def gather(feed: Feed, epoch: int, predict: Callable[[Batch], Any]) -> tuple[Batch, Any]:
    """An epoch's rows, less their inputs, and `predict`'s pytree for them, with rows first."""
    parts = []
    for block in feed.blocks(epoch):
        batch = block.flat()
        live = _live_rows(batch.sample_weight)
        leaves, layout = jax.tree.flatten((replace(batch, inputs=None), predict(batch)))
        parts.append(jax.tree.unflatten(layout, [np.asarray(leaf)[live] for leaf in leaves]))
    rows, predictions = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
    if not len(rows.targets):
        raise feed._error(epoch, "has no row whose sample_weight is above zero")
    return rows, predictions


def _is_immutable(batches: Iterable[Batch]) -> bool:
    """JAX arrays cannot change, so a list of them that comes again need not be read again."""
    return isinstance(batches, list | tuple) and all(
        array is None or isinstance(array, jax.Array)
        for batch in batches
        for array in vars(batch).values()
    )


def _same_objects(given: Iterable[Batch], known: Sequence[Batch]) -> bool:
    is_alike = isinstance(given, list | tuple) and len(given) == len(known)
    return is_alike and all(map(operator.is_, given, known))


def _live_rows(weight: Any) -> np.ndarray:
    return weight.reshape(len(weight), -1).any(axis=1)


def _padded(rows: Batch, sizes: np.ndarray, width: int) -> Batch:
    """Fill short batches, and overwrite zero-weight rows, with weightless copies of real rows.

    Real rows keep batch statistics sensible, and whatever a zero-weight row held has no effect.
    """
    live = _live_rows(rows.sample_weight)
    given = (np.arange(width) < sizes[:, None]).ravel()
    kept = np.zeros(len(given), bool)
    kept[given] = live
    source = np.zeros(len(given), np.intp)
    source[kept] = np.flatnonzero(live)
    if live.any():
        source[~kept] = np.resize(source[kept], (~kept).sum())
    padded = jax.tree.map(lambda array: array[source], rows)
    padded.sample_weight[~kept] = 0
    padded.targets[padded.sample_weight == 0] = 0
    if not live.any():
        padded.inputs[...] = 0
    return padded
