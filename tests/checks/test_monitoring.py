"""`monitor`, on a stand-in model whose errors are known."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from dated_fits import fit_dated, shops, walk
from known_model import KINDS, KnownModel

from tercet.checks import monitor
from tercet.errors import FileFormatError, TercetError
from tercet.tabular.encoding import TableEncoder


def inputs(count, seed):
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "load": generator.uniform(10, 20, count),
            "heat": generator.normal(300, 20, count),
            "alloy": generator.choice(["a", "b", "c"], count),
        }
    )


def stream(count=300, seed=1):
    X = inputs(count, seed).assign(day=pd.date_range("2024-01-01", periods=count))
    return X, X["load"].rename("life") + np.random.default_rng(seed + 1).normal(size=count)


def fitted(X=None, targets=("life",), **parameters):
    X = inputs(400, 0) if X is None else X
    return KnownModel(**{"doubt": 0.03} | parameters).fit(X, pd.DataFrame(columns=list(targets)))


MODEL = fitted()


def kinds(found):
    return [(alarm.kind, alarm.name) for alarm in found.alarms]


def test_the_table_gives_each_periods_errors_and_there_is_no_alarm():
    X, y = stream()
    y[::7] = np.nan
    found = monitor(MODEL, X, y, by="month")
    errors = (y - X["load"]).groupby(X["day"].dt.strftime("%Y-%m"))
    table = found.table.set_index("period")
    assert list(table.index) == list(errors.groups)
    assert (table["rows"].tolist(), table["outcomes"].tolist()) == (
        errors.size().tolist(),
        errors.count().tolist(),
    )
    np.testing.assert_allclose(table["bias"], errors.mean())
    covered = errors.agg(lambda each: (each.dropna().abs() < 1.6456).mean())
    np.testing.assert_allclose(table["coverage"], covered)
    assert not found.alarms
    assert "No alarm." in str(found)


def test_a_fall_is_dated_whatever_the_order_of_the_rows():
    X, y = stream()
    y[X["day"] >= "2024-08-01"] *= 0.85
    mixed = np.random.default_rng(0).permutation(len(X))
    found = monitor(MODEL, X.iloc[mixed], y.iloc[mixed], time="day")
    [alarm] = found.alarms
    assert (alarm.kind, alarm.name, alarm.until) == ("bias", "life", None)
    assert abs(alarm.since - pd.Timestamp("2024-08-01")) <= pd.Timedelta(days=3)
    assert alarm.since <= alarm.raised < pd.Timestamp("2024-08-20")
    assert f"Since {alarm.since.date()}, 'life' is below" in alarm.sentence
    assert str(found) == str(monitor(MODEL, X, y, time="day"))


def test_a_trouble_that_has_ended_does_not_hide_a_later_one():
    X, y = stream(600)
    y[100:160] += 3
    y[500:] -= 1.2
    first, second = monitor(MODEL, X, y).alarms
    assert first.sentence.startswith(
        f"From row {first.since} to row {first.until}, 'life' is above"
    )
    assert (first.since, first.until) == pytest.approx((100, 159), abs=3)
    assert (abs(second.since - 500) < 10, second.until) == (True, None)


def test_larger_errors_are_an_alarm_and_smaller_ones_are_not():
    X, y = stream()
    later = np.arange(300) >= 200
    for factor, expected in [(2.5, [("spread", "life")]), (0.3, [])]:
        scaled = y.mask(later, X["load"] + factor * (y - X["load"]))
        assert kinds(monitor(MODEL, X, scaled)) == expected


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("heat", lambda cells: cells + 30, "is above"),
        ("heat", lambda cells: 0 * cells + 301, "is above"),
        ("alloy", lambda cells: cells.replace("a", "B"), "is '"),
    ],
)
def test_an_input_that_has_moved_shows_before_any_outcome(name, change, words):
    X, y = stream()
    X.loc[150:, name] = change(X[name][150:])
    found = monitor(MODEL, X, by="quarter")
    [alarm] = found.alarms
    assert (alarm.kind, alarm.name) == ("input", name)
    assert words in alarm.sentence
    assert abs(alarm.since - X["day"][150]) < pd.Timedelta(days=20)
    assert found.table["moved"][[0, 2]].tolist() == ["", name]
    assert "bias" not in found.table
    assert monitor(MODEL, X, np.nan * y, by="quarter").table.equals(found.table)


def test_blanks_where_there_were_none_are_flagged_and_named():
    X, _ = stream()
    X.loc[200:, "heat"] = np.nan
    flagged, moved = monitor(MODEL, X).alarms
    assert (flagged.kind, flagged.since, moved.since) == ("flagged", 200, 200)
    assert "'heat' is blank in 100% of the rows, against 0% in training" in moved.sentence


def test_an_input_that_swung_in_training_may_go_on_swinging():
    def seasonal(X):
        return X.assign(heat=X["heat"] + 60 * np.sin(np.arange(len(X)) * 2 * np.pi / 365))

    X = seasonal(stream()[0])
    assert not monitor(fitted(seasonal(inputs(730, 0))), X).alarms
    assert kinds(monitor(MODEL, X)) == [("input", "heat")]


def test_an_input_that_rises_with_each_engines_cycle_has_not_moved():
    def engines(seed):
        X = inputs(400, seed).assign(cycle=np.arange(400) % 40 + 1.0)
        return X.assign(heat=X["heat"] + 3 * X["cycle"])

    model = fitted(engines(0))
    model.encoder_ = TableEncoder.fit(engines(0), time="cycle")
    assert not monitor(model, engines(1), time="cycle").alarms


def test_rows_of_one_batch_count_as_few():
    X, y = stream()
    X["batch"] = np.arange(300) % 3
    errors = 0.5 * (y - X["load"]) + np.array([1.1, 0.2, 0.7])[X["batch"]]
    assert kinds(monitor(MODEL, X, X["load"] + errors)) == [("bias", "life")]
    found = monitor(MODEL, X, X["load"] + errors, by="batch", groups="batch")
    assert (found.alarms, found.table["period"].tolist()) == ([], ["0", "1", "2"])


def test_a_forecast_may_wander_past_its_horizon_but_not_jump():
    X, y = walk(0, 500)
    model = fit_dated(X[:150], y[:150], checked=True)
    found = monitor(model, X[150:], y[150:])
    assert not found.alarms
    assert "further ahead than the model was checked" in found.notes[0]
    [alarm] = monitor(model, X[150:], (y - 60 * (X.index >= 400))[150:]).alarms
    assert (alarm.kind, alarm.since) == ("bias", X["day"][400])
    assert kinds(monitor(model, X[150:180], y[150:180] + 100)) == [("bias", "y")]
    far = X.assign(x=X["x"] + 30 * (X.index >= 400))
    assert ("flagged", "") in kinds(monitor(model, far[150:]))


def test_shops_that_share_each_weeks_shock_raise_no_alarm():
    X, y = shops(0, 100)
    assert not monitor(fit_dated(X[:500], y[:500]), X[500:], y[500:]).alarms


def test_counts_and_censored_outcomes_raise_no_false_alarm():
    likelihood, shape = KINDS["counts"]
    model = fitted(noise=0.5, likelihood=likelihood, shape=shape)
    X = stream()[0]
    model._mean = lambda X: X["load"].to_numpy() / 10 - 1
    y = model.predict_distribution(X).sample(np.random.default_rng(0))
    assert not monitor(model, X, y).alarms
    assert kinds(monitor(model, X, y + 1))[0] == ("bias", "life")
    X, y = stream()
    found = monitor(MODEL, X, y.clip(upper=16), censored=y > 16)
    assert not found.alarms
    assert found.table["bias"].isna().all()


def test_each_target_is_watched_and_the_page_escapes_its_name():
    X, y = stream(120)
    found = monitor(fitted(targets=["life", "<b>"]), X, pd.DataFrame({"life": y, "<b>": y + 2}))
    assert kinds(found) == [("bias", "<b>")]
    assert found.table.groupby("target")["bias"].mean().round().to_dict() == {"<b>": 2, "life": 0}
    page = found.report().html
    assert ("1 alarm" in page, "&lt;b&gt;" in page, "<b>" in page) == (True, True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "fortnight"}, "fortnight"),
        ({"by": [1, 2]}, "a value for each of 300 rows"),
        ({"by": "month", "time": "load"}, "need dates"),
        ({"time": "alloy"}, "cannot be the time"),
        ({"y": [1.0]}, "300 rows but y has 1"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(TercetError, match=message):
        monitor(MODEL, stream()[0], **arguments)


def test_the_summary_is_coarse_is_saved_and_may_be_absent():
    X, encoder = inputs(400, 0), MODEL.encoder_
    cuts = [each.value for each in encoder.shares if each.condition == "above"]
    assert cuts == [round(each) for each in cuts]
    for each in encoder.shares:
        assert each.share == pytest.approx(each.holds(X[each.column].to_numpy()).mean(), abs=6e-4)
    data = json.loads(json.dumps(encoder.to_json()))
    assert TableEncoder.from_json(data) == encoder
    data["shares"][1]["value"] = "text"
    with pytest.raises(FileFormatError, match="shares"):
        TableEncoder.from_json(data)
    older = fitted()
    older.encoder_ = replace(encoder, shares=())
    assert "keeps no summary" in str(monitor(older, X))
