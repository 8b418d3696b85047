"""Every method and noise of the estimator, and the recipes for large and for wide tables."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tercet
from tercet import StagedRegressor
from tercet.tabular.fitting import recipe


def curve(rows, columns=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, columns))
    truth = tercet.Gaussian(2 * X[:, 0] + X[:, -1] ** 2, 0.3)
    return X, truth.sample(seed), truth


def score_gap(model, columns=1):
    X, y, truth = curve(1000, columns, seed=1)
    dist = model.predict_distribution(X)
    assert np.mean(abs(dist.cdf(y) - 0.5) < 0.45) > 0.85
    return np.mean(truth.log_prob(y) - dist.log_prob(y))


@pytest.fixture
def fewer_members(monkeypatch):
    """Two kinds, of which one goes on: half the runs, and no help from averaging them."""
    monkeypatch.setitem(recipe.EFFORTS, "quick", replace(recipe.EFFORTS["quick"], kinds=2, runs=1))


@pytest.mark.usefixtures("fewer_members")
@pytest.mark.parametrize(
    ("method", "noise"),
    [
        ("mclmc", "fixed"),
        ("sghmc", "averaged"),
        ("psgld", "averaged"),
        ("bbb", "averaged"),
        ("laplace", "averaged"),
        ("laplace", "fixed"),
        ("dropout", "fixed"),
        ("none", "averaged"),
    ],
)
def test_each_method_is_near_the_truth_and_survives_saving(method, noise, tmp_path):
    X, y, _ = curve(128)
    model = StagedRegressor(effort="quick", method=method, noise=noise).fit(X, y)
    assert score_gap(model) < 0.2
    table = model.predict_table(X)
    assert (table["epistemic_sd"] > 0).all() == (method != "none")
    model.save(tmp_path / "model")
    assert_array_equal(tercet.load(tmp_path / "model").predict_table(X), table)


def test_a_large_table_is_judged_on_held_out_rows():
    model = StagedRegressor(effort="quick").fit(*curve(3100)[:2])
    assert score_gap(model) < 0.03
    assert model.diagnostics_.basis == "held-out"


def test_two_columns_that_matter_are_found_among_two_thousand():
    model = StagedRegressor(effort="quick").fit(*curve(128, 2000)[:2])
    assert score_gap(model, 2000) < 0.25
    assert_array_equal(model.importances_.nlargest(2).index, ["x0", "x1999"])


def test_two_thousand_columns_that_do_not_matter_are_not_believed():
    X, y = curve(128, 2000)[0], np.random.default_rng(5).normal(size=128)
    mean, sd = StagedRegressor(effort="quick").fit(X, y).predict(curve(200, 2000, 1)[0], True)
    assert mean.std() < 0.2
    assert_allclose(sd.mean(), 1, atol=0.2)


@pytest.mark.parametrize("rows", [8, 22, 45])
def test_a_method_that_sets_rows_aside_still_fits_a_few_and_is_not_too_sure(rows):
    model = StagedRegressor(effort="quick", method="none").fit(*curve(rows)[:2])
    X, y, _ = curve(300, seed=1)
    assert np.mean(abs(model.predict_distribution(X).cdf(y) - 0.5) < 0.45) > 0.8
