import numpy as np
import pytest
import scoringrules
from scipy import stats

import tercet

RNG = np.random.default_rng(0)
LOC, SCALE, Y = RNG.normal(size=200), RNG.uniform(0.5, 2, 200), RNG.normal(0, 2, 200)
WEIGHT = RNG.integers(0, 4, 200)
DIST = tercet.Gaussian(LOC, SCALE)
METRICS = (
    tercet.NegativeLogLikelihood(),
    tercet.RootMeanSquaredError(),
    tercet.IntervalCoverage(level=0.8),
    tercet.ClosedFormContinuousRankedProbabilityScore(),
    tercet.SampleContinuousRankedProbabilityScore(),
)


def test_a_weight_counts_a_row_that_many_times_in_every_metric():
    loc, scale, y = (np.repeat(array, WEIGHT) for array in (LOC, SCALE, Y))
    lower, upper = stats.norm.interval(0.8, loc, scale)
    crps = scoringrules.crps_normal(y, loc, scale).mean()
    assert tercet.MetricSuite(METRICS, None, 2000).evaluate(DIST, Y, WEIGHT) == {
        "nll": pytest.approx(-stats.norm.logpdf(y, loc, scale).mean()),
        "rmse": pytest.approx(np.mean((y - loc) ** 2) ** 0.5),
        "coverage": pytest.approx(np.mean((lower < y) & (y < upper))),
        "closed_form_crps": pytest.approx(crps),
        "sample_crps": pytest.approx(crps, rel=0.01),
    }


def test_two_samples_estimate_the_crps_without_bias():
    dist, y = tercet.Gaussian(np.zeros(100_000), 1.0), np.zeros(100_000)
    scores = tercet.MetricSuite(METRICS[3:], predictive_sample_count=2).evaluate(dist, y)
    assert scores["sample_crps"] == pytest.approx(scores["closed_form_crps"], rel=0.02)


def test_a_censored_row_enters_the_nll_by_its_tail_and_not_the_rmse():
    censored = Y > 1
    scores = tercet.MetricSuite(METRICS[:2]).evaluate(DIST, Y, censored=censored)
    truth = stats.norm(LOC, SCALE)
    assert scores["nll"] == pytest.approx(
        -np.where(censored, truth.logsf(Y), truth.logpdf(Y)).mean()
    )
    assert scores["rmse"] == pytest.approx(np.mean((Y - LOC)[~censored] ** 2) ** 0.5)


def test_the_predictor_chooses_between_the_mixture_and_one_gaussian():
    dist = tercet.PosteriorPredictive(draws=[[-3.0], [3.0]], aleatoric_variance=[1.0])

    def nll(predictor):
        return tercet.MetricSuite(epoch=METRICS[:1], predictor=predictor).evaluate(dist, [0.0])[
            "nll"
        ]

    assert nll(tercet.PosteriorPredictivePredictor()) == pytest.approx(-stats.norm.logpdf(3))
    assert nll(tercet.GaussianPredictor()) == pytest.approx(-stats.norm.logpdf(0, 0, 10**0.5))


def test_a_custom_metric_is_a_named_function():
    def mae(predictive, targets):
        return abs(predictive.mean() - targets)

    worst = tercet.Metric("worst", lambda predictive, targets: mae(predictive, targets).max())
    expected = {"mae": pytest.approx(abs(LOC - Y).mean()), "worst": abs(LOC - Y).max()}
    assert tercet.MetricSuite((mae, worst)).evaluate(DIST, Y) == expected
    with pytest.raises(tercet.TercetError, match=r"'worst'.*one value per target"):
        tercet.MetricSuite((worst,)).evaluate(DIST, Y, WEIGHT)


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_no_metric_broadcasts_flat_targets(metric):
    with pytest.raises(tercet.TercetError, match=r"targets\[:, None\]"):
        metric(DIST[:, None], Y)


def test_names_must_differ():
    with pytest.raises(tercet.TercetError, match="name="):
        tercet.MetricSuite((tercet.IntervalCoverage(0.5), tercet.IntervalCoverage(0.9)))


def test_rows_that_are_all_censored_have_an_nll_and_no_rmse():
    scores = tercet.MetricSuite(METRICS[:2]).evaluate(DIST, Y, censored=np.ones(200, bool))
    assert scores["nll"] == pytest.approx(-stats.norm.logsf(Y, LOC, SCALE).mean())
    assert np.isnan(scores["rmse"])
