"""The report on what only a fitted estimator has: training rows, groups and conformal scores."""

import numpy as np
import pandas as pd
import pytest
from known_tables import batches, independent

from tercet import StagedRegressor
from tercet.report import make_report
from tercet.report.features import sweep
from tercet.tabular.model.diagnostics import Finding

pytestmark = pytest.mark.usefixtures("fits", "no_pictures")


def test_training_rows_get_no_yes():
    train, test = independent(), independent(seed=1)
    model = StagedRegressor().fit(*train)
    fresh, seen = make_report(model, *test), make_report(model, *train)
    assert fresh.trust["y"].tone == "good" and "include training rows" not in fresh.html
    assert seen.trust["y"].short == "Training rows cannot tell"
    assert "tercet validate" in str(seen.trust["y"]) and "include training rows" in seen.html
    assert "taken to be a number. Its noise" in fresh.html.split("<h2>")[0]
    assert "a test on 200 held-out rows" in fresh.html

    X, y = map(pd.concat, zip(train, test, strict=True))
    assert make_report(model, X, y + 9 * (np.arange(400) >= 200)).trust["y"].short == "No"


def test_known_groups_are_used_and_new_ones_count_for_fewer_rows():
    X, y = batches(each=10)
    model = StagedRegressor().fit(X[:200], y[:200], groups="batch")
    known, new = make_report(model, X[200:], y[200:]), make_report(model, *batches(12, 20, 1, 99))
    rmse = np.mean((model.predict(X[200:]) - y[200:]) ** 2) ** 0.5
    assert rmse < 1.3 and f"<td>{rmse:.3f}</td>" in known.html
    assert "on 200 rows, " in str(known.trust["y"])
    assert new.trust["y"].short == "Too few rows to tell"
    assert new.more_data["y"].short == "Yes, from the same groups"


def test_copies_of_a_few_rows_are_no_more_evidence_than_those_rows():
    X, y = (pd.concat([each] * 10) for each in independent(25, seed=1))
    answer = make_report(StagedRegressor().fit(*independent()), X, y).trust["y"]
    assert answer.short == "Too few rows to tell" and "so are worth 25" in str(answer)


def test_new_groups_do_not_hide_among_known_ones():
    X, y = batches(each=15)
    model = StagedRegressor().fit(X[:200], y[:200], groups="batch")
    others, wild = batches(30, 1, seed=1, first=99)
    table, y = pd.concat([X[200:], others]), pd.concat([y[200:], wild + 6])
    assert "Where 'group' is new, they hold only" in str(make_report(model, table, y).trust["y"])


@pytest.mark.parametrize("as_array", [False, True])
def test_a_sweep_stays_in_its_typical_rows_group(as_array):
    X, y = batches()
    X = X.assign(batch=pd.factorize(X["batch"])[0])[["batch", "a", "b"]]
    table, groups, column = (X.to_numpy(), 0, "x0") if as_array else (X, "batch", "a")
    model = StagedRegressor().fit(table, y, groups=groups)
    x, rows = sweep(model.outline(), table, column)
    found = model.predict_table(rows)
    assert found["sd"].max() < 1.3
    assert np.polyfit(x, found["mean"], 1)[0] == pytest.approx(2, abs=0.3)


def test_a_page_shows_no_training_rows_label_or_value():
    model = StagedRegressor().fit(*independent())
    remark = Finding("One row is far from the others.", True, rows="It is Ada, at 123456.")
    model.diagnostics_.targets[0].remarks.append(remark)
    report = make_report(model, *independent(seed=1))
    assert "Ada" in repr(model.diagnostics_) and remark.sentence in report.html
    assert "Ada" not in report.html + repr(report)


def test_conformal_intervals_are_scored_beside_the_distribution():
    X, y = independent(seed=1)
    model = StagedRegressor().fit(*independent()).conformalize(X, y + 9)
    assert "which predict gives, hold 100%" in str(make_report(model, X, y).trust["y"])
