"""Decisions on counts, zeros, bounds and mixtures, against sums over every outcome."""

import numpy as np
import pytest
from known_model import KINDS, brute_force, known_predictive
from numpy.testing import assert_allclose
from scipy import stats

from tercet.decisions import Between, decide, newsvendor, newsvendor_cost, plan_stock
from tercet.errors import TercetError
from tercet.latent.effects.counts import BinomialLogitNormal, PoissonLogNormal
from tercet.predictive import Gaussian, Mixture, PosteriorPredictive, Recorded, Recording
from tercet.predictive.joined import Joined
from tercet.predictive.warps import Log

COSTS = {"under_cost": 3, "over_cost": 1}
MEANS = np.array([0.1, 1.4])
DISTS = {name: known_predictive(*kind, MEANS) for name, kind in KINDS.items()}
DISTS["poisson"] = PoissonLogNormal(MEANS, 0.2, 0.05)
DISTS["binomial"] = BinomialLogitNormal(MEANS, 1.0, 0.1, trials=np.array([1, 12]))
every_kind = pytest.mark.parametrize("dist", DISTS.values(), ids=DISTS)


def stocking(stock, y):
    return -3 * np.maximum(y - stock, 0) - np.maximum(stock - y, 0)


def by_brute_force(dist, utility, actions):
    y, mass = brute_force(dist)
    return np.array([mass @ utility(action, y) for action in actions])


@every_kind
def test_listed_actions_get_their_expected_utilities(dist):
    actions = [-1, 0, 0.75, 1, 2, 6]
    result, draws = decide(dist, actions, stocking), dist[1].components()
    each = np.array([by_brute_force(draws[s], stocking, actions) for s in range(draws.shape[0])])
    assert_allclose(result.expected_utility[1], each.mean(axis=0), rtol=1e-5)
    informed = each.max(axis=1).mean() - each.mean(axis=0).max()
    assert result.value_of_information[1] == pytest.approx(informed, abs=1e-5)
    atoms = decide(dist, [0, 1], lambda a, y: y == a).expected_utility.T
    assert_allclose(atoms, [dist.cdf(a) - dist.cdf_below(a) for a in (0, 1)], atol=1e-6)


@every_kind
def test_the_stock_is_possible_and_the_best_of_any_range(dist):
    stock = newsvendor(dist, **COSTS)
    assert (np.clip(stock, *dist.bounds) == stock).all()
    found = decide(dist, Between(-3, 50), stocking)
    if dist.step:
        assert np.isin(stock, brute_force(dist[1])[0]).all()
    assert_allclose(found.best, stock, atol=0 if dist.step else 2e-3)
    assert_allclose(-found.expected_utility, newsvendor_cost(dist, stock, **COSTS), rtol=1e-4)


@every_kind
def test_the_cost_of_any_stock_is_the_sum_over_outcomes(dist):
    stocks = [-2, 0, 0.37, 2, 9, 300]
    found = [newsvendor_cost(dist, stock, **COSTS)[1] for stock in stocks]
    assert_allclose(found, -by_brute_force(dist[1], stocking, stocks), rtol=1e-5)


def test_a_poisson_choice_matches_scipy():
    result = decide(PoissonLogNormal(np.log(7.0), 0.0, 0.0), range(15), stocking)
    exact = [stats.poisson(7).expect(lambda y, a=a: stocking(a, y)) for a in range(15)]
    assert_allclose(result.expected_utility, exact, rtol=1e-8)
    assert result.best == stats.poisson(7).ppf(0.75)


@pytest.mark.parametrize(
    "dist",
    [
        Recorded(Gaussian(3.0, 1.5), Recording(Log(-1.0), low=0, step=1)),
        Recorded(Gaussian(900.0, 2000.0), Recording(low=0, high=5000, step=1)),
        Recorded(PosteriorPredictive([3.2, 9000.0], 1e-4), Recording(low=0, step=1)),
    ],
    ids=["skewed", "wide", "far apart"],
)
def test_counts_with_too_many_values_to_list_lose_little(dist):
    y = np.arange(500_000.0)
    mass, stocks = np.diff(dist.cdf(y), prepend=0), [0, 40, 1500]
    exact = [mass @ stocking(stock, y) for stock in stocks]
    assert_allclose(decide(dist, stocks, stocking).expected_utility, exact, rtol=1e-4)
    assert_allclose([-newsvendor_cost(dist, s, **COSTS) for s in stocks], exact, rtol=1e-4)
    even = decide(dist, [0], lambda a, y: np.where(y % 1 == 0, y == 0, np.nan))
    assert even.expected_utility == pytest.approx(mass[0])


@pytest.mark.parametrize("step", [0, 1])
def test_an_outcome_that_is_certain_is_no_error(step):
    dist = Recorded(PosteriorPredictive([-90.0, -80.0], 1.0), Recording(low=0, step=step))
    assert_allclose(decide(dist, [0, 2], stocking).expected_utility, [0, -2], atol=1e-12)
    assert decide(dist, Between(-1, 5), stocking).best == 0
    assert_allclose(plan_stock(dist, **COSTS), [0, 0, 0], atol=1e-12)


def test_targets_of_different_kinds_each_get_their_own_decision():
    targets = [DISTS[name] for name in ("counts", "zeros", "two modes")]
    joined, actions = Joined.of(targets), [0, 1, 4]
    listed = decide(joined, actions, stocking).expected_utility
    ranged = decide(joined, Between(0, 9), stocking).best
    plan = np.array(plan_stock(joined, **COSTS, at_least=1.5))
    for k, own in enumerate(targets):
        assert_allclose(listed[:, k], decide(own, actions, stocking).expected_utility)
        assert_allclose(ranged[:, k], newsvendor(own, **COSTS), atol=2e-3)
        assert_allclose(plan[..., k], plan_stock(own, **COSTS, at_least=1.5))


def test_a_least_amount_is_rounded_up_to_a_possible_one():
    counts = plan_stock(DISTS["counts"], **COSTS, at_least=1.2)
    assert counts.decision.tolist() == [2, newsvendor(DISTS["counts"], **COSTS)[1]]
    y, mass = brute_force(DISTS["counts"][0])
    assert counts.shortage_probability[0] == pytest.approx(mass[y > 2].sum())
    assert counts.expected_cost[0] == pytest.approx(-mass @ stocking(2, y), rel=1e-5)
    cents = Recorded(Gaussian(0.0, 0.01), Recording(step=0.01))
    assert plan_stock(cents, **COSTS, at_least=0.07).decision == 0.07
    assert plan_stock(Gaussian(0.0, 1.0), **COSTS, at_least=1.2).decision == 1.2
    with pytest.raises(TercetError, match="at_least must be a finite number"):
        plan_stock(cents, **COSTS, at_least=np.nan)


@pytest.mark.parametrize(
    "dist",
    [
        PoissonLogNormal(np.nan, 0.1, 0.0),
        Recorded(Gaussian(np.nan, 1.0), Recording(low=0, step=1)),
        Mixture(Gaussian([0.0, 1.0], 1.0), [np.nan, 0.0]),
        Recorded(Mixture(Gaussian([0.0, 1.0], 1.0), [np.nan, 0.0]), Recording(step=1)),
    ],
)
def test_nothing_is_chosen_from_nan(dist):
    for choose in (
        lambda: decide(dist, [0, 1], stocking),
        lambda: decide(dist, Between(0, 1), stocking),
        lambda: newsvendor(dist, **COSTS),
        lambda: newsvendor_cost(dist, 1, **COSTS),
    ):
        with pytest.raises(TercetError, match="finite"):
            choose()
