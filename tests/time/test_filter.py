"""The filter against the Gaussian process that it stands for, from that process's closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tercet.likelihoods import NormalMixture, Outputs
from tercet.terms.groups import LearntGroups
from tercet.terms.time import filtering
from tercet.terms.time.dynamics import Dynamics, Paces
from tercet.terms.time.filtering import Cells, Layer, States, take_in
from tercet.terms.time.noise import reshaped, typical

SEASONS, NOISE, LEVEL = np.array([[7.0, 1], [7.0, 2]]), 0.6, 4.0


@pytest.fixture(scope="module", autouse=True)
def gaussian_filter():
    """With no bound on a pull or a slope, and a constant scale, the filter is exact."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(filtering, "MOST_PULL", np.inf)
        patch.setattr(filtering, "_SCALE_MEMORY", np.inf)
        patch.setattr(filtering, "_MOST_CLIMB", 1e9)
        yield


def some_paces(rng):
    sds = rng.uniform(0.05, 1, len(Paces._fields))
    return Paces(*sds[:, None])._replace(slope_life=np.array([6.0]), swing_life=np.array([2.5]))


def kernel(paces, start, a, b):
    """The slope is an Ornstein-Uhlenbeck process, and the level its integral from `start`."""
    p, (a, b) = Paces(*(each[0] for each in paces)), np.meshgrid(a, b, indexing="ij")
    s, t, life = a - start, b - start, p.slope_life
    fades = np.exp(-s / life) + np.exp(-t / life) - np.exp(-abs(s - t) / life) - 1
    k = LEVEL + p.slope**2 * life * (2 * np.minimum(s, t) + life * fades)
    k += p.level**2 * np.minimum(s, t) + p.trend**2 * a * b + p.shock**2 * (a == b)
    k += p.swing**2 * np.exp(-abs(a - b) / p.swing_life)
    for length, order in SEASONS:
        size = p.first_season**2 + p.season**2 * np.minimum(s, t) / length
        k += size / order * np.cos(2 * np.pi * order * (a - b) / length)
    return k


def layer(paces, start, count=1):
    dynamics = Dynamics(paces, SEASONS)
    return Layer(dynamics, States.first(dynamics, np.full(count, start), 1, LEVEL, np.ones(count)))


def cells(times, series, values):
    ones = np.ones(len(times))
    return Cells(times, series, values[:, None, None], ones, 0 * ones)


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_forecasts_at_uneven_dates_are_the_conditional_of_the_process(seed):
    rng = np.random.default_rng(seed)
    paces, times, y = some_paces(rng), np.sort(rng.uniform(-30, 0, 12)), rng.normal(size=12)
    shared, later = layer(paces, times[0]), np.array([0.5, 1, 4, 20])
    take_in(cells(times, np.zeros(12, int), y), np.array([NOISE]), shared, None, may_jump=False)

    seen = kernel(paces, times[0], times, times) + NOISE**2 * np.eye(12)
    between = kernel(paces, times[0], later, times)
    covariance = kernel(paces, times[0], later, later) - between @ np.linalg.solve(seen, between.T)
    mean, variance = shared.forecast(np.zeros(4, int), later)
    assert_allclose(mean.ravel(), between @ np.linalg.solve(seen, y), atol=1e-7)
    assert_allclose(variance.ravel(), covariance.diagonal(), rtol=1e-7)

    covariance -= paces.shock**2 * np.eye(4)
    sds, states = np.sqrt(covariance.diagonal()), shared.states
    found = shared.dynamics.correlations(states.covariance[0], times[-1], later - times[-1])
    assert_allclose(found, covariance / np.outer(sds, sds), atol=1e-7)


def test_one_date_of_several_series_updates_both_layers_exactly():
    rng = np.random.default_rng(0)
    common, apart, y, now = some_paces(rng), some_paces(rng), rng.normal(size=5), np.zeros(5)
    shared, own = layer(common, 0.0), layer(apart, 0.0, 5)
    take_in(cells(now, np.arange(5), y), np.array([NOISE]), shared, own, may_jump=False)

    of_all, of_each = (kernel(each, 0, now[:1], now[:1]).item() for each in (common, apart))
    inverse = np.linalg.inv(of_all + (of_each + NOISE**2) * np.eye(5))
    mean, variance = own.forecast(np.arange(5), now)
    assert_allclose(mean.ravel(), of_each * inverse @ y)
    assert_allclose(variance.ravel(), of_each - of_each**2 * inverse.diagonal())
    mean, variance = shared.forecast(np.zeros(1, int), now[:1])
    assert_allclose(mean.item(), of_all * np.sum(inverse @ y))
    assert_allclose(variance.item(), of_all - of_all**2 * inverse.sum())


def test_a_mixture_takes_the_forecasts_moments_and_turns_gaussian_as_the_drift_grows():
    noise, ones = NormalMixture(), np.ones((1, 2))
    skewed = Outputs(0 * ones, ones, np.array([0, 0, 1.5, 2, 0.5, 0.5])[:, None, None] * ones)
    found = reshaped(noise, skewed, 3 * ones, 0.5 * ones, np.array([[0.0, 1e4]]))
    centre, variance = typical(noise, found)
    assert_allclose(centre, 3)
    assert_allclose(variance, [[0.5, 1e4 + 0.5]])
    dist = noise.distribution(*found)
    leaning = ((dist.mean() - dist.quantile(0.5)) / np.sqrt(variance)).ravel()
    first = noise.distribution(*skewed)
    at_first = (first.mean() - first.quantile(0.5)) / np.sqrt(typical(noise, skewed)[1])
    assert_allclose(leaning, [at_first[0, 0], 0], atol=0.01)
    assert leaning[0] > 0.1


def test_a_mixture_whose_limit_binds_takes_the_forecasts_moments_too():
    noise, ones = NormalMixture(limit=2.0), np.ones((1, 1))
    mostly_third = Outputs(0 * ones, ones, np.array([1.5, 4, 0, 2, 0, -1.5])[:, None, None] * ones)
    centre, variance = typical(noise, reshaped(noise, mostly_third, 3 * ones, 0.6 * ones, 0.8))
    assert_allclose([centre, variance], [3 * ones, 1.4 * ones], rtol=0.03)


def test_a_new_groups_effects_have_the_conjugate_posterior_in_any_number_of_updates():
    rng = np.random.default_rng(0)
    loadings, residual, keys = rng.normal(size=(2, 1, 6)), rng.normal(size=(1, 6)), np.full(6, 9)
    learnt = LearntGroups.of_none(2, 1)
    for part in (slice(2), slice(2, 6)):
        arrays = loadings[..., part], residual[:, part], np.full((1, 1), 0.3)
        learnt = learnt.after(keys[part], *arrays, np.zeros(0, np.uint32))
    shifts, left = learnt.given(np.array([9] * 5 + [8]), loadings)

    prior = loadings[:, 0].T @ loadings[:, 0]
    gain = prior @ np.linalg.inv(prior + 0.3 * np.eye(6))
    assert_allclose(shifts[0], np.r_[(gain @ residual[0])[:5], 0])
    assert_allclose((left[:, 0].T @ left[:, 0])[:5, :5], (prior - gain @ prior)[:5, :5])
    assert_allclose(left[..., 5], loadings[..., 5])
