"""The Gaussian process against closed forms. No network is trained, so nothing is compiled."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from tercet import StagedRegressor
from tercet.ensemble.folds import GroupSplit
from tercet.predictive.observation import Observation
from tercet.storage.fields import Fields, named_arrays
from tercet.tabular.arguments import read_labelled
from tercet.tabular.detecting.layout import encode
from tercet.tabular.fitting.outcomes import conclude
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.fitting.plans import PROCESS
from tercet.tabular.model.ensemble import pool
from tercet.tabular.model.reading import read_rows
from tercet.tabular.settings import Settings
from tercet.terms.process.evidence import LEVEL_VARIANCE, Covariance, Design
from tercet.terms.process.functions import draw_member
from tercet.terms.process.member import ProcessMember
from tercet.terms.process.sampling import sample_chain

RANDOM = np.random.default_rng(0)
INPUTS, NEW = RANDOM.normal(size=(15, 2)), RANDOM.normal(size=(6, 2))
Z = np.sin(INPUTS[:, 0]) + RANDOM.normal(0, 0.1, 15)
LENGTHS, SMOOTH, ROUGH, LINE, NOISE = [0.8, 2.0], 0.7, 0.2, 0.1, 0.01
POSITION = np.log([*LENGTHS, SMOOTH, ROUGH, LINE, NOISE])
DESIGN = Design(inputs=INPUTS, weight=np.ones(15), missing_weight=0.0, floor=0.0)


def oracle(rows=slice(None)):
    kernel = SMOOTH * kernels.RBF(LENGTHS) + ROUGH * kernels.Matern(LENGTHS, nu=2.5)
    kernel += LINE * kernels.DotProduct(1e-9) + LEVEL_VARIANCE
    return GaussianProcessRegressor(kernel, alpha=NOISE, optimizer=None).fit(INPUTS[rows], Z[rows])


def plan_of(X, y, weight=None, censored=None, groups=None, **parameters):
    table = encode(read_labelled(X, y, weight, censored), groups)
    return TargetPlan(*table, 0, Settings.of(StagedRegressor("quick", **parameters)))


def processes(plan):
    return [kind for kind in plan.recipe.exact if kind.kind == PROCESS]


def fitted(plan, temperature=1.0, fold=None, start=None):
    """The process's outcome, and its predictive at any rows."""
    assumption, [kind] = plan.assumption(plan.warps()[0]), processes(plan)
    run = plan.run(kind, assumption, fold or plan.all_rows, 0, temperature)
    outcome = conclude(replace(run, start=start, is_only_judged=fold is not None))

    def predict(X):
        rows = read_rows(X, plan.layout.encoder, None)
        outputs = pool([outcome.member], plan.views, assumption, rows).outputs
        return assumption.likelihood.distribution(*outputs).pooled()

    return outcome, predict


def wave(rows, noise, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (rows, 2))
    return X, np.sin(2 * X[:, 0]) + noise * random.normal(size=rows)


def test_the_gradient_is_that_of_the_density():
    weight = np.linspace(0.2, 1.3, 15)
    design = Design(inputs=INPUTS, weight=weight, missing_weight=np.sum(1 - weight), floor=0.002)
    slope = optimize.approx_fprime(POSITION, lambda p: Covariance(design, p).log_posterior(Z)[0])
    assert Covariance(design, POSITION).log_posterior(Z)[1] == pytest.approx(slope, abs=1e-4)


def test_leaving_a_row_out_equals_a_fit_without_it():
    doubts = Covariance(DESIGN, POSITION).left_out_doubt()
    for row in range(15):
        _, sd = oracle(np.arange(15) != row).predict(INPUTS[[row]], return_std=True)
        assert doubts[row] == pytest.approx(sd[0] ** 2)


def test_whole_functions_have_the_exact_mean_and_covariance():
    member = draw_member([(Covariance(DESIGN, POSITION), Z)] * 200, 40, 0, np.random.default_rng(1))
    mean, covariance = oracle().predict(NEW, return_cov=True)
    white = np.linalg.solve(np.linalg.cholesky(covariance), (member.means(NEW) - mean).T)
    assert white.mean(axis=1) == pytest.approx(0, abs=0.05)
    assert np.cov(white) == pytest.approx(np.eye(6), abs=0.08)


def test_the_chain_agrees_with_importance_sampling_from_the_prior():
    design = Design(inputs=INPUTS[:5, :1], weight=np.ones(5), missing_weight=0.0, floor=0.0)
    prior = stats.multivariate_normal(design.prior_mean, np.linalg.inv(design.prior_precision))
    positions = prior.rvs(4000, random_state=0)
    logs = [Covariance(design, each).log_posterior(Z[:5])[0] for each in positions]
    exact = np.average(positions, axis=0, weights=np.exp(logs - prior.logpdf(positions)))
    chain = sample_chain(design, Observation(Z[:5]), 600, np.random.default_rng(0))
    assert np.mean([position for position, _ in chain], axis=0) == pytest.approx(exact, abs=0.3)


@pytest.mark.parametrize(
    ("record", "parameters"),
    [
        (lambda z: 1000 * z, {}),
        (np.exp, {"target_scale": "log"}),
        (lambda z: np.round(2 * z), {}),
        (lambda z: np.maximum(z, -1.3), {"bounds": (-1.3, None)}),
    ],
    ids=["plain", "log", "rounded", "bounded"],
)
def test_its_own_scores_foretell_those_of_new_rows(record, parameters):
    (X, z), (X_new, z_new) = wave(100, 0.3), wave(1000, 0.3, seed=1)
    plan = plan_of(X, record(z), **parameters)
    whole, predict = fitted(plan)
    found = predict(X_new).log_prob(record(z_new)).mean()
    folds = GroupSplit.of_rows(100).folds(10, 1 / 10, np.random.default_rng(0))
    claimed = np.mean([fitted(plan, fold=each, start=whole.end)[0].log_scores for each in folds])
    # Even the true model scores the two sets of rows differently, by the luck of their noise.
    true = [
        stats.norm(np.sin(2 * x[:, 0]), 0.3).logpdf(y).mean() for x, y in [(X, z), (X_new, z_new)]
    ]
    assert claimed - true[0] == pytest.approx(found - true[1], abs=0.2)


def test_censored_rows_say_only_that_the_truth_is_higher():
    X, y = wave(100, 0.3)
    _, predict = fitted(plan_of(X, np.minimum(y, 0.6), censored=y > 0.6))
    assert predict(np.array([[np.pi / 4, 0]])).mean() == pytest.approx(1, abs=0.2)


def test_rows_with_next_to_no_weight_teach_nothing():
    X, y = wave(60, 0.1)
    is_wrong = np.arange(60) < 10
    _, predict = fitted(plan_of(X, y + is_wrong, np.where(is_wrong, 1e-6, 1)))
    dist = predict(X[:10])
    assert dist.mean() == pytest.approx(np.sin(2 * X[:10, 0]), abs=0.2)
    assert dist.moment_matched().aleatoric_variance ** 0.5 == pytest.approx(0.1, abs=0.04)


def test_a_lower_temperature_widens_the_doubt():
    X, y = wave(60, 0.3)
    cold, hot = (fitted(plan_of(X, y), t)[1](X).moment_matched() for t in (1.0, 0.25))
    assert 2 < hot.epistemic_variance.mean() / cold.epistemic_variance.mean() < 4.5


def test_it_stays_out_where_it_cannot_describe_the_target():
    X, y = wave(100, 0.3)
    for plan in (
        plan_of(X, np.where(X[:, 1] > 0, 0, 5 + y)),
        plan_of(X, y, censored=y > -0.5),
        plan_of(np.c_[X, np.arange(100) % 10], y, groups=2),
        plan_of(X, y, method="mclmc"),
    ):
        assert not processes(plan)


def test_a_file_gives_it_back_and_a_draw_without_a_kernel_is_refused():
    member, arrays = draw_member([(Covariance(DESIGN, POSITION), Z)], 3, 0, RANDOM), {}
    data = named_arrays(member.write(), "member", arrays)
    loaded = ProcessMember.read(Fields(data, dict(arrays)), 0, 4, 0, 0)
    assert np.array_equal(loaded.means(NEW), member.means(NEW))
    arrays["member/functions/kernel"] = np.array([0, 0, 1])
    with pytest.raises(ValueError, match="kernel is missing"):
        ProcessMember.read(Fields(data, arrays), 0, 4, 0, 0)
