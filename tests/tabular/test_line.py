"""The straight line as a member: against least squares, and where the inputs give the target."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tercet
from tercet.rows import Rows
from tercet.tabular.arguments import read_labelled
from tercet.tabular.detecting.layout import encode
from tercet.tabular.fitting.exact_members import is_a_line
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.settings import Settings
from tercet.terms.line import LineMember

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcd"))
DATED = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=200), "c": 15 + 5 * X["a"]})


def test_its_draws_are_those_of_least_squares_where_the_slopes_are_clear():
    inputs = X.to_numpy()[:40]
    y = inputs @ [3, -2, 1, 2] + 5 + rng.normal(0, 0.3, 40)
    rows = Rows(inputs=inputs, y=y, weight=np.ones(40))
    line = LineMember.fit(rows, 0.0, 1.0, 0, 4000, np.random.default_rng(1))
    design = np.column_stack([inputs, np.ones(40)])
    slopes, [squares], _, _ = np.linalg.lstsq(design, y)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / 35)
    found = np.column_stack([line.slopes, line.intercepts])
    assert_allclose((found.mean(axis=0) - slopes) / errors, 0, atol=0.1)
    assert_allclose(found.std(axis=0), errors * stats.t(35).std(), rtol=0.1)
    assert line.noise.mean() == pytest.approx(squares / 33, rel=0.1)


def test_with_more_inputs_than_rows_its_intervals_cover():
    generator = np.random.default_rng(0)
    inputs = generator.normal(1, 1, (1030, 100))
    y = inputs @ generator.normal(0, 0.1, 100) + generator.normal(0, 0.1, 1030)
    rows = Rows(inputs=inputs[:30], y=y[:30], weight=np.ones(30))
    outputs = LineMember.fit(rows, 1e-6, 1.0, 0, 500, generator).draws(Rows(inputs=inputs[30:]))[0]
    places = stats.norm.cdf(y[30:], outputs.mean, outputs.variance**0.5).mean(axis=0)
    assert np.mean(abs(places - 0.5) < 0.45) == pytest.approx(0.9, abs=0.08)


@pytest.mark.parametrize(
    ("table", "y"),
    [(X, X["a"] + X["b"] + X["c"]), (DATED, (1.8 * DATED["c"] + 32).astype(np.float32))],
    ids=["a sum", "other units, on dated rows"],
)
def test_a_target_that_its_inputs_give_is_exact_and_its_claim_is_usable(table, y, tmp_path):
    model = tercet.StagedRegressor().fit(table[:150], y[:150])
    assert_allclose(model.predict(table[150:]), y[150:], atol=2e-4 * y.std())
    scores = model.predict_distribution(table[150:]).log_prob(y[150:].to_numpy(float))
    assert model.diagnostics_.nll == pytest.approx(-scores.mean(), abs=0.6)
    model.save(tmp_path / "model")
    assert_array_equal(tercet.load(tmp_path / "model").predict(table), model.predict(table))


@pytest.mark.parametrize("last_error", [0, 1])
def test_a_long_table_is_a_line_only_if_its_last_row_lies_on_it_too(last_error):
    inputs = np.random.default_rng(1).normal(size=(2500, 2))
    table = encode(read_labelled(inputs, inputs.sum(axis=1), None, None))
    plan = TargetPlan(*table, 0, Settings.of(tercet.StagedRegressor()))
    run = plan.run(plan.recipe.exact[-1], plan.assumption(None), plan.all_rows, 0, 1)
    run.rows.y[-1] += last_error
    assert is_a_line(run) == (not last_error)


def test_a_line_through_as_many_values_as_it_has_slopes_is_not_taken_for_exact():
    table = encode(read_labelled(rng.normal(size=(12, 11)), rng.normal(size=12), None, None))
    plan = TargetPlan(*table, 0, Settings.of(tercet.StagedRegressor()))
    assert not is_a_line(
        plan.run(plan.recipe.exact[-1], plan.assumption(None), plan.all_rows, 0, 1)
    )
