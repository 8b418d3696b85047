import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from tercet.checks import predictive_check
from tercet.errors import TercetError
from tercet.predictive import Gaussian, PosteriorPredictive
from tercet.predictive.shared_effects import SharedEffects

STANDARD = Gaussian(np.zeros(50), 1.0)
Y = np.random.default_rng(0).normal(size=50)


def test_p_value_of_the_maximum_matches_its_closed_form():
    result = predictive_check(STANDARD, Y, max)
    assert result.p_value == pytest.approx(1 - stats.norm.cdf(Y.max()) ** 50, abs=0.04)
    assert result.passed
    assert "max passed" in repr(result)


def test_a_replicate_takes_all_its_rows_from_one_draw():
    dist = PosteriorPredictive(np.array([[-10.0], [10.0]]) * np.ones(50), 1.0)
    assert predictive_check(dist, Y + 10, np.std, n_replicates=100).replicated.max() < 2


def test_a_statistic_may_depend_on_the_draw():
    def discrepancy(y, draw):
        return np.sum((y - draw.mean()) ** 2 / draw.variance())

    result = predictive_check(STANDARD, Y, discrepancy)
    assert result.p_value == pytest.approx(stats.chi2.sf(Y @ Y, 50), abs=0.04)


@pytest.mark.parametrize(("factor", "p_value"), [(2.0, 0.0), (0.5, 1.0)])
def test_a_wrong_spread_fails(factor, p_value):
    result = predictive_check(STANDARD, factor * Y, np.std, n_replicates=200)
    assert (result.passed, result.p_value) == (False, p_value)
    assert result.plot(Figure().subplots()).lines[0].get_xdata()[0] == np.std(factor * Y)


def test_ties_do_not_fail_a_model():
    assert predictive_check(STANDARD, Y, lambda y: np.sum(y > 9), n_replicates=50).passed


def test_censored_rows_are_filled_in_above_their_bound():
    sales = np.minimum(Y, 0)
    assert not predictive_check(STANDARD, sales, np.max, n_replicates=200).passed
    result = predictive_check(STANDARD, sales, np.sum, censored=Y > 0, n_replicates=400)
    expected = sales.sum() + (Y > 0).sum() * stats.halfnorm.mean()
    assert result.table["observed"][0] == pytest.approx(expected, abs=0.5)


def test_new_groups_keep_their_own_effects_when_some_rows_are_censored():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    held = rng.normal(0, 2, (100, 1)) * np.ones(200)
    loadings = np.full((1, *held.shape), 2.0)
    effects = SharedEffects(held, loadings, np.broadcast_to(group, loadings.shape))
    dist, y = Gaussian(held, 1.0).pooled(effects), rng.normal(rng.normal(0, 2, 40)[group])
    spread, mean = (
        predictive_check(dist, np.minimum(y, 3), statistic, censored=y > 3, n_replicates=200)
        for statistic in (np.std, np.mean)
    )
    assert spread.passed
    assert spread.replicated.mean() == pytest.approx(5**0.5, rel=0.05)
    assert mean.replicated.std() == pytest.approx((4 / 40 + 1 / 200) ** 0.5, rel=0.15)


@pytest.mark.parametrize("statistic", [np.abs, lambda y: np.nan, lambda y: None, "std"])
def test_a_statistic_must_give_one_number(statistic):
    with pytest.raises(TercetError, match="statistic must"):
        predictive_check(STANDARD, Y, statistic)
