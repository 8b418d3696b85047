"""A likelihood is honoured in every stage, against maximum likelihood by SciPy."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optax
import pytest
from flax import nnx
from likelihood_contract import check_contract
from linear_gaussian import make_rows
from numpy.testing import assert_allclose
from scipy import optimize, stats
from small_runs import Constant, linear, mean_stage, posterior_stage, through, variance_stage

import tercet
from tercet.likelihoods import Bounded, Log, Normal, Rounded, Standardised, Student, Warped
from tercet.predictive import StudentT

X, Z = make_rows(512)
DESIGN = np.c_[np.ones(512), X]
ADAM = optax.adam(optax.cosine_decay_schedule(0.05, 1200))


def warm_start(y, likelihood=None, censored=None):
    loader, mean, variance = tercet.ArrayLoader(X, y, 128, censored=censored), linear(), Constant()
    rest = loader, tercet.SupervisedStageOptions(300)
    first = tercet.MeanStage(
        mean, tercet.create_optimizer(mean, ADAM), *rest, likelihood=likelihood
    )
    second = tercet.GammaVarianceStage(variance, tercet.create_optimizer(variance, ADAM), *rest)
    return through(first, second), loader, np.r_[mean.bias[...], np.ravel(mean.kernel[...])]


def posterior(state, loader, likelihood=None):
    stage = posterior_stage(tercet.Laplace(tune_prior=False), loader, 1, 512, num_draws=256)
    stage.likelihood = likelihood
    return stage, through(stage, state=state).model_components["posterior"]


def test_a_detection_limit_on_a_log_scale_in_large_units():
    limit, below = np.exp(9.5), Z < -0.5
    likelihood = Warped(Standardised(Normal(), centre=10, unit=1), Log())
    y = np.where(below, limit, np.exp(10 + Z))
    state, loader, found = warm_start(y, likelihood, np.where(below, "below", ""))

    def energy(at):
        dist = stats.norm(DESIGN @ at[:3], np.exp(at[3]))
        return -np.where(below[:, 0], dist.logcdf(-0.5), dist.logpdf(Z[:, 0])).sum()

    *beta, log_sd = optimize.minimize(energy, np.zeros(4)).x
    assert_allclose(found, beta, atol=0.01)
    truth = stats.lognorm(np.exp(log_sd), scale=np.exp(10 + DESIGN @ beta))
    dist = posterior(state, loader)[0].predict(X)[:, 0]
    assert_allclose(dist.interval(0.9).T, truth.interval(0.9), rtol=0.06)


def test_a_hurdle_learns_its_share_of_zeros_and_leaves_the_other_rows_their_own_line():
    zero = np.random.default_rng(0).random((512, 1)) < 0.6
    likelihood = Rounded(Bounded(Standardised(Normal(), 20, 1), 0, hurdle="low"), 0.5)
    y = np.where(zero, 0, np.round(2 * (20 + Z)) / 2)
    state, loader, _ = warm_start(y, likelihood)
    stage, found = posterior(state, loader)
    rows = ~zero[:, 0]
    assert_allclose(found.loc[:3], np.linalg.lstsq(DESIGN[rows], y[rows, 0] - 20)[0], atol=0.03)
    chances = stage.predict(X[:1]).components().cdf(0.0)
    assert chances.mean() == pytest.approx(zero.mean(), abs=0.01)
    assert chances.std() == pytest.approx((0.24 / 512) ** 0.5, rel=0.15)


@dataclass(frozen=True, eq=False, repr=False)
class HeavyTailed(tercet.Gaussian):
    def log_prob(self, y):
        return StudentT(self.loc, self.scale, 4.0).log_prob(y)


class HeavyHead(tercet.GaussianHead):
    def __call__(self, x):
        return HeavyTailed(*vars(super().__call__(x)).values())


def test_a_mean_model_with_a_log_prob_of_its_own_keeps_it_in_the_posterior():
    loader, model = tercet.ArrayLoader(X, Z, 128), HeavyHead(2, 1, rngs=nnx.Rngs(0))
    state = through(mean_stage(model, loader), variance_stage(Constant(), loader))
    stage, own = posterior(state.branch(), loader)
    normal = posterior(state.branch(), loader, Normal())[1]
    ratio = np.linalg.norm(own.scale, axis=1) / np.linalg.norm(normal.scale, axis=1)
    assert_allclose(ratio.max(), (5 / 7) ** -0.5, rtol=0.03)
    assert stage.predict(X[:1]).log_prob(Z[:1] + 10) > -20  # a Gaussian's is about -200


def test_the_guides_own_likelihood_passes_the_contract_and_goes_through_the_stages():
    guide = (Path(__file__).parents[2] / "docs" / "stages.md").read_text(encoding="utf-8")
    code = guide.partition("## Your own likelihood")[2].split("```")[1].removeprefix("python")
    exec(code, names := {"np": np, "tercet": tercet, "__name__": "__main__"})
    check_contract(likelihood := names["LogisticNoise"]())
    state, loader, _ = warm_start(Z, likelihood)
    (stage, own), (_, normal) = (
        posterior(state.branch(), loader, each) for each in (None, Normal())
    )
    assert isinstance(stage.predict(X).components(), names["Logistic"])
    # A logistic's information about its centre is pi^2 / 9 over its variance.
    ratio = np.linalg.norm(own.scale, axis=1) / np.linalg.norm(normal.scale, axis=1)
    assert_allclose(ratio, 3 / np.pi, rtol=0.01)


def test_the_posterior_stage_alone_may_change_the_noise_but_not_the_scale():
    state, loader, _ = warm_start(Z)
    with pytest.raises(tercet.TercetError, match="give it to the mean stage too"):
        posterior(state.branch(), loader, Warped(Normal(), Log()))
    normal, student = (posterior(state.branch(), loader, each)[1] for each in (None, Student(4)))
    # A t's information about its centre is (df + 1) / (df + 3) / scale^2, and scale^2 = var / 2.
    ratio = np.linalg.norm(student.scale, axis=1) / np.linalg.norm(normal.scale, axis=1)
    assert_allclose(ratio, (2 * 5 / 7) ** -0.5, rtol=0.01)
