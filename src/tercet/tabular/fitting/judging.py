"""Score a fit as it ships, on rows or groups that the scoring members did not see.

Each fold's members become an ensemble, by the code that builds the shipped one, and predict their
fold by the code that `predict` runs. Weights and widenings are chosen on the other folds' rows.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tercet.ensemble.folds import Fold
from tercet.ensemble.scoring import HeldOutScores, cross_fitted
from tercet.ensemble.stacking import in_turn
from tercet.predictive import Predictive
from tercet.predictive.observation import EXACT
from tercet.predictive.scores import pit_range
from tercet.rows import Rows
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.fitting.race import Race, Standings
from tercet.tabular.fitting.weighing import fold_members, weigh
from tercet.tabular.model.ensemble import Ensemble
from tercet.tabular.model.threads import in_threads
from tercet.terms.member import Draws, Member

_MOST_CHECKED_ROWS = 1000  # in a fold of groups
_TYPICAL_ROWS = 64
# Sds to try for a new group, on the networks' scale.
_SDS = [0.0, *np.geomspace(0.03, 3, 14).tolist()]
_ODD_SHARE = 0.05


class Check(NamedTuple):
    """An ensemble that learnt from one fold, the rows that the fold holds out, and its draws."""

    ensemble: Ensemble
    rows: Rows
    draws: Draws

    @classmethod
    def of(cls, ensemble: Ensemble, rows: Rows) -> "Check":
        return cls(ensemble, rows, ensemble.draws(rows))

    def scores(self) -> HeldOutScores:
        return HeldOutScores.of(self.distribution(), self.rows)

    def levels(self) -> pd.Series:
        """Where each uncensored target lies in its predictive, from 0 to 1, by its position."""
        middles = np.mean(pit_range(self.distribution(), self.rows.y), axis=0)
        return pd.Series(middles, self.rows.position)[self.rows.side == EXACT]

    def distribution(self) -> Predictive:
        return self.ensemble.distribution(self.ensemble.from_draws(self.draws, self.rows).outputs)


def of_held_out_rows(race: Race, standings: Standings) -> list[Check]:
    """From the race's own trials. A lone fold is cut in two, and each half weighs the other."""
    plan, trials = race.plan, standings.trials
    held_out = np.concatenate([fold.held_out for fold in plan.folds])
    number = np.concatenate([np.full(len(each.held_out), k) for k, each in enumerate(plan.folds)])
    part = number if len(plan.folds) > 1 else np.arange(len(number)) % 2

    def shares_on(parts: list[int]) -> np.ndarray:
        return weigh(trials, plan.held_out_weight, np.isin(part, parts))

    parts, checks, built = np.unique(part).tolist(), [], dict[int, Ensemble]()
    for own, shares in zip(parts, cross_fitted(shares_on, parts), strict=True):
        fold = int(number[part == own][0])
        members = fold_members(trials, shares, fold, math.ceil(plan.recipe.draws / len(plan.folds)))
        if fold not in built:  # a lone fold's halves share its rule and its limits
            built[fold] = plan.ensemble(members, race.assumption, plan.folds[fold])
        ensemble = replace(built[fold], members=members)
        checks.append(Check.of(ensemble, plan.rows.take(held_out[part == own])))
    return checks


def without_groups_or_dates(
    race: Race, standings: Standings, temperature: float
) -> list[tuple[Fold, Ensemble]]:
    """Further members of the kinds that earned the weight, for each of the plan's `check_folds`."""
    plan, recipe = race.plan, race.plan.recipe
    folds = plan.check_folds()
    # The latest fold is most like the whole fit, so it gets the leading kinds.
    turns = iter(in_turn(standings.shares, recipe.checks_in_a_fold * len(folds)))

    def run_on(fold: Fold) -> Any:
        kind = standings.trials[next(turns)].plan
        unjudged = fold._replace(held_out=fold.held_out[:0])
        run = plan.run(kind, race.assumption, unjudged, recipe.schedule.check, temperature)
        return replace(run, is_only_judged=True)

    teams = [[run_on(fold) for _ in range(recipe.checks_in_a_fold)] for fold in folds[::-1]]
    finished = [
        (fold, members)
        for fold, outcomes in zip(folds, race.workers.outcomes(teams)[::-1], strict=True)
        if (members := [each.member for each in outcomes if each])
    ]

    def built(checked: tuple[Fold, list[Member]]) -> tuple[Fold, Ensemble]:
        fold, members = checked
        return fold, plan.ensemble(members, race.assumption, fold)

    return in_threads(built, finished, plan.settings.n_jobs)


def judge_new_groups(
    plan: TargetPlan, ensemble: Ensemble, checked: list[tuple[Fold, Ensemble]]
) -> tuple[Ensemble, HeldOutScores | None]:
    """The ensemble with the doubt that held-out groups show it to lack, and their scores with that.

    In choosing, each density is mixed with a little of the widest, so that one odd group does not
    set the width for all.
    """
    typical, checks = replace(plan.some.take(slice(_TYPICAL_ROWS)), group=None), []
    for fold, each in checked:
        if len(places := plan.of_absent_groups(fold)):
            rows = plan.rows.take(places[:: math.ceil(len(places) / _MOST_CHECKED_ROWS)])
            checks.append(Check.of(each, replace(rows, group=None, group_key=None)))
    if not checks:
        return ensemble, None
    scores = [
        [check._replace(ensemble=each).scores() for each in _widened(check.ensemble, typical)]
        for check in checks
    ]

    def best_place(by_check: list[list[HeldOutScores]]) -> int:
        totals = np.zeros(len(_SDS))
        for by_sd in by_check:
            odd = by_sd[-1].log_score + np.log(_ODD_SHARE)
            totals += [np.logaddexp(each.log_score, odd) @ each.weight for each in by_sd]
        return int(totals.argmax())

    honest = [own[at] for own, at in zip(scores, cross_fitted(best_place, scores), strict=True)]
    return _widened(ensemble, typical)[best_place(scores)], HeldOutScores.joined(honest)


def _widened(ensemble: Ensemble, rows: Rows) -> list[Ensemble]:
    """With new groups wider in proportion, until their typical sd at `rows` is each of `_SDS`.

    A level carries over to the whole fit, where a factor would carry over a check's own faults.
    """
    outputs, loadings = ensemble.draws(rows)
    assert loadings is not None
    own = np.mean(outputs.variance + np.sum(loadings**2, axis=0), axis=0)
    present, usual = np.median(own + outputs.mean.var(axis=0)), np.median(own)
    excesses = np.sqrt(np.maximum(0, np.square(_SDS) - present) / usual).tolist()
    rules = (replace(ensemble.extrapolation, new_group_excess=each) for each in excesses)
    return [replace(ensemble, extrapolation=rule) for rule in rules]
