"""What stands beside a target's numbers, its unit and its error, counts wherever it is read."""

import numpy as np
import pandas as pd
import pytest
from linear_fits import linear_fits
from typer.testing import CliRunner

import tercet
from tercet import checks
from tercet.cli.application import app

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.normal(size=60)})
Y = pd.Series(20 + X["x"] + RNG.normal(size=60), name="mass").round(2)
REFUSAL = "is in 'g' here, but was in 'kg'"


@pytest.fixture
def plans():
    with linear_fits() as found:
        yield found


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.mark.parametrize(
    "use",
    [
        checks.evaluate,
        checks.monitor,
        tercet.nll_scorer,
        tercet.StagedRegressor.update,
        tercet.StagedRegressor.conformalize,
    ],
)
def test_later_targets_in_another_unit_are_refused(plans, use):
    model = tercet.StagedRegressor().fit(X, Y.astype(str) + " kg")
    with pytest.raises(tercet.TercetError, match=REFUSAL):
        use(model, X, (1000 * Y).astype(str) + " g")


def test_bare_targets_are_in_the_unit_of_training(plans):
    model = tercet.StagedRegressor().fit(X, Y.astype(str) + " kg")
    assert tercet.nll_scorer(model, X, Y) == tercet.nll_scorer(model, X, Y.astype(str) + "kg")


@pytest.mark.parametrize("command", ["evaluate", "monitor", "update", "conformalize"])
def test_the_commands_refuse_another_unit_too(plans, tmp_path, command):
    train, new, model = (tmp_path / name for name in ("train.csv", "new.csv", "model.tercet"))
    X.assign(mass=Y.astype(str) + " kg").to_csv(train, index=False)
    X.assign(mass=Y.astype(str) + " g").to_csv(new, index=False)
    assert run("fit", train, "--target", "mass", "-o", model).exit_code == 0
    output = ["-o", tmp_path / "later.tercet"] * (command in ("update", "conformalize"))
    assert REFUSAL in " ".join(run(command, model, new, *output).stderr.split())


def test_a_written_error_fills_a_gap_in_the_column_of_errors(plans, tmp_path):
    table = X.assign(mass=Y.astype(str), sd=0.1)
    table.loc[0, ["mass", "sd"]] = "20 ± 3", None
    table.to_csv(path := tmp_path / "train.csv", index=False)
    run("fit", path, "--target", "mass", "--error", "sd", "-o", tmp_path / "model.tercet")
    assert plans[0].rows.y_sd[:2].tolist() == [3, 0.1]


def test_a_scorer_judges_a_reading_with_its_written_error(plans):
    written = Y.astype(str) + " ± 2"
    model = tercet.StagedRegressor().fit(X, written)
    expected = model.predict_distribution(X, y_sd=2).log_prob(Y).mean()
    assert tercet.nll_scorer(model, X, written) == pytest.approx(expected)
