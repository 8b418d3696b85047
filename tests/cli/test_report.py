import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tercet.cli import app


def tercet(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Sales that stop at the stock, split into two files, and a model fitted on one."""
    folder, generator = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    table = pd.DataFrame({"price": generator.uniform(1, 3, 400), "shop": ["a", "b"] * 200})
    demand = 100 - 20 * table["price"] + 10 * (table["shop"] == "a") + generator.normal(0, 5, 400)
    table = table.assign(sales=demand.clip(upper=75), sold_out=demand > 75)
    table[:200].to_csv(folder / "train.csv", index=False)
    table[200:].to_csv(folder / "test.csv", index=False)
    options = ["--target", "sales", "--censored", "sold_out", "--effort", "quick"]
    assert tercet("fit", folder / "train.csv", *options, "-o", folder / "model").exit_code == 0
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_the_page_agrees_with_evaluate_and_the_verdict_is_printed(no_pictures):
    result = tercet("report", "model", "test.csv", "--level", 0.8)
    scores = json.loads(tercet("evaluate", "model", "test.csv", "--level", 0.8, "--json").stdout)
    page = Path("report.html").read_text("utf-8")
    assert result.stdout.startswith("Can these intervals be trusted? Yes")
    assert f"80% intervals hold {scores['coverage']:.0%} of" in result.stdout
    assert f"<td>{scores['nll']:.3f}</td>" in page
    assert (
        f"In {pd.read_csv('test.csv')['sold_out'].sum()} rows the outcome is only a lower" in page
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "test.csv"], "it is also an input"),
        (["-o", "report.pdf"], "name it report.html"),
        (["-o", "nowhere/report.html"], "there is no folder"),
        (["--level", 90], "--level must lie between 0 and 1"),
    ],
)
def test_bad_input_exits_with_one_message(options, message):
    result = tercet("report", "model", "test.csv", *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
