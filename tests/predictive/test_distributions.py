import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scoringrules
from hypothesis import given
from hypothesis import strategies as st
from known_model import log_normal
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from tercet.predictive import (
    Gamma,
    Gaussian,
    MomentMatched,
    PosteriorPredictive,
    StudentT,
)

DRAWS = np.array([[0.0, 0.5], [1.0, 0.2], [0.3, -0.4]])
VARIANCES = np.array([[1.0, 0.1], [0.4, 0.2], [0.25, 0.3]])
EVERY_KIND = [
    Gaussian([0.0, 1.0], [1.0, 2.0]),
    MomentMatched([0.0, 1.0], [1.0, 2.0], [0.5, 0.1]),
    Gamma([0.5, 3.0], [2.0, 0.7]),
    PosteriorPredictive(DRAWS, VARIANCES),
    PosteriorPredictive(DRAWS, VARIANCES[0]),
    log_normal(Gaussian([0.0, 1.0], [0.5, 0.2])),
    log_normal(PosteriorPredictive(DRAWS, VARIANCES)),
]
Y = np.array([0.7, 2.0])


def test_mixture_matches_reference_values():
    dist = PosteriorPredictive([0, 1, 3], [1, 4, 0.25])
    summary = dist.moment_matched()
    found = [dist.mean(), summary.aleatoric_variance, summary.epistemic_variance, dist.variance()]
    assert_allclose(found, [1.333333, 1.75, 1.555556, 3.305556], atol=1e-6)
    found = [dist.log_prob(2), summary.log_prob(2), dist.cdf(2), dist.crps(2)]
    assert_allclose(found, [-2.183305, -1.583968, 0.563821, 0.572188], atol=1e-6)
    assert_allclose(dist.quantile([0.05, 0.5, 0.95]), [-1.608177, 1.402315, 3.754361], atol=1e-6)


def test_mixture_scores_match_scoringrules():
    dist = PosteriorPredictive(DRAWS, VARIANCES)
    arguments = (Y, DRAWS.T, np.sqrt(VARIANCES.T))
    assert_allclose(dist.crps(Y), scoringrules.crps_mixnorm(*arguments, backend="numpy"))
    assert_allclose(-dist.log_prob(Y), scoringrules.logs_mixnorm(*arguments, backend="numpy"))


@pytest.mark.parametrize(
    ("dist", "oracle"),
    [
        (Gaussian(1.0, 2.0), stats.norm(1, 2)),
        (Gamma(0.5, 4.0), stats.gamma(0.5, scale=0.25)),
        (log_normal(Gaussian(0.3, 0.6)), stats.lognorm(0.6, scale=np.exp(0.3))),
    ],
)
def test_simple_distributions_match_scipy(dist, oracle):
    y, p = np.array([-1.0, 0.1, 2.5]), np.array([0.0, 0.01, 0.6, 1.0])
    assert_allclose(dist.log_prob(y), oracle.logpdf(y))
    assert_allclose(dist.cdf(y), oracle.cdf(y))
    assert_allclose(dist.log_survival(y), oracle.logsf(y))
    assert_allclose(dist.quantile(p), oracle.ppf(p))
    assert_allclose([dist.mean(), dist.variance()], [oracle.mean(), oracle.var()])


@pytest.mark.parametrize("dist", EVERY_KIND, ids=repr)
class TestEveryKind:
    @pytest.mark.parametrize("y", [-0.5, 0.7])
    def test_crps_is_its_defining_integral(self, dist, y):
        below = integrate.quad(lambda t: dist[0].cdf(t) ** 2, -30, y, points=[-1, 0][: 1 + (y > 0)])
        above = integrate.quad(lambda t: (1 - dist[0].cdf(t)) ** 2, y, 300, points=[1, 10])
        assert_allclose(dist.crps(y)[0], below[0] + above[0], rtol=1e-5)

    def test_samples_follow_the_cdf(self, dist):
        samples = dist.sample(jax.random.key(0), (4000,))
        assert stats.kstest(dist.cdf(samples).ravel(), "uniform").pvalue > 0.001
        assert_allclose(samples.mean(axis=0), dist.mean(), atol=0.15)

    def test_compiled_equals_float64(self, dist):
        def everything(dist, y):
            scores = [dist.log_prob(y), dist.cdf(y), dist.log_survival(y), dist.crps(y)]
            return [*scores, dist.interval(0.8), dist.moment_matched().epistemic_variance]

        compiled = jax.jit(everything)(dist, jnp.asarray(Y))
        for found, expected in zip(compiled, everything(dist, Y), strict=True):
            assert expected.dtype == np.float64
            assert_allclose(found, expected, rtol=2e-4, atol=1e-5)

    def test_column_targets_are_refused(self, dist):
        for score in (dist.log_prob, dist.cdf, dist.crps):
            with pytest.raises(ValueError, match=r"targets\[:, 0\]"):
                score(Y[:, None])


def test_compiled_mixture_samples_follow_the_cdf():
    dist = PosteriorPredictive(DRAWS, VARIANCES)
    samples = jax.jit(lambda dist, key: dist.sample(key, (4000,)))(dist, jax.random.key(0))
    assert stats.kstest(dist.cdf(samples).ravel(), "uniform").pvalue > 0.001


@given(st.integers(0, 10_000), st.floats(1e-9, 1 - 1e-9), st.sampled_from([1e-9, 1.0, 1e9]))
def test_mixture_quantile_inverts_the_cdf(seed, p, unit):
    rng = np.random.default_rng(seed)
    draws, sds = rng.normal(0, 5, (6, 4)), np.exp(rng.normal(0, 2, (6, 4)))
    dist = PosteriorPredictive(draws * unit, (sds * unit) ** 2)
    assert_allclose(dist.cdf(dist.quantile(p)), p, rtol=1e-6)


@pytest.mark.parametrize("level", [0, 1, 90, float("nan")])
def test_impossible_levels_are_refused(level):
    with pytest.raises(ValueError, match="between 0 and 1"):
        Gaussian(0.0, 1.0).interval(level)


def test_mismatched_parameters_are_refused():
    with pytest.raises(ValueError, match="one per target"):
        PosteriorPredictive(np.zeros((3, 4, 1)), np.ones(4))
    with pytest.raises(ValueError, match="one shape"):
        Gaussian(np.zeros((4, 1)), np.ones(4))


def test_the_float32_gamma_density_and_its_slope_match_scipy_at_any_concentration():
    shape = np.geomspace(1e-6, 1e6, 200, dtype=np.float32)
    value, slope = jax.vmap(jax.value_and_grad(lambda a: Gamma(a, 1.0).log_prob(1.0)))(shape)
    assert_allclose(value, stats.gamma.logpdf(1, shape), rtol=1e-6, atol=2e-6)
    assert_allclose(slope, -special.digamma(shape), rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize("kind", [Gaussian, Gamma])
def test_an_integer_seeds_a_distribution_of_jax_arrays_too(kind):
    dist = kind(jnp.ones(2), jnp.ones(2))
    assert_allclose(dist.sample(3), dist.sample(jax.random.key(3)))


def test_a_t_of_two_degrees_of_freedom_or_fewer_has_an_infinite_variance():
    assert [StudentT(0.0, 1.0, df).variance() for df in (1.5, 2, 4)] == [np.inf, np.inf, 2]
