import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tercet import StagedRegressor
from tercet.cli import app
from tercet.decisions import newsvendor, newsvendor_cost
from tercet.likelihoods import Outputs
from tercet.predictive import Gaussian, PosteriorPredictive
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.model import file as model_file
from tercet.tabular.model.fitted import Fitted
from tercet.tabular.model.prediction import Prediction

COSTS = ["--under-cost", "3", "--over-cost", "1"]


class KnownDemand:
    """Stands in for an ensemble. Demand is N(base, 20^2)."""

    def predict(self, rows):
        outputs = Outputs(rows.inputs.T, np.full_like(rows.inputs.T, 400))
        return Prediction(outputs, None, rows.unknown.any(axis=1))

    def distribution(self, outputs):
        return PosteriorPredictive(outputs.mean, outputs.variance)


@pytest.fixture
def decide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *options, targets=("demand",)):
        encoder = TableEncoder.fit(pd.DataFrame({"base": [0.0, 50.0, 200.0]}))
        names = SimpleNamespace(targets=[SimpleNamespace(target=name) for name in targets])
        fitted = Fitted(
            encoder=encoder,
            ensembles=[KnownDemand()] * len(targets),
            diagnostics=names,
            flat=len(targets) == 1,
        )
        monkeypatch.setattr(model_file, "read_model", lambda path: SimpleNamespace(fitted=fitted))
        (tmp_path / "new.csv").write_text(text)
        return CliRunner().invoke(app, ["decide", "model.tercet", "new.csv", *options])

    return run


def test_each_row_gets_the_newsvendors_stock(decide):
    result = decide("shop,base\n007,100\n=1+1,\n", *COSTS)
    table = pd.read_csv(io.StringIO(result.stdout), dtype={"shop": str})
    assert table["shop"].tolist() == ["007", "'=1+1"]
    found = table.loc[0, ["decision", "expected_cost", "shortage_probability"]]
    assert found.tolist() == pytest.approx([113.489795, 25.422126, 0.25])
    assert table["extrapolating"].tolist() == [False, True]
    assert "Extrapolating on 1 of 2 rows" in result.stderr


def test_a_floor_changes_the_cost_and_the_risk_too(decide):
    result = decide("base\n0\n", "--under-cost", "1", "--over-cost", "3", "--at-least", "0")
    found = pd.read_csv(io.StringIO(result.stdout)).iloc[0, 1:4]
    assert found.tolist() == pytest.approx([0, 4 * 20 / np.sqrt(2 * np.pi), 0.5])


def test_several_targets_and_many_rows_go_to_a_file(decide):
    text = "base\n" + "\n".join(map(str, range(4500)))
    assert decide(text, *COSTS, "-o", "out.csv", targets="ab").stdout == ""
    table = pd.read_csv("out.csv")
    assert list(table.columns[[1, 4, 7]]) == ["a_decision", "b_decision", "extrapolating"]
    np.testing.assert_allclose(table["b_decision"] - table["base"], 13.489795)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("base\n1\n", ["--under-cost", "0", *COSTS[2:]], "--under-cost must be a positive"),
        ("base\n1\n", [*COSTS[:2], "--over-cost", "nan"], "--over-cost must be a positive"),
        ("base\n1\n", [*COSTS, "--at-least", "inf"], "--at-least must be a finite"),
        ("base\n1\n", [*COSTS, "-o", "new.csv"], "it is also an input"),
        ("other\n1\n", COSTS, "no column 'base'"),
    ],
)
def test_bad_input_exits_with_one_message(decide, text, options, message):
    result = decide(text, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_stock_learnt_from_censored_sales_costs_within_5_percent_of_the_oracles(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    warmth = rng.uniform(0, 30, 250).round(1)
    truth = Gaussian(60 + 2 * warmth, 15.0)
    demand, stock = truth.sample(1).round(), truth.quantile(0.6).round()
    days = pd.DataFrame({"warmth": warmth, "sales": np.minimum(demand, stock)})
    days.assign(gone=np.where(demand >= stock, "yes", "no")).to_csv("days.csv", index=False)
    days[["warmth"]].to_csv("new.csv", index=False)

    def excess(stock):
        best = truth.quantile(0.75)
        costs = [newsvendor_cost(truth, s, under_cost=3, over_cost=1).mean() for s in (stock, best)]
        return costs[0] / costs[1] - 1

    fit = "fit days.csv -t sales --censored gone --effort quick -o m.tercet"
    assert CliRunner().invoke(app, fit.split()).exit_code == 0
    result = CliRunner().invoke(app, ["decide", "m.tercet", "new.csv", *COSTS])
    decided = pd.read_csv(io.StringIO(result.stdout))["decision"]
    assert excess(decided) < 0.05

    def learnt(censored):
        model = StagedRegressor(effort="quick").fit(days[["warmth"]], days["sales"], None, censored)
        return newsvendor(model.predict_distribution(days), under_cost=3, over_cost=1)

    np.testing.assert_allclose(decided, learnt(demand >= stock))
    assert excess(learnt(None)) > 0.08
