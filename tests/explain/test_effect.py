import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from known_formula import KnownFormula, uniform_table
from numpy.testing import assert_allclose

from tercet import TercetError
from tercet.explain import effect
from tercet.likelihoods import Log, Normal, Warped

X = uniform_table(400, "abc")


@settings(max_examples=10)
@given(st.integers(3, 300), st.integers(0, 3))
def test_an_additive_effect_is_exact_on_any_table(rows, decimals):
    table = (3 * X[:rows]).round(decimals).assign(c=X["a"] + X["b"])
    model = KnownFormula(X, lambda x: np.sin(2 * x.a) + x.b * x.c)
    found = effect(model, table, "a")
    assert_allclose(found["mean"], np.sin(2 * found["a"]) + (table.b * table.c).mean(), atol=1e-4)
    assert found["rows"].sum() == rows
    assert found["change"] @ found["rows"] == pytest.approx(0, abs=1e-6)


def test_correlated_inputs_are_never_pulled_apart():
    table = X.assign(b=X["a"] + 0.02 * X["b"])
    model = KnownFormula(table, lambda x: x.a + x.b + 100 * (abs(x.a - x.b) > 0.2))
    assert_allclose(
        np.diff((found := effect(model, table, "a"))["mean"]), np.diff(found["a"]), 1e-4
    )
    surface = effect(model, table, "a", "b")
    assert_allclose(surface["mean"], surface["a"] + surface["b"], atol=1e-4)
    assert max(abs(rows["a"] - rows["b"]).max() for rows in model.asked) < 0.2


def test_two_inputs_show_their_interaction():
    found = effect(KnownFormula(X, lambda x: x.a * x.b + x.c), X, "a", second=1)
    assert_allclose(found["mean"], found["a"] * found["b"] + X["c"].mean(), atol=1e-5)


def test_the_band_is_the_draws_and_an_idle_inputs_change_holds_zero():
    model = KnownFormula(X, lambda x: x.a, doubt=lambda x: x.b)
    found = effect(model, X, "b")
    assert_allclose(found["upper"] - found["mean"], 1.6449 * found["b"], atol=1e-3)
    for idle in (found, effect(model, X, "c")):
        assert (idle["change_lower"] <= 0).all() and (idle["change_upper"] >= 0).all()


def test_the_band_holds_the_luck_of_which_rows_lie_where():
    held = []
    for seed in range(12):
        table = pd.DataFrame(np.random.default_rng(seed).uniform(-1, 1, (200, 2)), columns=[*"ab"])
        found = effect(KnownFormula(table, lambda x: x.a * x.b), table, "a")
        held += [*((found["change_lower"] < 0) & (found["change_upper"] > 0))]
    assert 0.75 < np.mean(held) < 0.99


def test_a_model_that_multiplies_gives_ratios():
    model = KnownFormula(X, lambda x: 2 * x.a + 3 * x.b, likelihood=Warped(Normal(), Log()))
    found = effect(model, X, "a")
    assert_allclose(np.diff(np.log(found["ratio"])), 2 * np.diff(found["a"]), atol=1e-5)
    assert_allclose(found["mean"], [model.predict(X.assign(a=a)).mean() for a in found["a"]], 1e-4)
    assert "ratio" not in effect(KnownFormula(X, lambda x: 5 + x.a), X, "a")


def test_every_label_has_its_line_in_a_long_table_however_rare():
    labels = np.r_[np.arange(3000) % 20, 20]
    table = pd.DataFrame({"shop": [f"shop {n}" for n in labels], "size": np.sqrt(labels + 1.0)})
    model = KnownFormula(table, lambda x: x.shop.str[5:].astype(float) + x["size"])
    found = effect(model, table, "SHOP", max_rows=200).set_index("shop")
    assert_allclose(found["mean"], found.index.str[5:].astype(float) + table["size"].mean(), 1e-4)
    assert found.loc["shop 20", "rows"] == 1
    assert sum(map(len, model.asked)) < 1000


def test_dates_in_text_keep_to_one_weekday():
    days = pd.date_range("2022-01-01", periods=700)
    table = pd.DataFrame({"day": days.strftime("%d %b %Y")})

    def sales(x):
        day = pd.to_datetime(x.day, format="%d %b %Y")
        return (day - days[0]).dt.days / 100 + 5 * (day.dt.day_of_week > 4)

    found = effect(KnownFormula(table, sales), table, "day", max_rows=50)
    assert_allclose(np.diff(found["mean"]), found["day"].diff().dt.days[1:] / 100, atol=1e-3)


def test_rows_with_a_gap_are_left_out_and_a_results_name_is_kept():
    table = pd.DataFrame({"mean": [1.0, 2.0, np.nan, 4.0]})
    found = effect(KnownFormula(table, lambda x: 2 * x["mean"]), table, "mean")
    assert_allclose(found[["input_mean", "mean"]], [[1, 2], [2, 4], [4, 8]], atol=1e-5)


def test_an_array_goes_by_place_and_several_targets_need_a_choice():
    model = KnownFormula(X.to_numpy(), {"up": lambda x: x.x1, "down": lambda x: -x.x1})
    found = effect(model, X.to_numpy(), 1, target="down")
    assert_allclose(found["mean"], -found["x1"], atol=1e-5)
    assert effect(model, X.to_numpy(), 1, target=np.int64(1)).equals(found)
    with pytest.raises(TercetError, match="several targets; choose one of 'up', 'down'"):
        effect(model, X.to_numpy(), 1)


def test_bad_columns_are_named():
    model = KnownFormula(X, lambda x: x.a)
    with pytest.raises(TercetError, match="the model has no column 'd'"):
        effect(model, X, "d")
    with pytest.raises(TercetError, match="the table has no column 'c'"):
        effect(model, X[["a", "b"]], "a")
    with pytest.raises(TercetError, match="another column"):
        effect(model, X, "a", "a")
