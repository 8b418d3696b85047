"""Fit one target: race its members, combine the winners, and judge the whole."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from tercet.ensemble.scoring import HeldOutScores
from tercet.ensemble.stacking import apportion
from tercet.tabular.fitting import judging, remarks
from tercet.tabular.fitting.forecasting import judge_forecasts
from tercet.tabular.fitting.knowledge import on_directions
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.fitting.race import Race, Standings
from tercet.tabular.fitting.weighing import convergence
from tercet.tabular.fitting.workers import working
from tercet.tabular.model.diagnostics import Assessment, Basis, Finding, Horizon, MemberRecord
from tercet.tabular.model.ensemble import Ensemble, pool, with_draws
from tercet.terms.member import Member, thinned

_REMARKED_ROWS, _REMARKED_DRAWS = 3000, 32


def fit_target(
    plan: TargetPlan, temperatures: Sequence[float]
) -> list[tuple[Ensemble, Assessment]]:
    """Run the pilots once, and the later rounds at each temperature."""
    with working(plan.settings, _expected_epochs(plan, len(temperatures))) as workers:
        race = Race(plan, workers)
        return [_fit_at(race, temperature) for temperature in temperatures]


def _fit_at(race: Race, temperature: float) -> tuple[Ensemble, Assessment]:
    plan = race.plan
    plan.reseed()
    standings = race.at(temperature)
    ensemble = plan.ensemble(_shipped(standings, plan.recipe.draws), race.assumption, plan.all_rows)
    checked = judging.without_groups_or_dates(race, standings, temperature) if plan.split else []
    ensemble, of_groups = judging.judge_new_groups(plan, ensemble, checked)
    of_forecasts, horizons = None, list[Horizon]()
    if plan.layout.chronology is not None:
        ensemble, of_forecasts, horizons = judge_forecasts(plan, ensemble, checked)
    is_by_row = not (of_forecasts or of_groups)
    checks = judging.of_held_out_rows(race, standings) if is_by_row or plan.shares_folds else []
    scores = of_forecasts or of_groups or HeldOutScores.joined([each.scores() for each in checks])
    basis = (
        Basis.LATEST_ROWS
        if of_forecasts
        else Basis.HELD_OUT_GROUPS
        if of_groups
        else Basis.HELD_OUT
    )
    if plan.shares_folds:
        plan.held_out_levels[temperature] = pd.concat([check.levels() for check in checks])
    rhat, ess = convergence(standings.finals, standings.shares)
    return ensemble, Assessment(
        target=plan.rows.names[0],
        basis=basis,
        rows=len(scores.weight),
        nll=scores.nll,
        coverage=scores.coverage,
        rhat=rhat,
        ess=ess,
        members=_records(race, standings),
        horizons=horizons,
        remarks=[
            *_remarks(plan, ensemble, basis),
            *_on_gross_errors(scores),
            *(_on_new_groups(of_groups) if of_groups and of_forecasts else ()),
        ],
    )


def _shipped(standings: Standings, draws: int) -> list[Member]:
    """An entrant's share of the draws is split evenly among its chains."""
    teams = [entrant.finished for entrant in standings.finals]
    members = [outcome.member for team in teams for outcome in team]
    shares = [
        share / len(team) for team, share in zip(teams, standings.shares, strict=True) for _ in team
    ]
    counts = apportion(np.array(shares), draws)
    return [thinned(member, count) for member, count in zip(members, counts, strict=True) if count]


def _records(race: Race, standings: Standings) -> list[MemberRecord]:
    """The entrants of the trials, and then the pilots that went no further."""
    weight, tried = race.plan.held_out_weight, [each.plan for each in standings.trials]
    pairs = [*zip(standings.trials, standings.shares, strict=True)]
    pairs += [(pilot, 0.0) for pilot in race.pilots if pilot.plan not in tried]
    return [entrant.record(share, weight) for entrant, share in pairs]


def _remarks(plan: TargetPlan, ensemble: Ensemble, basis: Basis) -> Iterator[Finding]:
    yield Finding(ensemble.assumption.sentence)
    yield from plan.remarks
    first = plan.rows.take(slice(_REMARKED_ROWS))
    few = with_draws(ensemble.members, _REMARKED_DRAWS)
    outputs = pool(few, plan.views, ensemble.assumption, first).outputs
    dist = ensemble.distribution(outputs)
    yield from on_directions(plan.layout, first, dist)
    yield from remarks.on_far_rows(first, dist)
    if basis == Basis.HELD_OUT:
        yield from remarks.on_file_order(first, dist)
    yield from remarks.on_leaks(plan.layout.encoder, plan.some)
    if ensemble.assumption.exposure is None:
        yield from remarks.on_noise_and_doubt(few, outputs)


def _on_gross_errors(scores: HeldOutScores) -> Iterator[Finding]:
    if count := scores.gross_errors:
        yield Finding(
            f"{count:,} of the {len(scores.weight):,} held-out rows lay far outside any interval, "
            "and new rows may too. The negative log-likelihood below counts each as only "
            "7 sds off.",
            True,
        )


def _on_new_groups(scores: HeldOutScores) -> Iterator[Finding]:
    yield Finding(
        f"In a test on {len(scores.weight):,} rows of held-out groups, the 90% intervals held "
        f"{scores.coverage:.0%}, and the negative log-likelihood was {scores.nll:.3f}."
    )


def _expected_epochs(plan: TargetPlan, temperatures: int) -> int:
    recipe, schedule = plan.recipe, plan.recipe.schedule
    pilots = sum(each.warm_epochs + schedule.pilot for each in recipe.networks)
    later = recipe.runs_in_a_fold * (schedule.trial + (schedule.final or 0))
    return len(plan.folds) * (pilots + temperatures * later)
