import numpy as np
import pandas as pd
import pytest
from known_tables import independent
from scipy import stats

from tercet import Gaussian, RuledOutWarning, StagedRegressor
from tercet.checks import calibration, compare_temperatures, cross_validate, evaluate
from tercet.checks.evaluation import interval_scores
from tercet.predictive.scores import summarise

TRAIN, TEST = independent(), independent(300, seed=1)


@pytest.fixture
def model(fits):
    return StagedRegressor().fit(*TRAIN)


def test_blocks_change_no_score_and_a_limit_is_censoring(model, monkeypatch):
    monkeypatch.setattr("tercet.checks.evaluation._BLOCK_OUTCOMES", 64)
    (X, y), weights = TEST, np.arange(300) % 3 + 1
    found = evaluate(model, X, y.astype(object).mask(y < 25, "<25"), weights, level=0.8)
    sides = np.where(y < 25, "below", "")
    expected = summarise(model.predict_distribution(X), y.clip(25), 0.8, weights, sides)
    assert found == pytest.approx(expected)


def test_a_marker_that_the_fit_takes_for_a_gap_is_not_scored(model):
    X, y = TEST
    marked = y.mask(X.index < 6, -99.99)
    with pytest.warns(RuledOutWarning, match=r"-99.99 is taken to mark a gap.*6 of 300"):
        assert evaluate(model, X, marked) == evaluate(model, X[6:], y[6:])
        assert cross_validate(model, X, marked, folds=2).scores["rmse"] < 1.1
    assert evaluate(model.set_params(outliers="keep"), X, marked)["rmse"] > 10


def test_a_strict_limit_on_a_count_leaves_out_its_own_number(fits):
    model = StagedRegressor().fit(TRAIN[0], (TRAIN[1] / 4).round())
    X, y = TEST[0], (TEST[1] / 4).round().astype(int)
    strict, inclusive = (y.astype(object).mask(y < 7, limit) for limit in ("<7", "<=6"))
    assert evaluate(model, X, strict) == pytest.approx(evaluate(model, X, inclusive))


def test_training_rows_are_recognised(model):
    assert evaluate(model, *TRAIN)["training_share"] == pytest.approx(1)
    mixed = map(pd.concat, zip(TRAIN, TEST, strict=True))
    assert evaluate(model, *mixed)["training_share"] == pytest.approx(0.4, abs=0.06)


def test_a_conformalized_model_is_scored_on_its_own_intervals(model):
    (X, y), wider = TEST, model.conformalize(TEST[0], TEST[1] + 2)
    lower, upper = wider.predict_interval(X).T
    found = evaluate(wider, X, y)
    assert found["coverage"] == np.mean((lower <= y) & (y <= upper)) > 0.98
    assert found["mean_width"] == pytest.approx(np.mean(upper - lower))


def test_a_censored_row_counts_by_its_chance_of_lying_in_a_given_interval():
    y, sides, intervals = np.array([0.0, 0, 3]), np.array([1, -1, 1]), np.tile([-1.0, 2.0], (3, 1))
    found = interval_scores(intervals, Gaussian(np.zeros(3), 1.0), y, sides)["coverage"]
    assert found == pytest.approx([2 * stats.norm.cdf(2) - 1, 2 * stats.norm.cdf(1) - 1, 0])


def test_a_true_predictive_of_new_groups_passes_once_the_groups_are_given():
    rng, group = np.random.default_rng(0), np.arange(400) % 20
    dist = Gaussian(np.zeros(400), 1.0)
    tables = [
        0.9 * rng.normal(size=20)[group] + 0.19**0.5 * rng.normal(size=400) for _ in range(20)
    ]
    alone = [calibration(dist, y).passed for y in tables]
    together = [calibration(dist, y, groups=group) for y in tables]
    assert sum(alone) < 8 and sum(each.passed for each in together) >= 18
    assert np.median([each.rows for each in together]) == pytest.approx(400 / 16, abs=4)
    assert calibration(dist, rng.normal(size=400), groups=group).rows > 200


def test_temperatures_are_compared_by_a_t_test_of_the_groups_means():
    rng, group = np.random.default_rng(0), np.arange(200) % 10
    y = rng.normal(size=10)[group] + 0.1 * rng.normal(size=200)
    fits = {1: Gaussian(np.zeros(200), 1.0), 2: Gaussian(np.zeros(200), 3.0)}
    gains = pd.Series(fits[1].log_prob(y) - fits[2].log_prob(y)).groupby(group).mean()
    table = compare_temperatures(fits, y, fits[1], groups=group).table
    assert table["nll_se"].max() == pytest.approx(stats.sem(gains))
