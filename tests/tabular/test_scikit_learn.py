import io

import joblib
import numpy as np
import pytest
from scipy import stats
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import parametrize_with_checks

import tercet
from tercet.tabular.fitting import recipe

QUICK = tercet.StagedRegressor(effort="quick")
X = np.random.default_rng(0).normal(size=(200, 2))
Y = X[:, 0] + np.random.default_rng(1).normal(0, 0.5, 200)
CHECKS_OF_TRAINING = ["check_fit2d_1sample", "check_fit2d_1feature", "check_fit_idempotent"]
EXPECTED = {"check_sample_weight_equivalence_on_dense_data": "equal only in distribution"}


@parametrize_with_checks([QUICK], expected_failed_checks=lambda _: EXPECTED)
def test_estimator_checks(estimator, check, monkeypatch, request):
    # Each new shape of table compiles anew. Most checks are of what happens around the networks,
    # and for those an exact line stands in for them.
    if check.func.__name__ not in CHECKS_OF_TRAINING:
        request.getfixturevalue("fits")
    tiny = recipe.Effort(kinds=2, folds=1, runs=1, steps=0.1, legs=1, draws=16)
    monkeypatch.setitem(recipe.EFFORTS, "quick", tiny)
    check(estimator)


def test_scorers_reach_through_a_pipeline_and_match_the_truths_scores():
    scoring = {"nll": tercet.nll_scorer, "crps": tercet.crps_scorer, "in": tercet.coverage_scorer}
    found = cross_validate(make_pipeline(StandardScaler(), QUICK), X, Y, cv=2, scoring=scoring)
    assert -found["test_nll"].mean() == pytest.approx(stats.norm(scale=0.5).entropy(), abs=0.15)
    assert -found["test_crps"].mean() == pytest.approx(0.5 / np.sqrt(np.pi), rel=0.15)
    assert found["test_in"].mean() == pytest.approx(0.9, abs=0.06)


def test_a_search_prefers_the_better_temperature_and_survives_joblib():
    search = GridSearchCV(QUICK, {"temperature": [0.003, 1]}, scoring=tercet.nll_scorer, cv=2)
    assert search.fit(X[:128], Y[:128]).best_params_ == {"temperature": 1}
    joblib.dump(search, stream := io.BytesIO())
    stream.seek(0)
    assert tercet.nll_scorer(joblib.load(stream), X, Y) == tercet.nll_scorer(search, X, Y)
    assert "StagedRegressor" in estimator_html_repr(search.best_estimator_)
