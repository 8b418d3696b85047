import numpy as np
from numpy.testing import assert_array_equal

from tercet import ArrayLoader, Batch
from tercet.training.feed import Feed
from tercet.training.holdout import HeldOut, SetAside

X = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
Y = X[:, :1]


def feed_of(loader):
    return Feed(loader, "train", "mean")


def targets(batches):
    return np.sort(np.concatenate([each.targets[each.sample_weight > 0] for each in batches]))


def test_the_same_fifth_is_set_aside_in_every_epoch_though_a_loader_perturbs_its_inputs():
    def loader(*, split, epoch):
        rng = np.random.default_rng(epoch)
        for rows in np.split(rng.permutation(500), 10):
            yield Batch(rng.normal(X[rows]), Y[rows])

    rest, held_out = SetAside.of(feed_of(loader)).split(feed_of(loader))
    assert len(held_out) == 100
    for epoch in (0, 3):
        trained = targets(block.flat() for block in rest.blocks(epoch))
        assert_array_equal(np.sort(np.r_[trained, targets(held_out.parts)]), np.sort(Y[:, 0]))


def test_a_copy_of_a_row_goes_where_the_row_goes():
    feed = feed_of(ArrayLoader(np.tile(X, (2, 1)), np.tile(Y, (2, 1))))
    rest, held_out = SetAside.of(feed).split(feed)
    trained = targets(block.flat() for block in rest.blocks(0))
    assert len(held_out) == 200 and not np.isin(targets(held_out.parts), trained).any()


def test_training_rows_that_are_served_as_validation_are_not_taken_for_unseen():
    split = ArrayLoader(X, Y, validation_fraction=0.2)
    assert len(HeldOut.validating(split, feed_of(split))) == 100
    for served in (slice(None), slice(50)):

        def loader(*, split, epoch, served=served):
            return [Batch(X, Y) if split == "train" else Batch(X[served], Y[served])]

        assert HeldOut.validating(loader, feed_of(loader)) is None
