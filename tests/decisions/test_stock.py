import numpy as np
import pytest
from known_model import log_normal
from scipy import stats

from tercet.decisions import newsvendor, newsvendor_cost
from tercet.errors import TercetError
from tercet.predictive import Gamma, Gaussian, PosteriorPredictive

DEMAND = Gaussian(100.0, 20.0)
COSTS = {"under_cost": 3, "over_cost": 1}


def test_stock_and_cost_match_reference_values():
    stock = newsvendor(DEMAND, **COSTS)
    assert stock == pytest.approx(113.489795)
    assert newsvendor_cost(DEMAND, stock, **COSTS) == pytest.approx(25.422126)


def test_taking_sales_for_demand_costs_more():
    stock = newsvendor(Gaussian(92.021154, 11.676387), **COSTS)
    assert stock == pytest.approx(99.896758)
    assert newsvendor_cost(DEMAND, stock, **COSTS) == pytest.approx(32.019050)


def test_the_stock_is_the_mixtures_quantile_with_a_cost_per_row():
    dist = PosteriorPredictive(
        np.array([[0.0], [1.0], [3.0]]) * [1, 1], [[1, 1], [4, 4], [0.25] * 2]
    )
    stock = newsvendor(dist, under_cost=[1, 19], over_cost=[19, 1])
    np.testing.assert_allclose(stock, [-1.608177, 3.754361], atol=1e-6)


def test_cost_of_skewed_demand_matches_numerical_integration():
    def cost(y):
        return 3 * max(y - 2, 0) + max(2 - y, 0)

    logs = PosteriorPredictive([0.0, 1.0], [0.25, 0.04])
    exact = (stats.lognorm(0.5).expect(cost) + stats.lognorm(0.2, scale=np.e).expect(cost)) / 2
    assert newsvendor_cost(log_normal(logs), 2, **COSTS) == pytest.approx(exact)
    assert newsvendor_cost(Gamma(3.0, 1.0), 2, **COSTS) == pytest.approx(
        stats.gamma(3).expect(cost)
    )


@pytest.mark.parametrize("cost", [0, -1, np.nan, np.inf, "3", None, [1, 2]])
def test_costs_must_be_positive_numbers(cost):
    with pytest.raises(TercetError, match="under_cost must be a"):
        newsvendor(DEMAND, under_cost=cost, over_cost=1)
