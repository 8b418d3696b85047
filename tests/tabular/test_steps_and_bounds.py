"""A step or a bound is exact in decimal, and is claimed only as far as the rows support it."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from plans import plan_of, said
from scipy import stats

from tercet import StagedRegressor
from tercet.predictive import Gaussian, Recorded, Recording
from tercet.predictive.scores import log_scores, summarise
from tercet.tabular.detecting.support import with_natural_limits
from tercet.tabular.detecting.target_cells import read_target

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(0, 10, (200, 3)), columns=list("abc"))
CELLS = rng.binomial(40, 0.5, 200)


@given(
    st.sampled_from(["0.1", "0.3", "0.05", "2.54", "0.001", "3", "0.25"]),
    st.sampled_from(["0", "0.5", "1", "17"]),
    st.sampled_from([np.float64, np.float32]),
)
def test_intervals_end_on_the_values_as_they_are_typed(step, origin, dtype):
    typed = np.array([float(Decimal(origin) + Decimal(step) * int(k)) for k in CELLS])
    support = plan_of(typed.astype(dtype), X).support
    if dtype == np.float64 or float(origin) < 1000 * float(step):  # or float32 blurs the cells
        assert support.step == float(step)
        assert_array_equal(support.likelihood.recording.record(typed + float(step) / 5), typed)


@pytest.mark.parametrize("parts", [3, 7, 12])
def test_a_share_of_a_few_parts_keeps_its_fractions(parts):
    recording = plan_of((CELLS / parts).round(6), X).support.likelihood.recording
    assert_array_equal(recording.record(CELLS / parts + 0.01), CELLS / parts)


def test_tenths_that_went_through_float32_are_covered_and_none_is_ruled_out(fits):
    y = np.minimum(rng.normal(10, 0.3, 200), 10.4).round(1).astype(np.float32)
    found = summarise(StagedRegressor(bounds=(None, 10.4)).fit(X, y).predict_distribution(X), y)
    assert np.isfinite(found["nll"])
    assert found["coverage"] == pytest.approx(0.9, abs=0.06)


def test_one_even_count_shows_no_step_of_two():
    assert plan_of(np.r_[2, np.zeros(199)], X).support.step == 1


@pytest.mark.parametrize(
    ("cell", "values", "chance"),
    [
        ("<5", ["7", "9"], stats.norm.cdf(4.5, 5)),
        ("<=5", ["7", "9"], stats.norm.cdf(5.5, 5)),
        (">5", ["1", "2"], stats.norm.sf(5.5, 5)),
        (">=5", ["1", "2"], stats.norm.sf(4.5, 5)),
        ("<4.5", ["7", "9"], stats.norm.cdf(4.5, 5)),
        (">4.2", ["1", "2"], stats.norm.sf(4.5, 5)),
    ],
)
def test_a_limit_among_counts_stands_for_the_counts_that_it_allows(cell, values, chance):
    y, side = (each[:1] for each in read_target(pd.Series([cell, *values])))
    recording = Recording(step=1)
    latent = Gaussian(np.array([5.0]), 1.0)
    assert_allclose(np.exp(log_scores(Recorded(latent, recording), y, side)), chance)
    assert_allclose(np.exp(recording.observe(y, side).log_score(latent)), chance)


def test_counts_that_are_suppressed_below_five_keep_that_chance():
    counts = rng.poisson(2 + X["a"] / 2)
    model = StagedRegressor("quick").fit(X, np.where(counts < 5, "<5", counts.astype(str)))
    dist = model.predict_distribution(X)
    assert dist.cdf(4.0).mean() == pytest.approx(np.mean(counts < 5), abs=0.06)
    assert dist.quantile(0.001).min() >= 0


@pytest.mark.parametrize(("has_limit", "floor"), [(True, 0), (False, None)])
def test_concentrations_under_a_detection_limit_start_from_zero(has_limit, floor):
    y = 0.5 + rng.lognormal(-1, 0.7, 200)
    plan = plan_of(np.where(has_limit & (y < 0.7), "<0.7", y.astype(str)), X)
    unbounded = Gaussian(np.full(200, 0.9), 0.4)  # it expects two rows below 0
    assert with_natural_limits(plan.support, plan.kept, unbounded).low == floor


@pytest.mark.parametrize(("ones", "ceiling"), [(3, None), (20, None), (60, 1), (190, 1)])
def test_one_is_a_ceiling_only_if_counts_would_have_passed_it(ones, ceiling):
    assert plan_of(1.0 * (np.arange(200) < ones), X).support.high == ceiling


def test_rare_counts_that_stop_at_one_keep_a_small_chance_of_more(fits):
    model = StagedRegressor().fit(X, 1.0 * (np.arange(200) % 15 == 0))
    more = 1 - model.predict_distribution(X).cdf(1.0)
    assert_allclose(more, stats.poisson(1 / 15).sf(1), rtol=0.3)


def test_thirty_zeros_keep_a_small_chance_of_more_and_say_so(fits):
    total = StagedRegressor().fit(X[:30], np.zeros(30)).predict_total(X[:30]).iloc[0]
    assert total["mean"] == pytest.approx(30 * 0.5 / 31, rel=0.1)
    assert total["lower"] == 0 < total["upper"]
    assert "the same in every row" in said(fits[0])
