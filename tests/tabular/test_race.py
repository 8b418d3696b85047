"""Where the race spends its steps. Each run's predictions are scripted, so nothing is trained."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from plans import plan_of
from scipy import stats

from tercet.likelihoods import Log
from tercet.tabular.fitting import pilots, race
from tercet.tabular.fitting.outcomes import Outcome
from tercet.tabular.fitting.weighing import Entrant, disagreement
from tercet.tabular.fitting.workers import Workers


class Scripted(Workers):
    """A run's errors are noise plus `wrongness(run)` times errors of its own, and it knows it."""

    def __init__(self, wrongness):
        self.wrongness, self.rounds = wrongness, []

    def outcomes(self, teams):
        self.rounds.append([run for team in teams for run in team if run.plan.is_network])
        return [[self._outcome(run) for run in team] for team in teams]

    def _outcome(self, run):
        size, wrongness = len(run.held_out), self.wrongness(run)
        own = np.random.default_rng(run.seed).normal(size=size)
        errors = np.random.default_rng(0).normal(size=size) + wrongness * own
        dist = stats.norm(scale=np.hypot(1, wrongness))
        misses = dist.rvs((64, size), random_state=run.seed) - errors
        scores = dist.logpdf(errors)
        return Outcome(member=None, log_scores=scores, misses=misses, probes=None, end=run)


def table(rows=1000, groups=None):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=rows)})
    X = X.assign(batch=[f"b{i % 20}" for i in range(rows)]) if groups else X
    y = X["x"] + rng.normal(size=rows)
    return plan_of(y, X, groups=groups, target_scale="linear", method="mclmc")


@pytest.fixture
def run_race(monkeypatch):
    monkeypatch.setattr(pilots, "_assumption", lambda plan, scale, entrants: scale)

    def run_race(plan, wrongness):
        """The standings, and the runs of each round after the pilots."""
        started = race.Race(plan, workers := Scripted(wrongness))
        workers.rounds.clear()
        return started.at(1.0), workers.rounds

    return run_race


def test_disagreement_is_half_the_variance_of_the_means_in_the_noises_units():
    y, kind = np.random.default_rng(0).normal(size=20_000), table().recipe.networks[0]
    means = np.array([-0.2, 0, 0.2])
    outcomes = [
        Outcome(member=None, log_scores=scores, misses=None, probes=None, end=None)
        for scores in stats.norm(means[:, None]).logpdf(y)
    ]
    entrants = [Entrant(kind, [each]) for each in outcomes]
    found = disagreement(entrants, np.full(3, 1 / 3), np.ones(len(y)))
    assert found == pytest.approx(means.var() / 2, rel=0.05)


@pytest.mark.parametrize(("wrongness", "is_brief"), [(0.05, True), (0.6, False)])
def test_rounds_are_brief_only_where_the_chains_agree(run_race, wrongness, is_brief):
    plan = table()
    schedule, (_, rounds) = plan.recipe.schedule, run_race(plan, lambda run: wrongness)
    assert schedule.brief < schedule.trial
    expected = [schedule.brief] * 2 if is_brief else [schedule.trial, schedule.final]
    assert [runs[0].epochs for runs in rounds] == expected


def test_while_scores_rise_only_the_chains_that_earn_weight_go_on(run_race):
    def wrongness(run):
        return 0.1 if run.start and run.plan.kind == "smooth" else 5.0

    _, (first, second, final) = run_race(table(), wrongness)
    assert len(first) == 4
    assert {run.plan.kind for run in second + final} == {"smooth"}
    assert len(second[0].held_out) and not len(final[0].held_out)


@pytest.mark.parametrize(("leader", "places"), [("rippled", 5), ("smooth", 1)])
def test_periodic_networks_that_lead_take_every_place_and_another_leader_takes_one(leader, places):
    entrants = [Entrant(kind, []) for kind in table().recipe.networks]
    shares = np.array([0.5 if each.plan.kind == leader else 0.1 for each in entrants])
    kinds = Counter(entrants[at].plan.kind for at in race.places_in_trials(entrants, shares, 5))
    assert kinds[leader] == places


def test_with_groups_a_kind_that_is_poor_on_known_ones_keeps_a_say_on_new_ones(run_race):
    standings, _ = run_race(table(groups="batch"), lambda run: 0 if run.plan.kind == "wavy" else 8)
    is_poor = [each.plan.kind != "wavy" for each in standings.trials]
    assert any(is_poor)
    assert standings.shares[is_poor].min() >= 0.5 / len(standings.trials)


@pytest.mark.parametrize(("lag", "winner"), [(0.02, 1), (0.2, 0)])
def test_with_groups_a_near_tie_between_the_scales_goes_to_the_warp(monkeypatch, lag, winner):
    plan = table(groups="batch")
    scales = [plan.assumption(None), plan.assumption(Log(-99))]
    run = plan.run(plan.recipe.networks[0], scales[0], plan.folds[0], 1, 1.0)
    tied = Scripted(lambda run: 0).entrants([[run]])
    monkeypatch.setattr(pilots, "_nll_of_new_groups", lambda _, scale, __: lag * bool(scale.warp))
    assert pilots._best_scale(plan, scales, [tied, tied]) == winner


@pytest.mark.parametrize(("noise", "is_gaussian"), [(stats.norm, True), (stats.t(5), False)])
def test_noise_that_grows_with_an_input_is_not_taken_for_heavy_tails(noise, is_gaussian):
    inputs = np.random.default_rng(0).random((5000, 12))
    scores = np.exp(1.5 * (inputs[:, 5] - 0.5)) * noise.rvs(size=5000, random_state=0)
    assert not pilots._look_gaussian(scores)
    assert pilots._look_gaussian(pilots._at_one_spread(scores, inputs)) == is_gaussian


@pytest.mark.parametrize(("wrongness", "runs"), [(0.05, 4), (1.5, 2)])
def test_fewer_networks_go_on_where_an_exact_member_takes_the_weight(run_race, wrongness, runs):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=500)})
    plan = plan_of(np.random.default_rng(0).normal(size=500), X, target_scale="linear")
    _, rounds = run_race(plan, lambda run: wrongness if run.plan.is_network else 0.05)
    assert len(rounds[0]) == runs
