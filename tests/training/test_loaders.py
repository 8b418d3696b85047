import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tercet import ArrayLoader, Batch, TercetError
from tercet.training.feed import Feed

ROWS = np.arange(50.0)[:, None]


def served(loader, split="train", epoch=0):
    return np.concatenate([batch.inputs[:, 0] for batch in loader(split=split, epoch=epoch)])


def fed(feed, epoch=0):
    """The inputs and weights of the rows that count."""
    flat = [block.flat() for block in feed.blocks(epoch)]
    inputs = np.concatenate([batch.inputs[:, 0] for batch in flat])
    weight = np.concatenate([batch.sample_weight[:, 0] for batch in flat])
    return inputs[weight > 0].tolist(), weight[weight > 0].tolist()


def test_the_splits_part_the_rows_and_each_epoch_has_its_own_order():
    loader = ArrayLoader(ROWS, -ROWS, 16, sample_weight=ROWS[:, 0], validation_fraction=0.2)
    train, validation = served(loader), served(loader, "validation")
    assert (loader.dataset_size, len(validation)) == (40, 10)
    assert sorted([*train, *validation]) == list(range(50))
    later = served(loader, epoch=1)
    assert sorted(later) == sorted(train) and (later != train).any()
    assert_array_equal(served(loader), train)
    for batch in loader(split="train", epoch=3):
        assert_array_equal(batch.inputs, -batch.targets)
        assert_array_equal(batch.inputs[:, 0], batch.sample_weight)


def test_epochs_of_a_fixed_length_visit_every_row_equally():
    loader = ArrayLoader(ROWS, ROWS, 10, batches_per_epoch=3)
    seen = np.concatenate([served(loader, epoch=epoch) for epoch in range(5)])
    assert loader.subsamples
    assert np.bincount(seen.astype(int)).tolist() == [3] * 50


def test_a_batch_of_overlapping_windows_does_not_copy_them_all():
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(5000.0), 1000)
    loader = ArrayLoader(windows, windows[:, :1], 8)
    tracemalloc.start()
    batch = next(loader(split="train", epoch=0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(batch.inputs[:, :1], batch.targets)
    assert peak < windows.nbytes / 20


@given(
    st.lists(st.lists(st.sampled_from([0.0, 0.5, 2.0]), max_size=6), max_size=6), st.integers(1, 3)
)
def test_padding_adds_and_loses_no_weight(weights, multiple):
    weights = [*weights, [1.0]]
    flat = np.concatenate(weights)
    parts = np.split(ROWS[: len(flat)], np.cumsum([len(part) for part in weights])[:-1])
    listed = [Batch(part, part, weight) for part, weight in zip(parts, weights, strict=True)]
    feed = Feed(lambda split, epoch: listed, "train", "mean", row_multiple=multiple, block_bytes=64)
    assert fed(feed) == (np.flatnonzero(flat).tolist(), flat[flat > 0].tolist())
    assert (feed.survey.rows, feed.survey.weight) == (len(flat), flat.sum())
    assert feed.survey.batch_size % multiple == 0


@given(st.integers(1, 60), st.integers(1, 400), st.sampled_from([None, 1, 7]), st.integers(0, 3))
def test_an_array_loaders_blocks_hold_the_batches_that_it_serves(size, limit, per_epoch, epoch):
    loader = ArrayLoader(ROWS, -ROWS, size, sample_weight=1 + ROWS, batches_per_epoch=per_epoch)

    def batches(source):
        blocks = Feed(source, "train", "mean", block_bytes=limit).blocks(epoch)
        stacks = [(b.stacked.inputs, b.stacked.targets, b.stacked.sample_weight) for b in blocks]
        return [
            np.hstack(arrays)[arrays[-1][:, 0] > 0].tolist()
            for stack in stacks
            for arrays in zip(*stack, strict=True)
        ]

    assert batches(loader) == batches(lambda **which: loader(**which))


def test_a_loader_may_refill_one_buffer():
    def loader(split, epoch):
        buffer = np.zeros((2, 1))
        for value in (1, 2, 3):
            buffer[:] = value
            yield Batch(buffer, buffer, buffer)

    assert fed(Feed(loader, "train", "mean")) == ([1, 1, 2, 2, 3, 3],) * 2


@pytest.mark.parametrize("array", [np.array, jnp.array])
def test_a_list_that_changes_between_epochs_is_read_again(array):
    listed = [Batch(array([[value]]), array([[value]])) for value in (1.0, 2.0)]
    feed = Feed(lambda split, epoch: listed, "train", "mean")
    assert fed(feed, 0)[0] == fed(feed, 1)[0] == [1, 2]
    listed.reverse()
    assert fed(feed, 2)[0] == [2, 1]
    if array is np.array:
        listed[0].inputs[:] = 5
        assert fed(feed, 3)[0] == [5, 1]


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ([], "has no rows"),
        ([(ROWS, ROWS)], "holds a tuple"),
        ([Batch(ROWS, ROWS[1:])], "do not pair up"),
        ([Batch(ROWS.astype(str), ROWS)], "not numbers"),
        ([Batch(ROWS, ROWS), Batch(ROWS[:, 0], ROWS)], "differ in shape"),
        ([Batch(ROWS, ROWS, np.ones(49))], r"sample_weight of shape \(49,\)"),
        ([Batch(ROWS, ROWS, np.zeros(50))], "no row whose sample_weight"),
        ([Batch(ROWS, ROWS, censored=np.ones(50, bool))], "only censored"),
    ],
)
def test_bad_batches_are_refused(listed, message):
    with pytest.raises(TercetError, match=f"mean stage: epoch 0 of the train split .*{message}"):
        _ = Feed(lambda split, epoch: listed, "train", "mean").survey
