"""Spend a fit's steps where they pay: short pilots choose the scale, the noise and the kinds.

Only the kinds whose pilots earn weight get full runs. Pilots that sampled stay on as members.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tercet.predictive.scores import log_scores
from tercet.tabular.fitting.combining import rows_of
from tercet.tabular.fitting.planning import TargetPlan
from tercet.tabular.fitting.running import Run
from tercet.tabular.fitting.stacking import in_turn
from tercet.tabular.fitting.support import as_trained, with_natural_limits
from tercet.tabular.fitting.weighing import Weighed
from tercet.tabular.fitting.workers import Workers
from tercet.tabular.model.assumption import Assumption
from tercet.tabular.model.diagnostics import FOLD_SHARE
from tercet.tabular.model.ensemble import pool
from tercet.tabular.model.rows import Rows

_PILOTS_OF_A_SCALE = 2
_SURVEYED_ROWS = 1000
_FLOORS_OF_ROUNDING = 4
_FIRST_ROUND_SHARE = 1 / 3  # of the full runs; they show whether importance sampling will hold
_FEWEST_ROWS_FOR_A_FOLD = 30


class Result(NamedTuple):
    """
    Attributes:
        whole: The members that learnt from all training rows, weighed among themselves.
        everyone: Those, and after them any that left out the rows at the places `fold`.
    """

    whole: Weighed
    everyone: Weighed
    fold: np.ndarray | None = None


class Race:
    """The scale and the noise are settled once, and the rest at each temperature."""

    def __init__(self, plan: TargetPlan, workers: Workers) -> None:
        self.plan, self.workers = plan, workers
        temperature, kinds = plan.settings.temperature, range(len(plan.recipe.plans))
        self._judges = 0 if plan.recipe.is_lean else _PILOTS_OF_A_SCALE
        scale, first = self._best_scale()
        others = [plan.run(kind, scale, pilot=True) for kind in kinds[self._judges :]]
        self._pilots = [*first[: self._judges], *others, *first[self._judges :]]
        self.assumption = self._assumption(scale, self._weigh(self._pilots, temperature))
        rows = len(plan.training)
        self._seeds = plan.generator.integers(2**31, size=2 * plan.recipe.runs).tolist()
        self._fold = plan.generator.permutation(rows)[: math.ceil(FOLD_SHARE * rows)]
        self._runs: dict[tuple[int, int, bool], Run] = {}

    def at(self, temperature: float) -> Result:
        recipe = self.plan.recipe
        order, count = self._turns(temperature)
        # A short chain has not yet learnt how far units differ.
        pilots = [] if recipe.held_out or self.plan.table.units else self._pilots

        def weighed(whole: int, blind: int = 0) -> Weighed:
            """The pilots, so many runs on all the rows, and so many that leave out the fold."""
            places = range(whole + blind)
            runs = [self._full_run(order, place, leave_fold_out=place >= whole) for place in places]
            return self._weigh(pilots + runs, temperature)

        if not self._relies_on_importance_sampling():
            return Result(everyone := weighed(count), everyone)
        blind = recipe.runs - _even(recipe.runs * _FIRST_ROUND_SHARE)
        for done in (_even(count * _FIRST_ROUND_SHARE), count):
            if not (whole := weighed(done)).importance_sampling_holds():
                return Result(whole, weighed(done, blind), self._fold)
        return Result(whole, whole)

    def _turns(self, temperature: float) -> tuple[list[int], int]:
        """The kinds in the order of their full runs, and how many such runs are wanted."""
        recipe = self.plan.recipe
        shares = self._weigh(self._pilots, temperature).stacked[: len(recipe.plans)]
        # A Gaussian process needs no further run, but it cannot learn the shape of the noise.
        open_share = shares.sum() if self.assumption.noise == "normal" else 1
        # Squared, since a kind that only guards the tails does that as well with its pilot.
        return in_turn(shares**2, 2 * recipe.runs), _even(recipe.runs * open_share)

    def _relies_on_importance_sampling(self) -> bool:
        plan = self.plan
        has_other_judges = plan.recipe.held_out or plan.split is not None
        can_spare_a_fold = len(plan.training) >= _FEWEST_ROWS_FOR_A_FOLD and not plan.recipe.is_lean
        return not has_other_judges and can_spare_a_fold

    def _weigh(self, runs: list[Run], temperature: float) -> Weighed:
        plan, outcomes = self.plan, self.workers.outcomes(runs, temperature)
        weight = plan.sample.weight[plan.judged]
        plans, evenly = [run.plan for run in runs], plan.table.units is not None
        return Weighed.of(plans, outcomes, weight, plan.recipe.draws, evenly)

    def _best_scale(self) -> tuple[Assumption, list[Run]]:
        """The scale on which the first pilots, and any Gaussian process, do best; and those."""
        plan, temperature = self.plan, self.plan.settings.temperature
        scales = list(map(plan.assumption, plan.warps()))
        if plan.support.hurdle and plan.recipe.pilots[0].samples_noise:
            # What lies beside an atom is seldom Gaussian, and the atom's rows would hide that.
            scales = [replace(scale, noise="mixture") for scale in scales]
        teams = [
            [plan.run(kind, scale, pilot=True) for kind in range(self._judges)]
            + plan.process_runs(scale)
            for scale in scales
        ]
        if len(scales) == 1:
            return scales[0], teams[0]
        self.workers.outcomes([run for team in teams for run in team], temperature)
        results = [self._weigh(team, temperature) for team in teams]
        losses = [each.nll(each.log_scores) for each in results]
        if plan.table.units is not None:
            losses = np.add(losses, list(map(self._nll_of_new_units, scales, results))).tolist()
        best = int(np.argmin(losses))
        return scales[best], teams[best]

    def _nll_of_new_units(self, scale: Assumption, pilots: Weighed) -> float:
        """Of training rows, had their units been new: a scale must suit the units' spread too."""
        plan, some = self.plan, self.plan.some.take(slice(_SURVEYED_ROWS))
        rows = Rows.of(some.values, len(plan.table.encoder.columns))
        outputs, loadings = pool(pilots.members, plan.views, scale, rows)
        assert loadings is not None
        variance = outputs.variance + np.sum(loadings**2, axis=0)
        dist = scale.likelihood.distribution(*outputs._replace(variance=variance)).pooled()
        return -float(np.average(log_scores(dist, some.y, some.side), weights=some.weight))

    def _assumption(self, scale: Assumption, pilots: Weighed) -> Assumption:
        """`scale`, with the bounds and the kind of noise that its pilots show."""
        plan, assumption = self.plan, scale
        rows = rows_of(plan.some.take(slice(_SURVEYED_ROWS)), plan.table.encoder)
        unrounded = replace(as_trained(scale, plan.sample.y), step=0.0)
        outputs = pool(pilots.members, plan.views, unrounded, rows).outputs
        if plan.settings.bounds == "auto":
            dist = unrounded.likelihood.distribution(*outputs).pooled()
            assumption = with_natural_limits(assumption, plan.sample, dist)
        # Only a sampler can find a mixture's shape from a Gaussian start. And noise that is mere
        # rounding gets none, since its narrow parts would pile density on the recorded values.
        is_rounding = np.median(outputs.variance) < _FLOORS_OF_ROUNDING * self._pilots[0].floor
        if not plan.recipe.plans[0].samples_noise or is_rounding:
            return assumption
        is_gaussian = pilots.noise_is_gaussian(plan.generator)
        return assumption if is_gaussian else replace(assumption, noise="mixture")

    def _full_run(self, order: list[int], place: int, leave_fold_out: bool) -> Run:
        """If the pilots are warm starts, a kind's first run goes on from its own."""
        kind, seed = order[place], self._seeds[place]
        if (key := (kind, place, leave_fold_out)) not in self._runs:
            run = replace(self.plan.run(kind, self.assumption), seed=seed, index=place)
            if leave_fold_out:
                weight = run.rows.sample_weight.copy()
                weight[self._fold] = 0
                run = replace(run, rows=replace(run.rows, sample_weight=weight))
            elif self.plan.recipe.held_out and kind not in order[:place]:
                run = replace(run, warm_from=self._pilots[kind])
            self._runs[key] = run
        return self._runs[key]


def _even(count: float) -> int:
    """The nearest number of runs that fills two cores."""
    return 2 * round(count / 2)
