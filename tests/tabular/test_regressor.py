"""The estimator against known truth. Most tables here have one shape, to compile once."""

import pickle
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from tercet import StagedRegressor, TercetError, TrainingError, problems
from tercet.tabular.fitting import outcomes
from tercet.tabular.fitting.running import Run

NOISE = 0.3
GRID = np.linspace(-0.9, 0.9, 19)[:, None]


def line(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 1))
    return X, 2 * X[:, 0] + rng.normal(0, NOISE, rows)


def quick(**settings):
    return StagedRegressor(effort="quick", **settings)


@pytest.fixture(scope="module")
def model():
    return quick().fit(*line())


def test_a_line_is_recovered_with_its_noise_and_about_the_doubt_of_least_squares(model):
    table = model.predict_table(GRID)
    assert_allclose(table["mean"], 2 * GRID[:, 0], atol=0.15)
    assert_allclose(table["aleatoric_sd"], NOISE, rtol=0.25)
    least_squares = NOISE * np.sqrt((1 + 3 * GRID[:, 0] ** 2) / 120)
    assert 0.9 < np.mean(table["epistemic_sd"] / least_squares) < 2.5
    assert not table["extrapolating"].any()


def test_every_way_of_predicting_tells_the_same_story(model):
    dist, table = model.predict_distribution(GRID), model.predict_table(GRID, level=0.8)
    mean, sd = model.predict(GRID, return_std=True)
    assert mean.dtype == np.float64
    assert_allclose([mean, sd], [dist.mean(), dist.variance() ** 0.5])
    assert_allclose(table[["mean", "sd"]].T, [mean, sd])
    assert_allclose(np.hypot(table["aleatoric_sd"], table["epistemic_sd"]), sd)
    assert_allclose(table[["lower", "upper"]], model.predict_interval(GRID, 0.8))
    assert_allclose(dist.cdf(table["upper"]), 0.9)


def test_a_rows_prediction_depends_on_no_other_row(model):
    X = np.random.default_rng(0).normal(size=(2500, 1))
    together = model.predict_table(X).iloc[[0, 1500, 2499], :6].to_numpy(float)
    alone = [model.predict_table(X[[row]]).iloc[0, :6].to_numpy(float) for row in (0, 1500, 2499)]
    assert_allclose(alone, together, rtol=1e-10)
    assert not jax.config.jax_enable_x64


def test_doubt_grows_away_from_the_data_and_is_flagged(model):
    table = model.predict_table([[0], [2], [5], [50], [1e300]])
    assert np.isfinite(table.iloc[:, :6]).all(axis=None)
    assert (np.diff(table["epistemic_sd"]) > 0).all()
    assert table["extrapolating"].tolist() == [False, True, True, True, True]


@pytest.mark.parametrize("power", [2, 3])
def test_a_simple_bend_that_goes_on_stays_inside_the_intervals(power):
    X, y = line()
    model = quick().fit(X, X[:, 0] ** power + (y - 2 * X[:, 0]) / 3)
    beyond = np.array([-2, -1.5, 1.5, 2])
    lower, upper = model.predict_interval(beyond[:, None], level=0.95).T
    assert ((lower < beyond**power) & (beyond**power < upper)).all()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_callers_precision_does_not_change_the_model(model, n_jobs):
    with jax.enable_x64(True):
        found = quick(n_jobs=n_jobs).fit(*line())
    assert_array_equal(found.predict(GRID), model.predict(GRID))


def test_the_seed_decides_the_model_whatever_the_number_of_jobs(model):
    assert_array_equal(quick(n_jobs=1).fit(*line()).predict(GRID), model.predict(GRID))
    assert (quick(random_state=1).fit(*line()).predict(GRID) != model.predict(GRID)).all()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(GRID), model.predict(GRID))


def test_diagnostics_estimate_the_true_scores_and_nothing_is_printed(capfd):
    found = StagedRegressor().fit(*line()).diagnostics_
    assert capfd.readouterr() == ("", "")
    assert found.basis == "held-out"
    assert found.nll == pytest.approx(stats.norm(scale=NOISE).entropy(), abs=0.15)
    assert found.coverage == pytest.approx(0.9, abs=0.06)
    assert found.rhat < 1.1 < 30 < found.ess
    assert found.members["weight"].sum() == pytest.approx(1)
    assert not found.problems
    assert "Predictions come from" in str(found)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1e-2, 1e9)])
def test_targets_of_any_scale_and_offset_keep_their_digits(model, scale, offset):
    X, y = line()
    found = quick().fit(X * 1e12 + 1e15, y * scale + offset).predict_interval(GRID * 1e12 + 1e15)
    assert_allclose((found - offset) / scale, model.predict_interval(GRID), atol=0.08)


@pytest.mark.parametrize("value", [-3.0, 7.25])
def test_a_constant_target_is_predicted_as_that_constant(value):
    bounds = quick().fit(line()[0], np.full(120, value)).predict_interval(GRID)
    assert_allclose(bounds, value, atol=1e-7)
    assert (bounds[:, 0] < value).all()
    assert (value < bounds[:, 1]).all()


def test_several_targets_keep_their_own_names_units_and_noise():
    X, y = line()
    model = quick().fit(X, pd.DataFrame({"a": y, "b": 5 - 100 * line(seed=0)[1]}))
    assert model.predict_interval(GRID).shape == (19, 2, 2)
    assert_allclose((model.predict(GRID) - [0, 5]) / [1, -100], np.tile(2 * GRID, 2), atol=0.15)
    assert_allclose(model.predict_table(GRID)["b_aleatoric_sd"], 100 * NOISE, rtol=0.25)


def test_a_log_scale_gives_densities_and_intervals_in_the_original_units():
    X, y = line()
    model = quick(target_scale="log").fit(X, np.exp(y))
    truth, dist = (
        stats.lognorm(NOISE, scale=np.exp(2 * GRID[:, 0])),
        model.predict_distribution(GRID),
    )
    assert_allclose(dist.interval(0.9).T, truth.interval(0.9), rtol=0.25)
    assert_allclose(dist.log_prob(truth.median()), truth.logpdf(truth.median()), atol=0.3)
    assert model.diagnostics_.nll == pytest.approx(
        stats.norm(scale=NOISE).entropy() + y.mean(), abs=0.15
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_log_scale_stays_finite_and_sensible_away_from_the_data():
    X, y = line()
    model = quick(target_scale="log").fit(X, np.exp(np.sin(3 * X[:, 0]) + y - 2 * X[:, 0]))
    table = model.predict_table([[1.5], [30], [1e300]])
    assert np.isfinite(table.iloc[:, :6]).all(axis=None)
    assert table["lower"][0] < table["mean"][0] < table["upper"][0]


def test_weights_count_as_repeated_rows():
    X, y = line(60)
    weight = np.where(X[:, 0] > 0, 3, 1)
    model = StagedRegressor()  # quick chains differ too much from each other to tell
    weighted = model.fit(X, y, sample_weight=weight).predict_table(GRID)
    repeated = model.fit(X.repeat(weight, axis=0), y.repeat(weight)).predict_table(GRID)
    assert (abs(weighted["mean"] - repeated["mean"]) < repeated["epistemic_sd"]).all()
    assert_allclose(weighted["aleatoric_sd"].mean(), NOISE, rtol=0.25)
    for part in ("aleatoric_sd", "epistemic_sd"):
        assert weighted[part].mean() == pytest.approx(repeated[part].mean(), rel=0.2)


@pytest.mark.parametrize("weight", [3, 1 / 120])
def test_scaling_all_weights_changes_nothing(model, weight):
    weighted = quick().fit(*line(), sample_weight=np.full(120, weight))
    assert weighted.diagnostics_.nll == model.diagnostics_.nll
    assert_array_equal(weighted.predict_interval(GRID), model.predict_interval(GRID))


def test_a_row_of_zero_weight_has_no_effect(model):
    X, y = line()
    found = quick().fit(np.r_[X, [[1e9]]], np.r_[y, -1e9], sample_weight=np.r_[np.ones(120), 0])
    assert_array_equal(found.predict(GRID), model.predict(GRID))


def test_an_unseen_category_widens_the_interval_and_columns_go_by_name():
    polars = pytest.importorskip("polars")
    X, y = line()
    kind = np.where(np.arange(120) % 2, "oil", "gas")
    model = quick().fit(polars.DataFrame({"x": X[:, 0], "kind": kind}), y + (kind == "oil"))
    new = pd.DataFrame({"other": 1, "kind": ["gas", "oil", "wood"], "x": 0.0}, index=[7, 8, 9])
    table = model.predict_table(new)
    assert_allclose(table["mean"], [0, 1, 0.5], atol=0.25)
    assert table.loc[9, "sd"] > 1.5 * table.loc[[7, 8], "sd"].max()
    assert table["extrapolating"].tolist() == [False, False, True]
    assert model.importances_.idxmax() == "x"
    with pytest.raises(TercetError, match="'kind'"):
        model.predict(new[["x"]])


def test_a_table_with_no_usable_column_gives_the_targets_own_spread():
    y = np.random.default_rng(0).normal(10, 2, 120)
    mean, sd = quick().fit(np.ones((120, 2)), y).predict(np.ones((1, 2)), return_std=True)
    assert_allclose([mean[0], sd[0]], [y.mean(), y.std()], rtol=0.06)


def test_rounded_targets_cannot_pile_density_on_their_values():
    X, _ = line()
    model = quick().fit(X, np.round(2 * X[:, 0]))
    assert (model.predict_distribution(X).log_prob(np.round(2 * X[:, 0])) <= 0).all()
    model = quick(resolution=0, bounds=None).fit(X, np.round(2 * X[:, 0]))
    assert model.predict_table(GRID)["aleatoric_sd"].min() >= 12**-0.5


def statuses(model):
    return model.diagnostics_.members.groupby("kind")["status"].first()


def test_a_member_that_diverges_is_rerun_and_then_dropped(monkeypatch):
    train = Run.train

    def failing(run):
        goes_on = run.start is not None and len(run.held_out)
        if run.plan.kind == "sharp" or goes_on:
            raise TrainingError("diverged")
        return train(run)

    monkeypatch.setattr(Run, "train", failing)
    model = quick(method="mclmc").fit(*line())
    assert statuses(model)["sharp"] == "dropped: diverged"
    assert model.diagnostics_.members["status"][0] == "kept after a rerun"
    assert_allclose(model.predict(GRID), 2 * GRID[:, 0], atol=0.15)


def test_a_collapsed_member_is_dropped(monkeypatch):
    export = outcomes.export

    def collapsing(run, posterior):
        member = export(run, posterior)
        if run.plan.kind == "sharp":
            intercepts = member.weights.intercepts - [[0], [5]]  # the second head is the noise
            return replace(member, weights=member.weights._replace(intercepts=intercepts))
        return member

    monkeypatch.setattr(outcomes, "export", collapsing)
    model = quick().fit(*line())
    assert statuses(model)["sharp"] == "dropped after a rerun: collapsed"
    assert_allclose(model.predict_table(GRID)["aleatoric_sd"], NOISE, rtol=0.25)


def test_the_default_is_calibrated_on_xsin_and_honest_outside_it():
    problem = problems.xsin()
    dist = StagedRegressor().fit(problem.X, problem.y).predict_distribution(problem.X_test)
    gap = problem.truth.log_prob(problem.y_test) - dist.log_prob(problem.y_test)
    assert gap[problem.inside].mean() < 0.05
    assert np.mean(abs(dist.cdf(problem.y_test) - 0.5)[~problem.inside] < 0.45) >= 0.8


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"effort": "quik"}, {}, "did you mean 'quick'"),
        ({"temperature": 0}, {}, "temperature must be a positive"),
        ({"n_jobs": 0}, {}, "n_jobs"),
        ({"target_scale": "log"}, {"y": [1, 0, 2]}, "needs positive targets, but 1"),
        ({}, {"y": [np.nan] * 3}, "missing .NaN. in every row"),
        ({}, {"y": ["a", "b", "c"]}, "target must be numeric"),
        ({}, {"y": [1, 2]}, "X has 3 rows but y has 2"),
        ({}, {"sample_weight": [1, -1, 1]}, "not negative"),
        ({}, {"censored": [True] * 3}, "every row is censored"),
        ({}, {"censored": [0, 2, 1]}, "only True and False"),
    ],
)
def test_bad_input_names_its_cause(settings, arguments, message):
    with pytest.raises(TercetError, match=message):
        StagedRegressor(**settings).fit(**{"X": [[1], [2], [3]], "y": [1, 2, 3]} | arguments)
