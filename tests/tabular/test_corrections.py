"""Each correction after the sampler, on a case that goes wrong without it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tercet import StagedRegressor
from tercet.rows import Rows
from tercet.tabular.arguments import read_labelled
from tercet.tabular.detecting.layout import encode
from tercet.tabular.fitting import outcomes
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.settings import Settings
from tercet.terms.groups import with_drawn_population
from tercet.terms.network.perceptron import Weights

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (120, 1))
Y = 2 * X[:, 0] + rng.normal(0, 0.3, 120)


def first_run(X, y, exact=False):
    table = encode(read_labelled(X, y, None, None))
    plan = TargetPlan(*table, 0, Settings.of(StagedRegressor("quick")))
    kind = (plan.recipe.exact if exact else plan.recipe.networks)[0]
    return plan.run(kind, plan.assumption(None), plan.all_rows, 2, 1.0)


def test_a_chain_whose_level_scatters_too_far_gets_the_doubt_of_a_mean(monkeypatch):
    export = outcomes.export

    def scattered(run, posterior):
        member = export(run, posterior)
        intercepts = member.weights.intercepts.copy()
        intercepts[:, 0] += np.random.default_rng(1).normal(0, 0.04, (len(intercepts), 1))
        return replace(member, weights=member.weights._replace(intercepts=intercepts))

    monkeypatch.setattr(outcomes, "export", scattered)
    run = first_run(X, Y)
    levels = outcomes.conclude(run).member.draws(run.rows).outputs.mean.mean(axis=1)
    assert run.assumption.sd * levels.std() == pytest.approx(0.3 / 120**0.5, rel=0.35)


def test_new_groups_come_from_the_known_ones_population_wherever_the_chain_rests():
    effects = np.tile(2 + 0.5 * stats.norm.ppf((np.arange(200) + 0.5) / 200), (400, 1))[..., None]
    heads = np.zeros((400, 2, 1))
    weights = Weights((), (), heads, heads, intercepts=heads + np.array([[0], [3]]))
    moved, _ = with_drawn_population(weights, effects, np.arange(200), np.random.default_rng(0))
    level, loading = moved.intercepts[..., 0].mean(axis=0)
    assert (level, loading) == pytest.approx((3 * 2, 3 * 0.5), rel=0.02)


def test_a_process_without_noise_has_tails_beyond_its_outermost_draw():
    run = first_run(X[:12], np.sin(3 * X[:12, 0]), exact=True)
    new = Rows(inputs=np.array([[3.0, 0, 0, 0]]))
    mean, variance, _ = outcomes.conclude(run).member.draws(new).outputs
    beyond = mean.max() + mean.std()
    assert stats.norm(mean, variance**0.5).pdf(beyond).mean() * mean.std() > 1e-4


def test_one_draw_whose_noise_explodes_at_a_row_does_not_set_its_sd():
    [ensemble] = StagedRegressor("quick").fit(X, Y).fitted_.ensembles
    rows = Rows(inputs=X[:1])
    draws = ensemble.draws(rows)
    variance = draws.outputs.variance.copy()
    variance[0] = 1e4
    wild = draws._replace(outputs=draws.outputs._replace(variance=variance))
    dist = ensemble.distribution(ensemble.from_draws(wild, rows).outputs)
    assert dist.variance().item() ** 0.5 == pytest.approx(0.3, rel=0.25)
