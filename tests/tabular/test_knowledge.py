"""Exposures, directions, formulas and known errors. Two real fits serve all the tests."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import tercet
from tercet import StagedRegressor, TercetError
from tercet.checks import cross_validate, evaluate
from tercet.cli.training import Training
from tercet.files.numbers import read_errors
from tercet.rows import Rows
from tercet.tabular.arguments import read_labelled
from tercet.tabular.detecting.layout import encode
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.settings import Settings
from tercet.terms.exposure import Exposure
from tercet.terms.monotone import STEPS, Monotone, monotone_shifts, step_shares, with_ends
from tercet.terms.process.evidence import Covariance, Design

GRADES = ["small", "mid", "large"]


def policies(count, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"age": random.uniform(20, 70, count), "engine": random.choice(GRADES, count)})
    X["noise"], X["years"] = random.normal(size=count), random.lognormal(4, 1, count)
    return X, 0.2 * np.exp(-X["age"] / 40) * 1.4 ** X["engine"].map(GRADES.index)


@pytest.fixture(scope="module")
def tariff(tmp_path_factory):
    """Fitted as the command line does, with a wrong direction for `noise`, and read back."""
    X, rate = policies(120, 0)
    claims = np.random.default_rng(0).poisson(rate * X["years"] * np.exp(-0.4 * X["noise"]))
    folder = tmp_path_factory.mktemp("tariff")
    X.assign(claims=np.where(claims > 40, ">=40", claims)).to_csv(folder / "a.csv", index=False)
    training = Training(
        ["claims"],
        exposure="Years",
        rising=["engine=small,mid,large", "noise"],
        falling=["age"],
        effort="quick",
        jobs=1,
    )
    rows = training.read(folder / "a.csv")
    training.estimator().fit(rows.X, rows.y, censored=rows.censored).save(folder / "a.tercet")
    return tercet.load(folder / "a.tercet")


def test_the_mean_is_proportional_to_any_exposure_and_near_the_truth(tariff):
    X, rate = policies(50, 1)
    one = tariff.predict(X.assign(years=1))
    for years in (1e-6, 1e7):
        assert tariff.predict(X.assign(years=years)) == pytest.approx(years * one, rel=1e-9)
    assert np.median(abs(np.log(one / rate))) < 0.2
    brief = tariff.predict_distribution(X.assign(years=0.01))
    assert 1 - brief.cdf(0) == pytest.approx(0.01 * one, rel=0.02)
    assert (tariff.extrapolating(X.assign(years=1e7)) == tariff.extrapolating(X)).all()
    total = tariff.predict_total(X).iloc[0]
    assert total["lower"] < tariff.predict(X).sum() < total["upper"]


@given(st.floats(-500, 500), st.floats(0, 300), st.floats(-50, 50), st.integers(0, 1))
def test_no_draw_reverses_a_direction_even_far_from_the_data(tariff, age, older, noise, grade):
    row = {"age": age, "engine": GRADES[grade], "noise": noise, "years": 1.0}
    changes = [{}, {"age": age - older}, {"engine": GRADES[grade + 1]}, {"noise": noise + older}]
    dist = tariff.predict_distribution(pd.DataFrame([row | each for each in changes]))
    means = dist.components().mean()
    assert (means[:, 1:] >= means[:, :1] * (1 - 1e-12)).all()


def test_only_the_direction_that_the_rows_contradict_is_named(tariff):
    said = str(tariff.diagnostics_)
    assert said.count("run against") == 1
    assert "given for 'noise'" in said
    assert tariff.extrapolating(policies(1, 1)[0].assign(age=400.0))[0]


@given(st.integers(0, 1000), st.integers(1, 3))
def test_curves_rise_whatever_their_parameters(seed, columns):
    random = np.random.default_rng(seed)
    term = Monotone.fit(dict.fromkeys(range(columns), -1), random.lognormal(0, 2, (9, columns)))
    path = 30 - random.exponential(1, (60, columns)).cumsum(axis=0)
    shares = with_ends(step_shares(random.normal(0, 3, (4, term.curves, STEPS))), random)
    heads = random.normal(0, 5, (term.curves, 4, 1))
    assert np.diff(monotone_shifts(shares, heads, term.places(path))).min() > -1e-9


def test_the_log_linear_member_is_a_poisson_regression_where_rows_are_many():
    import statsmodels.api as sm

    random = np.random.default_rng(0)
    x, years = random.normal(size=(2000, 2)), random.lognormal(size=2000)
    rows = Rows(inputs=x, y=random.poisson(years * np.exp(x @ [0.5, -0.3])), weight=np.ones(2000))
    term = Exposure.fit(0, rows, years, counts=True)
    line, _ = term.line(Rows(**vars(rows) | {"offset": term.offset(years[:, None])}))
    peer = sm.GLM(rows.y, sm.add_constant(x), sm.families.Poisson(), exposure=years).fit()
    assert line.slopes == pytest.approx(peer.params[1:], abs=0.003)
    assert line.covariance.diagonal() ** 0.5 == pytest.approx(peer.bse, rel=0.05)


def coupons(count, seed):
    X = pd.DataFrame(np.random.default_rng(seed).uniform(1, 2, (count, 3)), columns=[*"abc"])
    X["theory"] = 100 * X["a"] ** 2 / X["b"] * np.sqrt(X["c"])
    return X, 1.3 * X["theory"] + 10 * X["b"]


@pytest.fixture(scope="module")
def strength():
    """A third of the readings are wild, and say so."""
    X, truth = coupons(18, 0)
    sd = np.resize([1.0, 1.0, 60.0], 18)
    y = [
        f"{value:.2f} ± {e:g}"
        for value, e in zip(np.random.default_rng(0).normal(truth, sd), sd, strict=True)
    ]
    return StagedRegressor(effort="quick", n_jobs=1, prior_mean="theory").fit(X, pd.Series(y))


def test_a_formula_is_corrected_by_the_readings_that_can_be_trusted(strength):
    X, truth = coupons(200, 1)
    table = strength.predict_table(X)
    assert np.sqrt(np.mean((table["mean"] - truth) ** 2)) < 4  # the truth's sd is over 100
    assert table["aleatoric_sd"].median() < 4
    assert truth.between(table["lower"], table["upper"]).mean() > 0.85


def test_far_away_it_follows_the_formula_with_more_doubt(strength):
    X = coupons(1, 1)[0].assign(a=6.0, theory=3000.0)
    [[mean, sd, is_far]] = strength.predict_table(X)[["mean", "sd", "extrapolating"]].to_numpy()
    assert mean == pytest.approx(3900, rel=0.05)
    assert 40 < sd < 1000
    assert is_far


def test_readings_are_judged_with_their_errors(strength, tmp_path):
    X, truth = coupons(300, 2)
    strength.save(tmp_path / "model")
    model, y = tercet.load(tmp_path / "model"), np.random.default_rng(0).normal(truth, 30)
    added = model.predict_distribution(X, y_sd=30).variance() - strength.predict(X, True)[1] ** 2
    assert added == pytest.approx(900)
    assert 0.85 < evaluate(model, X, y, y_sd=30)["coverage"] < 0.95


def test_on_a_log_scale_a_small_error_still_adds_its_variance(fits):
    X, y = coupons(40, 0)
    model = StagedRegressor(target_scale="log").fit(X, y, y_sd=1)
    plain, read = (model.predict_distribution(X[:5], y_sd=sd).variance() for sd in (None, 5))
    assert read - plain == pytest.approx(25, rel=0.05)


def test_each_fold_gets_its_own_rows_errors(fits):
    X, y = coupons(40, 0)
    cross_validate(StagedRegressor(), X, y, y_sd=np.arange(40) + 1.0, folds=2)
    assert sorted(np.concatenate([plan.rows.y_sd for plan in fits])) == list(range(1, 41))


def test_the_processs_gradient_allows_for_known_errors():
    random = np.random.default_rng(0)
    rows = {"inputs": random.normal(size=(8, 2)), "weight": np.full(8, 0.8)}
    design = Design(**rows, missing_weight=1.6, floor=0.01, known=random.random(8))
    z, at = random.normal(size=8), random.normal(size=6)
    slopes = optimize.approx_fprime(at, lambda p: Covariance(design, p).log_posterior(z)[0])
    assert Covariance(design, at).log_posterior(z)[1] == pytest.approx(slopes, abs=1e-4)


@pytest.mark.parametrize(
    ("cells", "errors"),
    [
        (["168 ± 5", "-3.5+/-0.25", "7", ""], [5, 0.25, np.nan, np.nan]),
        (["1,5 ± 0,125", "2,25 ± 1"], [0.125, 1]),
        (["168 ± 5 MPa", "200 ± 2% MPa"], [5, 4]),
        (["$1,200.5 ± 30", "$900"], [30, np.nan]),
        (["45 ± 3%", "50 ± 1%"], [3, 1]),
    ],
)
def test_errors_are_read_as_their_numbers_are(cells, errors):
    assert read_errors(pd.Series(cells)) == pytest.approx(errors, nan_ok=True)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"exposure": "yeras"}, {}, "yeras"),
        ({"exposure": "noise"}, {}, "'noise' has .* in row .*above zero"),
        ({"exposure": np.ones(30)}, {}, "name of a column"),
        ({"exposure": "years", "target_scale": "log"}, {}, "exposure cannot go with target_scale"),
        ({"exposure": "years", "method": "none"}, {}, "exposure cannot go with method"),
        ({"exposure": "years"}, {"y_sd": 1}, "y_sd cannot go with an exposure"),
        ({"exposure": "years"}, {"y": np.arange(30) - 1}, "negative in row 0"),
        ({"exposure": "years", "prior_mean": "years"}, {}, "only one of"),
        ({"prior_mean": "engine"}, {}, "'engine' has"),
        ({"prior_mean": "age"}, {"y": np.eye(30, 2)}, "one target"),
        ({"monotone": {"age": 2}}, {}, "monotone must give"),
        ({"monotone": {"engine": 1}}, {}, "list its labels"),
        ({"monotone": {"engine": GRADES[:2]}}, {}, "'large'.*not among"),
        ({"monotone": {"engine": GRADES}}, {"groups": "engine"}, "names the groups"),
        ({"monotone": {"age": 1}, "method": "laplace"}, {}, "laplace"),
        ({}, {"y_sd": -np.arange(30)}, "not negative; it is -1 in row 1"),
        ({}, {"y_sd": np.ones(3)}, "shaped like y"),
    ],
)
def test_what_cannot_work_is_refused_by_name(settings, arguments, message):
    with pytest.raises(TercetError, match=message):
        StagedRegressor(**settings).fit(policies(30, 0)[0], **{"y": np.arange(30) + 1} | arguments)


def test_a_new_row_needs_an_exposure_too(tariff):
    with pytest.raises(TercetError, match="above zero"):
        tariff.predict(policies(2, 1)[0].assign(years=[1.0, 0.0]))


@pytest.mark.parametrize(
    ("y", "resolution", "kind"),
    [
        ([0, 0, 0, 1, 0, 2], "auto", "a count"),
        ([310, 450, 129, 980, 77, 240], "auto", "a count"),
        ([0, 0, 0, 450, 0, 980], "auto", "a sum of amounts"),
        ([0, 0, 0, 450, 0, 980], 1, "a count"),
        ([0, 0.5, 0, 1.25, 0, 2], "auto", "a sum of amounts"),
    ],
)
def test_counts_are_told_from_amounts(y, resolution, kind):
    settings = Settings.of(StagedRegressor(exposure="years", resolution=resolution))
    rows = read_labelled(policies(30, 0)[0], np.resize(y, 30), None, None)
    assert kind in TargetPlan(*encode(rows, None, settings.roles), 0, settings).support.sentence
