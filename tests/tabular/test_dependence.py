"""Rows that share a group or follow in time, totals, and what a fit says of itself."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tercet
from tercet import StagedRegressor, TercetError

rng = np.random.default_rng(0)
BATCHES = pd.DataFrame({"a": rng.uniform(-1, 1, 300), "batch": [f"b{i}" for i in range(300)]})
LEVELS = BATCHES["a"].to_numpy() + rng.normal(0, 0.5, 300)
SEEN = np.arange(20).repeat(6)


def rows_of(batches, seed=1):
    return BATCHES.iloc[batches], np.random.default_rng(seed).normal(LEVELS[batches], 0.1)


def line(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 1))
    return X, 2 * X[:, 0] + rng.normal(0, 0.3, rows)


def quick():
    return StagedRegressor(effort="quick")


def coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


@pytest.fixture(scope="module")
def grouped():
    return quick().fit(*rows_of(SEEN), groups="batch")


@pytest.fixture(scope="module")
def plain():
    return quick().fit(*line(120, 0))


def test_a_known_group_uses_what_it_showed_and_a_new_one_draws_from_the_population(grouped):
    known, new = rows_of(np.arange(20).repeat(20), 2), rows_of(np.arange(20, 300))
    assert grouped.predict_table(known[0])["sd"].mean() == pytest.approx(0.11, rel=0.25)
    assert grouped.predict_table(new[0])["sd"].median() == pytest.approx(0.55, rel=0.3)
    assert_allclose([coverage(grouped, *known), coverage(grouped, *new)], 0.9, atol=0.08)
    assert grouped.diagnostics_.basis == "held-out groups"
    assert grouped.diagnostics_.nll > stats.norm(scale=0.5).entropy() - 0.3


def test_a_gap_a_new_label_and_no_column_all_mean_a_new_group(grouped, tmp_path):
    grouped.save(tmp_path / "model")
    model, rows = tercet.load(tmp_path / "model"), pd.DataFrame({"a": 0.0, "batch": ["new", None]})
    expected = grouped.predict_interval(rows[["a"]])
    assert_array_equal(model.predict_interval(rows), expected)


def test_a_text_column_of_batches_is_found_without_being_named(grouped):
    X, _ = rows_of(np.arange(10, 30))
    assert_array_equal(quick().fit(*rows_of(SEEN)).predict(X), grouped.predict(X))


def test_a_groups_rows_share_its_effect_in_a_total(grouped):
    one = pd.DataFrame({"a": np.zeros(25), "batch": "new"})
    many = one.assign(batch=[f"new {i}" for i in range(25)])
    row_sd = grouped.predict_table(one)["sd"].iloc[0]
    assert grouped.predict_total(one)["sd"].item() == pytest.approx(25 * row_sd, rel=0.15)
    assert grouped.predict_total(many)["sd"].item() < 12 * row_sd
    assert grouped.predict_total(many, by="batch")["sd"].mean() == pytest.approx(row_sd, rel=0.15)


def test_totals_go_by_a_label_however_it_is_typed(grouped):
    rows = pd.DataFrame({"a": 0.0, "batch": ["B1", " b1 ", "b2", None]})
    assert grouped.predict_total(rows, by="batch")["rows"].tolist() == [2, 1, 1]


def test_a_total_and_joint_samples_have_the_spread_of_least_squares(plain):
    X, _ = line(500, 1)
    exact = 0.3 * np.sqrt(500 + 500**2 / 120)  # the noise, and the doubt of the level
    total = plain.predict_total(X).iloc[0]
    assert total["mean"] == pytest.approx(plain.predict(X).sum())
    assert total["sd"] == pytest.approx(exact, rel=0.25)
    samples = plain.predict_distribution(X).sample(0, (2000,))
    assert samples.sum(axis=1).std() == pytest.approx(total["sd"], rel=0.15)


def test_doubt_past_the_last_date_grows_as_the_latest_rows_show():
    X = pd.DataFrame({"week": pd.date_range("2020-01-06", periods=146, freq="7D")})
    model = quick().fit(X[:120], np.random.default_rng(0).normal(size=120).cumsum())
    assert model.diagnostics_.basis == "latest rows"
    assert 0.6 < model.predict_table(X[-1:])["sd"].item() / 26**0.5 < 2.5


def test_conformal_intervals_meet_their_bound_on_a_model_that_is_wrong(plain):
    def noisier(rows, seed):
        X, y = line(rows, seed)
        return X, 2 * X[:, 0] + 3 * (y - 2 * X[:, 0])

    new = noisier(60, 0)
    assert coverage(plain, *new) < 0.6
    found = [
        coverage(plain.conformalize(*noisier(19, seed)), *noisier(20, 1000 + seed))
        for seed in range(150)
    ]
    assert np.mean(found) == pytest.approx(18 / 20, abs=3 * stats.sem(found))
    with pytest.raises(TercetError, match="needs 99 held-out rows"):
        plain.conformalize(*new).predict_interval(new[0], 0.99)


def test_residuals_that_run_together_and_a_leaked_target_are_named():
    X, y = line(120, 0)
    drifting = y + np.sin(np.arange(120) / 10)
    assert "have similar errors" in " ".join(quick().fit(X, drifting).diagnostics_.problems)
    leaky = pd.DataFrame({"x": X[:, 0], "in feet": 3.28 * y})
    assert "'in feet' all but equals" in " ".join(quick().fit(leaky, y).diagnostics_.problems)
