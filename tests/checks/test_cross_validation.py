import numpy as np
import pandas as pd
import pytest
from known_tables import batches, dated, independent
from numpy.testing import assert_allclose, assert_array_equal

from tercet import Gaussian, RuledOutWarning, StagedRegressor, TercetError
from tercet.checks import calibration, cross_validate, predictive_check, total_variation
from tercet.decisions import decide, newsvendor
from tercet.predictive.scores import summarise

pytestmark = pytest.mark.usefixtures("fits")
MODEL = StagedRegressor()
X, Y = independent()


def test_each_row_is_predicted_by_the_fit_that_left_its_fold_out():
    weights, y = np.arange(200) % 4, pd.DataFrame({"y": Y, "count": (Y / 10).round()})
    sides = np.where(np.arange(200) % 7, "", "above")
    result = cross_validate(MODEL, X, y, folds=3, sample_weight=weights, censored=sides)
    assert_array_equal(result.rows, np.flatnonzero(weights))
    assert result.table[["training_rows", "rows"]].to_numpy().tolist() == [[100, 50]] * 6
    assert not hasattr(MODEL, "fitted_")

    kept, own = result.rows[result.fold != 2], result.rows[result.fold == 2]
    fit = StagedRegressor().fit(X.iloc[kept], y.iloc[kept], weights[kept], sides[kept])
    expected = fit.predict_distribution(X.iloc[own])
    assert_allclose(result.distribution.interval()[result.fold == 2], expected.interval())
    for at, name in enumerate(y):
        scores = summarise(expected[:, at], y[name].iloc[own], 0.9, weights[own], sides[own])
        found = result.table.set_index(["target", "fold"]).loc[name, 2]
        assert found[list(scores)].to_dict() == pytest.approx(scores)
    assert result.distribution[:, 1].step == 1


def test_the_scores_are_the_truths_and_the_distribution_is_an_ordinary_one():
    X, y = independent(1000)
    result = cross_validate(MODEL, X.to_numpy(), y.to_numpy())
    assert result.scores["nll"] == pytest.approx(0.5 * np.log(2 * np.pi * np.e), abs=0.05)
    assert result.scores == pytest.approx(summarise(result.distribution, y))
    assert calibration(result.distribution, y).passed
    stock = newsvendor(result.distribution, under_cost=1, over_cost=1)
    assert_allclose(stock, 20 + 2 * X["a"], atol=0.3)

    some, truth = result.distribution[:20], Gaussian(20 + 2 * X["a"][:20].to_numpy(), 1.0)
    assert total_variation(some, truth).max() < 0.1
    assert_allclose(decide(some, [0], lambda _, y: y).expected_utility[:, 0], some.mean())
    assert predictive_check(some, y[:20], lambda y, draw: np.std(y - draw.mean())).passed


def test_copies_stay_in_one_fold_and_natural_repeats_do_not():
    twice = cross_validate(MODEL, pd.concat([X, X]), pd.concat([Y, Y]))
    assert_array_equal(twice.fold[:200], twice.fold[200:])

    rng = np.random.default_rng(0)
    cells = pd.DataFrame({"shop": rng.choice([*"abc"], 600)})
    counts = rng.poisson(2, 600)
    fold = cross_validate(MODEL, cells, counts).fold
    assert len(set(fold[(cells["shop"] == "a") & (counts == 2)])) == 5


@pytest.mark.parametrize("given", ["name", "position", "found"])
def test_whole_groups_are_held_out(given, fits, no_pictures):
    X, y = batches()
    group = pd.factorize(X["batch"])[0]
    table, groups = {
        "name": (X, "Batch"),
        "position": (np.column_stack([group, X[["a", "b"]]]), 0),
        "found": (X.assign(b=X["b"].to_numpy()[group]), None),
    }[given]
    result = cross_validate(MODEL, table, y, groups=groups)
    assert (pd.Series(result.fold).groupby(group).nunique() == 1).all()
    assert [len(plan.layout.groups.labels) for plan in fits] == [32] * 5
    assert result.scores["rmse"] > 2.5 and 0.8 < result.scores["coverage"] < 0.97
    if given != "found":
        assert "200 rows that err together" in str(result.report().trust["y"])


def test_four_groups_are_enough_and_found_groups_stay_groups_in_every_fold(fits):
    assert len(cross_validate(MODEL, *batches(4, 20), groups="batch").table) == 4
    with pytest.raises(TercetError, match=r"leaves it 2, and it needs 3\. Ask for more folds"):
        cross_validate(MODEL, *batches(4, 20), groups="batch", folds=2)
    X, y = batches(10, 10)
    cross_validate(MODEL, X.assign(b=np.tile(X["b"][:10], 10)), y)
    assert len(fits[-1].layout.groups.labels) == 8  # too few to be found in that fold alone


@pytest.mark.parametrize("folds", [2, 3, 5, 7])
def test_by_time_each_stretch_is_predicted_from_all_before_it(folds):
    X, y = dated()
    result = cross_validate(MODEL, X.astype({"day": str}), y, time="day", folds=folds)
    assert_array_equal(result.rows, np.flatnonzero(X["day"] > X["day"].median()))
    starts = X["day"].iloc[result.rows].groupby(result.fold).min()
    assert result.table["training_rows"].tolist() == [(X["day"] < day).sum() for day in starts]
    assert len(starts) == folds and not result.caveats


def test_a_number_of_sorted_rows_can_be_the_time_and_is_never_an_input(fits):
    y = Y.sort_values()
    table = X.loc[y.index].assign(number=np.arange(200) + 1)
    assert cross_validate(MODEL, table, y, time="number", folds=2).rows[0] == 100
    cross_validate(MODEL, table, y, folds=2)
    assert {tuple(plan.layout.encoder.input_names) for plan in fits} == {("a", "b")}


def test_folds_by_row_do_not_vouch_for_later_dates(no_pictures):
    report = cross_validate(MODEL, *dated(), folds=2).report()
    assert report.trust["y"].short == "With care"
    assert "mix the dates of 'day'" in str(report.trust["y"])
    assert "In 2 folds by row" in report.html


def test_a_value_that_its_fold_rules_out_is_named_by_its_label(no_pictures):
    rng = np.random.default_rng(0)
    y = pd.Series(rng.poisson(0.7, 200), name="visits").mask(np.arange(200) == 17, -1)
    table = X.set_axis(X.index + 1000)
    with pytest.warns(RuledOutWarning, match="at least 0, which rules out -1 in row 1017"):
        result = cross_validate(MODEL, table, y)
    assert np.isinf(result.table["nll"]).sum() == 1
    assert "rules out -1 in row 1017" in str(result.report().trust["visits"])


def test_a_long_table_is_scored_on_some_rows(fits):
    result = cross_validate(MODEL, X, Y, max_rows=50)
    assert result.distribution.shape == result.rows.shape == (50,)
    assert {len(plan.rows.y) for plan in fits} == {160}
    assert "A random 50 of 200 rows" in repr(result)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"folds": 1}, "folds must be"),
        ({"model": "model.tercet"}, "must be a StagedRegressor"),
        ({"groups": np.arange(20)}, "groups must have one label per row"),
        ({"time": "days"}, "no column 'days'"),
        ({"time": "b", "X": X.assign(b=["p", "q"] * 100)}, "needs dates or numbers"),
        ({"time": "b", "X": X.assign(b=X["b"].mask(X.index == 5))}, "has a gap in row 5"),
        (
            {"groups": "b", "X": X.assign(b=np.arange(200) % 3)},
            "has 3 groups.*leaves it 2.*4",
        ),
    ],
)
def test_bad_input_is_named_before_any_fit(changes, message, fits):
    with pytest.raises(TercetError, match=message):
        cross_validate(**{"model": MODEL, "X": X, "y": Y} | changes)
    assert not fits
