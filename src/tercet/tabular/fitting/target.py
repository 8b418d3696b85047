"""Fit one target: race its members, combine the winners, and judge the whole."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tercet.tabular.fitting import audit, remarks
from tercet.tabular.fitting.combining import rows_of, with_draws, with_right_total
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.fitting.race import Race
from tercet.tabular.fitting.running import Run
from tercet.tabular.fitting.splits import Fold, LatestSplit, Split
from tercet.tabular.fitting.stacking import in_turn
from tercet.tabular.fitting.weighing import Weighed
from tercet.tabular.fitting.workers import Workers, working
from tercet.tabular.model.diagnostics import Assessment, Basis, Finding
from tercet.tabular.model.ensemble import Ensemble, pool
from tercet.tabular.model.rows import NEW_UNIT, Rows

_REMARKED_ROWS, _REMARKED_DRAWS = 3000, 32
_AUDITED_SHARES = {Basis.HELD_OUT_UNITS: 1 / 4, Basis.LATEST_ROWS: 1 / 5}
_TYPICAL_ROWS = 64
_MOST_AUDITED_ROWS = 1000  # in a fold


def fit_target(
    plan: TargetPlan, name: str, temperatures: Sequence[float]
) -> list[tuple[Ensemble, Assessment]]:
    """Train the mean and noise networks once, and the posterior at each temperature."""
    recipe = plan.recipe
    plans = [*recipe.pilots, *recipe.plans[:1] * recipe.runs]
    epochs = sum(each.warm_epochs + len(temperatures) * each.epochs for each in plans)
    with working(plan.settings, epochs) as workers:
        fit = _TargetFit(plan, name, workers)
        return [fit.at(temperature) for temperature in temperatures]


class _TargetFit:
    def __init__(self, plan: TargetPlan, name: str, workers: Workers) -> None:
        self.plan, self.name, self.workers = plan, name, workers
        self.race = Race(plan, workers)
        self.assumption = self.race.assumption
        self._auditors: list[tuple[Fold, list[Run]]] | None = None

    def at(self, temperature: float) -> tuple[Ensemble, Assessment]:
        plan, result = self.plan, self.race.at(temperature)
        weighed, scores = result.everyone, audit.of_judged_rows(result)
        ensemble = plan.ensemble(weighed.members, self.assumption, plan.sample)
        ensemble = with_right_total(ensemble, plan.some, plan.table.encoder)
        basis = Basis.HELD_OUT if len(plan.held_out) else Basis.LEAVE_ONE_OUT
        if result.fold is not None:
            basis = Basis.HELD_OUT_FOLD
        elif plan.split and (trials := self._trials(plan.split, weighed, temperature)):
            basis = plan.split.basis
            ensemble, scores = self._widened(ensemble, plan.split, trials)
        remarked = list(self._remarks(ensemble, basis))
        if basis == Basis.LEAVE_ONE_OUT and not weighed.importance_sampling_holds():
            remarked.append(remarks.UNCHECKED_SCORES)
        rhat, ess = weighed.convergence()
        return ensemble, Assessment(
            target=self.name,
            basis=basis,
            rows=len(scores.weight),
            nll=scores.nll,
            coverage=float(np.average(scores.coverage, weights=scores.weight).clip(0, 1)),
            rhat=rhat,
            ess=ess,
            members=weighed.records(),
            remarks=remarked,
        )

    def _trials(self, split: Split, weighed: Weighed, temperature: float) -> list[audit.Trial]:
        plan, trials = self.plan, []
        if self._auditors is None:
            self._auditors = self._choose_auditors(split, weighed)
        self.workers.outcomes([run for _, team in self._auditors for run in team], temperature)
        for fold, team in self._auditors:
            outcomes = self.workers.outcomes(team, temperature)
            if not (members := [each.member for each in outcomes if each]):
                continue
            seen = plan.sample.take(fold.training)
            ensemble = plan.ensemble(members, self.assumption, seen)
            every = math.ceil(len(fold.held_out) / _MOST_AUDITED_ROWS)
            unseen = plan.sample.take(fold.held_out[::every])
            unseen = unseen._replace(unit=np.full_like(unseen.unit, NEW_UNIT))
            rows = rows_of(unseen, plan.table.encoder)
            trials.append(audit.Trial(ensemble, unseen, rows, ensemble.draws(rows)))
        return trials

    def _choose_auditors(self, split: Split, weighed: Weighed) -> list[tuple[Fold, list[Run]]]:
        """For each fold, a team of the kinds that earned the weight."""
        plan, size = self.plan, self.plan.recipe.auditors_of_a_fold
        folds = split.folds(plan.recipe.folds, _AUDITED_SHARES[split.basis], plan.generator)
        kinds = [weighed.plans[index] for index in in_turn(weighed.stacked, size * len(folds))]

        def team(fold: Fold, first: int) -> list[Run]:
            places = range(first, first + size)
            return [plan.run_on(fold.training, kinds[at], self.assumption, at) for at in places]

        return [
            (fold, team(fold, size * number))
            for number, fold in enumerate(folds[::-1])
            if (plan.sample.side[fold.training] == 0).any()
        ]

    def _widened(
        self, ensemble: Ensemble, split: Split, trials: list[audit.Trial]
    ) -> tuple[Ensemble, audit.Audit]:
        plan, column = self.plan, self.plan.table.time
        if isinstance(split, LatestSplit) and column is not None:
            widen = audit.for_later_dates(column, float(ensemble.extrapolation.unit[column]))
        else:
            typical = Rows.of(plan.some.values[:_TYPICAL_ROWS], len(plan.table.encoder.columns))
            widen = audit.for_new_units(typical)
        sd, scores = audit.best_widening(trials, widen)
        return widen(ensemble)(sd), scores

    def _remarks(self, ensemble: Ensemble, basis: Basis) -> Iterator[Finding]:
        plan, table = self.plan, self.plan.table
        yield Finding(self.assumption.sentence)
        yield from remarks.on_kept_inputs(ensemble.members)
        yield from remarks.on_wild_rows(table.labels[plan.wild], plan.wild_targets)
        first = plan.sample.take(slice(_REMARKED_ROWS))
        few = with_draws(ensemble.members, _REMARKED_DRAWS)
        outputs = pool(few, plan.views, self.assumption, rows_of(first, table.encoder)).outputs
        dist = ensemble.distribution(outputs)
        yield from remarks.on_far_rows(plan.labels, first, dist)
        if basis not in _AUDITED_SHARES:
            yield from remarks.on_file_order(first, dist)
        yield from remarks.on_leaks(table.encoder, plan.some)
