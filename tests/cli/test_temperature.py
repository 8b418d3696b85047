import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tercet import StagedRegressor
from tercet.checks import temperature_sweep
from tercet.cli import app


def make_table(rows, seed, reach=1):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-reach, reach, rows).round(3)
    y = (2 * x + rng.normal(0, 0.3, rows)).round(3)
    return pd.DataFrame({"x": x, "leak": y, "w": rng.integers(3, size=rows), "out": 1, "y": y})


TRAIN, TEST = make_table(100, 0), make_table(30, 1, reach=4)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in {"train": TRAIN, "test": TEST, "few": TRAIN[:5]}.items():
        table.to_csv(f"{name}.csv", index=False)
    return lambda line: CliRunner().invoke(app, f"temperature -t y --effort quick {line}".split())


def test_it_prints_the_librarys_sweep(run):
    options = "--ignore leak --ignore out --weight w --temperature 1 --temperature 0.1 --seed 3"
    result = run(f"train.csv --test test.csv {options}")
    sweep = temperature_sweep(
        StagedRegressor(effort="quick", random_state=3),
        *(part for table in (TRAIN, TEST) for part in (table[["x"]], table["y"])),
        temperatures=[0.1, 1],
        sample_weight=TRAIN["w"],
        test_weight=TEST["w"],
    )
    assert result.stdout == f"{sweep}\n"
    assert "Outside the data" in result.stdout


def test_a_fifth_of_the_rows_that_count_is_set_aside(run):
    result, counted = run("train.csv --weight w --temperature 1"), (TRAIN["w"] > 0).sum()
    assert f"Fitting on {counted - counted // 5} rows" in result.stderr
    assert f"({counted // 5} test rows): only temperature 1 was tried" in result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train.csv --temperature 0", "--temperature must be a positive"),
        ("train.csv --level 90", "--level must lie between"),
        ("train.csv --method none", "stops before the posterior stage"),
        ("train.csv --censored out", "every row is censored"),
        ("few.csv", "needs at least 10; got 5"),
    ],
)
def test_bad_input_exits_with_one_message(run, line, message):
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
