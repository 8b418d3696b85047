import itertools

import numpy as np
import pytest

from tercet.checks.uniformity import Uniformity, pointwise_band, simultaneous_band


@pytest.mark.parametrize(
    ("count", "bins", "level", "coverage", "at_tenth", "at_half"),
    [
        (100, 20, 0.0085, 0.952359, (3, 19), (37, 63)),
        (200, 100, 0.00353, 0.950456, (9, 33), (79, 121)),
        (1000, 100, 0.002669, 0.950061, (73, 130), (453, 547)),
    ],
)
def test_band_matches_reference_values(count, bins, level, coverage, at_tenth, at_half):
    band = simultaneous_band(count, bins)
    assert level <= band.pointwise_level < 1.012 * level
    assert band.coverage == pytest.approx(coverage, abs=1e-6)
    for edge, limits in ((bins // 10, at_tenth), (bins // 2, at_half)):
        assert (band.lower[edge - 1], band.upper[edge - 1]) == limits


def test_a_pointwise_band_covers_far_too_little():
    assert pointwise_band(200, 100, 0.05).coverage == pytest.approx(0.549269, abs=1e-6)


def test_coverage_is_the_share_of_all_possible_ranks_that_pass():
    outcomes = itertools.product(range(4), repeat=5)
    passed = [Uniformity.of(np.array(ranks), 4, alpha=0.2).passed for ranks in outcomes]
    assert np.mean(passed) == pytest.approx(simultaneous_band(5, 4, 0.2).coverage)
    assert np.mean(passed) >= 0.8


def test_band_holds_its_level_for_a_million_ranks():
    band = simultaneous_band(10**6, 20)
    below = np.random.default_rng(0).multinomial(10**6, [0.05] * 20, 20_000).cumsum(axis=1)[:, :-1]
    inside = ((band.lower <= below) & (below <= band.upper)).all(axis=1)
    assert inside.mean() == pytest.approx(0.95, abs=0.005)


def test_gamma_matches_its_reference_value():
    ranks = np.array([0, 0, 0, 0, 1, 2, 3, 4, 4, 4])
    assert Uniformity.of(ranks, 5).gamma == pytest.approx(0.241748, abs=1e-6)


def test_ranks_piled_at_one_end_are_bias_not_width():
    assert Uniformity.of(np.full(200, 99), 100).verdict == "biased low"
    assert Uniformity.of(np.full(200, 0), 100).verdict == "biased high"
