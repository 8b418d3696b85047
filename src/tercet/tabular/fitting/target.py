"""Fit one target: find its kind with two pilots, run the other members, and judge the whole."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tercet.predictive.scores import covered
from tercet.tabular.fitting import audit, remarks
from tercet.tabular.fitting.combining import rows_of, with_right_total
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.fitting.running import Run
from tercet.tabular.fitting.splits import Fold, LatestSplit, RandomSplit, Split, UnitSplit
from tercet.tabular.fitting.stacking import apportion
from tercet.tabular.fitting.support import with_natural_limits
from tercet.tabular.fitting.weighing import Weighed
from tercet.tabular.fitting.workers import Workers, working
from tercet.tabular.model.assumption import Assumption
from tercet.tabular.model.diagnostics import Assessment, Basis, Finding
from tercet.tabular.model.ensemble import Ensemble, pool
from tercet.tabular.model.member import thinned
from tercet.tabular.model.rows import NEW_UNIT

_PILOTS = 2
_PILOT_ROWS = 1000
_REMARKED_ROWS, _REMARKED_DRAWS = 3000, 32
_FEWEST_AUDITED_ROWS = 30
_MEMBERS_PER_AUDITOR = 2.5
_AUDITED_SHARES = {Basis.HELD_OUT: 1 / 8, Basis.HELD_OUT_UNITS: 1 / 4, Basis.LATEST_ROWS: 1 / 5}
_MOST_AUDITED_ROWS = 1000  # in a fold


def fit_target(
    plan: TargetPlan, name: str, temperatures: Sequence[float]
) -> list[tuple[Ensemble, Assessment]]:
    """Train the mean and noise networks once, and the posterior at each temperature."""
    plans = plan.recipe.plans
    epochs = sum(each.warm_epochs + len(temperatures) * each.epochs for each in plans)
    with working(plan.settings, epochs) as workers:
        fit = _TargetFit(plan, name, workers)
        return [fit.at(temperature) for temperature in temperatures]


class _TargetFit:
    def __init__(self, plan: TargetPlan, name: str, workers: Workers) -> None:
        self.plan, self.name, self.workers = plan, name, workers
        self.assumption, pilots = self._race()
        others = range(_PILOTS, len(plan.recipe.plans))
        self.runs = [*pilots, *(plan.run(index, self.assumption) for index in others)]
        self._auditors: list[tuple[Fold, list[Run]]] | None = None

    def _weigh(self, runs: list[Run], temperature: float) -> Weighed:
        plan, outcomes = self.plan, self.workers.outcomes(runs, temperature)
        weight = plan.sample.weight[plan.judged]
        return Weighed.of([run.plan for run in runs], outcomes, weight, plan.recipe.draws)

    def _race(self) -> tuple[Assumption, list[Run]]:
        """Pilots with Gaussian noise try each scale. The winners show the noise and the bounds."""
        plan, temperature = self.plan, self.plan.settings.temperature
        candidates = list(map(plan.assumption, plan.warps()))
        teams = [
            [*(plan.run(index, each) for index in range(_PILOTS)), *plan.process_runs(each)]
            for each in candidates
        ]
        self.workers.outcomes([run for team in teams for run in team], temperature)
        results = [self._weigh(team, temperature) for team in teams]
        best = int(np.argmin([each.nll(each.log_scores) for each in results]))
        assumption = candidates[best]
        if plan.settings.bounds == "auto":
            rows = rows_of(plan.some.take(slice(_PILOT_ROWS)), plan.table.encoder)
            unbounded = replace(teams[0][0].assumption, step=0.0)
            outputs = pool(results[0].members, plan.views, unbounded, rows).outputs
            dist = unbounded.likelihood.distribution(*outputs).pooled()
            assumption = with_natural_limits(assumption, plan.sample.y, dist)
        # Only a sampler can find a mixture's shape from a Gaussian start.
        if teams[0][0].plan.samples_noise and not results[best].noise_is_gaussian(plan.generator):
            assumption = replace(assumption, noise="mixture")
        return assumption, teams[best]

    def at(self, temperature: float) -> tuple[Ensemble, Assessment]:
        plan, weighed = self.plan, self._weigh(self.runs, temperature)
        ensemble = plan.ensemble(weighed.members, self.assumption, plan.sample)
        ensemble = with_right_total(ensemble, plan.some, plan.table.encoder)
        basis = Basis.HELD_OUT if len(plan.held_out) else Basis.LEAVE_ONE_OUT
        scores = audit.Audit(
            log_scores=weighed.log_scores,
            coverage=covered(weighed.pit[0], weighed.pit[1], audit.LEVEL),
            weight=weighed.weight,
        )
        split = self._split(weighed)
        if split is not None and (trials := self._trials(split, weighed, temperature)):
            basis = split.basis
            ensemble, scores = self._audited(ensemble, split, trials, scores)
        rhat, ess = weighed.convergence()
        return ensemble, Assessment(
            target=self.name,
            basis=basis,
            rows=len(scores.weight),
            nll=scores.nll,
            coverage=float(np.average(scores.coverage, weights=scores.weight)),
            rhat=rhat,
            ess=ess,
            members=weighed.records(),
            remarks=list(self._remarks(ensemble, basis)),
        )

    def _split(self, weighed: Weighed) -> Split | None:
        """How to audit the fit; None if the scores that weighed the members will do."""
        plan, table = self.plan, self.plan.table
        if len(plan.order) < _FEWEST_AUDITED_ROWS:
            return None
        if table.units is not None:
            return UnitSplit(plan.sample.unit)
        if table.time is not None:
            return LatestSplit(plan.sample.values[:, table.time])
        if len(plan.held_out) or weighed.importance_sampling_holds():
            return None
        return RandomSplit(len(plan.order))

    def _trials(self, split: Split, weighed: Weighed, temperature: float) -> list[audit.Trial]:
        plan = self.plan
        if self._auditors is None:
            self._auditors = self._choose_auditors(split, weighed)
        self.workers.outcomes([run for _, team in self._auditors for run in team], temperature)
        trials, self._audited_rows = [], []
        for fold, team in self._auditors:
            outcomes = self.workers.outcomes(team, temperature)
            if not (members := [each.member for each in outcomes if each]):
                continue
            ensemble = plan.ensemble(members, self.assumption, plan.sample.take(fold.training))
            rows = fold.held_out[:: -(-len(fold.held_out) // _MOST_AUDITED_ROWS)]
            unseen = plan.sample.take(rows)
            unseen = unseen._replace(unit=np.full_like(unseen.unit, NEW_UNIT))
            trials.append(audit.Trial(ensemble, unseen, rows_of(unseen, plan.table.encoder)))
            self._audited_rows.append(rows)
        return trials

    def _choose_auditors(self, split: Split, weighed: Weighed) -> list[tuple[Fold, list[Run]]]:
        """Members of the kinds that earned the weight.

        At random, one fold serves them all, so that their mixture stands in for the ensemble's.
        Units and dates vary far more than members do, so there each member has its own fold.
        """
        plan, plans = self.plan, weighed.plans
        count = 2 * round(len(plan.recipe.plans) / _MEMBERS_PER_AUDITOR / 2 + 0.01) or 2
        chosen = np.repeat(np.arange(len(plans)), apportion(weighed.shares, count))
        is_random = split.basis is Basis.HELD_OUT
        folds = split.folds(1 if is_random else count, _AUDITED_SHARES[split.basis], plan.generator)
        return [
            (
                fold,
                [
                    plan.run_on(fold.training, plans[index], self.assumption, place)
                    for place, index in list(enumerate(chosen))[at :: len(folds)]
                ],
            )
            for at, fold in enumerate(folds)
            if (plan.sample.side[fold.training] == 0).any()
        ]

    def _audited(
        self, ensemble: Ensemble, split: Split, trials: list[audit.Trial], own: audit.Audit
    ) -> tuple[Ensemble, audit.Audit]:
        if isinstance(split, RandomSplit):
            return ensemble, audit.score(trials)
        widen: audit.Widening = audit.for_new_units
        if isinstance(split, LatestSplit):
            column = self.plan.table.time
            assert column is not None
            widen = audit.for_later_dates(column, float(ensemble.extrapolation.unit[column]))
        sd, scores = audit.best_widening(trials, widen)
        return widen(ensemble, sd), scores

    def _remarks(self, ensemble: Ensemble, basis: Basis) -> Iterator[Finding]:
        plan, table = self.plan, self.plan.table
        yield Finding(self.assumption.sentence)
        yield from remarks.on_wild_rows(table.labels[plan.wild], plan.wild_targets)
        first = plan.sample.take(slice(_REMARKED_ROWS))
        counts = np.array([member.num_draws for member in ensemble.members])
        counts = apportion(counts / counts.sum(), _REMARKED_DRAWS)
        few = [thinned(each, n) for each, n in zip(ensemble.members, counts, strict=True) if n]
        outputs = pool(few, plan.views, self.assumption, rows_of(first, table.encoder)).outputs
        dist = ensemble.distribution(outputs)
        yield from remarks.on_far_rows(plan.labels, first, dist)
        if basis in (Basis.LEAVE_ONE_OUT, Basis.HELD_OUT):
            yield from remarks.on_file_order(first, dist)
        yield from remarks.on_leaks(table.encoder, plan.some)
