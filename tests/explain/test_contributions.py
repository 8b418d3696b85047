from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from known_formula import KnownFormula, uniform_table
from numpy.testing import assert_allclose

from tercet.explain import contribution_bands, contributions
from tercet.likelihoods import Log, Normal, Warped

X = uniform_table(300, "abcdefghijkl")


def tangled(x):
    return np.sin(4 * x.a * x.b * x.c) + x.d**2


def test_they_are_the_average_change_over_every_order():
    table = X[[*"abcd"]]
    model, row, background = KnownFormula(table, tangled), table.iloc[0], table[50:90]
    expected = dict.fromkeys(table, 0.0) | {"base": tangled(background).mean()}
    for order in permutations(table):
        before = background
        for name in order:
            after = before.assign(**{name: row[name]})
            expected[name] += (tangled(after) - tangled(before)).mean() / 24
            before = after
    assert contributions(model, row, background).iloc[0].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("inputs", [4, 12])
@pytest.mark.parametrize("background", [1, 7, 300])
def test_they_sum_to_the_mean_from_the_backgrounds_own(inputs, background):
    table = X.iloc[:, :inputs]
    model = KnownFormula(table, tangled, lambda x: x.a, likelihood=Warped(Normal(), Log()), draws=3)
    found = contributions(model, table[-1:], table[:background])
    assert list(found.columns) == [*table.columns, "base"] and list(found.index) == [299]
    assert_allclose(found.sum(axis=1), model.predict(table[-1:]))
    assert_allclose(found["base"], model.predict(table[:background]).mean())


def test_sampled_orders_have_bands_that_hold_the_exact_values():
    exact = contributions(KnownFormula(X[[*"abcd"]], tangled, draws=1), X[:8], X).iloc[:, :4]
    found = contribution_bands(KnownFormula(X, tangled, draws=1), X[:8], X).unstack()
    assert_allclose(found["mean"][exact.columns], exact, atol=0.04)
    held = (found["lower"][exact.columns] <= exact) & (exact <= found["upper"][exact.columns])
    assert held.to_numpy().mean() >= 0.85
    assert_allclose(found["mean"][[*"efghijkl"]], 0, atol=1e-12)


def test_the_band_is_that_of_the_draws_own_contributions():
    table = X[["a", "b"]]
    model = KnownFormula(table, lambda x: x.a, doubt=lambda x: x.b)
    found = contribution_bands(model, table[:1], table).loc[0, "b"]
    reach = 1.644854 * abs(table["b"][0] - table["b"].mean())
    assert found.tolist() == pytest.approx([0, -reach, reach])


def test_text_and_dates_each_get_one_column_under_the_users_name():
    table = pd.DataFrame(
        {
            "colour": ["red", "blue", "green", "red"],
            "sold": ["2024-01-05", "2024-03-05", "2024-05-05", "2024-11-05"],
            "base": [1.5, 2.5, 1.0, 3.0],
        }
    )

    def price(x):
        return 8 * (x.colour == "red") + pd.to_datetime(x.sold).dt.month + x["base"]

    row = pd.DataFrame({"Base": [3.0], "sold": [pd.Timestamp("2024-07-01")], "colour": ["red"]})
    found = contributions(KnownFormula(table, price), row, table).iloc[0].to_dict()
    assert found == pytest.approx({"colour": 4, "sold": 2, "input_base": 1, "base": 11})
