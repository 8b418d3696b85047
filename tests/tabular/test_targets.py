"""Targets that are not Gaussian, found without being told. One table shape serves them all."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tercet
from tercet import RuledOutWarning, StagedRegressor

rng = np.random.default_rng(0)
X, NEW = (pd.DataFrame(rng.uniform(0, 10, (rows, 3)), columns=list("abc")) for rows in (200, 500))
NOISE, NEW_NOISE = rng.normal(size=200), rng.normal(size=500)


def mean_of(X):
    return (20 + 2 * X.a + 3 * np.sin(X.b / 2)).to_numpy()


def fit(y, **arguments):
    return StagedRegressor(effort="quick").fit(X, y, **arguments)


def assert_total_is_right(model, y, true_mean):
    """On fresh rows, to within what the training targets `y` can show."""
    assert abs(model.predict(NEW).mean() - np.mean(true_mean)) < 2 * stats.sem(y)


@pytest.fixture(scope="module")
def clean():
    return fit(mean_of(X) + NOISE)


@pytest.fixture(scope="module")
def counts():
    truth = stats.nbinom(2, 2 / (2 + np.exp(X.a / 5 - 0.5)))
    y = truth.rvs(random_state=1)
    return fit(y), y, truth


def test_a_gaussian_target_is_left_as_it_is(clean):
    assert "a number. Its noise follows a normal distribution." in str(clean.diagnostics_)
    assert clean.predict_table(NEW)["aleatoric_sd"].mean() == pytest.approx(NOISE.std(), rel=0.1)


def test_zeros_get_their_own_chance_and_the_mean_stays_right(tmp_path):
    y = (mean_of(X) + NOISE) * (np.random.default_rng(1).random(200) > 0.6)
    model = fit(y)
    dist = model.predict_distribution(NEW)
    assert "often exactly 0" in str(model.diagnostics_)
    assert dist.mean().mean() == pytest.approx(y.mean(), rel=0.15)
    assert dist.cdf(0.0).mean() == pytest.approx(np.mean(y == 0), abs=0.05)
    assert dist.interval(0.99).min() == 0
    model.save(tmp_path / "model")
    assert_array_equal(tercet.load(tmp_path / "model").predict_table(NEW), model.predict_table(NEW))


def test_a_long_tail_keeps_its_total_and_no_mean_explodes():
    y = np.random.default_rng(1).lognormal(5, 1.5, 200)
    model = fit(y)
    dist, truth = model.predict_distribution(NEW), stats.lognorm(1.5, scale=np.exp(5))
    assert_total_is_right(model, y, truth.mean())
    assert dist.mean().max() < 10 * truth.mean()
    assert np.median(dist.quantile(0.5)) == pytest.approx(np.median(y), rel=0.25)
    assert dist.quantile(0.001).min() >= 0
    assert model.predict(NEW[:1].assign(a=60)).item() < 30 * y.max()


def test_a_heavy_tail_that_happened_to_stay_positive_gets_no_floor():
    noise = stats.t(2).ppf((stats.rankdata(NOISE) - 0.5) / 200)
    y = mean_of(X) + noise
    model = fit(y - y.min() + 1)
    assert "a number. Its noise may be skewed" in str(model.diagnostics_)


def test_one_slipped_decimal_point_is_named_and_moves_nothing(clean):
    y = mean_of(X) + NOISE
    y[17] *= 1000
    model = fit(y)
    [problem] = model.diagnostics_.problems
    assert "row 17 (" in problem
    for measure in (
        lambda model: abs(model.predict(NEW) - mean_of(NEW) - NEW_NOISE),
        lambda model: np.diff(model.predict_interval(NEW)),
    ):
        assert np.median(measure(model)) == pytest.approx(np.median(measure(clean)), rel=0.15)


def test_counts_get_whole_intervals_from_zero_and_nearly_their_true_masses(counts):
    model, y, truth = counts
    ends = model.predict_interval(NEW)
    assert_array_equal(ends, ends.round())
    assert ends.min() == 0
    assert_total_is_right(model, y, np.exp(NEW.a / 5 - 0.5))
    values, dist = np.arange(60.0)[:, None], model.predict_distribution(X)
    found = dist.log_prob(np.broadcast_to(values, (60, 200)))
    divergence = (truth.pmf(values) * (truth.logpmf(values) - found)).sum(axis=0)
    assert 0 < divergence.mean() < 0.05


def test_a_value_that_the_assumption_rules_out_is_named(counts):
    with pytest.warns(RuledOutWarning, match="at least 0, which rules out -3"):
        counts[0].predict_distribution(NEW[:2]).log_prob([1.0, -3.0])


def test_conformal_intervals_of_counts_end_on_counts(counts):
    y = stats.nbinom(2, 2 / (2 + np.exp(NEW.a / 5 - 0.5))).rvs(random_state=2)
    ends = counts[0].conformalize(NEW, y).predict_interval(NEW)
    assert_array_equal(ends, ends.round())
    assert np.mean((ends[:, 0] <= y) & (y <= ends[:, 1])) >= 0.9


def test_a_limit_at_which_rows_are_censored_is_no_bound():
    y = 3 * (mean_of(X) + NOISE)
    model = fit(np.minimum(y, 100), censored=y > 100)
    assert model.predict_interval(NEW).max() > 110


@pytest.fixture(scope="module")
def shares():
    truth = stats.beta(0.7 + X.a / 5, 2.7 - X.a / 5)
    y = truth.rvs(random_state=1)
    return fit(y), y, truth


@pytest.mark.xfail(
    reason="on this sample, least squares on the true model misses by 0.052", strict=False
)
def test_the_means_of_a_share_are_near_the_truth(shares):
    model, _, truth = shares
    assert np.mean(abs(model.predict(X) - truth.mean())) < 0.05


def test_the_means_of_a_share_are_nearly_as_good_as_those_of_least_squares(shares):
    (model, y, truth), design = shares, np.c_[np.ones(len(X)), X]
    means = model.predict(X), design @ np.linalg.lstsq(design, y)[0]
    ours, theirs = (np.mean(abs(each - truth.mean())) for each in means)
    assert ours < 1.2 * theirs


def test_a_share_stays_between_zero_and_one(shares):
    model, y, truth = shares
    assert 0 <= model.predict_interval(NEW, 0.99).min() < model.predict_interval(NEW).max() <= 1
    assert_total_is_right(model, y, (0.7 + NEW.a / 5) / 3.4)
    lower, upper = model.predict_interval(X).T
    assert np.mean(truth.cdf(upper) - truth.cdf(lower)) == pytest.approx(0.9, abs=0.05)


def test_two_modes_leave_the_middle_nearly_empty():
    side = np.random.default_rng(1).choice([-5, 5], 200)
    dist = fit(mean_of(X) + NOISE + side).predict_distribution(NEW)
    middle = dist.cdf(mean_of(NEW) + 2) - dist.cdf(mean_of(NEW) - 2)
    assert middle.mean() < 0.1  # one Gaussian would put 0.3 there


def test_targets_below_a_detection_limit_bring_no_bias():
    y = mean_of(X) + NOISE
    limit = np.quantile(y, 0.29)
    model = fit(np.maximum(y, limit), censored=np.where(y < limit, "below", ""))
    low = NEW[(mean_of(NEW) < limit) & (mean_of(NEW) > limit - 3)]
    assert_allclose(np.mean(model.predict(low) - mean_of(low)), 0, atol=0.5)


def test_list_prices_get_intervals_within_their_range_and_a_claim_that_holds():
    def prices(X, seed):
        rng = np.random.default_rng(seed)
        listed = np.where(X.a < 6, 8.1, 8.6) + rng.integers(4, size=len(X)) * 1e-7
        return np.where(rng.random(len(X)) < 0.25, rng.integers(20, 101, len(X)) / 10, listed)

    model, y = fit(prices(X, 1)), prices(NEW, 2)
    table = model.predict_table(NEW)
    assert table["sd"].max() < 3 * y.std()
    assert y.min() - 0.5 < table["lower"].min() < table["upper"].max() < y.max() + 0.5
    assert table["extrapolating"].mean() < 0.1
    nll = -model.predict_distribution(NEW).log_prob(y).mean()
    assert model.diagnostics_.nll == pytest.approx(nll, abs=0.5)
