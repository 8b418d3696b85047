"""RandomEffects against statsmodels, direct integration and known limits."""

import pickle

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from tercet.errors import TercetError
from tercet.latent import FitWarning, Grouped, RandomEffects, VariationalEM
from tercet.latent.effects.covariance import LogLatent
from tercet.latent.effects.families import FAMILIES
from tercet.latent.variational.profile import profile


def simulate(seed=0, family="gaussian", between=1.0, groups=30, sizes=(2, 12)):
    """Always two columns, so that the tests share their compiled code."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(groups), rng.integers(*sizes, groups))
    X = pd.DataFrame({"a": rng.normal(size=len(labels)), "b": rng.normal(size=groups)[labels]})
    effects = rng.normal(0, between**0.5, groups)
    predictor = (0.2 + 0.5 * X["a"] - 0.3 * X["b"]).to_numpy() + effects[labels]
    if family == "poisson":
        return X, rng.poisson(np.exp(predictor)), labels
    if family == "binomial":
        return X, rng.binomial(1, special.expit(predictor)), labels
    return X, rng.normal(predictor), labels


X, Y, GROUPS = simulate()


@pytest.fixture(scope="module")
def fit():
    return RandomEffects().fit(X, Y, GROUPS)


@pytest.mark.parametrize("seed", [1, 2])
def test_gaussian_fits_match_mixedlm(seed):
    X, y, groups = simulate(seed)
    ours = RandomEffects().fit(X, y, groups)
    theirs = sm.MixedLM(y, sm.add_constant(X), groups).fit(reml=False, method="bfgs", gtol=1e-9)
    assert list(ours.params.index) == ["intercept", "a", "b", "group_variance", "noise_variance"]
    assert_allclose(ours.params, [*theirs.fe_params, theirs.cov_re.iloc[0, 0], theirs.scale], 1e-5)
    assert ours.objective == pytest.approx(theirs.llf, abs=1e-7)
    assert_allclose(np.diag(ours.cov_params("profiled"))[:3], theirs.bse_fe**2, rtol=1e-4)
    effects = [effect.iloc[0] for effect in theirs.random_effects.values()]
    assert_allclose(ours.group_effects["effect"], effects, atol=1e-5)


def test_the_sandwich_matches_that_of_the_closed_form_likelihood(fit):
    def log_likelihoods(params):
        residuals, sizes = Y - params[0] - X.to_numpy() @ params[1:3], np.bincount(GROUPS)
        sums, squares = np.bincount(GROUPS, residuals), np.bincount(GROUPS, residuals**2)
        between, within = params[3:]
        total = within + sizes * between
        quadratic = (squares - between * sums**2 / total) / within
        return -0.5 * (quadratic + np.log(total) + (sizes - 1) * np.log(within))

    at, numdiff = fit.params.to_numpy(), sm.tools.numdiff
    scores = numdiff.approx_fprime(at, log_likelihoods, centered=True)
    bread = np.linalg.inv(numdiff.approx_hess(at, lambda params: log_likelihoods(params).sum()))
    assert_allclose(fit.cov_params(), bread @ scores.T @ scores @ bread, rtol=1e-3, atol=1e-7)


# Enough groups, in the shares that a true intercept of -1 and variance of 4 produce.
SUCCESSES = np.repeat(np.arange(5), [744, 435, 316, 267, 237])
ONE_EACH = {"X": None, "y": SUCCESSES, "groups": np.arange(len(SUCCESSES)), "trials": 4}


@pytest.fixture(scope="module")
def logistic():
    return RandomEffects("binomial").fit(**ONE_EACH)


def test_a_biased_count_model_is_corrected_by_default(logistic):
    fit = logistic
    assert_allclose(fit.params, [-1, 4], rtol=2e-3)
    assert fit.corrected and "corrected to maximum likelihood" in fit.summary() and not fit.notes
    assert fit.consistency_test(0, 2000).passed


def test_counts_of_one_new_group_are_sampled_together(logistic):
    pair = logistic.predict_distribution(groups=["new", "new", "other"], trials=2)[:2]
    whole = logistic.predict_distribution(trials=4)[0]
    shares = np.bincount(pair.sample(0, (20_000,)).sum(axis=1).astype(int)) / 20_000
    assert_allclose(shares, np.exp(whole.log_prob(np.arange(5))), atol=0.01)


def test_the_logistic_models_limit_and_its_correction():
    with pytest.warns(FitWarning, match="'group_variance' lies about .* off centre"):
        fit = RandomEffects("binomial", correct_bias=False).fit(**ONE_EACH)
    assert_allclose(fit.params, [-0.96982, 3.5687], rtol=2e-3)
    assert_allclose(fit.one_step("outer").params, [-1.00019, 3.9982], rtol=2e-3)
    gap = (3.9982 - 3.5687) / fit.bse["group_variance"]
    assert fit.distance_to_ml["group_variance"] == pytest.approx(gap, rel=0.15)
    assert fit.one_step().notes == []


def test_the_logistic_criterion_has_a_small_expected_gradient_at_the_truth():
    rows = {
        "x": np.ones((5, 1)),
        "w": np.ones((5, 1)),
        "y": np.arange(5.0),
        "offset": np.zeros(5),
        "trials": np.full(5, 4.0),
    }
    start, log_row = {"beta": [0.0], "group_variance": 1.0}, FAMILIES["binomial"]
    model = VariationalEM(
        LogLatent(), start, positive=["group_variance"], latent_shape=1, log_row=log_row
    )
    criterion = model.criterion(Grouped(rows, np.arange(5)))
    scores = profile(criterion, np.array([-1, np.log(4)])).scores
    shares = [0.37209, 0.21754, 0.15822, 0.13349, 0.11866]
    assert_allclose(shares @ scores, [0.00043, -0.01211], atol=1e-5)


def test_poisson_steps_reach_the_top_of_the_integrated_likelihood():
    X, y, groups = simulate(family="poisson")
    exposure = np.linspace(0.5, 2, len(y))
    fit = RandomEffects("poisson").fit(X, y, groups, offset=np.log(exposure))

    def log_likelihood(params):
        z = np.linspace(-6, 6, 601)
        rate = exposure * np.exp(params[0] + X.to_numpy() @ params[1:3])
        rows = pd.DataFrame(stats.poisson.logpmf(y[:, None], np.outer(rate, np.exp(z))))
        joint = rows.groupby(groups).sum() + stats.norm.logpdf(z, 0, params[3] ** 0.5)
        return special.logsumexp(joint + np.log(0.02), axis=1).sum()

    best = fit.one_step().one_step()
    assert fit.objective < best.objective == pytest.approx(log_likelihood(best.params.to_numpy()))
    slope = sm.tools.numdiff.approx_fprime(best.params.to_numpy(), log_likelihood, centered=True)
    assert_allclose(slope, 0, atol=1e-3)
    assert fit.consistency_test(0, 200).table["bias_in_se"].abs().max() < 1.5

    new = fit.predict_distribution({"a": [0.0], "b": [0.0]}, offset=np.log(10))
    typical = 10 * np.exp(fit.params["intercept"])
    assert new.quantile(0.5)[0] == pytest.approx(typical, abs=1)
    with pytest.raises(TercetError, match="fitted with offset"):
        fit.predict(X, groups)


@given(scale=st.sampled_from([1e-9, 0.3, 1e9]), origin=st.floats(-1e6, 1e6), seed=st.integers(0, 9))
def test_units_origins_and_row_order_do_not_matter(fit, scale, origin, seed):
    order = np.random.default_rng(seed).permutation(len(Y))
    moved = RandomEffects().fit(
        (X + origin).iloc[order], (Y[order] + origin) * scale, GROUPS[order].astype(str)
    )
    factors = scale ** np.array([1, 1, 2, 2])
    assert_allclose(moved.conf_int()[1:], fit.conf_int()[1:] * factors[:, None], rtol=1e-5)


def test_an_offset_is_taken_from_the_outcome(fit):
    offset = np.sin(np.arange(len(Y)))
    shifted = RandomEffects().fit(pl.from_pandas(X), Y + offset, list(GROUPS), offset=offset)
    assert_allclose(shifted.table(), fit.table(), rtol=1e-6)
    assert_allclose(shifted.predict(X, GROUPS, offset), fit.predict(X, GROUPS) + offset)


def test_text_becomes_contrasts_with_the_first_level():
    kind = np.array(["new", "old", "worn"])[np.arange(len(Y)) % 3]
    fit = RandomEffects().fit({"kind": kind}, Y, GROUPS)
    by_hand = RandomEffects().fit(np.column_stack([kind == "old", kind == "worn"]), Y, GROUPS)
    assert list(fit.params.index[1:3]) == ["kind[old]", "kind[worn]"]
    assert list(by_hand.params.index[1:3]) == ["x0", "x1"]
    assert_allclose(fit.table(), by_hand.table())
    assert "compared with kind[new]" in fit.summary()
    with pytest.raises(TercetError, match="'odd' in row 0, which is not among"):
        fit.predict({"kind": ["odd"]})


def test_a_pickled_fit_keeps_its_precision(fit):
    copy = pickle.loads(pickle.dumps(fit))
    assert_allclose(copy.one_step().params, fit.params, rtol=1e-8)


def test_a_refit_on_other_data_compiles_nothing(fit, caplog):
    with jax.log_compiles():
        RandomEffects().fit(*simulate(seed=5, groups=47))
    assert "Compiling" not in caplog.text


def test_intervals_and_predictives_cover_with_twenty_groups():
    truth, covered, known, new = [0.2, 0.5, -0.3], [], [], []
    for seed in range(60):
        X, y, groups = simulate(seed, groups=40, sizes=(6, 7))
        last = np.arange(len(y)) % 6 == 5
        train = (groups < 20) & ~last
        fit = RandomEffects().fit(X[train], y[train], groups[train])
        lower, upper = fit.conf_int()[:3].to_numpy().T
        covered.append((lower < truth) & (truth < upper))
        below = fit.predict_distribution(X[last], groups[last]).cdf(y[last])
        known.append(np.abs(below[:20] - 0.5) < 0.45)
        new.append(np.abs(below[20:] - 0.5) < 0.45)
    assert np.mean(covered) >= 0.92
    assert_allclose([np.mean(known), np.mean(new)], 0.9, atol=0.03)


def test_a_known_group_is_predicted_more_sharply_however_its_label_is_typed(fit):
    rows = X.iloc[[0, 0, 0]]
    dist = fit.predict_distribution(rows, [0, "0", "unseen"])
    fixed = fit.params["intercept"] + rows.iloc[0] @ fit.params[["a", "b"]]
    assert_allclose(dist.mean(), fixed + fit.group_effects["effect"][0] * np.array([1, 1, 0]))
    assert dist.variance()[0] == dist.variance()[1] < dist.variance()[2]
    assert_allclose(fit.predict_distribution(rows).variance(), dist.variance()[2])


def test_a_table_of_one_column_gives_the_groups_of_a_prediction_too(fit):
    assert_allclose(fit.predict(X, pd.DataFrame({"site": GROUPS})), fit.predict(X, GROUPS))


def test_the_share_between_groups(fit):
    between, within = fit.params[-2:]
    gradient = np.array([within, -between]) / (between + within) ** 2
    share = fit.between_share()
    assert share["estimate"] == pytest.approx(between / (between + within))
    assert share["se"] ** 2 == pytest.approx(gradient @ fit.cov_params().iloc[-2:, -2:] @ gradient)
    assert 0 < share["lower"] < share["estimate"] < share["upper"] < 1
    assert f"{share['estimate']:.1%} of the unexplained" in fit.summary()
    assert "Kauermann" in fit.summary()


def test_no_variance_between_groups_leaves_least_squares_with_clustered_errors():
    y = Y - 0.9 * pd.Series(Y).groupby(GROUPS).transform("mean").to_numpy()
    with pytest.warns(FitWarning, match="'group_variance' is estimated at zero"):
        fit = RandomEffects().fit(X, y, GROUPS)
    clustered = {"groups": GROUPS, "use_correction": False}
    ols = sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds=clustered)
    assert_allclose(fit.params[:3], ols.params, atol=1e-5)
    assert_allclose(fit.bse[:3], ols.bse, rtol=1e-4)
    assert fit.params["group_variance"] == 0 and np.isnan(fit.bse["group_variance"])
    lower, upper = fit.conf_int().loc["group_variance"]
    assert lower == 0 and 0.02 < upper < 0.5
    assert "nan" not in fit.summary().lower()
    assert "group_variance" not in fit.consistency_test(0, 200).table.index


def test_a_column_that_one_group_decides_does_not_get_a_tiny_error():
    with pytest.warns(FitWarning, match="A single group decides 'b'"):
        fit = RandomEffects().fit(X.assign(b=GROUPS == 3), Y, GROUPS)
    assert fit.bse["b"] == pytest.approx(fit.cov_params("profiled").loc["b", "b"] ** 0.5, rel=0.05)


def blocks(count, seed=0):
    """A balanced design: each block tries three treatments twice, and the first block is odd."""
    rng = np.random.default_rng(seed)
    block, treatment = np.repeat(np.arange(count), 6), np.tile(np.repeat(list("ABC"), 2), count)
    y = rng.normal(0, 4, count)[block] + rng.normal(size=len(block))
    return pd.DataFrame({"block": block, "t": treatment, "y": y + 6 * (np.arange(len(y)) < 2)})


@pytest.mark.filterwarnings("ignore:With only")
def test_a_balanced_design_gets_the_exact_t_tests():
    data = blocks(6)
    table = RandomEffects().fit(data[["t"]], data["y"], data["block"]).table()
    means = data.pivot_table("y", "block", "t")
    for name, values in {"intercept": means["A"], "t[B]": means["B"] - means["A"]}.items():
        test = stats.ttest_1samp(values, 0)
        expected = [5, test.pvalue, *test.confidence_interval()]
        assert_allclose(table.loc[name, ["df", "p_value", "lower", "upper"]], expected, rtol=1e-6)
    noise, lower, upper = table.loc["noise_variance", ["estimate", "lower", "upper"]]
    assert noise / 5 < lower < upper < 5 * noise


@pytest.mark.parametrize("count", [2, 5])
def test_too_few_groups_for_a_sandwich_get_the_analysis_of_variance(count):
    data = blocks(count)
    with pytest.warns(FitWarning, match=f"{count} groups are too few .* model-based"):
        fit = RandomEffects().fit(data[["t"]], data["y"], data[["block"]])
    assert fit.model_based and "std err: model-based" in fit.summary()
    assert_allclose(fit.cov_params(), fit.cov_params("profiled"))

    ols, tails = sm.formula.ols("y ~ t + C(block)", data).fit(), [0.975, 0.025]
    assert_allclose(fit.conf_int().loc["t[B]"], ols.conf_int().loc["t[T.B]"], rtol=1e-6)
    noise = ols.ssr / stats.chi2.ppf(tails, ols.df_resid)
    assert_allclose(fit.conf_int().loc["noise_variance"], noise, rtol=1e-4)
    f_statistic = 6 * data.groupby("block")["y"].mean().var() / ols.scale
    ratio = np.maximum(f_statistic / stats.f.ppf(tails, count - 1, ols.df_resid) - 1, 0) / 6
    assert_allclose(fit.between_share()[2:], ratio / (1 + ratio), rtol=1e-4)


COUNTS = simulate(family="poisson")[1]
FLIPS = simulate(family="binomial")[1]


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("gaussian", {"X": X.assign(c=X["a"] - 2 * X["b"])}, "'c' is collinear with 'a', 'b'"),
        ("gaussian", {"X": np.eye(4), "y": Y[:4], "groups": [0, 0, 1, 1]}, "4 rows cannot tell 5"),
        ("gaussian", {"X": X.assign(c=0.1)}, "'c' is constant"),
        ("gaussian", {"X": X.assign(c="same")}, "between 2 and 200 categories; got 1"),
        ("gaussian", {"X": X.assign(intercept=Y)}, "'intercept' names a parameter"),
        ("gaussian", {"X": X.assign(a=X["a"].mask(X.index == 4))}, "'a' has no value in row 4"),
        ("gaussian", {"X": X[1:]}, "X must have"),
        ("gaussian", {"y": X}, "y must have one value per row"),
        ("gaussian", {"y": 2 * X["a"] + GROUPS}, "'noise_variance' is estimated at zero"),
        ("gaussian", {"y": np.full(len(Y), 0.1)}, "'noise_variance' is estimated at zero"),
        ("gaussian", {"groups": 0 * GROUPS}, "at least 2 groups; got 1"),
        ("gaussian", {"groups": X["b"] > 0, "X": X["b"] > 0}, "more groups than .* got 2 and 2"),
        ("gaussian", {"groups": X.assign(a=GROUPS)}, "crossed or nested .* got 'a', 'b'"),
        ("gaussian", {"groups": np.arange(len(Y))}, "every group has a single observation"),
        ("gaussian", {"groups": [None, *GROUPS[1:]]}, "groups has no label"),
        ("gaussian", {"offset": Y[1:]}, "offset must have one value for each"),
        ("gaussian", {"trials": 3}, "trials belong to the binomial"),
        ("poisson", {}, "outcomes are counts"),
        ("poisson", {"y": 0 * COUNTS}, "every outcome is zero"),
        ("poisson", {"y": COUNTS, "X": X.assign(b=(COUNTS == 0) & (Y > 0))}, "separation.* 'b',"),
        ("binomial", {"y": COUNTS}, "without trials"),
        ("binomial", {"y": COUNTS, "trials": 2}, "beyond its trials"),
        ("binomial", {"y": FLIPS, "trials": 0}, "at least 1"),
        ("binomial", {"y": GROUPS % 2}, "separation by group"),
        ("binomial", {"y": X["a"] > 0}, "separation.* by 'a',"),
        ("binomial", {"y": FLIPS, "X": X.assign(b=FLIPS * (Y > 1))}, "separation.* by 'b',"),
        ("normal", {}, "family must be one of"),
    ],
)
def test_what_cannot_be_fitted_is_named(family, changes, message):
    with pytest.raises(TercetError, match=message):
        RandomEffects(family).fit(**{"X": X, "y": Y, "groups": GROUPS} | changes)
