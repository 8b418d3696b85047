"""Each target learns from all its own rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plans import plan_of, said

from tercet import StagedRegressor, TercetError

rng = np.random.default_rng(0)
X = pd.DataFrame({"heat": rng.uniform(20, 80, 300), "minutes": rng.uniform(10, 60, 300)})
FAILED = X["heat"] > 65
Y = pd.DataFrame(
    {
        "yield": 100 - X["heat"] + rng.normal(size=300),
        "purity": (80 + X["minutes"] / 5 + rng.normal(size=300)).mask(FAILED),
    }
)


@pytest.mark.parametrize("gap", [np.nan, None, "", "failed", " Failed "])
def test_a_gap_in_one_target_leaves_its_row_to_the_others(fits, gap):
    both = StagedRegressor().fit(X, Y.astype(object).mask(Y.isna(), gap)).predict(X)
    assert_allclose(both[:, 0], StagedRegressor().fit(X, Y["yield"]).predict(X))
    assert_allclose(both[:, 1], StagedRegressor().fit(X[~FAILED], Y["purity"][~FAILED]).predict(X))


def test_a_row_is_extrapolating_where_some_target_has_no_rows_like_it(fits):
    model = StagedRegressor().fit(X.assign(heat=X["heat"] + 900 * FAILED), Y)
    assert model.extrapolating(pd.DataFrame({"heat": [40, 970], "minutes": 30})).tolist() == [0, 1]


def test_rows_with_no_target_are_skipped_with_a_note(fits):
    model = StagedRegressor().fit(X, Y["purity"])
    assert f"{FAILED.sum()} of the rows have no target" in str(model.diagnostics_)
    assert len(fits[0].rows) == 300 - FAILED.sum()


@pytest.mark.parametrize(("known", "message"), [(0, "every row$"), (1, "every row but 1")])
def test_a_target_with_too_few_values_is_named(known, message):
    with pytest.raises(TercetError, match=f"'purity' is missing .NaN. in {message}"):
        StagedRegressor().fit(X, Y.assign(purity=Y["yield"][:known]))


def test_copies_are_found_whatever_their_gaps():
    twice = np.r_[:300, :50]
    assert len(plan_of(Y.iloc[twice], X.iloc[twice]).kept) == 300


@pytest.mark.parametrize("marker", [-99.99, -999, 9999])
def test_a_marker_in_a_target_is_a_gap_with_a_note(marker):
    is_marked = np.arange(300) % 20 == 3
    plan = plan_of(Y["yield"].mask(is_marked, marker), X)
    assert_array_equal(plan.kept.y, Y["yield"][~is_marked])
    assert "in 15 of the rows, the target is a code of nines" in said(plan)
    assert f"row 3 ({marker})" in said(plan)


def test_a_target_that_one_group_alone_shows_is_not_judged_on_other_groups():
    site = np.arange(300) // 60
    y = Y.assign(purity=Y["yield"].where(site == 0))
    assert [plan_of(y, X, groups=site, target=at).split is None for at in (0, 1)] == [False, True]
