"""VariationalEM against models whose answers are known in closed form."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.stats import norm
from numpy.testing import assert_allclose

from tercet.errors import TercetError, TrainingError
from tercet.latent import FitWarning, Grouped, VariationalEM

pytestmark = pytest.mark.filterwarnings("ignore:With only")

SIX = np.array([-2.0, 1, 1, 1, 1, 4])


def normal(params, z, x):
    w = params.get("w", 1.0)
    return norm.logpdf(z, params["mu"], w**0.5) + norm.logpdf(x, z).sum()


def normal_model(**options):
    return VariationalEM(normal, {"mu": 0.0, "w": 1.0}, positive=["w"], **options)


def exponential(params, log_z, x):
    return jnp.log(params["rate"]) + 2 * log_z - (x + params["rate"]) * jnp.exp(log_z)


def draw_exponential(rng, params, x):
    return rng.exponential(1 / rng.exponential(1 / params["rate"], len(x)))


EXPONENTIAL = VariationalEM(exponential, {"rate": 3.0}, positive="rate", simulate=draw_exponential)


def two_summed(params, z, x):
    return norm.logpdf(z, 0, params["theta"] ** 0.5).sum() + norm.logpdf(x, z.sum())


def fit_two_summed(mean_field, x=(-3.0, 0, 0, 0, 0, 3), copies=1):
    model = VariationalEM(
        two_summed,
        {"theta": 1.0},
        latent_shape=2,
        mean_field=mean_field,
        nodes=2,
        simulate=lambda rng, params, x: rng.normal(0, np.sqrt(1 + 2 * params["theta"]), len(x)),
    )
    return model.fit(np.tile(x, copies))


def variances(fit):
    return [fit.cov_params(kind).iloc[0, 0] for kind in ("sandwich", "profiled", "naive")]


def test_an_exact_factor_gives_maximum_likelihood_and_its_covariance():
    fit = normal_model().fit(SIX)
    assert fit.params.to_dict() == pytest.approx({"mu": 1, "w": 2})
    assert fit.objective == pytest.approx(-11.809468, abs=1e-6)
    assert_allclose(fit.bse**2, [0.5, 3], rtol=1e-6)
    assert_allclose(fit.cov_params("profiled"), np.diag([0.5, 3]), atol=1e-6)
    assert_allclose(fit.cov_params("naive"), np.diag([1 / 3, 4 / 3]), atol=1e-6)
    assert_allclose(fit.variational_params[:, 0], (2 * SIX + 1) / 3, atol=1e-6)
    assert not jax.config.jax_enable_x64


def test_only_the_sandwich_survives_a_wrong_model_and_a_mean_gets_students_interval():
    fit = VariationalEM(normal, {"mu": 0.0}).fit(SIX)
    assert_allclose(variances(fit), [1 / 2, 1 / 3, 1 / 6])
    half_width = 2.570582 * SIX.std(ddof=1) / np.sqrt(6)
    assert_allclose(fit.conf_int().loc["mu"], [1 - half_width, 1 + half_width], rtol=1e-6)


def test_a_wrong_factor_can_still_be_consistent():
    fit = EXPONENTIAL.fit(np.array([0.25, 0.5, 1, 2, 4]))
    assert fit.params["rate"] == pytest.approx(1)
    assert fit.objective == pytest.approx(-8.266316, abs=1e-6)
    assert_allclose(variances(fit), [0.2289, 0.4929, 0.2], atol=5e-5)


def test_intervals_cover_where_naive_ones_do_not_and_the_test_holds_its_size():
    rng, runs = np.random.default_rng(0), []
    for seed in range(100):
        fit = EXPONENTIAL.fit(draw_exponential(rng, {"rate": 1.0}, np.empty(200)))
        lower, upper = fit.conf_int().loc["rate"]
        naive = (fit.params["rate"] - 1) ** 2 < 1.96**2 * variances(fit)[2]
        runs.append((lower < 1 < upper, naive, fit.consistency_test(seed, 200).passed))
    ours, naive, passed = np.mean(runs, axis=0)
    assert ours >= 0.9 and naive <= 0.83 and passed >= 0.9


def test_an_inconsistent_estimate_is_found_out_and_partly_corrected():
    fit = fit_two_summed(mean_field=True)
    assert fit.params["theta"] == pytest.approx((np.sqrt(33) - 1) / 8)
    assert fit.objective == pytest.approx(-12.424454, abs=1e-6)
    assert_allclose(variances(fit), [0.2307, 0.2209, 0.0586], atol=5e-5)

    test = fit.consistency_test(jax.random.key(0), 2000)
    assert not test.passed and repr(test).startswith("Inconsistent: theta")
    bias, in_se, error, _ = test.table.loc["theta"]
    assert in_se == pytest.approx(bias / fit.bse["theta"])
    assert in_se == pytest.approx(-0.384468 / 0.2307**0.5, abs=3 * error)

    assert fit.one_step("outer").params["theta"] == pytest.approx(0.801490, abs=1e-6)
    assert fit.one_step().params["theta"] == pytest.approx(0.826326, abs=1e-6)
    with pytest.warns(FitWarning, match=r"Call one_step\(\) again"):
        fit_two_summed(mean_field=True, copies=30).one_step()
    with pytest.raises(TercetError, match="before one_step"):
        fit.one_step().consistency_test(0)


@pytest.mark.filterwarnings("ignore:.*off centre")
def test_a_correction_is_taken_whole_unless_it_overshoots_far():
    def step_taken_and_whole(x):
        fit = fit_two_summed(mean_field=True, x=x)
        theta = fit.params["theta"]
        scores = np.square(x) / (1 + 2 * theta) ** 2 - 1 / (1 + 2 * theta)
        return fit.one_step("outer").params["theta"] - theta, scores.sum() / (scores @ scores)

    taken, whole = step_taken_and_whole([1.0, 1, 2, 2, 2, 3])
    assert taken == pytest.approx(whole)
    taken, whole = step_taken_and_whole([2.0, 2, 2, 2, 2, 2.1])
    assert 0 < taken < whole / 2


def test_the_default_factor_keeps_correlations():
    assert fit_two_summed(mean_field=False).params["theta"] == pytest.approx(1)


def test_many_latents_and_array_parameters():
    def log_joint(params, z, x):
        return -0.5 * jnp.sum((z - params["mu"]) ** 2 + (x - z) ** 2)

    x = np.random.default_rng(0).normal(size=(30, 5))
    fit = VariationalEM(log_joint, {"mu": np.zeros(5)}, latent_shape=5, mean_field=True).fit(x)
    assert list(fit.params.index) == [f"mu[{index}]" for index in range(5)]
    assert_allclose(fit.params, x.mean(axis=0), atol=1e-7)
    assert_allclose(fit.cov_params(), np.cov(x.T, ddof=0) / 30, atol=1e-8)


def test_an_elbo_of_ones_own():
    def elbo(params, psi, unit):
        a, log_c = psi
        expected = jnp.exp(a + jnp.exp(2 * log_c) / 2)
        return jnp.log(params["rate"]) + 2 * a - (unit["x"] + params["rate"]) * expected + log_c

    model = VariationalEM(None, {"rate": 3.0}, positive=["rate"], elbo=elbo, psi_start=[0, 0])
    fit = model.fit(pd.DataFrame({"x": [0.25, 0.5, 1, 2, 4]}))
    assert_allclose(variances(fit), [0.2289, 0.4929, 0.2], atol=5e-5)
    with pytest.raises(TercetError, match="pass log_joint"):
        fit.one_step()
    with pytest.raises(TercetError, match="pass simulate"):
        fit.consistency_test(0)


def test_units_of_unequal_size_as_a_list_or_as_rows():
    rng = np.random.default_rng(1)
    sizes = rng.choice([1, 30], 25)
    units = [rng.normal(rng.normal(), 1, size) for size in sizes]
    weights = 1 / (1 + 1 / sizes)
    expected = np.average([unit.mean() for unit in units], weights=weights)

    def draw(rng, params, units):
        return [rng.normal(rng.normal(params["mu"]), 1, len(unit)) for unit in units]

    listed = VariationalEM(normal, {"mu": 0.0}, simulate=draw).fit(units)
    order = rng.permutation(sizes.sum())
    labels, shifts = np.repeat(np.arange(25), sizes), rng.normal(size=25)
    rows = Grouped((np.concatenate(units) + shifts[labels])[order], 7 * labels[order], shifts)
    by_row = VariationalEM(
        lambda params, z, shift: norm.logpdf(z, params["mu"] + shift),
        {"mu": 0.0},
        log_row=lambda params, z, x: norm.logpdf(x, z),
    ).fit(rows)
    for fit in (listed, by_row):
        assert fit.params["mu"] == pytest.approx(expected)
        assert variances(fit)[1] == pytest.approx(1 / weights.sum())
    assert_allclose(by_row.variational_params[:, 0] - listed.variational_params[:, 0], shifts)
    assert listed.consistency_test(0, 500).passed


@pytest.mark.parametrize("scale", [1e3, 1e6])
def test_a_start_far_from_the_answer(scale):
    fit = normal_model().fit(SIX * scale)
    assert_allclose(fit.params, [scale, 3 * scale**2 - 1], rtol=1e-4)


def test_a_variance_at_zero_is_named_and_has_no_error():
    with pytest.warns(FitWarning, match="'w' is estimated at zero"):
        fit = normal_model().fit(np.tile(SIX, 2) / 3)
    assert fit.params["w"] == 0 and np.isnan(fit.bse["w"])
    assert fit.bse["mu"] == pytest.approx(np.sqrt(1 / 3 / 12), rel=1e-4)


def test_a_failure_to_converge_is_named():
    with pytest.raises(TrainingError, match="did not converge within max_iterations=2: '"):
        normal_model(max_iterations=2).fit(SIX * 100)


def test_parameters_that_the_data_do_not_identify_are_named():
    def log_joint(params, z, x):
        return -((z - params["a"] - params["b"]) ** 2) - (x - z) ** 2 - params["c"] ** 2

    with pytest.raises(TrainingError, match="do not identify 'a', 'b':"):
        VariationalEM(log_joint, {"a": 0.0, "b": 0.0, "c": 1.0}).fit(SIX)


def test_a_parameter_that_runs_away_is_named():
    model = VariationalEM(lambda params, z, x: -(z**2) - jnp.exp(-params["a"]), {"a": 0.0})
    with pytest.raises(TrainingError, match="'a' runs to infinity"):
        model.fit(SIX)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: normal_model().fit(SIX[:2]), "got 2 groups for 2 parameters"),
        (lambda: normal_model().fit([]), "got 0 groups"),
        (lambda: normal_model().fit({"x": np.append(SIX, np.nan)}), r"units\['x'\] must be finite"),
        (lambda: normal_model().fit({"x": SIX, "y": SIX[1:]}), "share their first axis"),
        (lambda: normal_model().fit(Grouped(SIX, SIX)), "log_row and Grouped"),
        (lambda: normal_model(elbo=normal), "elbo and psi_start"),
        (lambda: normal_model(latent_shape=9, nodes=9), "grid of at most"),
        (lambda: normal_model(latent_shape=2).fit(SIX), "must return one number"),
        (lambda: VariationalEM(normal, {"w": 0.0}, positive=["w"]), "positive, finite"),
        (lambda: VariationalEM(normal, {"mu": 0.0}, positive=["nu"]), "one of 'mu'; got 'nu'"),
        (lambda: EXPONENTIAL.fit(np.array([1.0, 2, -9])), "did not converge for 1 of 3 groups"),
    ],
)
def test_bad_input_is_refused(attempt, message):
    with pytest.raises(TercetError, match=message):
        attempt()
