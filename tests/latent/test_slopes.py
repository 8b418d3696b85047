"""Random slopes against statsmodels, closed forms and direct integration."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from tercet.errors import TercetError
from tercet.latent import FitWarning, RandomEffects

MODEL = RandomEffects(slopes=["day"])


def simulate(seed=0, groups=24, sds=(2.0, 0.6), sizes=(1, 12)):
    """Always two columns and one slope, so that the tests share their compiled code."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(groups), rng.integers(*sizes, groups))
    X = pd.DataFrame({"day": rng.uniform(0, 9, len(labels)), "b": rng.normal(size=len(labels))})
    own = rng.normal([10, 1], sds, (groups, 2))[labels]
    return X, rng.normal(own[:, 0] + own[:, 1] * X["day"] - 0.3 * X["b"]), labels


X, Y, GROUPS = simulate()


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(X, Y, GROUPS)


@pytest.fixture(scope="module")
def mixedlm():
    design = sm.add_constant(X)
    model = sm.MixedLM(Y, design, GROUPS, exog_re=design[["const", "day"]])
    return model.fit(reml=False, method="bfgs", gtol=1e-8)


def test_estimates_errors_and_effects_match_mixedlm(fit, mixedlm):
    (intercept, both), (_, slope) = mixedlm.cov_re.to_numpy()
    expected = dict(zip(["intercept", "day", "b"], mixedlm.fe_params, strict=True)) | {
        "group_variance": intercept,
        "slope_variance[day]": slope,
        "covariance[intercept, day]": both,
        "noise_variance": mixedlm.scale,
    }
    assert fit.params.to_dict() == pytest.approx(expected, rel=1e-4)
    assert_allclose(fit.group_covariance, mixedlm.cov_re, rtol=1e-4)
    assert fit.objective == pytest.approx(mixedlm.llf, abs=1e-7)
    assert_allclose(np.diag(fit.cov_params("profiled"))[:3], mixedlm.bse_fe**2, rtol=1e-4)
    effects = pd.DataFrame(mixedlm.random_effects).T
    assert_allclose(fit.group_effects[["effect", "slope[day]"]], effects, atol=1e-4)
    between = intercept + 2 * both * X["day"].mean() + slope * (X["day"] ** 2).mean()
    assert fit.between_share()["estimate"] == pytest.approx(between / (between + mixedlm.scale))


def test_a_known_group_follows_its_own_line(fit, mixedlm):
    assert_allclose(fit.predict(X, GROUPS), mixedlm.fittedvalues, atol=1e-4)
    w = np.array([1, 20.0])
    far = fit.predict_distribution({"day": [20.0], "b": [0.0]}, groups=3).moment_matched()
    # MixedLM takes the parameters as known, so its doubt is the least there can be.
    least = w @ mixedlm.random_effects_cov[3].to_numpy() @ w
    assert least < far.epistemic_variance[0] < 1.3 * least


def test_a_new_groups_spread_grows_along_the_slope_and_covers():
    X, y, groups = simulate(1, groups=1200, sizes=(5, 6))
    train = groups < 200
    fit = MODEL.fit(X[train], y[train], groups[train])
    ends = fit.predict_distribution({"day": [0.0, 9.0], "b": [0.0, 0.0]})
    assert_allclose(ends.variance() ** 0.5, np.hypot(5**0.5, [0, 0.6 * 9]), rtol=0.1)
    inside = np.abs(fit.predict_distribution(X[~train]).cdf(y[~train]) - 0.5) < 0.45
    assert_allclose(pd.Series(inside).groupby(X["day"][~train].values // 3).mean(), 0.9, atol=0.03)


def test_a_sample_shares_the_parameters_and_each_groups_effects(fit):
    rows = pd.DataFrame({"day": np.full(7, 4.0), "b": 0.0})
    dist = fit.predict_distribution(rows, [3, "3", "new", "new", "other", None, None])
    samples, split = dist.sample(0, (40_000,)), dist.moment_matched()
    assert_allclose(samples.var(axis=0), dist.variance(), rtol=0.04)
    assert_allclose(samples.mean(axis=0), dist.mean(), atol=0.06)
    covariance, doubt = np.cov(samples.T), split.epistemic_variance
    assert covariance[0, 1] == pytest.approx(doubt[0], abs=0.03)
    assert covariance[2, 3] == pytest.approx(covariance[2, 2] - split.aleatoric_variance[0], 0.02)
    assert_allclose([covariance[2, 4], covariance[5, 6]], doubt[2], atol=0.2)
    # A known group shares only a little of the parameters' doubt with a new one.
    assert np.corrcoef(samples.T)[0, 2] == pytest.approx(0.014, abs=3 / 40_000**0.5)
    assert np.cov(dist[2:4].sample(1, (10_000,)).T) == pytest.approx(covariance[2:4, 2:4], 0.1)
    assert dist[0].sample(0).shape == ()


@settings(max_examples=8)
@given(scale=st.sampled_from([1e-6, 3.0, 1e6]), origin=st.floats(-1e4, 1e4))
def test_a_slopes_unit_and_origin_do_not_matter(fit, scale, origin):
    moved_X = X.assign(day=(X["day"] + origin) * scale)
    moved, names = MODEL.fit(moved_X, Y, GROUPS), ["day", "slope_variance[day]"]
    factors = np.array([[scale], [scale**2]])
    assert_allclose(moved.conf_int().loc[names] * factors, fit.conf_int().loc[names], rtol=1e-5)
    for groups in (None, GROUPS[:5]):
        ours, expected = (
            each.predict_distribution(rows[:5], groups).log_prob(Y[:5])
            for each, rows in ((moved, moved_X), (fit, X))
        )
        assert_allclose(ours, expected, rtol=1e-4)


def without_own_lines(keep_level):
    """Rows in which every group has the very same least-squares slope."""
    groups, day = np.repeat(np.arange(12), 4), np.tile([-3.0, -1, 1, 3], 12)
    wiggle = np.tile([1, -1, -1, 1], 12) * np.linspace(-2, 2, 12)[groups]
    X = pd.DataFrame({"day": day, "b": np.tile([-1.0, 3, -3, 1], 12)})
    return X, day + wiggle + keep_level * (groups % 5), groups


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_slopes_that_do_not_vary_give_the_intercepts_fit_and_a_bound():
    data = without_own_lines(keep_level=True)
    with pytest.warns(FitWarning, match="singular"):
        fit = MODEL.fit(*data)
    assert fit.objective == pytest.approx(RandomEffects().fit(*data).objective)
    lower, upper = fit.conf_int().loc["slope_variance[day]"]
    assert lower == 0 and 0.02 < upper < 0.5


def test_no_effects_at_all_are_zeros_without_errors():
    with pytest.warns(FitWarning, match="is estimated at zero"):
        fit = MODEL.fit(*without_own_lines(keep_level=False))
    assert (fit.params[3:6] == 0).all() and fit.bse[3:6].isna().all()
    assert (fit.conf_int()["upper"][3:6] > 0.01).all()
    assert "nan" not in fit.summary().lower()


def test_count_slopes_reach_the_top_of_the_integrated_likelihood():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(64), 4)
    day, own = rng.normal(size=256), rng.normal([0.5, 0.3], [0.8, 0.5], (64, 2))[groups]
    y = rng.poisson(np.exp(own[:, 0] + own[:, 1] * day))
    fit = RandomEffects("poisson", slopes=0).fit(day[:, None], y, groups).one_step().one_step()
    axis = np.linspace(-5, 5, 61)
    z = np.stack(np.meshgrid(axis, axis)).reshape(2, -1)
    log_weights = special.log_softmax(-0.5 * (z**2).sum(axis=0))

    def log_rates(params, day):
        root = np.linalg.cholesky(params[[[2, 4], [4, 3]]])
        intercepts, slopes = params[:2, None] + root @ z
        return intercepts + np.outer(day, slopes)

    def log_likelihood(params):
        log_rate = log_rates(params, day)
        rows = y[:, None] * log_rate - np.exp(log_rate) - special.gammaln(y + 1)[:, None]
        return special.logsumexp(rows.reshape(64, 4, -1).sum(axis=1) + log_weights, axis=1).sum()

    params = fit.params.to_numpy()
    assert fit.objective == pytest.approx(log_likelihood(params), abs=0.05)
    gradient = sm.tools.numdiff.approx_fprime(params, log_likelihood, centered=True)
    assert_allclose(gradient * fit.bse, 0, atol=0.03)
    expected = stats.poisson.cdf(3, np.exp(log_rates(params, [-2, 2]))) @ np.exp(log_weights)
    assert_allclose(fit.predict_distribution([[-2], [2]]).cdf(3), expected, atol=0.01)


@pytest.mark.parametrize(
    ("slopes", "changes", "message"),
    [
        ("days", {}, "no column 'days' .did you mean 'day'"),
        ("b", {"X": X.assign(b=GROUPS % 3)}, "'b' never changes within a group"),
        ("b", {"X": X.assign(b=(X.index % 5).astype(str))}, r"at most 3 slopes .* 'b\[4\]'"),
        ("day", {"groups": X.index // 2}, "groups of more than 2 rows"),
        ("day", {"y": X["day"] * GROUPS}, "'noise_variance' is estimated at zero"),
    ],
)
def test_slopes_that_cannot_be_fitted_are_named(slopes, changes, message):
    with pytest.raises(TercetError, match=message):
        RandomEffects(slopes=slopes).fit(**{"X": X, "y": Y, "groups": GROUPS} | changes)
