"""The one recipe of stages that the estimator and StagedNetwork share."""

from dataclasses import replace

import numpy as np
import pytest
from linear_gaussian import NOISE_SD, exact_posterior
from numpy.testing import assert_allclose
from small_runs import LONG, Constant, X, Y, adam, compilations, linear

import tercet
from tercet.stages.recipe import StageRecipe

RECIPE = StageRecipe(
    method=tercet.SGHMC(),
    epochs=40,
    variance_epochs=10,
    posterior_epochs=100,
    num_draws=64,
    optimizer=adam(0.05),
)
LOADER = tercet.ArrayLoader(X, Y, 32)


@pytest.fixture(scope="module")
def warm():
    return RECIPE.warm_up(linear(), Constant(), LOADER)


def test_only_a_chain_that_samples_its_noise_and_is_judged_later_goes_unguarded():
    unguarded = replace(RECIPE, noise="averaged", judged_out_of_fold=True)
    assert not unguarded.is_safeguarded
    for change in [{"noise": "fixed"}, {"judged_out_of_fold": False}, {"method": tercet.Laplace()}]:
        assert replace(unguarded, **change).is_safeguarded


def test_a_run_goes_on_from_its_last_draw_to_the_posterior_of_more_rows(warm):
    first = RECIPE.infer(warm.branch(), tercet.ArrayLoader(X[:32], Y[:32], 32))
    assert_allclose(first.last_family().start, first.positions[-1])
    draws = replace(RECIPE, posterior_epochs=30).infer_from(first.last_family(), LONG)
    mean, precision = exact_posterior(X, Y)
    sd = np.diag(np.linalg.inv(precision)) ** 0.5 * draws.moments(X)[1].mean() ** 0.5 / NOISE_SD
    assert_allclose((draws.positions.mean(axis=0) - mean) / sd, 0, atol=0.5)
    assert_allclose(draws.positions.std(axis=0), sd, rtol=0.3)


def test_another_burn_in_or_thinning_compiles_nothing(warm):
    RECIPE.infer(warm.branch(), LOADER)
    with compilations() as seen:
        for method in tercet.SGHMC(burn_in=20), tercet.SGHMC(burn_in=80, thinning=5):
            assert replace(RECIPE, method=method).infer(warm.branch(), LOADER).num_draws == 64
    assert seen == []
