import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known_draws import KnownDraws, known_model
from typer.testing import CliRunner

from tercet.cli import app
from tercet.likelihoods import Bounded, Normal, Rounded
from tercet.tabular.model import file as model_file

CANDIDATES = "code;heat;salt\n007;20,5;a\n=1+1;80;b\nC;60;b\nD;40;b\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("new.csv").write_text(CANDIDATES)


def run(*arguments):
    result = CliRunner().invoke(app, list(arguments))
    return result.stderr if result.exit_code else pd.read_csv(io.StringIO(result.stdout), dtype=str)


@pytest.fixture
def suggest(monkeypatch):
    training = pd.DataFrame({"heat": [25.0, 70, 40, 55], "salt": list("abab")})
    strength = KnownDraws(lambda heat, salt: heat + salt)
    flaws = KnownDraws(lambda heat, _: heat / 20, likelihood=Rounded(Bounded(Normal(), low=0)))
    model = known_model(training, [[25, 1]], strength=strength, flaws=flaws)
    monkeypatch.setattr("tercet.tabular.regressor.load", lambda _: model)
    return lambda options: run("suggest", "model.tercet", *options.split())


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("--maximise strength", "'=1+1"),
        ("--minimize Strength", "007"),
        ("--hit strength=42", "D"),
        ("--maximise strength --require flaws<=3", "C"),
        ("--maximise strength --require flaws<3", "D"),
        ("--learn --require flaws>1 --require flaws<3", "D"),
    ],
)
def test_the_chosen_row_is_written_as_it_came(suggest, options, code):
    assert suggest(f"new.csv {options}")["code"].tolist() == [code]


def test_ranges_values_and_pending_rows(suggest):
    found = suggest("--hit strength=50 --range heat=20:80 --fix salt=b")
    assert float(found["heat"][0]) == pytest.approx(49, abs=0.1)
    Path("begun.csv").write_text("heat,salt\n70,b\n")
    found = suggest("--learn --values heat=30,70 --values salt=a,b -n 3 --pending begun.csv")
    assert sorted(found["heat"] + found["salt"]) == ["30a", "30b", "70a"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("new.csv", "give one goal"),
        ("new.csv --learn --maximise strength", "give one goal"),
        ("--learn", "either a table of candidates"),
        ("new.csv --learn --fix heat=3", "either a table of candidates"),
        ("new.csv --hit strength", "--hit must be like"),
        ("new.csv --maximise strength -t flaws", "--target goes with --learn"),
        ("new.csv --learn --require flaws", "in quotes"),
        ("new.csv --learn --require flaws<0", "impossible"),
        ("new.csv --learn -n 5", "too few candidates"),
        ("new.csv --learn -o new.csv", "also an input"),
        ("--learn --range heat=20,80", "use --values"),
        ("--learn --range heat=0,5:2", "plain numbers"),
        ("--learn --range heat=0:2 --fix heat=1", "more than once"),
        ("--learn --range heat=0:2", "no column 'salt'"),
    ],
)
def test_bad_options_are_named(suggest, options, message):
    assert message in suggest(options)


def test_a_saved_fit_of_a_few_smooth_runs_finds_their_peak():
    x = np.random.default_rng(0).uniform(0, 1, (20, 3))
    runs = pd.DataFrame(x, columns=list("abc")).assign(y=-((x - 0.6) ** 2).sum(axis=1))
    runs.to_csv("runs.csv", index=False)
    fit = ["fit", "runs.csv", "-t", "y", "--effort", "quick", "-o", "model.tercet"]
    assert "Gaussian process" in CliRunner().invoke(app, fit).stderr
    past = model_file.read_model(Path("model.tercet")).fitted.past_results
    assert [past.min(), past.max()] == pytest.approx([runs["y"].min(), runs["y"].max()], abs=0.01)
    ranges = [f"--range={name}=0:1" for name in "abc"]
    found = run("suggest", "model.tercet", "--maximise", "y", *ranges).iloc[0]
    assert found[list("abc")].astype(float).tolist() == pytest.approx([0.6] * 3, abs=0.05)
    assert float(found["improvement_probability"]) > 0.8


def test_two_goals_with_a_sheet_and_a_constraint_write_the_front(suggest):
    Path("sheet.csv").write_text("heat;salt;strength;flaws\n25;a;25;1\n40;b;;\n70;b;FAILED;\n")
    options = "--maximise strength --minimise flaws --values heat=25,40,50,60,70 --fix salt=b"
    found = suggest(
        f"{options} --trials sheet.csv --constraint heat>=40 -n 2 --front f.svg --front f.csv"
    )
    assert sorted(found["heat"]) == ["50", "60"] and "failure_probability" in found
    assert list(found)[:2] == ["heat", "salt"]
    assert "strength (higher is better)" in Path("f.svg").read_text()
    assert 40 in pd.read_csv("f.csv")["heat"].tolist()
    assert "two goals or more" in suggest("new.csv --learn --front f.png")
    assert "png, svg or pdf" in suggest(f"{options} --front f.html")
    assert "named twice" in suggest(f"{options} --trials sheet.csv --front sheet.csv")


def test_one_command_runs_a_campaign_from_an_empty_sheet(fits):
    Path("sheet.csv").write_text("oil,water,coats,gloss\n")
    ranges = ["--range=oil=0:1", "--range=water=0:1", "--range=coats=1:4"]
    command = ["suggest", *ranges, "--maximise", "gloss", "--trials", "sheet.csv"]
    sheet = run(*command, "-n", "8", "--constraint", "oil + water = 1").astype(float)
    assert sheet["gloss"].isna().all() and not fits
    sheet.assign(gloss=(3 * sheet["oil"] + sheet["coats"]).round(1)).to_csv(
        "sheet.csv", index=False
    )
    found = run(*command).iloc[0]
    assert len(fits) == 1 and float(found["oil"]) + float(found["water"]) == pytest.approx(1)
    assert found["coats"] == "4" and float(found["oil"]) > 0.9


def test_with_no_model_a_first_design_is_chosen_from_a_table():
    assert sorted(run("suggest", "new.csv", "-n", "4")["code"]) == ["'=1+1", "007", "C", "D"]
