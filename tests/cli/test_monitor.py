"""`tercet monitor`, on a saved model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import tercet
from tercet.cli.application import app

MODEL = Path(__file__).parents[1] / "fixtures" / "model-format-2-process.tercet"


@pytest.fixture(scope="module")
def table():
    model = tercet.load(MODEL)
    rows = pd.read_csv(MODEL.with_suffix(".csv"))[model.outline().inputs]
    rows = rows[~model.extrapolating(rows)].sample(120, replace=True, random_state=0)
    y = model.predict_distribution(rows).quantile(np.random.default_rng(0).random(120))
    return rows.assign(**{model.target_names_[0]: y}, logged=pd.date_range("2024", periods=120))


def run(table, folder, *options):
    table.to_csv(folder / "rows.csv", index=False)
    return CliRunner().invoke(app, ["monitor", str(MODEL), str(folder / "rows.csv"), *options])


def test_no_alarm_with_some_outcomes_or_none(table, tmp_path):
    target = table.columns[-2]
    some = table.assign(**{target: table[target].where(table["logged"].dt.month < 4)})
    result = run(some, tmp_path, "--by", "month", "--json")
    lines = json.loads(result.stdout)["table"]
    assert result.exit_code == 0
    assert [(each["rows"], each["outcomes"]) for each in lines[2:]] == [(31, 31), (29, 0)]
    result = run(table.drop(columns=target), tmp_path)
    assert (result.exit_code, "outcomes are not checked" in result.stderr) == (0, True)


def test_an_alarm_sets_the_exit_status_and_the_page_is_written(table, tmp_path):
    target = table.columns[-2]
    later = table["logged"] >= "2024-04-01"
    moved = table.assign(**{target: table[target] + 3 * table[target].std() * later})
    result = run(moved, tmp_path, "--time", "logged", "-o", str(tmp_path / "page.html"))
    assert result.exit_code == 1
    assert "Alarm: Since 2024-04-01" in result.stdout
    assert "Since 2024-04-01" in (tmp_path / "page.html").read_text()
    assert run(moved, tmp_path, "--by", "nothing").exit_code == 2
