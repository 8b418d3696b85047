"""What the rows alone settle before any network runs: bounds, scales and weights."""

import numpy as np
import pandas as pd
import plans
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tercet import TercetError
from tercet.ensemble.stacking import in_turn

rng = np.random.default_rng(0)
X, Z = rng.normal(size=(400, 2)), rng.normal(size=400)


def plan_of(y, X=X, **arguments):
    return plans.plan_of(y, X, **arguments)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (15 + 4 * Z, (None, None, None, 0)),  # a temperature that happened to stay positive
        (rng.poisson(1.5, 400), (0, None, None, 1)),
        (np.round(2 * Z) / 2 + 20, (None, None, None, 0.5)),
        (np.where(Z > 0, np.exp(X[:, 0]), 0), (0, None, "low", 0)),
        (np.minimum(90 + 10 * Z, 100), (None, 100, "high", 0)),
        (np.clip(Z, -1, 1), (-1, 1, "both", 0)),
    ],
)
def test_a_bound_is_believed_only_where_rows_pile_up(y, expected):
    found = plan_of(y).support
    assert (found.low, found.high, found.hurdle, found.step) == expected


def test_settings_override_what_the_rows_show_unless_the_rows_contradict_them():
    counts = rng.poisson(1.5, 400)
    found = plan_of(counts, bounds=(None, 50), resolution=0).support
    assert (found.low, found.high, found.step) == (None, 50, 0)
    with pytest.raises(TercetError, match="no target is below 1"):
        plan_of(counts, bounds=(1, None))


@pytest.mark.parametrize("origin", [0, -1])
def test_the_origin_of_a_logarithm_is_found(origin):
    y = np.exp(2 + 0.4 * (X[:, 0] + Z)) + origin
    assert plan_of(y).warps()[-1].curve.origin == pytest.approx(origin, abs=0.6)


@given(st.integers(2, 4))
def test_a_table_pasted_several_times_is_the_table_once(times):
    once, pasted = plan_of(Z).rows, plan_of(np.tile(Z, times), np.tile(X, (times, 1))).rows
    assert_array_equal(pasted.y, once.y)
    assert_allclose(pasted.weight, 1)


def test_rows_that_repeat_by_nature_all_count():
    cells = rng.integers(3, size=(2000, 2))
    sample = plan_of(rng.poisson(1 + cells.sum(axis=1)), cells).rows
    assert_array_equal(sample.weight, np.ones(2000))


def test_uneven_weights_count_as_their_effective_number_of_rows():
    weight = rng.lognormal(size=400)
    found = plan_of(Z, weight=weight).rows.weight
    assert found.sum() == pytest.approx(weight.sum() ** 2 / (weight**2).sum())
    assert_allclose(found / found.sum(), weight / weight.sum())


@given(st.lists(st.floats(0.01, 1), min_size=1, max_size=7), st.integers(1, 16))
def test_a_kind_with_more_weight_never_gets_fewer_runs(weights, total):
    shares = np.array(weights) / sum(weights)
    runs = np.bincount(in_turn(shares, total), minlength=len(shares))
    assert runs.sum() == total
    assert not ((shares[:, None] > shares) & (runs[:, None] < runs)).any()


def test_one_far_date_does_not_make_its_column_the_time():
    days = pd.date_range("2020-01-01", periods=400)
    born = (days - pd.Timedelta(days=9000)).where(np.arange(400) > 0, pd.Timestamp("2099-12-31"))
    layout = plan_of(Z, pd.DataFrame({"born": born, "visit": days})).layout
    assert layout.encoder.columns[layout.chronology.column].name == "visit"
