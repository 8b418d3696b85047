import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from tercet import StagedRegressor
from tercet.cli import app
from tercet.cli.risk import _distribution

RISK = ["risk", "model.tercet", "--vary", "load=normal(5,0.4)", "--fix", "Steel=mild"]


@pytest.fixture
def run(fits, tmp_path, monkeypatch):
    """A model of stress = 10 load + 5 for mild steel, with noise of sd 1."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"load": rng.uniform(3, 7, 400), "steel": ["mild", "hard"] * 200})
    y = pd.Series(rng.normal(10 * X["load"] + 5 * (X["steel"] == "mild")), name="stress")
    StagedRegressor().fit(X, y).save("model.tercet")
    X.join(y).to_csv("tests.csv", index=False)
    return lambda *arguments: CliRunner().invoke(app, arguments)


def test_explain_writes_the_page_and_numbers_rows_as_the_file_does(run, monkeypatch):
    monkeypatch.setattr("tercet.report.explanation.picture", lambda *_, **__: "")
    result = run("explain", "model.tercet", "tests.csv", "--row", "3")
    assert result.stdout.startswith("The predictions of 'stress' go most with 'load'")
    page = Path("explanation.html").read_text(encoding="utf-8")
    assert "Why row 3" in page and "= hard" in page and "Grey dots are the rows" in page
    refused = run("explain", "model.tercet", "tests.csv", "--row", "1")
    assert refused.exit_code == 2 and "its rows go from 2 to 401" in refused.stderr


def test_risk_gives_the_probability_of_the_scatter_or_of_a_table(run):
    found = json.loads(run(*RISK, "--above", "67", "--json").stdout)
    assert found["lower"] < stats.norm.sf(67, 55, 17**0.5) < found["upper"] < 2 * found["lower"]
    assert found["more_runs_help"] is False
    printed = run("risk", "model.tercet", "tests.csv", "--below", "1000").stdout
    assert printed.startswith("Probability of failure: 1.\n")


@pytest.mark.parametrize(
    ("text", "mean", "sd"),
    [
        ("Normal( 5, 0.4 )", 5, 0.4),
        ("lognormal(5,2)", 5, 2),
        ("gumbel(5,2)", 5, 2),
        ("uniform(-3,3)", 0, 3**0.5),
        ("triangular(0,3,3)", 2, 0.5**0.5),
        ("weibull(1,4)", 4, 4),
    ],
)
def test_distributions_have_the_parameters_that_the_help_names(text, mean, sd):
    assert (_distribution(text).mean(), _distribution(text).std()) == pytest.approx((mean, sd))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--vary", "load=normal(5,0,4)"], "normal(mean,sd) takes plain numbers such as 1.5"),
        (["--vary", "load=lognormal(-5,1)"], "with both above 0"),
        (["--vary", "load=uniform(7,3)"], "with the lower first"),
        (["--vary", "load=norml(5,1)"], "did you mean 'normal'?"),
        (["--vary", "load=exit(1)"], "the distribution must be one of"),
        (["--vary", "load=5"], "for one value --fix"),
        (["--fix", "load"], "--fix must be like heat=20"),
        (["--fix", "load=1", "--values", "load=1,2"], "given more than once"),
        ([], "give either a table, or a --vary"),
    ],
)
def test_bad_options_are_named(arguments, message):
    result = CliRunner().invoke(app, ["risk", "model.tercet", "--above", "1", *arguments])
    assert result.exit_code == 2 and message in result.stderr
