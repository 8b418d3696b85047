import numpy as np
import pytest
from linear_gaussian import exact_posterior, make_rows, run, warm_state
from scipy import stats

import tercet
from tercet.checks import log_importance_ratios, psis

X, Y = make_rows()
LOADER = tercet.ArrayLoader(X, Y, 32)


@pytest.fixture(scope="module")
def warm():
    return warm_state(LOADER)


def trained(warm, method, epochs):
    state, options = warm.branch(), tercet.PosteriorStageOptions(epochs)
    stage = tercet.PosteriorStage(method, LOADER, len(X), options, temperature=0.5)
    run(stage, state)
    return stage, state


def test_an_exact_fit_has_constant_ratios(warm):
    ratios = log_importance_ratios(*trained(warm, tercet.Laplace(tune_prior=False), 1))
    assert np.ptp(ratios) < 1e-3
    assert psis(ratios).verdict == "good"


def test_mean_field_ratios_are_those_of_the_closed_form(warm):
    stage, state = trained(warm, tercet.BayesByBackprop(), 100)
    q, (mean, precision) = state.model_components["posterior"], exact_posterior(X, Y, 1, 0.5)
    draws = q.draws(3, 4000).positions
    expected = stats.multivariate_normal(mean, np.linalg.inv(precision)).logpdf(draws)
    expected -= stats.norm(q.loc, q.scale).logpdf(draws).sum(axis=1)
    assert np.ptp(log_importance_ratios(stage, state, seed=3) - expected) < 1e-3

    with pytest.raises(tercet.TercetError, match="need the density"):
        log_importance_ratios(stage, warm)
    stage.subsamples = True
    with pytest.raises(tercet.TercetError, match="need every row"):
        log_importance_ratios(stage, state)
