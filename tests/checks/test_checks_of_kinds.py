"""The checks on counts, zeros, bounds and mixtures, and under censoring from below."""

import numpy as np
import pytest
from known_model import KINDS, brute_force, known_predictive
from numpy.testing import assert_allclose
from scipy import stats

from tercet.checks import calibration, compare_temperatures, predictive_check, total_variation
from tercet.checks.plug_in import plug_in_predictive
from tercet.errors import TercetError
from tercet.latent.effects.counts import PoissonLogNormal
from tercet.predictive import Gaussian, PosteriorPredictive, Recorded, Recording
from tercet.predictive.joined import Joined
from tercet.predictive.scores import summarise
from tercet.predictive.shared_effects import SharedEffects
from tercet.predictive.warps import Log

pytestmark = pytest.mark.filterwarnings("error")
MEANS = np.linspace(0, 1.5, 500)
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def independent_outcomes(dist):
    """From the seed that `calibration` also has by default."""
    return dist.quantile(np.random.default_rng(0).random(dist.shape))


@every_kind
def test_calibration_passes_the_truth_and_fails_a_shift(kind):
    dist = known_predictive(*kind, MEANS)
    y = independent_outcomes(dist)
    assert calibration(dist, y).passed
    assert not calibration(known_predictive(*kind, MEANS - 1.2), y).passed
    limit = dist.quantile(0.7)
    below = np.where(y <= limit, "below", "")
    assert calibration(dist, np.maximum(y, limit), censored=below).passed
    assert calibration(dist, np.minimum(y, limit), censored=y >= limit).passed


def test_a_true_poisson_predictive_passes():
    y = np.random.default_rng(0).poisson(np.exp(MEANS - 1))
    assert calibration(PoissonLogNormal(MEANS - 1, 0.0, 0.0), y).verdict == "calibrated"
    assert calibration(PoissonLogNormal(MEANS - 1.5, 0.0, 0.0), y).verdict == "biased low"


def test_a_draw_may_be_certain_of_its_value():
    dist = Recorded(PosteriorPredictive(np.full((2, 50), -99.0), 1.0), Recording(low=0, step=1))
    assert calibration(dist, np.zeros(50)).table["coverage"].iloc[-3] == pytest.approx(0.9)
    assert not calibration(dist, np.ones(50)).passed
    assert predictive_check(dist, np.zeros(50), np.sum, n_replicates=20).passed
    assert not total_variation(dist, dist[::-1]).any()


def test_rows_censored_from_below_are_filled_in_under_their_limit():
    dist, y = Gaussian(np.zeros(50), 1.0), np.zeros(50)
    sides = ["below"] * 49 + [""]
    result = predictive_check(dist, y, np.sum, censored=sides, n_replicates=200)
    assert result.observed.mean() == pytest.approx(-49 * stats.halfnorm.mean(), abs=1)


def test_a_censored_count_may_equal_its_limit():
    dist = Recorded(Gaussian(np.zeros(200), 1.0), Recording(step=1))
    sides = np.arange(200) > 0
    result = predictive_check(
        dist, np.ones(200), lambda y: np.mean(y == 1), censored=sides, n_replicates=50
    )
    exact = 1 - stats.norm.sf(1.5) / stats.norm.sf(0.5)
    assert result.observed.mean() == pytest.approx(exact, abs=0.02)


def test_rows_of_different_units_do_not_share_their_effects():
    effect = np.random.default_rng(0).normal(size=(64, 1)) * np.ones(100)
    labels = np.broadcast_to(np.arange(100), (1, 64, 100))
    dist = PosteriorPredictive(effect, 1e-6, SharedEffects(effect, np.ones((1, 64, 100)), labels))
    sums = predictive_check(dist, np.zeros(100), np.sum).replicated
    assert sums.std() == pytest.approx(10, rel=0.1)


@every_kind
def test_the_distance_is_half_the_sum_of_the_differences(kind):
    p = known_predictive(*kind, np.array([0.2, 1.0]))
    likelihood, shape = kind
    q = known_predictive(likelihood, np.add(shape, 0.2), np.array([0.2, 1.3]), 0.8, shifts=[0.0])
    exact = [abs(masses(p[row]) - masses(q[row])).sum() / 2 for row in (0, 1)]
    assert_allclose(total_variation(p, q), exact, atol=1e-6)
    assert_allclose(total_variation(q, p), exact, atol=1e-6)


def masses(dist):
    y, mass = brute_force(dist)
    return np.bincount(np.unique(y, return_inverse=True)[1], mass)


def test_distances_between_families_of_counts():
    counts = Recorded(Gaussian(2.0, 0.3), Recording(Log(-1.0), low=0, step=1))
    for p, q in [
        (PoissonLogNormal(1.8, 0.0, 0.0), counts),
        (PoissonLogNormal(5.0, 0.0, 0.0), PoissonLogNormal(5.1, 0.04, 0.0)),
        (Recorded(Gaussian(3.0, 4.0), Recording(low=2, high=9, step=1)), counts),
    ]:
        y = np.arange(1000)
        exact = abs(np.diff(p.cdf(y) - q.cdf(y), prepend=0)).sum() / 2
        assert total_variation(p, q) == pytest.approx(exact, abs=1e-9)
    with pytest.raises(TercetError, match="rounded to the same values"):
        total_variation(counts, Gaussian(7.0, 2.0))


@every_kind
def test_the_plug_in_is_the_central_fit_under_the_same_recording(kind):
    dist = known_predictive(*kind, MEANS[::100], shifts=[-0.4, 0.4, 0.0, 0.1, -0.1])
    centre, plug_in = known_predictive(*kind, MEANS[::100], shifts=[0.0]), plug_in_predictive(dist)
    assert (plug_in.step, plug_in.bounds) == (dist.step, dist.bounds)
    assert_allclose(total_variation(plug_in, centre), 0, atol=1e-9)


def test_temperatures_are_compared_on_targets_of_different_kinds():
    def fit(doubt):
        shifts, kinds = [-doubt, 0, doubt], [KINDS["counts"], KINDS["zeros"]]
        return Joined.of([known_predictive(*kind, MEANS[::5], shifts=shifts) for kind in kinds])

    fits = {0.1: fit(1.5), 1: fit(0.1)}
    y, sides = independent_outcomes(fits[1]), np.resize(["", "", "", "below", "above"], 100)
    sweep = compare_temperatures(fits, y, plug_in_predictive(fits[1]), censored=sides)
    assert sweep.equivalent_range == (1, 1)
    assert sweep.table["nll"][1] == pytest.approx(summarise(fits[1], y, censored=sides)["nll"])
    own = total_variation(fits[0.1][:, 1], plug_in_predictive(fits[1][:, 1]))
    assert_allclose(sweep.scores["tv_to_plug_in"][0, :, 1], own)
    assert calibration(fits[1], y).passed
    assert predictive_check(fits[1], y, np.sum, censored=sides, n_replicates=40).passed

    y[7, 0] = -2
    with pytest.raises(TercetError, match="rules out y = -2 in row 7"):
        compare_temperatures(fits, y, fits[1])
    compare_temperatures(fits, y, fits[1], sample_weight=np.arange(100) != 7)
