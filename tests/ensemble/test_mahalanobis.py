import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.covariance import LedoitWolf

from tercet.ensemble.distance import Distance
from tercet.ensemble.folds import GroupSplit


def correlated(count, width=6, seed=0):
    mixing = np.random.default_rng(99).normal(size=(width, width))
    return np.random.default_rng(seed).normal(size=(count, width)) @ mixing


def fit(rows):
    return Distance.of(rows, GroupSplit.of_rows(len(rows)))


def test_it_is_scikit_learns_distance_on_the_standardised_rows():
    distance, new = fit(rows := correlated(200)), correlated(20, seed=1)
    oracle = LedoitWolf().fit(rows / distance.spread).mahalanobis(new / distance.spread)
    assert_allclose(distance.lengths(new) ** 2, oracle, rtol=1e-8)


@pytest.mark.parametrize(("count", "width"), [(1000, 3), (200, 40), (60, 300)])
def test_few_ordinary_rows_pass_the_usual_distance_however_wide_the_table(count, width):
    distance, new = fit(correlated(count, width)), correlated(2000, width, seed=1)
    assert np.mean(distance.excess(new) > 0) < 0.04 and np.mean(distance.excess(8 * new) > 0) > 0.9


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 1000), st.integers(3, 40))
def test_units_do_not_matter(seed, count):
    rng = np.random.default_rng(seed)
    unit, rows = 10 ** rng.uniform(-6, 6, 6), correlated(count, seed=seed)
    moved = fit((rows + 100) * unit).excess((3 * rows + 100) * unit)
    assert_allclose(moved, fit(rows).excess(3 * rows), rtol=1e-5, atol=1e-5)


def test_a_column_that_marks_one_row_does_not_give_that_row_away():
    axes = fit(np.c_[correlated(200), np.arange(200) == 7]).axes
    assert_allclose(axes[:, :-1] * axes[:, -1:], 0, atol=1e-12)


def test_a_new_group_is_usual_if_whole_groups_were_held_out():
    def grouped(seed):
        return np.repeat(correlated(20, 30, seed), 20, axis=0) + correlated(400, 30, seed + 1) / 20

    by_group = Distance.of(grouped(0), GroupSplit(np.arange(400) // 20))
    assert np.mean(by_group.excess(grouped(2)) > 0.1) < 0.1
    assert fit(grouped(0)).excess(grouped(2)).min() > 0.1
