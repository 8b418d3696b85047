"""Far targets, gaps and limits, as a file has them."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tercet.cli import app

rng = np.random.default_rng(0)
HEAT = rng.uniform(20, 80, 200).round(1)
TABLE = pd.DataFrame({"heat": HEAT, "yield": (100 - HEAT / 2 + rng.normal(size=200)).round()})


@pytest.fixture
def run(tmp_path, monkeypatch, fits):
    monkeypatch.chdir(tmp_path)

    def run(command, table=TABLE):
        table.to_csv("table.csv", index=False)
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stderr

    return run


@pytest.mark.parametrize(("option", "is_left_out"), [("", True), ("--outliers keep", False)])
def test_a_total_says_again_what_the_fit_set_aside(run, option, is_left_out):
    slipped = TABLE.assign(**{"yield": TABLE["yield"] * np.r_[1000, np.ones(199)]})
    assert "See row 2 (" in run(f"fit table.csv -t yield -o m.tercet {option}", slipped)
    said = run("predict m.tercet table.csv --total")
    assert ("1 of the rows, the target seems to have a slip" in said) == is_left_out


def test_a_failed_purity_leaves_the_row_to_the_yield(run, fits):
    purity = pd.Series(rng.normal(90, 1, 200), dtype=object).mask(HEAT > 65, "failed")
    run("fit table.csv -t yield -t purity -o m.tercet", TABLE.assign(purity=purity))
    assert [len(plan.kept) for plan in fits] == [200, np.sum(HEAT <= 65)]


def test_a_strict_limit_rules_out_its_own_count(run, fits):
    counts = rng.poisson(5, 200)
    run(
        "fit table.csv -t n -o m.tercet",
        TABLE.assign(n=np.where(counts < 5, "<5", counts.astype(str))),
    )
    [plan] = fits
    seen = plan.support.likelihood.recording.observe(plan.rows.y, plan.rows.side)
    assert set(seen.ends()[1][counts < 5]) == {4.5}
