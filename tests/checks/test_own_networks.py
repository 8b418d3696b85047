import numpy as np
import pytest

from tercet import StagedRegressor, TercetError
from tercet.checks import sbc_regressor

X = np.random.default_rng(0).uniform(-1, 1, (100, 1))


def check(simulations, **settings):
    model = StagedRegressor(effort="quick", **settings)
    return sbc_regressor(model, X, n_simulations=simulations, seed=0)


def test_the_estimator_passes_and_one_that_ignores_its_rows_fails():
    right = check(16)
    assert right.passed and right.ranks.shape == (16, 5)
    assert (right.ranks.nunique() > 4).all()

    prior = check(8, temperature=1e-3)
    assert "log-likelihood: " in prior.verdict and not prior.n_failed
    assert prior.ranks["log-likelihood"].median() == prior.n_draws


def test_a_model_without_a_posterior_is_refused():
    with pytest.raises(TercetError, match="stops before the posterior stage"):
        check(8, method="none")
