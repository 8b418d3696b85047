"""Rows come as dicts, and results leave as JSON."""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_tables import independent

import tercet
from tercet import StagedRegressor, TercetError, to_json
from tercet.checks import calibration, evaluate

FIXTURES = Path(__file__).parents[1] / "fixtures"
RESULTS = ["mean", "sd", "aleatoric_sd", "epistemic_sd", "lower", "upper", "extrapolating"]


def strictly(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.fixture(scope="module")
def model():
    return tercet.load(FIXTURES / "model-format-2-groups.tercet")


@pytest.mark.parametrize("name", ["2-groups", "2-dates", "1-categories"])
def test_every_form_of_dict_predicts_what_the_table_does(name):
    model = tercet.load(FIXTURES / f"model-format-{name}.tercet")
    table = pd.read_csv(FIXTURES / f"model-format-{name}.csv").drop(columns=RESULTS)
    expected, rows = model.predict_table(table), json.loads(to_json(table))
    reordered = [rows[0], *(dict(reversed(row.items())) for row in rows[1:])]
    for X in (rows, reordered, table.to_dict("list")):
        pd.testing.assert_frame_equal(model.predict_table(X), expected)
    assert model.predict(rows[-1]) == pytest.approx([expected["mean"].iloc[-1]], rel=1e-5)
    assert model.predict_total(rows).equals(model.predict_total(table))


def test_none_is_a_gap_and_one_value_goes_with_a_column(model):
    table = pd.DataFrame({"a": [np.nan, 1.0], "b": 0.5, "batch": "b1"})
    expected = model.predict_table(table)
    assert model.predict_table({"a": [None, 1], "b": 0.5, "batch": "b1"}).equals(expected)
    alone = model.predict_table({"a": None, "b": "0.5", "batch": "b1"})
    pd.testing.assert_frame_equal(alone, expected[:1], rtol=1e-5)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([], "no rows"),
        ({}, "no rows"),
        ({"a": 1}, "no column.*'b'"),
        ([{"a": 1, "b": 2}, {"a": 1, "B": 2}], "only one of rows 0 and 1 has 'B'"),
        ([{"a": 1, "b": 2}, [1, 2]], "row 1 is a list"),
        ([{"a": [1, 2], "b": 2}], "'a' holds several values"),
        ({"a": [1, 2], "b": [1, 2, 3]}, "one for each row"),
    ],
)
def test_dicts_that_are_no_table_are_refused_by_cause(model, X, message):
    with pytest.raises(TercetError, match=message):
        model.predict(X)


def test_checks_take_dicts_and_their_results_become_json(fits):
    X, y = independent()
    model = StagedRegressor().fit(X.to_dict("records"), y)
    X, y = independent(50, seed=1)
    scores = evaluate(model, X, y)
    assert evaluate(model, X.to_dict("list"), y) == scores
    assert strictly(to_json(evaluate(model, X.to_dict("records"), y))) == scores
    check = strictly(to_json(calibration(model.predict_distribution(X), y)))
    assert (check["passed"], check["rows"], check["table"][8]["level"]) == (True, 50, 0.9)
    summary = strictly(to_json(model.diagnostics_))
    assert (summary["rhat"], summary["basis"], summary["problems"]) == (None, "held-out", [])


def test_known_errors_do_not_widen_a_guaranteed_interval_again(fits):
    X, y = independent(600)
    model = StagedRegressor().fit(X[:200], y[:200], y_sd=0.9).conformalize(X[200:400], y[200:400])
    lower, upper = model.predict_interval(X[400:]).T
    scores = evaluate(model, X[400:], y[400:], y_sd=0.9)
    assert scores["mean_width"] == pytest.approx(np.mean(upper - lower))


@given(st.lists(st.floats(), min_size=1))
def test_json_keeps_every_digit_and_has_null_for_the_rest(values):
    expected = [value if np.isfinite(value) else None for value in values]
    assert strictly(to_json(np.array(values))) == expected
    assert strictly(to_json(pd.DataFrame({"x": values}))) == [{"x": each} for each in expected]


def test_json_keeps_labels_and_dates(model):
    dates = pd.to_datetime(["2024-01-31", None])
    table = pd.DataFrame({"day": dates, "rows": [1, 2]}, pd.Index(["a", "b"], name="rows"))
    assert strictly(to_json(table)) == [
        {"input_rows": "a", "day": "2024-01-31T00:00:00", "rows": 1},
        {"input_rows": "b", "day": None, "rows": 2},
    ]
    assert to_json({datetime.date(2024, 1, 31): np.float32(0.5)}) == '{"2024-01-31": 0.5}'
    assert list(strictly(to_json(model.importances_))) == ["a", "b"]
    with pytest.raises(TercetError, match="predict_table"):
        to_json(model.predict_distribution({"a": 0, "b": 0}))
