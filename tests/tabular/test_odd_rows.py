"""Rows that are rare, far out or unlike the few that were seen get no wild answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tercet import StagedRegressor
from tercet.tabular.encoding.scaling import Scaling


@given(st.integers(1, 40), st.integers(0, 1000))
def test_the_rare_values_of_a_mostly_zero_column_stay_in_order_and_within_six_sds(rare, seed):
    column = np.zeros((2000, 1))
    column[:rare, 0] = np.sort(np.random.default_rng(seed).lognormal(0, 2, rare))
    scaled = Scaling.fit(column, np.array([True]), np.ones(2000), compress=True)(column)[:, 0]
    assert abs(scaled).max() <= 6 + 1e-9
    assert (np.diff([scaled[-1], *scaled[:rare]]) > 0).all()


def test_on_a_log_scale_a_row_far_out_in_a_heavy_column_has_a_mean_that_doubt_does_not_swamp():
    rng = np.random.default_rng(0)
    size = rng.lognormal(0, 1.5, (300, 1))
    y = size[:, 0] / (1 + size[:, 0]) * rng.lognormal(0, 0.3, 300)
    model = StagedRegressor("quick", target_scale="log").fit(size, y)
    [far] = model.predict_table([[4 * size.max()]]).itertuples()
    truth = np.exp(0.3**2 / 2)
    assert far.extrapolating and far.lower < truth < far.upper
    assert truth / 2 < far.mean < 2 * truth


def test_ignorance_of_a_new_recipe_is_never_called_noise():
    rng = np.random.default_rng(0)
    amounts = rng.uniform(0.5, 2, (480, 7)) * (rng.random((480, 7)) < [1, 1, 1, 1, 0.5, 0.4, 0.3])
    binder = amounts[:, 0] + amounts[:, 4] / 2 + amounts[:, 5] / 3
    strength = 20 * np.sqrt(binder / amounts[:, 1]) + rng.normal(0, 1.5, 480)
    table = StagedRegressor("quick").fit(amounts[:80], strength[:80]).predict_table(amounts[80:])
    assert table["aleatoric_sd"].max() < strength.std()
    assert table["aleatoric_sd"].median() == pytest.approx(1.5, rel=0.4)


def test_a_short_step_past_a_steep_end_is_flagged():
    rng = np.random.default_rng(0)
    grain = rng.uniform(5, 60, (240, 1))
    model = StagedRegressor("quick").fit(grain, rng.normal(740 / grain[:, 0] ** 0.5, 20))
    assert model.extrapolating([[2], [5.5]]).tolist() == [True, False]
    [[at_least, at_greatest]] = model.fitted_.ensembles[0].extrapolation.steepness
    assert at_least > 2 and at_greatest == 1  # the true slopes are 3.6 and 0.1 times the usual


def test_a_row_a_whole_range_past_the_data_is_flagged_however_noisy_the_target(fits):
    rng = np.random.default_rng(0)
    model = StagedRegressor().fit(rng.uniform(0, 1, (30, 12)), rng.normal(size=30))
    rows = np.full((2, 12), 0.5)
    rows[:, 0] = 1.5, 2.1
    assert model.extrapolating(rows).tolist() == [False, True]
