"""The scorers inside scikit-learn's searches, on a stand-in whose scores are known."""

import pickle

import numpy as np
import pytest
import scoringrules
import sklearn
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from tercet import coverage_scorer, crps_scorer, nll_scorer
from tercet.predictive import Gaussian
from tercet.predictive.scores import summarise

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 1))
ERRORS = RNG.normal(size=60) * np.tile([1, 4], 30)
Y, WEIGHTS = X[:, 0] + ERRORS, np.tile([50.0, 1.0], 30)
ALL_ROWS = [(np.arange(60), np.arange(60))]
SCORING = {"nll": nll_scorer, "crps": crps_scorer, "in": coverage_scorer}
EACH_ROW = {
    "nll": stats.norm.logpdf(ERRORS),
    "crps": -scoringrules.crps_normal(ERRORS, 0.0, 1.0, backend="numpy"),
    "in": np.abs(ERRORS) < stats.norm.ppf(0.95),
}


class FirstColumn(RegressorMixin, BaseEstimator):
    def __init__(self, sd=1.0):
        self.sd = sd

    def fit(self, X, y, sample_weight=None, censored=None):
        self.censored_apart_ = censored is not None
        return self

    def predict(self, X):
        return X[:, 0]

    def predict_distribution(self, X):
        return Gaussian(X[:, 0], self.sd)


@pytest.fixture(params=[False, True], ids=["plain", "routed"])
def model(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield FirstColumn().set_fit_request(sample_weight=True) if request.param else FirstColumn()


@pytest.mark.parametrize("names", [["nll"], list(SCORING)])
def test_a_search_with_a_dict_of_scorers_is_weighted(model, names):
    scoring = {name: SCORING[name] for name in names}
    search = GridSearchCV(model, {"sd": [1.0, 3.0]}, scoring=scoring, refit="nll", cv=ALL_ROWS)
    assert search.fit(X, Y).best_params_ == {"sd": 3.0}
    assert search.fit(X, Y, sample_weight=WEIGHTS).best_params_ == {"sd": 1.0}
    for name in names:
        expected = np.average(EACH_ROW[name], weights=WEIGHTS)
        assert search.cv_results_[f"mean_test_{name}"][0] == pytest.approx(expected)


def test_a_search_with_one_scorer_is_weighted_after_pickling(model):
    search = GridSearchCV(model, {"sd": [1.0]}, scoring=nll_scorer, cv=ALL_ROWS)
    search = pickle.loads(pickle.dumps(search)).fit(X, Y, sample_weight=WEIGHTS)
    assert search.best_score_ == pytest.approx(np.average(EACH_ROW["nll"], weights=WEIGHTS))
    assert nll_scorer(search, X, Y, WEIGHTS) == search.best_score_


def test_cross_validation_without_weights(model):
    scores = cross_validate(model, X, Y, scoring=SCORING, cv=2)
    for name, values in EACH_ROW.items():
        assert scores[f"test_{name}"].mean() == pytest.approx(values.mean())


LIMITS, LIMITED = np.minimum(Y, 1.0), Y > 1
WITH_LIMITS = {
    "nll": np.where(LIMITED, stats.norm.logsf(1, X[:, 0]), EACH_ROW["nll"]).mean(),
    "crps": EACH_ROW["crps"][~LIMITED].mean(),
    "in": summarise(Gaussian(X[:, 0], 1.0), LIMITS, censored=LIMITED)["coverage"],
}


@pytest.mark.parametrize("given", ["texts", "routed flags"])
def test_censored_rows_are_scored_as_limits(given):
    with sklearn.config_context(enable_metadata_routing=given != "texts"):
        model, y, params = FirstColumn(), np.where(LIMITED, ">1", Y.astype(object)), {}
        if given != "texts":
            model, y, params = model.set_fit_request(censored=True), LIMITS, {"censored": LIMITED}
        scores = cross_validate(model, X, y, scoring=SCORING, cv=ALL_ROWS, params=params)
    assert {name: scores[f"test_{name}"].item() for name in SCORING} == pytest.approx(WITH_LIMITS)


def test_flags_that_never_reach_the_scorer_are_missed_aloud():
    with pytest.warns(UserWarning, match="the scorer got none"):
        cross_validate(FirstColumn(), X, LIMITS, scoring=nll_scorer, params={"censored": LIMITED})


def test_direct_calls_take_a_pipeline_a_column_and_a_level():
    pipeline = make_pipeline(FunctionTransformer(np.negative), FirstColumn()).fit(X, Y)
    half = np.average(np.abs(ERRORS) < stats.norm.ppf(0.75), weights=WEIGHTS)
    assert coverage_scorer(pipeline, -X, Y, sample_weight=WEIGHTS, level=0.5) == pytest.approx(half)
    assert coverage_scorer(pipeline, -X, y=Y[:, None]) == pytest.approx(EACH_ROW["in"].mean())
