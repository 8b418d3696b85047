import numpy as np
import pandas as pd
import pytest
from dated_fits import fit_dated, shops, walk
from numpy.testing import assert_allclose

import tercet
from tercet.errors import TercetError
from tercet.tabular.fitting.judging import Check


@pytest.fixture(scope="module")
def walked():
    X, y = walk(0, 260)
    return fit_dated(X[:200], y[:200], checked=True), X, y


@pytest.fixture(scope="module")
def shocked():
    return fit_dated(*shops(0, 40))


def test_a_forecast_starts_from_the_latest_level_and_widens_as_a_random_walk():
    X, y = walk(0, 260)
    X, y = X[["day"]], y - 2 * X["x"].to_numpy()
    table = fit_dated(X[:200], y[:200], checked=True).predict_table(X[200:])
    assert table["mean"].iloc[0] == pytest.approx(y[199], abs=0.8)
    assert_allclose(table["sd"].iloc[[0, 8, 24]], np.sqrt([1.45, 9.45, 25.45]), rtol=0.25)
    growth = table[["epistemic_sd", "aleatoric_sd"]].iloc[[0, 28]].pow(2).diff().iloc[-1]
    assert growth["epistemic_sd"] < 0.05 * growth["aleatoric_sd"]  # more rows cannot cure the drift


def test_only_rows_past_the_horizon_that_was_checked_are_flagged(walked):
    model, X, _ = walked
    horizons = model.diagnostics_.horizons
    assert horizons["first"].tolist()[:4] == [1, 2, 4, 7] and horizons["last"].max() == 100
    assert horizons["nll"].iloc[-1] > horizons["nll"].iloc[0] + 1
    days = X["day"][199] + pd.to_timedelta([1, 100, 101], "D")
    assert model.extrapolating({"day": days, "x": [0.0] * 3}).tolist() == [False, False, True]


def test_the_total_over_a_horizon_is_as_unsure_as_the_sum_of_a_walk(walked):
    model, X, _ = walked
    coming, days = X[200:220], np.arange(1, 21)
    ratio = np.sqrt(np.minimum.outer(days, days).sum()) / np.sqrt(days).sum()
    sd = model.predict_total(coming)["sd"].item()
    assert sd / model.predict_table(coming)["sd"].sum() == pytest.approx(ratio, abs=0.07)
    samples = model.predict_distribution(coming).sample(0, (3000,))
    assert samples.sum(axis=1).std() == pytest.approx(sd, rel=0.06)
    assert_allclose(samples.std(axis=0), model.predict_table(coming)["sd"], rtol=0.08)


def test_shops_share_each_weeks_shock_and_weeks_do_not(shocked):
    coming = shocked.ahead(4)
    assert coming.shape == (40, 2) and str(coming["week"][0].date()) == "2024-10-07"
    true_sd = np.sqrt(80**2 + 10 * 3**2)
    assert_allclose(shocked.predict_total(coming, by="week")["sd"], true_sd, rtol=0.3)
    samples = shocked.predict_distribution(coming)[np.arange(0, 40, 5)].sample(0, (2000,))
    correlations = np.corrcoef(samples.T)[0]
    assert correlations[1] == pytest.approx(64 / 73, abs=0.07) and correlations[6] < 0.4


def test_a_saved_or_thinned_model_forecasts_the_same(shocked, tmp_path):
    coming = shocked.ahead(2)
    shocked.save(tmp_path / "m")
    loaded, table = tercet.load(tmp_path / "m"), shocked.predict_table(coming)
    pd.testing.assert_frame_equal(loaded.predict_table(loaded.ahead(2)), table)
    pd.testing.assert_frame_equal(loaded.predict_table(coming[7:8]), table[7:8])
    assert_allclose(loaded.predict_distribution(coming, draws=8).mean(), table["mean"], atol=1.5)


@pytest.mark.parametrize(
    ("dates", "following"),
    [
        (pd.date_range("2020-01-31", periods=25, freq="ME"), ["2022-02-28", "2022-03-31"]),
        (pd.date_range("2015-01-01", periods=21, freq="QS"), ["2020-04-01", "2020-07-01"]),
        (pd.bdate_range("2024-01-01", periods=24), ["2024-02-02", "2024-02-05"]),
        (
            pd.date_range("2024-01-01", periods=26, freq="h"),
            ["2024-01-02 02:00", "2024-01-02 03:00"],
        ),
        (pd.date_range("2024-03-10", periods=21, tz="Europe/Berlin"), ["2024-03-31", "2024-04-01"]),
    ],
)
def test_the_periods_ahead_follow_the_calendar(dates, following):
    y = np.random.default_rng(0).normal(size=len(dates))
    model = fit_dated(pd.DataFrame({"date": dates})[::-1], y)
    assert model.ahead(2)["date"].tolist() == [pd.Timestamp(d, tz=dates.tz) for d in following]


def test_numbered_periods_are_kept_and_show_their_season():
    months = np.arange(1, 85)
    truth = 5 * months + 20 * np.sin(np.pi * months / 6) ** 3
    y = truth + np.random.default_rng(0).normal(size=84)
    model = fit_dated(pd.DataFrame({"month": months[:72]}), y[:72], time="month", bounds=None)
    assert model.ahead(12)["month"].tolist() == months[72:].tolist()
    assert_allclose(model.predict(model.ahead(12)), truth[72:], atol=6)


def test_a_slipped_or_missing_date_and_a_column_of_years_leave_the_forecast_alone(walked):
    model, X, y = walked
    odd = X[:200].copy()
    odd.loc[[5, 9], "day"] = pd.NaT, pd.Timestamp("2204-01-10")
    next_day, sd = model.predict(X[200:201], return_std=True)
    assert fit_dated(odd, y[:200]).predict(X[200:201]) == pytest.approx(next_day, abs=sd.item())

    X = X.assign(day=pd.date_range("2022-01-03", periods=260, freq="7D"))
    X["year"] = X["day"].dt.year
    assert X["year"][215] > X["year"][199]
    assert not fit_dated(X[:200], y[:200]).extrapolating(X[215:216].assign(x=0.0)).any()


def test_a_birth_date_changes_no_prediction_among_the_training_dates():
    rng = np.random.default_rng(0)
    born = pd.Timestamp("1950") + pd.to_timedelta(rng.integers(0, 18_000, 200), "D")
    X = pd.DataFrame({"born": born, "x": rng.normal(size=200)})
    y = X["x"] + born.year / 20 + rng.normal(size=200)
    found, plain = fit_dated(X[:150], y[:150]), fit_dated(X[:150], y[:150], time=None)
    youngest = X[150:].assign(born=born.max() + pd.Timedelta(days=100))
    among = X[150:][X["born"][150:] < X["born"][:150].max()]
    pd.testing.assert_frame_equal(found.predict_table(among), plain.predict_table(among))
    assert_allclose(found.predict(youngest, True), plain.predict(youngest, True), atol=0.4)


def test_counts_with_an_exposure_follow_their_rate():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2024", periods=150), "hours": rng.uniform(5, 20, 150)})
    rate = np.where(np.arange(150) % 75 < 50, 0.5, 1.5)
    model = fit_dated(X, rng.poisson(rate * X["hours"]), exposure="hours")
    means = model.predict({"day": ["2024-05-30"] * 2, "hours": [10, 20]})
    assert means[0] == pytest.approx(15, rel=0.2) and means[1] == pytest.approx(2 * means[0])
    assert model.predict_total({"day": ["2024-05-30"] * 2, "hours": [10, 20]})["sd"].item() > 6


def test_what_cannot_be_the_time_or_lie_ahead_is_refused_by_name(walked):
    model, X, y = walked
    with pytest.raises(TercetError, match="ahead also need 'x'"):
        model.ahead(3)
    with pytest.raises(TercetError, match="no column of time"):
        fit_dated(X[["x"]], y).ahead(3)
    with pytest.raises(TercetError, match="'kind' is read as category"):
        fit_dated(X.assign(kind=["a", "b"] * 130), y, time="kind")
    with pytest.raises(TercetError, match="time must be 'auto', the name"):
        fit_dated(X, y, time=X["day"])


def test_the_checks_forecast_by_the_code_that_predict_runs(monkeypatch):
    scores, scored = Check.scores, []
    monkeypatch.setattr(Check, "scores", lambda each: scored.append(each) or scores(each))
    fit_dated(*walk(0, 60), checked=True)
    assert len(scored) == 12
    for check in scored:
        assert check.rows.time.min() > check.ensemble.time.last_time
        shipped = check.ensemble.distribution(check.ensemble.predict(check.rows).outputs)
        assert_allclose(check.distribution().mean(), shipped.mean())


def test_sales_at_any_moment_are_gathered_into_steps():
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(0, 300, 3000))
    level = rng.normal(0, 0.1, 301).cumsum()[days.astype(int)]
    X = pd.DataFrame({"at": pd.Timestamp("2024") + pd.to_timedelta(days.round(4), "D")})
    model = fit_dated(X[:2900], (level + rng.normal(size=3000))[:2900])
    mean, sd = model.predict(X[2900:], True)
    assert mean[0] == pytest.approx(level[2899], abs=0.4)
    assert_allclose(sd[[0, -1]], np.sqrt([1.03, 1.13]), rtol=0.1)


def test_a_model_of_an_array_gives_its_periods_ahead_by_position():
    X = np.column_stack([np.arange(4).repeat(12), np.tile(np.arange(12), 4)])
    y = np.random.default_rng(0).normal(size=48)
    model = fit_dated(X, y, time=1, fit={"groups": 0})
    coming = model.ahead(1)
    assert coming.to_numpy().tolist() == [[engine, 12] for engine in range(4)]
    assert_allclose(model.predict(coming), model.predict(coming.to_numpy()))


def test_a_short_panel_has_a_time_and_a_few_uneven_dates_do_not():
    X, y = shops(0, 9)
    assert fit_dated(X, y).outline().time == "week"
    uneven = X["week"] + pd.to_timedelta((X.index // 10) ** 3, "D")
    assert fit_dated(X.assign(week=uneven), y).outline().time is None
