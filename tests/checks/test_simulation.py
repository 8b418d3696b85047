import jax
import jax.numpy as jnp
import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import signal

from tercet.checks import sbc, vsbc
from tercet.errors import TercetError
from tercet.predictive.numerics import numpy_generator

# Ten values from N(theta, 1) under a N(0, 1) prior, summarised by their mean.
SD = 11**-0.5
QUANTITIES = {
    "theta": lambda theta, mean: theta,
    "log_likelihood": lambda theta, mean: -5 * (mean - theta) ** 2,
}


def simulate(key):
    theta, noise = numpy_generator(key).normal(size=2)
    return theta, theta + noise / 10**0.5


def posterior(width=1.0, shift=0.0, draws=99):
    def fit(key, mean):
        return mean * 10 / 11 + SD * (shift + width * numpy_generator(key).normal(size=draws))

    return fit


def chain(correlation, length):
    def fit(key, mean):
        noise = numpy_generator(key).normal(size=length)
        noise[1:] *= (1 - correlation**2) ** 0.5
        return mean * 10 / 11 + SD * signal.lfilter([1], [1, -correlation], noise)

    return fit


def run(fit, quantities=QUANTITIES, **options):
    return sbc(simulate, fit, quantities, **{"n_simulations": 200, "seed": 0, **options})


def test_an_exact_posterior_passes_with_all_its_draws():
    result = run(posterior())
    assert (result.passed, result.verdict, result.n_draws) == (True, "calibrated", 99)
    assert result.ranks.shape == (200, 2)
    assert (result.table["score"] > 0).all()
    assert len(result.plot(Figure().subplots()).lines) == 2


def test_an_exact_posterior_fails_at_the_nominal_rate():
    runs = [run(posterior(draws=9), n_simulations=30, seed=each, alpha=0.3) for each in range(100)]
    assert 0.15 < np.mean([not result.passed for result in runs]) < 0.38


@pytest.mark.parametrize(
    ("fit", "verdict", "centred"),
    [
        (posterior(width=0.5), "too narrow", True),
        (posterior(width=0.0), "too narrow", True),
        (posterior(width=2.0), "too wide", True),
        (posterior(shift=0.5), "biased high", False),
        (posterior(shift=-0.5), "biased low", False),
    ],
)
def test_a_wrong_posterior_is_caught_and_vsbc_sees_only_bias(fit, verdict, centred):
    result = run(fit)
    assert not result.passed
    assert result.tests["theta"].verdict == verdict
    assert f"theta: {verdict}" in repr(result)
    assert vsbc(result.probabilities[["theta"]]).passed == centred


def test_only_the_log_likelihood_catches_the_prior():
    result = run(lambda key, mean: numpy_generator(key).normal(size=99))
    assert list(result.table["passed"]) == [True, False]


def test_ties_are_broken_at_random():
    quantities = {"sign": lambda theta, mean: theta > 0, "constant": lambda theta, mean: mean}
    assert run(posterior(), quantities).passed
    assert not run(posterior(shift=3), quantities).passed


def test_a_correct_chain_is_thinned_and_passes():
    result = run(chain(0.9, 600))
    assert result.passed
    assert 30 < result.n_draws < 55  # the median's indicator takes about 13 steps to forget


def test_a_stuck_chain_is_not_thinned_into_passing():
    result = run(chain(0.999, 100))
    assert "too narrow" in result.verdict
    assert "run it longer" in result.verdict


def test_failed_fits_are_counted():
    def fragile(key, mean):
        if mean > 1.5:
            raise FloatingPointError("diverged")
        return posterior()(key, mean) * (np.nan if mean < -1.5 else 1)

    result = run(fragile)
    reasons = {"FloatingPointError: diverged", "draws that are not finite"}
    assert set(result.failures.values()) == reasons
    assert result.n_failed + len(result.ranks) == 200
    assert not result.passed
    assert f"{result.n_failed} of 200 fits failed" in result.verdict


def test_threads_share_one_compilation_and_change_nothing():
    traces = []

    @jax.jit
    def simulate_in_jax(key):
        theta, noise = jax.random.normal(key, (2,))
        return {"theta": theta}, theta + noise / 10**0.5

    @jax.jit
    def fit(key, mean):
        traces.append(mean.dtype)
        return {"theta": mean * 10 / 11 + SD * jax.random.normal(key, (99,))}

    quantities = {
        "in JAX": lambda parameters, mean: jnp.abs(parameters["theta"] - mean),
        "in Python": lambda parameters, mean: abs(float(parameters["theta"]) - float(mean)),
    }
    with jax.enable_x64(True):
        threaded, serial = (
            sbc(
                simulate_in_jax, fit, quantities, n_simulations=20, seed=jax.random.key(0), n_jobs=n
            )
            for n in (3, 1)
        )
    assert traces == [np.float64]
    pd.testing.assert_frame_equal(threaded.ranks, serial.ranks)
    assert serial.ranks["in JAX"].equals(serial.ranks["in Python"])


def test_a_dask_backend_is_honoured():
    distributed = pytest.importorskip("distributed")

    def on_a_worker(key, mean):
        distributed.get_worker()
        return posterior()(key, mean)

    cluster = {"processes": False, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(protocol="tcp://", **cluster), joblib.parallel_config("dask"):
        result = run(on_a_worker, n_simulations=8, n_jobs=-1)
    pd.testing.assert_frame_equal(result.ranks, run(posterior(), n_simulations=8).ranks)


@pytest.mark.parametrize(
    ("fit", "quantities", "message"),
    [
        (lambda key, mean: 1 / 0, QUANTITIES, "all 5 fits failed; the first: ZeroDivisionError"),
        (lambda key, mean: mean, QUANTITIES, "leading draw axis"),
        (lambda key, mean: {"theta": np.zeros(9)}, QUANTITIES, "leading draw axis"),
        (lambda key, mean: np.zeros(int(100 + 20 * mean)), QUANTITIES, "as many draws"),
        (posterior(), {"pair": lambda theta, mean: [theta, mean]}, "'pair' must return a scalar"),
        (posterior(), {"bad": lambda theta, mean: np.nan}, "'bad' is NaN"),
        (posterior(), {}, "quantities must map names"),
    ],
)
def test_bad_input_is_named(fit, quantities, message):
    with pytest.raises(TercetError, match=message):
        run(fit, quantities, n_simulations=5)
