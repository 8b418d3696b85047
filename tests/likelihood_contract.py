"""What every likelihood must satisfy. Each check takes one draw's distribution at two rows."""

import jax
import numpy as np
from numpy.testing import assert_allclose
from scipy import special, stats

MEAN, VARIANCE = np.array([0.3, 1.4]), np.array([0.5, 0.16])


def distribution(likelihood, draws=None):
    rng, size = np.random.default_rng(0), likelihood.shape_size
    mean, variance = MEAN, VARIANCE
    if draws:
        mean, variance = mean + rng.normal(0, 0.4, (draws, 2)), variance * np.ones((draws, 1))
    shape = rng.normal(0, 0.5, (size, *mean.shape)) if size else None
    dist = likelihood.distribution(mean, variance, shape)
    return dist.pooled() if draws else dist


def masses(dist):
    """Points and their masses, from `log_prob` alone: cells, or atoms and a fine midpoint rule."""
    low, high = dist.quantile([1e-11, 1 - 1e-11])
    if dist.step:
        y = np.arange(low, high + dist.step / 2, dist.step).round(9)
        return y, np.exp(dist.log_prob(y)) * np.where(np.isin(y, dist.bounds), 1, dist.step)
    knots = np.unique(np.r_[low, dist.quantile(special.ndtr(np.linspace(-6.5, 6.5, 53))), high])
    edges = np.interp(np.linspace(0, len(knots) - 1, 30_000), range(len(knots)), knots)
    y, atoms = (edges[1:] + edges[:-1]) / 2, np.array([b for b in dist.bounds if np.isfinite(b)])
    order = np.argsort(points := np.r_[y, atoms])
    mass = np.r_[np.exp(dist.log_prob(y)) * np.diff(edges), np.exp(dist.log_prob(atoms))]
    return points[order], mass[order]


def check_against_its_own_masses(dist):
    for row in (dist[0], dist[1]):
        y, mass = masses(row)
        below = np.cumsum(mass)
        assert_allclose(below[-1], 1, atol=1e-4)
        mean, variance = mass @ y, mass @ (y - mass @ y) ** 2
        assert_allclose(row.mean(), mean, atol=3e-3 * variance**0.5)
        assert_allclose(row.variance(), variance, rtol=1e-2)
        at = np.searchsorted(below, levels := np.array([0.03, 0.3, 0.6, 0.97]))
        assert_allclose(row.quantile(levels), y[at], atol=3e-3 * variance**0.5)
        assert_allclose(row.cdf(y[at]), below[at], atol=3e-4)
        assert_allclose(row.cdf_below(y[at]), (below - mass)[at], atol=3e-4)
        assert_allclose(np.exp(row.log_survival(y[at])), 1 - below[at], atol=3e-4)
        assert_allclose(np.exp(row.log_cdf(y[at])), below[at], atol=3e-4)
        # CRPS = E|Y - y| - E|Y - Y'| / 2, and the second term is a sum over the sorted points.
        spread = mass @ (y * (2 * below - mass - 1))
        assert_allclose(row.crps(y[at]), abs(y - y[at, None]) @ mass - spread, rtol=3e-3)


def check_tails(dist):
    """Shortfalls and conditioning, against sums over the masses; tolerance limits, by the draws."""
    y, mass = masses(dist[1])
    below, close = np.cumsum(mass), {"atol": 3e-3 * dist[1].variance() ** 0.5, "rtol": 1e-3}
    for level in (0.4, 0.99):
        for side, beyond in [("upper", below - level), ("lower", 1 - level - (below - mass))]:
            share = np.clip(beyond, 0, mass)
            found = dist.expected_shortfall(level, side)[1]
            assert_allclose(found, share @ y / share.sum(), **close)

    age = y[np.searchsorted(below, 0.3 * below[-2])]
    lasted, left = dist.given_above([y[0] - 1, age]), np.where(y > age, mass, 0)
    left, at = left / left.sum(), y[np.searchsorted(below, [0.05, 0.6, 0.97])]
    assert_allclose(lasted[1].cdf(at), (y <= at[:, None]) @ left, atol=1e-3)
    assert_allclose([lasted.mean()[1], lasted.moment_matched().mean()[1]], left @ y, **close)
    assert_allclose(lasted.variance()[1], left @ (y - left @ y) ** 2, rtol=1e-2)
    assert_allclose(lasted.quantile(0.7)[1], y[np.searchsorted(left.cumsum(), 0.7)], **close)
    assert (lasted.sample(0, (50,))[:, 1] > age).all()

    draws = dist.components()
    assert (draws.cdf_below(np.broadcast_to(dist.tolerance_limit(), draws.shape)) < 0.1001).all()
    upper = dist.tolerance_limit(0.8, side="upper")
    assert (draws.cdf(np.broadcast_to(upper, draws.shape)) > 0.7999).all()


def check_samples(dist):
    samples = dist.sample(0, (3000,))
    low, high = dist.cdf_below(samples), dist.cdf(samples)
    pit = np.random.default_rng(1).uniform(low, high)
    assert min(stats.kstest(column, "uniform").pvalue for column in pit.T) > 1e-3


def check_training_score(likelihood):
    """What the stages compile, in float32, is the distribution's own score, censored or not."""
    dist, size = distribution(likelihood), likelihood.shape_size
    y = dist.sample(0, (30,))
    side = np.resize([0, 0, 0, 1, -1], y.shape).astype(np.int8)
    side[y == dist.bounds[0]] = 0
    side[y == dist.bounds[1]] = 0
    shape = np.random.default_rng(0).normal(0, 0.5, (size, 2)) if size else None
    seen = likelihood.observe(y, side)

    def total(*outputs):
        each = seen.log_score(likelihood.noise.distribution(*outputs))
        return each.sum(), each

    slopes, found = jax.jit(jax.grad(total, (0, 1), has_aux=True))(MEAN, VARIANCE, shape)
    tails = [np.log1p(-dist.cdf_below(y)), np.log(dist.cdf(y))]
    expected = np.select([side > 0, side < 0], tails, dist.log_prob(y))
    assert_allclose(np.asarray(found) + likelihood.log_jacobian(y, side), expected, atol=3e-4)
    change = [total(MEAN + step, VARIANCE, shape)[1].sum(axis=0) for step in (1e-5, -1e-5)]
    assert_allclose(slopes[0], np.subtract(*change) / 2e-5, rtol=2e-3, atol=2e-3)
    assert np.isfinite(slopes[1]).all()


def check_contract(likelihood):
    for dist in (distribution(likelihood), distribution(likelihood, draws=3)):
        check_against_its_own_masses(dist)
        check_samples(dist)
    check_tails(distribution(likelihood, draws=3))
    check_training_score(likelihood)
