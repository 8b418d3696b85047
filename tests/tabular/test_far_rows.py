"""A far target stays, unless it bears the marks of a recording error."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from plans import plan_of, said

import tercet
from tercet import StagedRegressor
from tercet.decisions import suggest

rng = np.random.default_rng(0)
X = rng.uniform(0, 1, (1000, 2))
TIGHT = 30 + 5 * X[:, 0] + rng.normal(0, 1, 1000)
CLAIMS = np.exp(7 + X[:, 0] + rng.normal(0, 0.7, 1000))
LOSSES = [251_300.0, 312_700.0, 418_900.0]


def with_far(y, values):
    return np.r_[values, y[len(values) :]]


@pytest.mark.parametrize("zero_share", [0, 0.6])
def test_total_losses_reach_totals_and_far_quantiles_and_spare_the_other_rows(fits, zero_share):
    ordinary = CLAIMS * (X[:, 1] > zero_share)
    y = with_far(ordinary, LOSSES)
    settings = {"bounds": None} if zero_share else {}  # the stand-in's line has no atom
    model, clean = (StagedRegressor(**settings).fit(X[at:], y[at:]) for at in (0, 3))
    total, error = model.predict_total(X).iloc[0], np.sqrt(np.sum(np.square(LOSSES)))
    assert total["mean"] == pytest.approx(y.sum(), rel=0.05)
    assert total["sd"] == pytest.approx(np.sqrt(2) * error, rel=0.2)  # the events, and their rate
    dist, usual = (each.predict_distribution(X[:50]) for each in (model, clean))
    assert_allclose(dist.quantile(0.5), usual.quantile(0.5), atol=30)
    assert_allclose(np.diff(dist.interval(0.9)), np.diff(usual.interval(0.9)), rtol=0.03)
    assert_allclose(1 - dist.cdf(100_000.0), 3 / 1000, rtol=0.1)


def test_a_real_fit_keeps_rare_events_beside_an_atom_and_saves_none_of_them(tmp_path):
    y = with_far(CLAIMS * (X[:, 1] > 0.4), LOSSES[:1])[:200]
    model = StagedRegressor("quick").fit(X[:200], y)
    assert "often exactly 0" in str(model.diagnostics_)
    assert any(
        "rare events" in each and "row 0 (251300)" in each for each in model.diagnostics_.problems
    )
    assert model.predict_total(X[:200])["mean"].item() == pytest.approx(y.sum(), rel=0.15)
    model.save(tmp_path / "model")
    loaded = tercet.load(tmp_path / "model")
    assert_array_equal(loaded.predict_table(X[:5]), model.predict_table(X[:5]))
    assert "251300" not in str(loaded.diagnostics_)
    [ensemble] = loaded.fitted_.ensembles
    likelihood = ensemble.assumption.likelihood
    kept = likelihood.recording.record(likelihood.standardisation.inverse(ensemble.rare.means))
    assert 1e-4 < abs(kept.item() / LOSSES[0] - 1) < 0.05


@given(st.integers(0, 999), st.sampled_from([10, 100, 1000, 10**6]), st.sampled_from([1, -1]))
def test_a_slipped_decimal_point_among_tight_noise_is_set_aside_and_named(row, factor, sign):
    y = sign * TIGHT
    y[row] *= factor
    plan = plan_of(y, X)
    is_usual = abs(TIGHT[row] - 30 - 5 * X[row, 0]) < 3
    assert not is_usual or (row not in plan.kept.label and f"row {row} (" in said(plan))


def test_a_total_says_what_was_set_aside(fits):
    model = StagedRegressor().fit(X, with_far(TIGHT, [1000 * TIGHT[0]]))
    with pytest.warns(UserWarning, match=r"in 1 of the rows.* slipped decimal point.* row 0 \("):
        assert model.predict_total(X)["mean"].item() == pytest.approx(TIGHT.sum(), rel=0.01)


@given(st.integers(0, 1000), st.sampled_from(["standard_normal", "lognormal", "standard_cauchy"]))
def test_an_honest_tail_loses_no_row_even_with_a_huge_value(seed, family):
    y = getattr(np.random.default_rng(seed), family)(size=400)
    assert len(plan_of(y, X[:400]).kept) == 400
    y[7] = 1000 * y.max()
    assert len(plan_of(y, X[:400]).kept) == 400


def test_a_far_row_that_looks_like_a_slip_beside_one_that_does_not_is_real():
    assert len(plan_of(with_far(TIGHT, [10 * TIGHT[0], 17 * TIGHT[1]]), X).rare) == 2


@pytest.mark.parametrize("outliers", ["auto", "drop"])
@pytest.mark.parametrize(
    "why",
    [
        {"censored": np.arange(200) == 0},
        {"weight": with_far(np.ones(200), [66])},
        {"X": pd.DataFrame({"a": X[:200, 0], "sale": with_far(["no"] * 200, ["yes"])})},
        {"X": np.c_[X[:200, 0], with_far(X[:200, 1], [1.5])]},
    ],
)
def test_a_censored_or_heavy_row_or_one_that_an_input_singles_out_is_learnt_from(why, outliers):
    y = with_far(TIGHT[:200], [10 * TIGHT[0]])
    assert len(plan_of(y, X[:200]).rows) == 199
    assert len(plan_of(y, **{"X": X[:200]} | why, outliers=outliers).rows) == 200


def test_a_group_that_is_far_as_a_whole_is_learnt_from():
    plan = plan_of(with_far(TIGHT, 10 * TIGHT[:4]), X, groups=np.arange(1000) // 4)
    assert len(plan.rows) == 1000


def test_the_one_hit_of_a_short_campaign_may_be_a_peak_and_the_next_batch_goes_there(fits):
    y = with_far(2 + np.random.default_rng(1).normal(0, 0.5, 30), [69.3])
    trials = pd.DataFrame(np.r_[[[0.6, 0.7]], X[1:30]], columns=["heat", "ph"])
    model = StagedRegressor().fit(trials, y)
    ends = model.predict_interval(trials, 0.8)
    assert ends[0, 1] > 60
    assert np.median(ends[1:, 1]) < 3.5
    batch = suggest(model, {"heat": (0.0, 1.0), "ph": (0.0, 1.0)}, 2)
    assert_allclose(batch[["heat", "ph"]], [[0.6, 0.7]] * 2, atol=0.1)
    [peak] = model.fitted_.ensembles[0].rare.peaks
    assert not np.isclose(peak.centre, fits[0].views[0](trials.to_numpy())[0])[:2].any()


def test_outliers_keeps_or_drops_them_all():
    slipped, marked = with_far(TIGHT, [1000 * TIGHT[0]]), with_far(TIGHT, [-999])
    assert [len(plan_of(y, X, outliers="keep").kept) for y in (slipped, marked)] == [1000, 1000]
    plan = plan_of(with_far(CLAIMS, LOSSES), X, outliers="drop")
    assert len(plan.kept) == 997
    assert "Left out of the fit: in 3 of the rows, the target is far" in said(plan)
    with pytest.raises(tercet.TercetError, match="outliers must be one of"):
        plan_of(TIGHT, X, outliers="none")


def test_no_bound_rules_out_a_rare_event():
    scores = with_far(np.minimum(TIGHT + 68, 100), [4321.0])
    plan = plan_of(scores, X)
    assert len(plan.rare) == 1
    assert plan.support.high is None
