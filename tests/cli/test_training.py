"""validate, temperature, totals and the estimator's options, on linear fits."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known_tables import batches, dated, independent
from typer.testing import CliRunner

import tercet
from tercet.checks import cross_validate, temperature_sweep
from tercet.cli import app


@pytest.fixture
def run(fits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = independent()
    tables = {
        "plain": (X, y),
        "other": independent(seed=1),
        "batches": batches(),
        "dated": dated(),
        "counts": (X, (y / 4 - 6).round().clip(0).astype(int)),
    }
    for name, (X, y) in tables.items():
        X.assign(y=y).to_csv(f"{name}.csv", index=False)

    def run(line, stdin=None, status=0):
        result = CliRunner().invoke(app, line.split(), input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run


def table_of(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ("", {}),
        ("--at-least 0", {"bounds": (0, None)}),
        ("--at-least -5 --at-most 99 --resolution 0", {"bounds": (-5, 99), "resolution": 0}),
        ("--no-bounds --target-scale log", {"bounds": None, "target_scale": "log"}),
        (
            "--effort quick --method bbb --noise fixed --temperature 0.5 --seed 3 --jobs 1",
            {"effort": "quick", "method": "bbb", "noise": "fixed", "temperature": 0.5}
            | {"random_state": 3, "n_jobs": 1},
        ),
    ],
)
def test_each_option_sets_its_twin_and_the_defaults_agree(run, options, parameters):
    run(f"fit plain.csv -t y -o m {options}")
    assert tercet.load("m").get_params() == tercet.StagedRegressor(**parameters).get_params()


def test_limits_in_the_target_reach_the_fit_as_censoring(run, fits):
    X, y = independent()
    cells = y.astype(object).mask(y < 24, "<24").mask(y > 38, ">38")
    X.assign(y=cells).to_csv("limits.csv", index=False)
    assert "as censored, such as" in run("fit limits.csv -t y -o m").stderr
    assert fits[0].rows.side.tolist() == (1 * (y > 38) - (y < 24)).tolist()
    np.testing.assert_allclose(fits[0].rows.y, y.clip(24, 38))


def test_a_decision_on_a_count_is_a_count(run):
    assert "a whole number, at least 0" in run("fit counts.csv -t y -o m").stderr
    decided = table_of(run("decide m other.csv --under-cost 1 --over-cost 9"))["decision"]
    assert decided.dtype.kind == "i" and decided.min() == 0 < decided.max()
    floored = table_of(run("decide m other.csv --under-cost 1 --over-cost 9 --at-least 0.5"))
    assert floored["decision"].tolist() == decided.clip(1).tolist()


def test_a_value_that_is_ruled_out_gets_a_note_with_its_row_in_the_file(run):
    run("fit counts.csv -t y -o m")
    result = run("evaluate m - --json", "a,b,y\n1,1,0\n1,1,-3\n")
    assert json.loads(result.stdout)["nll"] is None
    assert result.stderr.startswith("Note: The model takes the target to be at least 0, which")
    assert "rules out -3 in row 3." in result.stderr and result.stderr.count("\n") == 1


def test_a_model_with_units_predicts_known_ones_more_sharply_and_totals_them(run):
    run("fit batches.csv -t y --group Batch -o m")
    new = "a,b,batch\n1,1,b0\n1,1,x\n2,1,x\n"
    sd = table_of(run("predict m - --category batch", new))["sd"]
    assert sd[0] < 1.3 and sd[1] > 2.5
    assert "no column 'batch', so each row is" in run("predict m -", "a,b\n1,1\n").stderr

    model, rows = tercet.load("m"), pd.read_csv(io.StringIO(new))
    by_batch = table_of(run("predict m - --total-by batch --level 0.8", new))
    pd.testing.assert_frame_equal(by_batch, model.predict_total(rows, "batch", 0.8).reset_index())
    assert by_batch["sd"][1] > 1.8 * sd[1]
    whole = table_of(run("predict m - --total", new))
    pd.testing.assert_frame_equal(whole, model.predict_total(rows).reset_index(drop=True))


def test_totals_by_a_column_keep_its_cells_as_text(run):
    run("fit plain.csv -t y -o m")
    lines = run("predict m - --total-by rows", "a,b,rows\n1,1,007\n1,1,=1+1\n1,1,\n").stdout
    assert [line.split(",")[0] for line in lines.splitlines()] == ["input_rows", "007", "'=1+1", ""]


def test_predict_gives_a_conformalized_models_own_intervals(run):
    run("fit plain.csv -t y -o m")
    assert "on 200 rows" in run("conformalize m batches.csv -o wide").stderr
    expected = tercet.load("m").conformalize(*batches()).predict_interval(independent(seed=1)[0])
    np.testing.assert_allclose(
        table_of(run("predict wide other.csv"))[["lower", "upper"]], expected
    )
    assert np.diff(expected).min() > 7
    run("conformalize m batches.csv --group batch -o grouped")
    assert len(tercet.load("grouped").fitted_.conformal.scores) == batches()[0]["batch"].nunique()
    assert "has not seen" in run("conformalize m plain.csv -o c", status=2).stderr
    refused = run("conformalize m - -o c", "a,b,y\n1,1,22\n1,1,<3\n", status=2)
    assert "row 3 is censored" in refused.stderr and not Path("c").exists()


def test_evaluate_and_report_point_from_training_rows_to_validate(run, no_pictures):
    run("fit batches.csv -t y --group batch -o m")
    result = run("evaluate m batches.csv")
    assert "with training rows" in result.stdout and "tercet validate" in result.stderr
    assert "trusted? Training rows cannot tell" in run("report m batches.csv").stdout


def test_validate_prints_the_librarys_result_and_writes_its_page(run):
    printed = run("validate batches.csv -t y --group batch --folds 2 --seed 4 -o page.html").stdout
    model = tercet.StagedRegressor(random_state=4)
    result = cross_validate(model, *batches(), groups="batch", folds=2)
    assert printed.startswith(f"{result}\n\nCan these intervals be trusted?")
    assert "In 2 folds by group" in Path("page.html").read_text("utf-8")

    scores = json.loads(run("validate dated.csv -t y --time day --level 0.5 --json").stdout)
    assert scores == pytest.approx(cross_validate(model, *dated(), time="day", level=0.5).scores)


def test_temperature_prints_the_librarys_sweep(run):
    (X, y), (X_test, y_test) = independent(), independent(seed=1)
    X_test.assign(a=3 * X_test["a"], y=y_test).to_csv("far.csv", index=False)
    options = "--weight b --temperature 1 --temperature 0.1 --seed 3"
    result = run(f"temperature plain.csv -t y --test far.csv {options}")
    sweep = temperature_sweep(
        tercet.StagedRegressor(random_state=3),
        *(X[["a"]], y, 3 * X_test[["a"]], y_test),
        temperatures=[0.1, 1],
        sample_weight=X["b"],
        test_weight=X_test["b"],
    )
    assert result.stdout == f"{sweep}\n"
    assert "Outside the data" in result.stdout


def test_temperature_sets_aside_what_the_fit_would(run, fits):
    X, y = independent()
    X.assign(w=np.arange(200) % 4, y=y).to_csv("weighted.csv", index=False)
    result = run("temperature weighted.csv -t y --weight w --temperature 1")
    assert "Fitted on 120 rows, and scored on 30 chosen at random" in result.stderr
    assert "only temperature 1 was tried" in result.stdout

    result = run("temperature batches.csv -t y --group batch --temperature 1")
    assert "40 of other groups in 'batch'" in result.stderr
    assert len(fits[-1].layout.groups.labels) == 32

    assert "40 that come later in 'day'" in run("temperature dated.csv -t y").stderr
    assert np.ptp(fits[-1].rows.time) == 80


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit plain.csv -t y -o m --at-least 5 --at-most 5", "must be less than --at-most"),
        ("fit plain.csv -t y -o m --at-least 0 --no-bounds", "--at-least is a bound"),
        ("fit plain.csv -t y -o m --at-most nan", "--at-most must be a finite"),
        ("fit plain.csv -t y -o m --resolution -1", "--resolution must be a positive"),
        ("fit plain.csv -t y -o m --group y", "'y' is given more than once"),
        ("fit batches.csv -t y -o m --group bath", "did you mean 'batch'"),
        ("validate plain.csv -t y -o plain.csv", "also an input"),
        ("validate plain.csv -t y -o -", "name a file"),
        ("validate batches.csv -t y --time batch", "needs dates or numbers"),
        ("temperature plain.csv -t y --temperature 0", "--temperature must be a positive"),
        ("temperature plain.csv -t y --level 90", "--level must lie between"),
        ("temperature plain.csv -t y --method none", "stops before the posterior stage"),
        ("temperature - -t y --censored out", "every row is censored"),
        ("temperature - -t y", "needs at least 10; got 3"),
    ],
)
def test_bad_input_exits_with_one_message_before_any_fit(run, fits, line, message):
    result = run(line, "x,out,y\n1,1,2\n2,1,3\n4,1,4\n", status=2)
    assert message in result.stderr and not result.stdout and not fits
