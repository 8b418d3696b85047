"""Dated rows: since when the errors have changed, and a date's trend and cycles."""

import numpy as np
import pandas as pd
import pytest
from dated_fits import fit_dated, shops, walk
from known_formula import KnownFormula
from known_model import KnownModel
from matplotlib.figure import Figure

from tercet.report import make_report
from tercet.report.cycles import split_date
from tercet.report.plots import plot_effect
from tercet.tabular.encoding import TableEncoder

WEEK = np.array([1, 1, 1, 1, 3, -2, -5])


def test_the_report_says_since_when_sales_have_fallen(no_pictures):
    X = pd.DataFrame({"plan": 30 + np.arange(365) % 7, "day": pd.date_range("2023", "2023-12-31")})
    y = (X["plan"] + np.random.default_rng(0).normal(size=365)).rename("sales")
    model = KnownModel().fit(X, y)
    assert make_report(model, X, y).trust["sales"].tone == "good"
    fallen = y.mask(X["day"] >= "2023-10-01", 0.85 * y)
    answer = str(make_report(model, X[::-1], fallen[::-1]).trust["sales"])
    assert "Since 2023-10-01, 'sales' is below its predictions by" in answer
    assert "(15%)" in answer


def test_a_level_that_wanders_as_forecast_is_no_fault(no_pictures, monkeypatch):
    monkeypatch.setattr("tercet.report.fans.picture", lambda *arguments, **options: "")
    X, y = walk(0, 260)
    model = fit_dated(X[:200], y[:200])
    futures = model.predict_distribution(X[200:]).sample(np.random.default_rng(0), (5,))
    for answer in (make_report(model, X[200:], each).trust["y"] for each in futures):
        assert answer.short == "Too few rows to tell"
        assert "share its unknown level" in str(answer)
        assert "Over all levels" not in str(answer)


def test_each_series_gets_a_fan_after_its_history(no_pictures, monkeypatch):
    drawn = []

    def picture(draw, height):
        drawn.append(Figure().subplots())
        draw(ax=drawn[-1])

    monkeypatch.setattr("tercet.report.fans.picture", picture)
    X, y = shops(0, 60, count=2, shock=1.0, walk=2.0, noise=1.0)
    model = fit_dated(X[:100], y[:100], checked=True)
    page = make_report(model, X[100:], y[100:]).html
    later = model.update(X[100:], y[100:])
    ahead = later.ahead(5).query("shop == 's1'")
    past, future = drawn[1].lines
    assert (len(drawn), len(past.get_xdata())) == (2, 10)
    np.testing.assert_array_equal(drawn[1].collections[-1].get_offsets()[:, 1], y[101::2])
    np.testing.assert_array_equal(future.get_xdata(), ahead["week"])
    np.testing.assert_allclose(future.get_ydata(), later.predict_distribution(ahead).quantile(0.5))
    first = model.diagnostics_.horizons.iloc[0]
    assert f"<td>{first.rows}</td><td>{first.coverage:.0%}</td><td>{first.nll:.3f}</td>" in page


def test_a_date_is_drawn_as_its_trend_and_each_cycle():
    X = pd.DataFrame({"day": pd.date_range("2021", periods=1100)})

    def mean(rows):
        day = rows["day"].dt
        trend = (rows["day"] - X["day"][0]).dt.days / 100
        return trend + WEEK[day.day_of_week] + 6 * (day.month == 12) + 31 * (day.day == 1)

    model = KnownFormula(X, mean)
    model.encoder = TableEncoder.fit(X, mean(X) + np.random.default_rng(0).normal(size=1100))
    ax = plot_effect(model, X, "day", ax=Figure().subplots())
    year, month, week = (each.lines[-1].get_ydata() for each in ax.figure.axes[1:])
    np.testing.assert_allclose(week, WEEK, atol=1e-6)
    np.testing.assert_allclose(year, [-0.5] * 11 + [5.5], atol=1e-6)
    np.testing.assert_allclose(month, [30] + [-1] * 30, atol=1e-6)
    band, trend = (line.get_ydata() for line in ax.lines)
    [weekday] = set(pd.DatetimeIndex(ax.lines[0].get_xdata()).day_of_week)
    np.testing.assert_allclose(trend, np.arange(1100) / 100 + 0.5 + WEEK[weekday], atol=1e-6)
    assert np.ptp(band) < 17  # no first of a month


@pytest.mark.parametrize("as_text", [False, True])
def test_the_daily_cycle_is_on_the_local_clock(as_text):
    hours = pd.date_range("2024-03-28", periods=150, freq="h", tz="Europe/Berlin")
    X = pd.DataFrame({"at": hours.astype(str) if as_text else hours})
    column = TableEncoder.fit(X).columns[0]
    model = KnownFormula(X, lambda rows: np.round(column.read_local(rows["at"]) % 1 * 24) == 8)
    [day] = split_date(model, X, "at", 0, 0.9).cycles.values()
    np.testing.assert_allclose(day["change"], (np.arange(24) == 8) - 1 / 24, atol=1e-6)
