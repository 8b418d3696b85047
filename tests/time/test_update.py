import numpy as np
import pandas as pd
import pytest
from dated_fits import fit_dated, shops, walk
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

from tercet.cli.application import app
from tercet.errors import TercetError


@pytest.fixture(scope="module")
def chain():
    X, y = shops(1, 50, count=5, shock=2.0, walk=2.0, noise=1.0)
    return fit_dated(X[:200], y[:200]), X, y


def test_updates_give_the_same_at_once_in_turn_and_twice_over(chain):
    model, X, y = chain
    at_once, in_turn = model.update(X[200:225], y[200:225]), model
    for stop in (205, 215, 215, 225):
        in_turn = in_turn.update(X[:stop][::-1], y[:stop][::-1])
    assert (in_turn.update_.rows, in_turn.update_.skipped) == (10, 215)
    assert_frame_equal(in_turn.predict_table(X[225:]), at_once.predict_table(X[225:]))
    assert at_once.ahead(1)["week"][0] == X["week"][225] and not at_once.update_.is_refit_due
    assert model.ahead(1)["week"][0] == X["week"][200]


def test_an_updated_model_forecasts_as_well_as_a_refit(chain):
    model, X, y = chain
    updated, refit = model.update(X[:245], y[:245]), fit_dated(X[:245], y[:245])
    (mean, sd), (refit_mean, refit_sd) = (each.predict(X[245:], True) for each in (updated, refit))
    assert_allclose(mean, refit_mean, atol=0.4 * sd.mean())
    assert_allclose(sd, refit_sd, rtol=0.25)
    assert (model.predict(X[245:], True)[1] > 1.5 * sd).all()


def test_a_series_that_reports_late_or_is_new_is_taken_in(chain):
    model, X, y = chain
    early, late = X[200:210].query("shop != 's0'").index, [200, 205]
    updated = model.update(X.loc[early], y[early]).update(X.loc[late], y[late])
    together = model.update(X[200:210], y[200:210])
    assert updated.update_.rows == 2
    assert_allclose(updated.predict(X[210:215]), together.predict(X[210:215]), atol=1)

    opened = X[200:220].query("shop == 's0'").assign(shop="New Town")
    updated = together.update(opened, y[opened.index] + 30)
    assert "had not seen the series 'New Town'" in str(updated.update_)
    assert not together.update_.new_series
    coming = updated.ahead(1).query("shop == 'New Town'")
    mean, sd = updated.predict(coming, True)
    assert mean == pytest.approx(y[215] + 30, abs=4) and sd < 6


def test_a_jump_is_followed_and_one_wild_value_is_not():
    X, y = walk(0, 130, step=0.0)
    model, coming = fit_dated(X[:120], y[:120]), X[125:126].assign(x=0.0)
    assert model.update(X[120:125], y[120:125] + 10).predict(coming) == pytest.approx(10, abs=1)
    wild = model.update(X[120:125], y[120:125] + np.array([0, 0, 0, 0, 100]))
    assert wild.predict(coming) == pytest.approx(0, abs=0.7) and not wild.update_.is_refit_due


def test_censored_rows_raise_the_level_past_their_limit():
    X, y = walk(0, 112)
    model, coming = fit_dated(X[:100], y[:100]), X[110:111].assign(x=0.0)
    rows, limit = X[100:110].assign(x=0.0), model.predict(coming).item() + np.arange(10)
    exact, censored = (model.update(rows, limit, censored=[flag] * 10) for flag in (False, True))
    assert censored.predict(coming) > exact.predict(coming) + 0.5


def test_a_refit_is_due_after_long_or_when_errors_grow():
    X, y = walk(0, 160)
    model = fit_dated(X[:100], y[:100])
    assert "more time has passed" in str(model.update(X, y).update_)
    rough = y[100:120] + np.random.default_rng(0).normal(0, 8, 20)
    assert model.update(X[100:120], rough).update_.reasons == [
        "recent errors are much larger than they were at the fit"
    ]


@pytest.mark.parametrize("time", [None, "cycle"])
def test_a_new_engine_learns_its_own_effect_from_its_first_readings(time):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"engine": np.arange(15).repeat(20), "cycle": np.tile(np.arange(20.0), 15)})
    y = X["cycle"] + rng.normal(0, 5, 15).repeat(20) + rng.normal(0, 0.5, 300) - 10
    model = fit_dated(X, y, fit={"groups": "engine"}, time=time)
    new = pd.DataFrame({"engine": 99, "cycle": np.arange(5.0)})
    updated = model.update(new[:4], new["cycle"][:4] - 3)
    (mean,), (sd,) = updated.predict(new[4:], True)
    assert (
        mean == pytest.approx(1, abs=0.3) and 0.45 < sd < 0.9 < 4 < model.predict(new, True)[1][4]
    )
    assert updated.predict_total(new[4:])["sd"].item() == pytest.approx(sd, rel=0.15)
    assert updated.predict_distribution(new[4:], draws=8).mean() == pytest.approx(mean, abs=0.3)
    again = updated.update(new[:4], new["cycle"][:4] - 3)
    assert again.update_.rows == 0 and again.predict(new[4:]) == mean
    with pytest.raises(TercetError, match="each row's group, in column 'engine'"):
        model.update(new[["cycle"]], np.zeros(5))


def test_a_missing_or_slipped_date_and_a_model_with_no_time_are_refused(chain):
    model, X, y = chain
    with pytest.raises(TercetError, match="time, in column 'week', and row 201"):
        model.update(X[200:202].assign(week=["2024-10-07", ""]), y[200:202])
    with pytest.raises(TercetError, match="row 201 comes 939 periods after"):
        model.update(X[200:202].assign(week=["2024-10-07", "2042-10-06"]), y[200:202])
    with pytest.raises(TercetError, match="series, in 'shop', and row 201"):
        model.update(X[200:202].assign(shop=["s0", None]), y[200:202])
    with pytest.raises(TercetError, match="neither a column of time nor groups"):
        fit_dated(X[["shop"]], y).update(X[["shop"]], y)


def test_the_command_line_updates_and_writes_the_periods_ahead(chain, tmp_path):
    (model, X, y), old, new = chain, str(tmp_path / "old"), str(tmp_path / "new")
    model.save(old)
    X.assign(y=y)[:210].to_csv(tmp_path / "sales.csv", index=False)

    def run(*arguments):
        return CliRunner().invoke(app, list(arguments))

    assert "took in 10 rows" in run("update", old, str(tmp_path / "sales.csv"), "-o", new).output
    lines = run("predict", new, "--ahead", "2").stdout.splitlines()
    mean = model.update(X[:210], y[:210]).predict(X[210:211]).item()
    assert len(lines) == 11 and lines[1].startswith("2024-10-21,s0,")
    assert float(lines[1].split(",")[2]) == pytest.approx(mean, rel=1e-4)
    assert len(run("predict", new, "--ahead", "2", "--total-by", "week").stdout.splitlines()) == 3
    assert "either a table" in run("predict", new).output
