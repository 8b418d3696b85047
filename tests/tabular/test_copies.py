"""Copies are rows that coincide beyond chance. Ties that are natural are evidence."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plans import plan_of

seeds = st.integers(0, 1000)
CELLS = np.c_[np.arange(120) % 5, np.arange(120) % 4]  # 20 cells of 6 replicates


def rows_kept(y, X, **arguments):
    return len(plan_of(y, X, **arguments).kept)


@given(seeds, st.sampled_from(["number", "count", "zeros", "yes or no"]))
def test_rows_pasted_in_any_order_are_merged_whatever_the_target(seed, kind):
    rng = np.random.default_rng(seed)
    X, z = rng.normal(size=(120, 2)), rng.normal(size=120)
    y = {"number": z, "count": rng.poisson(2, 120), "zeros": z.clip(0), "yes or no": 1 * (z > 0)}
    order = rng.permutation(np.r_[:120, :30])
    assert rows_kept(y[kind][order], X[order]) == 120


@given(seeds, st.integers(2, 3))
def test_a_design_pasted_whole_keeps_its_own_ties(seed, times):
    y = np.random.default_rng(seed).poisson(2, 120)
    kept = plan_of(np.tile(y, times), np.tile(CELLS, (times, 1))).kept
    assert np.sort(kept.y).tolist() == np.sort(y).tolist()
    assert_allclose(kept.weight, 1)


@given(seeds)
def test_replicates_with_too_many_digits_to_tie_show_a_pasted_part(seed):
    y, order = np.random.default_rng(seed).normal(size=120).round(6), np.r_[:120, :30]
    assert rows_kept(y[order], CELLS[order]) == 120


@given(seeds, st.sampled_from([0.3, 1, 10, 100]))
def test_rounded_replicates_all_count(seed, noise):
    y = np.random.default_rng(seed).normal(500 + 30 * CELLS[:, 0] + 7.3 * CELLS[:, 1], noise)
    assert rows_kept(y.round(), CELLS) == 120


@given(seeds, st.sampled_from([0.05, 0.3]))
def test_zeros_all_count(seed, share):
    rng = np.random.default_rng(seed)
    assert rows_kept(rng.lognormal(size=120) * (rng.random(120) < share), CELLS) == 120


@pytest.mark.parametrize("loads", [np.repeat([1, 2, 3, 4], 10), np.r_[[1] * 10, 2:32] / 8])
def test_specimens_that_were_stopped_or_inspected_at_one_time_all_count(loads):
    life = np.random.default_rng(0).lognormal(10 - loads, 0.3)
    life[:10], stop = 10**6, 1000 * np.ceil(np.exp(10 - loads) / 1000)
    seen = np.minimum(24 * np.ceil(life / 24), stop)
    assert rows_kept(seen, loads[:, None], censored=life > stop) == 40
