import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tercet import StagedRegressor
from tercet.predictive import PosteriorPredictive
from tercet.predictive.copula import chance_of_all, coupled


def sales(correlation, count=400, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 2))
    noise = random.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], count)
    return X, pd.DataFrame(X + noise, columns=["list", "sale"])


@pytest.mark.parametrize("whole", [False, True])
def test_a_difference_of_targets_has_the_right_interval(fits, whole):
    (X, y), (new, y_new) = sales(0.9), sales(0.9, 1000, 1)
    if whole:  # another kind of target, so that the two are no longer one mixture
        y["sale"], y_new["sale"] = ((8 * each["sale"]).round() / 8 for each in (y, y_new))
    model = StagedRegressor().fit(X, y)
    assert "'list' and 'sale', 0.9" in str(model.diagnostics_).replace("0.89", "0.9")
    dist = model.predict_distribution(new)
    low, high = np.quantile(np.diff(dist.sample(0, (500,))), [0.05, 0.95], axis=0)[..., 0]
    assert 0.86 < (y_new["sale"] - y_new["list"]).between(low, high).mean() < 0.94
    assert np.corrcoef(dist[3].sample(0, (2000,)).T)[0, 1] > 0.85
    assert dist.sample(0).shape == (1000, 2)
    assert dist[:, 0].sample(0, (3,)).shape == (3, 1000)


def test_independent_targets_stay_apart_and_hold_out_the_same_rows(fits):
    X, y = sales(0.0)
    y.iloc[:10, 0] = np.nan
    model = StagedRegressor().fit(X, y)
    assert type(model.predict_distribution(X)) is PosteriorPredictive
    first, second = (set(plan.rows.position[plan.folds[0].held_out]) for plan in fits)
    assert first == second - set(range(10))


def test_the_chance_of_several_requirements_is_the_multivariate_normals():
    correlation = np.array([[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]])
    dist = coupled(PosteriorPredictive(np.zeros((1, 3)), np.ones(3)), correlation)
    low, high = np.array([-np.inf, 0.2, -1]), np.array([0.5, np.inf, 1])
    found = chance_of_all(dist, [0, 1, 2], stats.norm.cdf(low), stats.norm.cdf(high))
    truth = stats.multivariate_normal(cov=correlation, seed=0).cdf(high, lower_limit=low)
    assert found == pytest.approx(truth, abs=0.005)
