"""Dates follow the local clock, and get the days of the month and the holidays that matter."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from dated_fits import fit_dated

import tercet
from tercet.errors import FileFormatError, TercetError
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.calendar import read_holidays

DAYS = pd.date_range("2021-01-01", "2023-12-31")
SPRING = pd.date_range("2024-03-10", "2024-04-20", freq="h", tz="Europe/Berlin")


def fit(dates, y=None, holidays=None):
    return TableEncoder.fit(pd.DataFrame({"date": dates}), y, holidays=read_holidays(holidays))


def encode(encoder, dates):
    return encoder.transform(pd.DataFrame({"date": dates})).values


def chosen(encoder):
    return [(each.name, each.first, each.last) for each in encoder.columns[0].calendar]


def wandering(count, seed=0):
    generator = np.random.default_rng(seed)
    return generator.normal(size=count) + generator.normal(0, 0.3, count).cumsum()


def reopened(encoder):
    return TableEncoder.from_json(json.loads(json.dumps(encoder.to_json())))


@pytest.mark.parametrize(
    "written",
    [
        lambda dates: dates,
        lambda dates: dates.astype(str),
        lambda dates: dates.strftime("%a, %d %b %Y %H:%M:%S %z"),
    ],
)
def test_waves_follow_the_local_clock_and_the_moment_does_not(written):
    encoder = reopened(fit(written(SPRING)))
    values = encode(encoder, written(SPRING))
    np.testing.assert_allclose(np.diff(values[:, 0]), 1 / 24)
    assert np.ptp(values[SPRING.hour == 8, -4:], axis=0).max() < 1e-5
    # The same moments, in UTC or on the wall clock alone, in the winter that follows.
    later = SPRING + pd.Timedelta(days=280)
    for same in (later.tz_convert("UTC").astype(str), later.tz_localize(None)):
        np.testing.assert_allclose(encode(encoder, same), encode(encoder, later), 0, 1e-5)
    moments = encode(encoder, later)[:, 0]
    assert encoder.columns[0].write(moments).tolist() == later.tolist()


def test_a_first_clock_change_after_training_keeps_the_hour():
    encoder = fit(SPRING[:400].astype(str))
    cells = ["2024-03-12 08:00+01:00", "2024-03-13 07:00Z", "2024-04-12 08:00+02:00"]
    assert np.ptp(encode(encoder, cells)[:, -4:], axis=0).max() < 1e-5


def test_places_in_one_table_each_keep_their_own_clock():
    cells = [f"{hour}{zone}" for hour in SPRING.tz_localize(None) for zone in ("-05:00", "+09:00")]
    values = encode(fit(cells), cells)
    np.testing.assert_allclose(values[::2, 1:], values[1::2, 1:], atol=1e-5)
    np.testing.assert_allclose(values[::2, 0] - values[1::2, 0], 14 / 24)


def test_a_file_from_before_the_local_clock_stays_in_utc():
    data = fit(SPRING).to_json()
    for name in ("clock", "calendar", "in_utc"):
        del data["columns"][0][name]
    in_utc = SPRING.tz_convert(None)
    assert (encode(TableEncoder.from_json(data), SPRING) == encode(fit(in_utc), in_utc)).all()


@pytest.mark.parametrize(
    ("name", "is_the_day"),
    [
        ("day 1 of the month", lambda dates: dates.day == 1),
        ("day 15 of the month", lambda dates: dates.day == 15),
        ("the last day of the month", lambda dates: dates.is_month_end),
        ("the first weekday of the month", lambda d: d == d.map(pd.offsets.BMonthBegin().rollback)),
        ("the last weekday of the month", lambda d: d == d.map(pd.offsets.BMonthEnd().rollback)),
    ],
)
def test_a_jump_in_each_month_gets_its_indicator(name, is_the_day):
    encoder = reopened(fit(DAYS, wandering(len(DAYS)) + 4 * is_the_day(DAYS)))
    assert chosen(encoder) == [(name, 0, 0)]
    later = DAYS + pd.Timedelta(days=1500)
    assert (encode(encoder, later)[:, -1] == is_the_day(later)).all()
    assert not encoder.continuous[-1]


def test_a_rise_through_the_month_is_found():
    encoder = fit(DAYS, wandering(len(DAYS)) + DAYS.day / 10)
    assert chosen(encoder) == [("the day of the month", 0, 0)]


def test_dates_that_show_no_calendar_get_none():
    generator, features = np.random.default_rng(0), 0
    births = pd.Timestamp("1950") + pd.to_timedelta(generator.integers(20_000, size=500), "D")
    for seed in range(10):
        features += len(chosen(fit(DAYS, wandering(len(DAYS), seed).cumsum())))
        features += len(chosen(fit(DAYS, np.exp(2 * generator.normal(size=len(DAYS))))))
        features += len(chosen(fit(births, generator.normal(births.year))))
    assert features <= 1
    assert not chosen(fit(DAYS, np.ones(len(DAYS)))) + chosen(fit(DAYS, np.arange(len(DAYS))))
    months = pd.date_range("2000", periods=200, freq="MS")
    monthly = fit(months, wandering(200), "US")
    assert not chosen(monthly)
    assert any("holidays are not used" in note for note in monthly.notes)


def test_holidays_are_saved_with_the_model(monkeypatch):
    is_christmas = (DAYS.month == 12) & (DAYS.day == 25)
    saved = fit(DAYS, wandering(len(DAYS)) - 9 * is_christmas, "us").to_json()
    monkeypatch.setitem(sys.modules, "holidays", None)
    encoder = TableEncoder.from_json(saved)
    assert chosen(encoder) == [("a holiday", 0, 0), ("Christmas Day", 0, 0)]
    marks = encode(encoder, ["2040-11-22", "2040-11-23", "2040-12-25 23:30", ""])[:, -2:]
    assert marks[:3].tolist() == [[1, 0], [0, 0], [1, 1]]
    assert marks[3, 1] == pytest.approx(is_christmas.mean())


def test_a_saved_forecast_keeps_its_peak_and_its_holiday_across_a_clock_change(tmp_path):
    def load(hours):
        is_holiday = hours.strftime("%m-%d").isin(["03-13", "03-21", "04-01"])
        return 10 * np.cos((hours.hour.to_numpy() - 8) * np.pi / 12) - 20 * is_holiday

    seen, holidays = SPRING[:480], ["2024-03-13", "2024-03-21", "2024-04-01"]
    y = load(seen) + np.random.default_rng(0).normal(0, 0.3, 480)
    fit_dated(pd.DataFrame({"at": seen}), y, holidays=holidays).save(tmp_path / "model.tercet")
    model = tercet.load(tmp_path / "model.tercet")
    ahead = model.ahead(96)
    np.testing.assert_allclose(model.predict(ahead), load(pd.DatetimeIndex(ahead["at"])), atol=1)


def test_a_part_of_a_country_and_a_list_of_dates():
    assert encode(fit(DAYS, None, "DE-BY"), ["2025-01-06"])[0, -1] == 1
    assert encode(fit(DAYS, None, "DE"), ["2025-01-06"])[0, -1] == 0
    listed = fit(DAYS, None, ["2021-05-05", pd.Timestamp("2025-05-05", tz="Asia/Tokyo")])
    assert encode(listed, ["2025-05-04", "2025-05-05"])[:, -1].tolist() == [0, 1]


def test_a_week_is_marked_if_it_holds_the_holiday():
    fridays = pd.date_range("2015", "2023", freq="W-FRI")
    is_black_friday = (fridays.month == 11) & (fridays.day >= 23) & (fridays.day <= 29)
    encoder = fit(fridays, wandering(len(fridays)) + 9 * is_black_friday, "US")
    assert (encode(encoder, fridays)[:, -1] == is_black_friday).all()


@pytest.mark.parametrize(
    ("holidays", "message"),
    [
        ("Narnia", "country's code"),
        ("US-ZZ", "no part 'ZZ'"),
        (3, "list of"),
        (["x"], "not a date"),
    ],
)
def test_bad_holidays_are_refused(holidays, message):
    with pytest.raises(TercetError, match=message):
        read_holidays(holidays)


@pytest.mark.parametrize(
    "damage",
    [
        {"clock": {"zone": "Nowhere/Town", "offsets": []}},
        {"clock": {"zone": None, "offsets": [5000]}},
        {"calendar": [{"name": "a holiday", "first": 0, "last": 10**9, "days": [1]}]},
        {"calendar": [{"name": "day 1 of the month", "first": 0, "last": 0, "days": []}]},
    ],
)
def test_a_damaged_calendar_is_refused(damage):
    data = fit(DAYS).to_json()
    data["columns"][0] |= damage
    with pytest.raises(FileFormatError):
        TableEncoder.from_json(data)
