"""Each target is scored and reported by itself, on the rows where it has a value."""

import json

import numpy as np
import pandas as pd
import pytest
from known_tables import independent
from typer.testing import CliRunner

from tercet import StagedRegressor, coverage_scorer, crps_scorer, nll_scorer
from tercet.checks import cross_validate, evaluate, temperature_sweep
from tercet.cli import app
from tercet.predictive.scores import summarise
from tercet.report import make_report

pytestmark = pytest.mark.usefixtures("fits", "no_pictures")


def table(seed):
    """A price, and a count that is blank in every fourth row."""
    X, y = independent(seed=seed)
    count = (y / 4).round().mask(X.index % 4 == 0)
    return X, pd.DataFrame({"price": 1000 * y, "count": count})


@pytest.fixture
def model(fits):
    return StagedRegressor().fit(*table(0))


def test_evaluate_and_the_scorers(model):
    X, y = table(1)
    found, dist = evaluate(model, X, y[["count", "price"]]), model.predict_distribution(X)
    for at, name in enumerate(y):
        own = y[name].notna().to_numpy()
        assert found["targets"][name] == pytest.approx(summarise(dist[own, at], y[name][own]))
    scores = [scorer(model, X, y) for scorer in (nll_scorer, crps_scorer, coverage_scorer)]
    assert scores == pytest.approx([-found["nll"], -found["crps"], found["coverage"]])


def test_cross_validation_and_the_sweep():
    result = cross_validate(StagedRegressor(), *table(0), folds=2)
    assert result.table.groupby("target")["rows"].sum().to_dict() == {"count": 150, "price": 200}
    assert result.scores["targets"]["price"]["rmse"] == pytest.approx(1000, rel=0.15)
    assert "on 150 rows" in str(result.report().trust["count"])
    sweep = temperature_sweep(StagedRegressor(), *table(0), *table(1), temperatures=[1])
    expected = evaluate(StagedRegressor().fit(*table(0)), *table(1))["nll"]
    assert sweep.table["nll"].item() == pytest.approx(expected)


def test_a_target_with_no_value_in_the_test_rows_leaves_the_other_its_answer(model):
    X, y = table(1)
    y["count"] = np.nan
    assert evaluate(model, X, y)["targets"]["count"] == {"rows": 0}
    trust = make_report(model, X, y).trust
    assert (trust["price"].tone, trust["count"].short) == ("good", "No rows to tell")


def test_the_commands_give_a_row_for_each_target(tmp_path, monkeypatch):
    def run(line):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["train.csv", "test.csv"]):
        pd.concat(table(seed), axis=1).to_csv(name, index=False)
    run("fit train.csv -t price -t count -o m")
    run("conformalize m test.csv -o c")
    lines = [line.split()[:2] for line in run("evaluate m test.csv").splitlines()[:3]]
    assert lines == [["target", "rows"], ["price", "200"], ["count", "150"]]
    scores = json.loads(run("evaluate c test.csv --json"))["targets"]
    assert scores["price"]["coverage"] == 181 / 200 and scores["count"]["coverage"] >= 0.9
    assert "count  all" in run("validate train.csv -t price -t count --folds 2")
