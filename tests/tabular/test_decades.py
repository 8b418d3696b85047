import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plans import plan_of

from tercet.tabular.encoding import TableEncoder
from tercet.tabular.model.regularities import ConstantSum, Regularities


def table(rows, seed=0):
    generator = np.random.default_rng(seed)
    dose, heat = 10 ** generator.uniform(-3, 3, rows), generator.uniform(20, 80, rows)
    return pd.DataFrame({"dose": dose, "heat": heat}), generator.normal(0, 1, rows)


def response(X):
    return 100 * np.exp(-(np.log10(X["dose"] / 0.03 + 1e-9) ** 2) - ((X["heat"] - 45) / 30) ** 2)


def is_logged(X, y):
    """For the plain view and the last one: whether they see the doses' logarithms."""
    views, given = plan_of(y, X).views, X[X["dose"] > 0].to_numpy()
    seen = (views[at](given)[:, 0] for at in (0, -1))
    return [np.corrcoef(each, np.log(given[:, 0]))[0, 1] > 0.9999 for each in seen]


@pytest.mark.parametrize("rows", [12, 40, 600])
def test_a_dose_over_six_decades_is_seen_through_its_logarithm(rows):
    X, noise = table(rows)
    assert is_logged(X, response(X) + noise) == [True, True]


def test_a_control_at_zero_lies_within_a_decade_of_the_least_dose():
    X, noise = table(40)
    X.loc[:3, "dose"], least = 0, X["dose"][4:].min()
    view = plan_of(response(X) + noise, X).views[0]
    zero, low, *decade = view(np.array([[0, 0], [least, 0], [1, 0], [10, 0]]))[:, 0]
    assert 0.3 < (low - zero) / np.ptp(decade) < 1


def test_later_trials_that_crowd_around_a_high_optimum_do_not_undo_the_logarithm():
    X, noise = table(40)
    X.loc[12:, "dose"] = 200 * np.exp(0.3 * noise[12:])
    assert is_logged(X, response(X.assign(dose=X["dose"] / 5000)) + noise) == [True, True]


@pytest.mark.parametrize("rows", [15, 40, 600])
def test_a_straight_effect_of_a_skewed_column_keeps_its_plain_scale(rows):
    X, noise = table(rows)
    assert is_logged(X, 0.2 * X["dose"] + 10 * np.sin(X["heat"] / 10) + noise) == [False, False]


def test_a_power_law_is_logged_only_for_the_members_of_a_logged_target():
    X, noise = table(200)
    assert is_logged(X, X["dose"] * np.exp(0.05 * noise)) == [False, True]


def test_an_even_column_that_comes_near_zero_and_a_long_idle_one_stay_as_they_are():
    X, noise = table(600)
    assert is_logged(X, X["heat"] + noise) == [False, False]
    X["dose"] = np.linspace(1e-6, 1, 600)
    assert is_logged(X, np.sqrt(X["dose"]) + noise / 100) == [False, False]


def regularities(X):
    encoder = TableEncoder.fit(X)
    return Regularities.of_encoded(encoder, encoder.transform(X).values)


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(12, 60), st.sampled_from([2, 3, 15]))
def test_two_mixtures_of_rounded_parts_are_found_among_other_columns(seed, parts, rows, decimals):
    generator = np.random.default_rng(seed)
    solids, solvents = (generator.dirichlet(np.ones(count), rows) for count in (parts, 3))
    columns = [solids.round(decimals), generator.random((rows, 2)), 100 * solvents.round(4)]
    X = pd.DataFrame(np.hstack(columns)).add_prefix("x")
    expected = {ConstantSum(tuple(X.columns[:parts]), 1), ConstantSum(tuple(X.columns[-3:]), 100)}
    assert set(regularities(X).mixtures) == expected


def test_free_columns_and_three_rows_show_no_mixture():
    generator = np.random.default_rng(0)
    for rows in range(4, 40):
        free = pd.DataFrame(generator.uniform([0, 0, 0, 0, 9], [1, 1, 1, 100, 9.01], (rows, 5)))
        assert not regularities(free).mixtures
    assert not regularities(pd.DataFrame({"a": [0.1, 0.5, 0.3], "b": [0.9, 0.5, 0.7]})).mixtures


def test_whole_numbers_are_told_by_their_values_whatever_their_type_or_gaps():
    X = pd.DataFrame({"a": [1.0, 4, 2, 2], "b": ["1", "", "2", "2"], "c": [1, 2, 2.5, 3]})
    assert regularities(X).whole == ("a", "b")
