import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from tercet.predictive import Recorded
from tercet.predictive.events import EventAmount, EventCount
from tercet.predictive.shared_effects import SharedEffects

MEANS, DISPERSIONS = np.array([1e-3, 0.7, 12.0, 3000.0]), np.array([2.0, 1e-5, 0.3, 1e-4])
COUNTS = np.array([1.0, 0.0, 30.0, 2950.0])
SCIPYS = stats.nbinom(1 / DISPERSIONS, 1 / (1 + DISPERSIONS * MEANS))


def recorded(events):
    return Recorded(events, events.recording)


def test_a_count_is_scipys_negative_binomial():
    ours = recorded(EventCount(np.log(MEANS), DISPERSIONS))
    assert ours.log_prob(COUNTS) == pytest.approx(SCIPYS.logpmf(COUNTS), abs=1e-6)
    assert ours.cdf(COUNTS) == pytest.approx(SCIPYS.cdf(COUNTS))
    assert ours.log_survival(COUNTS) == pytest.approx(SCIPYS.logsf(COUNTS))
    assert ours.variance() == pytest.approx(SCIPYS.var())
    for level in (0.01, 0.5, 0.9995):
        assert (ours.quantile(level) == SCIPYS.ppf(level)).all()
    every = np.arange(5000)[:, None]
    crps = np.sum((SCIPYS.cdf(every) - (every >= COUNTS)) ** 2, axis=0)
    assert ours.crps(COUNTS) == pytest.approx(crps, rel=1e-3)


def test_training_keeps_its_digits_in_float32_and_its_tails_are_close():
    @jax.jit
    def scores(log_mean, dispersion, y):
        count = EventCount(log_mean, dispersion)
        return count.log_prob(y), jnp.exp(count.log_survival(y + 0.5))

    mass, tail = scores(*map(jnp.float32, (np.log(MEANS), DISPERSIONS, COUNTS)))
    assert mass == pytest.approx(SCIPYS.logpmf(COUNTS), abs=3e-3)
    assert tail[1:] == pytest.approx(SCIPYS.sf(COUNTS)[1:], abs=0.02)


@pytest.mark.parametrize("events", [0.05, 1.0, 20.0])
def test_an_amount_has_the_zeros_and_the_moments_of_a_poisson_sum(events):
    latent = EventAmount(np.log(events * 300), 0.0, np.log(300), 0.5)
    ours = recorded(latent)
    assert ours.cdf(0) == pytest.approx(np.exp(-events)) == np.exp(ours.log_prob(0))
    assert (ours.mean(), ours.variance()) == pytest.approx((events * 300, events * 300**2 * 1.5))
    samples, high = ours.sample(0, (100_000,)), ours.quantile(0.98)
    assert samples.mean() == pytest.approx(ours.mean(), rel=0.05)
    assert np.mean(samples > high) == pytest.approx(0.02, rel=0.1)
    slope = (ours.cdf(high + 0.01) - ours.cdf(high - 0.01)) / 0.02
    assert np.exp(ours.log_prob(high)) == pytest.approx(slope, rel=1e-4)
    assert latent.variance() == pytest.approx(latent.sample(0, (400_000,)).var(), rel=0.06)


def test_a_shared_effect_multiplies_the_mean_of_a_sample():
    effects = SharedEffects(np.zeros((1, 2)), np.full((1, 1, 2), 0.5), np.zeros((1, 1, 2)))
    pooled = recorded(EventCount(np.full((1, 2), np.log(1e4)), 1e-5)).pooled(effects)
    logs = np.log(pooled.sample(0, (4000,)))
    assert logs.std() == pytest.approx(0.5, rel=0.05)
    assert np.corrcoef(logs.T)[0, 1] > 0.99
