import itertools

import jax
import numpy as np
import pytest
from blackjax.diagnostics import psis_weights
from matplotlib.figure import Figure

from tercet.checks import psis, vsbc
from tercet.checks.variational import walk_reaches
from tercet.errors import TercetError


def test_the_walks_p_value_is_exact():
    assert walk_reaches(32, 200) == pytest.approx(0.047522, abs=1e-6)
    furthest = abs(np.cumsum(list(itertools.product([-1, 1], repeat=9)), axis=1)).max(axis=1)
    for distance in range(11):
        assert walk_reaches(distance, 9) == pytest.approx(np.mean(furthest >= distance))


def test_vsbc_holds_its_size_for_any_symmetric_distribution():
    samples = np.random.default_rng(0).beta(0.3, 0.3, size=(200, 600))
    assert (vsbc(samples).table["p_value"] <= 0.05).mean() == pytest.approx(0.0475, abs=0.02)


def test_vsbc_names_the_direction():
    p = np.random.default_rng(0).beta(2, 1, size=200)
    result = vsbc({"low": p, "high": 1 - p})
    assert list(result.table["verdict"]) == ["biased low", "biased high"]
    assert repr(result).startswith("VSBC failed on 200")
    assert len(result.plot(Figure().subplots()).patches) == 2
    with pytest.raises(TercetError, match="between 0 and 1"):
        vsbc([0.2, 7])


def test_smoothed_weights_match_blackjax():
    ratios = np.random.default_rng(0).gamma(2, 0.6, 400)  # 3 sqrt(400) needs no rounding
    with jax.enable_x64(True):
        weights, k_hat = jax.device_get(jax.jit(psis_weights)(ratios))
    assert psis(ratios).k_hat == pytest.approx(k_hat)
    assert psis(ratios).log_weights == pytest.approx(weights)


@pytest.mark.parametrize(
    ("k", "k_hat", "verdict"),
    [(0.2, 0.219311, "good"), (0.5, 0.498313, "good"), (0.9, 0.870321, "unreliable")],
)
def test_k_hat_matches_reference_values(k, k_hat, verdict):
    result = psis(-k * np.log((np.arange(4000) + 0.5) / 4000) - 1e4)
    assert result.k_hat == pytest.approx(k_hat, abs=1e-6)
    assert result.verdict == verdict == result.table["verdict"][0]
    assert result.plot(Figure().subplots()).lines[0].get_ydata()[-1] == pytest.approx(1)


def test_an_exact_fit_is_good_and_a_hopeless_one_is_not():
    noise = np.random.default_rng(0).normal(size=4000)
    exact = psis(np.float32(3 + 1e-7 * noise))
    assert (exact.passed, round(exact.effective_draws)) == (True, 4000)
    assert not psis(1e4 * noise).passed


@pytest.mark.parametrize("ratios", [np.zeros(10), np.zeros((50, 2)), np.full(50, np.nan)])
def test_unusable_ratios_are_refused(ratios):
    with pytest.raises(TercetError, match="log_ratios must"):
        psis(ratios)
