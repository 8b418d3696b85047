import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_model import log_normal
from scipy import stats

from tercet.checks import total_variation
from tercet.errors import TercetError
from tercet.predictive import Gamma, Gaussian, PosteriorPredictive


def test_tempered_normal_location_model():
    weight = 10 * np.array([0.01, 0.1, 0.5, 1, 5, 100])
    tempered = Gaussian(-0.15 * weight / (1 + weight), np.sqrt(1 + 1 / (1 + weight)))
    to_plug_in = total_variation(tempered, Gaussian(np.full(6, -0.15), 1.0))
    expected = [0.159911, 0.100457, 0.038184, 0.021544, 0.004805, 0.000247]
    np.testing.assert_allclose(to_plug_in, expected, atol=1e-6)
    to_truth = total_variation(tempered[:5], Gaussian(np.zeros(5), 1.0))
    expected = [0.155165, 0.100457, 0.057677, 0.055826, 0.058459]
    np.testing.assert_allclose(to_truth, expected, atol=1e-6)


def test_mixture_against_a_normal():
    mixture = PosteriorPredictive([0.0, 1.0, 3.0], [1.0, 4.0, 0.25])
    assert total_variation(mixture, Gaussian(1.0, 1.0)) == pytest.approx(0.41599, abs=1e-5)
    assert total_variation(mixture, mixture) == 0


@given(st.floats(-30, 30), st.floats(0.01, 14), st.sampled_from([0, 1e9]))
def test_two_normals_match_the_closed_form(mean, log_sd, offset):
    sd = np.exp(log_sd)
    roots = np.sort(np.roots([1 / sd**2 - 1, -2 * mean / sd**2, mean**2 / sd**2 + 2 * log_sd]))
    exact = abs(np.diff(stats.norm.cdf(roots) - stats.norm.cdf(roots, mean, sd))[0])
    p, q = Gaussian(offset, 1.0), Gaussian(offset + mean, sd)
    assert total_variation(p, q) == pytest.approx(exact, abs=1e-6)
    assert total_variation(q, p) == pytest.approx(exact, abs=1e-6)


def test_spikes_a_million_times_narrower_are_found():
    spiked = PosteriorPredictive([0, 0, 0, 0.3141, -1.234], [1, 1, 1, 1e-14, 1e-12])
    assert total_variation(spiked, Gaussian(0.0, 1.0)) == pytest.approx(0.4, abs=1e-5)


def test_the_distance_is_the_same_on_the_log_scale():
    p, q = Gaussian([0.0, 1.0], [1.0, 0.1]), Gaussian([0.5, -1.0], [2.0, 1.5])
    on_logs = total_variation(p, q)
    np.testing.assert_allclose(total_variation(log_normal(p), log_normal(q)), on_logs, atol=1e-6)


def test_different_families_and_supports():
    y = np.linspace(-10, 40, 500_001)
    exact = np.trapezoid(abs(stats.gamma.pdf(y, 2) - stats.norm.pdf(y, 1)), y) / 2
    assert total_variation(Gamma(2.0, 1.0), Gaussian(1.0, 1.0)) == pytest.approx(exact, abs=1e-6)


def test_many_rows_and_targets_match_the_trapezoid_rule():
    generator = np.random.default_rng(0)
    p = PosteriorPredictive(
        generator.normal(size=(80, 100, 2)), generator.gamma(2, size=(80, 100, 2))
    )
    q = Gaussian(p.mean(), p.variance() ** 0.5)
    distances, y = total_variation(p, q), np.linspace(-20, 20, 20_001)
    for index in [(0, 0), (50, 1), (99, 1)]:
        gap = np.exp(p[index].log_prob(y)) - np.exp(q[index].log_prob(y))
        assert distances[index] == pytest.approx(np.trapezoid(abs(gap), y) / 2, abs=1e-4)


def test_rows_must_match():
    with pytest.raises(TercetError, match=r"same rows; got shapes \(2,\), \(3,\)"):
        total_variation(Gaussian(np.zeros(2), 1.0), Gaussian(np.zeros(3), 1.0))
