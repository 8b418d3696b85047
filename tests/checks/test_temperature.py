import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from small_runs import compilations

from tercet import StagedRegressor
from tercet.checks import compare_temperatures, temperature_sweep
from tercet.errors import RuledOutWarning, TercetError
from tercet.predictive import Gaussian, PosteriorPredictive
from tercet.predictive.scores import summarise
from tercet.tabular.fitting.running import Run

EXAMPLES = Path(__file__).parents[2] / "examples"
GRID = [0.01, 0.1, 0.5, 1, 5]
TEN = np.array([-1.9, -1.2, -0.8, -0.5, -0.2, 0, 0.2, 0.6, 0.9, 1.4])
QUICK = StagedRegressor(effort="quick", n_jobs=1)


def location(sums, rows, temperature):
    variance = 1 / (1 + rows * temperature)
    return Gaussian(variance * temperature * sums, (1 + variance) ** 0.5)


def with_sds(sds, y, **options):
    fits = {t: Gaussian(np.zeros(np.shape(y)), sd) for t, sd in sds.items()}
    return compare_temperatures(fits, y, Gaussian(np.zeros(np.shape(y)), 1.0), **options)


def test_the_location_model_matches_reference_values():
    plug_in = Gaussian(np.full(10, -0.15), 1.0)
    fits = {t: location(np.full(10, -1.5), 10, t) for t in reversed(GRID)}
    distances = compare_temperatures(fits, TEN, plug_in).table["tv_to_plug_in"]
    assert_allclose(distances, [0.159911, 0.100457, 0.038184, 0.021544, 0.004805], atol=1e-6)

    left_out = compare_temperatures({t: location(-1.5 - TEN, 9, t) for t in GRID}, TEN, plug_in)
    nll = [1.486393, 1.456365, 1.452151, 1.457571, 1.466559]
    assert_allclose(left_out.table["nll"], nll, atol=1e-6)
    assert left_out.equivalent_range == (0.01, 5)
    assert "every temperature tried, 0.01 to 5" in repr(left_out)


def test_ties_are_those_of_a_paired_t_test():
    y, sds = np.random.default_rng(0).normal(size=300), dict(enumerate([2, 1.1, 1, 0.97, 0.5], 1))
    sweep = with_sds(sds, y)
    nll = np.array([-stats.norm(0, sd).logpdf(y) for sd in sds.values()])
    differences = nll - nll[nll.mean(axis=1).argmin()]
    assert_allclose(sweep.table["nll_se"], stats.sem(differences, axis=1))
    assert sweep.equivalent_range == (2, 4)
    assert sweep.verdict == "temperatures 2 to 4 predict equally well"


def test_regions_are_judged_apart_and_one_row_picks_no_winner():
    y = np.random.default_rng(0).normal(size=400) * np.repeat([1, 3], 200)
    sweep = with_sds({0.1: 3.0, 1: 1.0}, y, extrapolating=np.arange(400) >= 200)
    assert sweep.inside.verdict == "temperature 1 predicts best; none higher was tried"
    assert sweep.outside.verdict == "temperature 0.1 predicts best; none lower was tried"
    assert "Outside the data (200 test rows)" in repr(sweep)
    assert len(sweep.plot(Figure().subplots()).get_legend().get_texts()) == 3
    drawn = sweep.plot_distance(Figure().subplots()).lines[1].get_ydata()
    assert_allclose(drawn, sweep.outside.table["tv_to_plug_in"])

    lone = with_sds({0.1: 3.0, 1: 1.0}, y, extrapolating=np.arange(400) == 0)
    assert lone.outside.equivalent_range == (0.1, 1)
    assert with_sds({1: 1.0}, y).outside is None


def test_scores_agree_with_evaluate_under_weights_censoring_and_two_targets():
    rng = np.random.default_rng(0)
    dist, y = PosteriorPredictive(rng.normal(size=(5, 40, 2)), 0.5), rng.normal(size=(40, 2))
    options = {"sample_weight": rng.integers(3, size=40), "censored": rng.random(40) < 0.3}
    found = compare_temperatures({1: dist}, y, dist, level=0.8, **options).table.iloc[0]
    expected = summarise(dist, y, 0.8, **options)
    for name in ("nll", "crps", "coverage"):
        assert found[name] == pytest.approx(expected[name])


def test_the_best_temperature_is_that_of_the_table_when_a_target_has_gaps():
    y = np.random.default_rng(0).normal(size=(400, 2)) * np.repeat([[1.5], [0.5]], 200, axis=0)
    y[200:, 1] = np.nan
    table = with_sds({1: 1.1, 2: 1.3}, y).table
    assert table["nll"].argmin() == table["nll_se"].argmin() == 1


def make_rows(rows, seed, reach=1):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-reach, reach, rows)
    return pd.DataFrame({"x": x}), np.sin(3 * x) + rng.normal(0, 0.3, rows)


TRAIN, TEST = make_rows(100, 0), make_rows(60, 1, reach=3)


@pytest.fixture(scope="module")
def single():
    return temperature_sweep(QUICK, *TRAIN, *TEST, [1])


def test_only_the_posterior_stage_is_repeated_and_nothing_compiles(single, monkeypatch):
    calls, warm_up = [], Run.warm_up
    monkeypatch.setattr(Run, "warm_up", lambda run: calls.append(run) or warm_up(run))
    with compilations() as seen:
        sweep = temperature_sweep(QUICK, *TRAIN, *TEST, [1, 0.05, np.float32(2)])
    assert seen == []
    assert not hasattr(QUICK, "fitted_")

    jobs = [
        (run.plan.kind, run.assumption.sentence, run.seed, len(run.rows.inputs)) for run in calls
    ]
    assert jobs and len(set(jobs)) == len(jobs)

    model = StagedRegressor(effort="quick").fit(*TRAIN)
    assert sweep.table["nll"][1] == pytest.approx(single.table["nll"][0], rel=1e-12)
    assert single.table["nll"][0] == pytest.approx(
        -model.predict_distribution(TEST[0]).log_prob(TEST[1]).mean()
    )
    inside, outside = sweep.inside.table, sweep.outside.table
    assert inside["epistemic_sd"].is_monotonic_decreasing
    assert inside["tv_to_plug_in"][0] > 2 * inside["tv_to_plug_in"][1]
    # At the lowest temperature the prior rules everywhere, so place makes no difference.
    assert (outside["tv_to_plug_in"] > 2 * inside["tv_to_plug_in"])[1:].all()
    assert sweep.inside.equivalent_range[0] > 0.05


def test_a_log_target_has_the_distances_of_its_logarithm(fits):
    # Past the training inputs, doubt grows more slowly on a log scale.
    (X, y), within = TRAIN, ((TEST[0] > TRAIN[0].min()) & (TEST[0] < TRAIN[0].max())).all(axis=1)
    X_test, y_test = TEST[0][within], TEST[1][within]
    single = temperature_sweep(StagedRegressor(target_scale="linear"), X, y, X_test, y_test, [1])
    model = StagedRegressor(effort="quick", target_scale="log")
    found = temperature_sweep(model, X, np.exp(y), X_test, np.exp(y_test), [1]).inside.table
    assert_allclose(found["tv_to_plug_in"], single.inside.table["tv_to_plug_in"], rtol=1e-3)
    assert_allclose(found["nll"], single.inside.table["nll"] + y_test[~single.extrapolating].mean())


def test_a_row_outside_the_bounds_is_named_and_not_scored(fits):
    X, y = TEST[0], np.where(np.arange(60) == 4, -9, TEST[1])
    with pytest.warns(RuledOutWarning, match="rules out -9 in row 4. Such rows are not scored"):
        sweep = temperature_sweep(StagedRegressor(bounds=(-5, None)), *TRAIN, X, y, np.arange(1, 3))
    assert len(sweep.weights) == 59 and np.isfinite(sweep.table["nll"]).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"temperatures": [1, 0]}, "each temperature must be a positive"),
        ({"temperatures": [np.nan]}, "each temperature must be a positive"),
        ({"temperatures": 0.5}, "temperatures must list some"),
        ({"model": StagedRegressor(method="none")}, "stops before the posterior stage"),
        ({"model": "model.tercet"}, "must be a StagedRegressor"),
        ({"censored": np.ones(100)}, "^every row is censored"),
        ({"test_censored": np.ones(60)}, "in the test rows: every row is censored"),
        ({"y_test": TEST[1][:5]}, "in the test rows: X has 60 rows but y has 5"),
        ({"y_test": np.zeros((60, 2))}, "in the test rows: y has 2 targets, not 1"),
        ({"X_test": TEST[0].add_prefix("other_")}, "in the test rows: .*'x'"),
    ],
)
def test_bad_input_is_named_before_any_fit(changes, message, monkeypatch):
    monkeypatch.setattr(StagedRegressor, "fit_temperatures", pytest.fail)
    given = dict(zip(["model", "X", "y", "X_test", "y_test"], [QUICK, *TRAIN, *TEST], strict=True))
    with pytest.raises(TercetError, match=message):
        temperature_sweep(**given | changes)


def test_the_example_shows_distances_that_shrink_with_the_rows(tmp_path, fits):
    tables = runpy.run_path(EXAMPLES / "temperature.py")["main"](tmp_path, [20, 128], "quick")
    exact, networks = tables["Normal location"], tables["XSin"]
    assert (exact.filter(like="plug-in").iloc[-1] < 0.001).all()
    assert exact["wrong model, to the truth"].iloc[-1] == pytest.approx(0.3227, abs=0.002)
    assert networks["inside the range"].is_monotonic_decreasing
    assert (tmp_path / "temperature.png").exists()
