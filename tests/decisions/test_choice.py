import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_model import log_normal
from scipy import stats

from tercet.decisions import Between, decide, newsvendor, newsvendor_cost
from tercet.errors import TercetError
from tercet.predictive import Gamma, Gaussian, PosteriorPredictive

DEMAND = Gaussian(100.0, 20.0)
COSTS = {"under_cost": 3, "over_cost": 1}
# Three draws in which the actions are worth (1, 2, 0), and one in which they are worth (1, -6, 3).
FOUR_DRAWS = PosteriorPredictive([0.0, 0.0, 0.0, 1.0], 0.3)


def payoff(action, y):
    return {"safe": 1.0, "bold": 2 - 8 * y, "hedge": 3 * y}[action]


def stocking(stock, y):
    return -3 * np.maximum(y - stock, 0) - np.maximum(stock - y, 0)


def test_the_best_action_may_be_best_in_no_draw():
    result = decide(FOUR_DRAWS, ["safe", "bold", "hedge"], payoff, preference=[0.2, 0.2, 0.6])
    np.testing.assert_allclose(result.expected_utility, [1, 0, 0.75], atol=1e-9)
    np.testing.assert_allclose(result.probability_optimal, [0, 0.75, 0.25])
    np.testing.assert_allclose(result.policy, [0.269958, 0.099312, 0.630730], atol=1e-6)
    assert result.value_of_information == pytest.approx(1.25)
    assert result.best == "hedge"
    assert result.table["policy[hedge]"][0] == result.policy[2]
    assert decide(FOUR_DRAWS, ["safe", "bold", "hedge"], payoff).best == "safe"


def test_a_weak_preference_changes_nothing_and_zero_forbids():
    actions, liking = ["safe", "bold", "hedge"], {"hedge": 0.6, "bold": 0.2, "safe": 0.2}
    assert decide(FOUR_DRAWS, actions, payoff, preference=liking, strength=1e-3).best == "safe"
    result = decide(FOUR_DRAWS, actions, payoff, preference=lambda action: action != "bold")
    np.testing.assert_allclose(result.probability_optimal, [0.75, 0, 0.25])
    assert result.value_of_information == pytest.approx(0.5)


def test_ties_are_shared():
    result = decide(Gaussian(0.0, 1.7), [-1, 1, 0], lambda a, y: a * y - (a == 0))
    np.testing.assert_allclose(result.probability_optimal, [0.5, 0.5, 0])
    assert result.best == -1


@given(st.floats(-5, 5), st.floats(-6, 6), st.sampled_from([0, 1e6]))
def test_steps_and_kinks_are_integrated_exactly(z, log_sd, offset):
    dist = Gaussian(offset + 0.3, np.exp(log_sd))
    threshold = float(dist.loc + z * dist.scale)
    step = decide(dist, [threshold], lambda a, y: y > a).expected_utility
    assert step == pytest.approx(stats.norm.sf(z), rel=1e-5)
    kink = decide(dist, [threshold], stocking).expected_utility
    assert kink == pytest.approx(-newsvendor_cost(dist, threshold, **COSTS), rel=1e-6)


@pytest.mark.parametrize(
    ("dist", "tolerance"),
    [
        (log_normal(Gaussian(1.0, 0.3)), 1e-7),
        (log_normal(Gaussian(0.0, 2.0)), 1e-4),
        (Gamma(3.0, 2.0), 1e-6),
        (Gamma(0.5, 2.0), 1e-3),
        (PosteriorPredictive([0.0, 1.0, 30.0], [1e-20, 4.0, 1e-6]), 1e-5),
    ],
)
def test_skewed_and_spiky_outcomes(dist, tolerance):
    result = decide(dist, ["mean", "tail"], lambda a, y: y if a == "mean" else y > 1.234)
    expected = [dist.mean(), 1 - dist.cdf(1.234)]
    np.testing.assert_allclose(result.expected_utility, expected, rtol=tolerance)


def test_a_staircase_and_a_utility_in_jax():
    floor = decide(Gaussian(0.3, 500.0), [0], lambda a, y: np.floor(y))
    assert floor.expected_utility == pytest.approx(-0.2, abs=0.01)
    in_jax = decide(DEMAND, [100], lambda a, y: jnp.abs(y - a))
    assert in_jax.expected_utility == pytest.approx(20 * (2 / np.pi) ** 0.5, rel=1e-5)


def test_actions_may_change_the_outcome():
    minutes = {
        "bus": PosteriorPredictive([[20.0, 20.0], [30.0, 22.0]], 16.0),
        "bike": Gaussian([27.0, 29.0], 2.0),
    }
    result = decide(minutes, ["bike", "bus"], lambda way, y: y < 30)
    bus = stats.norm.cdf([[2.5, 2.5], [0, 2]])
    bike = stats.norm.cdf([1.5, 0.5])
    np.testing.assert_allclose(result.expected_utility.T, [bike, bus.mean(axis=0)], atol=1e-7)
    assert list(result.best) == ["bike", "bus"]
    np.testing.assert_allclose(result.probability_optimal, [[0.5, 0.5], [0, 1]])
    gain = (bus[0, 0] - bike[0]) / 2
    np.testing.assert_allclose(result.value_of_information, [gain, 0], atol=1e-7)


def test_many_rows_need_little_memory_and_do_not_affect_each_other():
    generator = np.random.default_rng(0)
    dist = PosteriorPredictive(generator.normal(100, 5, size=(40, 400, 2)), 400.0)
    tracemalloc.start()
    result = decide(dist, range(60, 160, 10), stocking)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # all the densities at once would take over 50 MB
    exact = -newsvendor_cost(dist, 110, **COSTS)
    np.testing.assert_allclose(result.expected_utility[..., 5], exact, rtol=1e-7)
    assert decide(dist[:0], [1, 2], stocking).expected_utility.shape == (0, 2, 2)


@pytest.mark.parametrize("high", [200, 1e7])
def test_a_range_finds_the_newsvendors_stock(high):
    result = decide(DEMAND, Between(0, high), stocking)
    assert result.best == pytest.approx(113.489795, abs=0.01)
    assert result.expected_utility == pytest.approx(-25.422126, abs=1e-5)
    assert result.value_of_information == 0


def test_a_range_values_information():
    dist = PosteriorPredictive(np.random.default_rng(0).normal(100, [15, 1], size=(50, 2)), 400.0)
    result, stock = decide(dist, Between(0, 1e4), stocking), newsvendor(dist, **COSTS)
    np.testing.assert_allclose(result.best, stock, atol=0.01)
    informed = newsvendor_cost(dist, stock, **COSTS) - 25.422126
    np.testing.assert_allclose(result.value_of_information, informed, rtol=0.01)


def test_a_range_finds_a_narrow_peak_and_respects_its_ends():
    hit = decide(DEMAND, Between(-1e6, 1e6), lambda guess, y: abs(y - guess) < 2)
    assert hit.best == pytest.approx(100, abs=0.1)
    assert decide(DEMAND, Between(0, 90), stocking).best == 90


def test_a_preference_over_a_range_pulls_the_choice():
    def best(preference):
        span = Between(-5, 5)
        return decide(Gaussian(2.0, 1.0), span, lambda a, y: -((a - y) ** 2), preference=preference)

    assert best(lambda a: np.exp(-(a**2))).best == pytest.approx(1, abs=1e-3)
    assert best(lambda a: a <= 0.7).best == pytest.approx(0.7, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"utility": lambda a, y: np.log(y)}, "returned NaN for action 1 at y = -"),
        ({"utility": lambda a, y: np.nan}, "returned NaN for action 1"),
        ({"utility": lambda a, y: np.where(y > 99, -np.inf, 0)}, "returned -inf"),
        ({"utility": lambda a, y: y[:, None]}, "one number for each y"),
        ({"utility": lambda a, y: y.mean()}, "one number for each y"),
        ({"utility": lambda a, y: None}, "one number for each y"),
        ({"utility": 3}, "must be a function"),
        ({"actions": []}, "actions must be a list"),
        ({"dist": np.zeros(3)}, "must be a predictive"),
        ({"dist": Gaussian(np.nan, 1.0)}, "finite centre"),
        ({"dist": Gaussian(0.0, 0.0)}, "variance above zero"),
        ({"dist": {1: DEMAND}}, "no entry for action 2"),
        ({"dist": {1: DEMAND, 2: DEMAND[None]}}, "one shape"),
        ({"preference": [1]}, "needs 2 weights"),
        ({"preference": [1, -1]}, "action 2 has -1"),
        ({"preference": [0, 0]}, "zero for every action"),
        ({"preference": [1, 1], "actions": Between(0, 1)}, "must be a function"),
        ({"strength": 0}, "strength must be a positive"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(TercetError, match=message):
        decide(**{"dist": DEMAND, "actions": [1, 2], "utility": stocking, **change})


@pytest.mark.parametrize("ends", [(1, 1), (0, np.inf), ("a", "b")])
def test_a_range_needs_two_finite_ends(ends):
    with pytest.raises(TercetError, match="low < high"):
        Between(*ends)
