"""What a dated fit is judged on, and the rules that each forecast would be worse without."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from dated_fits import fit_dated, shops

from tercet import StagedRegressor
from tercet.rows import Rows
from tercet.tabular.fitting.time import some_rows
from tercet.tabular.model.diagnostics import Basis
from tercet.terms.time.filtering import Errors
from tercet.terms.time.learning import HYPOTHESES, _pruned


def days(count):
    return pd.DataFrame({"day": pd.date_range("2024-01-01", periods=count)})


def test_groups_with_dates_are_judged_on_later_dates_and_on_new_groups():
    X, y = shops(0, 28, shock=0.0, walk=3.0)
    X["area"] = np.tile(np.arange(10.0) ** 1.5, 28)
    is_past = X.index < 240
    model = StagedRegressor("quick").fit(X[is_past], y[is_past], groups="shop")
    assert model.diagnostics_.basis == Basis.LATEST_ROWS
    assert "rows of held-out groups" in str(model.diagnostics_)
    lower, upper = model.predict_interval(X[~is_past]).T
    held = np.mean((lower <= y[~is_past]) & (y[~is_past] <= upper))
    assert held == pytest.approx(model.diagnostics_.coverage, abs=0.15) and held > 0.8


def test_a_crash_is_not_carried_on_at_its_own_speed():
    rng = np.random.default_rng(0)
    slope = np.convolve(rng.normal(0, 0.3, 160), 0.9 ** np.arange(40))[:160]
    slope[-8:] = -4
    y = slope.cumsum() + rng.normal(0, 0.2, 160)
    model = fit_dated(days(160), y, target_scale="linear")
    mean, sd = (each[-1] for each in model.predict(model.ahead(10), return_std=True))
    assert 0 < y[-1] - mean < 12
    assert mean - 3 * sd < y[-1] - 40  # though it may be


def test_plain_noise_gets_no_drift_that_would_widen_far_forecasts():
    growths = []
    for seed in range(4):
        model = fit_dated(days(100), np.random.default_rng(seed).normal(size=100))
        sd = model.predict_table(model.ahead(50))["sd"].to_numpy()
        growths.append(sd[-1] / sd[0])
    assert np.mean(growths) < 1.25


def test_a_short_history_leaves_room_for_a_level_that_moves_slowly():
    X, y = shops(1, 40, count=1, shock=0.0)
    term = fit_dated(X[["week"]], y).fitted_.ensembles[0].time
    assert term.shared.dynamics.paces.level.max() > 0.05


def test_a_season_seen_only_a_cycle_and_a_half_leaves_far_forecasts_honest():
    """The networks take the level's walk for part of the season."""
    held, ahead = [], np.arange(1, 27)
    weeks = pd.DataFrame({"week": pd.date_range("2020-01-01", periods=80, freq="7D")})
    season = 8 * np.sin(2 * np.pi * np.arange(106) * 7 / 365.25)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        level = rng.normal(0, 0.3, 80).cumsum()
        model = fit_dated(weeks, season[:80] + level + rng.normal(size=80))
        truth = scipy.stats.norm(season[80:] + level[-1], np.sqrt(1 + 0.3**2 * ahead))
        held.append(np.diff(truth.cdf(model.predict_interval(model.ahead(26)).T), axis=0))
    assert 0.85 < np.mean(held) < 0.95


def test_plain_noise_by_the_month_gets_no_doubt_about_a_season():
    months = pd.DataFrame({"month": pd.date_range("2020-01-01", periods=30, freq="MS")})
    model = fit_dated(months, np.random.default_rng(0).normal(size=30))
    assert model.fitted_.ensembles[0].time.shared.dynamics.paces.first_season.max() < 0.2


def test_the_filter_reads_every_row_of_the_latest_dates_and_a_few_of_each_older_one():
    steps = np.arange(-199.0, 1).repeat(30)
    rows = Rows(inputs=steps, time=steps, series=np.zeros(len(steps), int))
    kept = some_rows(rows, steps, 2000, 50_000, np.random.default_rng(0))
    assert np.unique(kept.time, return_counts=True)[1].tolist() == [10] * 139 + [30] * 61


def test_of_two_parts_that_stand_in_for_each_other_one_is_kept():
    def errors_at(hypotheses, places):
        """The rows need the first part or the second, and any other part costs a little."""
        has = places > -1
        evidence = 10 * has[:, :2].any(axis=1) - has @ [0.1, 0.2, 0.3]
        return Errors(evidence[None], None, None, None)

    kept = _pruned(errors_at, np.zeros((HYPOTHESES, 3)), np.ones(3, bool), np.ones(1)) > -1
    assert kept.tolist() == [[True, False, False]] * HYPOTHESES


def test_forecasts_widen_where_the_checks_were_too_sure():
    """The series speeds up, which no part of the term for time does."""
    y = (np.arange(160) / 20) ** 2 + np.random.default_rng(0).normal(0, 0.3, 160)
    plain, checked = (
        fit_dated(days(160), y, each, target_scale="linear") for each in (False, True)
    )
    sds = [each.predict_table(each.ahead(20))["sd"] for each in (plain, checked)]
    assert (sds[1] > 1.3 * sds[0]).all()
