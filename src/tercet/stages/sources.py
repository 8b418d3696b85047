"""The rows that a `StagedNetwork` is given, as the loaders that its stages read."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tercet.ensemble.evidence import as_evidence
from tercet.ensemble.folds import GroupSplit
from tercet.errors import TercetError
from tercet.networks.input_scaling import InputScaling
from tercet.networks.inputs import (
    as_arrays,
    bytes_per_row,
    columns_of,
    finite_arrays,
    in_order,
    take_rows,
)
from tercet.rows import number_groups
from tercet.stages.safeguards import FEWEST_ROWS
from tercet.training.batch import ArrayLoader, Batch, Loader, WithValidation
from tercet.training.feed import Feed, live_rows
from tercet.training.holdout import HeldOut, copy_labels, held_out_share, read_rows

# Enough rows for a covariance, and few enough values to decompose it in seconds.
_FEWEST_SAMPLED, _MOST_SAMPLED, _SAMPLED_BYTES = 128, 2048, 16 * 2**20


@dataclass(frozen=True)
class Source:
    """Training rows, and any unseen ones by which they are judged.

    Attributes:
        rows: Arrays, or the user's loader.
        validation: The user's own unseen rows.
        groups: A whole number for each row of the arrays. No group is ever split.
        held_out: The rows of the arrays that serve as validation for now.
        cut_batch_size: That of epochs which are cut to a number of steps, and so have full batches.
    """

    rows: Batch | Loader
    batch_size: int
    validation: Batch | None = None
    groups: np.ndarray | None = None
    held_out: np.ndarray | None = None
    cut_batch_size: int | None = None

    @classmethod
    def of(cls, given: Batch, batch_size: int, validation: Any = None, groups: Any = None) -> Self:
        """From the arguments of `fit`, whose inputs may be a loader."""
        if isinstance(validation, tuple | list) and len(validation) == 2:
            validation = Batch(*validation)
        if not isinstance(validation, Batch | None):
            came = type(validation).__name__
            raise TercetError(f"validation must be (inputs, targets) or a Batch; got {came}")
        if validation is not None:
            inputs = in_order(validation.inputs, columns_of(given.inputs))
            targets = in_order(validation.targets, columns_of(given.targets))
            validation = replace(validation, inputs=inputs, targets=targets)
        if callable(given.inputs):
            if any(
                each is not None for each in (given.targets, given.sample_weight, given.censored)
            ):
                raise TercetError("a loader's batches hold the targets, the weights and censoring")
            if groups is not None:
                raise TercetError(
                    "groups need arrays; a loader keeps its groups apart by serving some of them "
                    "as its 'validation' split"
                )
            return cls(given.inputs, batch_size, validation)
        if given.targets is None:
            raise TercetError("fit takes inputs and targets, or a loader; the targets are missing")
        rows = replace(given, inputs=as_arrays(given.inputs), targets=np.asarray(given.targets))
        if rows.sample_weight is None:  # a row of no weight may hold anything
            finite_arrays(rows.inputs)
        else:
            rows = replace(rows, sample_weight=_relative(rows.sample_weight))
        labels = None if groups is None else _group_numbers(groups, len(rows.targets))
        return cls(rows, batch_size, validation, labels)

    def loader(self, seed: int, epoch_steps: int | None = None) -> Loader:
        """Given `epoch_steps`, an epoch of arrays is that many full batches."""
        if isinstance(rows := self.rows, Batch):
            loader = ArrayLoader(
                rows.inputs,
                rows.targets,
                self.cut_batch_size if epoch_steps and self.cut_batch_size else self.batch_size,
                sample_weight=rows.sample_weight,
                censored=rows.censored,
                batches_per_epoch=epoch_steps,
                seed=seed,
            )
            rows = loader if self.held_out is None else loader.validating_on(self.held_out)
        return rows if self.validation is None else WithValidation(rows, self.validation)

    @property
    def may_cut_epochs(self) -> bool:
        return self.cut_batch_size is not None

    def holding_out(self, seed: int) -> Self:
        """With a fold of the arrays as validation, unless there is some already.

        From a loader, or from a handful of rows, the stages set some aside themselves.
        """
        if not isinstance(self.rows, Batch):
            return self
        live, held_out = self._live(self.rows), None
        count = len(self.rows.targets)
        if self.validation is None:
            labels = (copy_labels(self.rows) if self.groups is None else self.groups)[live]
            share, generator = held_out_share(len(live)), np.random.default_rng(seed)
            [fold] = GroupSplit(labels).folds(1, share, generator)
            held_out = live[fold.held_out]
            if (count := count - len(held_out)) < FEWEST_ROWS:
                return self
        return replace(self, held_out=held_out, cut_batch_size=min(self.batch_size, count))

    def whole(self) -> Self:
        return replace(self, held_out=None)

    def scaled(self, scaling: InputScaling) -> Self:
        def of(rows: Any) -> Any:
            return rows and replace(rows, inputs=scaling(rows.inputs))

        rows = of(self.rows) if isinstance(self.rows, Batch) else _Scaled(self.rows, scaling)
        return replace(self, rows=rows, validation=of(self.validation))

    def sample(self, feed: Feed) -> tuple[list[Batch], np.ndarray | None]:
        """A sample of the rows that `feed` reads, in parts of one shape, and their groups."""
        if not isinstance(self.rows, Batch):
            return HeldOut.of(read_rows(feed)).parts, None
        live, most = self._live(self.rows), _SAMPLED_BYTES // bytes_per_row(self.rows.inputs)
        count = np.clip(most, _FEWEST_SAMPLED, _MOST_SAMPLED)
        chosen = np.random.default_rng(0).permutation(live)[:count]
        inputs, targets, groups = take_rows(
            (self.rows.inputs, self.rows.targets, self.groups), np.sort(chosen)
        )
        return [Batch(inputs, targets)], groups

    @staticmethod
    def _live(rows: Batch) -> np.ndarray:
        if rows.sample_weight is None:
            return np.arange(len(rows.targets))
        return np.flatnonzero(live_rows(np.asarray(rows.sample_weight)))


@dataclass(frozen=True)
class _Scaled:
    loader: Loader
    scaling: InputScaling

    def __call__(self, *, split: str, epoch: int) -> Iterable[Batch]:
        for batch in self.loader(split=split, epoch=epoch):
            yield replace(batch, inputs=self.scaling(batch.inputs))

    def __getattr__(self, name: str) -> Any:
        if name not in ("subsamples", "dataset_size", "batches_per_epoch"):
            raise AttributeError(name)
        return getattr(self.loader, name)


def _relative(sample_weight: Any) -> np.ndarray:
    weight = np.asarray(sample_weight, float)
    is_valid = np.isfinite(weight).all() and weight.any() and weight.min() >= 0
    return as_evidence(weight) if is_valid else weight  # the stages say what is wrong with it


def _group_numbers(groups: Any, rows: int) -> np.ndarray:
    numbers = number_groups(groups, rows)
    if numbers.max() == 0:
        raise TercetError(
            "all the rows are in one group, so none can be held out; leave out groups"
        )
    return numbers
