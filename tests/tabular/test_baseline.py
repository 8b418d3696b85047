import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import BayesianRidge

from tercet.terms.line import LinearBaseline


@pytest.mark.parametrize(("rows", "noise"), [(200, 0.5), (200, 0.0), (8, 0.5)])
def test_the_line_equals_scikit_learns_with_weights_twin_columns_and_too_few_rows(rows, noise):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(1, 1, (rows, 12)), rng.uniform(0.2, 2, rows)
    X[:, 1], X[:, 2] = X[:, 0], 0
    y = 3 + X[:, 0] - X[:, 5] + noise * rng.normal(size=rows)
    ours, theirs = LinearBaseline.fit(X, y, weight, 0), BayesianRidge().fit(X, y, weight)
    assert_allclose(ours.slopes, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept, theirs.intercept_, atol=1e-5)
    assert_allclose(ours.covariance, theirs.sigma_, atol=1e-5)
    assert_allclose(ours.noise, (1 + 1 / weight.sum()) / theirs.alpha_, rtol=1e-3)
